"""Saves what a fork does not copy, so that a killed step's changes to it can be undone.

That is the position of each open file, the content of deleted files and of shared memory, which file a name leads to,
and what an event loop is watching. The daemon restores the files that have names.
"""

import contextlib
import ctypes
import fcntl
import gc
import os
import re
import selectors
import stat
from dataclasses import dataclass

from . import libc
from .open_files import open_descriptors

# What is saved counts against the worker's own memory limit, so it must stay small.
_MAX_SAVED_BYTES = 8 << 20


class TooLargeError(Exception):
    """There is more to save than `_MAX_SAVED_BYTES`."""


@dataclass
class _OpenFile:
    descriptor: int
    status: os.stat_result
    flags: int
    position: int
    # A file has a path or, if it has been deleted and can be written, its content.
    path: str | None = None
    content: bytes | None = None

    def restore(self) -> None:
        # Some libraries close their files in a child, and may open others. matplotlib does that with its fonts.
        if not os.path.samestat(self.status, os.fstat(self.descriptor)):
            return
        if self.path and not os.path.samestat(self.status, os.stat(self.path)):
            # The killed step deleted or replaced the file, so the daemon made it anew.
            reopened = os.open(self.path, self.flags & (os.O_ACCMODE | os.O_APPEND))
            os.dup2(reopened, self.descriptor, inheritable=False)
            os.close(reopened)
        if self.content is not None:
            os.ftruncate(self.descriptor, 0)
            os.pwrite(self.descriptor, self.content, 0)
        os.lseek(self.descriptor, self.position, os.SEEK_SET)


@dataclass
class _Mapping:
    """Memory that is shared and writable."""

    address: int
    length: int
    offset: int
    inode: int
    path: bytes
    # Set if it has no file with a name, as for `mmap.mmap(-1, size)` or a lock of `multiprocessing`.
    content: bytes | None = None

    def restore(self) -> None:
        if self.content is not None:
            ctypes.memmove(self.address, self.content, self.length)
        elif os.stat(self.path).st_ino != self.inode:
            with open(self.path, "r+b") as file:
                libc.map_shared_at(self.address, self.length, file.fileno(), self.offset)


class SharedState:
    def __init__(self, *, has_shared_mapping: bool) -> None:
        self._bytes_left = _MAX_SAVED_BYTES
        self._directory = None
        with contextlib.suppress(FileNotFoundError):
            self._directory = os.getcwd()
        statuses = {descriptor: os.fstat(descriptor) for descriptor in open_descriptors()}
        self._files = [
            self._save_file(descriptor, status)
            for descriptor, status in statuses.items()
            if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
        ]
        # An event loop wakes itself through a pair of sockets. The one other socket is the daemon's channel.
        self._may_have_event_loop = sum(stat.S_ISSOCK(status.st_mode) for status in statuses.values()) > 1
        self._mappings = self._save_mappings() if has_shared_mapping else []

    def restore(self) -> None:
        # A file that is closed, or that code has made unreadable, must not cost the session the rest of its state.
        with contextlib.suppress(OSError):
            os.chdir(self._directory or ".")
        for part in self._files + self._mappings:
            with contextlib.suppress(OSError):
                part.restore()
        if self._may_have_event_loop:
            _renew_selectors()

    def _save_file(self, descriptor: int, status: os.stat_result) -> _OpenFile:
        flags, position = fcntl.fcntl(descriptor, fcntl.F_GETFL), os.lseek(descriptor, 0, os.SEEK_CUR)
        file = _OpenFile(descriptor, status, flags, position)
        if status.st_nlink:
            # In some containers a jail has no /proc.
            with contextlib.suppress(FileNotFoundError):
                path = os.readlink(f"/proc/self/fd/{descriptor}")
                file.path = path if os.path.exists(path) else None
        elif file.flags & os.O_ACCMODE == os.O_RDWR:
            file.content = os.pread(descriptor, self._count(status.st_size), 0)
        return file

    def _save_mappings(self) -> list[_Mapping]:
        with open("/proc/self/maps", "rb") as maps:
            found = re.findall(rb"(?m)^(\w+)-(\w+) rw.s (\w+) \S+ (\d+) +(.*)$", maps.read())
        mappings = []
        for start, end, offset, inode, path in found:
            mapping = _Mapping(int(start, 16), int(end, 16) - int(start, 16), int(offset, 16), int(inode), path)
            if path.endswith(b" (deleted)"):
                mapping.content = ctypes.string_at(mapping.address, self._count(mapping.length))
            mappings.append(mapping)
        return mappings

    def _count(self, size: int) -> int:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise TooLargeError
        return size


def _renew_selectors() -> None:
    """Gives each selector a new epoll instance, because a killed step may have changed what the old one watches."""
    for selector in [item for item in gc.get_objects() if type(item) is selectors.DefaultSelector]:
        if keys := selector.get_map():
            with selectors.DefaultSelector() as new:
                for key in keys.values():
                    new.register(key.fd, key.events)
                os.dup2(new.fileno(), selector.fileno(), inheritable=False)
