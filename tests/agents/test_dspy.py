"""`AnvilInterpreterFactory` under DSPy's modules that run code."""

import asyncio
import sys
import tempfile

import dspy
import pydantic
import pytest
from conftest import RAISE_PRICES, anvil, changes, example
from dspy.primitives.code_interpreter import CodeExecutionError, CodeInterpreterError, FinalOutput
from dspy.utils.dummies import DummyLM

from anvil_sandbox.dspy import AnvilInterpreterFactory


def scripted(*steps):
    """A model that gives each reply in turn. A string is a step's code."""
    return DummyLM([{"plan": "Go on.", "code": step} if isinstance(step, str) else step for step in steps])


def outputs(prediction):
    return [step["output"] for step in prediction.trajectory]


def test_the_example_ends_as_a_run(project, capsys):
    model = scripted(
        "from pathlib import Path\nnotes = Path('docs/notes.txt')\nprint(task, notes.read_text())",
        RAISE_PRICES,
        "notes.write_text(notes.read_text().replace('March', 'April'))\nSUBMIT('Raised.')\nnotes.unlink()",
    )
    example("with_dspy")(model)
    printed = capsys.readouterr().out
    assert printed.startswith("Raised.\n") and "by 5%. Prices are from March." in str(model.history[-1]["messages"])
    project.review_apply_and_undo(printed.split()[-1])


def test_the_model_reads_of_a_refusal_a_timeout_and_a_lost_state(project, private_file):
    factory = AnvilInterpreterFactory(["."], rollback="never", timeout_seconds=5)
    model = scripted(
        "import os, time\nprint('printed')\nopen('new.txt', 'w').write('kept')",
        f"print(open('{private_file}').read())",
        "print('started'); time.sleep(600)",
        "os._exit(1)",
        "SUBMIT(wrong=1)",
        "SUBMIT(answer=task + open('new.txt').read())",
    )
    with dspy.context(lm=model):
        prediction = dspy.RLM("task -> answer", interpreter_factory=factory).deepcopy()(task="is ")
    both, refused, timed_out, lost, wrong, _ = outputs(prediction)
    assert "printed\nvalue: 4" in both
    assert f"blocked: read path '{private_file}'" in refused and "canary" not in refused
    assert "started" in timed_out and "timeout after 5 s" in timed_out
    assert "your variables and imports are gone" in lost
    assert "SUBMIT(answer)" in wrong
    assert prediction.answer == "is kept"
    assert changes(*factory.run_ids) == (["new.txt"], [])


class Order(pydantic.BaseModel):
    units: int


def test_tools_run_on_the_host_with_the_callers_context():
    async def double(units: int) -> Order:
        return Order(units=2 * units)

    model = scripted(
        "from concurrent.futures import ThreadPoolExecutor\n"
        "reply = ThreadPoolExecutor().submit(llm_query, 'Hi.').result()",
        {"reply": "Hello."},
        "SUBMIT(double(order['units'])['units'], reply)",
    )
    factory = AnvilInterpreterFactory()
    signature = dspy.Signature("order: Order -> total: int, reply", custom_types={"Order": Order})
    with dspy.context(lm=model, interpreter_factory=factory):
        prediction = asyncio.run(dspy.RLM(signature, tools=[double]).acall(order=Order(units=21)))
    assert prediction.total == 42 and "Hello." in prediction.reply
    assert factory.run_ids == []


def test_an_interpreter_works_by_itself_until_it_is_shut_down():
    with AnvilInterpreterFactory()() as interpreter:
        interpreter.tools["add"] = lambda a, b: a + b
        assert interpreter.execute("SUBMIT(add(x, b=2))", {"x": 1}) == FinalOutput({"output": 3})
        del interpreter.tools["add"]
        with pytest.raises(CodeExecutionError, match="NameError"):
            interpreter.execute("add(1, 2)")
        with pytest.raises(CodeInterpreterError, match="cannot set the variable 'x'"):
            interpreter.execute("x", {"x": object()})
    with pytest.raises(CodeInterpreterError, match="shut down"):
        interpreter.execute("1")


@pytest.fixture
def jails_with_dspy():
    """Gives the test a daemon of its own, whose jails use this interpreter."""
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_RUNTIME_DIR", home)
        patch.setenv("ANVIL_PYTHON", sys.executable)
        yield
        anvil("stop")


def test_sub_agents_and_flex_work_if_the_jail_has_dspy(jails_with_dspy):
    factory = AnvilInterpreterFactory(skip=["precheck"])
    model = scripted("import dspy\nSUBMIT(dspy.Predict('q -> a')(q=task).a)", {"a": "nested"}, {"answer": "flexed"})
    with dspy.context(lm=model, interpreter_factory=factory):
        assert dspy.RLM("task -> answer")(task="Go.").answer == "nested"
        assert dspy.Flex("task -> answer")(task="Go.").answer == "flexed"


def test_flex_says_what_it_needs():
    with pytest.raises(CodeInterpreterError, match="anvil env add dspy"):
        dspy.Flex("task -> answer", interpreter_factory=AnvilInterpreterFactory())(task="Go.")
