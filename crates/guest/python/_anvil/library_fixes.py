"""Adjusts libraries that would fail at an ordinary job, in a jail or in Anvil's own environment."""

import functools
import importlib.util
import os
import socket
import sys
from collections.abc import Iterable
from typing import Any

from . import workbench
from .import_hooks import after_import


def install() -> None:
    after_import("multiprocessing.context", _default_to_fork)
    if not workbench.venv:
        _send_without_sendmsg()
        after_import("multiprocessing.synchronize", _make_locks_unnamed)
    after_import("numba.core.caching", _locate_numba_cache)
    after_import("pandas", _keep_openpyxl_as_default)


def _keep_openpyxl_as_default() -> None:
    """pandas would write with the stock XlsxWriter, which cannot append. With calamine, it would warn of each read."""
    # A user's own interpreter keeps pandas' defaults.
    is_private_environment = sys.prefix.endswith("/anvil/env")
    if is_private_environment and importlib.util.find_spec("openpyxl"):
        options = sys.modules["pandas"].options.io.excel.xlsx
        options.reader = options.writer = "openpyxl"


def _send_without_sendmsg() -> None:
    """Since Python 3.12, asyncio writes with `sendmsg`. A seccomp filter cannot see its address, and so refuses it."""
    real = socket.socket.sendmsg

    @functools.wraps(real)
    def sendmsg(self: socket.socket, buffers: Iterable[Any], *rest: Any) -> int:
        # The other arguments are ancillary data, flags and an address.
        if any(rest):
            return real(self, buffers, *rest)
        # Only `send` honours a timeout, but it needs a copy of the data.
        return self.send(b"".join(buffers)) if self.gettimeout() else os.writev(self.fileno(), list(buffers))

    socket.socket.sendmsg = sendmsg  # type: ignore[method-assign, assignment]


def _default_to_fork() -> None:
    """On macOS and since Python 3.14, the default start method needs helper processes even for a pool of threads."""
    module = sys.modules["multiprocessing.context"]
    module._default_context._default_context = module._concrete_contexts["fork"]


def _make_locks_unnamed() -> None:
    """Under any start method but `fork`, a lock keeps its name, and a helper process is started to remove it."""
    lock_class = sys.modules["multiprocessing.synchronize"].SemLock
    fork_context = sys.modules["multiprocessing.context"]._concrete_contexts["fork"]
    real = lock_class.__init__
    lock_class.__init__ = lambda lock, *args, ctx: real(lock, *args, ctx=fork_context)


def _locate_numba_cache() -> None:
    """numba caches a function beside its source file. A script is not on disk, and a library is read-only."""
    import hashlib
    import linecache

    caching: Any = sys.modules["numba.core.caching"]

    class TemporaryLocator(caching._CacheLocator):  # type: ignore[misc]
        def __init__(self, function: Any, path: str) -> None:
            self._py_file = path
            self._line = function.__code__.co_firstlineno

        @classmethod
        def from_function(cls, function: Any, path: str) -> Any:
            return cls(function, path) if linecache.getlines(path) else None

        def get_cache_path(self) -> str:
            return os.path.join(os.environ["TMPDIR"], ".cache/numba", self.get_suitable_cache_subpath(self._py_file))

        def get_source_stamp(self) -> str:
            linecache.checkcache(self._py_file)
            return hashlib.sha256("".join(linecache.getlines(self._py_file)).encode()).hexdigest()

        def get_disambiguator(self) -> str:
            return str(self._line)

    # The first locator is the one for NUMBA_CACHE_DIR.
    caching.CacheImpl._locator_classes.insert(1, TemporaryLocator)
