"""Makes the same random edits with openpyxl and `anvil merge`, and with LibreOffice, and compares the workbooks."""

import argparse
import json
import math
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import openpyxl
from openpyxl.workbook.defined_name import DefinedName

# python3-uno installs for this interpreter only.
SYSTEM_PYTHON = "/usr/bin/python3"
NEW_NAMES = ["Sales", "Q1 2024", "Ann's list", "Größe", "R&D", "2025", "AB12"]
ACTIONS = ["insert_rows", "delete_rows", "insert_cols", "delete_cols", "rename", "sort"]
# Each table has a title in row 1, an empty row, and its header in row 3.
FIRST = 4


class Failure(Exception):
    pass


@dataclass
class Axis:
    """The rows or the columns of a sheet. Their numbers are those in the original."""

    # In their present order, with None for an inserted one.
    lines: list
    # Insertions go before one of these. None follows an empty line, as either of the two could be the new one.
    insertable: list
    # Never the last line, where deleting looks like clearing, nor the column that tells the rows apart.
    deletable: list
    # Changed lines and their neighbours. An insertion beside a deletion would look like an edit of the cells.
    reserved: set = field(default_factory=set)

    def now(self, line):
        return self.lines.index(line) + 1

    def reserve(self, first, last):
        lines = set(range(first, last + 1))
        is_free = self.reserved.isdisjoint(lines)
        if is_free:
            self.reserved |= lines
        return is_free


@dataclass
class Sheet:
    name: str
    rows: Axis
    columns: Axis
    records: range
    # The actions that may share this sheet with a sort. None if it cannot be sorted.
    with_sort: set | None
    actions: set = field(default_factory=set)


def add_table(book, rng, name, header, record, totals, with_sort):
    """Adds a title, a header, the records, their totals and a footer."""
    sheet = book.create_sheet(name)
    records = range(FIRST, FIRST + rng.randint(12, 24))
    sheet.append([f"{name} of the year", rng.randint(2, 30) / 100])
    sheet.append([])
    sheet.append(["code", *header, "note"])
    for row, code in zip(records, rng.sample(range(1000, 10000), len(records)), strict=True):
        sheet.append([f"{name[0].lower()}{code}", *record(row), f"note {rng.randrange(10**6)}"])
    sheet.append(["total", *(f"=SUM({c}{FIRST}:{c}{records[-1]})" if c in totals else None for c in "BCDEFG")])
    sheet.append([f"end of {name}"])
    height, width = sheet.max_row, len(header) + 2
    rows = Axis([*range(1, height + 1)], [1, *range(FIRST, height + 1)], [*records])
    columns = Axis([*range(1, width + 1)], [*range(1, width + 1)], [*range(2, width)])
    return Sheet(name, rows, columns, records, with_sort)


def generate(rng):
    book = openpyxl.Workbook()
    summary = book.active
    summary.title = "Summary"

    def number():
        return rng.randint(100, 99999) / 100

    def order(row):
        return [rng.randint(1, 500), number(), f"=B{row}*C{row}", f"=$D{row}*(1+$B$1)", f"=SUM(B{row}:D{row})*Rate"]

    def item(row):
        return [number(), number(), f"=IF(B{row}>C{row},B{row}-C{row},0)", f"=C{row}*Orders!$B$1", f'=A{row}&"!B4"']

    def entry(row):
        balance = f"=C{row - 1}+B{row}" if row > FIRST else f"=B{row}"
        return [number(), balance, f"=SUM(B${FIRST}:B{row})", f"=Orders!C{row if row < FIRST + 12 else FIRST}+B{row}"]

    # After a sort, the output does not show where a row was inserted or deleted. That matters to references to single
    # records, which Orders has. For Stock List, it matters only whether a new row is inside a range.
    others = {"insert_cols", "delete_cols", "rename"}
    orders = add_table(book, rng, "Orders", ["quantity", "price", "net", "gross", "fee"], order, "BDE", others)
    stock = add_table(
        book, rng, "Stock List", ["have", "need", "spare", "tax", "tag"], item, "BCD", others | {"delete_rows"}
    )
    # Its formulas refer to other rows, so sorting them has no sensible result.
    ledger = add_table(book, rng, "Ledger", ["amount", "balance", "running", "priced"], entry, "B", None)

    last_order, last_item = orders.records[-1], stock.records[-1]
    top = rng.choice(orders.records[:-2])
    names = {
        "Rate": "Orders!$B$1",
        "Prices": f"Orders!$C${FIRST}:$C${last_order}",
        "Chosen": f"Orders!$D${rng.choice(orders.records)}",
        "Levels": f"'Stock List'!$B${FIRST}:$C${last_item}",
    }
    for name, target in names.items():
        book.defined_names[name] = DefinedName(name, attr_text=target)
    book["Ledger"].defined_names["Opening"] = DefinedName("Opening", attr_text=f"Ledger!$B${FIRST}")
    formulas = [
        f"=Orders!D{last_order + 1}",
        f"=SUM(Orders!$E${FIRST}:$E${last_order})",
        f"=Orders!C{rng.choice(orders.records)}*2",
        f"=Orders!$B${rng.choice(orders.records)}+Ledger!B${rng.choice(ledger.records)}",
        f"=SUM(Orders!B{top}:C{top + 1})",
        f"=MAX('Stock List'!B{FIRST}:D{last_item})",
        f"='Stock List'!$C{last_item + 1}-'Stock List'!B{last_item + 1}",
        "=SUM(Ledger!B:B)",
        f"=SUM(Ledger!{FIRST + 1}:{FIRST + 3})",
        f"=Ledger!C{ledger.records[-1]}",
        "=SUM(Prices)*Rate",
        "=Chosen+MIN(Levels)",
        '="Orders!B4 is "&Orders!A4',
    ]
    rng.shuffle(formulas)
    formulas += ["=SUM(Orders!B4:B6)+$C$2+C3", "=SUM(C2:C8)"]
    summary.append(["measure", "value", "budget", "note"])
    for row, formula in enumerate(formulas, 2):
        summary.append([f"measure {row}", formula, number(), f"note {rng.randrange(10**6)}"])
    height = summary.max_row
    rows = Axis([*range(1, height + 1)], [*range(1, height + 1)], [*range(2, height)])
    columns = Axis([1, 2, 3, 4], [1, 2, 3, 4], [3])
    return book, [Sheet("Summary", rows, columns, range(2, height + 1), None), orders, stock, ledger]


def fill(rng, sheet, action, first, count):
    """Steps that write constants into inserted rows or columns."""
    for line in range(first, first + count):
        if action == "insert_rows":
            label = (line, sheet.columns.now(1))
            numbers = [(line, sheet.columns.now(column)) for column in (2, 3) if column in sheet.columns.lines]
        else:
            label = (sheet.rows.now(sheet.records[0] - 1), line)
            numbers = [(sheet.rows.now(row), line) for row in sheet.records if row in sheet.rows.lines]
        yield [sheet.name, "write", *label, f"new {rng.randrange(10**6)}"]
        for position in numbers:
            yield [sheet.name, "write", *position, rng.randint(100_000, 999_999) / 100]


def plan_operation(rng, sheet, action, new_name):
    """The steps of one operation, or none if the output could not show that it was this one."""
    together = sheet.actions | {action}
    if action in ("rename", "sort") and action in sheet.actions:
        return []
    if "sort" in together and (sheet.with_sort is None or not together <= sheet.with_sort | {"sort"}):
        return []
    if action == "rename":
        old_name, sheet.name = sheet.name, new_name
        return [[old_name, action, new_name]]
    if action == "sort":
        rows = [sheet.rows.now(row) for row in sheet.records if row in sheet.rows.lines]
        return [
            [sheet.name, action, rows[0], rows[-1], len(sheet.columns.lines), sheet.columns.now(1), rng.random() < 0.5]
        ]
    axis, count = (sheet.rows, rng.randint(1, 3)) if action.endswith("rows") else (sheet.columns, rng.randint(1, 2))
    if action.startswith("insert"):
        line = rng.choice(axis.insertable)
        if not axis.reserve(line - 1, line):
            return []
        first = axis.now(line)
        axis.lines[first - 1 : first - 1] = [None] * count
        writes = fill(rng, sheet, action, first, count) if rng.random() < 0.5 else []
        return [[sheet.name, action, first, count], *writes]
    line = rng.choice(axis.deletable)
    if line + count - 1 not in axis.deletable or not axis.reserve(line - 1, line + count):
        return []
    first = axis.now(line)
    del axis.lines[first - 1 : first - 1 + count]
    return [[sheet.name, action, first, count]]


def plan(rng, sheets):
    """One to three operations. A step is a sheet's name, an action and its arguments. Rows and columns count from 1."""
    steps, new_names, sheet = [], rng.sample(NEW_NAMES, rng.randint(1, 3)), rng.choice(sheets)
    while new_names:
        # Operations on the same sheet are the harder case.
        sheet = sheet if rng.random() < 0.5 else rng.choice(sheets)
        # Most sheets refuse a sort, so it is drawn more often.
        action = rng.choice([*ACTIONS, "sort", "sort"])
        if operation := plan_operation(rng, sheet, action, new_names[-1]):
            sheet.actions.add(action)
            steps += operation
            new_names.pop()
    return steps


def edit_with_openpyxl(original, steps, edited):
    """Edits as a naive script does, which mends no reference."""
    book = openpyxl.load_workbook(original)
    for name, action, *arguments in steps:
        sheet = book[name]
        match action, *arguments:
            case "rename", title:
                sheet.title = title
            case "write", row, column, value:
                sheet.cell(row, column, value)
            case "sort", top, bottom, width, key, is_descending:
                rows = sheet.iter_rows(top, bottom, 1, width, values_only=True)
                for row, values in enumerate(sorted(rows, key=lambda row: row[key - 1], reverse=is_descending), top):
                    for column, value in enumerate(values, 1):
                        sheet.cell(row, column).value = value
            case _:
                getattr(sheet, action)(*arguments)
    book.save(edited)


def normalise(formula):
    """One spelling for a lost reference, and quotes around every sheet name. Strings stay as they are."""
    sheet = r"(?:'(?:[^']|'')+'|[\w.]+)!"
    lost = r"\$?[A-Z]*\$?#REF!\$?\d*"
    pattern = rf'("[^"]*")|((?:{sheet})?{lost}(?::{lost})?)|({sheet})'

    def spell(match):
        if match[2]:
            return "#REF!"
        return match[0] if match[0][0] in "\"'" else f"'{match[0][:-1]}'!"

    return re.sub(pattern, spell, formula)


def read(path):
    """The sheet names, defined names, formulas and stored values, each under a label."""
    book, stored = openpyxl.load_workbook(path), openpyxl.load_workbook(path, data_only=True)
    content = {"the list of sheets": book.sheetnames}
    for scope, names in [("", book.defined_names), *((f"{sheet.title}!", sheet.defined_names) for sheet in book)]:
        content |= {f"the name {scope}{name}": normalise(target.attr_text) for name, target in names.items()}
    cells = [cell for sheet in book for row in sheet for cell in row if cell.value is not None]
    # Formulas come first, because a wrong one explains many wrong values.
    for cell in cells:
        if cell.data_type == "f":
            content[f"the formula of {cell.parent.title}!{cell.coordinate}"] = normalise(cell.value)
    for cell in cells:
        content[f"the value of {cell.parent.title}!{cell.coordinate}"] = stored[cell.parent.title][
            cell.coordinate
        ].value
    return content


def is_same(ours, theirs):
    if type(ours) in (int, float) and type(theirs) in (int, float):
        return math.isclose(ours, theirs, rel_tol=1e-9, abs_tol=1e-9)
    return ours == theirs


def compare(path, expected):
    try:
        found = read(path)
    except Exception as error:
        raise Failure(f"openpyxl cannot read {path.name}: {error!r}") from None
    labels = [label for label in expected | found if not is_same(found.get(label), expected.get(label))]
    if labels:
        shown = (f"{label} is {found.get(label)!r}, not {expected.get(label)!r}" for label in labels[:3])
        raise Failure(f"{path.name} has {len(labels)} differences: {'; '.join(shown)}")


def edit_with_libreoffice(libreoffice, source, steps, destination):
    print(
        json.dumps({"open": str(source), "steps": steps, "save": str(destination)}), file=libreoffice.stdin, flush=True
    )
    answer = libreoffice.stdout.readline()
    if not answer:
        sys.exit("LibreOffice did not start. It needs the packages libreoffice-calc and python3-uno.")
    if error := json.loads(answer):
        raise Failure(f"LibreOffice failed on {source.name}: {error}")


def merge(anvil, original, edited, merged):
    merged.unlink(missing_ok=True)
    command = [anvil, "merge", original, edited, "--out", merged, "--json"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=120)
    merged.with_name("report.json").write_text(process.stdout)
    if process.returncode != 0:
        raise Failure(f"exit {process.returncode}: {process.stderr.strip()[:300]!r}")
    report = json.loads(process.stdout)["merge"]
    if not report["merged"]:
        raise Failure(f"not merged: {report['reason']}")


def check(anvil, libreoffice, book, steps, directory):
    directory.mkdir(parents=True, exist_ok=True)
    names = ("generated", "original", "unreloaded", "libreoffice", "edited", "merged", "recalculated")
    generated, original, unreloaded, theirs, edited, merged, recalculated = (
        directory / f"{name}.xlsx" for name in names
    )
    book.save(generated)
    # A user's workbook has stored results, and openpyxl writes none.
    edit_with_libreoffice(libreoffice, generated, [], original)
    edit_with_libreoffice(libreoffice, original, steps, unreloaded)
    # LibreOffice saves #VALUE! as the result of a reference that it has just lost, and #REF! once it has reloaded it.
    edit_with_libreoffice(libreoffice, unreloaded, [], theirs)
    edit_with_openpyxl(original, steps, edited)
    merge(anvil, original, edited, merged)
    edit_with_libreoffice(libreoffice, merged, [], recalculated)
    expected = read(theirs)
    compare(merged, expected)
    compare(recalculated, expected)


def describe(steps):
    """Such as `Orders: insert_rows(5, 2), filled`."""
    text = ""
    for name, action, *arguments in steps:
        if action != "write":
            text += f"; {name}: {action}({', '.join(map(repr, arguments))})"
        elif not text.endswith(", filled"):
            text += ", filled"
    return text.removeprefix("; ")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("anvil", type=Path, help="the binary to test")
    parser.add_argument("--count", type=int, default=200, help="run this many seeds, from 0")
    parser.add_argument("--only", type=int, nargs="+", metavar="SEED", help="run only these seeds")
    parser.add_argument("--keep", type=Path, metavar="DIRECTORY", help="keep the files here")
    arguments = parser.parse_args()
    seeds = arguments.only or range(arguments.count)
    if not seeds:
        parser.error("there is no seed to run")
    failures, actions = 0, Counter()
    command = [SYSTEM_PYTHON, "-B", Path(__file__).with_name("libreoffice_calc.py")]
    with (
        tempfile.TemporaryDirectory() as temporary,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as libreoffice,
    ):
        directory = Path(arguments.keep or temporary).absolute()
        for seed in seeds:
            rng = random.Random(seed)
            book, sheets = generate(rng)
            steps = plan(rng, sheets)
            actions.update(step[1] for step in steps)
            try:
                check(arguments.anvil.absolute(), libreoffice, book, steps, directory / str(seed))
            except (Failure, subprocess.TimeoutExpired) as failure:
                print(f"seed {seed} ({describe(steps)}): {failure}", flush=True)
                failures += 1
    tally = ", ".join(f"{actions[action]} {action}" for action in ACTIONS)
    print(f"{len(seeds) - failures} of {len(seeds)} workbooks agree with LibreOffice, after {tally}")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
