"""Adjusts libraries that would send their output to a browser or a viewer, or cut it to the width of a terminal."""

import os
import sys
from typing import Any

from . import display
from .import_hooks import after_import

_MAX_COLUMNS = 100


def install() -> None:
    after_import("pandas", _widen_pandas)
    after_import("polars", _widen_polars)
    after_import("tqdm.notebook", _use_text_progress_bars)
    after_import("PIL.Image", lambda: setattr(sys.modules["PIL.Image"].Image, "show", _show))
    after_import("altair", lambda: setattr(sys.modules["altair"].TopLevelMixin, "show", _show))
    after_import("altair", lambda: setattr(sys.modules["altair"].TopLevelMixin, "display", _show))
    _replace("plotly.io._renderers", show=_show_plotly)
    _replace("plotly.offline.offline", iplot=_show_plotly, init_notebook_mode=_do_nothing)
    _replace("bokeh.io.output", output_notebook=_do_nothing)
    _replace("bokeh.io.showing", show=_show_bokeh)


def _replace(module: str, **functions: object) -> None:
    after_import(module, lambda: vars(sys.modules[module]).update(functions))


def _widen_pandas() -> None:
    options = sys.modules["pandas"].options.display
    options.max_columns = _MAX_COLUMNS
    options.expand_frame_repr = False


def _widen_polars() -> None:
    os.environ.setdefault("POLARS_FMT_MAX_COLS", str(_MAX_COLUMNS))
    os.environ.setdefault("POLARS_TABLE_WIDTH", str(40 * _MAX_COLUMNS))


def _use_text_progress_bars() -> None:
    text = sys.modules["tqdm.std"]
    vars(sys.modules["tqdm.notebook"]).update(
        tqdm=text.tqdm, tqdm_notebook=text.tqdm, trange=text.trange, tnrange=text.trange
    )


def _show(figure: object, *_: object, **_options: object) -> None:
    display.save_figure(figure)


def _show_plotly(fig: Any, *_: object, **_options: object) -> None:
    figure = {"data": fig} if isinstance(fig, list) else fig
    display.save_html(sys.modules["plotly.io"].to_html(figure, include_plotlyjs="cdn"))


def _show_bokeh(obj: Any, *_: object, **_options: object) -> None:
    bokeh_io = sys.modules["bokeh.io"]
    # The script has named a file with `output_file`.
    if sys.modules["bokeh.io.state"].curstate().file:
        bokeh_io.save(obj)
    else:
        display.save_figure(sys.modules["bokeh.layouts"].column(*obj) if isinstance(obj, list | tuple) else obj)


def _do_nothing(*_: object, **_options: object) -> None:
    pass
