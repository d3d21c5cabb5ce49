"""A jail has no screen, so figures that were shown or left open come back as PNG files."""

import functools
import itertools
import os
import sys
import weakref
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

_PYPLOT = "matplotlib.pyplot"
_directory = ""
# Figures that the caller gets already, unless they have changed since.
_delivered: weakref.WeakSet[Any] = weakref.WeakSet()


class _PyplotLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _patch()


class _PyplotFinder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == _PYPLOT else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _PyplotLoader(name, spec.loader.path)
        return spec


def watch() -> None:
    """Notes what a script saves and shows, from now or from when it imports pyplot."""
    if _PYPLOT in sys.modules:
        _patch()
    else:
        sys.meta_path.insert(0, _PyplotFinder())


def _patch() -> None:
    figure_class = sys.modules["matplotlib.figure"].Figure
    savefig = figure_class.savefig

    @functools.wraps(savefig)
    def noting_savefig(figure: Any, fname: Any, *args: Any, **options: Any) -> None:
        savefig(figure, fname, *args, **options)
        if _directory and isinstance(fname, str | os.PathLike) and _comes_back(os.fsdecode(fname)):
            _note_delivered(figure)

    figure_class.savefig = noting_savefig
    sys.modules["matplotlib.backend_bases"].FigureManagerBase.show = lambda manager: _save(manager.canvas.figure)


def set_output_directory(directory: str) -> None:
    global _directory
    _directory = directory


def save_open() -> None:
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    if helpers:
        for manager in sorted(helpers.Gcf.get_all_fig_managers(), key=lambda manager: manager.num):
            _save(manager.canvas.figure)


def _comes_back(path: str) -> bool:
    return os.path.realpath(path).startswith(_directory + os.sep)


def _note_delivered(figure: Any) -> None:
    _delivered.add(figure)
    # matplotlib sets this again at the next change.
    figure.stale = False


def _save(figure: Any) -> None:
    is_blank = len(figure.get_children()) == 1
    if is_blank or (figure in _delivered and not figure.stale):
        return
    paths = (os.path.join(_directory, f"figure_{number}.png") for number in itertools.count(1))
    figure.savefig(next(path for path in paths if not os.path.lexists(path)), format="png")
    _note_delivered(figure)
