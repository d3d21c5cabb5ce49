"""Imports a profile's libraries into the template, and checks after each one that it is still safe to fork."""

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass, field

from _anvil_lockdown.fork_server import obstacle_to_forking

from . import notebook, warm_up

# The name of the first step, which runs `site` and so puts the installed packages on `sys.path`.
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
    """Runs `site`, the imports and the warm-up jobs, except for the steps that are named in `skipped`."""
    preloaded = Preloaded()
    notebook.install()
    if SITE in skipped:
        return preloaded
    steps: dict[str, Callable[[], object]] = {SITE: lambda: importlib.import_module("site").main()}
    steps |= {name: functools.partial(_import, name, preloaded) for name in modules}
    steps |= {f"warming up {job.__name__}": job for job in warm_up.JOBS}
    for name, step in steps.items():
        if name in skipped:
            continue
        try:
            step()
        except Exception as error:
            preloaded.notices.append(f"{name} failed in the warm interpreter: {type(error).__name__}: {error}"[:300])
        if will_fork and (obstacle := obstacle_to_forking()):
            raise UnforkableError(name, obstacle)
    return preloaded


def _import(name: str, preloaded: Preloaded) -> None:
    """A module that is not installed is no error, but a missing dependency of an installed module is."""
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name not in (name, name.partition(".")[0]):
            raise
    else:
        preloaded.modules.append(name)
