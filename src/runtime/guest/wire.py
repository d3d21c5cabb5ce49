"""A worker's control channel: JSON messages, each after its length in four big-endian bytes."""

import select
import socket
from json import dumps, loads
from typing import Any


class Control:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)

    def send(self, message: object) -> None:
        data = dumps(message).encode()
        self._socket.sendall(len(data).to_bytes(4, "big") + data)

    def has_message(self, within_seconds: float) -> bool:
        events = select.poll()
        events.register(self._socket, select.POLLIN)
        return bool(events.poll(within_seconds * 1000))

    def receive(self) -> Any:
        return loads(self._read(int.from_bytes(self._read(4), "big")))

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            piece = self._socket.recv(size - len(data), socket.MSG_WAITALL)
            if not piece:
                raise EOFError("the daemon has gone")
            data += piece
        return data
