"""Gives a `SandboxAgent` of the OpenAI Agents SDK a sandbox in an Anvil jail."""

import hashlib
import io
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from agents.sandbox import Manifest
from agents.sandbox.errors import (
    ExecTransportError,
    WorkspaceArchiveReadError,
    WorkspaceArchiveWriteError,
    WorkspaceReadNotFoundError,
)
from agents.sandbox.session import BaseSandboxClient, BaseSandboxSession, SandboxSession, SandboxSessionState
from agents.sandbox.snapshot import SnapshotBase, SnapshotSpec, resolve_snapshot
from agents.sandbox.types import ExecResult, User
from agents.sandbox.util.tar_utils import UnsafeTarMemberError, validate_tar_bytes

from ._adapter import Adapter, AdapterOptions, Jails
from ._asyncio import _in_thread
from ._errors import AnvilError, BadInputError
from ._files import Files
from ._shell import WORKING_DIRECTORY, Shell, with_workbench

if TYPE_CHECKING:
    from typing_extensions import Unpack

# The SDK kills a command when its `yield_time_ms` has passed, and a model may ask for 0.
_MIN_TIMEOUT_SECONDS = 1.0


class AnvilSandboxSessionState(SandboxSessionState):  # type: ignore[misc]
    """What the SDK keeps of a session in order to resume it."""

    type: Literal["anvil"] = "anvil"
    input_hashes: dict[str, str] | None = None


class AnvilSandboxClient(Adapter, BaseSandboxClient[None]):  # type: ignore[misc]
    """Creates jails with copies of `files`. Pass it as `SandboxRunConfig(client=...)`."""

    backend_id = "anvil"
    supports_default_options = True

    def __init__(self, files: Files | None = None, **options: "Unpack[AdapterOptions]") -> None:
        self._jails: Jails[Shell] = Jails(Shell, files, with_workbench(options))

    async def create(
        self,
        *,
        snapshot: SnapshotSpec | SnapshotBase | None = None,
        manifest: Manifest | None = None,
        options: None = None,
    ) -> SandboxSession:
        if options is not None:
            raise BadInputError("pass the options to AnvilSandboxClient, and none to SandboxRunConfig")
        session_id = uuid.uuid4()
        state = AnvilSandboxSessionState(
            session_id=session_id,
            manifest=self._validate_manifest_for_create(manifest or Manifest()),
            snapshot=resolve_snapshot(snapshot, str(session_id)),
        )
        return self._wrap_session(AnvilSandboxSession(self._jails, state))

    async def resume(self, state: SandboxSessionState) -> SandboxSession:
        """Continues in the session's jail if that is still open, and otherwise in a new one, from the snapshot."""
        if not isinstance(state, AnvilSandboxSessionState):
            raise TypeError(f"the state is of a {state.type!r} sandbox, and not of Anvil's")
        state.assert_path_grants_rebound()
        return self._wrap_session(AnvilSandboxSession(self._jails, state))

    async def delete(self, session: SandboxSession) -> SandboxSession:
        """Ends the session's jail, and stores its work if a file has changed."""
        await _in_thread(lambda: self._jails.close(session.state.session_id))
        return session

    def deserialize_session_state(self, payload: dict[str, object]) -> SandboxSessionState:
        return self._deserialize_session_state_payload(payload, AnvilSandboxSessionState)


class AnvilSandboxSession(BaseSandboxSession):  # type: ignore[misc]
    """One jail. Get one from `AnvilSandboxClient.create`."""

    state: AnvilSandboxSessionState

    def __init__(self, jails: Jails[Shell], state: AnvilSandboxSessionState) -> None:
        if state.manifest.root not in (Manifest().root, WORKING_DIRECTORY):
            raise BadInputError(f"a jail's workspace is {WORKING_DIRECTORY}; leave the manifest's `root` unset")
        state.manifest = state.manifest.model_copy(update={"root": WORKING_DIRECTORY})
        self.state = state
        self._jails = jails
        self._env: dict[str, str] | None = None

    async def running(self) -> bool:
        return self._env is not None and self._jails.get(self.state.session_id) is not None

    async def exec(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: bool | list[str] = True,
        user: str | User | None = None,
    ) -> ExecResult:
        """Runs a command. Anvil's refusals, limits and notices are added to its stderr.

        A command that times out has the exit code 124. With `ExecTimeoutError`, the SDK would drop its output.
        """
        _refuse_user(user)
        argv = self._prepare_exec_command(*command, shell=shell, user=None)
        timeout = None if timeout is None else max(timeout, _MIN_TIMEOUT_SECONDS)
        # The model's commands go through a shell. The SDK's own do not, and no model reads their output.
        try:
            result = await self._shell.run_async(argv, env=self._env, timeout=timeout, is_internal=not shell)
        except AnvilError as error:
            raise ExecTransportError(command=argv, message=str(error), cause=error) from error
        if not shell and result.exit_code == 0 and not result.is_truncated:
            self._shell.defer(result.notes)
            return ExecResult(stdout=result.stdout, stderr=result.stderr, exit_code=0)
        return ExecResult(stdout=result.stdout, stderr=result.stderr_with_notes, exit_code=result.exit_code)

    async def _exec_internal(self, *command: str | Path, timeout: float | None = None) -> ExecResult:
        return await self.exec(*command, timeout=timeout, shell=False)

    async def read(self, path: Path, *, user: str | User | None = None) -> io.IOBase:
        _refuse_user(user)
        target = await self._validate_path_access(path)
        try:
            return io.BytesIO(await _in_thread(lambda: self._shell.read(str(target))))
        except FileNotFoundError as error:
            raise WorkspaceReadNotFoundError(path=path, cause=error) from error
        except OSError as error:
            raise WorkspaceArchiveReadError(path=path, context={"reason": error.strerror}, cause=error) from error

    async def write(self, path: Path, data: io.IOBase, *, user: str | User | None = None) -> None:
        _refuse_user(user)
        target = await self._validate_path_access(path, for_write=True)
        content = data.read()
        encoded = content.encode() if isinstance(content, str) else bytes(content)
        try:
            await _in_thread(lambda: self._shell.write(str(target), encoded))
        except OSError as error:
            raise WorkspaceArchiveWriteError(path=path, message=str(error), cause=error) from error

    async def persist_workspace(self) -> io.IOBase:
        archive = f"/tmp/{uuid.uuid4().hex}.tar"
        excluded = [f"--exclude=./{path}" for path in self._persist_workspace_skip_relpaths()]
        try:
            # The SDK's check of an archive refuses hard links.
            await self._exec_checked_nonzero(
                "tar", "--hard-dereference", "--no-wildcards", *excluded, "-cf", archive, "."
            )
            return io.BytesIO(await _in_thread(lambda: self._shell.read(archive)))
        finally:
            await self.exec("rm", "-f", archive, shell=False)

    async def hydrate_workspace(self, data: io.IOBase) -> None:
        """Unpacks an archive in the jail, where no member can reach the host. The SDK checks its names first."""
        archive, content = f"/tmp/{uuid.uuid4().hex}.tar", data.read()
        try:
            await _in_thread(lambda: validate_tar_bytes(content))
        except UnsafeTarMemberError as error:
            raise WorkspaceArchiveWriteError(path=Path(WORKING_DIRECTORY), message=str(error), cause=error) from error
        try:
            await _in_thread(lambda: self._shell.write(archive, content))
            await self._exec_checked_nonzero("tar", "-xf", archive)
        finally:
            await self.exec("rm", "-f", archive, shell=False)

    @property
    def _shell(self) -> Shell:
        if shell := self._jails.get(self.state.session_id):
            return shell
        raise AnvilError("the sandbox is not running; use it in `async with`, or call its `start()`")

    async def _ensure_backend_started(self) -> None:
        is_open = self._jails.get(self.state.session_id) is not None
        self._set_start_state_preserved(is_open)
        shell = await _in_thread(lambda: self._jails.get_or_create(self.state.session_id))
        await _in_thread(shell.start)
        if self.state.input_hashes is None:
            self.state.input_hashes = _hashes(shell.session.files)
        self._env = await self.state.manifest.environment.resolve()

    async def _restore_snapshot_into_workspace_on_resume(self) -> None:
        """Restores only the agent's edits. A whole snapshot would undo what the user has changed since it was made."""
        session = self._shell.session
        inputs, old_hashes = session.files, self.state.input_hashes or {}
        try:
            await super()._restore_snapshot_into_workspace_on_resume()
        except BaseException:
            # The SDK has emptied the workspace. That must not be stored as a run that deletes every file.
            self._jails.discard(self.state.session_id)
            raise
        new_hashes, restored_hashes = _hashes(inputs), _hashes(session.files)

        def keep_users_changes() -> None:
            for name in old_hashes.keys() | new_hashes.keys():
                if restored_hashes.get(name) == old_hashes.get(name) != new_hashes.get(name):
                    session.write_file(name, inputs[name]) if name in inputs else session.delete_file(name)

        await _in_thread(keep_users_changes)
        self.state.input_hashes = new_hashes

    async def _can_skip_snapshot_restore_on_resume(self, *, is_running: bool) -> bool:
        """A jail that is still open is at least as new as its snapshot."""
        return is_running

    async def _persist_snapshot(self) -> None:
        # A session may be closed twice.
        if await self.running():
            await super()._persist_snapshot()

    def _should_compute_snapshot_fingerprint_on_persist(self) -> bool:
        return False

    async def _shutdown_backend(self) -> None:
        await _in_thread(lambda: self._jails.close(self.state.session_id))


def _refuse_user(user: str | User | None) -> None:
    if user is not None:
        raise BadInputError("a jail has only one user; leave `user` and the agent's `run_as` unset")


def _hashes(files: dict[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
