"""Shared helpers for the tests of merging.

ANVIL_BINARY must be the path of the command, and ANVIL_SOCKET the socket of a running daemon. `workbooks` is imported
from tests/clients.
"""

import json
import os
import re
import subprocess
import textwrap
import zipfile
from pathlib import Path

import openpyxl
import pandas
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.styles import Font, PatternFill

ANVIL = os.environ["ANVIL_BINARY"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Changes to a new directory, as a user with no stored runs."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def anvil(*args, code=0, stdin=""):
    process = subprocess.run([ANVIL, *args], capture_output=True, text=True, input=stdin, timeout=300)
    assert process.returncode == code, process.stdout + process.stderr
    return process


def merge(original, edited, *args, is_merged=True):
    """Merges into `merged` with the original's extension, and returns the diff."""
    out = Path(original).with_stem("merged")
    out.unlink(missing_ok=True)
    diff = json.loads(anvil("merge", original, edited, "--out", out, "--json", *args).stdout)
    assert diff["merge"]["merged"] == is_merged, diff["merge"]
    return diff


def edit(original, code, *args, is_merged=True, **options):
    """Runs `code` on `book` and its first `sheet` with openpyxl, and merges the result."""
    book = openpyxl.load_workbook(original, **options)
    names = {name.__name__: name for name in (BarChart, Reference, Comment, Font, PatternFill, openpyxl)}
    exec(textwrap.dedent(code), {"book": book, "sheet": book.worksheets[0], **names})
    edited = Path(original).with_stem("edited")
    book.save(edited)
    return merge(original, edited, *args, is_merged=is_merged)


def through_pandas(original, code, read="", write="", is_merged=True):
    """Reads `table` with pandas, runs `code`, saves the table over nothing else, and merges the result."""
    kind, edited = "excel" if original.endswith("xlsx") else "csv", Path(original).with_stem("edited")
    script = f"table = pandas.read_{kind}({original!r}, {read})\n{textwrap.dedent(code)}\n"
    exec(f"{script}table.to_{kind}({str(edited)!r}, {write})", {"pandas": pandas})
    return merge(original, edited, is_merged=is_merged)


def run(name, code, *args):
    """Runs `code` in a jail on `book` and its first `sheet`, and returns the run's diff."""
    script = f"import openpyxl\nbook = openpyxl.load_workbook({name!r})\nsheet = book.worksheets[0]\n"
    script += f"{textwrap.dedent(code)}\nbook.save({name!r})"
    return json.loads(anvil("run", "-", name, "--json", *args, stdin=script).stdout)["diffs"][0]


def parts(name):
    with zipfile.ZipFile(name) as package:
        return {part: package.read(part) for part in package.namelist()}


def changed_parts(old, new):
    old, new = parts(old), parts(new)
    return sorted(part for part in old.keys() | new.keys() if old.get(part) != new.get(part))


def find(name, part, pattern):
    """All matches of `pattern` in the parts whose names contain `part`."""
    texts = (content.decode(errors="replace") for member, content in sorted(parts(name).items()) if part in member)
    return [match for text in texts for match in re.findall(pattern, text)]


def rows(name="merged.xlsx", sheet=0, **options):
    """A sheet's cells: formulas as they are written, or with `data_only` their stored results."""
    return [list(row) for row in openpyxl.load_workbook(name, **options).worksheets[sheet].values]


def value(address, name="merged.xlsx", **options):
    sheet, cell = address.split("!")
    return openpyxl.load_workbook(name, **options)[sheet][cell].value


def warnings(diff):
    return [warning["kind"] for warning in diff["warnings"]]


def groups(diff):
    return [group["description"] for group in diff["merge"]["groups"]]


def group_id(diff, words):
    (found,) = (group["id"] for group in diff["merge"]["groups"] if words in group["description"])
    return found
