"""The asyncio client, which wraps the synchronous one."""

import asyncio
import contextlib
import inspect
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

from ._client import Client, receive_result
from ._errors import AnvilError
from ._files import DiffInput, Files, Source, read_files
from ._options import DiffTarget, Options, Rollback
from ._results import CheckResult, Diff, MergeResult, Result, StepResult
from ._session import Mark, Session
from ._tools import Tools, tools_by_name

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_Value = TypeVar("_Value")


def _in_thread(work: Callable[[], _Value]) -> "asyncio.Future[_Value]":
    """Runs `work` on a new thread.

    A shared pool could deadlock: a step holds its thread while a tool runs, and the tool may start steps of its own.
    """
    thread = ThreadPoolExecutor(1, "anvil")
    try:
        return asyncio.wrap_future(thread.submit(work))
    finally:
        thread.shutdown(wait=False)


class AsyncClient:
    """The asyncio version of `Client`. Cancelling a task ends its run, or interrupts its step."""

    def __init__(self, socket: str | os.PathLike[str] | None = None) -> None:
        self._client = Client(socket)

    async def run(
        self,
        code: str,
        files: Files | None = None,
        *,
        args: Sequence[str] = (),
        diff: DiffTarget = True,
        merge: bool = False,
        **options: "Unpack[Options]",
    ) -> Result:
        """Runs `code` in a fresh jail. See `Client.run`."""
        inputs = await _in_thread(lambda: read_files(files, self._client._daemon, options))
        with await _in_thread(lambda: self._client._start_run(code, inputs, args, diff, merge, options)) as stream:
            return await _in_thread(lambda: receive_result(stream, inputs.listing.notices))

    async def check(self, code: str, files: Files | None = None, **options: "Unpack[Options]") -> CheckResult:
        """Reports what the precheck would refuse. See `Client.check`."""
        return await _in_thread(lambda: self._client.check(code, files, **options))

    async def diff(self, old: DiffInput, new: DiffInput, **dialect: str) -> Diff:
        """Compares two files. See `Client.diff`."""
        return await _in_thread(lambda: self._client.diff(old, new, **dialect))

    async def merge(
        self,
        original: DiffInput,
        edited: DiffInput,
        *,
        only: Sequence[str] = (),
        exclude: Sequence[str] = (),
        **dialect: str,
    ) -> MergeResult:
        """Makes the edits of a file in its original. See `Client.merge`."""
        return await _in_thread(lambda: self._client.merge(original, edited, only=only, exclude=exclude, **dialect))

    def session(
        self,
        files: Files | None = None,
        *,
        tools: Tools = (),
        variables: Mapping[str, object] | None = None,
        rollback: Rollback = "killed",
        tool_timeout_seconds: float | None = None,
        **options: "Unpack[Options]",
    ) -> "AsyncSession":
        """Like `Client.session`. A tool may be a coroutine function; it runs in the loop that awaits the step."""
        session = self._client.session(
            files, variables=variables, rollback=rollback, tool_timeout_seconds=tool_timeout_seconds, **options
        )
        return AsyncSession(session, tools)

    async def close(self) -> None:
        """Ends this client's runs and sessions."""
        await _in_thread(self._client.close)

    async def __aenter__(self) -> "Self":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncSession:
    """The asyncio version of `Session`. Create one with `AsyncClient.session`."""

    def __init__(self, session: Session, tools: Tools) -> None:
        self._session = session
        self._lock = asyncio.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._tool_tasks: set[asyncio.Task[Any] | None] = set()
        session._runs_all_tools_in_threads = True
        session.add_tools({name: self._make_blocking(tool) for name, tool in tools_by_name(tools).items()})

    @property
    def files(self) -> dict[str, bytes]:
        """See `Session.files`."""
        return self._session.files

    @property
    def has_changes(self) -> bool:
        """See `Session.has_changes`."""
        return self._session.has_changes

    async def run(
        self,
        code: str,
        files: Files | None = None,
        *,
        variables: Mapping[str, object] | None = None,
        timeout_seconds: float | None = None,
    ) -> StepResult:
        """Sets `variables` and runs one step. Cancelling the task interrupts the step."""

        def step() -> StepResult:
            self._session.set_variables(variables or {})
            return self._session.run(code, files, timeout_seconds=timeout_seconds)

        return await self._call(step)

    async def exec(
        self,
        argv: Sequence[str | os.PathLike[str]],
        *,
        cwd: str | os.PathLike[str] = "",
        env: Mapping[str, str] | None = None,
        stdin: str | bytes = b"",
        timeout_seconds: float | None = None,
    ) -> StepResult:
        """Runs a program as one step. Cancelling the task kills it. See `Session.exec`."""
        return await self._call(
            lambda: self._session.exec(argv, cwd=cwd, env=env, stdin=stdin, timeout_seconds=timeout_seconds)
        )

    async def read_file(self, path: str) -> bytes:
        """See `Session.read_file`."""
        return await self._call(lambda: self._session.read_file(path))

    async def write_file(self, path: str, content: Source, *, executable: bool = False) -> None:
        """See `Session.write_file`."""
        await self._call(lambda: self._session.write_file(path, content, executable=executable))

    async def list_files(self, path: str = ".") -> dict[str, int]:
        """See `Session.list_files`."""
        return await self._call(lambda: self._session.list_files(path))

    async def delete_file(self, path: str) -> None:
        """See `Session.delete_file`."""
        await self._call(lambda: self._session.delete_file(path))

    async def exists(self, path: str) -> bool:
        """See `Session.exists`."""
        return await _in_thread(lambda: self._session.exists(path))

    async def save(self) -> str:
        """Stores the session so far as one run, and returns its id. See `Session.save`."""
        return await self._call(self._session.save)

    async def checkpoint(self) -> Mark:
        """Marks the variables and files as they are now. See `Session.checkpoint`."""
        return await self._call(self._session.checkpoint)

    async def restore(self, mark: Mark) -> StepResult:
        """Returns to `mark`. See `Session.restore`."""
        return await self._call(lambda: self._session.restore(mark))

    async def _call(self, method: Callable[[], _Value]) -> _Value:
        if asyncio.current_task() in self._tool_tasks:
            raise AnvilError("a tool cannot run code in the session that called it; open another session")
        async with self._lock:
            # Set before the thread starts, because the step may call a coroutine tool at once.
            self._loop = asyncio.get_running_loop()
            step_future = _in_thread(method)
            try:
                return await asyncio.shield(step_future)
            except asyncio.CancelledError:
                # An interrupt has no effect if the thread has not sent the step yet, so repeat it until the step ends.
                while not step_future.done():
                    self._session.interrupt()
                    await asyncio.wait([step_future], timeout=0.1)
                with contextlib.suppress(Exception):
                    step_future.result()
                raise
            finally:
                # These have passed their deadline, or their step was stopped.
                for task in filter(None, self._tool_tasks):
                    task.cancel()

    async def close(self) -> None:
        """Ends the session and its jail."""
        self._session.close()

    async def __aenter__(self) -> "Self":
        await _in_thread(self._session.__enter__)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _make_blocking(self, tool: Callable[..., Any]) -> Callable[..., Any]:
        """If `tool` returns an awaitable, the tool's thread waits while the loop runs that."""

        async def await_as_tool_task(awaitable: Awaitable[Any]) -> Any:
            self._tool_tasks.add(task := asyncio.current_task())
            try:
                return await awaitable
            finally:
                self._tool_tasks.discard(task)

        def call(*args: Any, **kwargs: Any) -> Any:
            result = tool(*args, **kwargs)
            if self._loop and inspect.isawaitable(result):
                return asyncio.run_coroutine_threadsafe(await_as_tool_task(result), self._loop).result()
            return result

        return call
