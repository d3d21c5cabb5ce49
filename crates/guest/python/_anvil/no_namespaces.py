"""Workarounds for a Linux jail without namespaces, which has no private /etc or /dev/shm."""

import contextlib
import ctypes
import sys
from typing import Any

from .import_hooks import after_import

_libc = ctypes.CDLL(None)
# Twice the size of any libc's sem_t.
_SEMAPHORE_BYTES = 256


def disable_user_and_host_files() -> None:
    """Stops glibc from reading /etc/passwd, /etc/hosts and the like. An attempt to open one is then the script's."""
    with contextlib.suppress(AttributeError):
        configure = getattr(_libc, "__nss_configure_lookup")
        for database, service in ((b"passwd", b"none"), (b"group", b"none"), (b"shadow", b"none"), (b"hosts", b"dns")):
            configure(database, service)


def keep_semaphores_in_memory() -> None:
    """Keeps multiprocessing's locks in memory and not in /dev/shm. That works because a jail has only one process."""
    import _multiprocessing  # type: ignore[import-not-found]

    named_semaphore: Any = _multiprocessing.SemLock
    _libc.calloc.restype = ctypes.c_void_p

    class SemLock(named_semaphore):  # type: ignore[misc]
        def __new__(cls, kind: int, value: int, maxvalue: int, _name: str, _unlink: bool) -> Any:
            semaphore = _libc.calloc(1, _SEMAPHORE_BYTES)
            if not semaphore or _libc.sem_init(ctypes.c_void_p(semaphore), 0, value):
                raise ValueError("invalid value for a semaphore")
            return cls._rebuild(semaphore, kind, maxvalue, None)

    vars(_multiprocessing)["SemLock"] = SemLock


def keep_shared_values_in_temporary_files() -> None:
    """`multiprocessing.Value` and `Array` would otherwise look for room in /dev/shm."""
    after_import("multiprocessing.heap", lambda: sys.modules["multiprocessing.heap"].Arena._dir_candidates.clear())
