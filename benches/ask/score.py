"""Runs `anvil ask` on SpreadsheetBench tasks, applies each result, and compares its stored values with the answer's."""

import argparse
import contextlib
import json
import os
import random
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

from xlsx_package import READ_ERRORS, Package, Value, address, positions_in

# The positions were typed by people, and their quotes are often misplaced: `'A'!B1`, `A'!B1`, `'A!B1'`, `'A!'B1`.
POSITION = re.compile(r"(?:(?P<sheet>[^!]+)!)?'?(?P<area>[A-Z]+\d+(?::[A-Z]+\d+)?)'?(?:,\s*|$)")
ENDPOINT_FAILED = 5
WRONG_USAGE = 2


def answer_areas(task: dict[str, Any], sheets: list[str]) -> list[tuple[str, str]]:
    """The sheet and range of each part of the answer. A task that names no sheet means the first."""
    named = task["answer_sheet"] or sheets[0]
    defaults = [named] if named in sheets else [name.strip("' ") for name in named.split(",")]
    return [
        (sheet, match["area"])
        for match in POSITION.finditer(task["answer_position"])
        for sheet in ([match["sheet"].strip("'")] if match["sheet"] else defaults)
    ]


def comparable(value: Value | None) -> float | str:
    """Numbers count to two decimals, also if they are stored as text. An empty cell equals empty text."""
    content = value[1] if value else ""
    with contextlib.suppress(ValueError):
        return round(float(content), 2)
    return content


def differences(ours: Package, answer: Package, areas: list[tuple[str, str]]) -> list[str]:
    found = []
    for name, area in areas:
        if name not in ours.sheets:
            found.append(f"there is no sheet {name}")
            continue
        for position in sorted(positions_in(area)):
            actual, expected = (comparable(book.sheets[name].value(position)) for book in (ours, answer))
            if actual != expected:
                found.append(f"{name}!{address(position)} is {actual!r:.40}, not {expected!r:.40}")
    return found


def score(task: dict[str, Any], arguments: argparse.Namespace) -> tuple[str, str]:
    """Returns the verdict and its reason."""
    source, directory = arguments.data / task["id"], arguments.keep / task["id"]
    answer = Package(source / "answer.xlsx")
    areas = answer_areas(task, list(answer.sheet_parts))
    if not areas or any(name not in answer.sheet_parts for name, _ in areas):
        return "skipped", f"the answer has no {task['answer_position']}"
    if not differences(Package(source / "input.xlsx"), answer, areas):
        return "skipped", "the input already has the answer's values"
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    workbook = Path(shutil.copyfile(source / "input.xlsx", directory / "input.xlsx"))

    def anvil(*words: str) -> subprocess.CompletedProcess[str]:
        # The task has a store of its own, so the user's runs are not touched.
        environment = {**os.environ, "XDG_STATE_HOME": str(directory / "state")}
        command = [arguments.anvil, *words]
        return subprocess.run(command, cwd=directory, env=environment, input="", capture_output=True, text=True)

    places = " and ".join(f"{area} of the sheet {json.dumps(name)}" for name, area in areas)
    request = f"{task['instruction']}\n\nMake the change in {workbook.name} itself. The result goes in {places}."
    asked = anvil("ask", "--json", *arguments.ask_option, "--", request, workbook.name)
    (directory / "transcript.txt").write_text(f"{request}\n\n{asked.stderr}\n{asked.stdout}", encoding="utf-8")
    result = json.loads(asked.stdout or "{}")
    if asked.returncode == WRONG_USAGE:
        sys.exit(asked.stderr)
    if asked.returncode == ENDPOINT_FAILED:
        return "endpoint failed", result["error"]
    if result["ending"] != "changed":
        return result["ending"], result.get("error") or result["reply"]
    applied = anvil("apply", result["run_id"], "--yes")
    if applied.returncode != 0:
        return "not applied", applied.stderr
    try:
        wrong = differences(Package(workbook), answer, areas)
    except READ_ERRORS as error:
        return "wrong", f"the applied file cannot be read: {error!r}"
    return ("wrong", f"{len(wrong)} cells; {wrong[0]}") if wrong else ("right", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("anvil", type=os.path.abspath, help="the binary to measure")
    parser.add_argument("keep", type=lambda path: Path(path).absolute(), help="keep each task's files here")
    parser.add_argument("data", type=Path, help="the directory that holds tasks.jsonl")
    parser.add_argument("--sample", type=int, metavar="COUNT", help="run this many tasks, chosen at random")
    parser.add_argument("--seed", type=int, default=1, help="choose another sample")
    parser.add_argument("--only", nargs="+", metavar="ID", help="run only these tasks")
    parser.add_argument(
        "--ask-option", action="append", default=[], metavar="OPTION", help="such as --ask-option=--context=8000"
    )
    arguments = parser.parse_args()
    lines = (arguments.data / "tasks.jsonl").read_text(encoding="utf-8").split("\n")
    tasks = [json.loads(line) for line in lines if line.strip()]
    tasks = [task for task in tasks if not arguments.only or task["id"] in arguments.only]
    random.Random(arguments.seed).shuffle(tasks)
    counts: Counter[str] = Counter()
    for task in tasks[: arguments.sample]:
        started = time.monotonic()
        verdict, reason = score(task, arguments)
        counts[verdict] += 1
        print(f"{task['id']}: {verdict} in {time.monotonic() - started:.0f} s {reason!r:.200}", flush=True)
    scored = counts.total() - counts["skipped"]
    if not scored:
        sys.exit("found nothing to measure")
    others = "".join(f"; {count} {verdict}" for verdict, count in counts.most_common() if verdict != "right")
    print(f"{counts['right']} of {scored} right ({counts['right'] / scored:.1%}){others}")


if __name__ == "__main__":
    main()
