"""Saves workbooks again with openpyxl, and finds what that changed without using Anvil."""

import json
import re
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import openpyxl

# A pattern for something in the XML, and the words with which a review must name its loss.
MARKERS = {
    rb"/vbaProject\"": "macros",
    rb"<(\w+:)?chartSpace\b": "chart",
    rb"<xdr:pic\b": "image",
    rb"<xdr:sp\b": "shape",
    rb"<(\w+:)?comment\b": "comment",
    rb"<threadedComment\b": "threaded comment",
    rb"<(\w+:)?cfRule\b": "conditional format",
    rb"<(\w+:)?dataValidation\b": "data validation",
    rb"<(\w+:)?sparkline\b": "sparkline",
    rb"<(\w+:)?mergeCell\b": "merged range",
    rb"<(\w+:)?control\b": "control",
    rb"<(\w+:)?connection\b": "connection",
    rb"<(\w+:)?protectedRange\b": "allow-edit range",
    rb"<(\w+:)?customSheetView\b": "custom view",
    rb"<(\w+:)?fileSharing\b": "password to modify",
    rb"<(\w+:)?ignoredError\b": "ignored error",
    rb"<(\w+:)?rPh\b": "phonetic",
    rb"<(\w+:)?c [^>]*\bcm=": "dynamic array",
    rb"<(\w+:)?c [^>]*\bvm=": "picture or data type",
    rb"/printerSettings\"": "printer settings",
    rb"/customXml\"": "custom XML",
    rb"/xmlMaps\"": "XML map",
    rb"/revisionLog\"": "revision log",
    rb"/thumbnail\"": "thumbnail",
    rb"/webextension\"": "add-in",
}


def count_markers(path: str) -> Counter[str]:
    with zipfile.ZipFile(path) as package:
        xml = b"".join(package.read(name) for name in package.namelist() if name.endswith((".xml", ".rels")))
    return Counter({words: len(re.findall(pattern, xml)) for pattern, words in MARKERS.items()})


def changed_cells(book: openpyxl.Workbook) -> list[str]:
    """The cells that openpyxl is known to change. It clears those under a merged range, and respaces formulas."""
    cells = []
    for sheet in book.worksheets:
        merged = (sheet.cell(*at) for area in sheet.merged_cells.ranges for at in list(area.cells)[1:])
        spaced = (cell for cell in sheet._cells.values() if cell.data_type == "f" and "\n" in str(cell.value))
        cells += [f"{book.sheetnames.index(sheet.title)}!{cell.coordinate}" for cell in (*merged, *spaced)]
    return cells


def resave_all(paths: list[str]) -> None:
    """Writes each saved copy, and `facts.json`, into the working directory."""
    warnings.simplefilter("ignore")
    facts = []
    for old in paths:
        new = Path(old).stem + ".xlsx"
        try:
            book = openpyxl.load_workbook(old)
            book.save(new)
        except IndexError:
            # openpyxl finds no sheets in a Strict OOXML file.
            continue
        losses = sorted(count_markers(old) - count_markers(new))
        facts.append({"old": old, "new": new, "losses": losses, "changed_cells": changed_cells(book)})
    Path("facts.json").write_text(json.dumps(facts))
