"""Gives code the caller's standard input, as a file that has no name. A rollback can then set its position back."""

import _thread
import collections
import contextlib
import io
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, BinaryIO

from _anvil_lockdown.control import Control

from . import workbench

_PIECE_BYTES = 1 << 20
_PATHS = ("/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")
# A program that is started may read the input.
_PROGRAM_EVENTS = ("subprocess.Popen", "os.system", "os.posix_spawn")


def receive_file(control: Control, directory: str) -> BinaryIO:
    """Reads the input that the daemon is sending."""
    size = control.receive()
    pieces = (control.receive_bytes(min(_PIECE_BYTES, size - start)) for start in range(0, size, _PIECE_BYTES))
    if not size:
        return open(os.devnull, "rb")
    path = os.path.join(directory, ".stdin")
    try:
        with open(path, "wb") as file:
            file.writelines(pieces)
        return open(path, "rb")
    finally:
        # If the disk is full, the rest must still be taken off the channel.
        collections.deque(pieces, maxlen=0)
        with contextlib.suppress(OSError):
            os.unlink(path)


def receive(control: Control, directory: str) -> None:
    """Like `receive_file`, and makes the input descriptor 0."""
    with receive_file(control, directory) as file:
        os.dup2(file.fileno(), 0)


def receive_through_pipe(control: Control, directory: str) -> None:
    """Makes descriptor 0 a pipe, which a thread fills. A program that does not read it then need not wait for it."""

    def fill() -> None:
        with (
            contextlib.suppress(Exception),
            open(writer, "wb") as pipe,
            receive_file(control, directory) as file,
        ):
            pipe.writelines(iter(lambda: file.read(_PIECE_BYTES), b""))

    reader, writer = os.pipe()
    os.dup2(reader, 0)
    os.close(reader)
    control.send("wants_stdin")
    _thread.start_new_thread(fill, ())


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
        nonlocal has_come
        if event == "open" and not has_come and (args[0] == 0 or str(args[0]) in _PATHS):
            fetch()
        elif event in _PROGRAM_EVENTS and workbench.venv and not has_come:
            has_come = True
            receive_through_pipe(control, directory)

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
