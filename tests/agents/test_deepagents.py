"""`AnvilSandbox` under LangChain's own suite, and under deep agents."""

import asyncio
from importlib.metadata import version

import pytest
from conftest import KILL_INTERPRETER, NOTES, RAISE_PRICES_COMMAND, changes, example
from deepagents import create_deep_agent
from deepagents.backends import CompositeBackend
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_tests.integration_tests import SandboxIntegrationTests

from anvil_sandbox.deepagents import AnvilSandbox

NOTES_PATH = "/anvil/work/docs/notes.txt"

# These tests expect what `BaseSandbox` did in deepagents 0.6. To pass them, a sandbox would have to break the present
# `BackendProtocol`, and deepagents' permission rules, which match only absolute paths.
OUTDATED_TESTS = {
    "test_glob": "glob returns absolute paths",
    "test_glob_basic_pattern": "glob returns absolute paths",
    "test_glob_hidden_files_explicitly": "glob returns absolute paths",
    "test_glob_with_character_class": "glob returns absolute paths",
    "test_glob_with_question_mark": "glob returns absolute paths",
    "test_glob_with_directories": "glob returns only files",
    "test_write_existing_file_fails": "write replaces a file",
}


@pytest.mark.asyncio
class TestStandard(SandboxIntegrationTests):
    @pytest.fixture(autouse=True)
    def expect_outdated_tests_to_fail(self, request):
        if (reason := OUTDATED_TESTS.get(request.node.name)) and not version("deepagents").startswith("0.6."):
            request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))

    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls):
        with AnvilSandbox() as sandbox:
            yield sandbox


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, *_, **__):
        return self


def scripted(*calls):
    replies = [
        AIMessage("", tool_calls=[{"name": name, "args": args, "id": f"call{number}"}])
        for number, (name, args) in enumerate(calls)
    ]
    return ScriptedModel(messages=iter([*replies, AIMessage("Done.")]))


def command(line, **arguments):
    return "execute", {"command": line, **arguments}


@pytest.fixture(params=["invoke", "ainvoke"])
def run_agent(request):
    """Runs an agent that makes the given tool calls, and returns the results that its model read."""

    def run(sandbox, *calls):
        agent, task = create_deep_agent(scripted(*calls), backend=sandbox), {"messages": "Go."}
        state = agent.invoke(task) if request.param == "invoke" else asyncio.run(agent.ainvoke(task))
        return [message.text for message in state["messages"] if isinstance(message, ToolMessage)]

    return run


def test_the_example_ends_as_a_run(project, capsys):
    model = scripted(
        ("read_file", {"file_path": NOTES_PATH}),
        command(RAISE_PRICES_COMMAND),
        ("edit_file", {"file_path": NOTES_PATH, "old_string": "March", "new_string": "April"}),
    )
    example("with_deepagents")(model)
    project.review_apply_and_undo(capsys.readouterr().out.split()[-1])


def test_the_model_reads_of_a_refusal_a_timeout_and_a_lost_state(project, private_file, run_agent):
    with AnvilSandbox(["."], rollback="never") as sandbox:
        refused, not_written, timed_out, lost, after = run_agent(
            sandbox,
            command(f"cat {private_file}; echo kept > new.txt"),
            ("write_file", {"file_path": "/reports/a.txt", "content": "a"}),
            command("echo started; sleep 600", timeout=1),
            command(KILL_INTERPRETER),
            command("cat new.txt"),
        )
    assert f"blocked: read path '{private_file}'" in refused and "canary" not in refused
    assert "blocked: write path '/reports'" in not_written and "working directory is /anvil/work" in not_written
    assert "started" in timed_out and "timeout after 1 s" in timed_out
    assert "the jail was restarted" in lost
    assert "kept" in after
    assert changes(*sandbox.run_ids) == (["new.txt"], [])


def test_a_notice_does_not_break_a_file_tool_and_comes_with_the_next_command(project, run_agent):
    (project.path / ".env").write_text("KEY=1")
    with AnvilSandbox(["."]) as sandbox:
        read, found, first, second = run_agent(
            sandbox,
            ("read_file", {"file_path": NOTES_PATH}),
            ("glob", {"pattern": "**/*.txt"}),
            command("true"),
            command("true"),
        )
    assert NOTES.strip() in read and NOTES_PATH in found
    assert ".env" in first and ".env" not in second


def test_the_model_can_replace_a_file_and_learns_where_the_files_are(project, run_agent):
    with AnvilSandbox(["."]) as sandbox:
        root, _, read = run_agent(
            sandbox,
            ("ls", {"path": "/"}),
            ("write_file", {"file_path": NOTES_PATH, "content": "Replaced."}),
            ("read_file", {"file_path": NOTES_PATH}),
        )
    assert "/anvil/work" in root and "Replaced." in read


def test_long_output_is_moved_to_a_file_that_the_model_can_read(run_agent):
    path = "/tmp/large_tool_results/call0"
    with AnvilSandbox() as sandbox:
        long, end = run_agent(sandbox, command("seq 1000000"), command(f"tail {path}"))
    assert len(long) < 10_000 and path in long
    assert "1000000\nanvil: " in end and "bytes from the middle of the output were left out" in end
    assert sandbox.run_ids == []


def test_a_composite_backend_moves_deep_agents_own_files_to_tmp(run_agent):
    with AnvilSandbox() as sandbox:
        backend = CompositeBackend(sandbox, {}, artifacts_root="/tmp")
        _, listed = run_agent(backend, command("seq 100000"), command("ls /tmp/large_tool_results"))
    assert "call0" in listed


def test_a_search_with_too_many_matches_says_that_it_was_cut():
    with AnvilSandbox({"a.txt": "match\n" * 100_000}) as sandbox:
        result = sandbox.grep("match")
    assert result.truncated and 0 < len(result.matches) < 100_000
