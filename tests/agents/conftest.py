"""Shared fixtures. The daemon is the binary at ANVIL_BINARY, and its jails use the interpreter at ANVIL_PYTHON."""

import json
import os
import runpy
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
NOTES = "Prices are from March.\n"
RAISE_PRICES = (EXAMPLES / "sales/raise_prices.py").read_text()
# Commands that a model might give.
RAISE_PRICES_COMMAND = f"python - <<'END'\n{RAISE_PRICES}END"
KILL_INTERPRETER = "kill -9 $PPID; sleep 600"

os.environ.update(
    LANGSMITH_TRACING="false",
    LITELLM_LOCAL_MODEL_COST_MAP="true",
    OPENAI_AGENTS_DISABLE_TRACING="true",
    OTEL_SDK_DISABLED="true",
)


def anvil(*args):
    """Runs the command, which must succeed, and returns what it printed."""
    result = subprocess.run(["anvil", *args], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def stored_runs():
    return set((Path(os.environ["XDG_STATE_HOME"]) / "anvil/runs").glob("*"))


def changes(run_id):
    """The names of the files that a stored run wrote, and of those that it deleted."""
    run = json.loads(anvil("show", run_id, "--json"))
    return sorted(artifact["path"] for artifact in run["artifacts"]), run["deleted"]


def example(name):
    """The `main` of an example, which takes the model."""
    return runpy.run_path(EXAMPLES / f"agents/{name}.py")["main"]


@pytest.fixture(scope="session", autouse=True)
def home():
    """Sets up a user who has no daemon yet. The first test starts one, as a user's program would."""
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        for name in ("XDG_RUNTIME_DIR", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "DSPY_CACHEDIR"):
            patch.setenv(name, home)
        patch.setenv("PATH", str(Path(os.environ["ANVIL_BINARY"]).parent), prepend=":")
        patch.delenv("ANVIL_SOCKET", raising=False)
        yield Path(home)
        anvil("stop")


class Project:
    """The user's directory."""

    def __init__(self, path):
        self.path = path
        self.original = self.contents()

    def contents(self):
        return {str(file.relative_to(self.path)): file.read_bytes() for file in self.path.rglob("*") if file.is_file()}

    def review_apply_and_undo(self, run_id):
        """For a run that raised the prices in the workbook, and changed the month in the notes."""
        assert self.contents() == self.original
        assert changes(run_id) == (["docs/notes.txt", "prices.xlsx"], [])
        shown = anvil("show", run_id)
        assert "Merged: kept 1 chart" in shown and "Prices are from April." in shown

        anvil("apply", run_id, "--yes")
        assert self.contents().keys() == self.original.keys()
        assert (self.path / "docs/notes.txt").read_text() == NOTES.replace("March", "April")
        with zipfile.ZipFile(self.path / "prices.xlsx") as workbook:
            # openpyxl alone would have left the chart on the old rows.
            assert b"$D$2:$D$4" in workbook.read("xl/charts/chart1.xml")

        anvil("undo", run_id)
        assert self.contents() == self.original


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Makes a directory with a workbook and a text file the current one."""
    path = tmp_path / "project"
    (path / "docs").mkdir(parents=True)
    (path / "docs/notes.txt").write_text(NOTES)
    shutil.copy(EXAMPLES / "sales/prices.xlsx", path)
    monkeypatch.chdir(path)
    return Project(path)


@pytest.fixture
def private_file():
    """A file of the user's that is no input. It is not in /tmp, because a jail has a /tmp of its own."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        file = Path(directory, "private.txt")
        file.write_text("canary")
        yield file
