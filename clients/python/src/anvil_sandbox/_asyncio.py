"""The same client for asyncio. Each call waits on a thread of its own, so no pool can run out under nested sessions."""

import asyncio
import contextlib
import inspect
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

from ._client import Client, finish
from ._errors import AnvilError
from ._files import Compared, Files
from ._options import Against, Options
from ._results import CheckResult, Diff, Result, StepResult
from ._session import Session, Tools, by_name

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_Value = TypeVar("_Value")


def _in_thread(work: Callable[[], _Value]) -> "asyncio.Future[_Value]":
    thread = ThreadPoolExecutor(1, "anvil")
    try:
        return asyncio.wrap_future(thread.submit(work))
    finally:
        thread.shutdown(wait=False)


class AsyncClient:
    """Like `Client`. Cancelling a task ends its run, or interrupts its step."""

    def __init__(self, socket: str | os.PathLike[str] | None = None) -> None:
        self._client = Client(socket)

    async def run(
        self,
        code: str,
        files: Files | None = None,
        *,
        args: Sequence[str] = (),
        diff: Against = True,
        **options: "Unpack[Options]",
    ) -> Result:
        with await _in_thread(lambda: self._client._start(code, files, args, diff, options)) as stream:
            return await _in_thread(lambda: finish(stream))

    async def check(self, code: str, files: Files | None = None, **options: "Unpack[Options]") -> CheckResult:
        return await _in_thread(lambda: self._client.check(code, files, **options))

    async def diff(self, old: Compared, new: Compared, **dialect: str) -> Diff:
        return await _in_thread(lambda: self._client.diff(old, new, **dialect))

    def session(
        self,
        files: Files | None = None,
        *,
        tools: Tools = (),
        variables: Mapping[str, object] | None = None,
        **options: "Unpack[Options]",
    ) -> "AsyncSession":
        """A tool may be a coroutine function, which is awaited in the step's own event loop."""
        return AsyncSession(self._client.session(files, variables=variables, **options), tools)

    async def close(self) -> None:
        await _in_thread(self._client.close)

    async def __aenter__(self) -> "Self":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncSession:
    """Made by `AsyncClient.session`."""

    def __init__(self, session: Session, tools: Tools) -> None:
        self._session = session
        self._lock = asyncio.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._tool_task: asyncio.Task[Any] | None = None
        self.files: dict[str, bytes] = {}
        session.add_tools({name: self._bridge(tool) for name, tool in by_name(tools).items()})

    async def run(
        self,
        code: str,
        files: Files | None = None,
        *,
        variables: Mapping[str, object] | None = None,
        timeout_seconds: float | None = None,
    ) -> StepResult:
        def step() -> StepResult:
            self._session.set_variables(variables or {})
            result = self._session.run(code, files, timeout_seconds=timeout_seconds)
            self.files = self._session.files
            return result

        if asyncio.current_task() is self._tool_task:
            raise AnvilError("a tool cannot run code in the session that called it; open another session")
        async with self._lock:
            self._loop, running = asyncio.get_running_loop(), _in_thread(step)
            try:
                return await asyncio.shield(running)
            except asyncio.CancelledError:
                # Again and again, since the step may not have been sent yet.
                while not running.done():
                    self._session.interrupt()
                    if self._tool_task:
                        self._tool_task.cancel()
                    await asyncio.wait([running], timeout=0.1)
                with contextlib.suppress(Exception):
                    running.result()
                raise

    async def close(self) -> None:
        self._session.close()

    async def __aenter__(self) -> "Self":
        await _in_thread(self._session.__enter__)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _bridge(self, tool: Callable[..., Any]) -> Callable[..., Any]:
        async def attend(awaitable: Awaitable[Any]) -> Any:
            self._tool_task = asyncio.current_task()
            return await awaitable

        def call(*args: Any, **kwargs: Any) -> Any:
            result = tool(*args, **kwargs)
            if self._loop and inspect.isawaitable(result):
                return asyncio.run_coroutine_threadsafe(attend(result), self._loop).result()
            return result

        return call
