"""`AnvilSandboxClient` under the OpenAI Agents SDK's runner."""

import io
import json
import tarfile
from pathlib import Path

import pytest
from agents import RunConfig, Runner, RunState, function_tool
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.entries import File
from agents.sandbox.errors import InvalidManifestPathError, WorkspaceArchiveWriteError, WorkspaceReadNotFoundError
from agents.sandbox.manifest import Environment
from agents.sandbox.snapshot import LocalSnapshotSpec
from agents.testing import ScriptedModel, assistant_message, function_call
from conftest import KILL_INTERPRETER, RAISE_PRICES_COMMAND, changes, example
from openai.types.responses import ResponseCustomToolCall

from anvil_sandbox import BadInputError
from anvil_sandbox.openai_agents import AnvilSandboxClient

PATCH = """*** Begin Patch
*** Update File: docs/notes.txt
@@
-Prices are from March.
+Prices are from April.
*** End Patch
"""


def command(line, **arguments):
    return function_call("exec_command", {"cmd": line, "yield_time_ms": 300_000, **arguments}, call_id=str(hash(line)))


def scripted(*calls):
    return ScriptedModel([[item] for item in (*calls, assistant_message("Done."))])


def results_read_by(model):
    return [item["output"] for item in model.last_call.input if item.get("type", "").endswith("_output")]


def test_the_example_ends_as_a_run(project, capsys):
    patch = ResponseCustomToolCall(type="custom_tool_call", name="apply_patch", input=PATCH, call_id="patch")
    model = scripted(command("cat docs/notes.txt"), command(RAISE_PRICES_COMMAND), patch)
    example("with_openai_agents")(model)
    assert "Prices are from March." in results_read_by(model)[0]
    project.review_apply_and_undo(capsys.readouterr().out.split()[-1])


def test_the_model_reads_of_a_refusal_a_timeout_and_a_lost_state(project, private_file):
    client = AnvilSandboxClient(["."], rollback="never")
    model = scripted(
        command(f"cat {private_file}; echo kept > new.txt"),
        command("echo started; sleep 600", yield_time_ms=0),
        command("true", yield_time_ms=10**9),
        command(KILL_INTERPRETER),
        command("cat new.txt"),
    )
    config = RunConfig(sandbox=SandboxRunConfig(client=client))
    Runner.run_sync(SandboxAgent(name="agent", model=model), "Go.", run_config=config)
    refused, timed_out, too_long, lost, after = results_read_by(model)
    assert f"blocked: read path '{private_file}'" in refused and "canary" not in refused
    assert "started" in timed_out and "timeout after 1 s" in timed_out and "code 124" in timed_out
    assert "above the profile's maximum" in too_long
    assert "the jail was restarted" in lost
    assert "kept" in after
    assert changes(*client.run_ids) == (["new.txt"], [])


@pytest.mark.asyncio
async def test_a_run_that_waits_for_approval_resumes_with_its_work(project):
    client = AnvilSandboxClient(["."])

    @function_tool(needs_approval=True)
    def publish() -> str:
        return "published"

    model = scripted(command("echo 1 > a.txt"), function_call("publish", {}, call_id="p"), command("cp a.txt b.txt"))
    agent = SandboxAgent(name="agent", model=model, tools=[publish], default_manifest=Manifest())
    config = RunConfig(sandbox=SandboxRunConfig(client=client))
    paused = await Runner.run(agent, "Go.", run_config=config)
    state = await RunState.from_string(agent, paused.to_state().to_string())
    state.approve(*state.get_interruptions())
    await Runner.run(agent, state, run_config=config)
    assert [changes(run_id)[0] for run_id in client.run_ids] == [["a.txt"], ["a.txt", "b.txt"]]


@pytest.mark.asyncio
async def test_resuming_from_a_snapshot_does_not_undo_what_the_user_changed_since(project, tmp_path):
    (project.path / "old.txt").write_text("old")
    first = AnvilSandboxClient(["."])
    async with await first.create(snapshot=LocalSnapshotSpec(base_path=tmp_path)) as session:
        await session.exec("echo agent > agent.txt; ln agent.txt hard.txt; ln -s /usr/bin/env link; rm prices.xlsx")
    saved = json.dumps(first.serialize_session_state(session.state))
    (project.path / "docs/notes.txt").write_text("changed")
    (project.path / "user.txt").write_text("user")
    (project.path / "old.txt").unlink()

    second = AnvilSandboxClient(["."])
    async with await second.resume(second.deserialize_session_state(json.loads(saved))) as session:
        assert (await session.exec("cat agent.txt docs/notes.txt user.txt")).stdout == b"agent\nchangeduser"
    assert changes(*second.run_ids) == (["agent.txt", "hard.txt"], ["prices.xlsx"])


@pytest.mark.asyncio
async def test_resuming_an_open_session_continues_in_its_jail(tmp_path):
    client = AnvilSandboxClient()
    async with await client.create(snapshot=LocalSnapshotSpec(base_path=tmp_path)) as session:
        await session.stop()
        await session.exec("echo later > a.txt")
        async with await client.resume(session.state) as resumed:
            assert (await resumed.read(Path("a.txt"))).read() == b"later\n"
    assert changes(*client.run_ids) == (["a.txt"], [])


@pytest.mark.asyncio
async def test_a_snapshot_with_an_escaping_name_is_refused_and_stores_no_run(project, tmp_path):
    client = AnvilSandboxClient(["."])
    async with await client.create(snapshot=LocalSnapshotSpec(base_path=tmp_path)) as session:
        pass
    with tarfile.open(*tmp_path.glob("*.tar"), "w") as archive:
        archive.addfile(tarfile.TarInfo("../escaped.txt"))
    resumed = await client.resume(session.state)
    with pytest.raises(WorkspaceArchiveWriteError, match="escaped"):
        await resumed.start()
    await client.delete(resumed)
    assert client.run_ids == []


@pytest.mark.asyncio
async def test_a_manifest_gives_files_and_variables():
    manifest = Manifest(entries={"a/b.txt": File(content=b"text")}, environment=Environment(value={"NAME": "value"}))
    client = AnvilSandboxClient()
    async with await client.create(manifest=manifest) as session:
        assert (await session.exec('cat a/b.txt; echo " $NAME"')).stdout == b"text value\n"
        await session.write(Path("c.bin"), io.BytesIO(bytes(range(256))))
        assert (await session.read(Path("c.bin"))).read() == bytes(range(256))
        with pytest.raises(WorkspaceReadNotFoundError):
            await session.read(Path("missing"))
        with pytest.raises(InvalidManifestPathError):
            await session.read(Path("../outside"))
        with pytest.raises(BadInputError, match="only one user"):
            await session.exec("id", user="root")
    assert not await session.running()
    with pytest.raises(BadInputError, match="/anvil/work"):
        await client.create(manifest=Manifest(root="/srv"))
