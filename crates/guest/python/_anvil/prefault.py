"""Most of a short run's time goes in faults on the template's pages. A worker can take them while it waits."""

import io
import mmap
import os
import re
import signal
from array import array
from collections.abc import Callable

from . import libc

_MADV_POPULATE_READ = 22
_MADV_POPULATE_WRITE = 23
# By the top byte of an entry in pagemap: present and a file's, or present and this process's alone.
_KINDS = ((rb"[\xa0\xa1]+", _MADV_POPULATE_READ), (rb"\x81+", _MADV_POPULATE_WRITE))
_ENTRY_BYTES = 8
_SCOUT_SECONDS = 60
_BATCH = 3 * 32


class Pages:
    """Those that some work needs."""

    def __init__(self, ranges: bytes = b"") -> None:
        # An address, a length and an advice for each. Reading a list of objects would itself copy pages.
        self._ranges = array("Q", ranges)

    @classmethod
    def touched_by(cls, work: Callable[[], object]) -> "Pages":
        """Has a fork do `work`. If that fails there are no pages, and runs are only slower."""
        with open("/proc/self/maps", "rb") as maps:
            found = re.findall(rb"(?m)^(\w+)-(\w+) r..p", maps.read())
        spans = [range(int(start, 16) // mmap.PAGESIZE, int(end, 16) // mmap.PAGESIZE) for start, end in found]
        reader, writer = os.pipe()
        scout = os.fork()
        if not scout:
            try:
                _scout(work, spans, writer)
            finally:
                os._exit(1)
        os.close(writer)
        with open(reader, "rb") as report:
            ranges = report.read()
        return cls(ranges if os.waitpid(scout, 0)[1] == 0 else b"")

    def prefault(self, *, until: Callable[[], bool]) -> None:
        ranges = self._ranges
        for at in range(0, len(ranges), 3):
            if at % _BATCH == 0 and until():
                return
            libc.advise(ranges[at], ranges[at + 1], ranges[at + 2])


def _scout(work: Callable[[], object], spans: list[range], report: int) -> None:
    signal.alarm(_SCOUT_SECONDS)
    pagemap, null = os.open("/proc/self/pagemap", os.O_RDONLY), os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, 1)
    os.dup2(null, 2)
    work()
    # Not on the heap, whose pages would then count among the work's.
    entries, at = memoryview(mmap.mmap(-1, sum(map(len, spans)) * _ENTRY_BYTES)), 0
    for span in spans:
        os.preadv(pagemap, [entries[at : (at := at + len(span) * _ENTRY_BYTES)]], span.start * _ENTRY_BYTES)
    ranges, states = array("Q"), io.BytesIO(entries[_ENTRY_BYTES - 1 :: _ENTRY_BYTES].tobytes())
    for span in spans:
        state = states.read(len(span))
        for pattern, advice in _KINDS:
            for run in re.finditer(pattern, state):
                ranges.extend((span[run.start()] * mmap.PAGESIZE, len(run[0]) * mmap.PAGESIZE, advice))
    with open(report, "wb") as file:
        ranges.tofile(file)
    os._exit(0)
