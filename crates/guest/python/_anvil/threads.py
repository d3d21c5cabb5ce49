"""A fork has only the thread that made it. This decides whether it can do without the others, and revives their pools.

A library that waits for a lost thread hangs. So a copy is made only if every thread is known to be safe to lose.
"""

import ctypes
import os
import queue
import re
import sys
import threading
import time
from types import FrameType
from typing import Any

# These packages start no native thread, or start theirs again after a fork. OpenMP is dealt with separately.
_FORK_SAFE_PACKAGES = {
    *("numpy", "scipy", "pandas", "pyarrow", "sklearn", "scikit_learn", "statsmodels", "bottleneck", "numexpr"),
    *("matplotlib", "contourpy", "kiwisolver", "fonttools", "pil", "pillow"),
    *("lxml", "python_calamine", "yaml", "markupsafe", "charset_normalizer", "psutil", "regex", "pydantic_core"),
}
# tqdm's thread only redraws progress bars that have stalled.
_DISPENSABLE_THREAD_MODULES = {"tqdm._monitor"}
_POOL_MODULE = "concurrent.futures.thread"
_OMP_PAUSE_SOFT = 1
# A pool's thread needs a moment to become idle after it has delivered its result.
_IDLE_TRIES = 5
_IDLE_SECONDS = 0.001


def prepare_to_fork(thread_count: int) -> list[Any] | None:
    """Returns the `ThreadPoolExecutor`s that a copy must revive, or None if it would lose a thread that it needs.

    `thread_count` includes the native threads, which Python does not see.
    """
    if thread_count > len(sys._current_frames()) and not _stop_native_threads():
        return None
    for _ in range(_IDLE_TRIES):
        if (pools := _idle_pools()) is not None:
            return pools
        time.sleep(_IDLE_SECONDS)
    return None


def revive(pools: list[Any]) -> None:
    """Makes each pool as it was before its first task. It then starts threads as it needs them."""
    for pool in pools:
        for thread in pool._threads:
            sys.modules[_POOL_MODULE]._threads_queues.pop(thread, None)
        pool._threads = set()
        pool._idle_semaphore = threading.Semaphore(0)
        pool._work_queue = queue.SimpleQueue()


def _idle_pools() -> list[Any] | None:
    """None if any thread is doing something other than waiting for a pool's next task."""
    frames = sys._current_frames()
    del frames[threading.get_ident()]
    for thread in threading.enumerate():
        if type(thread).__module__ in _DISPENSABLE_THREAD_MODULES:
            frames.pop(thread.ident or 0, None)
    if not all(map(_is_waiting_for_task, frames.values())):
        return None
    return [*{frame.f_locals["executor_reference"]() for frame in frames.values()} - {None}]


def _is_waiting_for_task(frame: FrameType) -> bool:
    if (frame.f_globals.get("__name__"), frame.f_code.co_name) != (_POOL_MODULE, "_worker"):
        return False
    return frame.f_locals.get("work_item") is None and bool(frame.f_locals["work_queue"].empty())


def _stop_native_threads() -> bool:
    """Ends OpenMP's threads, which it starts again when needed. Returns whether any others are safe to lose.

    Nothing shows which library started a thread. So every loaded extension must be of a package that is known.
    """
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        libraries = set(re.findall(r"(?m) (/.*\.so(?:\.[\d.]+)?)$", maps.read()))
    if not all(map(_is_fork_safe, libraries)):
        return False
    # LLVM's and Intel's OpenMP survive a fork by themselves.
    runtimes = [ctypes.CDLL(path) for path in libraries if os.path.basename(path).startswith("libgomp")]
    return all(runtime.omp_pause_resource_all(_OMP_PAUSE_SOFT) == 0 for runtime in runtimes)


def _is_fork_safe(library: str) -> bool:
    if package := re.search(r"/(?:site|dist)-packages/(\w+)", library):
        # mypyc puts the code of a package's compiled modules beside the package.
        return package[1].lower() in _FORK_SAFE_PACKAGES or package[1].endswith("__mypyc")
    is_extension = re.search(r"\.(cpython|abi3)", library)
    return "/lib-dynload/" in library or not is_extension
