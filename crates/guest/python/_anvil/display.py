"""Shows a value as a notebook would. What is text stays text, and a picture becomes a file in the output."""

import base64
import contextlib
import io
import itertools
import json
import os
import sys
from types import ModuleType
from typing import Any

from . import figures, notices, user_code
from .html_text import HtmlText

MAX_VALUE_CHARACTERS = 4000
_MAX_STYLED_ROWS = 60
# The formats of the display protocol, best first, and the method that gives each. Plain text comes only in a bundle.
_METHODS = {
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "image/svg+xml": "_repr_svg_",
    "text/markdown": "_repr_markdown_",
    "text/html": "_repr_html_",
    "text/latex": "_repr_latex_",
    "application/json": "_repr_json_",
    "text/plain": "",
}
_EXTENSIONS = {"image/png": "png", "image/jpeg": "jpg", "image/gif": "gif", "image/svg+xml": "svg"}
# The `repr` of these packages' objects says as much as their HTML, in less space.
_PLAIN_PACKAGES = {"pandas", "polars", "sklearn", "statsmodels", "sympy", "xarray"}
_PLAIN_TYPES = (int, float, bool, str, bytes, list, tuple, dict, set)
_HTML_FIGURE = "An interactive figure is saved as an HTML file, which needs a browser. For an image, use matplotlib."


class DisplayHandle:
    """Output cannot be changed once it is printed, so an update is shown after it."""

    def display(self, value: object, **options: Any) -> None:
        display(value, raw=options.get("raw", False))

    update = display


def display(*values: object, raw: bool = False, display_id: object = None, **_options: object) -> DisplayHandle | None:
    """Prints each value. A figure or an image is saved as a file, and its name is printed."""
    for value in values:
        if text := _bundle_text(value) if raw and isinstance(value, dict) else _text(value):
            print(text)
    return DisplayHandle() if display_id else None


def value_text(value: object) -> str:
    """The text for the last value of a script or a step. Only an interrupt makes this raise."""
    try:
        text = _text(_shortened(value))
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        text = f"<{type(value).__name__} object that cannot be shown: {type(error).__name__}>"
    # The daemon cannot read a lone surrogate, and escaping one makes the text longer.
    return _cut(_cut(text).encode(errors="backslashreplace").decode())


def for_tool(value: Any, *, takes_images: bool) -> object:
    """Saves a figure that is passed to a tool. Returns the image, or else the file's name. Other values stay."""
    if _is_styler(value):
        return _text(value)
    path = save_figure(value)
    if path and takes_images and (figure := _matplotlib_figure(value)):
        png = io.BytesIO()
        is_stale = figure.stale
        figure.savefig(png, format="png")
        figure.stale = is_stale
        return sys.modules["PIL.Image"].open(png)
    return _name(path) if path else value


def save_figure(value: Any) -> str | None:
    """Saves a figure of one of the known libraries, and returns its path. `None` if `value` is no such figure."""
    if figure := _matplotlib_figure(value):
        return figures.save_matplotlib_figure(figure)
    if _is_instance(value, "PIL.Image", "Image"):
        png = io.BytesIO()
        (value if value.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16") else value.convert("RGB")).save(png, "PNG")
        return figures.save_bytes(png.getvalue(), "png")
    if _is_instance(value, "plotly.basedatatypes", "BaseFigure"):
        # With its own copy of plotly.js, each file would take 5 MB.
        return save_html(value.to_html(include_plotlyjs="cdn"))
    if _is_instance(value, "bokeh.models", "LayoutDOM"):
        from bokeh.embed import file_html  # type: ignore[import-not-found]

        return save_html(file_html(value, sys.modules["bokeh.resources"].CDN))
    if _is_instance(value, "altair", "TopLevelMixin"):
        return save_html(value.to_html())
    return None


def save_html(html: str) -> str:
    notices.add(_HTML_FIGURE)
    # The byte order mark tells a browser the encoding of a page that does not declare one.
    return figures.save_bytes(html.encode("utf-8-sig", "replace"), "html")


def _text(value: Any) -> str:
    if type(value) in _PLAIN_TYPES:
        return repr(value)
    if not isinstance(value, ModuleType) and (path := save_figure(value)):
        return _saved_as(path)
    if _is_styler(value):
        text = HtmlText(value.to_html(max_rows=_MAX_STYLED_ROWS)).text
        return text if len(value.data) <= _MAX_STYLED_ROWS else f"{text}\n[{len(value.data)} rows]"
    if str(type(value).__module__).partition(".")[0] in _PLAIN_PACKAGES:
        return repr(value)
    # Saving a figure and then displaying its file must not give it twice.
    filename = vars(value).get("filename") if hasattr(type(value), "_repr_png_") and hasattr(value, "__dict__") else 0
    if isinstance(filename, str | os.PathLike) and figures.is_saved_image(os.path.realpath(filename)):
        return _saved_as(os.path.realpath(filename))
    if hasattr(type(value), "_ipython_display_"):
        with contextlib.suppress(Exception):
            value._ipython_display_()
            return ""
    bundle = _bundle(value)
    # HTML with nothing to read, such as a style sheet, shows nothing.
    return _bundle_text(bundle) or ("" if "text/html" in bundle else repr(value))


def _bundle(value: object) -> dict[str, Any]:
    """The value in the best format that it offers, by media type."""
    bundle = _call(value, "_repr_mimebundle_", include=None, exclude=None)
    bundle = bundle if isinstance(bundle, dict) else {}
    for media_type, method in _METHODS.items():
        if data := bundle.get(media_type) or _call(value, method):
            return bundle | {media_type: data}
    return bundle


def _call(value: object, method: str, **options: None) -> Any:
    # The class is asked, because a mock or a proxy claims to have every method. One that fails offers nothing.
    if hasattr(type(value), method):
        with contextlib.suppress(Exception):
            result = getattr(value, method)(**options)
            # The second item is metadata.
            return result[0] if isinstance(result, tuple) else result
    return None


def _bundle_text(bundle: dict[str, Any]) -> str:
    for media_type, extension in _EXTENSIONS.items():
        if data := bundle.get(media_type):
            if isinstance(data, str):
                data = data.encode() if extension == "svg" else base64.b64decode(data)
            return _saved_as(figures.save_bytes(data, extension))
    media_type = next((media_type for media_type in _METHODS if bundle.get(media_type)), "")
    data = bundle.get(media_type, "")
    if media_type == "text/html":
        page = HtmlText(data)
        return "\n".join(filter(None, [page.text, _saved_as(save_html(data)) if page.has_graphics else ""]))
    return data if isinstance(data, str) else json.dumps(data, indent=1, ensure_ascii=False, default=repr)


def _matplotlib_figure(value: Any) -> Any:
    if isinstance(value, ModuleType) and value is sys.modules.get("matplotlib.pyplot"):
        value = value.gcf()
    if _is_instance(value, "matplotlib.figure", "Figure"):
        return figures.or_last_shown(value)
    if _is_instance(value, "matplotlib.axes", "Axes") or _is_instance(value, "seaborn.axisgrid", "_BaseGrid"):
        # The `figure` of a subfigure is the whole figure, and that of a figure is itself.
        return value.figure.figure
    return None


def _is_styler(value: object) -> bool:
    return _is_instance(value, "pandas.io.formats.style", "Styler")


def _is_instance(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _name(path: str) -> str:
    return os.path.relpath(path, user_code.work_directory)


def _saved_as(path: str) -> str:
    return f"[figure saved as {_name(path)}]"


def _shortened(value: Any) -> object:
    """Drops the middle of a long sequence or dict, whose `repr` would be slow and then be cut anyway."""
    if type(value) not in (str, bytes, list, tuple, dict) or len(value) <= 2 * MAX_VALUE_CHARACTERS:
        return value
    if isinstance(value, dict):
        first, last = (list(itertools.islice(keys, MAX_VALUE_CHARACTERS)) for keys in (value, reversed(value)))
        return {key: value[key] for key in first + last[::-1]}
    return value[:MAX_VALUE_CHARACTERS] + value[-MAX_VALUE_CHARACTERS:]


def _cut(text: str) -> str:
    if len(text) <= MAX_VALUE_CHARACTERS:
        return text
    gap, end = " [... cut; print the value to see all of it ...] ", MAX_VALUE_CHARACTERS // 4
    return text[: MAX_VALUE_CHARACTERS - end - len(gap)] + gap + text[-end:]
