"""Times steps in a session beside smolagents' LocalPythonExecutor. `cargo bench` runs it, with a daemon's socket."""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import grpc
import pandas as pd
from smolagents import FinalAnswerTool, LocalPythonExecutor

from anvil_sandbox import Client
from anvil_sandbox.smolagents import AnvilSandboxExecutor

ORDERS = Path(__file__).parents[2] / "examples/sales/orders.csv"
PANDAS = """import io, pandas as pd
orders = pd.read_csv(io.StringIO(text))
orders['revenue'] = orders['units'] * orders['unit_price']
summary = orders.groupby('region')['revenue'].agg(['sum', 'mean', 'count']).round(2)
print(summary)"""
LOOP = "total = 0\nfor n in range(20000):\n    total += n * n % 7\nprint(total)"
CALLS = 100


def medians_ms(rounds: int, *jobs: Callable[[], object]) -> list[float]:
    """The jobs take turns, so that the machine's moods fall on all alike."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds):
        for job, taken in zip(jobs, times, strict=True):
            started = time.perf_counter()
            job()
            taken.append((time.perf_counter() - started) * 1000)
    return [statistics.median(taken) for taken in times]


def report(name: str, other_ms: float, anvil_ms: float, most: float) -> bool:
    print(f"{name:<44}{other_ms:9.3f} ms{anvil_ms:9.3f} ms{anvil_ms / other_ms:8.3f} (at most {most})")
    return anvil_ms / other_ms <= most


def main(socket: str) -> bool:
    local, jailed = LocalPythonExecutor(["*"]), AnvilSandboxExecutor(socket)
    for executor in (local, jailed):
        executor.send_variables({"text": ORDERS.read_text()})
        executor.send_tools({"final_answer": FinalAnswerTool()})

    def beside_local(name: str, code: str, rounds: int, most: float) -> bool:
        assert local(code).logs == jailed(code).logs
        other_ms, anvil_ms = medians_ms(rounds, lambda: local(code), lambda: jailed(code))
        return report(f"{name}, beside LocalPythonExecutor", other_ms, anvil_ms, most)

    print(f"{f'medians, with pandas {pd.__version__}':<44}{'other':>12}{'anvil':>12}{'ratio':>8}")
    met = [beside_local("pandas step", PANDAS, 100, 0.5), beside_local("Python loop", LOOP, 15, 0.05)]
    empty_call = grpc.insecure_channel(f"unix://{socket}").unary_unary("/grpc.health.v1.Health/Check")
    with Client(socket).session(tools={"tool": lambda: None}) as session:
        assert session.run("tool()").ok
        call_ms, step_ms = medians_ms(3000, lambda: empty_call(b""), lambda: session.run("pass"))
        met.append(report("empty step, beside an empty gRPC call", call_ms, step_ms, 2))
        calls = f"for _ in range({CALLS}): tool()"
        calls_ms, tools_ms = medians_ms(30, lambda: [empty_call(b"") for _ in range(CALLS)], lambda: session.run(calls))
        met.append(report("tool call, beside an empty gRPC call", calls_ms / CALLS, tools_ms / CALLS, 2))
    return all(met)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1]))
