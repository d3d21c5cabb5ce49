"""Converts old.csv and new.csv to workbooks, or times python-calamine as it reads those.

usage: workbooks.py write | read
"""

import csv
import datetime
import sys
import time

import openpyxl
from python_calamine import CalamineWorkbook

NAMES = ("old", "new")
COLUMN_TYPES = (str, datetime.date.fromisoformat, str, str, int, float, float, str, str, int)


def write(name: str) -> None:
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    with open(f"{name}.csv", newline="") as file:
        rows = csv.reader(file)
        sheet.append(next(rows))
        for row in rows:
            sheet.append([convert(text) for convert, text in zip(COLUMN_TYPES, row, strict=True)])
    workbook.save(f"{name}.xlsx")


def seconds_to_read() -> float:
    started = time.perf_counter()
    for name in NAMES:
        CalamineWorkbook.from_path(f"{name}.xlsx").get_sheet_by_index(0).to_python()
    return time.perf_counter() - started


if sys.argv[1] == "write":
    for each in NAMES:
        write(each)
else:
    print(seconds_to_read())
