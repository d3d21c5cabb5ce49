"""A jail for the frameworks that want a shell: commands, and file operations on any path that a command can reach."""

import asyncio
import collections
import errno
import importlib.resources
import json
import os
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from . import _sandbox_pb2 as pb
from ._adapter import AdapterOptions, Jail
from ._asyncio import _in_thread
from ._errors import AnvilError, BadInputError, SessionLostError
from ._results import StepResult
from ._session import Session

WORKING_DIRECTORY = "/anvil/work"
"""Where commands start, and where the input files are, in every jail that allows processes."""

_FILE_PROGRAM = importlib.resources.files(__package__).joinpath("_file_operations.py").read_text()
_READ_BYTES = 1 << 20
_WRITE_BYTES = 64 << 20
_DEFAULT_DISK_MB = 2048
_MAX_DENIALS = 20
# The exit codes that `timeout` and shells use for these cases.
_TIMED_OUT = 124
_NOT_FINISHED = 125
_SIGNAL_BASE = 128
_RESTARTED = (
    "the jail was restarted: the files in the working directory are still there,"
    " but background processes, installed packages and /tmp are gone"
)


class ClosedError(AnvilError):
    """The adapter has ended this jail."""


@dataclass(frozen=True)
class Completed:
    """A command's result. `notes` has the lines that Anvil adds for the model: refusals, limits and notices."""

    exit_code: int
    stdout: bytes = b""
    stderr: bytes = b""
    notes: str = ""
    is_timed_out: bool = False
    is_truncated: bool = False

    @property
    def stderr_with_notes(self) -> bytes:
        return join_lines(self.stderr, self.notes.encode(errors="backslashreplace"))


def join_lines(first: bytes, second: bytes) -> bytes:
    """Joins two outputs so that the second starts on a line of its own."""
    return first + b"\n" + second if first and second and not first.endswith(b"\n") else first + second


def with_workbench(options: AdapterOptions) -> AdapterOptions:
    return {"profile": "workbench", **options}


class Shell(Jail):
    """Runs one command or file operation at a time. A file operation that fails raises an `OSError`."""

    def __init__(self, session: Session, options: AdapterOptions) -> None:
        super().__init__(session, options)
        self._lock = threading.RLock()
        self._has_run = False
        self._unread_notes = collections.deque[str]()
        self._notes_lock = threading.Lock()

    def run(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        timeout: float | None = None,
        is_internal: bool = False,
    ) -> Completed:
        """Runs a program. If it `is_internal`, and so not the model's, the stored run does not list it."""
        command = pb.Command(argv=argv, env=env, stdin=stdin)
        # A model may choose `timeout`, so it must not raise a limit that the user set.
        if timeout is not None:
            timeout = min(timeout, self.options.get("timeout_seconds", timeout))
        with self._lock:
            try:
                result = self.session._exec(command, timeout, is_internal)
            except AnvilError as error:
                if self.is_closed:
                    raise ClosedError("the sandbox has been closed") from None
                if isinstance(error, SessionLostError):
                    lines = [f"the command may not have run: {error}", _RESTARTED]
                    return Completed(_NOT_FINISHED, notes=_format_notes(lines))
                if isinstance(error, BadInputError) and self._has_run:
                    return Completed(_NOT_FINISHED, notes=_format_notes([f"the command did not run: {error}"]))
                raise
            self._has_run = True
        return Completed(
            _exit_code(result),
            result._message.stdout,
            result._message.stderr,
            ("" if is_internal else self.take_notes()) + _format_notes(_notes(result)),
            is_timed_out=result.outcome == "timeout",
            is_truncated=result.stdout_dropped_bytes + result.stderr_dropped_bytes > 0,
        )

    async def run_async(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        is_internal: bool = False,
    ) -> Completed:
        """Like `run`. Cancelling the task kills the command, or keeps it from starting."""
        state_lock = threading.Lock()
        is_cancelled = is_running = False

        def run() -> Completed:
            nonlocal is_running
            with self._lock:
                with state_lock:
                    is_running = not is_cancelled
                try:
                    if not is_running:
                        return Completed(_NOT_FINISHED)
                    return self.run(argv, env=env, timeout=timeout, is_internal=is_internal)
                finally:
                    with state_lock:
                        is_running = False

        def interrupt() -> None:
            # An interrupt has no effect until the command has been sent. The lock keeps it from a later command.
            while is_running:
                with state_lock:
                    if is_running:
                        self.session.interrupt()
                time.sleep(0.05)

        try:
            return await _in_thread(run)
        except asyncio.CancelledError:
            with state_lock:
                is_cancelled = True
            # In a thread, because anyio cancels every further `await` of a cancelled task.
            threading.Thread(target=interrupt, daemon=True).start()
            raise

    def start(self) -> None:
        """Starts the jail now, so that a wrong option or input file raises before any model is called."""
        self.defer(self.run(["true"], is_internal=True).notes)

    def defer(self, notes: str) -> None:
        """Keeps the notes of a command whose output no model reads. They come with the next command."""
        if notes:
            self._unread_notes.append(notes)

    def take_notes(self) -> str:
        """Returns the deferred notes, and forgets them. This does not wait for a command."""
        with self._notes_lock:
            return "".join(self._unread_notes.popleft() for _ in range(len(self._unread_notes)))

    def close(self) -> None:
        self._collect_files_if_idle()
        super().close()

    def save(self) -> str | None:
        self._collect_files_if_idle()
        return super().save()

    def read(self, path: str) -> bytes:
        pieces, offset, size = [], 0, _READ_BYTES
        with self._lock:
            # A sparse or growing file could otherwise fill this process's memory.
            while offset <= self.options.get("disk_mb", _DEFAULT_DISK_MB) * (1 << 20):
                result = self._operate("read", path, str(offset), str(size))
                if result.is_truncated and size > 1:
                    # The piece was larger than the session's output limit.
                    size //= 2
                    continue
                pieces.append(result.stdout)
                offset += len(result.stdout)
                if len(result.stdout) < size:
                    return b"".join(pieces)
        raise OSError(errno.EFBIG, os.strerror(errno.EFBIG), path)

    def write(self, path: str, content: bytes) -> None:
        """Writes a file, through any symbolic link, and creates the directories above it."""
        with self._lock:
            for offset in range(0, len(content) or 1, _WRITE_BYTES):
                self._operate("write", path, str(offset), stdin=content[offset : offset + _WRITE_BYTES])

    def exists(self, path: str) -> bool:
        """While a command runs, this does not wait for it if `path` is in the working directory."""
        is_inside = PurePosixPath(path).is_relative_to(WORKING_DIRECTORY)
        if not self._lock.acquire(blocking=not is_inside):
            return self.session.exists(os.path.relpath(path, WORKING_DIRECTORY))
        try:
            self._operate("describe", path)
        except (FileNotFoundError, NotADirectoryError):
            return False
        finally:
            self._lock.release()
        return True

    def call(self, operation: str, path: str) -> Any:
        """Calls a function of `_file_operations.py`, and returns the JSON that it prints."""
        result = self._operate(operation, path)
        if result.is_truncated:
            raise OSError(errno.EOVERFLOW, "the answer is larger than the session's `output_mb`", path)
        try:
            return json.loads(result.stdout or "null")
        except ValueError:
            raise OSError(errno.EIO, "the jail's `python3` did not print JSON", path) from None

    def _collect_files_if_idle(self) -> None:
        """A background process may have made the only change. A command that is running is not waited for."""
        if self._lock.acquire(blocking=False):
            try:
                self.session._collect_files()
            finally:
                self._lock.release()

    def _operate(self, operation: str, path: str, *numbers: str, stdin: bytes = b"") -> Completed:
        argv = ["python3", "-IS", "-c", _FILE_PROGRAM, operation, path, *numbers]
        result = self.run(argv, stdin=stdin, is_internal=True)
        if result.exit_code:
            code = result.exit_code if result.exit_code < _TIMED_OUT else errno.EIO
            raise OSError(code, f"{os.strerror(code)}\n{result.notes}".strip(), path)
        if not result.is_truncated:
            self.defer(result.notes)
        return result


def _exit_code(result: StepResult) -> int:
    if result.signal is not None:
        return _SIGNAL_BASE + result.signal
    if result.exit_code or result.ok:
        return result.exit_code or 0
    return _TIMED_OUT if result.outcome == "timeout" else _NOT_FINISHED


def _notes(result: StepResult) -> list[str]:
    """What `for_model()` says besides the output, which these frameworks take apart from it, and the changed files."""
    lines = []
    # An ordinary failure speaks for itself, with its exit code and its stderr.
    if not result.ok and not (result.outcome == "error" and result.exit_code and result.exit_code < _TIMED_OUT):
        lines.append(f"outcome: {result.outcome} ({result.reason})")
    for denial in result.denials[:_MAX_DENIALS]:
        lines.append(f"refused by the {denial.layer}: {denial.message}. Hint: {denial.model_hint}")
    if len(result.denials) > _MAX_DENIALS:
        lines.append(f"{len(result.denials) - _MAX_DENIALS} more refusals are not listed")
    if dropped := result.stdout_dropped_bytes + result.stderr_dropped_bytes:
        lines.append(f"{dropped} bytes from the middle of the output were left out; send it to a file to read it all")
    return lines + result.notices + ([_RESTARTED] if result.state_lost else [])


def _format_notes(lines: list[str]) -> str:
    return "".join(f"anvil: {line}\n" for line in lines)
