"""`AnvilCodeExecutor` under Google ADK's runner."""

import pytest
from conftest import RAISE_PRICES, changes, example
from google.adk import Agent, Runner
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.adk.sessions import InMemorySessionService
from google.genai import types

from anvil_sandbox.google_adk import AnvilCodeExecutor


class ScriptedModel(BaseLlm):
    """Replies with each step's code in turn. `last_messages` collects what it reads before each reply."""

    model: str = "scripted"
    steps: list[str] = []  # noqa: RUF012 (pydantic copies a default)
    last_messages: list[str] = []  # noqa: RUF012

    async def generate_content_async(self, llm_request, stream=False):
        self.last_messages.append("".join(part.text or "" for part in llm_request.contents[-1].parts))
        text = f"```python\n{self.steps.pop(0)}\n```" if self.steps else "Done."
        yield LlmResponse(content=types.ModelContent(text))


def runner_for(executor):
    return InMemoryRunner(Agent(name="agent", model=ScriptedModel(), code_executor=executor))


async def ask(runner, *steps, user="ann", parts=()):
    """Has the agent run `steps` in the user's session, and returns what the model read after each."""
    runner.auto_create_session = True
    model = runner.agent.model
    model.steps = list(steps)
    message = types.UserContent([types.Part(text="Go."), *parts])
    async for _ in runner.run_async(user_id=user, session_id="chat", new_message=message):
        pass
    assert model.steps == []
    return model.last_messages[-len(steps) :]


def test_the_example_ends_as_a_run(project, capsys):
    model = ScriptedModel(
        steps=[
            "from pathlib import Path\nnotes = Path('docs/notes.txt')\nnotes.read_text()",
            RAISE_PRICES,
            "notes.write_text(notes.read_text().replace('March', 'April'))",
        ]
    )
    example("with_google_adk")(model)
    assert "Prices are from March." in model.last_messages[1]
    project.review_apply_and_undo(capsys.readouterr().out.split()[-1])


@pytest.mark.asyncio
async def test_the_model_reads_of_a_refusal_a_timeout_and_a_lost_state(project, private_file):
    with AnvilCodeExecutor(["."], rollback="never", timeout_seconds=5, error_retry_attempts=9) as executor:
        warned, refused, timed_out, lost, after = await ask(
            runner_for(executor),
            "import os, sys, time\nopen('new.txt', 'w').write('kept')\nprint('out'); print('err', file=sys.stderr)",
            f"print(open('{private_file}').read())",
            "print('started'); time.sleep(600)",
            "os._exit(1)",
            "print(open('new.txt').read(), 'os' in dir())",
        )
    assert "out" in warned and "err" in warned
    assert f"blocked: read path '{private_file}'" in refused and "canary" not in refused
    assert "started" in timed_out and "timeout after 5 s" in timed_out
    assert "your variables and imports are gone" in lost
    assert "kept False" in after
    assert changes(*executor.run_ids) == (["new.txt"], [])


@pytest.mark.asyncio
async def test_users_with_the_same_session_id_share_nothing():
    with AnvilCodeExecutor() as executor:
        runner = runner_for(executor)
        await ask(runner, "secret = open('ann.txt', 'w').write('a')")
        look = "import os; print('secret' in dir(), os.listdir())"
        assert "False []" in (await ask(runner, look, user="bob"))[0]
        assert "True ['ann.txt']" in (await ask(runner, look))[0]

        session = await runner.session_service.get_session(app_name=runner.app_name, user_id="ann", session_id="chat")
        executor.close_session(session)
        assert changes(*executor.run_ids) == (["ann.txt"], [])
        assert "False []" in (await ask(runner, look))[0]


@pytest.mark.asyncio
async def test_an_attached_file_is_sent_once_and_outputs_become_artifacts():
    with AnvilCodeExecutor(optimize_data_file=True) as executor:
        runner = runner_for(executor)
        _, read, unsafe = await ask(
            runner,
            "print(3, file=open('data_1_2.csv', 'a'))",
            "import pandas; print('sum', pandas.read_csv('data_1_2.csv').n.sum())",
            "for name in ('user:profile', '..\\\\up', 'metadata.json'): open(name, 'w').close()",
            parts=[types.Part.from_bytes(data=b"n\n1\n2\n", mime_type="text/csv")],
        )
    assert "sum 6" in read and "3 of the files did not become artifacts" in unsafe
    scope = {"app_name": runner.app_name, "user_id": "ann", "session_id": "chat"}
    assert await runner.artifact_service.list_artifact_keys(**scope) == ["data_1_2.csv"]
    artifact = (await runner.artifact_service.load_artifact(filename="data_1_2.csv", **scope)).inline_data
    assert (artifact.data, artifact.mime_type) == (b"n\n1\n2\n3\n", "text/csv")


@pytest.mark.asyncio
async def test_code_can_write_files_without_an_artifact_service():
    with AnvilCodeExecutor() as executor:
        agent = Agent(name="agent", model=ScriptedModel(), code_executor=executor)
        await ask(Runner(agent=agent, app_name="app", session_service=InMemorySessionService()), "open('a', 'w')")
    assert changes(*executor.run_ids) == (["a"], [])
