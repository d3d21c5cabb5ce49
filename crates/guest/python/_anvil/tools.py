"""Tools: functions of the caller that a session's code can call. Each call is a message to the daemon and a reply."""

import builtins
import contextlib
import functools
import itertools
import threading
from collections.abc import Callable
from typing import Any

from _anvil_lockdown.control import Control

from . import display, values, workbench

# The daemon refuses more.
_MAX_OPEN_CALLS = 64


class StepEnded(BaseException):
    """Unwinds the step once a tool that ends it has been called."""


class Tools:
    def __init__(self, control: Control, rich_kinds: list[str]) -> None:
        self._control = control
        self._rich_kinds = rich_kinds
        self._call_ids = itertools.count(1)
        # A call takes this lock to begin. It is held between steps, so that no thread can call a tool then.
        self._begin_lock = threading.Lock()
        # Guards the two fields after it.
        self._changed = threading.Condition()
        # The reply to each open call, or None until it has come.
        self._replies: dict[int, Any] = {}
        # One of the waiting calls reads the channel for all of them. This is its id.
        self._reader_id: int | None = None
        self.has_step_ended = False
        self._is_main_thread_calling = False
        self._has_deferred_interrupt = False

    def suspend(self) -> None:
        """Waits for the open calls to end, and makes new ones wait for `resume`."""
        self._begin_lock.acquire()
        with self._changed:
            self._changed.wait_for(lambda: not self._replies)

    def resume(self) -> None:
        self.has_step_ended = False
        self._begin_lock.release()

    def define(self, name: str, *, ends_step: bool) -> Callable[..., Any]:
        """Returns the function that code calls to use the tool `name`."""
        convert = functools.partial(display.for_tool, takes_images="image" in self._rich_kinds)

        def tool(*args: Any, **kwargs: Any) -> Any:
            reply = self._call(name, values.encode([list(args), kwargs], self._rich_kinds, convert=convert))
            if reply["error_types"]:
                raise _rebuild_exception(reply["error_types"], reply["error_message"])
            self.has_step_ended |= ends_step
            self.raise_if_step_ended()
            return values.decode(reply["value_json"] or "null")

        tool.__name__ = tool.__qualname__ = name
        return tool

    def raise_if_step_ended(self) -> None:
        if self.has_step_ended:
            raise StepEnded

    def is_step_end(self, error: BaseException) -> bool:
        # A task group wraps what its tasks raise.
        is_group = isinstance(error, getattr(builtins, "BaseExceptionGroup", ()))
        return isinstance(error, StepEnded) or (is_group and self.has_step_ended)

    def defer_interrupt(self) -> bool:
        """Returns true if the main thread is in a tool call, which will then raise `KeyboardInterrupt` when it ends.

        Raising at once could cut a message short, and leave the channel to the daemon unusable.
        """
        self._has_deferred_interrupt = self._is_main_thread_calling
        return self._has_deferred_interrupt

    def _call(self, name: str, arguments: str) -> Any:
        if workbench.is_in_child():
            raise RuntimeError(f"a child process cannot call the tool {name!r}; call it from a thread")
        if threading.get_ident() != threading.main_thread().ident:
            return self._exchange(name, arguments, from_thread=True)
        try:
            self._is_main_thread_calling = True
            return self._exchange(name, arguments, from_thread=False)
        finally:
            self._is_main_thread_calling = False
            if self._has_deferred_interrupt:
                self._has_deferred_interrupt = False
                raise KeyboardInterrupt

    def _exchange(self, name: str, arguments: str, *, from_thread: bool) -> Any:
        call_id = next(self._call_ids)
        try:
            with self._begin_lock, self._changed:
                self._changed.wait_for(lambda: len(self._replies) < _MAX_OPEN_CALLS)
                self.raise_if_step_ended()
                self._replies[call_id] = None
            has_threads = from_thread or threading.active_count() > 1
            call = {"id": call_id, "name": name, "from_thread": from_thread, "has_threads": has_threads}
            self._control.send({"called": call}, arguments)
            return self._wait_for_reply(call_id)
        finally:
            with self._changed:
                self._replies.pop(call_id, None)
                if self._reader_id == call_id:
                    self._reader_id = None
                self._changed.notify_all()

    def _wait_for_reply(self, call_id: int) -> Any:
        with self._changed:
            self._changed.wait_for(lambda: self._replies[call_id] or self._reader_id is None)
            if self._replies[call_id]:
                return self._replies[call_id]
            self._reader_id = call_id
        while (reply := self._control.receive())["id"] != call_id:
            with self._changed:
                # The script's own signal handler may have made it give up that call.
                if reply["id"] in self._replies:
                    self._replies[reply["id"]] = reply
                    self._changed.notify_all()
        return reply


def _rebuild_exception(names: list[str], message: str) -> Exception:
    """Recreates an exception that a tool raised. `names` holds its class and then that class's bases.

    The result prints like the original, and is an instance of the nearest builtin base.
    """
    classes = (getattr(builtins, name, None) for name in names)
    for base in (kind for kind in classes if isinstance(kind, type) and issubclass(kind, Exception)):
        # Some, such as UnicodeDecodeError, cannot be made from a message.
        with contextlib.suppress(TypeError):
            error = base(message)
            if base.__name__ == names[0] and str(error) == message:
                return error
            return _exception_named(names[0], base, message)
    return _exception_named(names[0], Exception, message)


def _exception_named(name: str, base: type[Exception], message: str) -> Exception:
    kind: type[Exception] = type(name, (base,), {"__str__": lambda _: message, "__module__": "builtins"})
    return kind(message)
