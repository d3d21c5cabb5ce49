"""Takes a worker's page faults while it waits for code.

Most of a short run's time goes to faults on pages that were inherited from the template. So a throwaway fork runs a
sample job and records the pages that it touches, and each waiting worker faults those pages in. No sample predicts the
pages of a user's own code, so one worker of a pool that is in use goes on to fault in all the others.
"""

import itertools
import mmap
import os
import re
import signal
from array import array
from collections.abc import Callable, Iterable, Iterator

from . import libc

_MADV_POPULATE_READ = 22
_MADV_POPULATE_WRITE = 23
_MADV_COLLAPSE = 25
# The top byte of a pagemap entry holds the page's state. 0xa0 and 0xa1 mean present and file-backed. 0x81 means
# present, anonymous and not shared, which in a fork is a page that it has written. 0x80 is the same, but shared.
_FILE_PAGES = rb"[\xa0\xa1]"
_WRITTEN_PAGES = rb"\x81"
_ANONYMOUS_PAGES = rb"[\x80\x81]"
_PAGEMAP_ENTRY_BYTES = 8
_RECORDING_TIMEOUT_SECONDS = 60
# Code waits for no more than about this many pages to be faulted in.
_PAGES_PER_BATCH = 64
# The most that a waiting worker copies of its template.
_MAX_COPIED_BYTES = 256 << 20
_HUGE_PAGE_BYTES = 2 << 20


class Pages:
    """Ranges of memory, each to be read or to be written."""

    def __init__(self, ranges: bytes = b"") -> None:
        # Three numbers for each range: address, length and advice. A list would not do, because reading its items
        # changes their reference counts, which copies the pages that they are on.
        self._ranges = array("Q", ranges)

    @classmethod
    def touched_by(cls, work: Callable[[], object]) -> "Pages":
        """Runs `work` in a fork. If that fails, the result is empty, which only makes runs slower."""
        spans = _mappings(rb"r..p")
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

    @classmethod
    def resident(cls) -> "Pages":
        """All that this process has in memory."""
        written = _ranges(_page_states(_mappings(rb"rw.p")), _ANONYMOUS_PAGES, _MADV_POPULATE_WRITE)
        count = sum(total <= _MAX_COPIED_BYTES for total in itertools.accumulate(written[1::3]))
        read = _ranges(_page_states(_mappings(rb"r..p")), _FILE_PAGES, _MADV_POPULATE_READ)
        return cls((written[: 3 * count] + read).tobytes())

    def prefault(self, *, until: Callable[[], bool]) -> None:
        """Faults the pages in. It stops early once `until` returns true."""
        ranges, batch_bytes = self._ranges, _PAGES_PER_BATCH * mmap.PAGESIZE
        unchecked_bytes = batch_bytes
        for offset in range(0, len(ranges), 3):
            if unchecked_bytes >= batch_bytes:
                if until():
                    return
                unchecked_bytes = 0
            libc.advise(ranges[offset], ranges[offset + 1], ranges[offset + 2])
            unchecked_bytes += ranges[offset + 1]


def use_huge_pages() -> None:
    """Moves the heap to huge pages, which are quicker to fork and to unmap. A write still copies one small page."""
    huge_page = _HUGE_PAGE_BYTES // mmap.PAGESIZE
    for span, states in _page_states(_mappings(rb"rw.p \w+ 00:00")):
        for start in range(-span.start % huge_page, len(span) - huge_page + 1, huge_page):
            if states.count(0, start, start + huge_page) < huge_page // 4:
                libc.advise(span[start] * mmap.PAGESIZE, _HUGE_PAGE_BYTES, _MADV_COLLAPSE)


def _mappings(pattern: bytes) -> list[range]:
    """The page numbers of each mapping whose permissions, and any later columns, match `pattern`."""
    with open("/proc/self/maps", "rb") as maps:
        mappings = re.findall(rb"(?m)^(\w+)-(\w+) " + pattern, maps.read())
    return [range(int(start, 16) // mmap.PAGESIZE, int(end, 16) // mmap.PAGESIZE) for start, end in mappings]


def _page_states(spans: list[range]) -> Iterator[tuple[range, bytes]]:
    """Reads all the states before it yields any, so that the caller's own work does not show in them."""
    # This buffer is not on the heap, for the same reason.
    entries = memoryview(mmap.mmap(-1, sum(map(len, spans)) * _PAGEMAP_ENTRY_BYTES, mmap.MAP_PRIVATE))
    pagemap = os.open("/proc/self/pagemap", os.O_RDONLY)
    start = 0
    for span in spans:
        end = start + len(span) * _PAGEMAP_ENTRY_BYTES
        os.preadv(pagemap, [entries[start:end]], span.start * _PAGEMAP_ENTRY_BYTES)
        start = end
    os.close(pagemap)
    states = entries[_PAGEMAP_ENTRY_BYTES - 1 :: _PAGEMAP_ENTRY_BYTES]
    for span in spans:
        yield span, states[: len(span)].tobytes()
        states = states[len(span) :]


def _ranges(states: Iterable[tuple[range, bytes]], state: bytes, advice: int) -> "array[int]":
    ranges, pattern = array("Q"), re.compile(b"%b{1,%d}" % (state, _PAGES_PER_BATCH))
    for span, each in states:
        for run in pattern.finditer(each):
            ranges.extend((span[run.start()] * mmap.PAGESIZE, len(run[0]) * mmap.PAGESIZE, advice))
    return ranges


def _record_touched_pages(work: Callable[[], object], spans: list[range], pipe: int) -> None:
    """Runs `work`, writes the ranges that it touched to `pipe`, and exits. `spans` holds page numbers to check."""
    signal.alarm(_RECORDING_TIMEOUT_SECONDS)
    null = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, 1)
    os.dup2(null, 2)
    work()
    states = list(_page_states(spans))
    with open(pipe, "wb") as file:
        _ranges(states, _WRITTEN_PAGES, _MADV_POPULATE_WRITE).tofile(file)
        _ranges(states, _FILE_PAGES, _MADV_POPULATE_READ).tofile(file)
    os._exit(0)
