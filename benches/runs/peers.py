"""The unjailed ways to run code without starting an interpreter. Each line in is a program, and each line out says
what it printed, or is null if it failed. The argument is one of `warm`, `fork` and `smolagents`."""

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


def interpreter() -> Callable[[str], str]:
    from smolagents import LocalPythonExecutor

    executor = LocalPythonExecutor(additional_authorized_imports=["*"])
    executor.send_tools({})
    return lambda code: str(executor(code).logs)


def answer(run: Callable[[str], str], code: str) -> None:
    printed = None
    with contextlib.suppress(Exception):
        printed = run(code)
    print(json.dumps(printed), flush=True)


def load_lazy_imports() -> None:
    table = pd.read_csv(io.StringIO("a,b\nx,1\ny,2\n"))
    table.groupby("a").sum().to_csv(io.StringIO())
    table.plot(title=str(table.describe())).figure.savefig(io.BytesIO())
    openpyxl.Workbook().save(io.BytesIO())
    plt.close("all")


def main(mode: str) -> None:
    run = interpreter() if mode == "smolagents" else execute
    load_lazy_imports()
    gc.freeze()
    for line in sys.stdin:
        if mode != "fork":
            answer(run, json.loads(line))
            plt.close("all")
        elif child := os.fork():
            os.waitpid(child, 0)
        else:
            answer(run, json.loads(line))
            os._exit(0)


main(sys.argv[1])
