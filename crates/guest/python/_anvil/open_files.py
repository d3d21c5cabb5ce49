"""Flushes the files that a session's code has left open, so that each step's result holds all that it wrote."""

import fcntl
import functools
import os
import resource
import struct

from . import libc, script

# `struct pollfd`: the descriptor, the requested events and the returned events.
_POLLFD = struct.Struct("ihh")


class OpenFiles:
    """Finding file objects takes a pass over every object, so this first asks the kernel whether any file is open."""

    def __init__(self) -> None:
        self._initially_writable = set(filter(_is_writable, open_descriptors()))

    def flush(self) -> None:
        if any(_is_writable(number) for number in open_descriptors() if number not in self._initially_writable):
            script.flush_files()


def open_descriptors() -> tuple[int, ...]:
    """On macOS, this may list descriptors that are closed too."""
    count = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    # With no events requested, `poll` marks only the descriptors that are closed.
    return _not_closed(libc.poll_now(_pollfds(count), count))


@functools.lru_cache(maxsize=1)
def _not_closed(polled: bytes) -> tuple[int, ...]:
    return tuple(number for number, _, is_closed in _POLLFD.iter_unpack(polled) if not is_closed)


@functools.cache
def _pollfds(count: int) -> bytes:
    return b"".join(_POLLFD.pack(number, 0, 0) for number in range(count))


def _is_writable(number: int) -> bool:
    try:
        return bool(fcntl.fcntl(number, fcntl.F_GETFL) & (os.O_WRONLY | os.O_RDWR))
    except OSError:
        return False
