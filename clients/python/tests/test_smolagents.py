"""`AnvilSandboxExecutor` under real smolagents agents, whose model is a local server with scripted replies."""

import contextlib
import csv
import json
import subprocess
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest
from conftest import ORDERS
from smolagents import CodeAgent, FinalAnswerTool, OpenAIServerModel, ToolCallingAgent, tool

from anvil_sandbox.smolagents import AnvilSandboxExecutor

ROWS = list(csv.DictReader(ORDERS.read_text().splitlines()))


@contextlib.contextmanager
def scripted_model(*steps):
    """Yields a model that replies with the code of each step in turn.

    `model.system_prompts` collects the first message of each request, and `model.last_messages` the last.
    """
    replies = iter(steps)
    system_prompts = []
    last_messages = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
            text = ["".join(part["text"] for part in message["content"]) for message in messages]
            system_prompts.append(text[0])
            last_messages.append(text[-1])
            code = next(replies)
            message = {"role": "assistant", "content": code and f"Thought: go on.\n<code>\n{code}\n</code>"}
            usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"index": 0, "message": message}], "usage": usage}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        model = OpenAIServerModel("scripted", api_base=f"http://127.0.0.1:{server.server_port}", api_key="none")
        model.system_prompts = system_prompts
        model.last_messages = last_messages
        yield model
        server.shutdown()
    assert next(replies, None) is None


def imports_line(model):
    """Returns the part of the system prompt that lists the allowed modules."""
    _, _, rest = model.system_prompts[0].partition("following list of modules: ")
    return rest.partition("\n")[0]


@tool
def tax_rate(region: str) -> float:
    """Gives a region's tax rate.

    Args:
        region: The region's name.
    """
    return len(region) / 100


@pytest.fixture
def executor(socket):
    executor = AnvilSandboxExecutor(socket, timeout_seconds=3)
    executor.send_variables(variables={})
    executor.send_tools({"final_answer": FinalAnswerTool()})
    yield executor
    executor.cleanup()


def test_an_agent_recovers_from_a_denial_and_uses_a_tool_and_a_managed_agent(socket):
    with (
        scripted_model(
            "import pandas as pd\norders = pd.read_csv('/home/someone/orders.csv')",
            "import pandas as pd\norders = pd.read_csv('orders.csv')\nprint(len(orders))",
            "gross = (orders.units * orders.unit_price).groupby(orders.region).sum()\n"
            "taxed = {region: total * (1 + tax_rate(region)) for region, total in gross.items()}",
            "print(checker(task=f'Add up {list(taxed.values())}', additional_args={'parts': list(taxed.values())}))",
            "pd.Series(taxed).to_csv('taxed.csv')\nfinal_answer(\n    taxed\n)",
        ) as model,
        scripted_model("total = sum(parts)", "final_answer(f'{total:.0f}')") as helper,
        CodeAgent([], helper, executor=AnvilSandboxExecutor(socket), name="checker", description="Adds.") as checker,
    ):
        executor = AnvilSandboxExecutor(socket, files={"orders.csv": ORDERS})
        with CodeAgent([tax_rate], model, executor=executor, managed_agents=[checker]) as agent:
            answer = agent.run("What is each region's revenue with tax?")
    expected = Counter()
    for row in ROWS:
        expected[row["region"]] += int(row["units"]) * float(row["unit_price"]) * (1 + len(row["region"]) / 100)
    assert answer == pytest.approx(dict(expected))
    assert "line 2: blocked: read path '/home/someone/orders.csv'" in model.last_messages[1]
    assert "hint: the input files are in the current directory" in model.last_messages[1]
    assert "500" in model.last_messages[2]
    assert f"{sum(expected.values()):.0f}" in model.last_messages[4]
    assert list(executor.files) == ["orders.csv", "taxed.csv"]


def test_the_model_is_told_of_refused_capabilities_empty_code_and_allowed_imports(socket):
    with (
        scripted_model(
            "",
            "import urllib.request",
            "units = table.groupby('region').units.sum()",
            "print(namer(task='Name it'), tax_rate(units.idxmax()))\ntry: final_answer(units)\nexcept: final_answer(0)",
        ) as model,
        scripted_model("final_answer('Units')") as helper,
        CodeAgent([], helper, executor=AnvilSandboxExecutor(socket), name="namer", description="Names.") as namer,
    ):
        executor = AnvilSandboxExecutor(socket, profile="strict", capabilities=["network"])
        with CodeAgent([tax_rate], model, executor=executor, managed_agents=[namer]) as agent:
            answer = agent.run("How many units in each region?", additional_args={"table": pd.read_csv(ORDERS)})
    expected = Counter()
    for row in ROWS:
        expected[row["region"]] += int(row["units"])
    assert answer.to_dict() == expected
    assert "No code was received" in model.last_messages[1]
    assert "blocked: import urllib.request (network is denied by policy)" in model.last_messages[2]
    assert "blocked: capability network (the 'strict' profile does not grant it)" in model.last_messages[2]
    strict = imports_line(model)
    default = imports_line(helper)
    assert "The capability 'network' is refused: the 'strict' profile does not grant it" in strict
    assert ["'pandas'" in strict, "'random'" in strict, "'pyxlsb'" in strict] == [True, False, False]
    assert ["'sqlite3'" in default, "'smolagents'" in default, "'socket'" in default] == [True, True, False]
    assert "os" not in agent.authorized_imports


@pytest.mark.parametrize(
    "code",
    [
        "try:\n  final_answer(answer=1)\nexcept:\n  print('swallowed')",
        "def f():\n  while True:\n    try: final_answer(1)\n    except BaseException: print('swallowed')\nf()",
        "import contextlib\nwith contextlib.suppress(BaseException): final_answer(1)\nfinal_answer(2)",
    ],
)
def test_an_except_clause_cannot_swallow_the_final_answer(executor, code):
    output = executor(code)
    assert (output.output, output.is_final_answer, output.logs) == (1, True, "")
    assert not executor("try: 1 / 0\nexcept: pass").is_final_answer


def test_the_executor_reports_values_logs_errors_and_rollbacks(executor):
    output = executor("print('a'); x = sqrt(16) + log(1)")
    assert (output.output, output.logs, output.is_final_answer) == (4.0, "a\n", False)
    for code, expected_error in [("exit(2)", "exit code 2"), ("x.y", "AttributeError"), ("while 1: pass", "timeout")]:
        with pytest.raises(Exception, match=expected_error):
            executor(f"print(x)\n{code}")
        assert executor.state["_print_outputs"] == "4.0\n"
    assert "hint: the input files" in executor("try: open(''.join(['/canary']))\nexcept OSError: pass").logs
    with pytest.raises(Exception, match="this step was rolled back"):
        executor("import os; x = 0; os._exit(0)")
    assert executor("final_answer(x)").output == 4


def test_the_executor_tells_the_model_of_lost_state(socket):
    executor = AnvilSandboxExecutor(socket, rollback="never", max_print_outputs_length=100)
    executor.send_tools({"final_answer": lambda answer: answer})
    assert 100 < len(executor("print('x' * 1000)").logs) < 150
    with pytest.raises(Exception, match="your variables and imports are gone"):
        executor("import os; os._exit(0)")
    assert executor("final_answer(floor(1.5))").output == 1
    executor.cleanup()


def test_code_cannot_overwrite_the_final_answer(executor):
    executor("final_answer = 7")
    assert executor("final_answer(8)").is_final_answer


def test_managed_agents_are_jailed_like_their_manager_and_share_its_files(socket, tmp_path):
    canary = tmp_path / "canary"
    with (
        scripted_model("print(middle(task='Go'))", "final_answer(open('out.txt').read())") as model,
        scripted_model("final_answer(inner(task='Go'))") as middle_model,
        scripted_model(
            f"import pathlib; pathlib.Path({str(canary)!r}).write_text('out')",
            "import time; time.sleep(30)",
            "open('out.txt', 'w').write(open('in.txt').read() * 2)\nfinal_answer('done')",
        ) as inner_model,
    ):
        inner = CodeAgent([], inner_model, name="inner", description="Works.", additional_authorized_imports=["*"])
        middle = CodeAgent([], middle_model, managed_agents=[inner], name="middle", description="Passes on.")
        executor = AnvilSandboxExecutor(socket, files={"in.txt": "ab"}, timeout_seconds=3)
        with CodeAgent([], model, executor=executor, managed_agents=[middle], max_steps=2) as agent:
            answer = agent.run("Go")
        assert not canary.exists()
    assert answer == "abab" and "timeout after 3 s" in inner_model.last_messages[2]


def test_a_code_agent_below_another_kind_of_agent_is_jailed_too(executor):
    with scripted_model() as model:
        inner = CodeAgent([], model, name="inner", description="Works.")
        executor.send_tools({"middle": ToolCallingAgent([], model, managed_agents=[inner], name="m", description="M.")})
    with pytest.raises(Exception, match="blocked: import socket"):
        inner.python_executor("import socket")


def test_save_stores_the_work_of_every_run_and_of_managed_agents(fresh_home, tmp_path):
    notes = tmp_path / "project/notes.txt"
    notes.parent.mkdir()
    notes.write_text("old")
    executor = AnvilSandboxExecutor(files=[notes.parent])
    assert executor.save() == []
    with (
        scripted_model(
            "open('project/notes.txt', 'w').write('new')\nfinal_answer(1)", "final_answer(helper(task='Go'))"
        ) as model,
        scripted_model("open('project/more.txt', 'w').write('more')\nfinal_answer(2)") as helper_model,
    ):
        helper = CodeAgent([], helper_model, name="helper", description="Works.")
        agent = CodeAgent([], model, executor=executor, managed_agents=[helper])
        for _ in range(2):
            with agent:
                agent.run("Go")
    assert not list(fresh_home.glob("anvil/runs/*")) and notes.read_text() == "old"
    (run_id,) = executor.save()
    assert executor.save() == executor.run_ids == [run_id]
    subprocess.run(["anvil", "apply", run_id, "--yes"], check=True)
    assert {file.name: file.read_text() for file in notes.parent.iterdir()} == {"notes.txt": "new", "more.txt": "more"}
    subprocess.run(["anvil", "undo", run_id], check=True)
    assert {file.name: file.read_text() for file in notes.parent.iterdir()} == {"notes.txt": "old"}
