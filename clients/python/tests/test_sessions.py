"""Sessions: state between steps, limits, interruption and tools."""

import threading
import time

import pytest
from conftest import ORDERS, eventually, serve, value_of

from anvil_sandbox import AnvilError, BadInputError, BusyError, Client, SessionLostError


def test_state_survives_errors_refusals_and_exits(session):
    session.run("import pandas as pd\ndf = pd.read_csv('o.csv')\ndef rows(): return len(df)", {"o.csv": ORDERS})
    failed = session.run("print('before')\nkept = 1\nrows() / 0")
    assert (failed.outcome, failed.stdout, failed.state_lost, failed.value) == ("error", "before\n", False, None)
    assert [line for line in failed.stderr.splitlines() if "File" in line] == [
        '  File "/anvil/work/step_2.py", line 3, in <module>'
    ]
    assert [session.run(code).outcome for code in ("import socket", "exit(3)", "def (")] == [
        "blocked",
        "error",
        "error",
    ]
    for files, code in [({}, " "), ({"a": b"1", "/b": b"", "c": b"3"}, "1"), ({"o.csv/x": b""}, "1")]:
        with pytest.raises(BadInputError):
            session.run(code, files)
    assert value_of(session, "rows(), kept, open('a').read(), open('c').read()") == (500, 1, "1", "3")


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("x = y = 2", 2),
        ("a, b = 1, 2", (1, 2)),
        ("x = 1; x += 2", 3),
        ("x: int = 4", 4),
        ("if False: 1\nelse: 'else'", "else"),
        ("try: 1 / 0\nexcept Exception: 'caught'", "caught"),
        ("1\ndef f(): 2", None),
        ("# nothing", None),
        ("from __future__ import annotations\ndef f(x: nowhere): ...\nf.__annotations__", {"x": "nowhere"}),
    ],
)
def test_a_step_returns_the_value_of_its_last_statement(session, code, expected):
    assert value_of(session, code) == expected


def test_each_step_has_its_own_output_denials_files_and_figures(session):
    first = session.run(
        "import matplotlib.pyplot as plt, os; plt.plot([1, 2]); print('one', end=''); open('a', 'w').write('1')\n"
        "def peek(): open(''.join(['/canary']))\ntry: peek()\nexcept OSError: pass",
        {"in": b"x"},
    )
    assert (first.stdout, list(first.files), len(first.figures)) == ("one", ["a", "figure_1.png"], 1)
    assert [denial.line for denial in first.denials] == [2]
    second = session.run("print('two')")
    assert (second.stdout, second.artifacts, second.denials) == ("two\n", [], [])
    third = session.run("open('a', 'w').write('2'); os.remove('in')\n\npeek()")
    assert ([(artifact.path, artifact.change) for artifact in third.artifacts], third.deleted) == (
        [("a", "modified")],
        ["in"],
    )
    assert (third.outcome, [denial.line for denial in third.denials]) == ("blocked", [3])
    assert value_of(session, "open('a').read()", files={"a": b"3"}) == "3"
    assert list(session.files) == ["a", "figure_1.png"]


def test_no_change_to_a_file_is_missed(session):
    for number in range(200):
        assert session.run(f"open('a', 'w').write('{number % 10}')").files == {"a": b"%d" % (number % 10)}
    session.run("import mmap; f = open('a', 'r+b'); m = mmap.mmap(f.fileno(), 1); m[0] = 65")
    for letter in b"BCD":
        time.sleep(0.05)
        assert session.run("pass").files == {}
        assert session.run(f"m[0] = {letter}").files == {"a": bytes([letter])}


def test_the_precheck_remembers_earlier_steps(session):
    session.run("import os as o; p = '/canary'; eval = len; open('helper.py', 'w').write('x = 1')")
    assert [denial.target for denial in session.run("o.fork(); open(p)").denials] == ["os.fork", "/canary"]
    assert value_of(session, "import helper; eval('abc') + helper.x") == 4
    session.run("q = 'helper.py'")
    session.run("1 / 0; q = '/canary'")
    session.set_variables({"p": "helper.py", "compile": 1})
    assert value_of(session, "open(p).read() == open(q).read(), compile") == (True, 1)
    session.run("o.makedirs('a/b'); o.chdir('a/b')")
    assert value_of(session, "open('../../helper.py').read()") == "x = 1"


@pytest.mark.parametrize(
    "code", ["while True: pass", "time.sleep(600)", "while True:\n try: time.sleep(1)\n except Exception: pass"]
)
def test_a_step_that_times_out_is_interrupted_and_keeps_the_state(session, code):
    result = session.run(f"import time; x = 1\n{code}", timeout_seconds=0.5)
    assert (result.outcome, result.reason, result.state_lost) == ("timeout", "interrupted: timeout after 0.5 s", False)
    assert value_of(session, "time.sleep(0.7); x") == 1


def test_a_timeout_during_large_tool_calls_keeps_the_state(session):
    session.add_tools({"echo": lambda data: data})
    session.run("x = 1; data = 'a' * 2_000_000")
    for number in range(1, 16):
        result = session.run("while True: echo(data)", timeout_seconds=number / 300)
        assert (result.outcome, result.state_lost) == ("timeout", False)
    assert value_of(session, "echo(x)") == 1


def test_cpu_time_is_counted_for_each_step(client):
    with client.session(cpu_seconds=0.5) as session:
        for _ in range(6):
            value_of(session, "import time; end = time.process_time() + 0.2\nwhile time.process_time() < end: pass")
        result = session.run("while True: pass")
        assert (result.outcome, result.state_lost) == ("cpu_limit", False)


@pytest.mark.parametrize(
    ("code", "outcome"),
    [
        ("import time\nwhile True:\n try: time.sleep(600)\n except BaseException: pass", "timeout"),
        ("sum(range(10 ** 12))", "timeout"),
        ("big = b'x' * (400 << 20)", "memory_limit"),
        ("for n in range(99): open(str(n), 'wb').write(bytes(1 << 20))", "disk_limit"),
        ("import os; os._exit(0)", "ok"),
        ("import os; os.abort()", "crashed"),
    ],
)
def test_lost_state_is_reported_and_the_next_step_gets_a_fresh_jail_with_the_files(client, code, outcome):
    options = {"rollback": "never", "memory_mb": 100, "disk_mb": 5}
    with client.session({"in": b"a"}, tools=[len], variables={"given": 1}, **options) as session:
        session.run("x = open('out', 'w').write('b')")
        result = session.run(code, timeout_seconds=3)
        assert (result.outcome, result.state_lost) == (outcome, True)
        assert value_of(session, "'x' in dir(), open('in').read() + open('out').read(), given") == (False, "ab", 1)


def test_threads_are_paused_between_steps(session):
    session.run(
        "import os, signal, threading, time\ndef spin():\n while True:\n  try: os.kill(0, signal.SIGCONT)\n"
        "  except OSError: pass\nthreading.Thread(target=spin).start(); before = time.process_time()"
    )
    time.sleep(5)
    assert value_of(session, "time.process_time() - before") < 2


def test_two_sessions_never_see_each_other(client):
    with client.session() as one, client.session() as other:
        one.run("import json; x = json.mark = [open(place + '/mark', 'w') for place in ('.', '/tmp', '/dev/shm')]")
        code = """import json, os
'x' in dir(), hasattr(json, 'mark'), [os.path.exists(place + '/mark') for place in ('.', '/tmp', '/dev/shm')]"""
        assert value_of(other, code) == (False, False, [False] * 3)
        assert value_of(one, code) == (True, True, [True] * 3)


def test_sessions_are_capped_expire_when_idle_and_do_not_block_runs():
    with serve("max_sessions = 2\nmax_running = 1\nmax_queued = 0\nsession_idle_seconds = 2") as daemon:
        client = Client(daemon.socket)

        def run_while_two_steps_wait():
            with pytest.raises(BusyError, match="no more sessions can be opened, and 2 are yours"):
                client.session().run("1")
            return client.run("print(1)").stdout

        inner = client.session(tools={"f": run_while_two_steps_wait})
        outer = client.session(tools={"f": lambda: inner.run("f()").value})
        assert value_of(outer, "x = f()") == "1\n"
        time.sleep(6)
        with pytest.raises(SessionLostError, match="expired after 2 idle seconds"):
            outer.run("x")
        assert outer.run("x").reason == "NameError: name 'x' is not defined"


def test_a_stopping_daemon_finishes_the_step_and_does_not_wait_for_idle_sessions():
    with serve() as daemon:
        client = Client(daemon.socket)
        with client.session(), client.session(tools={"stop": daemon.terminate}) as busy:
            assert value_of(busy, "import time; stop(); time.sleep(0.5); 'done'") == "done"
            eventually(lambda: daemon.poll() == 0)


def test_tools_run_in_the_calling_thread_and_do_not_count_towards_the_timeout(client):
    def slow(seconds, *, note):
        time.sleep(seconds)
        return note, threading.get_ident()

    with client.session(tools=[slow], timeout_seconds=2) as session:
        assert session.run("import socket").outcome == "blocked"
        result = session.run("slow(3, note='late')")
        assert (result.value, result.usage.wall_ms < 2000) == (("late", threading.get_ident()), True)
        assert session.run("slow(0.1, note=0)\nwhile True: pass").outcome == "timeout"
        code = """from concurrent.futures import ThreadPoolExecutor
[note for note, _ in ThreadPoolExecutor(8).map(lambda n: slow(0, note=n), range(50))]"""
        assert value_of(session, code) == list(range(50))


class QuotaError(LookupError):
    pass


@pytest.mark.parametrize(
    ("error", "caught_as"),
    [
        (ValueError("bad"), "ValueError"),
        (KeyError("k"), "KeyError"),
        (QuotaError("spent"), "LookupError"),
        (UnicodeDecodeError("a", b"x", 0, 1, "r"), "ValueError"),
    ],
)
def test_a_tools_exception_is_raised_in_the_jail(session, error, caught_as):
    def fail():
        raise error

    session.add_tools([fail])
    assert value_of(session, f"try: fail()\nexcept {caught_as} as e: type(e).__name__, str(e)") == (
        type(error).__name__,
        str(error),
    )
    assert session.run("fail()").reason == f"{type(error).__name__}: {error}"


def test_only_registered_tools_can_be_called_and_a_tool_cannot_reenter_its_session(session):
    session.add_tools({"again": lambda: session.run("1"), "gone": pytest.fail})
    session.run("pass")
    session.remove_tools(["gone"])
    assert "no tool named 'gone'" in session.run("gone('called')").reason
    assert "open another session" in session.run("again()").reason
    find_tools_object = "import gc; t = next(o for o in gc.get_objects() if type(o).__name__ == 'Tools')\n"
    assert "no tool of that name" in session.run(find_tools_object + "t.define('close', ends_step=False)()").reason
    assert "cannot be decoded" in value_of(session, """t._call('again', '{"$": "pickle"}')['error_message']""")
    with pytest.raises(BadInputError, match="could not call a tool named '<lambda>'"):
        session.add_tools([lambda: 1])


def test_ctrl_c_in_a_tool_interrupts_the_step_and_keeps_the_state(session):
    def press_ctrl_c():
        raise KeyboardInterrupt

    session.add_tools([press_ctrl_c])
    with pytest.raises(KeyboardInterrupt):
        session.run("x = 1; press_ctrl_c(); x = 2")
    assert value_of(session, "x") == 1
    session.close()
    with pytest.raises(AnvilError, match="closed"):
        session.run("x")


def test_a_file_that_is_left_open_is_flushed_after_each_step(session):
    assert session.run("import csv; rows = csv.writer(open('t.csv', 'w')); rows.writerow('ab')").files == {
        "t.csv": b"a,b\r\n"
    }
    assert session.run("rows.writerow('cd')").files == {"t.csv": b"a,b\r\nc,d\r\n"}
    assert session.run("rows.writerow('ef'); 1 / 0").files["t.csv"].endswith(b"e,f\r\n")
    assert session.run("pass").files == {}
    open_high_descriptor = (
        "del rows; held = [open('t.csv') for _ in range(300)]; last = open('u', 'w'); del held; last.write('u')"
    )
    assert session.run(open_high_descriptor).files == {"u": b"u"}


def test_an_overwritten_tool_is_restored_unless_the_caller_sets_a_variable_of_its_name(session):
    session.add_tools({"rate": lambda: 2})
    for code in ("rate = 7", "del rate", "def rate(): return 0", "globals().clear()"):
        session.run(code)
        assert value_of(session, "rate()") == 2
    session.set_variables({"rate": 3})
    assert [value_of(session, "rate"), value_of(session, "rate")] == [3, 3]
