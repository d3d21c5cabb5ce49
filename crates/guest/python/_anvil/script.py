"""Runs source as `python script.py` would, short of the slow part of shutting the interpreter down."""

import atexit
import builtins
import contextlib
import errno
import gc
import io
import linecache
import os
import signal
import sys
import threading
import traceback
import types
import weakref
from _io import _IOBase
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import figures, libc
from .refusal import SandboxBlocked

_SUMMARY_CHARACTERS = 300


@dataclass
class ScriptEnd:
    exit_code: int = 0
    # The last line of an uncaught exception, and what the daemon needs to find its cause.
    error: str = ""
    exception: dict[str, Any] | None = None


def prepare(path: str, argv: list[str]) -> None:
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(module).update(__file__=path, __cached__=None, __builtins__=builtins)
    sys.argv = argv
    # Last, where CPython would put it first: an input named json.py must not replace the library.
    sys.path.append(os.getcwd())
    sys.excepthook = _print_exception
    threading.excepthook = _print_thread_exception


def run(source: str, path: str) -> ScriptEnd:
    remember(source, path)
    ending = attempt(
        lambda: exec(compile(source, path, "exec", dont_inherit=True), vars(sys.modules["__main__"])), path
    )
    tidy(_join_threads, figures.save_open, atexit._run_exitfuncs, _release_files, flush_output)
    return ending


def remember(source: str, path: str) -> None:
    """The script is no file, so tracebacks take its lines from here, through hooks written in Python."""
    lines = io.StringIO(source, newline=None).readlines()
    linecache.cache[path] = (len(source), None, [line.removesuffix("\n") + "\n" for line in lines], path)


def tidy(*chores: Callable[[], object]) -> None:
    for chore in chores:
        try:
            chore()
        except BaseException as error:
            _print_exception(type(error), error, None)


def flush_output() -> None:
    _flush([sys.stdout, sys.stderr])
    if sys.stdout is not sys.__stdout__ or sys.stderr is not sys.__stderr__:
        _flush([sys.__stdout__, sys.__stderr__])
    libc.flush_c_streams()


def flush_files() -> None:
    _flush(_files())


def attempt(execute: Callable[[], object], path: str) -> ScriptEnd:
    try:
        execute()
    except SystemExit as request:
        if request.code is None or isinstance(request.code, int):
            return ScriptEnd((request.code or 0) & 0xFF)
        with contextlib.suppress(Exception):
            print(request.code, file=sys.stderr)
        return ScriptEnd(1, _shorten(str(request.code)))
    except BaseException as error:
        _report(error)
        summary = traceback.TracebackException(type(error), error, None)
        lines = [line for line in summary.format_exception_only() if not line.startswith(" ")]
        exit_code = 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
        return ScriptEnd(exit_code, _shorten(lines[0]), _describe(error, path))
    return ScriptEnd()


def _describe(error: BaseException, path: str) -> dict[str, Any]:
    frames = list(traceback.walk_tb(error.__traceback__))
    lines = [line for frame, line in frames if frame.f_code.co_filename == path]
    if isinstance(error, SandboxBlocked):
        error.settle()
    return {
        "line": lines[-1] if lines else None,
        "limit": _limit(error),
        "is_permission_error": any(isinstance(each, PermissionError) for each in (error, error.__cause__)),
        # pandas calls this before it saves, and raises an OSError with no errno if the directory is missing.
        "is_missing_output_directory": any(frame.f_code.co_name == "check_parent_directory" for frame, _ in frames),
        "is_missing_module": isinstance(error, ModuleNotFoundError) and (error.name or "").isidentifier(),
    }


def _report(error: BaseException) -> None:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith("<anvil "):
        frames = frames.tb_next
    try:
        sys.excepthook(type(error), error.with_traceback(frames), frames)
    except BaseException:
        _print_exception(type(error), error, frames)


def _print_exception(kind: type[BaseException], error: BaseException, frames: types.TracebackType | None) -> None:
    report = traceback.TracebackException(kind, error, frames, compact=True)
    part: traceback.TracebackException | None = report
    while part:
        part.stack[:] = [frame for frame in part.stack if not frame.filename.startswith("<anvil ")]
        part = part.__cause__ or part.__context__
    with contextlib.suppress(Exception):
        sys.stderr.write("".join(report.format()))


def _print_thread_exception(failure: threading.ExceptHookArgs) -> None:
    if failure.exc_value is not None and failure.exc_type is not SystemExit:
        print(f"Exception in thread {threading.current_thread().name}:", file=sys.stderr)
        _print_exception(failure.exc_type, failure.exc_value, failure.exc_traceback)


def _shorten(message: str) -> str:
    first_line = message[:_SUMMARY_CHARACTERS].strip().partition("\n")[0]
    return first_line.encode(errors="backslashreplace").decode()


def _limit(error: BaseException) -> str | None:
    if isinstance(error, OSError):
        return {errno.EMFILE: "descriptors", errno.ENOSPC: "disk_mb"}.get(error.errno or 0)
    return "threads" if isinstance(error, RuntimeError) and error.args == ("can't start new thread",) else None


def _join_threads() -> None:
    threading._shutdown()  # type: ignore[attr-defined]


def _release_files() -> None:
    """Drops the script's variables, which closes its files, and flushes those that something else still holds."""
    files = [*map(weakref.ref, _files())]
    # Also beforehand: collecting a cycle may close a file before the buffer in front of it.
    _flush([file() for file in files])
    sys.modules.pop("__main__", None)
    # A full collection also empties the interpreter's free lists, which for a short script is most of the work.
    gc.collect(2 if gc.get_objects(2) else 1)
    _flush([file() for file in files])


def _files() -> list[_IOBase]:
    # The template's objects are frozen, so these are the script's own.
    return [found for found in gc.get_objects() if issubclass(type(found), _IOBase)]


def _flush(files: list[Any]) -> None:
    for file in files:
        with contextlib.suppress(Exception):
            file.flush()
