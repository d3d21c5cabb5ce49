"""Flushes the files that a session's code has left open, so that each step's result holds all that it wrote."""

import fcntl
import os
import resource
import select

from . import script


class OpenFiles:
    """It takes a pass over every object to find the files, so the kernel is asked first whether any is open."""

    def __init__(self) -> None:
        self._numbers = set(range(resource.getrlimit(resource.RLIMIT_NOFILE)[0]))
        self._poller = select.poll()
        for number in self._numbers:
            self._poller.register(number, 0)
        self._closed_at_first = self._closed()
        self._numbers -= set(self._writable(self._closed_at_first))

    def flush(self) -> None:
        closed = self._closed()
        if (not closed or closed != self._closed_at_first) and self._writable(closed):
            script.flush_files()

    def _closed(self) -> list[tuple[int, int]]:
        """With no events asked for, poll lists the descriptors that are not open. macOS may list none."""
        try:
            return self._poller.poll(0)
        except OSError:
            # The code has lowered its limit on descriptors.
            return []

    def _writable(self, closed: list[tuple[int, int]]) -> list[int]:
        return [*filter(_is_writable, self._numbers - dict(closed).keys())]


def _is_writable(number: int) -> bool:
    try:
        return bool(fcntl.fcntl(number, fcntl.F_GETFL) & (os.O_WRONLY | os.O_RDWR))
    except OSError:
        return False
