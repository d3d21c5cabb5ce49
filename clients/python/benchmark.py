"""Compares session steps with smolagents' LocalPythonExecutor and with an empty gRPC call, and times rolling back.

usage: benchmark.py SOCKET DAEMON_PID

`cargo bench` starts a daemon and runs this. The exit code is 1 if any figure misses its target.
"""

import random
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import grpc
import pandas as pd
from smolagents import FinalAnswerTool, LocalPythonExecutor
from smolagents.local_python_executor import PythonExecutor

from anvil_sandbox import Client, Session
from anvil_sandbox.smolagents import AnvilSandboxExecutor

ORDERS = Path(__file__).parents[2] / "examples/sales/orders.csv"
PANDAS_CODE = """import io, pandas as pd
orders = pd.read_csv(io.StringIO(text))
orders['revenue'] = orders['units'] * orders['unit_price']
summary = orders.groupby('region')['revenue'].agg(['sum', 'mean', 'count']).round(2)
print(summary)"""
LOOP_CODE = "total = 0\nfor n in range(20000):\n    total += n * n % 7\nprint(total)"
CALLS = 100
LOOP_STEPS = 20
HOLD_200_MB = """import os, time, numpy as np
array, strings = np.ones(100 * 2**17), [str(n).zfill(47) for n in range(10**6)]"""
ROLLBACK_TARGET_MS = 50
STEPS_WITH_KILLS = 1000
KILLS = ["os._exit(1)", "ctypes.string_at(0)", "hog = [b'x' * 10**7 for _ in range(999)]", "os.kill(os.getpid(), 9)"]
# The allocators keep some memory that has been freed.
MAX_GROWTH_MB = 10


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
    print(f"{name:<56}{other_ms:9.3f} ms{anvil_ms:9.3f} ms{ratio:8.3f} (at most {max_ratio})")
    return ratio <= max_ratio


def compare_with_local_executor(socket: str) -> list[bool]:
    local = LocalPythonExecutor(["*"])
    jailed, without_rollback = AnvilSandboxExecutor(socket), AnvilSandboxExecutor(socket, rollback="never")
    for executor in (local, jailed, without_rollback):
        executor.send_variables({"text": ORDERS.read_text()})
        executor.send_tools({"final_answer": FinalAnswerTool()})

    def compare(name: str, executor: PythonExecutor, code: str, steps: int, rounds: int, max_ratio: float) -> bool:
        """Each side runs `steps` steps back to back. With one, Anvil makes its copy while the other side runs."""
        assert local(code).logs == executor(code).logs
        jobs = [lambda side=side: [side(code) for _ in range(steps)] for side in (local, executor)]
        local_ms, anvil_ms = medians_ms(rounds, *jobs)
        return report(f"{name}, beside LocalPythonExecutor", local_ms / steps, anvil_ms / steps, max_ratio)

    targets_met = [
        compare("pandas step, rollback off", without_rollback, PANDAS_CODE, steps=1, rounds=100, max_ratio=0.5),
        compare("pandas step", jailed, PANDAS_CODE, steps=1, rounds=100, max_ratio=1),
        compare("pandas steps back to back", jailed, PANDAS_CODE, steps=LOOP_STEPS, rounds=10, max_ratio=1),
        compare("Python loop", jailed, LOOP_CODE, steps=1, rounds=15, max_ratio=0.05),
    ]
    jailed.cleanup()
    without_rollback.cleanup()
    return targets_met


def compare_with_grpc_call(socket: str) -> list[bool]:
    health_check = grpc.insecure_channel(f"unix://{socket}").unary_unary("/grpc.health.v1.Health/Check")

    def many_health_checks() -> None:
        for _ in range(CALLS):
            health_check(b"")

    with Client(socket).session(tools={"tool": lambda: None}, rollback="never") as session:
        first = session.run("tool()")
        assert first.ok
        # Without namespaces, the daemon counts the jail's files at the end of each step.
        max_step_ratio = 3 if first.isolation == "landlock" else 2
        call_ms, step_ms = medians_ms(3000, lambda: health_check(b""), lambda: session.run("pass"))
        many_tool_calls = f"for _ in range({CALLS}): tool()"
        calls_ms, tools_ms = medians_ms(30, many_health_checks, lambda: session.run(many_tool_calls))
    return [
        report("empty step, rollback off, beside an empty gRPC call", call_ms, step_ms, max_step_ratio),
        report("tool call, beside an empty gRPC call", calls_ms / CALLS, tools_ms / CALLS, max_ratio=2),
    ]


def time_rollback(socket: str) -> bool:
    """Times from just before a step kills itself until the next step's result has come. Both clocks are the host's."""
    times = []
    with Client(socket).session() as session:
        assert session.run(HOLD_200_MB + "\n0").usage.peak_memory_bytes >= 200 * 10**6
        for _ in range(30):
            killed = session.run("array[0] = 2; print(time.monotonic()); os.kill(os.getpid(), 9)")
            assert killed.rolled_back and session.run("array[0] + len(strings)").value == 10**6 + 1
            times.append((time.monotonic() - float(killed.stdout)) * 1000)
            time.sleep(0.05)
    median = statistics.median(times)
    print(f"rolling back 200 MB: {median:.1f} ms, the slowest {max(times):.1f} ms (under {ROLLBACK_TARGET_MS})")
    return median < ROLLBACK_TARGET_MS


def run_steps_with_kills(socket: str, daemon: int) -> bool:
    chance, expected, footprints = random.Random(1), [], []
    with Client(socket).session(memory_mb=100) as session:
        assert session.run("import ctypes, os; done = []").ok
        for number in range(STEPS_WITH_KILLS):
            kill = chance.choice(KILLS) if chance.random() < 0.3 else ""
            step = session.run(f"done.append({number}); open('log', 'a').write('{number},')\n{kill}")
            assert step.rolled_back == bool(kill), step
            expected += [] if kill else [number]
            if number + 1 in (STEPS_WITH_KILLS // 10, STEPS_WITH_KILLS):
                footprints.append(measure_when_idle(session, daemon))
        assert session.run("done, open('log').read()").value == (expected, "".join(f"{n}," for n in expected))
    (processes_before, mb_before), (processes, mb) = footprints
    print(
        f"{STEPS_WITH_KILLS} steps, {STEPS_WITH_KILLS - len(expected)} killed; after a tenth and at the end:", end=" "
    )
    print(f"{processes_before} and {processes} processes, {mb_before:.1f} and {mb:.1f} MB")
    return processes <= processes_before and mb <= mb_before + MAX_GROWTH_MB


def measure_when_idle(session: Session, daemon: int) -> tuple[int, float]:
    """The number of the daemon's processes, zombies included, and their proportional memory in MB."""
    session.run("pass")
    time.sleep(1)
    pids, kilobytes = [daemon], 0
    for pid in pids:
        pids += [
            int(child) for task in Path(f"/proc/{pid}/task").glob("*/children") for child in task.read_text().split()
        ]
        kilobytes += sum(map(int, re.findall(r"(?m)^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())))
    return len(pids), kilobytes / 1024


def main(socket: str, daemon: int) -> int:
    title = f"medians, with pandas {pd.__version__}"
    print(f"{title:<56}{'other':>12}{'anvil':>12}{'ratio':>8}")
    targets_met = compare_with_local_executor(socket) + compare_with_grpc_call(socket)
    targets_met += [time_rollback(socket), run_steps_with_kills(socket, daemon)]
    return 0 if all(targets_met) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], int(sys.argv[2])))
