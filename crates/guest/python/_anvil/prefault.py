"""Takes a worker's page faults while it waits for code.

Most of a short run's time goes to faults on pages that were inherited from the template. So at start-up a throwaway
fork runs a sample job and records the pages that it touches, and each waiting worker faults those pages in.
"""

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
# The top byte of a pagemap entry holds the page's state. 0xa0 and 0xa1 mean present and file-backed: the page was read.
# 0x81 means present, anonymous and not shared with the template: the page was written.
_ADVICE_BY_PAGE_STATE = ((rb"[\xa0\xa1]+", _MADV_POPULATE_READ), (rb"\x81+", _MADV_POPULATE_WRITE))
_PAGEMAP_ENTRY_BYTES = 8
_RECORDING_TIMEOUT_SECONDS = 60
# A worker checks for a message after every 32 ranges, which take three numbers each.
_NUMBERS_PER_BATCH = 3 * 32


class Pages:
    """The ranges of memory that some job touches."""

    def __init__(self, ranges: bytes = b"") -> None:
        # Three numbers for each range: address, length and advice. A list would not do, because reading its items
        # changes their reference counts, which copies the pages that they are on.
        self._ranges = array("Q", ranges)

    @classmethod
    def touched_by(cls, work: Callable[[], object]) -> "Pages":
        """Runs `work` in a fork. If that fails, the result is empty, which only makes runs slower."""
        with open("/proc/self/maps", "rb") as maps:
            mappings = re.findall(rb"(?m)^(\w+)-(\w+) r..p", maps.read())
        spans = [range(int(start, 16) // mmap.PAGESIZE, int(end, 16) // mmap.PAGESIZE) for start, end in mappings]
        reader, writer = os.pipe()
        child = os.fork()
        if not child:
            try:
                _record_touched_pages(work, spans, writer)
            finally:
                os._exit(1)
        os.close(writer)
        with open(reader, "rb") as pipe:
            ranges = pipe.read()
        return cls(ranges if os.waitpid(child, 0)[1] == 0 else b"")

    def prefault(self, *, until: Callable[[], bool]) -> None:
        """Faults the pages in. It stops early once `until` returns true."""
        ranges = self._ranges
        for offset in range(0, len(ranges), 3):
            if offset % _NUMBERS_PER_BATCH == 0 and until():
                return
            libc.advise(ranges[offset], ranges[offset + 1], ranges[offset + 2])


def _record_touched_pages(work: Callable[[], object], spans: list[range], pipe: int) -> None:
    """Runs `work`, writes the ranges that it touched to `pipe`, and exits. `spans` holds page numbers to check."""
    signal.alarm(_RECORDING_TIMEOUT_SECONDS)
    pagemap = os.open("/proc/self/pagemap", os.O_RDONLY)
    null = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, 1)
    os.dup2(null, 2)
    work()
    # This buffer is not on the heap, because heap pages that it touched would be recorded too.
    entries = memoryview(mmap.mmap(-1, sum(map(len, spans)) * _PAGEMAP_ENTRY_BYTES))
    start = 0
    for span in spans:
        end = start + len(span) * _PAGEMAP_ENTRY_BYTES
        os.preadv(pagemap, [entries[start:end]], span.start * _PAGEMAP_ENTRY_BYTES)
        start = end
    ranges = array("Q")
    states = io.BytesIO(entries[_PAGEMAP_ENTRY_BYTES - 1 :: _PAGEMAP_ENTRY_BYTES].tobytes())
    for span in spans:
        state = states.read(len(span))
        for pattern, advice in _ADVICE_BY_PAGE_STATE:
            for run in re.finditer(pattern, state):
                ranges.extend((span[run.start()] * mmap.PAGESIZE, len(run[0]) * mmap.PAGESIZE, advice))
    with open(pipe, "wb") as file:
        ranges.tofile(file)
    os._exit(0)
