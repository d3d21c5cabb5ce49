"""Gives a Deep Agents agent a sandbox in an Anvil jail."""

import contextlib
import contextvars
import functools
import uuid
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any

from deepagents.backends.protocol import (
    ExecuteResponse,
    FileDownloadResponse,
    FileUploadResponse,
    GlobResult,
    LsResult,
    WriteResult,
)
from deepagents.backends.sandbox import BaseSandbox

from ._adapter import Adapter, AdapterOptions, Jails
from ._files import Files
from ._shell import WORKING_DIRECTORY, Completed, Shell, join_lines, with_workbench

if TYPE_CHECKING:
    from typing_extensions import Unpack

_ERROR_CODES = {
    FileNotFoundError: "file_not_found",
    PermissionError: "permission_denied",
    IsADirectoryError: "is_directory",
    NotADirectoryError: "invalid_path",
}
# Deep Agents moves a long tool result to a file in this directory. A jail's root is read-only.
_LARGE_RESULTS = "/large_tool_results/"

# While one of BaseSandbox's file methods runs: the commands that it has run.
_file_commands = contextvars.ContextVar[list[Completed] | None]("file_commands", default=None)


@contextlib.contextmanager
def _recording_commands() -> Iterator[list[Completed]]:
    commands: list[Completed] = []
    token = _file_commands.set(commands)
    try:
        yield commands
    finally:
        _file_commands.reset(token)


def _with_notes(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a file method, which parses its commands' output. Anvil's notes go to its result instead."""

    @functools.wraps(method)
    def call(self: "AnvilSandbox", *args: Any, **kwargs: Any) -> Any:
        with _recording_commands() as commands:
            return self._add_notes(method(self, *args, **kwargs), commands)

    return call


def _with_notes_async(method: Callable[..., Awaitable[Any]]) -> Callable[..., Any]:
    @functools.wraps(method)
    async def call(self: "AnvilSandbox", *args: Any, **kwargs: Any) -> Any:
        with _recording_commands() as commands:
            return self._add_notes(await method(self, *args, **kwargs), commands)

    return call


class AnvilSandbox(Adapter, BaseSandbox):  # type: ignore[misc]
    """A jail with copies of `files`. Pass it as `create_deep_agent(backend=...)`."""

    working_directory = WORKING_DIRECTORY

    def __init__(self, files: Files | None = None, **options: "Unpack[AdapterOptions]") -> None:
        self._id = f"anvil-{uuid.uuid4().hex}"
        self._jails: Jails[Shell] = Jails(Shell, files, with_workbench(options))
        self._shell = self._jails.get_or_create(self._id)
        self._shell.start()

    @property
    def id(self) -> str:
        return self._id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """Runs a line of shell. Anvil's refusals, limits and notices follow its output."""
        is_internal = _file_commands.get() is not None
        return _response(self._shell.run(["sh", "-c", command], timeout=timeout or None, is_internal=is_internal))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        is_internal = _file_commands.get() is not None
        result = await self._shell.run_async(["sh", "-c", command], timeout=timeout or None, is_internal=is_internal)
        return _response(result)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [FileUploadResponse(path, _attempt(self._shell.write, path, content)[1]) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [FileDownloadResponse(path, *_attempt(self._shell.read, path)) for path in paths]

    @_with_notes
    def write(self, file_path: str, content: str) -> WriteResult:
        return super().write(_writable(file_path), content)

    @_with_notes_async
    async def awrite(self, file_path: str, content: str) -> WriteResult:
        return await super().awrite(_writable(file_path), content)

    @_with_notes
    def glob(self, pattern: str, path: str | None = None) -> GlobResult:
        return super().glob(pattern, _searchable(path))

    @_with_notes_async
    async def aglob(self, pattern: str, path: str | None = None) -> GlobResult:
        return await super().aglob(pattern, _searchable(path))

    @_with_notes
    def delete(self, file_path: str) -> Any:
        return super().delete(file_path)

    ls, als = _with_notes(BaseSandbox.ls), _with_notes_async(BaseSandbox.als)
    read, aread = _with_notes(BaseSandbox.read), _with_notes_async(BaseSandbox.aread)
    edit, aedit = _with_notes(BaseSandbox.edit), _with_notes_async(BaseSandbox.aedit)
    grep, agrep = _with_notes(BaseSandbox.grep), _with_notes_async(BaseSandbox.agrep)

    def _add_notes(self, result: Any, commands: list[Completed]) -> Any:
        notes = "".join(command.notes for command in commands)
        is_truncated = any(command.is_truncated for command in commands)
        is_failed = result.error or (is_truncated and not hasattr(result, "truncated"))
        # A model that does not know where the files are tries to list the root.
        if is_failed and (notes or isinstance(result, LsResult)):
            result.error = f"{result.error or ''}\n{notes}The working directory is {WORKING_DIRECTORY}.".strip()
        elif is_truncated:
            result.truncated = True
        else:
            self._shell.defer(notes)
        return result


def _response(result: Completed) -> ExecuteResponse:
    stderr = result.stderr_with_notes
    if (commands := _file_commands.get()) is not None:
        commands.append(result)
        stderr = result.stderr
    output = join_lines(result.stdout, stderr).decode(errors="replace")
    return ExecuteResponse(output=output, exit_code=result.exit_code, truncated=result.is_truncated)


def _attempt(operation: Callable[..., bytes | None], path: str, *args: bytes) -> tuple[bytes | None, str | None]:
    """Returns the result of a file operation, and the error as Deep Agents names it."""
    if not path.startswith("/") or "\0" in path:
        return None, "invalid_path"
    try:
        return operation(path, *args), None
    except OSError as error:
        return None, _ERROR_CODES.get(type(error), error.strerror)


def _writable(path: str) -> str:
    return f"/tmp{path}" if path.startswith(_LARGE_RESULTS) else path


def _searchable(path: str | None) -> str:
    """Deep Agents searches from the root by default, which a jail cannot list."""
    return path if path and path != "/" else WORKING_DIRECTORY
