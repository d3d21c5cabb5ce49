"""Host tools that the code calls from several threads, and their deadlines."""

import asyncio
import contextvars
import threading

import pytest
from conftest import value_of

from anvil_sandbox import AsyncClient, BadInputError

IN_THREADS = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor({threads}) as pool:
    results = list(pool.map({tool}, range({calls})))
results
"""
CATCH_TIMEOUT = """
def attempt(number):
    try:
        return slow(number)
    except TimeoutError as error:
        return str(error)
"""


@pytest.fixture
def released():
    """Tools that never return wait for this."""
    event = threading.Event()
    yield event
    event.set()


def test_ten_calls_from_threads_run_side_by_side(client):
    all_calls = threading.Barrier(10, timeout=120)

    def square(number):
        all_calls.wait()
        return number * number

    with client.session(tools=[square]) as session:
        assert value_of(session, IN_THREADS.format(threads=10, tool="square", calls=10)) == [n * n for n in range(10)]


def test_threads_past_the_limit_on_open_calls_wait_and_each_gets_its_own_result(client):
    first_calls = threading.Barrier(64, timeout=120)
    counter, lock = iter(range(1000)), threading.Lock()

    def repeat(number):
        with lock:
            is_early = next(counter) < 64
        if is_early:
            first_calls.wait()
        return str(number) * 20_000

    with client.session(tools=[repeat]) as session:
        results = value_of(session, IN_THREADS.format(threads=100, tool="repeat", calls=200))
    assert results == [str(number) * 20_000 for number in range(200)]


def test_the_main_threads_call_runs_in_the_callers_thread_and_holds_up_no_other(client):
    main_has_called, other_has_called = threading.Event(), threading.Event()

    def from_main():
        main_has_called.set()
        assert other_has_called.wait(120)
        return threading.get_ident()

    tools = {"from_main": from_main, "wait": lambda: main_has_called.wait(120), "other": other_has_called.set}
    with client.session(tools=tools) as session:
        code = "import threading\nthreading.Thread(target=lambda: (wait(), other())).start()\nfrom_main()"
        assert value_of(session, code) == threading.get_ident()


def test_a_call_that_never_returns_times_out_and_the_others_do_not(client, released):
    def slow(number):
        return released.wait() if number == 3 else number

    with client.session(tools=[slow], tool_timeout_seconds=3) as session:
        results = value_of(session, CATCH_TIMEOUT + IN_THREADS.format(threads=10, tool="attempt", calls=10))
        message = "the tool 'slow' did not return within 3 s"
        assert results == [0, 1, 2, message, 4, 5, 6, 7, 8, 9]
        assert value_of(session, "attempt(3)") == message
        # The late answers must not be taken for another call's.
        released.set()
        assert value_of(session, "[attempt(number) for number in (7, 8, 9)]") == [7, 8, 9]


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), float("inf"), 1e300])
def test_an_invalid_deadline_is_refused(client, seconds):
    with pytest.raises(BadInputError, match="tool_timeout_seconds must be above zero"):
        client.session(tool_timeout_seconds=seconds).run("pass")


def test_an_interrupt_does_not_wait_for_the_threads_calls(client, released):
    def stuck(number):
        if number == 3:
            session.interrupt()
        released.wait()

    with client.session(tools=[stuck], variables={"kept": 1}) as session:
        result = session.run(IN_THREADS.format(threads=4, tool="stuck", calls=4))
        assert (result.outcome, result.rolled_back) == ("cancelled", False)
        assert value_of(session, "kept") == 1


def test_a_tool_in_a_thread_sees_the_callers_context_and_can_use_the_session(client):
    user = contextvars.ContextVar("user")
    user.set("ann")

    def tool(number):
        session.add_files({f"{number}.txt": user.get()})
        with pytest.raises(Exception, match="a tool cannot run code in the session that called it"):
            session.run("pass")

    with client.session(tools=[tool]) as session:
        value_of(session, IN_THREADS.format(threads=3, tool="tool", calls=3))
        assert value_of(session, "[open(f'{n}.txt').read() for n in range(3)]") == ["ann"] * 3


def test_a_replay_gives_each_thread_the_result_that_it_had(client):
    calls, turns = [], [threading.Event() for _ in range(7)]
    turns[6].set()

    def in_reverse(number):
        assert turns[number + 1].wait(120)
        calls.append(number)
        turns[number].set()
        return number * 10

    # A workbench session always rolls back by replay.
    with client.session(tools=[in_reverse], profile="workbench") as session:
        value_of(session, IN_THREADS.format(threads=6, tool="in_reverse", calls=6))
        assert session.run("import os\nos.abort()").rolled_back
        assert value_of(session, "results") == [0, 10, 20, 30, 40, 50]
    assert calls == [5, 4, 3, 2, 1, 0]


def test_coroutine_tools_run_side_by_side_and_one_past_its_deadline_is_cancelled(socket):
    async def main():
        arrived, all_arrived, cancelled = [], asyncio.Event(), asyncio.Event()

        async def slow(number):
            arrived.append(number)
            if len(arrived) == 4:
                all_arrived.set()
            await all_arrived.wait()
            try:
                return await asyncio.Future() if number == 0 else number
            except asyncio.CancelledError:
                cancelled.set()
                raise

        async with AsyncClient(socket).session(tools=[slow], tool_timeout_seconds=3) as session:
            result = await session.run(CATCH_TIMEOUT + IN_THREADS.format(threads=4, tool="attempt", calls=4))
            await asyncio.wait_for(cancelled.wait(), 120)
        return result.value

    assert asyncio.run(main()) == ["the tool 'slow' did not return within 3 s", 1, 2, 3]
