"""Imports a profile's libraries into the template, for as long as it stays safe to fork."""

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass, field

from _anvil_lockdown.fork_server import obstacle_to_forking

from . import figures, warm_up

SITE = "site"


@dataclass
class Preloaded:
    modules: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


class UnforkableError(Exception):
    """A preload step made the template unsafe to fork. The daemon starts a new template without that step."""

    def __init__(self, step: str, obstacle: str) -> None:
        self.step = step
        self.obstacle = obstacle


def preload(modules: list[str], skipped: list[str], *, will_fork: bool) -> Preloaded:
    done = Preloaded()
    if SITE in skipped:
        return done
    steps: dict[str, Callable[[], object]] = {SITE: lambda: importlib.import_module("site").main()}
    steps |= {name: functools.partial(_import, name, done) for name in modules}
    steps |= {f"warming up {job.__name__}": job for job in warm_up.JOBS}
    for name, step in steps.items():
        if name in skipped:
            continue
        try:
            step()
        except Exception as error:
            done.notices.append(f"{name} failed in the warm interpreter: {type(error).__name__}: {error}"[:300])
        if will_fork and (obstacle := obstacle_to_forking()):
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
