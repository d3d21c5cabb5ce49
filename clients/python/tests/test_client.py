"""Runs, checks, diffs and errors, the asyncio client, and the connection to the daemon."""

import asyncio
import io
import signal
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from conftest import ORDERS, serve
from google.protobuf import descriptor_pb2

from anvil_sandbox import (
    AnvilError,
    AsyncClient,
    BadInputError,
    Client,
    UnavailableError,
    _daemon,
    _sandbox_pb2,
    _stream,
)


def test_a_run_takes_and_returns_files_of_any_size(client):
    big = bytes(range(256)) * 100_000
    code = "import sys; open('out', 'wb').write(open('big', 'rb').read()[::-1]); print(open('t').read(), sys.argv[1])"
    result = client.run(code, files={"big": big, "t": "æ", "d/orders.csv": ORDERS, "empty": b""}, args=["x"])
    assert (result.outcome, result.stdout, result.exit_code, result.signal) == ("ok", "æ x\n", 0, None)
    assert result.files == {"out": big[::-1]}
    assert (result.artifacts[0].change, result.isolation) == ("created", "full")
    assert result.blast_radius.files_read == ["big", "t"]
    assert result.usage.wall_ms > 0
    assert [stage.stage for stage in result.trace[-2:]] == ["collect", "diff"]


def test_outputs_are_compared_with_inputs(client):
    code = "open('new.csv', 'w').write('a,b\\n1,2\\n3,5\\n')"
    files = {"t.csv": "a,b\n1,2\n3,4\n", "u.csv": "x\n"}
    (diff,) = client.run(code, files).diffs
    (change,) = diff.sheets[0].edits[0].cells
    assert (diff.old.name, change.new.address, change.old.value, change.new.value) == ("t.csv", "B3", "4", "5")
    assert client.run(code, files, diff="u.csv").diffs[0].old.name == "u.csv"
    assert client.run(code, files, diff=False).diffs == []
    assert client.diff(ORDERS, ("copy.csv", ORDERS.read_bytes())).same
    with pytest.raises(BadInputError, match=r"x\.xlsx is empty"):
        client.diff(ORDERS, ("x.xlsx", b""))


def test_edits_are_merged_into_the_original(client):
    original, edited = ("t.csv", b"a;b;c\r\n007;1;2\r\n008;3;4\r\n"), ("t.csv", b"a,b,c\n7,5,2\n8,3,6\n")
    merged = client.merge(original, edited)
    assert merged.content == b"a;b;c\r\n007;5;2\r\n008;3;6\r\n" and merged.diff.merge.merged
    first, second = (group.id for group in merged.diff.merge.groups)
    assert client.merge(original, edited, only=[first]).content == b"a;b;c\r\n007;5;2\r\n008;3;4\r\n"
    assert client.merge(original, edited, exclude=[first]) == client.merge(original, edited, only=[second])
    with pytest.raises(BadInputError, match="99"):
        client.merge(original, edited, only=["99"])


def test_a_run_returns_its_outputs_as_written_and_merged(client):
    edit = "import openpyxl; book = openpyxl.load_workbook('b.xlsx'); sheet = book.active; {}; book.save('b.xlsx')"
    files = {"b.xlsx": ORDERS.with_name("prices.xlsx").read_bytes()}

    def chart(workbook):
        return zipfile.ZipFile(io.BytesIO(workbook)).read("xl/charts/chart1.xml")

    result = client.run(edit.format("sheet['B2'] = 1"), files, merge=True)
    assert chart(result.merged["b.xlsx"]) == chart(files["b.xlsx"]) != chart(result.files["b.xlsx"])
    # Only a baseline shows that this is the script's doing.
    result = client.run(edit.format("sheet._charts[0].y_axis.majorGridlines = None"), files, merge=True)
    assert b"majorGridlines" in chart(files["b.xlsx"]) and b"majorGridlines" not in chart(result.merged["b.xlsx"])
    assert client.run(edit.format("sheet['B2'] = 1"), files).merged == {}


def test_refusals_and_limits_are_results(client):
    for result in (client.run("\nimport socket"), client.check("\nimport socket")):
        (denial,) = result.denials
        assert (result.outcome, denial.layer, denial.line, denial.target) == ("blocked", "precheck", 2, "socket")
    assert client.run("print(eval('1'))", capabilities=["eval"]).capabilities[0].granted
    assert client.run("while 1: pass", timeout_seconds=0.2).reason == "killed: timeout after 0.2 s"


def test_errors_say_what_to_do(client, tmp_path):
    with pytest.raises(BadInputError, match="No code was received"):
        client.run(" ")
    with pytest.raises(BadInputError, match=r"contains '\.\.'"):
        client.run("1", files={"../x": b""})
    with pytest.raises(BadInputError, match="there are: default, strict"):
        client.session(profile="lax").run("1")
    with pytest.raises(TypeError, match=r"no option 'timeout'.*timeout_seconds"):
        client.run("1", timeout=1)
    with pytest.raises(UnavailableError, match="start one with `anvil serve`"):
        Client(tmp_path / "none").run("1")


def test_many_threads_share_a_client_and_a_session(client, session):
    session.run("total = 0")

    def work(number):
        with client.session(variables={"n": number}) as own:
            session.run("total += 1")
            return client.run(f"print({number})").stdout, own.run("n").value

    with ThreadPoolExecutor(16) as threads:
        assert list(threads.map(work, range(48))) == [(f"{number}\n", number) for number in range(48)]
    assert session.run("total").value == 48


def test_the_per_user_daemon_is_started_and_restarted_on_demand(fresh_home):
    with Client() as client:
        for _ in range(2):
            assert client.run("print(1)").stdout == "1\n"
            assert (fresh_home / "anvil/anvil.sock").exists()
            subprocess.run(["anvil", "stop"], check=True)


def test_a_daemon_that_dies_raises_instead_of_hanging():
    with serve() as daemon, Client(daemon.socket).session(tools={"kill": daemon.kill}) as session:
        with pytest.raises(AnvilError, match="connection to the daemon was lost"):
            session.run("kill(); import time; time.sleep(600)")
        daemon.wait()
        with pytest.raises(UnavailableError):
            session.run("1")


def test_the_async_client_supports_runs_sessions_coroutine_tools_and_cancellation(socket):
    async def main():
        started = asyncio.Event()

        async def nested(number):
            async with client.session() as inner:
                return (await inner.run(f"{number} * 2")).value

        async def begin():
            started.set()

        async with AsyncClient(socket) as client, client.session(tools=[nested, begin]) as session:
            results = await asyncio.gather(*(client.run(f"print({number})") for number in range(20)))
            assert [int(result.stdout) for result in results] == list(range(20))
            assert (await session.run("x = nested(21)")).value == 42
            step = asyncio.create_task(session.run("begin(); import time; time.sleep(600)"))
            await started.wait()
            step.cancel()
            with pytest.raises(asyncio.CancelledError):
                await step
            assert (await session.run("x + y", variables={"y": 1})).value == 43
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(client.run("import time; time.sleep(600)"), 0.5)
            assert (await client.check("eval")).outcome == "blocked"

    asyncio.run(main())


def test_the_generated_stubs_match_the_proto(tmp_path):
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ORDERS.parents[2] / 'proto'}", "anvil/v1/sandbox.proto"]
    subprocess.run([*protoc, f"--descriptor_set_out={tmp_path / 'set'}"], check=True)
    (fresh,) = descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    # protoc writes `json_name` into a descriptor set, but not into generated code.
    for top_level in fresh.message_type:
        for message in (top_level, *top_level.nested_type):
            for field in message.field:
                field.ClearField("json_name")
    assert fresh == descriptor_pb2.FileDescriptorProto.FromString(_sandbox_pb2.DESCRIPTOR.serialized_pb)


def test_a_client_that_sends_all_its_steps_at_once_gets_each_result(socket):
    pb = _sandbox_pb2
    steps = [pb.Step(code="x = 1", tools=[pb.Tool(name="f")]), pb.Step(code="f()"), pb.Step(code="x + 1")]
    requests = [pb.SessionRequest(open=pb.OpenSession()), *(pb.SessionRequest(step=step) for step in steps)]
    with grpc.insecure_channel("unix://" + socket.replace("%", "%25")) as channel:
        call = channel.stream_stream(
            "/anvil.v1.Sessions/Session", pb.SessionRequest.SerializeToString, pb.SessionResponse.FromString
        )
        results = [response.result for response in call(iter(requests)) if response.HasField("result")]
    assert [result.value_json for result in results] == ["1", "", "2"]
    assert "answers no more calls" in results[1].result.reason


@pytest.mark.parametrize("size", [0, 50_000_000])
def test_a_suspended_daemon_raises_an_error_with_its_pid(size, monkeypatch):
    with serve() as daemon, Client(daemon.socket) as client, ThreadPoolExecutor(1) as threads:
        assert client.run("pass").ok
        monkeypatch.setattr(_daemon, "PING_SECONDS", 0.2)
        daemon.send_signal(signal.SIGSTOP)
        try:
            error = threads.submit(client.run, "pass", {"file": bytes(size)}).exception(timeout=60)
        finally:
            daemon.send_signal(signal.SIGCONT)
        assert isinstance(error, UnavailableError) and f"process {daemon.pid} may be stopped" in str(error)


def test_a_run_without_output_outlasts_the_ping_timeout(client, monkeypatch):
    ping_seconds = 1
    monkeypatch.setattr(_daemon, "PING_SECONDS", ping_seconds)
    longer_than_timeout = ping_seconds * (_stream._MAX_TIMEOUTS + 1.5)
    assert client.run(f"import time; time.sleep({longer_than_timeout})").ok


def test_a_file_that_is_too_large_is_refused_before_it_is_read(client, tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(1 << 40)
    for call in (lambda files: client.run("pass", files), client.session):
        with pytest.raises(BadInputError, match="1024 MB"):
            call({"huge": tmp_path / "huge"})
    with pytest.raises(BadInputError, match="16 MB"):
        client.diff(tmp_path / "huge", ORDERS)


def test_a_merge_of_files_that_are_no_tables_gives_its_reason(client):
    merged = client.merge(("a.txt", "old\n"), ("a.txt", "new\n"))
    assert (merged.content, merged.diff.merge.reason) == (None, "only xlsx, xlsm, CSV and TSV files can be merged")
