"""The caller's functions, as the code of a session sees them."""

import builtins
import contextlib
import itertools
import threading
from collections.abc import Callable
from typing import Any

from _anvil_lockdown.control import Control

from . import values


class StepOver(BaseException):
    """Unwinds the step once a tool that ends it has been called."""


class Tools:
    def __init__(self, control: Control, rich_kinds: list[str]) -> None:
        self._control = control
        self._rich_kinds = rich_kinds
        self._ids = itertools.count(1)
        # One call at a time, and none between steps, when the session holds this.
        self.line = threading.Lock()
        self.is_step_over = False
        self._caller: int | None = None
        self._is_interrupted = False

    def define(self, name: str, *, ends_step: bool) -> Callable[..., Any]:
        def tool(*args: Any, **kwargs: Any) -> Any:
            reply = self._call(name, values.encode([list(args), kwargs], self._rich_kinds))
            if reply["error_types"]:
                raise _rebuild(reply["error_types"], reply["error_message"])
            self.is_step_over |= ends_step
            self.unwind_if_over()
            return values.decode(reply["value_json"] or "null")

        tool.__name__ = tool.__qualname__ = name
        return tool

    def unwind_if_over(self) -> None:
        if self.is_step_over:
            raise StepOver

    def put_off_interrupt(self) -> bool:
        """True if this thread is in a call, which then raises it: a message cut short would ruin the channel."""
        self._is_interrupted = self._caller == threading.get_ident()
        return self._is_interrupted

    def _call(self, name: str, arguments: str) -> Any:
        with self.line:
            self.unwind_if_over()
            try:
                self._caller = threading.get_ident()
                return self._exchange(name, arguments)
            finally:
                self._caller = None
                if self._is_interrupted:
                    self._is_interrupted = False
                    raise KeyboardInterrupt

    def _exchange(self, name: str, arguments: str) -> Any:
        call_id = next(self._ids)
        self._control.send({"called": {"id": call_id, "name": name}}, arguments)
        # The script's own signal handler may have left an earlier call's reply unread.
        while (reply := self._control.receive()).get("id") != call_id:
            pass
        return reply


def _rebuild(names: list[str], message: str) -> Exception:
    """An exception that reads as the caller's did, and that its nearest builtin class catches."""
    classes = (getattr(builtins, name, None) for name in names)
    for base in (found for found in classes if isinstance(found, type) and issubclass(found, Exception)):
        # Some, such as UnicodeDecodeError, cannot be made from a message.
        with contextlib.suppress(TypeError):
            error = base(message)
            if base.__name__ == names[0] and str(error) == message:
                return error
            return _lookalike(names[0], base, message)
    return _lookalike(names[0], Exception, message)


def _lookalike(name: str, base: type[Exception], message: str) -> Exception:
    kind: type[Exception] = type(name, (base,), {"__str__": lambda _: message, "__module__": "builtins"})
    return kind(message)
