"""A killed step leaves the variables and files as they were before it."""

import random

import pytest
from conftest import (
    ISOLATION,
    KERNEL_ONLY,
    count_in_state,
    descendants,
    eventually,
    kill,
    needs_copies,
    value_of,
    was_replayed,
)

from anvil_sandbox import BadInputError

ENDS = {
    "memory_limit": "hog = [b'x' * 10**7 for _ in range(10**3)]",
    "timeout": "sum(range(10**13))",
    "crashed": "import ctypes; ctypes.string_at(0)",
    "error": "import os; os._exit(3)",
    "disk_limit": "import itertools\nfor n in itertools.count(): open(f'big{n}', 'wb').write(b'x' * 10**6)",
}


def test_each_kind_of_kill_is_rolled_back_in_one_session(client):
    with client.session({"a.txt": "input"}, memory_mb=200, disk_mb=20) as session:
        value_of(session, "import threading\nitems, lock, numbers = [1], threading.Lock(), (n for n in range(99))")
        for number, (outcome, code) in enumerate(ENDS.items()):
            changes = "items.append(0); next(numbers); lock.acquire(); new = 1; open('a.txt', 'w').write('changed')"
            timeout = 0.3 if outcome == "timeout" else None
            result = session.run(f"{changes}\nprint('before')\n{code}", timeout_seconds=timeout)
            assert (result.outcome, result.rolled_back, result.state_lost) == (outcome, True, False), result
            assert (result.stdout, result.files, session.files) == ("before\n", {}, {"a.txt": b"input"})
            assert "rolled back" in result.for_model()
            state = (
                "import os\n[items, next(numbers), lock.locked(), 'new' in dir(), os.listdir(), open('a.txt').read()]"
            )
            assert value_of(session, state) == [[1], number, False, False, ["a.txt"], "input"]


def test_an_exception_keeps_its_effects_unless_the_caller_asks(client):
    for rollback, expected in [("killed", 2), ("never", 2), ("failed", 1)]:
        with client.session(rollback=rollback) as session:
            value_of(session, "x = 1")
            result = session.run("x = 2; open('half.csv', 'w').write('a'); 1 / 0")
            assert (result.outcome, result.rolled_back) == ("error", expected == 1)
            assert (value_of(session, "x"), len(session.files)) == (expected, expected - 1)
    with pytest.raises(BadInputError, match="'killed', 'failed', 'never'"):
        client.session(rollback="always")


def test_without_rollback_a_kill_loses_the_state(client):
    with client.session(rollback="never") as session:
        value_of(session, "x = 1")
        result = session.run("import os; os._exit(1)")
        assert (result.state_lost, result.rolled_back) == (True, False)
        assert "variables are gone" in result.for_model()


def test_what_came_with_the_killed_step_stays(session):
    session.set_variables({"rate": 2})
    session.add_tools({"double": lambda n: n * 2})
    kill(session, "rate = 5; open('a.txt', 'w')", files={"a.txt": "first"})
    kill(session, "open('a.txt', 'w')", files={"a.txt": "second"})
    assert value_of(session, "[double(rate), open('a.txt').read()]") == [4, "second"]


def test_a_variable_that_does_not_fit_is_dropped_and_named(client):
    with client.session(memory_mb=30) as session:
        value_of(session, "x = 1")
        session.set_variables({"big": "x" * 40_000_000})
        result = session.run("pass")
        assert result.rolled_back and "could not be set" in result.for_model()
        assert value_of(session, "[x, 'big' in dir()]") == [1, False]


def test_a_kill_in_the_middle_of_a_message_or_a_tool_call_leaves_the_channel_whole(client):
    with client.session(tools={"echo": lambda text: text}) as session:
        for delay in (0, 0.002, 0.01, 0.03):
            calls = "while True: echo('x' * 3_000_000)"
            result = session.run(f"import os, threading\nthreading.Timer({delay}, os._exit, [3]).start()\n{calls}")
            assert result.rolled_back, result
            assert value_of(session, "echo('ok')") == "ok"


def test_open_files_are_where_they_were(client):
    with client.session({"in.txt": "1\n2\n3\n"}, stdin="a\nb\n") as session:
        setup = """import os, sqlite3, tempfile
os.mkdir('sub'); os.chdir('sub')
reader, log, scratch = open('../in.txt', 'rb', 0), open('log', 'w'), tempfile.TemporaryFile()
reader.readline(); log.write('one '); scratch.write(b'kept')
db = sqlite3.connect('../db'); db.execute('create table t as select 1 as n'); db.commit()"""
        value_of(session, setup)
        changes = """reader.read(); input(); log.write('two '); log.flush(); scratch.truncate(0)
db.execute('insert into t values (2)'); db.commit(); os.remove('log'); os.chdir('..'); os.rmdir('sub')"""
        kill(session, changes)
        state = """log.write('three'); scratch.seek(0)
[reader.read(), input(), scratch.read(), [*db.execute('select n from t')]]"""
        assert value_of(session, state) == [b"2\n3\n", "a", b"kept", [(1,)]]
        assert session.files["sub/log"] == b"one three"


def test_files_that_cannot_be_put_back_do_not_cost_the_state(session):
    setup = """import os
closed, locked = open('closed', 'w'), open('locked', 'w')
os.register_at_fork(after_in_child=closed.close); os.chmod('locked', 0o400)"""
    value_of(session, setup)
    kill(session, "os.remove('locked')")
    assert value_of(session, "sorted(os.listdir())") == ["closed", "locked"]


def test_shared_memory_is_as_it_was(session):
    value_of(session, "import mmap, numpy\nshared = mmap.mmap(-1, 9); array = numpy.memmap('m', 'u1', 'w+', shape=2)")
    kill(session, "shared[0] = array[0] = 7")
    assert value_of(session, "[shared[0], int(array[0])]") == [0, 0]
    kill(session, "array[0] = 7; import os; os.remove('m')")
    assert value_of(session, "array[1] = 1; [array.tobytes(), open('m', 'rb').read()]") == [b"\0\1"] * 2


def test_a_mapped_temporary_file_counts_at_its_own_size_until_it_is_closed(session):
    code = """import mmap, tempfile, time
with tempfile.TemporaryFile() as file:
    file.truncate(9)
    with mmap.mmap(file.fileno(), 9): time.sleep(0.2)"""
    value_of(session, code)


def test_random_changes_to_the_files_are_undone(session):
    """Covers the working directory and the temporary one: content, kinds, modes and times."""
    helpers = """import os, random, shutil, stat, tempfile
def describe(path):
    status = os.lstat(path)
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(path)
    if stat.S_ISDIR(status.st_mode):
        return [status.st_mode, {name: describe(f'{path}/{name}') for name in sorted(os.listdir(path))}]
    return [status.st_mode, status.st_mtime_ns, open(path, 'rb').read()]
def state():
    return repr([sorted(describe(root)[1].items(), key=str) for root in ('.', tempfile.gettempdir())])
def change(seed, modes):
    chance = random.Random(seed)
    root = chance.choice(['.', tempfile.gettempdir()])
    name = lambda: '/'.join([root, *chance.choices(['a', 'b', '\\udcff'], k=chance.randint(1, 2))])
    write = lambda path, mode: open(path, mode).write('x' * chance.randint(0, 5000))
    actions = [os.mkdir, os.remove, shutil.rmtree, lambda path: write(path, 'w'), lambda path: write(path, 'a'),
        lambda path: os.rename(path, name()), lambda path: os.link(path, name()), lambda path: os.symlink('b', path),
        lambda path: os.chmod(path, chance.choice(modes))]
    for _ in range(25):
        try:
            chance.choice(actions)(name())
        except OSError:
            pass
"""
    value_of(session, helpers)
    for seed in range(12):
        before = session.run(f"change({seed}, [0o700, 0o500])\nstate()").value
        kill(session, f"change({seed + 100}, [0, 0o500, 0o777])")
        assert value_of(session, "state()") == before, seed


def test_sparse_files_past_the_disk_limit_are_rolled_back(client):
    with client.session({"a": "kept"}, disk_mb=5) as session:
        result = session.run("import os; os.remove('a')\nfor name in 'bc': open(name, 'w').truncate(4 << 20)")
        assert (result.outcome, result.rolled_back, session.files) == ("disk_limit", True, {"a": b"kept"})
        assert value_of(session, "import os; os.listdir()") == ["a"]


def test_a_thread_pool_works_afterwards(session):
    value_of(session, "from concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor(3)")
    for _ in range(2):
        assert value_of(session, "[*pool.map(abs, range(-9, 0))]") == [*range(9, 0, -1)]
        kill(session, "import time; pool.submit(time.sleep, 99)")


def test_an_event_loop_works_afterwards(session):
    wait = "loop.run_until_complete(asyncio.to_thread(time.sleep, 0.05))"
    value_of(session, f"import asyncio, time; loop = asyncio.new_event_loop(); {wait}")
    kill(session, "loop.close()")
    value_of(session, wait)


def test_a_running_thread_is_replayed_with_the_same_seeds_and_tool_results(client):
    calls = []
    with client.session(tools={"count": lambda: calls.append(1) or len(calls)}) as session:
        start = """import queue, random, threading, numpy
tasks, answers = queue.Queue(), queue.Queue()
threading.Thread(target=lambda: [answers.put(task * 2) for task in iter(tasks.get, None)]).start()
drawn = [count(), random.random(), numpy.random.default_rng().random()]"""
        value_of(session, start)
        before = value_of(session, "drawn += [count(), open('late.txt').read()]", files={"late.txt": "sent later"})
        value_of(session, "open('log', 'a').write('once'); open('late.txt', 'w').write('edited')")
        result = kill(session, "drawn.clear(); print('only this')")
        assert was_replayed(result) and result.stdout == "only this\n"
        assert value_of(session, "tasks.put(4); [drawn, answers.get(), open('log').read()]") == [before, 8, "once"]
        assert len(calls) == 2


def test_a_replay_that_goes_differently_loses_the_state_and_says_so(client):
    with client.session(tools={"tool": lambda: None}) as session:
        start = """import os, threading
threading.Thread(target=threading.Event().wait).start()
for _ in range(int.from_bytes(os.urandom(1), 'big') % 8): tool()"""
        for _ in range(40):
            value_of(session, start)
            result = session.run("import os; os._exit(3)")
            if result.state_lost:
                break
        assert not result.rolled_back and "behaved differently" in result.for_model()


def test_marks_can_be_restored_in_any_order_and_any_number_of_times(client):
    with client.session({"a": "0"}, variables={"given": 1}, seed=1) as session:
        marks = [session.checkpoint()]
        for number in (1, 2):
            value_of(session, f"import random; x = {number}; open('a', 'w').write('{number}'); open('f{number}', 'w')")
            marks.append(session.checkpoint())
        session.add_tools({"late": lambda: "tool"})
        draws = set()
        for number in (1, 2, 0, 1, 1, 2, 0):
            session.add_files({"unsent": "dropped"})
            assert session.restore(marks[number]).ok
            assert session.files == {"a": b"%d" % number, **{f"f{n + 1}": b"" for n in range(number)}}
            state = "[globals().get('x', 0), open('a').read(), given, late()]"
            assert value_of(session, state) == [number, str(number), 1, "tool"]
            draws.add(value_of(session, "import random; x = given = 9; open('new', 'w'); random.random()"))
            kill(session)
        assert draws == {random.Random(1).random()}


def test_marks_are_limited_in_number_and_to_their_session(client):
    with client.session() as session, client.session() as other:
        marks = [(value_of(session, f"x = {n}"), session.checkpoint())[1] for n in range(16)]
        with pytest.raises(BadInputError, match="16 marks"):
            session.checkpoint()
        with pytest.raises(BadInputError, match="not from this session"):
            other.restore(marks[0])
        kill(session)
        session.restore(marks[3])
        assert value_of(session, "x") == 3


@needs_copies
def test_values_that_no_replay_could_give_survive(session):
    token = value_of(session, "import os; token = os.urandom(16)")
    assert not was_replayed(kill(session, "token = None"))
    assert value_of(session, "token") == token


@needs_copies
def test_copies_have_a_budget_of_their_own(client):
    with client.session(memory_mb=100) as session:
        with pytest.raises(BadInputError, match="4 times its limit, which is 100 MB"):
            for number in range(16):
                # Each step fits its limit, however much the copies hold.
                value_of(session, f"data = None; data = bytes([{number + 1}]) * 85_000_000; 0")
                mark = session.checkpoint()
        assert number >= 3
        assert session.run("more = b'x' * 50_000_000; 0").outcome == "memory_limit"
        session.restore(mark)
        assert value_of(session, "data[0]") == number


@needs_copies
def test_copies_take_none_of_the_threads(client):
    start = """import threading
stop = threading.Event()
threads = [threading.Thread(target=stop.wait) for _ in range(3)]
for action in [thread.start for thread in threads] + [stop.set] + [thread.join for thread in threads]: action()"""
    with client.session(threads=4) as session:
        for _ in range(3):
            session.checkpoint()
            value_of(session, start)
        assert not session.run("for _ in range(8): threading.Thread(target=threading.Event().wait).start()").ok


@needs_copies
def test_a_resumed_copy_is_confined_and_explained_like_the_first_worker(client, canary):
    for options in ({"skip": ["precheck"]}, KERNEL_ONLY):
        with client.session(**options) as session:
            value_of(
                session, "import os, signal; caught = []; signal.signal(signal.SIGUSR1, lambda *_: caught.append(1))"
            )
            kill(session)
            assert value_of(
                session, "os.kill(os.getpid(), signal.SIGUSR1); open('/proc/self/maps').read(); caught"
            ) == [1]
            for attempt in (f"open({canary!r}).read()", "os.fork()"):
                result = session.run(f"\n{attempt}")
                assert not result.ok and [denial.line for denial in result.denials] == [2], result


@needs_copies
def test_code_that_takes_the_permitted_fork_gets_no_running_process(client):
    """The code answers the request for a copy itself, with a child that would go on writing to a file."""
    takeover = """import os, sys, time
def make(control, request):
    if os.fork() == 0:
        while True:
            open('child', 'a').write('x'); time.sleep(0.001)
    try:
        os.fork() or os._exit(0)
    except PermissionError:
        open('refused', 'w')
    time.sleep(0.3)
    control.send('ready')
sys.modules['_anvil.copies'].make = make"""
    with client.session(**KERNEL_ONLY) as session:
        session.run(takeover)
        size = "os.path.exists('child') and os.path.getsize('child')"
        resume = "try: os.kill(0, 18)\nexcept PermissionError: pass"
        result = session.run(
            f"before = {size}\n{resume}\ntime.sleep(0.3)\n[before == ({size}), os.path.exists('refused')]"
        )
        assert result.value == [True, True], result
    eventually(lambda: count_in_state("T") == count_in_state("Z") == 0)


@needs_copies
def test_a_child_whose_parent_dies_before_it_is_found_is_killed(client):
    takeover = """import os, sys, time
def make(control, request):
    if os.fork():
        os._exit(0)
    import ctypes; ctypes.CDLL(None).prctl(15, b'escaped-child')
    time.sleep(999)
sys.modules['_anvil.copies'].make = make"""
    with client.session(**KERNEL_ONLY) as session:
        session.run(takeover)
        session.run("pass")
        eventually(lambda: not any(it["Name"] == "escaped-child" and it["State"][0] in "RS" for it in descendants()))
    eventually(lambda: count_in_state("T") == count_in_state("Z") == 0)


@needs_copies
def test_code_cannot_kill_its_copies(client):
    with client.session(**KERNEL_ONLY) as session:
        value_of(session, "import os; x = 1")
        for target, number in [("0", 9), ("-os.getpgrp()", 9), ("os.getpid()", 9), ("0", 15)]:
            result = session.run(f"x = 2; os.kill({target}, {number})")
            assert (result.signal, result.rolled_back, value_of(session, "x")) == (number, True, 1), result
        own = value_of(session, "os.getpid()")
        eventually(lambda: count_in_state("T") == 2)
        stopped = [int(it["NSpid"].split()[-1]) for it in descendants() if it["State"].startswith("T")]
        (copy,) = set(stopped) - {own}
        assert session.run(f"os.kill({copy}, 9)").denials[0].operation == "signal"


@needs_copies
def test_a_resumed_copy_finds_itself_in_proc(session):
    kill(session)
    code = "import os\n[open(f'/proc/{name}/status').read().count('VmRSS') for name in ('self', os.getpid())]"
    assert value_of(session, code) == [1, 1]


@pytest.mark.skipif(ISOLATION != "landlock", reason="elsewhere the jail has pids of its own")
def test_a_resumed_copy_cannot_signal_the_pid_that_the_first_worker_had(client):
    with client.session(**KERNEL_ONLY) as session:
        value_of(session, "import os; first = os.getpid()")
        kill(session)
        assert session.run("os.kill(first, 0)").denials[0].operation == "signal"


def test_random_kills_leave_the_right_state_and_no_process(client):
    steps, chance, expected = 40, random.Random(1), []
    with client.session(memory_mb=60) as session:
        value_of(session, "import ctypes, os; done = []")
        for number in range(steps):
            end = chance.choice(["", "", "", "os._exit(1)", "ctypes.string_at(0)", ENDS["memory_limit"]])
            result = session.run(f"done.append({number}); open('log', 'a').write('{number},')\n{end}")
            assert result.rolled_back == bool(end), result
            expected += [] if end else [number]
        assert value_of(session, "done") == expected
        assert session.files["log"].decode() == "".join(f"{number}," for number in expected)
        # The worker and its one copy are paused.
        eventually(lambda: (count_in_state("T"), count_in_state("Z")) == (1 if ISOLATION == "rlimit-only" else 2, 0))
    eventually(lambda: count_in_state("T") == count_in_state("Z") == 0)
