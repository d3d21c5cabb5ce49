"""A worker's control channel. A message is its length in four big-endian bytes, a line of JSON, and any attachment."""

import contextlib
import select
import socket
import threading
from collections.abc import Iterator
from json import JSONDecoder, JSONEncoder
from typing import Any

_encode, _decode = JSONEncoder().encode, JSONDecoder().raw_decode


class StepError(Exception):
    """Its argument is the daemon's `StepError`, as JSON data."""


@contextlib.contextmanager
def step(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise StepError({"step": name, "cause": str(error)}) from error


class Control:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        # Reentrant, since a refusal may be reported from a finaliser.
        self._sending = threading.RLock()

    def send(self, message: object, attachment: str = "") -> None:
        data = f"{_encode(message)}\n{attachment}".encode()
        with self._sending:
            self._socket.sendall(len(data).to_bytes(4, "big") + data)

    def has_message(self, wait_milliseconds: int = 0) -> bool:
        events = select.poll()
        events.register(self._socket, select.POLLIN)
        return bool(events.poll(wait_milliseconds))

    def receive(self) -> Any:
        return _decode(self.receive_bytes(int.from_bytes(self.receive_bytes(4), "big")).decode())[0]

    def discard_pending(self) -> None:
        """Drops what the daemon sent to a worker that has died."""
        while self.has_message() and self._socket.recv(1 << 16):
            pass

    def receive_bytes(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            piece = self._socket.recv(size - len(data), socket.MSG_WAITALL)
            if not piece:
                raise EOFError("the daemon has gone")
            data += piece
        return data
