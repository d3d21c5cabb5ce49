"""A jail has no screen, so figures that a script shows or leaves open are saved as files in its output."""

import functools
import itertools
import os
import sys
import weakref
from typing import Any

from . import user_code
from .import_hooks import after_import

# The path of each figure that is already in the output. One is saved again only if it changes.
_saved_figures: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
# The figure files of the current step. A later step that shows a figure again gets its own file.
_saved_paths: set[str] = set()
_is_inline = False
# The figures that inline mode has closed. Code can still change one through its variables.
_closed_figures: weakref.WeakKeyDictionary[Any, None] = weakref.WeakKeyDictionary()
_last_closed_figure: Any = None


def install() -> None:
    after_import("matplotlib.pyplot", _patch_matplotlib)


def set_output_directory(directory: str) -> None:
    user_code.output_directory = directory


def use_inline_mode() -> None:
    """From now on a figure is closed once it is shown, as in a notebook, so that the next plot starts a new one."""
    global _is_inline
    _is_inline = True


def _patch_matplotlib() -> None:
    """Makes `savefig` record which figures are in the output, and makes `show` save the figure."""
    pyplot: Any = sys.modules["matplotlib.pyplot"]
    figure_class = sys.modules["matplotlib.figure"].Figure
    savefig, pyplot_savefig, pyplot_show, pyplot_close = figure_class.savefig, pyplot.savefig, pyplot.show, pyplot.close

    @functools.wraps(savefig)
    def tracking_savefig(figure: Any, fname: Any, *args: Any, **options: Any) -> None:
        savefig(figure, fname, *args, **options)
        if user_code.output_directory and isinstance(fname, str | os.PathLike):
            path = os.path.realpath(os.fsdecode(fname))
            if path.startswith(user_code.output_directory + os.sep):
                _mark_saved(figure, path)

    @functools.wraps(pyplot_savefig)
    def savefig_even_if_closed(*args: Any, **options: Any) -> None:
        # After `plt.show()`, pyplot would save a new, blank figure.
        is_closed = _last_closed_figure is not None and not pyplot.get_fignums()
        (_last_closed_figure.savefig if is_closed else pyplot_savefig)(*args, **options)

    @functools.wraps(pyplot_show)
    def show(*args: Any, **options: Any) -> None:
        pyplot_show(*args, **options)
        if _is_inline and options.get("block") is not False:
            save_open_figures()

    @functools.wraps(pyplot_close)
    def close(*args: Any, **options: Any) -> None:
        global _last_closed_figure
        _last_closed_figure = None
        pyplot_close(*args, **options)

    figure_class.savefig = tracking_savefig
    pyplot.savefig, pyplot.show, pyplot.close = savefig_even_if_closed, show, close
    sys.modules["matplotlib.backend_bases"].FigureManagerBase.show = lambda manager: _save_if_new(manager.canvas.figure)


def save_open_figures() -> None:
    global _last_closed_figure
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    if not helpers or not (helpers.Gcf.figs or _closed_figures):
        return
    open_figures = [manager.canvas.figure for _, manager in sorted(helpers.Gcf.figs.items())]
    changed_figures = [figure for figure in _closed_figures if figure.stale]
    if _is_inline and open_figures:
        _last_closed_figure = helpers.Gcf.get_active().canvas.figure
        _closed_figures.update(dict.fromkeys(open_figures))
        helpers.Gcf.destroy_all()
    try:
        for figure in changed_figures + open_figures:
            _save_if_new(figure)
    finally:
        # A figure that cannot be drawn must not fail again in every later step.
        for figure in _closed_figures:
            figure.stale = False


def start_step() -> None:
    _saved_paths.clear()


def or_last_shown(figure: Any) -> Any:
    """After `plt.show()`, `plt.gcf()` gives a blank figure. The code means the one that it showed."""
    return _last_closed_figure if _last_closed_figure is not None and _is_blank(figure) else figure


def save_matplotlib_figure(figure: Any) -> str:
    """Returns the figure's path in the output. It is saved only if it is not there yet."""
    if figure.stale or not is_saved_image(_saved_figures.get(figure, "")):
        path = _unused_path("png")
        figure.savefig(path, format="png")
        _mark_saved(figure, path)
    return _saved_figures[figure]


def save_bytes(data: bytes, extension: str) -> str:
    path = _unused_path(extension)
    with open(path, "wb") as file:
        file.write(data)
    return path


def is_saved_image(path: str) -> bool:
    return path in _saved_paths and path.endswith((".png", ".jpg", ".jpeg")) and os.path.exists(path)


def _unused_path(extension: str) -> str:
    paths = (os.path.join(user_code.output_directory, f"figure_{number}.{extension}") for number in itertools.count(1))
    return next(path for path in paths if not os.path.lexists(path))


def _mark_saved(figure: Any, path: str) -> None:
    _saved_figures[figure] = path
    _saved_paths.add(path)
    # matplotlib sets `stale` again when the figure next changes.
    figure.stale = False


def _is_blank(figure: Any) -> bool:
    # Every figure has one child, its background.
    return len(figure.get_children()) == 1


def _save_if_new(figure: Any) -> None:
    if not _is_blank(figure) and (figure.stale or _saved_figures.get(figure) not in _saved_paths):
        save_matplotlib_figure(figure)
