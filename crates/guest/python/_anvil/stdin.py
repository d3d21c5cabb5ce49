"""Gives code the caller's standard input, as a file that has no name. A rollback can then set its position back."""

import io
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from _anvil_lockdown.control import Control

_PIECE_BYTES = 1 << 20
_PATHS = ("/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")


def receive(control: Control, directory: str) -> None:
    """Reads the input that the daemon is sending, and makes it descriptor 0."""
    size = control.receive()
    path = os.path.join(directory, ".stdin")
    with open(path, "wb") as file:
        for start in range(0, size, _PIECE_BYTES):
            file.write(control.receive_bytes(min(_PIECE_BYTES, size - start)))
    with open(path, "rb") as file:
        os.dup2(file.fileno(), 0)
    os.unlink(path)


def receive_when_used(control: Control, directory: str) -> None:
    """Asks the caller only once code uses its input. A pipe that is never closed then holds up no other script."""
    lock = threading.Lock()
    has_come = False

    def fetch() -> None:
        nonlocal has_come
        with lock:
            if not has_come:
                control.send("wants_stdin")
                receive(control, directory)
                has_come = True

    def fetch_if_stdin(event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and not has_come and (args[0] == 0 or str(args[0]) in _PATHS):
            fetch()

    read = os.read

    def fetch_and_read(descriptor: int, length: int, /) -> bytes:
        if descriptor == 0:
            fetch()
        return read(descriptor, length)

    old: Any = sys.stdin
    stream = io.TextIOWrapper(io.BufferedReader(_Fetched(fetch)), old.encoding, old.errors, newline="\n")
    vars(stream)["mode"] = "r"
    vars(sys).update(stdin=stream, __stdin__=stream)
    os.read = fetch_and_read
    sys.addaudithook(fetch_if_stdin)


class _Fetched(io.RawIOBase):
    """Descriptor 0, after `fetch` has been called."""

    name = "<stdin>"
    mode = "rb"

    def __init__(self, fetch: Callable[[], None]) -> None:
        self._fetch = fetch

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        self._fetch()
        return 0

    def readinto(self, buffer: Any) -> int:
        return os.readv(self.fileno(), [buffer])
