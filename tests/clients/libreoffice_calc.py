"""Edits workbooks in one headless LibreOffice. It needs the system's Python, with python3-uno.

Each line of stdin is a job: {"open": PATH, "steps": [...], "save": PATH}. The steps are those of
`merge_libreoffice.py`. Each job is answered with a line of JSON: null, or what went wrong.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import uno
from com.sun.star.beans import PropertyValue
from com.sun.star.connection import NoConnectException
from com.sun.star.table import TableSortField

TIMEOUT_SECONDS = 120
# Without a filter, LibreOffice would open a damaged file as text.
XLSX = "Calc MS Excel 2007 XML"


def properties(**values):
    return tuple(PropertyValue(Name=name, Value=value) for name, value in values.items())


def kill(process):
    """`soffice` is a launcher, so this ends the process group that it leads."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def time_limit(process):
    """A call into LibreOffice cannot be interrupted, but it fails when LibreOffice ends."""
    timer = threading.Timer(TIMEOUT_SECONDS, kill, [process])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def connect(process, connection):
    local = uno.getComponentContext()
    resolver = local.ServiceManager.createInstanceWithContext("com.sun.star.bridge.UnoUrlResolver", local)
    while process.poll() is None:
        with suppress(NoConnectException):
            remote = resolver.resolve(f"uno:{connection}StarOffice.ComponentContext")
            return remote.ServiceManager.createInstanceWithContext("com.sun.star.frame.Desktop", remote)
        time.sleep(0.1)
    sys.exit(f"LibreOffice ended with {process.returncode} before it accepted a connection")


def apply(sheet, action, arguments):
    match action, *arguments:
        case "insert_rows", first, count:
            sheet.Rows.insertByIndex(first - 1, count)
        case "delete_rows", first, count:
            sheet.Rows.removeByIndex(first - 1, count)
        case "insert_cols", first, count:
            sheet.Columns.insertByIndex(first - 1, count)
        case "delete_cols", first, count:
            sheet.Columns.removeByIndex(first - 1, count)
        case "rename", name:
            sheet.Name = name
        case "write", row, column, value:
            sheet.getCellByPosition(column - 1, row - 1).setDataArray(((value,),))
        case "sort", top, bottom, width, column, is_descending:
            field = TableSortField(Field=column - 1, IsAscending=not is_descending)
            fields = uno.Any("[]com.sun.star.table.TableSortField", (field,))
            rows = sheet.getCellRangeByPosition(0, top - 1, width - 1, bottom - 1)
            rows.sort(properties(SortFields=fields, ContainsHeader=False))
        case _:
            raise ValueError(f"unknown step {action} {arguments}")


def run(desktop, job):
    book = desktop.loadComponentFromURL(
        Path(job["open"]).as_uri(), "_blank", 0, properties(Hidden=True, FilterName=XLSX)
    )
    if book is None:
        raise ValueError("LibreOffice cannot open it")
    try:
        for sheet, action, *arguments in job["steps"]:
            apply(book.Sheets.getByName(sheet), action, arguments)
        book.calculateAll()
        book.storeToURL(Path(job["save"]).as_uri(), properties(FilterName=XLSX))
    finally:
        book.close(True)


def serve(profile):
    # A profile and a pipe of its own keep this LibreOffice apart from any that the user has open.
    connection = f"pipe,name=anvil-test-{uuid.uuid4().hex};urp;"
    options = ["--headless", "--norestore", f"-env:UserInstallation={profile.as_uri()}", f"--accept={connection}"]
    process = subprocess.Popen(
        ["soffice", *options], stdin=subprocess.DEVNULL, stdout=sys.stderr, start_new_session=True
    )
    try:
        with time_limit(process):
            desktop = connect(process, connection)
        for line in sys.stdin:
            try:
                with time_limit(process):
                    run(desktop, json.loads(line))
                print("null", flush=True)
            except Exception as error:
                print(json.dumps(f"{type(error).__name__}: {error}"), flush=True)
        # Asked to end, it removes its pipes. The connection may close before it answers.
        with suppress(Exception), time_limit(process):
            desktop.terminate()
            process.wait()
    finally:
        if process.returncode is None:
            kill(process)
            process.wait()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as profile:
        serve(Path(profile))
