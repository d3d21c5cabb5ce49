"""Runs source as `python script.py` would, but skips the slow part of shutting the interpreter down."""

import atexit
import builtins
import contextlib
import errno
import gc
import io
import os
import signal
import sys
import threading
import traceback
import types
import weakref
from _io import _IOBase
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from . import display, figures, libc, notebook, step, workbench
from .refusal import SandboxBlocked

_SUMMARY_CHARACTERS = 300
# A script that begins with this line is a session's steps. The line also begins each later step.
_STEP_MARKER = "# %% anvil step"


@dataclass
class ScriptEnd:
    """How a script or a step ended. Its fields are sent to the daemon as JSON."""

    exit_code: int = 0
    # The summary of an uncaught exception, such as "KeyError: 1", or the message given to `sys.exit`.
    error: str = ""
    # What the daemon needs to find the cause of an uncaught exception.
    exception: dict[str, Any] | None = None
    # The value of a final expression, as a notebook would show it.
    value_text: str = ""
    # Sentences for the result's `notices`.
    notices: list[str] = field(default_factory=list)
    # The signal that ended a command.
    signal: int | None = None


def prepare(path: str, argv: list[str]) -> None:
    """Sets up a fresh `__main__`, `sys.argv` and `sys.path` for the script."""
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(module).update(__file__=path, __cached__=None, __builtins__=builtins)
    sys.argv = argv
    # CPython would put this directory first. It goes last, so that an input named json.py cannot replace the library.
    sys.path.append(os.getcwd())
    notebook.note_directories()
    # The built-in hooks would look for the script's lines on disk, and would show Anvil's own frames.
    sys.excepthook = _print_exception
    threading.excepthook = _print_thread_exception


def run(source: str, path: str, *, show_value: bool) -> ScriptEnd:
    step.cache_source(source, path)
    value_text = ""

    def execute() -> None:
        nonlocal value_text
        namespace = vars(sys.modules["__main__"])
        code = _run_all_but_last_step(source, path, namespace) if source.startswith(_STEP_MARKER) else source
        notebook.before_code(code, namespace)
        if not show_value:
            step.run_script(code, path, namespace)
            return
        last = step.run(code, path, namespace)
        value_text = display.value_text(last.value) if last.is_shown else ""

    end = run_and_catch(execute, path)
    exit_if_child(end)
    run_cleanups(_join_threads, figures.save_open_figures, atexit._run_exitfuncs, _release_files, flush_output)
    end.value_text = value_text
    end.notices += notebook.take_notices(source)
    return end


def _run_all_but_last_step(source: str, path: str, namespace: dict[str, Any]) -> str:
    """Ends each step as a session does, so that the next one finds the same files. Returns the last step."""
    figures.use_inline_mode()
    lines: list[str] = []
    for number, line in enumerate(io.StringIO(source, newline=None), 1):
        if line.rstrip() != _STEP_MARKER:
            lines.append(line)
            continue
        # A marker inside a string leaves a syntax error here. So no code runs that the precheck took for text.
        code = "".join(lines)
        notebook.before_code(code, namespace)
        try:
            step.run_script(code, path, namespace)
        except SystemExit as request:
            if request.code not in (None, 0):
                raise
        run_cleanups(figures.save_open_figures, flush_files)
        # The next step keeps its line numbers.
        lines = ["\n" * number]
    return "".join(lines)


def exit_if_child(end: ScriptEnd) -> None:
    """A child from `os.fork` may run on to the end of the code. Only the worker reports to the daemon."""
    if workbench.is_in_child():
        run_cleanups(_join_threads, atexit._run_exitfuncs, flush_files, flush_output)
        os._exit(end.exit_code)


def run_cleanups(*cleanups: Callable[[], object]) -> None:
    """Calls each function in turn. If one raises, this prints the error and goes on to the next."""
    for cleanup in cleanups:
        try:
            cleanup()
        except BaseException as error:
            _print_exception(type(error), error, None)


def flush_output() -> None:
    _flush([sys.stdout, sys.stderr])
    if sys.stdout is not sys.__stdout__ or sys.stderr is not sys.__stderr__:
        _flush([sys.__stdout__, sys.__stderr__])
    libc.flush_c_streams()


def flush_files() -> None:
    _flush(_file_objects())


def run_and_catch(execute: Callable[[], object], path: str) -> ScriptEnd:
    """Calls `execute`, and handles `SystemExit` and uncaught exceptions as the interpreter would."""
    try:
        execute()
    except SystemExit as request:
        if request.code is None or isinstance(request.code, int):
            return ScriptEnd((request.code or 0) & 0xFF)
        with contextlib.suppress(Exception):
            print(request.code, file=sys.stderr)
        return ScriptEnd(1, _first_line(str(request.code)))
    except BaseException as error:
        _call_excepthook(error)
        summary = traceback.TracebackException(type(error), error, None)
        lines = [line for line in summary.format_exception_only() if not line.startswith(" ")]
        exit_code = 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
        return ScriptEnd(exit_code, _first_line(lines[0]), _describe_exception(error, path))
    return ScriptEnd()


def _describe_exception(error: BaseException, path: str) -> dict[str, Any]:
    frames = list(traceback.walk_tb(error.__traceback__))
    lines = [line for frame, line in frames if frame.f_code.co_filename == path]
    if isinstance(error, SandboxBlocked):
        error.report_if_pending()
    return {
        "line": lines[-1] if lines else None,
        "limit": _exceeded_limit(error),
        "is_permission_error": any(isinstance(each, PermissionError) for each in (error, error.__cause__)),
        # pandas calls this before it saves, and raises an OSError with no errno if the directory is missing.
        "is_missing_output_directory": any(frame.f_code.co_name == "check_parent_directory" for frame, _ in frames),
        "is_missing_system_call": isinstance(error, OSError) and error.errno == errno.ENOSYS,
        "missing_module": _missing_module(error),
    }


def _missing_module(error: BaseException) -> str | None:
    """pandas and others raise an ImportError of their own when an optional dependency is missing."""
    if isinstance(error, ImportError) and error.name is None:
        error = error.__cause__ or error.__context__ or error
    return error.name if isinstance(error, ModuleNotFoundError) and (error.name or "").isidentifier() else None


def _call_excepthook(error: BaseException) -> None:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith("<anvil "):
        frames = frames.tb_next
    try:
        sys.excepthook(type(error), error.with_traceback(frames), frames)
    except BaseException:
        _print_exception(type(error), error, frames)


def _print_exception(kind: type[BaseException], error: BaseException, frames: types.TracebackType | None) -> None:
    """Prints a traceback without Anvil's own frames."""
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


def _first_line(message: str) -> str:
    first_line = message[:_SUMMARY_CHARACTERS].strip().partition("\n")[0]
    return first_line.encode(errors="backslashreplace").decode()


def _exceeded_limit(error: BaseException) -> str | None:
    """The name of the limit that `error` points to, if any."""
    if isinstance(error, OSError):
        return {errno.EMFILE: "descriptors", errno.ENOSPC: "disk_mb"}.get(error.errno or 0)
    return "threads" if isinstance(error, RuntimeError) and error.args == ("can't start new thread",) else None


def _join_threads() -> None:
    threading._shutdown()  # type: ignore[attr-defined]


def _release_files() -> None:
    """Drops the script's variables, which closes its files, and flushes those that something else still holds."""
    files = [*map(weakref.ref, _file_objects())]
    # Flush before collecting too, because collecting a cycle may close a raw file before the buffer that wraps it.
    _flush([file() for file in files])
    sys.modules.pop("__main__", None)
    # A full collection also empties the interpreter's free lists, which for a short script is most of the work.
    gc.collect(2 if gc.get_objects(2) else 1)
    _flush([file() for file in files])


def _file_objects() -> list[_IOBase]:
    # `gc.get_objects` leaves out the template's objects, which are frozen. So these are the script's own files.
    return [item for item in gc.get_objects() if issubclass(type(item), _IOBase)]


def _flush(files: list[Any]) -> None:
    for file in files:
        with contextlib.suppress(Exception):
            file.flush()
