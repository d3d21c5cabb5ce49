"""Shared fixtures. They start the daemon from the binary at ANVIL_BINARY, and its jails use this interpreter."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from anvil_sandbox import Client, UnavailableError

ORDERS = Path(__file__).parents[3] / "examples/sales/orders.csv"


def eventually(condition):
    """Waits until `condition()` is true, and fails after two minutes."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_ready(socket):
    """Whether a daemon answers on `socket`. One that is still starting holds the call until it is ready."""
    try:
        return Client(socket).check("pass").ok
    except UnavailableError:
        return False


@contextlib.contextmanager
def serve(config="", profile="preload = []", workbench=""):
    """Starts a daemon and yields its `Popen`, with the socket's path added as the attribute `socket`."""
    # The space and the % check that socket paths need no escaping.
    with tempfile.TemporaryDirectory(prefix="anvil test %") as name:
        home = Path(name)
        (home / "profiles").mkdir()
        (home / "profiles/default.toml").write_text(profile)
        (home / "profiles/workbench.toml").write_text(workbench)
        (home / "config.toml").write_text(config)
        options = ["--socket", home / "socket", "--config", home / "config.toml", "--python", sys.executable]
        with (home / "log").open("w") as log:
            daemon = subprocess.Popen([os.environ["ANVIL_BINARY"], "serve", *options], stderr=log)
        daemon.socket = str(home / "socket")
        try:
            eventually(lambda: is_ready(daemon.socket) or daemon.poll() is not None)
            assert daemon.poll() is None, (home / "log").read_text()
            yield daemon
        finally:
            daemon.terminate()
            daemon.wait()


@pytest.fixture(scope="session")
def socket():
    """The socket of a daemon that all tests share. It has the default profile, which preloads libraries."""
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
def fresh_home(monkeypatch):
    """Sets up the environment of a user who has no daemon yet, and yields that user's directory."""
    with tempfile.TemporaryDirectory() as home:
        for name in ("XDG_RUNTIME_DIR", "XDG_STATE_HOME", "XDG_CONFIG_HOME"):
            monkeypatch.setenv(name, home)
        monkeypatch.setenv("ANVIL_PYTHON", sys.executable)
        monkeypatch.setenv("PATH", str(Path(os.environ["ANVIL_BINARY"]).parent), prepend=":")
        monkeypatch.delenv("ANVIL_SOCKET", raising=False)
        yield Path(home)
        subprocess.run(["anvil", "stop"], check=True)


def value_of(session, code, **options):
    """Runs a step that must succeed without denials, and returns its value."""
    result = session.run(code, **options)
    assert (result.outcome, result.denials) == ("ok", []), result
    return result.value
