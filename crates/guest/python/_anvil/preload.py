"""Imports a profile's libraries into the template, for as long as it stays safe to fork."""

import functools
import importlib
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from . import figures, rehearsal

SITE = "site"
_THREAD_GRACE_SECONDS = 0.1


@dataclass
class Preloaded:
    modules: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


class UnforkableError(Exception):
    """Its arguments are a step and what that did. The daemon starts a new template without the step."""


def preload(modules: list[str], skipped: list[str], *, will_fork: bool) -> Preloaded:
    done = Preloaded()
    if SITE in skipped:
        return done
    steps: dict[str, Callable[[], object]] = {SITE: lambda: importlib.import_module("site").main()}
    steps |= {name: functools.partial(_import, name, done) for name in modules}
    steps |= {f"rehearsing {step.__name__}": step for step in rehearsal.PARTS}
    for name, step in steps.items():
        if name in skipped:
            continue
        try:
            step()
        except Exception as error:
            done.notices.append(f"{name} failed in the warm interpreter: {type(error).__name__}: {error}"[:300])
        if will_fork and (obstacle := _obstacle_to_forking()):
            raise UnforkableError(name, obstacle)
    figures.watch()
    return done


def _import(name: str, done: Preloaded) -> None:
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name not in (name, name.partition(".")[0]):
            raise
    else:
        done.modules.append(name)


def _obstacle_to_forking() -> str | None:
    deadline = time.monotonic() + _THREAD_GRACE_SECONDS
    # A thread that has been told to end, such as the font cache's timer, needs a moment.
    while len(os.listdir("/proc/self/task")) > 1:
        if time.monotonic() > deadline:
            return "starts threads, which a fork would break"
        time.sleep(0.002)
    with open("/proc/self/maps", "rb") as maps:
        if any(line.split()[1] in (b"rw-s", b"rwxs") for line in maps):
            return "maps writable memory that all runs would share"
    return None
