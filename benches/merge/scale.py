"""Times the merge of a one-column edit against its diff, for the tables `values`, `formulas` and `csv`."""

import argparse
import io
import subprocess
import time
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import harness
import openpyxl
import pandas
from python_calamine import CalamineWorkbook

SMALL_ROWS, LARGE_ROWS = 10_000, 100_000
LIMIT_TIMES_DIFF = 2
LIMIT_MB = 500
# Ten times the rows should cost about ten times as much. Sorting and cache misses add a little.
LIMIT_GROWTH = 13
REPEATS = 3

HEADER = ["id", "customer", "region", "quantity", "price", "weight", "status", "batch", "stock", "amount"]
PRICE_RISE = 7

MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
PACKAGE = "http://schemas.openxmlformats.org/package/2006"
RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
CONTENT_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"
STYLES = (
    '<fonts count="1"><font><sz val="11"/><name val="Calibri"/></font></fonts>'
    '<fills count="2"><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill>'
    '</fills><borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>'
    '<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/></cellStyleXfs>'
    '<cellXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0" xfId="0"/></cellXfs>'
    '<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles>'
)

Row = list[str | float]


def table(kind: str, count: int, rise: int) -> list[Row]:
    """The values before the edit, or after it if `rise` is not 0. Only formulas follow the new prices."""
    rows: list[Row] = [[*HEADER]]
    total = 0
    for n in range(count):
        quantity, price = n % 9 + 1, n * 7919 % 997 + 1
        amount = quantity * (price + rise if kind == "formulas" else price)
        total += amount
        customer, region, status = f"Customer {n * 31 % 5003}", f"Region {n % 12}", ("open", "paid", "sent")[n % 3]
        rows.append([f"A{n:06}x", customer, region, quantity, price + rise, n % 89 + 0.25, status, n // 50, n % 211])
        rows[-1].append(amount)
    if kind == "formulas":
        rows.append(["Total", *[""] * 8, total])
    return rows


def csv_bytes(rows: list[Row]) -> bytes:
    """With CRLF, which the edited file lacks and the merge must keep."""
    return "".join(",".join(map(str, row)) + "\r\n" for row in rows).encode()


def xlsx_bytes(rows: list[Row], has_formulas: bool) -> bytes:
    """With shared strings and stored results, as Excel saves it. openpyxl stores no results."""
    strings: dict[str, int] = {}

    def cells(number: int, row: Row) -> Iterator[str]:
        for column, value in zip("ABCDEFGHIJ", row, strict=True):
            if value == "":
                continue
            if isinstance(value, str):
                yield f'<c r="{column}{number}" t="s"><v>{strings.setdefault(value, len(strings))}</v></c>'
            elif has_formulas and column == "J":
                formula = f"D{number}*E{number}" if number < len(rows) else f"SUM(J2:J{number - 1})"
                yield f'<c r="J{number}"><f>{formula}</f><v>{value}</v></c>'
            else:
                yield f'<c r="{column}{number}"><v>{value}</v></c>'

    def relationships(**targets: str) -> str:
        links = (f'<Relationship Id="{k}" Type="{RELATIONSHIPS}/{k}" Target="{to}"/>' for k, to in targets.items())
        return f'<Relationships xmlns="{PACKAGE}/relationships">{"".join(links)}</Relationships>'

    data = "".join(f'<row r="{n}" spans="1:10">{"".join(cells(n, row))}</row>' for n, row in enumerate(rows, 1))
    targets = {"worksheet": "worksheets/sheet1.xml", "sharedStrings": "sharedStrings.xml", "styles": "styles.xml"}
    overrides = "".join(
        f'<Override PartName="/xl/{part}" ContentType="{CONTENT_TYPE}.{kind}+xml"/>'
        for kind, part in {"sheet.main": "workbook.xml", **targets}.items()
    )
    parts = {
        "[Content_Types].xml": f'<Types xmlns="{PACKAGE}/content-types"><Default Extension="rels" '
        f'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>{overrides}</Types>',
        "_rels/.rels": relationships(officeDocument="xl/workbook.xml"),
        "xl/_rels/workbook.xml.rels": relationships(**targets),
        "xl/workbook.xml": f'<workbook xmlns="{MAIN}" xmlns:r="{RELATIONSHIPS}"><sheets>'
        '<sheet name="Orders" sheetId="1" r:id="worksheet"/></sheets><calcPr calcId="191029"/></workbook>',
        "xl/worksheets/sheet1.xml": f'<worksheet xmlns="{MAIN}"><dimension ref="A1:J{len(rows)}"/>'
        f"<sheetData>{data}</sheetData></worksheet>",
        "xl/sharedStrings.xml": f'<sst xmlns="{MAIN}">{"".join(f"<si><t>{text}</t></si>" for text in strings)}</sst>',
        "xl/styles.xml": f'<styleSheet xmlns="{MAIN}">{STYLES}</styleSheet>',
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, xml in parts.items():
            # A bare ZipInfo has a fixed date, so the same table gives the same bytes.
            declared = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n' + xml
            archive.writestr(zipfile.ZipInfo(name), declared, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def write_pair(kind: str, count: int, original: Path, edited: Path) -> None:
    rows = table(kind, count, rise=0)
    content = csv_bytes(rows) if kind == "csv" else xlsx_bytes(rows, kind == "formulas")
    # openpyxl is slow, so keep an earlier run's edit of the same original.
    if edited.exists() and original.exists() and original.read_bytes() == content:
        return
    edited.unlink(missing_ok=True)
    original.write_bytes(content)
    unfinished = edited.with_stem("unfinished")
    if kind == "csv":
        frame = pandas.read_csv(original)
        frame["price"] += PRICE_RISE
        frame.to_csv(unfinished, index=False, lineterminator="\n")
    else:
        book = openpyxl.load_workbook(original)
        for row in range(2, count + 2):
            book.active.cell(row, HEADER.index("price") + 1).value += PRICE_RISE
        book.save(unfinished)
    unfinished.rename(edited)


def check(kind: str, count: int, merged: Path) -> None:
    """A fast merge counts only if it is right."""
    expected = table(kind, count, PRICE_RISE)
    wanted: list[object]
    found: list[object]
    if kind == "csv":
        wanted, found = [*csv_bytes(expected).splitlines(True)], [*merged.read_bytes().splitlines(True)]
    else:
        wanted, found = [*expected], [*CalamineWorkbook.from_path(merged).get_sheet_by_index(0).to_python()]
    for number, (wanted_row, found_row) in enumerate(zip(wanted, found, strict=False), 1):
        if wanted_row != found_row:
            raise harness.NotMerged(f"row {number} is {found_row}, not {wanted_row}")
    if len(found) != len(wanted):
        raise harness.NotMerged(f"it has {len(found)} rows, not {len(wanted)}")
    if kind == "formulas":
        with zipfile.ZipFile(merged) as archive:
            formulas = archive.read("xl/worksheets/sheet1.xml").count(b"</f>")
        if formulas != count + 1:
            raise harness.NotMerged(f"it has {formulas} formulas, not {count + 1}")


def seconds_of(command: list[str], exit_code: int) -> float:
    started = time.perf_counter()
    process = subprocess.run(command, capture_output=True, text=True, timeout=harness.TIMEOUT_SECONDS)
    if process.returncode != exit_code or not process.stdout:
        raise harness.NotMerged(f"{command[1]} exited with {process.returncode}: {process.stderr.strip()[:300]!r}")
    return time.perf_counter() - started


def record_peaks(pid: int, peaks_kb: dict[int, int]) -> None:
    # The process may end at any moment.
    with suppress(FileNotFoundError, ProcessLookupError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                peaks_kb[pid] = int(line.split()[1])
        for thread in Path(f"/proc/{pid}/task").iterdir():
            for child in (thread / "children").read_text().split():
                record_peaks(int(child), peaks_kb)


def peak_mb_of(command: list[str]) -> float:
    """The sum of each process's peak. getrusage gives only the largest, and Anvil reads files in a child process."""
    if not Path("/proc/thread-self/children").exists():
        raise OSError("measuring memory needs /proc/PID/task/TID/children")
    peaks_kb: dict[int, int] = {}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            record_peaks(process.pid, peaks_kb)
            time.sleep(0.002)
    if process.returncode != 0:
        raise harness.NotMerged(f"merge exited with {process.returncode}")
    return sum(peaks_kb.values()) / 1024


def measure_table(anvil: Path, kind: str, count: int, directory: Path) -> tuple[float, float, float]:
    """The seconds of the merge and of the diff, and the merge's megabytes."""
    directory.mkdir(parents=True, exist_ok=True)
    suffix = ".csv" if kind == "csv" else ".xlsx"
    original, edited, merged = (directory / (name + suffix) for name in ("original", "edited", "merged"))
    write_pair(kind, count, original, edited)
    harness.merge(anvil, original, edited, merged)
    check(kind, count, merged)
    merge = harness.merge_command(anvil, original, edited, merged)
    merge_seconds, diff_seconds = [], []
    # The two alternate, so that a busy spell slows both.
    for _ in range(REPEATS):
        diff_seconds.append(seconds_of([str(anvil), "diff", str(original), str(edited), "--json"], exit_code=1))
        merged.unlink()
        merge_seconds.append(seconds_of(merge, exit_code=0))
    merged.unlink()
    return min(merge_seconds), min(diff_seconds), peak_mb_of(merge)


def measure_kind(anvil: Path, kind: str, directory: Path) -> bool:
    measured = []
    for count in (SMALL_ROWS, LARGE_ROWS):
        try:
            measured.append(measure_table(anvil, kind, count, directory / f"{kind}-{count}"))
        except harness.NotMerged as error:
            print(f"{kind}: {count:,} rows were not merged, or wrongly: {error}", flush=True)
            return False
    (small_seconds, _, _), (seconds, diff_seconds, peak_mb) = measured
    times_diff, growth = seconds / diff_seconds, seconds / small_seconds
    targets = {"time": times_diff < LIMIT_TIMES_DIFF, "memory": peak_mb < LIMIT_MB, "growth": growth < LIMIT_GROWTH}
    missed = [name for name, is_met in targets.items() if not is_met]
    print(
        f"{kind}: {LARGE_ROWS:,} rows merge in {seconds:.2f} s and {peak_mb:.0f} MB, "
        f"{times_diff:.2f} times the diff ({diff_seconds:.2f} s) "
        f"and {growth:.1f} times {SMALL_ROWS:,} rows ({small_seconds:.2f} s)"
        + (f"; missed: {', '.join(missed)}" if missed else ""),
        flush=True,
    )
    return not missed


def measure(arguments: argparse.Namespace) -> bool:
    kinds = harness.select(["values", "formulas", "csv"], arguments.only)
    met = [measure_kind(arguments.anvil, kind, arguments.keep) for kind in kinds]
    return all(met)


if __name__ == "__main__":
    harness.main(measure, __doc__)
