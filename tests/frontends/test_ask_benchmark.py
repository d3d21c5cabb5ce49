"""The benchmark of `anvil ask` tells right from wrong, on tasks that the test makes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest
from conftest import ANVIL, DONE, code_reply, text_reply

BENCHES = Path(__file__).parents[2] / "benches"


def edit(value):
    return code_reply(
        f"import openpyxl; b = openpyxl.load_workbook('input.xlsx'); b['a, b']['B1'] = {value}; b.save('input.xlsx')"
    )


@pytest.mark.parametrize(
    ("replies", "summary"),
    [
        ([edit("'=A1/3'"), DONE], "1 of 1 right (100.0%)"),
        ([edit("'=A1/4'"), DONE], "0 of 1 right (0.0%); 1 wrong"),
        ([text_reply("NO CHANGE: It is there.")], "0 of 1 right (0.0%); 1 unchanged"),
    ],
)
def test_the_stored_values_of_the_applied_file_are_scored(model, folder, replies, summary):
    (folder / "7").mkdir()
    for name, row in [("input", [10]), ("answer", [10, 3.333])]:
        book = openpyxl.Workbook()
        book.create_sheet("a, b").append(row)
        book.save(folder / "7" / f"{name}.xlsx")
    task = {"id": "7", "instruction": "-- a third", "answer_sheet": None, "answer_position": "a, b'!A1,'a, b!B1:B2'"}
    (folder / "tasks.jsonl").write_text(json.dumps(task) + "\n")
    model.replies[:] = replies
    command = [sys.executable, "-B", BENCHES / "ask/score.py", ANVIL, folder / "kept", folder]
    environment = {**os.environ, "PYTHONPATH": str(BENCHES / "merge")}
    ran = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert ran.stdout.endswith(f"{summary}\n"), ran.stdout + ran.stderr
