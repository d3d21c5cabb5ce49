"""Commands, packages and the calls on files, in a session."""

import asyncio
import functools
import http.server
import tempfile
import threading
import zipfile

import pytest
from conftest import eventually, serve, value_of

from anvil_sandbox import AsyncClient, BadInputError, Client


@pytest.fixture
def workbench(client):
    with client.session(profile="workbench", memory_mb=100, processes=20, disk_mb=20) as session:
        yield session


def shell(session, line, **options):
    result = session.exec(["sh", "-c", line], **options)
    assert (result.outcome, result.denials) == ("ok", []), result
    return result.stdout


def programs(session):
    return sorted(
        value_of(session, "import glob; [open(name).read().strip() for name in glob.glob('/proc/[0-9]*/comm')]")
    )


def test_a_command_has_its_own_directory_environment_and_input_and_shares_the_files(workbench):
    workbench.set_variables({"word": "set before the command"})
    workbench.write_file("sub/run", 'echo "$PWD $A $(cat)" | tee out', executable=True)
    result = workbench.exec(["./run"], cwd="sub", env={"A": "b"}, stdin="in")
    assert (result.stdout, result.exit_code, list(result.files)) == ("/anvil/work/sub b in\n", 0, ["sub/out"])
    assert shell(workbench, 'echo "$PWD $A $(cat)"') == "/anvil/work  \n"
    assert value_of(workbench, "word, open('sub/out').read()") == ("set before the command", result.stdout)
    failed = workbench.exec(["sh", "-c", "echo no >&2; exit 3"])
    assert (failed.outcome, failed.exit_code, failed.stderr) == ("error", 3, "no\n")
    assert "missing" in workbench.exec(["true"], cwd="missing").reason
    assert workbench.exec(["wc", "-c"], stdin=b"x" * (5 << 20)).stdout == f"{5 << 20}\n"


def test_a_command_is_not_affected_by_the_signals_that_a_step_ignores(workbench):
    workbench.run("import signal\nfor it in signal.SIGCHLD, signal.SIGTERM: signal.signal(it, signal.SIG_IGN)")
    assert workbench.exec(["sh", "-c", "exit 7"]).exit_code == 7
    assert workbench.exec(["sh", "-c", "kill $$; echo survived"]).stdout == ""


def test_a_bad_command_is_refused_and_the_session_goes_on(workbench, session):
    for argv in [], "ls -l", ["a\0"]:
        with pytest.raises(BadInputError):
            workbench.exec(argv)
    assert shell(workbench, "echo on") == "on\n"
    with pytest.raises(BadInputError, match="does not allow processes"):
        session.exec(["true"])


@pytest.mark.parametrize(
    ("line", "outcome"),
    [
        ("tail /dev/zero & tail /dev/zero", "memory_limit"),
        ("f() { f & f & wait; }; f", "process_limit"),
        ("(setsid sleep 600 &); f() { f & }; f; sleep 600", "timeout"),
    ],
)
def test_a_command_that_passes_a_limit_is_killed_whole_and_the_interpreter_stays(workbench, line, outcome):
    token = value_of(workbench, "import uuid; token = uuid.uuid4().hex; token")
    result = workbench.exec(["sh", "-c", line], timeout_seconds=1 if outcome == "timeout" else None)
    assert (result.outcome, result.rolled_back, result.state_lost) == (outcome, False, False), result
    assert programs(workbench) == ["python"] and value_of(workbench, "token") == token
    assert shell(workbench, "echo on | cat") == "on\n"


def test_a_command_that_fills_the_disk_or_kills_the_interpreter_is_rolled_back(workbench):
    workbench.run("kept = 1")
    shell(workbench, "echo first >> log")
    for line, outcome in ("cat /dev/zero > a & cat /dev/zero > b", "disk_limit"), ("kill -9 $PPID", "crashed"):
        result = workbench.exec(["sh", "-c", f"echo second >> log; {line}"])
        assert (result.outcome, result.rolled_back) == (outcome, True), result
        assert value_of(workbench, "kept") == 1 and workbench.list_files() == {"log": 6}


def test_a_background_process_runs_between_steps_and_outlasts_another_commands_timeout(workbench):
    shell(workbench, "(sleep 0.3; echo done > late; exec tail -f /dev/null) &")
    eventually(lambda: workbench.list_files() == {"late": 5})
    assert workbench.exec(["sleep", "600"], timeout_seconds=0.2).outcome == "timeout"
    assert workbench.run("import os; os.system('sleep 600')", timeout_seconds=0.2).outcome == "timeout"
    assert programs(workbench) == ["python", "tail"]


def test_a_background_process_is_held_to_the_limits_between_steps(workbench):
    shell(workbench, "(until [ -e go ]; do sleep 0.01; done; tail /dev/zero) & (while :; do echo >> ticks; done) &")
    workbench.write_file("go", "")

    def has_stopped():
        before = workbench.list_files()
        threading.Event().wait(0.5)
        return workbench.list_files() == before

    eventually(has_stopped)
    result = workbench.run("1")
    assert result.ok and "the processes in the background were killed: peak" in result.notices[0], result


def test_a_mark_restores_variables_and_what_commands_wrote(workbench):
    workbench.run("import subprocess; n = int(subprocess.getoutput('echo 1'))")
    shell(workbench, "date +%N > stamp")
    stamp, mark = workbench.read_file("stamp"), workbench.checkpoint()
    workbench.run("n = 2")
    shell(workbench, "rm stamp; touch other")
    workbench.restore(mark)
    assert value_of(workbench, "n") == 1 and workbench.files == {"stamp": stamp}


def test_a_forked_child_takes_no_part_in_the_session(workbench):
    workbench.add_tools({"double": lambda number: 2 * number})
    result = workbench.run("import os\nif os.fork(): os.wait()\ndouble(2)")
    assert result.value == 4 and "a child process cannot call the tool" in result.stderr
    assert programs(workbench) == ["python"]


def test_files_are_read_written_listed_and_deleted_under_any_profile(session):
    large = bytes(range(256)) * 20_000
    session.write_file("a/b/large", large)
    session.write_file("a/empty", "")
    session.run("import os; open('ab', 'w').write('é'); os.symlink('/etc', 'link')")
    assert session.list_files() == {"a/b/large": len(large), "a/empty": 0, "ab": 2}
    assert session.list_files("a/b") == {"a/b/large": len(large)}
    assert [session.read_file(name) for name in ("a/b/large", "a/empty", "ab")] == [large, b"", "é".encode()]
    for call in session.read_file, session.list_files, session.delete_file:
        with pytest.raises(FileNotFoundError, match="'a/none'"):
            call("a/none")
        for name in "../x", "/etc/passwd", "link/localtime":
            with pytest.raises(BadInputError):
                call(name)
    session.delete_file("a")
    session.delete_file("link")
    killed = session.run("os._exit(1)")
    assert killed.rolled_back and value_of(session, "os.listdir()") == ["ab"] and list(session.files) == ["ab"]


def test_the_async_session_runs_commands_and_cancelling_kills_one(socket):
    async def main():
        async with AsyncClient(socket) as client, client.session(profile="workbench") as session:
            await session.write_file("a", "1")
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(session.exec(["sleep", "600"]), 0.5)
            assert (await session.exec(["cp", "a", "b"])).ok
            await session.delete_file("a")
            assert await session.list_files() == {"b": 1} and await session.read_file("b") == b"1"

    asyncio.run(main())


def write_wheel(directory, name, version):
    files = {
        f"{name}.py": f"VERSION = '{version}'\ndef main(): print(VERSION)",
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        "RECORD": "",
    }
    (directory / name).mkdir()
    with zipfile.ZipFile(directory / name / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path if path.endswith(".py") else f"{name}-{version}.dist-info/{path}", text)


def test_pip_installs_from_a_listed_index_into_one_session_alone(tmp_path):
    write_wheel(tmp_path, "anvildemo", "1.0")
    # The interpreter has another version of this one.
    write_wheel(tmp_path, "tqdm", "999")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as index:
        threading.Thread(target=index.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{index.server_port}"
        options = {"profile": "workbench", "capabilities": ["network"], "env": {"PIP_INDEX_URL": f"http://{address}"}}
        with serve(workbench=f"capabilities.hosts = ['{address}']") as daemon, Client(daemon.socket) as client:
            session, other = client.session(**options), client.session(**options)
            assert value_of(session, "import subprocess; kept = 1; kept") == 1
            installed = session.exec(["pip", "install", "anvildemo", "tqdm==999"])
            assert (installed.outcome, installed.denials, installed.files) == ("ok", [], {}), installed
            assert session.run("import os; os._exit(1)").rolled_back
            assert value_of(session, "import anvildemo, tqdm; kept, anvildemo.VERSION, tqdm.VERSION") == (
                1,
                "1.0",
                "999",
            )
            session.write_file("test_it.py", "import anvildemo, pandas\ndef test_it(): pass")
            assert shell(session, "anvildemo; pytest -q > /dev/null") == "1.0\n"

            assert "No module named 'anvildemo'" in other.run("import anvildemo").reason
            unlisted = other.exec(["pip", "install", "--retries=0", "-i", "https://index.invalid", "anvildemo"])
            assert [(it.target, it.program) for it in unlisted.denials] == [("index.invalid:443", "python")], unlisted
            assert value_of(other, "%pip install -q anvildemo\nimport anvildemo; anvildemo.VERSION") == "1.0"
            session.close()
            other.close()
        index.shutdown()


def test_a_denial_between_steps_is_listed_once_and_has_no_line(client):
    with client.session(profile="workbench") as session, tempfile.TemporaryDirectory(dir="/var/tmp") as hidden:
        script = f"until [ -e go ]; do sleep 0.05; done; cat {hidden}/read; touch {hidden}/written; touch done"
        assert session.exec(["sh", "-c", f"({script}) 2> /dev/null &"]).ok
        session.write_file("go", "")
        eventually(lambda: session.exists("done"))
        denials = [(it.operation, it.target, it.program, it.line) for it in session.exec(["true"]).denials]
    assert denials == [("read", f"{hidden}/read", "cat", None), ("write", f"{hidden}/written", "touch", None)]
