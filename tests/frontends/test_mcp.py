"""`anvil mcp`, driven through the official MCP client."""

import asyncio
import base64
import functools
import os
import random
import re
from pathlib import Path

from conftest import ANVIL, CLEAN_CODE, CLEANED_ORDERS, ORDERS, anvil
from mcp import Client, StdioServerParameters, types


def in_event_loop(test):
    """Lets pytest run an async test without a plugin."""
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


def connect(*args, root=None, **callbacks):
    """Returns a client of `anvil mcp ARGS`. If `root` is given, the client offers it as its only MCP root."""

    async def list_roots(_):
        return types.ListRootsResult(roots=[types.Root(uri=root.as_uri())])

    server = StdioServerParameters(command=ANVIL, args=["mcp", *args], env=dict(os.environ), cwd="/")
    return Client(server, list_roots_callback=root and list_roots, read_timeout_seconds=300, **callbacks)


async def call(client, tool, fails=False, **arguments):
    """Calls a tool, asserts that it fails or succeeds as expected, and returns its text."""
    result = await client.call_tool(tool, arguments)
    assert bool(result.is_error) == fails, result
    return result.content[0].text


def run_id(text):
    return re.search(r"^run_id: (.+)$", text, re.MULTILINE)[1]


@in_event_loop
async def test_a_file_is_replaced_only_once_the_person_has_seen_the_diff_and_agreed(folder):
    questions = []
    answers = [("decline", None), ("accept", {"replace": False}), ("accept", {"replace": True})]

    async def answer_as_user(_, question):
        questions.append(question.message)
        action, content = answers.pop(0)
        return types.ElicitResult(action=action, content=content)

    async with connect(root=folder, elicitation_callback=answer_as_user) as client:
        names = {tool.name for tool in (await client.list_tools()).tools}
        of_sessions = {"checkpoint_session", "restore_session", "close_session"}
        assert names == {"run_python", "check_python", "show_diff", "apply_changes", *of_sessions}
        ran = await call(client, "run_python", code=CLEAN_CODE, files=["orders.csv"])
        assert "1 row removed" in ran and "row 3" in await call(client, "show_diff", run_id=run_id(ran))
        for _ in range(2):
            assert "did not approve" in await call(
                client, "apply_changes", fails=True, run_id=run_id(ran), replace=True
            )
            assert (folder / "orders.csv").read_text() == ORDERS
        assert "replaced" in await call(client, "apply_changes", run_id=run_id(ran))
    assert (folder / "orders.csv").read_text() == CLEANED_ORDERS
    assert "row 3" in questions[2] and str(folder / "orders.csv") in questions[2]


@in_event_loop
async def test_a_client_that_cannot_ask_leaves_approval_to_the_terminal(folder):
    async with connect("--root", str(folder)) as client:
        ran = run_id(await call(client, "run_python", code=CLEAN_CODE, files=[str(folder / "orders.csv")]))
        assert f"anvil apply {ran}" in await call(client, "apply_changes", fails=True, run_id=ran)
    assert (folder / "orders.csv").read_text() == ORDERS
    assert anvil("apply", ran, "--yes").returncode == 0 and (folder / "orders.csv").read_text() == CLEANED_ORDERS


@in_event_loop
async def test_files_outside_the_roots_and_other_clients_runs_cannot_be_read(folder):
    secret = folder.parent / "my work too" / "secret"
    secret.parent.mkdir()
    secret.write_text("canary-content")
    (folder / "link").symlink_to(secret)
    (folder / "clean.py").write_text(CLEAN_CODE)
    anvil("run", "clean.py", "orders.csv")
    foreign_run_id = anvil("runs").stdout.split()[0]
    async with connect(root=folder) as client:
        for path in [str(secret), "../my work too/secret", "link", "..", "../missing"]:
            assert "outside the roots" in await call(client, "run_python", fails=True, code="pass", files=[path])
        listed = await call(client, "run_python", code="import os; print(sorted(os.listdir()))", files=["."])
        assert "['clean.py', 'orders.csv']" in listed
        for other in [foreign_run_id, "last"]:
            assert "not a run_id" in await call(client, "show_diff", fails=True, run_id=other)
    async with connect() as client:
        assert "--root" in await call(client, "run_python", fails=True, code="pass", files=[str(secret)])
    async with connect("--root", str(secret.parent)) as client:
        assert "canary-content" in await call(
            client, "run_python", code="print(open('secret').read())", files=["secret"]
        )


@in_event_loop
async def test_a_session_keeps_its_state_and_its_diff_covers_every_step(folder):
    async with connect(root=folder) as client:
        step = functools.partial(call, client, "run_python", session="a", files=["orders.csv"])
        await step(code=CLEAN_CODE)
        assert "value: 4" in await step(code="len(rows)")
        ran = await step(
            code="text = open('orders.csv').read()\nopen('orders.csv', 'w').write(text.replace('30', '31'))"
        )
        assert "1 cell changed, 1 row removed" in ran and "sum of column" in ran
        assert "No code was received" in await step(fails=True, code=" ")
        assert "new one" in await step(fails=True, code="pass", capabilities=["eval"])
        (folder / "orders.csv").write_text("edited meanwhile")
        assert "edited meanwhile" in await step(code="open('orders.csv').read()")
        await call(client, "close_session", session="a")
        assert "NameError" in await step(fails=True, code="rows")


@in_event_loop
async def test_results_include_hints_and_figures_and_truncate_long_output(folder):
    async with connect() as client:
        checked = await call(client, "check_python", code="x = 1\nimport socket")
        assert "outcome: blocked" in checked and "at line 2" in checked and "hint:" in checked
        assert "refused by the capability" in await call(client, "run_python", code="pass", capabilities=["process"])
        assert "timeout" in await call(client, "run_python", fails=True, code="while True: pass", timeout_seconds=0.2)
        flood = await call(client, "run_python", code="print('x' * 500_000, 'end')")
        assert len(flood) < 9000 and flood.endswith("end")
        code = "import matplotlib.pyplot as plt\nplt.plot([1, 2]); plt.show(); open('false.png', 'w').write('no')"
        _, figure = (await client.call_tool("run_python", {"code": code, "timeout_seconds": 120})).content
        assert figure.mime_type == "image/png" and base64.b64decode(figure.data).startswith(b"\x89PNG")


def always_approve(questions):
    """Returns an elicitation callback that approves every request, and appends its message to `questions`."""

    async def answer_as_user(_, question):
        questions.append(question.message)
        return types.ElicitResult(action="accept", content={"replace": True})

    return answer_as_user


@in_event_loop
async def test_apply_changes_replaces_creates_and_deletes(folder):
    questions = []
    (folder / "old.txt").write_text("old")
    (folder / ".env").write_text("KEY=canary")
    async with connect(root=folder, elicitation_callback=always_approve(questions)) as client:
        step = functools.partial(call, client, "run_python", session="a", files=["."])
        assert "left out: .env" in await step(code=CLEAN_CODE + "\nnew = open('conftest.py', 'w'); new.write('x = 1')")
        ran = await step(code="import os; os.remove('old.txt'); open('.env', 'w').write('KEY=new')")
        assert "canary" not in ran + await call(client, "show_diff", run_id=run_id(ran))
        await call(client, "apply_changes", run_id=run_id(ran))
    assert [line.split()[1] for line in questions[0].splitlines()[:4]] == ["replace", "replace", "create", "delete"]
    assert "x = 1" in questions[0] and "KEY=canary" in questions[0]
    assert {path.name: path.read_text() for path in folder.iterdir()} == {
        "orders.csv": CLEANED_ORDERS,
        "conftest.py": "x = 1",
        ".env": "KEY=new",
    }
    assert anvil("undo", "last").returncode == 0
    assert sorted(path.read_text() for path in folder.iterdir()) == ["KEY=canary", ORDERS, "old"]


@in_event_loop
async def test_what_a_failed_step_wrote_is_applied_only_when_named(folder):
    questions = []
    async with connect(root=folder, elicitation_callback=always_approve(questions)) as client:
        step = functools.partial(call, client, "run_python", session="a", files=["orders.csv"])
        await step(fails=True, code="open('orders.csv', 'w').write('id,city,total'); 1 / 0")
        ran = await step(code="open('note.txt', 'w').write('done')")
        assert "unfinished" in ran + await call(client, "apply_changes", run_id=run_id(ran))
        assert [(folder / name).read_text() for name in ("orders.csv", "note.txt")] == [ORDERS, "done"]
        await call(client, "apply_changes", run_id=run_id(ran), outputs=["orders.csv"], as_written=True)
    assert "! unfinished" in questions[1] and (folder / "orders.csv").read_text() == "id,city,total"


@in_event_loop
async def test_apply_changes_merges_the_groups_that_it_is_given(folder):
    (folder / "t.csv").write_bytes(b"zip;qty;price\r\n007;1;10\r\n008;2;20\r\n")
    code = "import pandas; t = pandas.read_csv('t.csv', sep=';'); t.qty += 1; t.price *= 2; t.to_csv('t.csv')"
    questions = []
    async with connect(root=folder, elicitation_callback=always_approve(questions)) as client:
        ran = await call(client, "run_python", code=code, files=["t.csv"])
        (price,) = re.findall(r'\[(\d+)\] column C "price"', await call(client, "show_diff", run_id=run_id(ran)))
        await call(client, "apply_changes", run_id=run_id(ran), only=[price])
    assert "10 → 20" in questions[0] and "1 → 2" not in questions[0]
    assert (folder / "t.csv").read_bytes() == b"zip;qty;price\r\n007;1;20\r\n008;2;40\r\n"


@in_event_loop
async def test_control_characters_in_names_are_escaped(folder):
    name = "a\x1b[2J\rb\nforged\u202e"
    questions = []
    (folder / f"{name}.csv").write_text(ORDERS)
    code = f"""import openpyxl, pathlib
pathlib.Path({name!r} + '.csv').write_text('id'); pathlib.Path({name!r} + '.txt').write_text('')
pathlib.Path({name!r}).symlink_to('x'); open('book.xlsx').close()
book = openpyxl.Workbook(); book.active.title = 'b\\nforged\\u202e'; book.active['A1'] = 1; book.save('book.xlsx')"""
    (folder / "book.xlsx").write_bytes((Path(__file__).parents[2] / "examples/sales/targets.xlsx").read_bytes())
    async with connect(root=folder, elicitation_callback=always_approve(questions)) as client:
        ran = await call(client, "run_python", code=code, files=["."])
        replies = [await call(client, tool, run_id=run_id(ran)) for tool in ("show_diff", "apply_changes")]
        replies += [await call(client, "run_python", fails=True, code="1 / 0", files=["."])]
        replies += [await call(client, "run_python", fails=True, code="pass", files=[name])]
    for text in [ran, *replies, *questions]:
        assert "forged" in text and not re.search("[\x1b\r\u202e]|\nforged", text), text


@in_event_loop
async def test_a_killed_call_is_rolled_back_and_a_mark_takes_the_diff_back_too(folder):
    async with connect(root=folder) as client:
        step = functools.partial(call, client, "run_python", session="a", files=["orders.csv"])
        assert "no session" in await call(client, "checkpoint_session", fails=True, session="a")
        await step(code=CLEAN_CODE)
        assert await call(client, "checkpoint_session", session="a") == "mark: 1"
        killed = await step(fails=True, code="rows = []; open('orders.csv', 'w'); import os; os.abort()")
        assert "rolled back" in killed and "run_id" not in killed
        assert "created extra.csv" in await step(code="print(len(rows)); rows = []; open('extra.csv', 'w')")
        assert "no mark 2" in await call(client, "restore_session", fails=True, session="a", mark=2)
        restored = run_id(await call(client, "restore_session", session="a", mark=1))
        assert "value: 4" in await step(code="len(rows)")
    assert anvil("apply", restored, "--yes").returncode == 0
    assert (folder / "orders.csv").read_text() == CLEANED_ORDERS and not (folder / "extra.csv").exists()


@in_event_loop
async def test_a_call_takes_input_settings_and_a_seed_and_shows_its_last_value(folder):
    code = "import os, random; input(), os.environ['A'], os.environ['B'], random.random()"
    options = {"stdin": "line", "env": {"A": "model"}, "seed": 1}
    async with connect("--env", "B=user", root=folder) as client:
        for session in (None, "a"):
            ran = await call(client, "run_python", code=code, session=session, roll_back_errors=True, **options)
            assert f"value: ('line', 'model', 'user', {random.Random(1).random()})" in ran
        assert "rolled back" in await call(client, "run_python", fails=True, code="1 / 0", session="a", **options)
        assert "seed is set by" in await call(client, "run_python", fails=True, code="pass", session="a", seed=2)


@in_event_loop
async def test_run_command_is_offered_under_a_profile_with_processes_and_no_tool_chooses_the_profile(folder):
    async def agree(*_):
        return types.ElicitResult(action="accept", content={"replace": True})

    async with connect(root=folder) as client:
        assert "does not allow processes" in await call(client, "run_command", fails=True, command="true")
    async with connect("--profile", "workbench", root=folder, elicitation_callback=agree) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert "run_command" in tools and "no network or process" not in tools["run_python"].description
        assert not any("profile" in tool.input_schema["properties"] for tool in tools.values())
        assert "B 2" in await call(client, "run_command", command="echo $(tr a-z A-Z) $N", stdin="b", env={"N": "2"})
        await call(client, "run_python", code="open('/tmp/pattern', 'w').write('^,,$')", session="s")
        line = "grep -vf /tmp/pattern orders.csv > /tmp/new && cp /tmp/new orders.csv"
        ran = await call(client, "run_command", command=line, files=["orders.csv"], session="s")
        assert "1 row removed" in ran and (folder / "orders.csv").read_text() == ORDERS
        slow = await call(client, "run_command", fails=True, command="sleep 600", timeout_seconds=0.2, session="s")
        assert "timeout" in slow and "^,,$" in await call(client, "run_command", command="cat ~/pattern", session="s")
        await call(client, "apply_changes", run_id=run_id(ran))
        assert (folder / "orders.csv").read_text() == CLEANED_ORDERS
