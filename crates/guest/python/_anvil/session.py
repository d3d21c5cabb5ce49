"""Runs one step after another in the same `__main__`."""

import _signal  # type: ignore[import-not-found]
import builtins
import contextlib
import signal
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from _anvil_lockdown.control import Control

from . import figures, script, step, values
from .hook import Hook
from .open_files import OpenFiles
from .tools import StepOver, Tools

# A step that ends with a large table should not pay for sending it.
_MAX_LAST_VALUE_BYTES = 16 << 20


class Session:
    def __init__(self, control: Control, rich_kinds: list[str], hook: Hook | None) -> None:
        self._control = control
        self._rich_kinds = rich_kinds
        self._hook = hook
        self._tools = Tools(control, rich_kinds)
        self._defined_tools: dict[str, Callable[..., Any]] = {}
        self._open_files = OpenFiles()
        self._names = vars(sys.modules["__main__"])
        self._is_running = False
        self._value: object = None

    def serve(self) -> None:
        vars(builtins).update({step.KEEP: self._keep, step.UNWIND: self._tools.unwind_if_over})
        self._tools.line.acquire()
        while True:
            request = self._control.receive()
            # Otherwise it is the reply to a call that the last step gave up on.
            if "source" in request:
                self._step(request)

    def _step(self, request: dict[str, Any]) -> None:
        path = request["path"]
        script.remember(request["source"], path)
        if self._hook:
            self._hook.follow(path)
        self._bind_tools(request)
        # The script may have replaced it. `signal.signal` takes many times longer, to look its result up in an enum.
        _signal.signal(signal.SIGINT, self._interrupt)
        self._value, self._tools.is_step_over = None, False
        self._tools.line.release()
        ending = script.attempt(lambda: self._execute(request), path)
        self._tools.line.acquire()
        script.tidy(figures.save_open, self._open_files.flush, script.flush_output)
        value, self._value = self._value, None
        self._control.send({"ended": vars(ending)}, value if isinstance(value, str) and not ending.exit_code else "")

    def _bind_tools(self, request: dict[str, Any]) -> None:
        """All of them, since the last step may have assigned to one's name. Only the caller can take a name back."""
        for tool in request["tools"]:
            self._defined_tools[tool["name"]] = self._tools.define(tool["name"], ends_step=tool["ends_step"])
        for name in request["variables"]:
            self._defined_tools.pop(name, None)
        self._names.update(self._defined_tools)

    def _execute(self, request: dict[str, Any]) -> None:
        try:
            self._is_running = True
            self._names.update({name: values.decode(text) for name, text in request["variables"].items()})
            with contextlib.suppress(StepOver):
                exec(step.compile_step(request["source"], request["path"]), self._names)
            self._value = None if self._value is None or self._tools.is_step_over else self._encode(self._value)
        except SystemExit:
            self._value = None
            raise
        finally:
            self._is_running = False

    def _encode(self, value: object) -> str:
        try:
            return values.encode(value, self._rich_kinds, _MAX_LAST_VALUE_BYTES)
        except Exception:
            return values.encode(values.describe(value))

    def _keep(self, value: object) -> object:
        self._value = value
        return value

    def _interrupt(self, _number: int, _frame: FrameType | None) -> None:
        # One that comes just too late must not land in Anvil's own code.
        if self._is_running:
            self._is_running = False
            if not self._tools.put_off_interrupt():
                raise KeyboardInterrupt
