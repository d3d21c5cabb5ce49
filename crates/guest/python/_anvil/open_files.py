"""Flushes the files that a session's code has left open, so that each step's result holds all that it wrote."""

import fcntl
import functools
import os
import re
import resource
import select
import struct

from . import libc, script

# `struct pollfd`: the descriptor, the requested events and the returned events.
_POLLFD = struct.Struct("ihh")
_RETURNED_EVENTS_OFFSET = 6
_NOT_CLOSED = re.compile(b"[^%c]" % select.POLLNVAL)


class OpenFiles:
    """Finding file objects takes a pass over every object, so this first asks the kernel whether any file is open."""

    def __init__(self) -> None:
        self._initially_writable = set(filter(_is_writable, open_descriptors()))

    def flush(self) -> None:
        if any(_is_writable(number) for number in open_descriptors() if number not in self._initially_writable):
            script.flush_files()


def open_descriptors() -> list[int]:
    """On macOS, this may list descriptors that are closed too."""
    count = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    # With no events requested, `poll` sets POLLNVAL on the descriptors that are closed.
    events = libc.poll_now(_pollfds(count), count)[_RETURNED_EVENTS_OFFSET :: _POLLFD.size]
    return [found.start() for found in _NOT_CLOSED.finditer(events)]


@functools.cache
def _pollfds(count: int) -> bytes:
    return b"".join(_POLLFD.pack(number, 0, 0) for number in range(count))


def _is_writable(number: int) -> bool:
    try:
        return bool(fcntl.fcntl(number, fcntl.F_GETFL) & (os.O_WRONLY | os.O_RDWR))
    except OSError:
        return False
