"""Connects to the daemon, starting it if needed, and checks that it runs as this user or as root."""

import contextlib
import importlib.metadata
import json
import os
import shutil
import socket
import struct
import subprocess
import sys
import threading
import weakref
from typing import Any, TypeVar

from google.protobuf.message import Message

from ._errors import AnvilError, UnavailableError, unresponsive
from ._stream import PING_SECONDS, Stream

# Linux's `struct ucred`: pid, uid and gid.
_UCRED = struct.Struct("iII")
# From macOS's <sys/un.h> and <sys/ucred.h>.
_SOL_LOCAL = 0
_LOCAL_PEERCRED = 1
_LOCAL_PEERPID = 2
_XUCRED_BYTES = 76

_Response = TypeVar("_Response", bound=Message)


class Daemon:
    """Opens gRPC calls to one daemon, and tracks them so that `close` can end them all."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        given_path = os.fspath(path or os.environ.get("ANVIL_SOCKET", ""))
        # If the user chose a socket, we never fall back to another daemon.
        self._may_autostart = not given_path
        self._path = os.path.abspath(given_path) if given_path else ""
        self._lock = threading.Lock()
        self._streams: weakref.WeakSet[Stream[Any]] = weakref.WeakSet()

    def open(self, method: str, response_type: type[_Response]) -> Stream[_Response]:
        """Starts a streaming call on a new connection."""
        with self._lock:
            connected = _connect(self._path) if self._path else None
            # A per-user daemon exits when it is idle, so any call may have to start it again.
            if not connected and self._may_autostart:
                self._path = _find_or_start()
                connected = _connect(self._path)
            if not connected:
                raise UnavailableError(f"no daemon is listening on {self._path}; start one with `anvil serve`")
            connection, pid = connected
            stream = Stream(connection, method, response_type, unresponsive(self._path, pid))
            self._streams.add(stream)
        return stream

    def call(self, method: str, request: Message, response_type: type[_Response]) -> _Response:
        """Makes a unary call and returns its response."""
        with contextlib.closing(self.open(method, response_type)) as stream:
            stream.send(request, is_last=True)
            return stream.receive()

    def command_options(self) -> list[str]:
        """The options with which the `anvil` command uses this daemon."""
        return [] if self._may_autostart else ["--socket", self._path]

    def close(self) -> None:
        """Ends every call in progress."""
        with self._lock:
            for stream in list(self._streams):
                stream.close()


def _connect(path: str) -> tuple[socket.socket, int] | None:
    """Returns a connection and the daemon's pid, or None if no daemon is listening."""
    with contextlib.ExitStack() as close_on_failure:
        connection = close_on_failure.enter_context(socket.socket(socket.AF_UNIX))
        connection.settimeout(PING_SECONDS)
        try:
            connection.connect(path)
        except (FileNotFoundError, ConnectionRefusedError):
            return None
        except OSError as error:
            raise UnavailableError(f"cannot reach the daemon on {path}: {error}") from None
        pid, uid = _peer_credentials(connection)
        if uid not in (0, os.geteuid()):
            raise AnvilError(f"{path} is served by uid {uid}, which is neither you nor root; name another socket")
        close_on_failure.pop_all()
        return connection, pid


def _peer_credentials(connection: socket.socket) -> tuple[int, int]:
    """Returns the pid and uid of the process at the other end."""
    if sys.platform == "darwin":
        pid = connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID)
        xucred = connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERCRED, _XUCRED_BYTES)
        _version, uid = struct.unpack_from("II", xucred)
        return pid, uid
    pid, uid, _gid = _UCRED.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _UCRED.size))
    return pid, uid


def _find_or_start() -> str:
    """Returns the daemon's socket path, from `anvil status`, which starts a daemon if none is running."""
    return str(run_command(["status", "--json"], UnavailableError)["socket"])


def run_command(arguments: list[str], error_type: type[AnvilError], stdin: bytes = b"") -> dict[str, Any]:
    """Runs the `anvil` command, and returns the JSON that it prints. If it fails, this raises `error_type`.

    The command inherits stderr, so the user sees its progress if it must first build the Python environment.
    """
    environment = {name: value for name, value in os.environ.items() if name != "ANVIL_SOCKET"}
    command = [_find_binary(), *arguments]
    finished = subprocess.run(command, input=stdin, stdout=subprocess.PIPE, env=environment, check=False)
    reply: dict[str, Any] = json.loads(finished.stdout or "{}")
    if finished.returncode != 0:
        raise error_type(reply.get("error", f"`anvil {arguments[0]}` failed with exit code {finished.returncode}"))
    return reply


def _find_binary() -> str:
    """Returns the `anvil` command that was installed with this package, or else the one on PATH.

    The package's files come first because its virtual environment may not be active, and so not on PATH.
    """
    for distribution in importlib.metadata.distributions(name="anvil-sandbox"):
        for file in distribution.files or ():
            if file.name == "anvil":
                return str(file.locate())
    if binary := shutil.which("anvil"):
        return binary
    raise UnavailableError("the `anvil` command is missing; reinstall anvil-sandbox, or put the command on PATH")
