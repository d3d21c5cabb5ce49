"""Gives a Pydantic AI agent a workspace in an Anvil jail."""

import contextlib
import contextvars
import dataclasses
import errno
import math
import posixpath
import threading
import uuid
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic_ai import RunContext, ToolReturn
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.workspaces import (
    CommandResult,
    FileEntry,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)

from ._adapter import Adapter, AdapterOptions, Jails
from ._asyncio import _in_thread
from ._files import Files
from ._shell import WORKING_DIRECTORY, ClosedError, Shell, with_workbench

if TYPE_CHECKING:
    from typing_extensions import Unpack

_PROVIDER = "anvil"
# The harness keeps the logs of its background commands here.
_HARNESS_DIRECTORY = ".pydantic-ai-harness/"

# While a tool runs: each jail that it has used, with the notes of its commands.
_tool_notes = contextvars.ContextVar[list[tuple[Shell, str]]]("tool_notes")

_Value = TypeVar("_Value")


class AnvilWorkspace(Adapter, AbstractCapability[Any]):  # type: ignore[misc]
    """A capability that gives each conversation a jail with copies of `files`, as `ctx.workspace`.

    A jail outlasts the agent's run, so that a later run with the same message history continues in it.
    """

    def __init__(self, files: Files | None = None, **options: "Unpack[AdapterOptions]") -> None:
        super().__init__()
        self._jails: Jails[Shell] = Jails(Shell, files, with_workbench(options))

    # The base class is a dataclass, and would find any two workspaces equal.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @classmethod
    def get_serialization_name(cls) -> None:
        """An agent spec cannot hold this capability, because the caller needs it to find the runs."""

    def get_workspace(self, ctx: RunContext[Any], *, ref: WorkspaceRef | None) -> "AnvilWorkspaceBackend | None":
        return self.backend(ref) if ref is None or ref.provider == _PROVIDER else None

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, args: Any, handler: Callable[[Any], Awaitable[Any]], **_: Any
    ) -> Any:
        """Adds the notes that a tool has not passed on, such as a tool that reads only a background command's log."""
        used: list[tuple[Shell, str]] = []
        token = _tool_notes.set(used)
        try:
            result = await handler(args)
        finally:
            _tool_notes.reset(token)
        text = result.return_value if isinstance(result, ToolReturn) else result
        if not isinstance(text, str):
            return result
        for shell, notes in used:
            for line in (notes + shell.take_notes()).splitlines():
                text += "" if line in text else f"\n{line}"
        return dataclasses.replace(result, return_value=text) if isinstance(result, ToolReturn) else text

    def backend(self, ref: WorkspaceRef | None = None) -> "AnvilWorkspaceBackend":
        """A backend for the jail that `ref` names, or for a new one. Pass it as `agent.run(workspace=...)`."""
        return AnvilWorkspaceBackend(self._jails, ref)

    async def destroy(self, ref: WorkspaceRef) -> None:
        """Ends one jail, and stores its work if a file has changed."""
        await _in_thread(lambda: self._jails.close(ref.id))


class AnvilWorkspaceBackend:
    """A `WorkspaceBackend` with commands and files. Get one from `AnvilWorkspace.backend`."""

    def __init__(self, jails: Jails[Shell], ref: WorkspaceRef | None) -> None:
        self._jails = jails
        self._ref = ref
        self._lock = threading.Lock()

    @property
    def ref(self) -> WorkspaceRef | None:
        return self._ref

    async def working_dir(self) -> str:
        await _in_thread(self._shell)
        return WORKING_DIRECTORY

    async def run(
        self,
        command: str | Sequence[str],
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        """Runs a command. Anvil's refusals, limits and notices are added to its stderr."""
        if shell != isinstance(command, str):
            raise TypeError("pass a string with shell=True, or a list of arguments without it")
        if timeout is not None and not 0 < timeout < math.inf:
            raise ValueError("`timeout` must be a positive number of seconds, or None")
        jail = await _in_thread(self._shell)
        argv = ["sh", "-c", command] if isinstance(command, str) else command
        with _unavailable_if_closed():
            result = await jail.run_async(argv, env=env, timeout=timeout)
        _tool_notes.get([]).append((jail, result.notes))
        stdout, stderr = result.stdout.decode(errors="replace"), result.stderr_with_notes.decode(errors="replace")
        if result.is_timed_out:
            raise WorkspaceTimeoutError(result.notes.strip(), stdout=stdout, stderr=stderr)
        if result.is_truncated:
            limit = max(len(result.stdout), len(result.stderr))
            raise WorkspaceOutputLimitError(result.notes.strip(), limit=limit, stdout=stdout, stderr=stderr)
        return CommandResult(exit_code=result.exit_code, stdout=stdout, stderr=stderr)

    async def read_bytes(self, path: str) -> bytes:
        return await self._call(lambda shell: shell.read(path))

    async def write_bytes(self, path: str, data: bytes) -> None:
        await self._call(lambda shell: shell.write(path, data))

    async def exists(self, path: str) -> bool:
        return await self._call(lambda shell: shell.exists(path))

    async def stat(self, path: str) -> FileEntry:
        name, is_dir, size = await self._call(lambda shell: shell.call("describe", path))
        return FileEntry(name=name, path=path, is_dir=is_dir, size=size)

    async def list_dir(self, path: str) -> list[FileEntry]:
        return [
            FileEntry(name=name, path=posixpath.join(path, name), is_dir=is_dir, size=size)
            for name, is_dir, size in await self._call(lambda shell: shell.call("list_directory", path))
            # The jail chose these, and a caller may join one to a path of its own.
            if "/" not in name and name not in ("", ".", "..")
        ]

    async def make_dir(self, path: str) -> None:
        await self._call(lambda shell: shell.call("make_directory", path))

    async def remove(self, path: str) -> None:
        try:
            await self._call(lambda shell: shell.call("remove", path))
        except OSError as error:
            if error.errno == errno.EBUSY:
                raise ValueError("the working directory, and those above it, cannot be removed") from None
            raise

    async def realpath(self, path: str) -> str:
        return str(await self._call(lambda shell: shell.call("resolve", path)))

    async def _call(self, operation: Callable[[Shell], _Value]) -> _Value:
        shell = await _in_thread(self._shell)
        _tool_notes.get([]).append((shell, ""))
        with _unavailable_if_closed():
            return await _in_thread(lambda: operation(shell))

    def _shell(self) -> Shell:
        """The jail, which is created on first use. This runs in a thread, so a cancelled task still records the ref."""
        with self._lock:
            if self._ref is None:
                key = uuid.uuid4().hex
                created = self._jails.get_or_create(key)
                self._ref = WorkspaceRef(provider=_PROVIDER, id=key)
                created.session._files.scratch_directories = (_HARNESS_DIRECTORY,)
                created.start()
            if shell := self._jails.get(self._ref.id):
                return shell
        raise WorkspaceUnavailableError("the jail has ended, or belongs to another AnvilWorkspace; use workspace='new'")


@contextlib.contextmanager
def _unavailable_if_closed() -> Iterator[None]:
    try:
        yield
    except ClosedError as error:
        raise WorkspaceUnavailableError(str(error)) from None
