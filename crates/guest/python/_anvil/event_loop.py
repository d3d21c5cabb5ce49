"""Runs top-level `await`. One event loop lasts for the whole session, and runs only while a step awaits."""

import contextlib
import contextvars
import functools
import threading
import warnings
from collections.abc import Coroutine, Iterator
from typing import Any

# asyncio is slow to import, so each function imports it when it is first needed.
_loop: Any = None
# The task that runs the top-level code, while there is one.
_task: Any = None


def run(code: Coroutine[Any, Any, object]) -> None:
    import asyncio

    if _is_in_top_level_task():
        # A magic such as %time cannot await, so its code gets a loop of its own.
        asyncio.run(code)
        return
    global _task
    loop = _own_loop()
    asyncio.set_event_loop(loop)
    _task = task = loop.create_task(_run_and_catch(code))
    try:
        error, context = loop.run_until_complete(task)
    except BaseException as interruption:
        # Left as it is, the code would go on running during a later step.
        if not task.done():
            task.cancel()
            cancelled, _ = loop.run_until_complete(task)
            # This shows the line that was waiting, in place of the loop's own frames.
            raise interruption.with_traceback(cancelled and cancelled.__traceback__) from None
        raise
    finally:
        _task = None
    # A task has its own copy of the context, where `decimal` and numpy keep their settings.
    for variable, value in context.items():
        variable.set(value)
    if error:
        raise error


def make_current() -> None:
    """Lets code with no `await` create tasks and futures for a later step to await."""
    import asyncio

    if _current_loop() is None:
        asyncio.set_event_loop(_own_loop())
    else:
        _own_loop()


async def _run_and_catch(code: Coroutine[Any, Any, object]) -> tuple[BaseException | None, contextvars.Context]:
    """Returns the code's exception, so that its traceback has no frames of the loop."""
    try:
        await code
    except BaseException as error:
        return error, contextvars.copy_context()
    return None, contextvars.copy_context()


def _own_loop() -> Any:
    import asyncio

    global _loop
    if _loop is None:
        _patch_asyncio(asyncio)
    if _loop is None or _loop.is_closed():
        _loop = _current_loop() or asyncio.new_event_loop()
    return _loop


def _current_loop() -> Any:
    import asyncio

    with contextlib.suppress(RuntimeError), warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        loop = asyncio.get_event_loop()
        return None if loop.is_closed() else loop
    return None


def _patch_asyncio(asyncio: Any) -> None:
    real_run, real_create_task = asyncio.run, asyncio.create_task

    @functools.wraps(real_run)
    def run_even_in_top_level_task(*args: Any, **options: Any) -> Any:
        # nest_asyncio's `run` needs the running loop.
        is_nested = _is_in_top_level_task() and not hasattr(_loop, "_nest_patched")
        with _outside_the_loop() if is_nested else contextlib.nullcontext():
            return real_run(*args, **options)

    @functools.wraps(real_create_task)
    def create_task(coro: Any, **options: Any) -> Any:
        if asyncio._get_running_loop() or threading.current_thread() is not threading.main_thread():
            return real_create_task(coro, **options)
        return _own_loop().create_task(coro, **options)

    asyncio.run, asyncio.create_task = run_even_in_top_level_task, create_task


def _is_in_top_level_task() -> bool:
    import asyncio

    return _task is not None and asyncio._get_running_loop() is _loop and asyncio.current_task() is _task


@contextlib.contextmanager
def _outside_the_loop() -> Iterator[None]:
    import asyncio

    asyncio._leave_task(_loop, _task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio.set_event_loop(_loop)
        asyncio._set_running_loop(_loop)
        asyncio._enter_task(_loop, _task)
