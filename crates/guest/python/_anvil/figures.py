"""A jail has no screen, so figures that a script shows or leaves open are saved as PNG files in its output."""

import functools
import itertools
import os
import sys
import weakref
from typing import Any

from .import_hooks import after_import

_output_directory = ""
# The figures that are already in the output. One is saved again only if it changes.
_saved_figures: weakref.WeakSet[Any] = weakref.WeakSet()


def install() -> None:
    after_import("matplotlib.pyplot", _patch_matplotlib)


def _patch_matplotlib() -> None:
    """Makes `savefig` record which figures are in the output, and makes `show` save the figure."""
    figure_class = sys.modules["matplotlib.figure"].Figure
    savefig = figure_class.savefig

    @functools.wraps(savefig)
    def tracking_savefig(figure: Any, fname: Any, *args: Any, **options: Any) -> None:
        savefig(figure, fname, *args, **options)
        if _output_directory and isinstance(fname, str | os.PathLike) and _is_in_output_directory(os.fsdecode(fname)):
            _mark_saved(figure)

    figure_class.savefig = tracking_savefig
    sys.modules["matplotlib.backend_bases"].FigureManagerBase.show = lambda manager: _save_if_new(manager.canvas.figure)


def set_output_directory(directory: str) -> None:
    global _output_directory
    _output_directory = directory


def save_open_figures() -> None:
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    if helpers:
        for manager in sorted(helpers.Gcf.get_all_fig_managers(), key=lambda manager: manager.num):
            _save_if_new(manager.canvas.figure)


def _is_in_output_directory(path: str) -> bool:
    return os.path.realpath(path).startswith(_output_directory + os.sep)


def _mark_saved(figure: Any) -> None:
    _saved_figures.add(figure)
    # matplotlib sets `stale` again when the figure next changes.
    figure.stale = False


def _save_if_new(figure: Any) -> None:
    # Every figure has one child, its background.
    is_blank = len(figure.get_children()) == 1
    if is_blank or (figure in _saved_figures and not figure.stale):
        return
    paths = (os.path.join(_output_directory, f"figure_{number}.png") for number in itertools.count(1))
    figure.savefig(next(path for path in paths if not os.path.lexists(path)), format="png")
    _mark_saved(figure)
