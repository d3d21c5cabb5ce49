"""Raises a refusal at the caller's line, and tells the daemon of it, unless it was only a library's probe."""

import contextlib
import errno
import sys
from collections.abc import Callable
from types import FrameType, TracebackType
from typing import Any, NoReturn

from .paths import Roots

_MAX_TARGET_CHARACTERS = 1024
# Parts of the standard library that touch only the paths and programs that their caller names.
_CONDUITS = {
    *("os", "glob", "pathlib", "shutil", "tempfile", "codecs", "configparser", "fileinput", "filecmp", "logging"),
    *("subprocess", "multiprocessing", "concurrent", "asyncio", "threading", "pty", "contextlib", "_anvil"),
}


class SandboxBlocked(PermissionError):
    __module__ = "builtins"
    # Set for what may be a probe. It is called if the exception gets as far as the script.
    _on_release: Callable[[TracebackType | None], None] | None = None

    def __del__(self) -> None:
        self.settle()

    def settle(self) -> None:
        on_release, self._on_release = self._on_release, None
        if on_release:
            on_release(self.__traceback__)


class _Hidden(SandboxBlocked, FileNotFoundError):
    """Libraries cope when a file that they try is missing, and often not when it is forbidden."""

    __module__ = "builtins"
    __qualname__ = "SandboxBlocked"


_Hidden.__name__ = _Hidden.__qualname__


class Refuser:
    # Set when the hook is installed.
    script: str
    send: Callable[[object], None]

    def __init__(self, plan: dict[str, Any]) -> None:
        self.roots = Roots(plan["roots"])
        self._messages: dict[str, str] = plan["messages"]

    def is_users(self, frame: FrameType) -> bool:
        filename = frame.f_code.co_filename
        return filename.startswith(self.roots.own) and not self.roots.is_library(filename)

    def refuse(self, rule: str, target: str, written: str | None = None, *, is_routine: bool = False) -> NoReturn:
        """`is_routine` says that libraries try this kind of thing of their own accord."""
        packages, line = self._trace(sys._getframe(1))
        if rule in ("connect", "listen") and "multiprocessing" in packages:
            rule, target = "process", "multiprocessing"
        record = {"rule": rule, "target": _sendable(target), "written": written and _sendable(written), "line": line}
        may_be_probe = "<importing>" in packages or (is_routine and not packages <= _CONDUITS)
        if not may_be_probe:
            self._report(record)
        # Not held in a variable: a cycle through this frame would put off its release.
        raise self._exception(record, may_be_probe)

    def _exception(self, record: dict[str, Any], may_be_probe: bool) -> SandboxBlocked:
        is_hidden = may_be_probe and record["rule"] == "read"
        message = self._messages[record["rule"]].replace("\0", record["written"] or record["target"])
        error = _Hidden(message) if is_hidden else SandboxBlocked(message)
        error.errno = errno.ENOENT if is_hidden else errno.EACCES
        if may_be_probe:
            # A traceback begins with the outermost frame that its exception has reached.
            error._on_release = lambda reached: (
                self._report(record) if reached and self.is_users(reached.tb_frame) else None
            )
        return error

    def _report(self, record: dict[str, Any]) -> None:
        # The script may have closed the channel.
        with contextlib.suppress(OSError):
            self.send({"refused": record})

    def _trace(self, frame: FrameType | None) -> tuple[set[str], int | None]:
        """The packages that stand between the user's code and this call, and the script's line."""
        packages = set()
        while frame and not self.is_users(frame):
            if frame.f_code.co_filename.startswith("<frozen importlib"):
                packages.add("<importing>")
            elif not is_generated(frame):
                packages.add(str(frame.f_globals.get("__name__")).partition(".")[0])
            frame = frame.f_back
        while frame and frame.f_code.co_filename != self.script:
            frame = frame.f_back
        return packages, frame.f_lineno if frame else None


def is_generated(frame: FrameType) -> bool:
    """Text that was run as code belongs to whoever ran it."""
    filename = frame.f_code.co_filename
    return filename.startswith("<") and not filename.startswith("<frozen")


def _sendable(text: str) -> str:
    return text[:_MAX_TARGET_CHARACTERS].encode(errors="backslashreplace").decode()
