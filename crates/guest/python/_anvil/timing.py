"""Measures code for `%time`, `%timeit` and `%prun`."""

import contextlib
import math
import os
import time
from collections.abc import Iterator
from typing import Any

_REPEATS = 7
# A slow statement is repeated fewer times, so that measuring it does not use up a step's time.
_MAX_TOTAL_SECONDS = 10
_PROFILE_ROWS = 20


class TimeitResult:
    def __init__(self, loops: int, all_runs: list[float]) -> None:
        self.loops, self.repeat, self.all_runs = loops, len(all_runs), all_runs
        self.timings = [seconds / loops for seconds in all_runs]
        self.best, self.worst = min(self.timings), max(self.timings)
        self.average = sum(self.timings) / self.repeat
        self.stdev = math.sqrt(sum((each - self.average) ** 2 for each in self.timings) / self.repeat)

    def __repr__(self) -> str:
        runs = f"{self.repeat} run{'s' * (self.repeat != 1)}, {self.loops:,} loop{'s' * (self.loops != 1)} each"
        return f"{_duration(self.average)} ± {_duration(self.stdev)} per loop (mean ± std. dev. of {runs})"


@contextlib.contextmanager
def timed() -> Iterator[None]:
    start, before = time.perf_counter(), os.times()
    yield
    wall, after = time.perf_counter() - start, os.times()
    user, system = after.user - before.user, after.system - before.system
    print(f"CPU times: user {_duration(user)}, sys: {_duration(system)}, total: {_duration(user + system)}")
    print(f"Wall time: {_duration(wall)}")


@contextlib.contextmanager
def profiled() -> Iterator[None]:
    import cProfile
    import pstats

    with cProfile.Profile() as profile:
        yield
    pstats.Stats(profile).strip_dirs().sort_stats("tottime").print_stats(_PROFILE_ROWS)


def repeat(statement: str, setup: str, namespace: dict[str, Any], loops: int, repeats: int) -> TimeitResult:
    """If `loops` or `repeats` is 0, it is chosen to suit the statement."""
    import timeit

    timer = timeit.Timer(statement, setup or "pass", globals=namespace)
    loops, seconds = (loops, timer.timeit(loops)) if loops else timer.autorange()
    repeats = repeats or min(_REPEATS, int(_MAX_TOTAL_SECONDS / max(seconds, 1e-9)))
    return TimeitResult(loops, [seconds, *timer.repeat(repeats - 1, loops)])


def _duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("μs", 1e-6)):
        if seconds >= size:
            return f"{float(f'{seconds / size:.3g}'):g} {unit}"
    return f"{seconds * 1e9:.3g} ns"
