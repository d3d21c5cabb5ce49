"""Flushes the files that a session's code has left open, so that each step's result holds all that it wrote."""

import fcntl
import os
import resource
import struct

from . import libc, script

# A pollfd: the descriptor, the events that are asked for, and those that are found.
_ENTRY = struct.Struct("ihh")


class OpenFiles:
    """It takes a pass over every object to find the files, so the libc is asked first whether any is open."""

    def __init__(self) -> None:
        numbers = range(resource.getrlimit(resource.RLIMIT_NOFILE)[0])
        # With no events asked for, poll marks the descriptors that are not open. macOS may mark none.
        self._question = b"".join(_ENTRY.pack(number, 0, 0) for number in numbers)
        self._first_answer = libc.poll_now(self._question, len(numbers))
        self._own = _writable(self._first_answer)

    def flush(self) -> None:
        answer = libc.poll_now(self._question, len(self._question) // _ENTRY.size)
        is_as_at_first = answer == self._first_answer and answer != self._question
        if not is_as_at_first and _writable(answer) - self._own:
            script.flush_files()


def _writable(answer: bytes) -> set[int]:
    return {number for number, _, is_closed in _ENTRY.iter_unpack(answer) if not is_closed and _is_writable(number)}


def _is_writable(number: int) -> bool:
    try:
        return bool(fcntl.fcntl(number, fcntl.F_GETFL) & (os.O_WRONLY | os.O_RDWR))
    except OSError:
        return False
