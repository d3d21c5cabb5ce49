"""Flushes the files that a session's code has left open, so that each step's result holds all that it wrote."""

import fcntl
import os
import resource
import struct

from . import libc, script

# `struct pollfd`: the descriptor, the requested events and the returned events.
_POLLFD = struct.Struct("ihh")


class OpenFiles:
    """Finding file objects takes a pass over every object, so this first asks the kernel whether any file is open."""

    def __init__(self) -> None:
        numbers = range(resource.getrlimit(resource.RLIMIT_NOFILE)[0])
        # With no events requested, `poll` marks only the descriptors that are closed. On macOS it may mark none.
        self._pollfds = b"".join(_POLLFD.pack(number, 0, 0) for number in numbers)
        self._initial_poll = libc.poll_now(self._pollfds, len(numbers))
        self._initially_writable = _writable_descriptors(self._initial_poll)

    def flush(self) -> None:
        polled = libc.poll_now(self._pollfds, len(self._pollfds) // _POLLFD.size)
        # If `poll` marked nothing, equal results prove nothing.
        is_unchanged = polled == self._initial_poll and polled != self._pollfds
        if not is_unchanged and _writable_descriptors(polled) - self._initially_writable:
            script.flush_files()


def _writable_descriptors(polled: bytes) -> set[int]:
    return {number for number, _, is_closed in _POLLFD.iter_unpack(polled) if not is_closed and _is_writable(number)}


def _is_writable(number: int) -> bool:
    try:
        return bool(fcntl.fcntl(number, fcntl.F_GETFL) & (os.O_WRONLY | os.O_RDWR))
    except OSError:
        return False
