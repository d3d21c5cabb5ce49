"""Baselines for the benchmark: ways to run code with no jail, in an interpreter that is already running.

usage: peers.py MODE

    warm        `exec` in this process
    fork        `exec` in a forked child
    smolagents  smolagents' LocalPythonExecutor

Each input line is a program as a JSON string. Each output line is what it printed as a JSON string, or null if it
failed.
"""

import contextlib
import gc
import io
import json
import os
import sys
from collections.abc import Callable

import matplotlib.pyplot as plt
import openpyxl
import pandas as pd


def execute(code: str) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, {"__name__": "__main__"})
    return printed.getvalue()


def smolagents_runner() -> Callable[[str], str]:
    from smolagents import LocalPythonExecutor

    executor = LocalPythonExecutor(additional_authorized_imports=["*"])
    executor.send_tools({})
    return lambda code: str(executor(code).logs)


def run_and_reply(run: Callable[[str], str], code: str) -> None:
    printed = None
    with contextlib.suppress(Exception):
        printed = run(code)
    print(json.dumps(printed), flush=True)


def load_lazy_imports() -> None:
    """Uses each library once, so that no timed program pays for the modules that it imports on first use."""
    table = pd.read_csv(io.StringIO("a,b\nx,1\ny,2\n"))
    table.groupby("a").sum().to_csv(io.StringIO())
    table.plot(title=str(table.describe())).figure.savefig(io.BytesIO())
    openpyxl.Workbook().save(io.BytesIO())
    plt.close("all")


def main(mode: str) -> None:
    run = smolagents_runner() if mode == "smolagents" else execute
    load_lazy_imports()
    # Keeps the garbage collector from writing to existing objects, whose pages a forked child would have to copy.
    gc.freeze()
    for line in sys.stdin:
        if mode != "fork":
            run_and_reply(run, json.loads(line))
            plt.close("all")
        elif child_pid := os.fork():
            os.waitpid(child_pid, 0)
        else:
            run_and_reply(run, json.loads(line))
            os._exit(0)


main(sys.argv[1])
