"""Raises `SandboxBlocked` in the user's code, and reports the refusal to the daemon.

Libraries often probe for files and programs by themselves, and carry on when that fails. A refusal that may be such a
probe is reported only if its exception reaches the user's code.
"""

import contextlib
import errno
import sys
from collections.abc import Callable
from posixpath import join, normpath
from types import FrameType, TracebackType
from typing import Any, NoReturn

from . import workbench
from .paths import Roots

_MAX_TARGET_CHARACTERS = 1024
# These packages never probe: they use only the paths and programs that their caller names.
_PASS_THROUGH_PACKAGES = {
    *("os", "glob", "pathlib", "shutil", "tempfile", "codecs", "configparser", "fileinput", "filecmp", "logging"),
    *("subprocess", "multiprocessing", "concurrent", "asyncio", "threading", "pty", "contextlib", "_anvil"),
}


class SandboxBlocked(PermissionError):
    """The exception for anything that the audit hook refuses. Scripts see it as a builtin."""

    __module__ = "builtins"
    # Set if the refusal may be a probe. It is called when the exception is freed or ends the script, by which time the
    # traceback shows how far the exception got.
    _pending_report: Callable[[TracebackType | None], None] | None = None

    def __del__(self) -> None:
        self.report_if_pending()

    def report_if_pending(self) -> None:
        report, self._pending_report = self._pending_report, None
        if report:
            report(self.__traceback__)


class _BlockedAsNotFound(SandboxBlocked, FileNotFoundError):
    """For a path that the jail cannot see, whether or not the host has it. Code may expect either error there."""

    __module__ = "builtins"
    __qualname__ = "SandboxBlocked"


# Tracebacks show both classes under one name.
_BlockedAsNotFound.__name__ = _BlockedAsNotFound.__qualname__


class Refuser:
    # Set when the hook is installed.
    script: str
    send: Callable[[object], None]

    def __init__(self, plan: dict[str, Any]) -> None:
        self.roots = Roots(plan["roots"])
        self._messages: dict[str, str] = plan["messages"]

    def is_user_code(self, frame: FrameType) -> bool:
        filename = frame.f_code.co_filename
        return filename.startswith(self.roots.jail_directories) and not self.roots.is_library(filename)

    def refuse(
        self,
        rule: str,
        target: str,
        written: str | None = None,
        *,
        libraries_try_this: bool = False,
        is_hidden: bool = False,
        has_other_base: bool = False,
    ) -> NoReturn:
        """Raises `SandboxBlocked`. `rule`, `target`, `written` and `has_other_base` are fields of a `Refusal`.

        `libraries_try_this` says that libraries probe for this kind of target by themselves. `is_hidden` says that the
        target is a path which the jail cannot see.
        """
        packages, line = self._inspect_stack(sys._getframe(1))
        if rule in ("connect", "listen") and "multiprocessing" in packages and not workbench.venv:
            rule, target = "process", "multiprocessing"
        record = {
            "rule": rule,
            "target": _truncate_and_escape(target),
            "written": written and _truncate_and_escape(written),
            "has_other_base": has_other_base,
            "program": "python" if workbench.is_in_child() else None,
            "line": line,
        }
        may_be_probe = "<importing>" in packages or (libraries_try_this and not packages <= _PASS_THROUGH_PACKAGES)
        if not may_be_probe:
            self._report(record)
        # Putting the exception in a variable would make a reference cycle through this frame, and delay `__del__`.
        raise self._make_exception(record, may_be_probe, is_hidden)

    def _make_exception(self, record: dict[str, Any], may_be_probe: bool, is_hidden: bool) -> SandboxBlocked:
        target, written = record["target"], record["written"]
        # Each message has a NUL where the target goes.
        message = self._messages[record["rule"]].replace("\0", written or target)
        # This follows `outside_roots_message` in the policy crate.
        if written and (record["has_other_base"] or normpath(join(self.roots.work, written)) != target):
            message += f": it leads to {target}"
        error = _BlockedAsNotFound(message) if is_hidden else SandboxBlocked(message)
        # Libraries cope with a missing file, but often not with a forbidden one.
        error.errno = errno.ENOENT if may_be_probe and record["rule"] == "read" else errno.EACCES
        if may_be_probe:
            # A traceback begins with the outermost frame that its exception has reached.
            error._pending_report = lambda traceback: (
                self._report(record) if traceback and self.is_user_code(traceback.tb_frame) else None
            )
        return error

    def _report(self, record: dict[str, Any]) -> None:
        # The script may have closed the channel.
        with contextlib.suppress(OSError):
            self.send({"refused": record})

    def _inspect_stack(self, frame: FrameType | None) -> tuple[set[str], int | None]:
        """Returns the packages on the stack between the user's code and `frame`, and the script's current line."""
        packages = set()
        while frame and not self.is_user_code(frame):
            if frame.f_code.co_filename.startswith("<frozen importlib"):
                packages.add("<importing>")
            elif not is_generated(frame):
                packages.add(str(frame.f_globals.get("__name__")).partition(".")[0])
            frame = frame.f_back
        while frame and frame.f_code.co_filename != self.script:
            frame = frame.f_back
        return packages, frame.f_lineno if frame else None


def is_generated(frame: FrameType) -> bool:
    """Whether `frame` runs text given to `exec` or `eval`. Such code is attributed to the frame that ran it."""
    filename = frame.f_code.co_filename
    return filename.startswith("<") and not filename.startswith("<frozen")


def _truncate_and_escape(text: str) -> str:
    return text[:_MAX_TARGET_CHARACTERS].encode(errors="backslashreplace").decode()
