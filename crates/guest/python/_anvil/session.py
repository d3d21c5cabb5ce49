"""Runs one step after another in the same `__main__`."""

import _signal  # type: ignore[import-not-found]
import builtins
import signal
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from _anvil_lockdown.control import Control

from . import commands, copies, display, figures, notebook, reloading, script, step, values, workbench
from .hook import Hook
from .open_files import OpenFiles
from .tools import Tools

# A larger last value is sent as its `repr`, so that a step that happens to end with a large table is not slowed down.
_MAX_LAST_VALUE_BYTES = 16 << 20


class Session:
    def __init__(self, control: Control, rich_kinds: list[str], hook: Hook | None, *, show_value: bool) -> None:
        self._control = control
        self._show_value = show_value
        self._rich_kinds = rich_kinds
        self._hook = hook
        self._tools = Tools(control, rich_kinds)
        self._defined_tools: dict[str, Callable[..., Any]] = {}
        self._open_files = OpenFiles()
        self._globals = vars(sys.modules["__main__"])
        self._is_running = False
        # The value of the step's last statement as JSON, and as a notebook would show it.
        self._value_json = self._value_text = ""

    def serve(self) -> None:
        vars(builtins)[step.RAISE_IF_STEP_ENDED] = self._tools.raise_if_step_ended
        reloading.install()
        self._tools.suspend()
        while True:
            request = self._control.receive()
            # Any other message is a late reply to a tool call that the last step abandoned.
            if request.get("command"):
                self._run_command(request["command"])
            elif "source" in request:
                self._run_step(request)
            elif "copy" in request:
                copies.make(self._control, request["copy"])

    def _run_command(self, command: dict[str, Any]) -> None:
        # The daemon ends a command by killing it. Its interrupt must do nothing here.
        _signal.signal(signal.SIGINT, self._on_interrupt)
        self._control.send({"ended": vars(commands.run_step(command, self._control))})

    def _run_step(self, request: dict[str, Any]) -> None:
        path = request["path"]
        step.cache_source(request["source"], path)
        if self._hook:
            self._hook.set_script(path)
        self._bind_tools(request)
        # The last step may have replaced the handler. `signal.signal` is many times slower than `_signal.signal`,
        # because it converts its result to an enum.
        _signal.signal(signal.SIGINT, self._on_interrupt)
        self._tools.resume()
        end = script.run_and_catch(lambda: self._execute(request), path)
        script.exit_if_child(end)
        self._tools.suspend()
        script.run_cleanups(figures.save_open_figures, self._open_files.flush, script.flush_output)
        value_json, end.value_text = self._value_json, self._value_text
        self._value_json = self._value_text = ""
        end.notices += notebook.take_notices(request["source"])
        self._control.send({"ended": vars(end)}, value_json)

    def _bind_tools(self, request: dict[str, Any]) -> None:
        """Binds every tool's name again, since the last step may have assigned to it.

        A name stops being a tool only when the caller sends a variable of that name.
        """
        for tool in request["tools"]:
            self._defined_tools[tool["name"]] = self._tools.define(tool["name"], ends_step=tool["ends_step"])
        for name in request["variables"]:
            self._defined_tools.pop(name, None)
        self._globals.update(self._defined_tools)

    def _execute(self, request: dict[str, Any]) -> None:
        try:
            self._is_running = True
            self._globals.update({name: values.decode(text) for name, text in request["variables"].items()})
            notebook.before_code(request["source"], self._globals)
            reloading.before_step()
            if workbench.venv:
                workbench.find_new_packages()
            last = step.run(request["source"], request["path"], self._globals)
            if last.value is not None and not self._tools.has_step_ended:
                text = display.value_text(last.value) if last.is_shown and self._show_value else ""
                self._value_json, self._value_text = self._encode(last.value), text
        except BaseException as error:
            if not self._tools.is_step_end(error):
                raise
        finally:
            self._is_running = False

    def _encode(self, value: object) -> str:
        try:
            return values.encode(value, self._rich_kinds, _MAX_LAST_VALUE_BYTES)
        except Exception:
            return values.encode(values.describe(value))

    def _on_interrupt(self, _number: int, _frame: FrameType | None) -> None:
        # An interrupt that arrives just after the step has ended must not raise in Anvil's own code.
        if self._is_running:
            self._is_running = False
            if not self._tools.defer_interrupt():
                raise KeyboardInterrupt
