"""Edits one cell of each public workbook with openpyxl, merges, and checks that nothing else changed."""

import argparse
import datetime
import io
import math
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import harness
import openpyxl
from xlsx_package import (
    READ_ERRORS,
    Package,
    Position,
    Sheet,
    address,
    children,
    local_name,
    parse,
    positions_in,
    string_text,
    unescape,
)

TARGET = 0.99
NEW_TEXT = "Edited <text> & more"


@dataclass
class Edit:
    sheet: str
    position: Position
    value: object


def another_value(value: object) -> object:
    """A different value, of the same type where openpyxl has one."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + 1 if abs(value) < 1e9 else value / 2
    if isinstance(value, datetime.date):
        return datetime.datetime(2021, 3, 4 if value.day != 4 else 5)
    if isinstance(value, datetime.timedelta):
        return value + datetime.timedelta(days=1)
    if isinstance(value, datetime.time):
        return datetime.time((value.hour + 1) % 24)
    return NEW_TEXT


def edit_one_cell(book: openpyxl.Workbook, original: Package, seed: str) -> Edit:
    constants = [
        (sheet, position)
        for sheet in book.worksheets
        for stored in [original.sheets[sheet.title]]
        for position, cell in stored.cells.items()
        # `vm` ties a picture or data type to the value, so an edit must remove it.
        if position not in stored.calculated and stored.value(position) and "vm" not in cell.attrib
        if sheet.cell(*position).value is not None
    ]
    first = book.worksheets[0]
    last_row = max([first.max_row, *(row for row, _ in original.sheets[first.title].calculated)])
    sheet, position = random.Random(seed).choice(constants) if constants else (first, (last_row + 1, 1))
    cell = sheet.cell(*position)
    cell.value = another_value(cell.value)
    return Edit(sheet.title, position, cell.value)


def check_arrival(merged: Path, edit: Edit) -> Iterator[str]:
    try:
        found = openpyxl.load_workbook(merged)[edit.sheet].cell(*edit.position).value
    except Exception as error:
        yield f"openpyxl cannot load the merged file: {error!r}"
        return
    if type(found) is datetime.date:
        found = datetime.datetime.combine(found, datetime.time())
    if isinstance(found, float) and isinstance(edit.value, float) and math.isclose(found, edit.value, rel_tol=1e-14):
        return
    if found != edit.value or isinstance(found, bool) != isinstance(edit.value, bool):
        yield f"the edited cell holds {found!r}"


def label(element: Element) -> str:
    return local_name(element) + (f"[{element.get('r')}]" if element.get("r") else "")


def differences(old: Element, new: Element, path: str) -> Iterator[str]:
    if old.tag != new.tag:
        yield f"{path}: {old.tag} became {new.tag}"
    for key in sorted(old.attrib.keys() | new.attrib.keys()):
        if old.get(key) != new.get(key):
            yield f"{path}/@{key.rpartition('}')[2]}: {old.get(key)!r} became {new.get(key)!r}"
    old_text, new_text = old.text or "", new.text or ""
    # White space between elements is only layout.
    is_container = len(old) > 0 or local_name(old) in ("sheetData", "row", "c")
    if old_text != new_text and (old_text.strip() != new_text.strip() or not is_container):
        yield f"{path}: {old_text[:80]!r} became {new_text[:80]!r}"
    old_labels, new_labels = [label(child) for child in old], [label(child) for child in new]
    if old_labels == new_labels:
        for old_child, new_child in zip(old, new, strict=True):
            yield from differences(old_child, new_child, f"{path}/{label(old_child)}")
        return
    lost, gained = Counter(old_labels) - Counter(new_labels), Counter(new_labels) - Counter(old_labels)
    yield f"{path}: lost {list(lost)[:5]}, gained {list(gained)[:5]}" if lost or gained else f"{path}: reordered"


def namespaces(xml: bytes) -> set[object]:
    return {declaration for _, declaration in ElementTree.iterparse(io.BytesIO(xml), ["start-ns"])}


def clear_value(cell: Element) -> None:
    cell.attrib.pop("t", None)
    for stored in children(cell, "v") + children(cell, "is"):
        cell.remove(stored)


def without_values(old: Sheet, new: Sheet, positions: set[Position]) -> tuple[Element, Element]:
    """Removes from both sheets the values at `positions`, and the bookkeeping that follows from them."""
    for position in positions:
        for sheet in (old, new):
            if position in sheet.cells:
                clear_value(sheet.cells[position])
        cell = new.cells.get(position)
        # A new cell may take the style of its row or column.
        if position not in old.cells and cell is not None and not len(cell) and cell.attrib.keys() <= {"r", "s"}:
            new.rows[position[0]].remove(cell)
    for number in {row for row, _ in positions} & new.rows.keys():
        row = new.rows[number]
        if number not in old.rows and not len(row):
            children(new.root, "sheetData")[0].remove(row)
        elif number in old.rows and "spans" in row.attrib and "spans" in old.rows[number].attrib:
            row.set("spans", old.rows[number].attrib["spans"])
    for before, after in zip(children(old.root, "dimension"), children(new.root, "dimension"), strict=False):
        if "ref" in before.attrib and "ref" in after.attrib:
            after.set("ref", before.attrib["ref"])
    return old.root, new.root


def is_in_order(sheet: Sheet) -> bool:
    """Excel refuses a sheet whose rows or cells are out of order or repeated."""
    rows, cells = children(sheet.root, "sheetData", "row"), children(sheet.root, "sheetData", "row", "c")
    return rows == [sheet.rows[at] for at in sorted(sheet.rows)] and cells == [
        sheet.cells[at] for at in sorted(sheet.cells)
    ]


class Comparison:
    """Compares two packages. Each `allow_` method undoes, in the merged part, one change that a merge may make."""

    def __init__(self, old: Package, new: Package, edit: Edit) -> None:
        self.old, self.new, self.edit = old, new, edit

    def results(self) -> Iterator[tuple[bool, bool]]:
        """For each formula, whether it has a stored result before and after."""
        for name, sheet in self.old.sheets.items():
            for position in sheet.calculated:
                yield sheet.value(position) is not None, self.new.sheets[name].value(position) is not None

    def problems(self) -> Iterator[str]:
        old, new = self.old.parts, self.new.parts
        if self.new.has_duplicate_parts and not self.old.has_duplicate_parts:
            yield "the zip file holds a part twice"
        if lost := sorted(old.keys() - new.keys()):
            is_signed = any(part.startswith("_xmlsignatures/") for part in lost)
            yield f"lost {'the signature and ' if is_signed else ''}the parts {lost}"
        if gained := sorted(new.keys() - old.keys()):
            yield f"gained the parts {gained}"
        for part in old:
            if part in new and old[part] != new[part]:
                yield from self.problems_in(part)

    def problems_in(self, part: str) -> Iterator[str]:
        old_xml, new_xml = self.old.parts[part], self.new.parts[part]
        names = {part: name for name, part in self.old.sheet_parts.items()}
        tables = self.old.related(self.old.sheet_parts[self.edit.sheet], "table")
        if part in names:
            before, after = Sheet(old_xml, self.old.strings), Sheet(new_xml, self.new.strings)
            if is_in_order(before) and not is_in_order(after):
                yield f"{part}: rows or cells are out of order"
            edited = {self.edit.position} if names[part] == self.edit.sheet else set()
            may_differ = bool(edited) or any(before.value(at) != after.value(at) for at in before.calculated)
            old, new = without_values(before, after, before.calculated | edited)
        elif part in (self.old.strings_part, self.old.workbook_part, *tables):
            old, new = parse(old_xml), parse(new_xml)
            allow = {"sst": self.allow_emptied_strings, "workbook": self.allow_full_calculation}
            may_differ = allow.get(local_name(old), self.allow_renamed_column)(old, new)
        else:
            yield f"{part}: its bytes differ"
            return
        found = list(differences(old, new, part + ":"))
        yield from found
        if lost := namespaces(old_xml) - namespaces(new_xml):
            yield f"{part}: lost the namespace declarations {sorted(map(str, lost))}"
        if not found and not may_differ:
            yield f"{part}: rewritten, though nothing in it changed"

    def allow_emptied_strings(self, old: Element, new: Element) -> bool:
        used_before, used_after = (
            {index for sheet in package.sheets.values() for index in sheet.strings_used()}
            for package in (self.old, self.new)
        )
        old_strings, new_strings = children(old, "si"), children(new, "si")
        unused = (index for index in used_before - used_after if index < len(new_strings))
        emptied = [index for index in unused if not string_text(new_strings[index])]
        for index in emptied:
            new_strings[index][:] = old_strings[index]
        return bool(emptied)

    def allow_full_calculation(self, old: Element, new: Element) -> bool:
        before, after = children(old, "calcPr"), children(new, "calcPr")
        is_any_empty = not all(is_stored for _, is_stored in self.results())
        if not is_any_empty or not after or after[0].get("fullCalcOnLoad") not in ("1", "true"):
            return False
        flag = after[0].attrib.pop("fullCalcOnLoad")
        if not before and not after[0].attrib:
            new.remove(after[0])
        elif before and "fullCalcOnLoad" in before[0].attrib:
            return before[0].attrib.pop("fullCalcOnLoad") != flag
        return True

    def allow_renamed_column(self, old: Element, new: Element) -> bool:
        area = positions_in(old.attrib["ref"])
        (top, left), (row, column) = min(area), self.edit.position
        if self.edit.position not in area or row != top or old.get("headerRowCount") == "0":
            return False
        before, after = (children(table, "tableColumns", "tableColumn")[column - left] for table in (old, new))
        if unescape(after.attrib["name"]) != str(self.edit.value):
            return False
        after.set("name", before.attrib["name"])
        return True


def measure(arguments: argparse.Namespace) -> bool:
    names = sorted(str(path.relative_to(arguments.data)) for path in arguments.data.rglob("*.xls[xm]"))
    counts: Counter[str] = Counter()
    for name in harness.select(names, arguments.only):
        original = arguments.data / name
        directory = arguments.keep / name
        directory.mkdir(parents=True, exist_ok=True)
        edited, merged = directory / f"edited{original.suffix}", directory / f"merged{original.suffix}"
        try:
            book = openpyxl.load_workbook(original)
            # Some files load and then cannot be saved. Saving closes the images, so this copy cannot be edited.
            book.save(io.BytesIO())
        except Exception as error:
            print(f"{name}: skipped, as openpyxl cannot load and save it: {error!r:.100}")
            counts["skipped"] += 1
            continue
        book, package = openpyxl.load_workbook(original), Package(original)
        edit = edit_one_cell(book, package, original.name)
        book.save(edited)
        counts["edited"] += 1
        try:
            harness.merge(arguments.anvil, original, edited, merged)
            comparison = Comparison(package, Package(merged), edit)
            problems = [*check_arrival(merged, edit), *comparison.problems()]
            results = set(comparison.results())
            counts["gained"] += (False, True) in results
            counts["emptied"] += (True, False) in results
        except harness.NotMerged as error:
            problems = [f"not merged: {error}"]
        except READ_ERRORS as error:
            problems = [f"the merged file cannot be read: {error!r}"]
        if problems:
            cell = f"{edit.sheet}!{address(edit.position)}"
            print(f"{name}: {cell} = {edit.value!r}: {harness.first_few(problems)}", flush=True)
        counts["whole"] += not problems
    share = counts["whole"] / max(counts["edited"], 1)
    print(
        f"{counts['whole']} of {counts['edited']} workbooks are whole ({share:.1%}), and {counts['skipped']} skipped. "
        f"In {counts['gained']} a formula gained a stored result, and in {counts['emptied']} one was left empty."
    )
    return share >= TARGET


if __name__ == "__main__":
    harness.main(measure, __doc__, data="the directory of the public workbooks")
