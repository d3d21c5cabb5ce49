"""Writes each SpreadsheetBench answer into its input with openpyxl, merges, and compares the results with Excel's."""

import argparse
import json
import math
from collections import Counter
from enum import Enum
from pathlib import Path

import harness
import openpyxl
from openpyxl.worksheet.formula import ArrayFormula, DataTableFormula
from openpyxl.worksheet.worksheet import Worksheet
from xlsx_package import READ_ERRORS, Package, Position, Value, address, positions_in

TARGET_EQUAL = 0.90
LIMIT_WRONG = 0.02


class Verdict(Enum):
    EQUAL = "equal"
    MISSING = "some result missing"
    WRONG = "some result wrong"
    NOT_MERGED = "not merged"


def contents(sheet: Worksheet) -> dict[Position, tuple[str, object]]:
    """The type and content of each cell that a script would write."""
    cells = {at: (cell.data_type, cell.value) for at, cell in sheet._cells.items() if cell.value is not None}
    for first, (_, value) in list(cells.items()):
        if isinstance(value, ArrayFormula | DataTableFormula):
            # openpyxl reads the rest of the range as constants. Writing them would give Excel's results away.
            for position in positions_in(value.ref) - {first}:
                cells[position] = ("result", (first, vars(value)))
    return cells


def comparable(content: tuple[str, object] | None) -> object:
    return vars(content[1]) if content and isinstance(content[1], ArrayFormula | DataTableFormula) else content


def write_answer(original: Path, answer: Path, edited: Path) -> None:
    """Writes every cell that differs, also outside the task's `answer_position`, as Excel's results depend on all."""
    book = openpyxl.load_workbook(original)
    for source in openpyxl.load_workbook(answer).worksheets:
        sheet = book[source.title] if source.title in book else book.create_sheet(source.title)
        # openpyxl cannot write under a merged range.
        for area in set(map(str, sheet.merged_cells.ranges)) - set(map(str, source.merged_cells.ranges)):
            sheet.unmerge_cells(area)
        old, new = contents(sheet), contents(source)
        for position in sorted(old.keys() | new.keys()):
            if comparable(old.get(position)) != comparable(new.get(position)):
                kind, value = new.get(position, ("n", None))
                cell = sheet.cell(*position)
                cell.value = None if kind == "result" else value
                if kind == "s":
                    # openpyxl takes text that begins with "=" for a formula.
                    cell.data_type = kind
    book.save(edited)


def is_equal(ours: Value, excels: Value) -> bool:
    if isinstance(ours[1], float) and isinstance(excels[1], float):
        return math.isclose(ours[1], excels[1], rel_tol=1e-9, abs_tol=1e-9)
    return ours == excels


def judge(merged: Package, answer: Package) -> tuple[Verdict, list[str]]:
    wrong, missing = [], []
    for name, expected in answer.sheets.items():
        sheet = merged.sheets[name]
        for position in sorted(expected.calculated | sheet.calculated):
            ours, excels = sheet.value(position), expected.value(position)
            cell = f"{name}!{address(position)} ={sheet.formula(position) or expected.formula(position):.150}"
            if position not in sheet.calculated:
                wrong.append(f"{cell} is no formula in the merged file")
            elif position not in expected.calculated:
                wrong.append(f"{cell} is no formula in the answer")
            elif excels and not ours:
                missing.append(f"{cell} should be {excels[1]!r:.60}")
            elif excels and ours and not is_equal(ours, excels):
                wrong.append(f"{cell} is the {ours[0]} {ours[1]!r:.60}, not the {excels[0]} {excels[1]!r:.60}")
    if wrong:
        return Verdict.WRONG, wrong
    return Verdict.MISSING if missing else Verdict.EQUAL, missing


def measure(arguments: argparse.Namespace) -> bool:
    tasks = map(json.loads, (arguments.data / "tasks.jsonl").read_text(encoding="utf-8").splitlines())
    names = harness.select((task["id"] for task in tasks if task["recalculable"]), arguments.only)
    counts: Counter[Verdict] = Counter()
    for name in names:
        original, answer = arguments.data / name / "input.xlsx", arguments.data / name / "answer.xlsx"
        directory = arguments.keep / name
        directory.mkdir(parents=True, exist_ok=True)
        edited, merged = directory / "edited.xlsx", directory / "merged.xlsx"
        write_answer(original, answer, edited)
        try:
            harness.merge(arguments.anvil, original, edited, merged)
            verdict, details = judge(Package(merged), Package(answer))
        except harness.NotMerged as error:
            verdict, details = Verdict.NOT_MERGED, [str(error)]
        except READ_ERRORS as error:
            verdict, details = Verdict.WRONG, [f"the merged file cannot be read: {error!r}"]
        if verdict != Verdict.EQUAL:
            print(f"{name}: {verdict.value}: {harness.first_few(details)}".replace("\n", " "), flush=True)
        counts[verdict] += 1
    shares = {verdict: counts[verdict] / len(names) for verdict in Verdict}
    print(f"{len(names)} tasks:", ", ".join(f"{counts[v]} {v.value} ({shares[v]:.1%})" for v in Verdict))
    return shares[Verdict.EQUAL] >= TARGET_EQUAL and shares[Verdict.WRONG] < LIMIT_WRONG


if __name__ == "__main__":
    harness.main(measure, __doc__, data="the directory that holds tasks.jsonl")
