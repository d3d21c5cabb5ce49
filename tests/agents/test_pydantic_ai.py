"""`AnvilWorkspace` under Pydantic AI's own suite, and under agents with the harness's tools."""

import asyncio
import json

import pytest
from conftest import KILL_INTERPRETER, RAISE_PRICES_COMMAND, changes, example
from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.workspaces import Workspace, WorkspaceOutputLimitError, WorkspaceUnavailableError
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite
from pydantic_ai_harness import Coder, FileSystem, Shell

from anvil_sandbox.pydantic_ai import AnvilWorkspace


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def workspace():
    with AnvilWorkspace() as workspace:
        yield workspace


class TestConformance(WorkspaceBackendSuite):
    @pytest.fixture
    def backend(self, workspace):
        return workspace.backend()

    @pytest.fixture
    def fresh_backend(self, workspace):
        return workspace.backend

    @pytest.fixture
    def attach_backend(self, workspace):
        return workspace.backend

    @pytest.fixture
    def destroy_environment(self, workspace):
        return lambda backend: workspace.destroy(backend.ref)


def scripted(*calls):
    """Returns a model that makes each tool call in turn, and the list of the results that it reads."""
    remaining, results = list(calls), []

    def reply(messages, _):
        results.extend(str(part.content) for part in messages[-1].parts if hasattr(part, "tool_name"))
        return ModelResponse([ToolCallPart(*remaining.pop(0)) if remaining else TextPart("Done.")])

    async def stream(messages, info):
        (part,) = reply(messages, info).parts
        yield {0: DeltaToolCall(part.tool_name, json.dumps(part.args))} if isinstance(part, ToolCallPart) else "Done."

    return FunctionModel(reply, stream_function=stream), results


def command(line, **arguments):
    return "run_command", {"command": line, **arguments}


def run_agent(workspace, *calls, **options):
    model, results = scripted(*calls)
    run = Agent(model, capabilities=[workspace, Shell(), FileSystem()]).run_sync("Go.", **options)
    return run, results


def test_the_example_ends_as_a_run(project, capsys):
    model, results = scripted(
        ("read_file", {"path": "docs/notes.txt"}),
        command(RAISE_PRICES_COMMAND),
        ("edit_file", {"path": "docs/notes.txt", "old_text": "March", "new_text": "April"}),
    )
    example("with_pydantic_ai")(model)
    assert "Prices are from March." in results[0]
    project.review_apply_and_undo(capsys.readouterr().out.split()[-1])


def test_the_model_reads_of_a_refusal_a_timeout_and_a_lost_state(project, private_file):
    with AnvilWorkspace(["."], rollback="never") as workspace:
        _, (refused, timed_out, lost, after) = run_agent(
            workspace,
            command(f"cat {private_file}; echo kept > new.txt"),
            command("echo started; sleep 600", timeout_seconds=1),
            command(KILL_INTERPRETER),
            command("cat new.txt"),
        )
    assert f"blocked: read path '{private_file}'" in refused and "canary" not in refused
    assert "started" in timed_out and "timeout after 1 s" in timed_out
    assert "the jail was restarted" in lost
    assert "kept" in after
    assert changes(*workspace.run_ids) == (["new.txt"], [])


def test_the_coder_reads_of_a_refusal_and_its_logs_are_not_stored(project, private_file):
    with AnvilWorkspace(["."]) as workspace:
        reader, results = scripted(("shell", {"command": f"cat {private_file}"}))
        writer, _ = scripted(("shell", {"command": "echo a > a.txt"}))
        for model in (reader, writer):
            Agent(model, capabilities=[workspace, Coder()]).run_sync("Go.")
    assert f"blocked: read path '{private_file}'" in results[0]
    assert [changes(run_id) for run_id in workspace.run_ids] == [(["a.txt"], [])]


def test_a_conversation_keeps_its_jail_and_another_gets_its_own(project):
    with AnvilWorkspace(["."]) as workspace:
        first, _ = run_agent(workspace, command("echo mine > a.txt"))
        _, (continued,) = run_agent(workspace, command("cat a.txt"), message_history=first.all_messages())
        _, (other,) = run_agent(workspace, command("cat a.txt"))
    assert "mine" in continued and "No such file" in other
    assert changes(*workspace.run_ids) == (["a.txt"], [])
    with pytest.raises(WorkspaceUnavailableError):
        asyncio.run(workspace.backend(first.workspace.ref).working_dir())


@pytest.mark.anyio
async def test_long_output_raises_with_its_start_and_end(workspace):
    with pytest.raises(WorkspaceOutputLimitError, match="left out") as raised:
        await Workspace(workspace.backend()).run(["seq", "1000000"])
    assert raised.value.stdout.startswith("1\n2\n") and raised.value.stdout.endswith("\n1000000\n")
