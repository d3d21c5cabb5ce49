"""Tries imports in a jail, to find out whether a template could make them without changing any run's result.

The daemon watches the same run for output, for denials, and for a look into the working directory.
"""

import json
import os
import random
import signal
import sys
import threading
import time
from pathlib import PurePath
from types import ModuleType
from typing import Any

from . import early_imports
from .import_hooks import after_import

# A library that loads faster than this is not worth a template.
_MIN_SECONDS = 0.015
# These remember a directory only for child processes or for a traceback's paths, or are reset in each worker.
_MAY_KEEP_DIRECTORIES = ("__mp_main__", "multiprocessing.process", "rich", "tempfile")
_DESCRIPTORS_CHECKED = 64


def main(names: list[str], *, has_namespaces: bool) -> None:
    """Prints the imports that are worth making in advance. It fails if one of them must be left to each run."""
    by_library: dict[str, list[str]] = {}
    for name in names:
        if not _is_loaded(name):
            by_library.setdefault(name.partition(".")[0], []).append(name)
    slow: list[str] = []
    depends_on_seed = False
    if by_library:
        _excuse_scipy_probe()
        randomness = _Randomness()
        state, modules, random_state = _process_state(), set(sys.modules), random.getstate()
        with early_imports.tracking_generators() as seeds:
            slow = [name for library, imports in by_library.items() for name in _slow_imports(library, imports)]
        if randomness.was_used() or _process_state() != state:
            sys.exit("a fork would not inherit what the imports did, or every fork would repeat it")
        depends_on_seed = bool(seeds) or random.getstate() != random_state
        if not has_namespaces and any(map(_keeps_directory, sys.modules.keys() - modules)):
            sys.exit("a library remembers a directory, which differs in each jail")
    sys.stdout.write(json.dumps({"imports": slow, "depends_on_seed": depends_on_seed}))


def _excuse_scipy_probe() -> None:
    """Newer scipy looks for its `odr` package by a relative path. The daemon would take that for a settings file."""
    real = os.path.exists
    vars(os.path)["exists"] = lambda path: path != "odr" and real(path)


def _is_loaded(name: str) -> bool:
    package, _, member = name.rpartition(".")
    return name in sys.modules or member in _namespace(package)


def _slow_imports(library: str, names: list[str]) -> list[str]:
    own_seconds = _timed([library])
    submodules = [name for name in names if not _is_loaded(name)]
    before = {name: dict(_namespace(name)) for name in list(sys.modules)} if submodules else {}
    more_seconds = _timed(submodules)
    # Any script that imports the library gets its template. So a submodule that replaces something is left out.
    if any(_has_replaced_names(_namespace(name), earlier) for name, earlier in before.items()):
        submodules, more_seconds = [], 0
    return [library, *submodules] if own_seconds + more_seconds >= _MIN_SECONDS else []


def _timed(names: list[str]) -> float:
    started = time.monotonic()
    for name in names:
        early_imports.perform(name)
    return time.monotonic() - started


def _namespace(name: str) -> dict[str, Any]:
    module = sys.modules.get(name)
    # `vars` would make a lazy module load itself.
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}


def _has_replaced_names(now: dict[str, Any], earlier: dict[str, Any]) -> bool:
    """Private names and None are left out, because modules keep their caches there."""
    return any(now.get(name) is not value and value is not None and name[:1] != "_" for name, value in earlier.items())


def _process_state() -> list[object]:
    """What a worker sets up for itself, and so does not inherit from its template."""
    temporary = os.environ["TMPDIR"]
    return [
        (sys.stdin, sys.stdout, sys.stderr, sys.excepthook, threading.excepthook, list(sys.argv)),
        (signal.getsignal(signal.SIGINT), signal.getitimer(signal.ITIMER_REAL), os.getcwd(), temporary),
        [number for number in range(_DESCRIPTORS_CHECKED) if os.path.exists(number)],
        sorted(os.path.join(path, name) for path, *lists in os.walk(temporary) for names in lists for name in names),
    ]


def _keeps_directory(module: str) -> bool:
    paths = (str(value) for value in list(_namespace(module).values()) if issubclass(type(value), str | PurePath))
    jail = os.path.dirname(os.getcwd())
    return module not in _MAY_KEEP_DIRECTORIES and any(jail in path for path in paths)


class _Randomness:
    """Notices random bytes that every fork would share, and any use of the generators that each worker seeds anew."""

    def __init__(self) -> None:
        self._has_drawn_bytes = False
        self._state = random.getstate()
        self._numpy_state: str | None = None
        self._real_urandom = os.urandom
        os.urandom = vars(random)["_urandom"] = self._urandom
        after_import("numpy.random", lambda: setattr(self, "_numpy_state", _numpy_state()))
        # It draws a number for the ids of terminal links. Many libraries import it if it is installed.
        after_import("rich.style", lambda: setattr(self, "_state", random.getstate()))

    def was_used(self) -> bool:
        return self._has_drawn_bytes or random.getstate() != self._state or _numpy_state() != self._numpy_state

    def _urandom(self, size: int, /) -> bytes:
        is_numpy_seeding_itself = "numpy.random" in sys.modules and self._numpy_state is None
        # Its key is for talking to child processes, and a jail has none.
        is_multiprocessing = sys._getframe(1).f_globals.get("__name__") == "multiprocessing.process"
        self._has_drawn_bytes |= not (is_numpy_seeding_itself or is_multiprocessing)
        return self._real_urandom(size)


def _numpy_state() -> str | None:
    module = sys.modules.get("numpy.random")
    return repr(module.get_state()) if module else None
