"""These tests run against the daemon at ANVIL_SOCKET, once for each isolation level. ANVIL_PID is its pid."""

import os
import tempfile
import time
from pathlib import Path

import pytest

from anvil_sandbox import Client, _daemon

KERNEL_ONLY = {"skip": ["precheck", "hook"]}
ISOLATION = os.environ["ANVIL_ISOLATION"]
needs_copies = pytest.mark.skipif(ISOLATION == "rlimit-only", reason="this level rolls back by replay alone")


@pytest.fixture
def client(monkeypatch):
    connect, own_uid = _daemon._connect, os.geteuid()

    def connect_as_the_daemons_user(path):
        """Some daemons serve only an ordinary user, who may be unable to read this interpreter's files."""
        os.seteuid(os.stat(path).st_uid)
        try:
            return connect(path)
        finally:
            os.seteuid(own_uid)

    monkeypatch.setattr(_daemon, "_connect", connect_as_the_daemons_user)
    with Client() as client:
        yield client


@pytest.fixture
def session(client):
    with client.session(memory_mb=200) as session:
        yield session


@pytest.fixture
def canary():
    """The path of a file that only the jail keeps code from reading."""
    with tempfile.NamedTemporaryFile(dir="/var/tmp") as file:
        os.chmod(file.name, 0o644)
        yield file.name


def value_of(session, code, **options):
    """Runs a step that must succeed without denials, and returns its value."""
    result = session.run(code, **options)
    assert (result.outcome, result.denials) == ("ok", []), result
    return result.value


def kill(session, code="", **options):
    """Runs `code` in a step that then ends the interpreter, and that must be rolled back."""
    result = session.run(f"{code}\nimport os\nos._exit(3)", **options)
    assert (result.exit_code, result.rolled_back, result.state_lost) == (3, True, False), result
    return result


def was_replayed(result):
    return any("running" in notice for notice in result.notices)


def descendants(pid=None):
    """The daemon's processes, zombies included, as dicts of the fields in /proc/PID/status."""
    found = []
    try:
        tasks = Path(f"/proc/{pid or os.environ['ANVIL_PID']}/task").iterdir()
        children = [child for task in tasks for child in (task / "children").read_text().split()]
    except (FileNotFoundError, ProcessLookupError):
        return descendants() if pid is None else []
    for child in children:
        try:
            lines = Path(f"/proc/{child}/status").read_text().splitlines()
        except (FileNotFoundError, ProcessLookupError):
            continue
        found += [dict(line.split(":\t", 1) for line in lines if ":\t" in line), *descendants(child)]
    return found


def count_in_state(letter):
    return sum(process["State"].startswith(letter) for process in descendants())


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
