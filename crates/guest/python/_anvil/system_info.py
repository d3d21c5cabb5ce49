"""Makes Python's questions about the machine give the jail's name, disk and memory, and not the host's.

The daemon does the same for the files in /proc.
"""

import contextlib
import os
import socket
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .replacements import replace

_HOST_NAME = "anvil"
_BLOCK_BYTES = 4096
# The names for `os.sysconf` that ask about memory, and their lines in /proc/meminfo.
_MEMORY_FIELDS = {"SC_PHYS_PAGES": "MemTotal:", "SC_AVPHYS_PAGES": "MemAvailable:"}

# Both are empty until a run begins.
_directories: list[str] = []
_disk_bytes = 0


def install(*, has_namespaces: bool) -> None:
    """Call it before libraries are imported, because some keep their own references to these functions."""
    _replace(os, "statvfs", _tmpfs_statvfs if has_namespaces else _counted_statvfs)
    _replace(os, "sysconf", _sysconf)
    _replace(socket, "gethostbyname", lambda real, host: real("127.0.0.1" if host == _HOST_NAME else host))
    if not has_namespaces:
        _replace(socket, "gethostname", lambda _real: _HOST_NAME)
        _replace(os, "uname", lambda real: os.uname_result((real()[0], _HOST_NAME, *real()[2:])))


def set_disk(directories: list[str], disk_bytes: int) -> None:
    global _directories, _disk_bytes
    _directories, _disk_bytes = directories, disk_bytes


def _replace(module: ModuleType, name: str, function: Callable[..., Any]) -> None:
    """`function` gets the real function as its first argument."""
    real = getattr(module, name)
    replace(module, name, lambda *args, **options: function(real, *args, **options))


def _tmpfs_statvfs(real: Callable[[Any], os.statvfs_result], path: Any) -> os.statvfs_result:
    """Code often asks about `/`, when it wants to know how much it can write."""
    found = real(path)
    return real(_directories[-1]) if _directories else found


def _counted_statvfs(real: Callable[[Any], os.statvfs_result], path: Any) -> os.statvfs_result:
    if not _directories:
        return real(path)
    # A path that does not exist is still an error.
    os.stat(path)
    used_bytes = 0
    for parent, _, names in (listing for directory in _directories for listing in os.walk(directory)):
        for name in names:
            with contextlib.suppress(OSError):
                used_bytes += os.lstat(os.path.join(parent, name)).st_blocks * 512
    total, free = _disk_bytes // _BLOCK_BYTES, max(0, _disk_bytes - used_bytes) // _BLOCK_BYTES
    # As on btrfs, no count of inodes is given.
    return os.statvfs_result((_BLOCK_BYTES, _BLOCK_BYTES, total, free, free, 0, 0, 0, 0, 255))


def _sysconf(real: Callable[[Any], int], name: Any) -> int:
    if name in _MEMORY_FIELDS:
        with contextlib.suppress(OSError), open("/proc/meminfo") as file:
            words = file.read().split()
            return int(words[words.index(_MEMORY_FIELDS[name]) + 1]) * 1024 // real("SC_PAGE_SIZE")
    return real(name)
