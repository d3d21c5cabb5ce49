"""What the measurements share: their command line, and running `anvil merge`."""

import argparse
import json
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

TIMEOUT_SECONDS = 300


class NotMerged(Exception):
    pass


def merge_command(anvil: Path, original: Path, edited: Path, merged: Path) -> list[str]:
    return [str(anvil), "merge", str(original), str(edited), "--out", str(merged), "--json"]


def merge(anvil: Path, original: Path, edited: Path, merged: Path) -> None:
    """Writes `merged`, and Anvil's report beside it."""
    merged.unlink(missing_ok=True)
    command = merge_command(anvil, original, edited, merged)
    try:
        process = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        raise NotMerged(f"no answer in {TIMEOUT_SECONDS} s") from None
    merged.with_name("report.json").write_text(process.stdout)
    try:
        report = json.loads(process.stdout)["merge"]
    except (ValueError, KeyError):
        raise NotMerged(f"exit {process.returncode} with no report: {process.stderr.strip()[:300]!r}") from None
    outcome = (process.returncode, report["merged"], merged.exists())
    if outcome == (0, False, True):
        raise NotMerged(report["reason"])
    if outcome != (0, True, True):
        raise NotMerged(f"the exit code, the report and whether the file exists disagree: {outcome}")


def select(names: Iterable[str], only: list[str]) -> list[str]:
    """The names that `--only` lists, with or without their directory and extension. All, if it lists none."""
    spellings = {name: {name, Path(name).name, Path(name).stem} for name in names}
    if unknown := set(only).difference(*spellings.values()):
        sys.exit(f"nothing is named {', '.join(sorted(unknown))}")
    if not spellings:
        sys.exit("found nothing to measure")
    return [name for name in spellings if not only or spellings[name].intersection(only)]


def first_few(problems: list[str]) -> str:
    return "; ".join(problems[:3]) + (f"; and {len(problems) - 3} more" if len(problems) > 3 else "")


def main(measure: Callable[[argparse.Namespace], bool], description: str, data: str | None = None) -> None:
    """Parses the command line, and exits with 0 if `measure` meets its target."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("anvil", type=Path, help="the binary to measure")
    if data:
        parser.add_argument("data", type=Path, help=data)
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help="measure only these")
    parser.add_argument("--keep", type=Path, metavar="DIRECTORY", help="keep the files here")
    arguments = parser.parse_args()
    arguments.anvil = arguments.anvil.absolute()
    # openpyxl warns of everything that it drops.
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as temporary:
        arguments.keep = arguments.keep or Path(temporary)
        sys.exit(0 if measure(arguments) else 1)
