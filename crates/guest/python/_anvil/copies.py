"""Forks the frozen copies that a session rolls back to. The daemon permits each fork, and stops the child.

If the worker is killed, the daemon sends a copy SIGCONT. The copy then returns from `make` in the worker's place.
"""

import _signal  # type: ignore[import-not-found]
import contextlib
import ctypes
import random
import resource
import signal
from typing import Any

from _anvil_lockdown.control import Control

from . import threads
from .shared_state import SharedState

# Calls through this keep the interpreter's lock. Unlike `os.fork`, they raise no audit event and no warning.
_process = ctypes.PyDLL(None)
# `_signal` is many times quicker than `signal`, which converts its results to enums.
_ALL_SIGNALS = _signal.valid_signals()


def make(control: Control, request: dict[str, Any]) -> None:
    """Answers the daemon's `CopyRequest`, with or without a copy. The daemon sees for itself which it is."""
    _, max_tasks = resource.getrlimit(resource.RLIMIT_NPROC)
    if request["tasks"]:
        resource.setrlimit(resource.RLIMIT_NPROC, (max_tasks, max_tasks))
    if (saved := _prepare(request)) and _fork_and_wait():
        pools, shared_state = saved
        control.discard_pending()
        shared_state.restore()
        threads.revive(pools)
    if request["tasks"]:
        resource.setrlimit(resource.RLIMIT_NPROC, (min(request["tasks"], max_tasks), max_tasks))
    control.send("ready")


def _prepare(request: dict[str, Any]) -> tuple[list[Any], SharedState] | None:
    """None if a copy would not be whole."""
    # Code may have changed whatever these look at. Without a copy, the daemon can still replay the steps.
    with contextlib.suppress(Exception):
        if (pools := threads.prepare_to_fork(request["threads"])) is not None:
            return pools, SharedState(has_shared_mapping=request["has_shared_mapping"])
    return None


def _fork_and_wait() -> bool:
    """Returns false at once in the worker, and true in the copy once it is resumed."""
    # The kernel then reaps the copies that the daemon kills.
    _signal.signal(signal.SIGCHLD, _signal.SIG_IGN)
    # `random` reseeds itself in a child.
    random_state = random.getstate()
    mask = _signal.pthread_sigmask(signal.SIG_BLOCK, _ALL_SIGNALS)
    _process.PyOS_BeforeFork()
    is_copy: bool = _process.fork() == 0
    if is_copy:
        _process.PyOS_AfterFork_Child()
        _signal.sigwait([signal.SIGCONT])
        # A signal that a later step sent to its process group was not meant for this copy.
        while _signal.sigtimedwait(_ALL_SIGNALS, 0):
            pass
        random.setstate(random_state)
    else:
        _process.PyOS_AfterFork_Parent()
    _signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return is_copy
