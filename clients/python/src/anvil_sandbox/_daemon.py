"""Finds or starts the daemon, and checks who it is."""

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

_Response = TypeVar("_Response", bound=Message)


class Daemon:
    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self._named = os.fspath(path or os.environ.get("ANVIL_SOCKET", ""))
        self._path = self._named and os.path.abspath(self._named)
        self._lock = threading.Lock()
        self._streams: weakref.WeakSet[Stream[Any]] = weakref.WeakSet()

    def open(self, method: str, response: type[_Response]) -> Stream[_Response]:
        with self._lock:
            # The user's own daemon exits when it is idle, and so may have to be started again.
            found = _connect(self._path) if self._path else None
            if not found and not self._named:
                self._path = _find_or_start()
                found = _connect(self._path)
            if not found:
                raise UnavailableError(f"no daemon is listening on {self._path}; start one with `anvil serve`")
            connection, pid = found
            stream = Stream(connection, method, response, unresponsive(self._path, pid))
            self._streams.add(stream)
        return stream

    def call(self, method: str, request: Message, response: type[_Response]) -> _Response:
        with contextlib.closing(self.open(method, response)) as stream:
            stream.send(request, is_last=True)
            return stream.receive()

    def close(self) -> None:
        with self._lock:
            for stream in list(self._streams):
                stream.close()


def _connect(path: str) -> tuple[socket.socket, int] | None:
    """A connection and the daemon's pid, if one is listening."""
    with contextlib.ExitStack() as unless_kept:
        connection = unless_kept.enter_context(socket.socket(socket.AF_UNIX))
        connection.settimeout(PING_SECONDS)
        try:
            connection.connect(path)
        except (FileNotFoundError, ConnectionRefusedError):
            return None
        except OSError as error:
            raise UnavailableError(f"cannot reach the daemon on {path}: {error}") from None
        pid, uid = _peer(connection)
        if uid not in (0, os.geteuid()):
            raise AnvilError(f"{path} is served by uid {uid}, which is neither you nor root; name another socket")
        unless_kept.pop_all()
        return connection, pid


def _peer(connection: socket.socket) -> tuple[int, int]:
    """The pid and uid of whoever listens."""
    if sys.platform == "darwin":
        # At the level SOL_LOCAL: LOCAL_PEERPID, and LOCAL_PEERCRED, whose second field is the uid.
        return connection.getsockopt(0, 2), struct.unpack_from("II", connection.getsockopt(0, 1, 76))[1]
    pid, uid, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return pid, uid


def _find_or_start() -> str:
    """Leaves it to the command, whose progress shows on stderr if it has to build the environment first."""
    command = [_binary(), "status", "--json"]
    environment = {name: value for name, value in os.environ.items() if name != "ANVIL_SOCKET"}
    status = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=environment, check=False)
    answer = json.loads(status.stdout or "{}")
    if "socket" not in answer:
        raise UnavailableError(answer.get("error", f"`anvil status` failed with exit code {status.returncode}"))
    return str(answer["socket"])


def _binary() -> str:
    """The one that came with this package, which is not on PATH unless its environment is active."""
    packaged = (file for found in importlib.metadata.distributions(name="anvil-sandbox") for file in found.files or ())
    binary = next((str(file.locate()) for file in packaged if file.name == "anvil"), None) or shutil.which("anvil")
    if not binary:
        raise UnavailableError("the `anvil` command is missing; reinstall anvil-sandbox, or put the command on PATH")
    return binary
