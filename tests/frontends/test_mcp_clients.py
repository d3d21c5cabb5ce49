"""`anvil mcp` within the limits of real clients: Codex, Cursor, Gemini and Claude."""

import asyncio
import contextlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from conftest import ANVIL, CLEAN_CODE, CLEANED_ORDERS, ORDERS, anvil
from mcp import Client, StdioServerParameters, types
from test_mcp import always_approve, call, connect, in_event_loop, run_id

DEADLINE_SECONDS = 120


def assert_portable(schema):
    assert set(schema) <= {"type", "description", "properties", "required", "items", "minimum"}, schema
    assert schema["type"] in ("object", "array", "string", "number", "integer", "boolean"), schema
    assert set(schema.get("required", [])) <= set(schema.get("properties", {}))
    for nested in [schema["items"]] if schema["type"] == "array" else schema.get("properties", {}).values():
        assert_portable(nested)


@in_event_loop
async def test_optional_arguments_have_one_type_and_may_still_be_null(folder):
    async with connect(root=folder, elicitation_callback=always_approve([])) as client:
        schemas = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
        for schema in schemas.values():
            assert_portable(schema)
        run, apply = schemas["run_python"], schemas["apply_changes"]
        assert run["required"] == ["code"]
        assert [run["properties"][name]["type"] for name in ("session", "seed")] == ["string", "integer"]
        nulls = dict.fromkeys(run["properties"])
        ran = await call(client, "run_python", **nulls | {"code": "open('new.txt', 'w').write('new')"})
        await call(client, "apply_changes", **dict.fromkeys(apply["properties"]) | {"run_id": run_id(ran)})
    assert (folder / "new.txt").read_text() == "new"


@pytest.mark.parametrize(
    "answer",
    [
        types.ElicitResult(action="decline"),
        types.ElicitResult(action="cancel", content={"replace": True}),
        types.ElicitResult(action="accept"),
        types.ElicitResult(action="accept", content={"replace": "true"}),
        types.ErrorData(code=-32603, message="no dialog"),
    ],
)
@in_event_loop
async def test_anything_but_approval_names_the_command_that_applies(folder, answer):
    async def answer_as_user(*_):
        return answer

    async with connect(root=folder, elicitation_callback=answer_as_user) as client:
        ran = run_id(await call(client, "run_python", code=CLEAN_CODE, files=["orders.csv"]))
        assert f"`anvil apply {ran}`" in await call(client, "apply_changes", fails=True, run_id=ran)
    assert (folder / "orders.csv").read_text() == ORDERS


@in_event_loop
async def test_the_command_that_is_named_applies_only_what_the_call_chose(folder):
    names = ["--yes", "it's $(touch x).txt"]
    async with connect(root=folder) as client:
        code = f"{CLEAN_CODE}\nfor name in {names!r}: open(name, 'w').write('new')"
        ran = run_id(await call(client, "run_python", code=code, files=["orders.csv"]))
        refusal = await call(client, "apply_changes", fails=True, run_id=ran, outputs=names, as_written=True)
    command = re.search("`anvil apply (.+?)`", refusal)[1]
    assert shlex.split(command) == [ran, "--as-written", "--", *names]
    subprocess.run(f"{shlex.quote(ANVIL)} apply --yes {command}", shell=True, check=True)
    files = {path.name: path.read_text() for path in folder.iterdir()}
    assert files == {"orders.csv": ORDERS} | dict.fromkeys(names, "new")


@in_event_loop
async def test_a_long_diff_is_summarised_with_every_kind_of_warning(folder):
    questions = []
    rows = "".join(f"{row},{row * 10},00{row}\n" for row in range(1, 301))
    for name in "abcdefghijkl":
        (folder / f"{name}.csv").write_text(f"id,price,zip\n{rows}")
    (folder / "k.csv").write_text(f"id,price,zip\n{rows} , , \n")
    code = """import os, pathlib
for name in 'abcdefghijk':
    path = pathlib.Path(name + '.csv')
    text = ''.join(path.read_text().splitlines(True)[:200])
    old, new = {'i': (',00', ','), 'j': (',', ';')}.get(name, ('', ''))
    path.write_text(text.replace(old, new))
os.remove('l.csv'); open('conftest.py', 'w').write('x = 1')"""
    async with connect(root=folder, elicitation_callback=always_approve(questions)) as client:
        ran = run_id(await call(client, "run_python", code=code, files=["."]))
        diffs = json.loads(anvil("show", ran, "--as-written", "--json").stdout)["diffs"]
        await call(client, "apply_changes", run_id=ran, as_written=True)
    (question,) = questions
    kinds = {warning["kind"] for diff in diffs for warning in diff["warnings"]}
    assert len(kinds) >= 3 and all(kind in question for kind in kinds)
    assert len(question.splitlines()) <= 36 and len(question) < 3000, question
    for part in ["replace 11 files, create 1 file, delete 1 file", "101 rows removed", "l.csv", "tools may run"]:
        assert part in question
    whole = anvil(*question.rpartition("every change: anvil ")[2].split())
    assert "row 301 removed" in whole.stdout and "row 301" not in question


@in_event_loop
async def test_a_long_call_reports_progress(folder):
    reports = []

    async def on_progress(progress, _total, message):
        reports.append((progress, message))

    async with connect() as client:
        result = await client.call_tool("run_python", {"code": "import time; time.sleep(7)"}, None, on_progress)
    amounts = [progress for progress, _ in reports]
    assert not result.is_error and len(amounts) >= 2 and amounts == sorted(set(amounts))
    assert "run_python" in reports[0][1]


class Wire:
    """A client that reads and writes JSON-RPC itself, to see what the SDK would normalise or refuse to send."""

    def __init__(self, server):
        self.server = server

    def send(self, **message):
        self.server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def call(self, request_id, tool, **arguments):
        self.send(id=request_id, method="tools/call", params={"name": tool, "arguments": arguments})

    async def receive(self):
        return json.loads(await asyncio.wait_for(self.server.stdout.readline(), DEADLINE_SECONDS))


@contextlib.asynccontextmanager
async def open_elicitation():
    """Yields a `Wire` whose call 2 is waiting for approval, and the request for that approval."""
    server = await asyncio.create_subprocess_exec(ANVIL, "mcp", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    wire = Wire(server)
    try:
        client = {"capabilities": {"elicitation": {}}, "clientInfo": {"name": "test", "version": "1"}}
        wire.send(id=0, method="initialize", params={"protocolVersion": "2025-06-18", **client})
        await wire.receive()
        wire.send(method="notifications/initialized")
        wire.call(1, "run_python", code=CLEAN_CODE, files=["orders.csv"])
        wire.call(2, "apply_changes", run_id=run_id((await wire.receive())["result"]["content"][0]["text"]))
        yield wire, await wire.receive()
    finally:
        server.stdin.close()
        await asyncio.wait_for(server.communicate(), DEADLINE_SECONDS)


@in_event_loop
async def test_the_form_has_only_the_keys_that_codex_accepts(folder):
    async with open_elicitation() as (wire, request):
        field = {"type": "boolean", "title": "Make these changes to my files"}
        schema = {"type": "object", "properties": {"replace": field}, "required": ["replace"]}
        assert request["params"]["requestedSchema"] == schema
        wire.send(id=request["id"], result={"action": "accept", "content": {"replace": True}})
        assert not (await wire.receive())["result"]["isError"]
    assert (folder / "orders.csv").read_text() == CLEANED_ORDERS


@in_event_loop
async def test_a_cancelled_call_closes_its_question_and_ignores_a_late_approval(folder):
    async with open_elicitation() as (wire, request):
        wire.send(method="notifications/cancelled", params={"requestId": 2})
        closing = await wire.receive()
        assert (closing["method"], closing["params"]["requestId"]) == ("notifications/cancelled", request["id"])
        wire.send(id=request["id"], result={"action": "accept", "content": {"replace": True}})
        wire.call(3, "run_python", code="pass")
        assert (await wire.receive())["id"] == 3
    assert (folder / "orders.csv").read_text() == ORDERS


async def figures_of(client, code):
    """Runs code that saves images. Returns the result's text, and the format and size of each attached image."""
    setup = "import os; from PIL import Image\n"
    setup += "noise = lambda side: Image.frombytes('RGB', (side, side), os.urandom(3 * side * side))\n"
    result = await client.call_tool("run_python", {"code": setup + code})
    assert not result.is_error and len(result.model_dump_json()) < 1_000_000
    text, *images = result.content
    measured = []
    for image in images:
        measure = "import base64, io, PIL.Image; i = PIL.Image.open(io.BytesIO(base64.b64decode(input()))); i.load()"
        printed = await call(client, "run_python", code=f"{measure}; print(i.format, *i.size)", stdin=image.data)
        image_format, width, height = printed.split()[-3:]
        assert image.mime_type == f"image/{image_format.lower()}"
        measured.append((image_format, int(width), int(height)))
    return text.text, measured


@in_event_loop
async def test_large_figures_are_scaled_down_and_the_files_keep_their_size(folder):
    code = "Image.new('RGBA', (9000, 900)).save('a.png'); Image.new('L', (90, 9000)).save('b.jpg')\n"
    async with connect(root=folder) as client:
        text, sizes = await figures_of(client, code + "noise(50).save('c.png'); noise(60).save('d.jpg')")
        assert sizes == [("PNG", 2000, 200), ("JPEG", 20, 2000), ("PNG", 50, 50), ("JPEG", 60, 60)]
        assert re.findall(r"(\S+) is attached scaled down", text) == ["a.png", "b.jpg"]
        assert anvil("apply", run_id(text), "--yes").returncode == 0
        assert int.from_bytes((folder / "a.png").read_bytes()[16:20], "big") == 9000
        text, sizes = await figures_of(client, "for name in 'abcde': noise(1200).save(name + '.png')")
        assert len(sizes) == 4 and all(width == height >= 300 for _, width, height in sizes)
        assert "figures not attached after the first 4: 1" in text


@in_event_loop
async def test_the_result_says_why_a_figure_is_not_attached(folder):
    code = "noise(2400).save('a.png'); noise(99).save('b.png'); os.truncate('b.png', 999); noise(9).save('c.png')"
    async with connect() as client:
        text, sizes = await figures_of(client, code)
    assert sizes == [("PNG", 9, 9)]
    assert "a.png is not attached: it is larger than 15 MB" in text and "b.png is not attached: it is damaged" in text
    async with connect("--profile", "strict") as client:
        text = await call(client, "run_python", code=r"open('artifacts/a.jpg', 'wb').write(b'\xff\xd8\xff')")
    assert "artifacts/a.jpg is not attached: Pillow could not scale it down" in text


def connect_as_codex(directory, home, *args, socket=True, wrapper=()):
    """Starts the server as Codex does: in the project's directory, with no roots and no XDG variables."""
    environment = {"HOME": str(home)} | ({"ANVIL_SOCKET": os.environ["ANVIL_SOCKET"]} if socket else {})
    command, *args = *wrapper, ANVIL, "mcp", *args
    server = StdioServerParameters(command=command, args=args, env=environment, cwd=directory)
    return Client(server, read_timeout_seconds=300)


@in_event_loop
async def test_without_roots_each_server_has_its_own_project_but_never_the_home_directory(folder):
    home, other = folder.parent, folder.parent / "other"
    other.mkdir()
    (home / "link").symlink_to(home)
    read = {"code": "pass", "files": [str(folder / "orders.csv")]}
    async with connect_as_codex(folder, home) as client:
        await call(client, "run_python", **read)
    for directory, args in [(other, []), (folder, ["--root", str(other)])]:
        async with connect_as_codex(directory, home, *args) as client:
            assert f"outside the roots: {other}" in await call(client, "run_python", fails=True, **read)
    for directory in [home, home.parent, "/"]:
        async with connect_as_codex(directory, home / "link") as client:
            assert "no file can be read" in await call(client, "run_python", fails=True, **read)


@in_event_loop
async def test_a_shell_with_another_store_is_told_how_to_find_the_run(folder):
    async with connect_as_codex(folder, folder.parent) as client:
        ran = run_id(await call(client, "run_python", code=CLEAN_CODE, files=["orders.csv"]))
        command, variable = re.findall("`(.+?)`", await call(client, "apply_changes", fails=True, run_id=ran))
    subprocess.run(f"{variable} {command.replace('anvil', shlex.quote(ANVIL), 1)} --yes", shell=True, check=True)
    assert (folder / "orders.csv").read_text() == CLEANED_ORDERS


@pytest.fixture
def login(folder):
    """A new user's home, and a directory that stands in for /run/user. They are in /tmp, to keep socket paths short."""
    if sys.platform != "linux" or subprocess.run(["unshare", "--mount", "true"]).returncode != 0:
        pytest.skip("a private /run/user needs a mount namespace")
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as run_user:
        config = Path(home, ".config/anvil")
        (config / "profiles").mkdir(parents=True)
        (config / "config.toml").write_text(f"python = {json.dumps(sys.executable)}")
        (config / "profiles/default.toml").write_text("preload = []")
        Path(run_user, str(os.getuid())).mkdir(mode=0o700)
        yield Path(home), Path(run_user)
        for socket in [*Path(home).rglob("anvil.sock"), *Path(run_user).rglob("anvil.sock")]:
            anvil("--socket", socket, "stop")


@pytest.mark.parametrize(("is_shell_first", "has_variable"), [(True, True), (False, True), (True, False)])
@in_event_loop
async def test_a_server_without_xdg_variables_shares_the_shells_daemon_and_store(
    folder, login, is_shell_first, has_variable
):
    home, run_user = login
    wrapper = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /run/user && exec "$@"', str(run_user)]
    variables = {"HOME": str(home), "PATH": os.environ["PATH"]}
    variables |= {"XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}"} if has_variable else {}

    def in_shell(*args):
        subprocess.run([*wrapper, ANVIL, *args], env=variables, check=True, timeout=DEADLINE_SECONDS)

    if is_shell_first:
        in_shell("status")
    async with connect_as_codex(folder, home, socket=False, wrapper=wrapper) as client:
        ran = run_id(await call(client, "run_python", code=CLEAN_CODE, files=["orders.csv"]))
    in_shell("status")
    in_shell("apply", ran, "--yes")
    assert (folder / "orders.csv").read_text() == CLEANED_ORDERS
    expected = run_user / f"{os.getuid()}/anvil/anvil.sock" if has_variable else home / ".local/state/anvil/anvil.sock"
    assert [*home.rglob("anvil.sock"), *run_user.rglob("anvil.sock")] == [expected]
