"""Each daemon is the binary that ANVIL_BINARY names, with this interpreter in its jails."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from anvil_sandbox import Client

ORDERS = Path(__file__).parents[3] / "examples/sales/orders.csv"


def eventually(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextlib.contextmanager
def serve(config="", profile="preload = []"):
    """Gives the daemon's process, whose `socket` is the path."""
    with tempfile.TemporaryDirectory(prefix="anvil test %") as name:
        home = Path(name)
        (home / "profiles").mkdir()
        (home / "profiles/default.toml").write_text(profile)
        (home / "config.toml").write_text(config)
        options = ["--socket", home / "socket", "--config", home / "config.toml", "--python", sys.executable]
        with (home / "log").open("w") as log:
            daemon = subprocess.Popen([os.environ["ANVIL_BINARY"], "serve", *options], stderr=log)
        daemon.socket = str(home / "socket")
        try:
            eventually(lambda: "listening" in (home / "log").read_text() or daemon.poll() is not None)
            assert daemon.poll() is None, (home / "log").read_text()
            yield daemon
        finally:
            daemon.terminate()
            daemon.wait()


@pytest.fixture(scope="session")
def socket():
    with serve(profile="") as daemon:
        yield daemon.socket


@pytest.fixture
def client(socket):
    with Client(socket) as client:
        yield client


@pytest.fixture
def session(client):
    with client.session() as session:
        yield session


@pytest.fixture
def own_home(monkeypatch):
    """A user with no daemon yet."""
    with tempfile.TemporaryDirectory() as home:
        for name in ("XDG_RUNTIME_DIR", "XDG_STATE_HOME", "XDG_CONFIG_HOME"):
            monkeypatch.setenv(name, home)
        monkeypatch.setenv("ANVIL_PYTHON", sys.executable)
        monkeypatch.setenv("PATH", str(Path(os.environ["ANVIL_BINARY"]).parent), prepend=":")
        monkeypatch.delenv("ANVIL_SOCKET", raising=False)
        yield Path(home)
        subprocess.run(["anvil", "stop"], check=True)


def value_of(session, code, **options):
    result = session.run(code, **options)
    assert (result.outcome, result.denials) == ("ok", []), result
    return result.value
