"""Compares session steps with smolagents' LocalPythonExecutor and with an empty gRPC call.

usage: benchmark.py SOCKET

`cargo bench` starts a daemon and runs this. The exit code is 1 if any ratio is above its target.
"""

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
PANDAS_CODE = """import io, pandas as pd
orders = pd.read_csv(io.StringIO(text))
orders['revenue'] = orders['units'] * orders['unit_price']
summary = orders.groupby('region')['revenue'].agg(['sum', 'mean', 'count']).round(2)
print(summary)"""
LOOP_CODE = "total = 0\nfor n in range(20000):\n    total += n * n % 7\nprint(total)"
CALLS = 100


def medians_ms(rounds: int, *jobs: Callable[[], object]) -> list[float]:
    """Returns each job's median time. The jobs are interleaved, so that changes in load affect them equally."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds):
        for job, job_times in zip(jobs, times, strict=True):
            started = time.perf_counter()
            job()
            job_times.append((time.perf_counter() - started) * 1000)
    return [statistics.median(job_times) for job_times in times]


def report(name: str, other_ms: float, anvil_ms: float, max_ratio: float) -> bool:
    """Prints one row of the table, and returns whether it meets its target."""
    ratio = anvil_ms / other_ms
    print(f"{name:<44}{other_ms:9.3f} ms{anvil_ms:9.3f} ms{ratio:8.3f} (at most {max_ratio})")
    return ratio <= max_ratio


def compare_with_local_executor(socket: str) -> list[bool]:
    local = LocalPythonExecutor(["*"])
    jailed = AnvilSandboxExecutor(socket)
    for executor in (local, jailed):
        executor.send_variables({"text": ORDERS.read_text()})
        executor.send_tools({"final_answer": FinalAnswerTool()})

    def compare(name: str, code: str, rounds: int, max_ratio: float) -> bool:
        assert local(code).logs == jailed(code).logs
        local_ms, anvil_ms = medians_ms(rounds, lambda: local(code), lambda: jailed(code))
        return report(f"{name}, beside LocalPythonExecutor", local_ms, anvil_ms, max_ratio)

    return [
        compare("pandas step", PANDAS_CODE, rounds=100, max_ratio=0.5),
        compare("Python loop", LOOP_CODE, rounds=15, max_ratio=0.05),
    ]


def compare_with_grpc_call(socket: str) -> list[bool]:
    health_check = grpc.insecure_channel(f"unix://{socket}").unary_unary("/grpc.health.v1.Health/Check")

    def many_health_checks() -> None:
        for _ in range(CALLS):
            health_check(b"")

    with Client(socket).session(tools={"tool": lambda: None}) as session:
        assert session.run("tool()").ok
        call_ms, step_ms = medians_ms(3000, lambda: health_check(b""), lambda: session.run("pass"))
        many_tool_calls = f"for _ in range({CALLS}): tool()"
        calls_ms, tools_ms = medians_ms(30, many_health_checks, lambda: session.run(many_tool_calls))
    return [
        report("empty step, beside an empty gRPC call", call_ms, step_ms, max_ratio=2),
        report("tool call, beside an empty gRPC call", calls_ms / CALLS, tools_ms / CALLS, max_ratio=2),
    ]


def main(socket: str) -> int:
    title = f"medians, with pandas {pd.__version__}"
    print(f"{title:<44}{'other':>12}{'anvil':>12}{'ratio':>8}")
    targets_met = compare_with_local_executor(socket) + compare_with_grpc_call(socket)
    return 0 if all(targets_met) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
