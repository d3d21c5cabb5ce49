"""Reads the XML of a workbook, with neither Anvil nor openpyxl's reader."""

import posixpath
import re
import zipfile
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter, range_boundaries

Position = tuple[int, int]
"""A row and a column, from 1."""

Value = tuple[str, float | str]
"""A type, such as "number" or "error", and a value."""

# What reading a damaged package raises.
READ_ERRORS = (zipfile.BadZipFile, ElementTree.ParseError, LookupError, ValueError)


def address(position: Position) -> str:
    return f"{get_column_letter(position[1])}{position[0]}"


def positions_in(area: str) -> set[Position]:
    left, top, right, bottom = range_boundaries(area)
    return {(row, column) for row in range(top, bottom + 1) for column in range(left, right + 1)}


def parse(xml: bytes) -> Element:
    builder = ElementTree.TreeBuilder(insert_comments=True, insert_pis=True)
    return ElementTree.fromstring(xml, ElementTree.XMLParser(target=builder))


def local_name(element: Element) -> str:
    # The tag of a comment or processing instruction is a function.
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else "comment()"


def children(element: Element, *path: str) -> list[Element]:
    """The elements at a path of local names."""
    found = [element]
    for name in path:
        found = [child for parent in found for child in parent if local_name(child) == name]
    return found


def unescape(text: str) -> str:
    return re.sub(r"_x([0-9A-Fa-f]{4})_", lambda match: chr(int(match[1], 16)), text)


def string_text(string: Element) -> str:
    return unescape("".join(run.text or "" for run in children(string, "t") + children(string, "r", "t")))


class Sheet:
    def __init__(self, xml: bytes, strings: list[str]) -> None:
        self.root = parse(xml)
        self.strings = strings
        self.rows: dict[int, Element] = {}
        self.cells: dict[Position, Element] = {}
        # Cells that hold a formula's result. In an array formula's range, only the first cell has the formula.
        self.calculated: set[Position] = set()
        number = 0
        for row in children(self.root, "sheetData", "row"):
            # A row or cell without `r` follows the one before.
            number = int(row.get("r", number + 1))
            self.rows[number] = row
            position = (number, 0)
            for cell in children(row, "c"):
                position = coordinate_to_tuple(cell.get("r")) if cell.get("r") else (number, position[1] + 1)
                self.cells[position] = cell
                for formula in children(cell, "f"):
                    self.calculated.add(position)
                    if formula.get("t") in ("array", "dataTable") and "ref" in formula.attrib:
                        self.calculated |= positions_in(formula.attrib["ref"])

    def formula(self, position: Position) -> str:
        """Empty if the cell only shares another's formula."""
        return "".join(formula.text or "" for formula in children(self.cells.get(position, Element("c")), "f"))

    def value(self, position: Position) -> Value | None:
        cell = self.cells.get(position, Element("c"))
        kind = cell.get("t", "n")
        if kind == "inlineStr" and (inline := children(cell, "is")):
            return "text", string_text(inline[0])
        stored = children(cell, "v")
        text = (stored[0].text or "") if stored else ""
        if stored and kind == "str":
            return "text", unescape(text)
        if not text:
            return None
        if kind == "s":
            return "text", self.strings[int(text)]
        if kind == "n":
            return "number", float(text)
        return {"b": "boolean", "e": "error", "d": "date"}.get(kind, kind), text

    def strings_used(self) -> set[int]:
        shared = (cell for cell in self.cells.values() if cell.get("t") == "s")
        return {int(stored.text) for cell in shared for stored in children(cell, "v") if stored.text}


class Package:
    def __init__(self, path: Path) -> None:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/")]
            self.parts = {name: archive.read(name) for name in names}
        self.has_duplicate_parts = len(names) > len(self.parts)
        # Part names ignore case, and some writers use backslashes.
        self._names = {name.replace("\\", "/").lower(): name for name in names}
        self.workbook_part = self.related("", "officeDocument")[0]
        self.strings_part = next(iter(self.related(self.workbook_part, "sharedStrings")), None)
        strings = children(parse(self.parts[self.strings_part]), "si") if self.strings_part else []
        self.strings = [string_text(string) for string in strings]

    def relationships(self, part: str, kind: str) -> dict[str, str]:
        """The parts of one kind that `part` refers to, by relationship id."""
        directory, name = posixpath.split(part.replace("\\", "/"))
        listing = self._names.get(posixpath.join(directory, "_rels", name + ".rels").lower())
        targets = {}
        for link in children(parse(self.parts[listing]), "Relationship") if listing else []:
            target = posixpath.normpath(posixpath.join(directory, unquote(link.attrib["Target"]))).lstrip("/").lower()
            if link.attrib["Type"].endswith("/" + kind) and target in self._names:
                targets[link.attrib["Id"]] = self._names[target]
        return targets

    def related(self, part: str, kind: str) -> list[str]:
        return list(self.relationships(part, kind).values())

    @cached_property
    def sheet_parts(self) -> dict[str, str]:
        """The part of each worksheet, by the sheet's name."""
        targets = self.relationships(self.workbook_part, "worksheet")
        return {
            sheet.attrib["name"]: targets[value]
            for sheet in children(parse(self.parts[self.workbook_part]), "sheets", "sheet")
            for key, value in sheet.attrib.items()
            if key.endswith("}id") and value in targets
        }

    @cached_property
    def sheets(self) -> dict[str, Sheet]:
        return {name: Sheet(self.parts[part], self.strings) for name, part in self.sheet_parts.items()}
