"""The contents of `IPython.display`, for an environment in which IPython is not installed."""

import base64
import os
from typing import Any

from .display import DisplayHandle, display

__all__ = [
    *("HTML", "JSON", "SVG", "Audio", "Code", "DisplayHandle", "DisplayObject", "FileLink", "FileLinks", "IFrame"),
    *("Image", "Javascript", "Latex", "Markdown", "Math", "Pretty", "Video", "YouTubeVideo", "clear_output"),
    *("display_html", "display_json", "display_latex", "display_markdown", "display_png", "display_svg"),
    *("display", "publish_display_data", "set_matplotlib_formats", "update_display"),
]


class DisplayObject:
    _media_type = "text/plain"

    def __init__(
        self, data: Any = None, url: str | None = None, filename: Any = None, *_: Any, **_options: Any
    ) -> None:
        if isinstance(data, str) and data.startswith(("http://", "https://")):
            data, url = None, data
        elif isinstance(data, os.PathLike) or (isinstance(data, str) and self._is_filename(data)):
            data, filename = None, data
        if filename is not None:
            with open(filename, "rb") as file:
                data = file.read()
        self.data, self.url, self.filename = data, url, filename

    def _is_filename(self, data: str) -> bool:
        return False

    def _repr_mimebundle_(self, **_options: object) -> dict[str, Any]:
        return {"text/plain": self.url} if self.data is None else {self._media_type: self._content()}

    def _content(self) -> Any:
        return self.data.decode(errors="replace") if isinstance(self.data, bytes) else self.data

    def __repr__(self) -> str:
        return f"<IPython.core.display.{type(self).__name__} object>"


class Pretty(DisplayObject):
    pass


class Code(DisplayObject):
    pass


class Latex(DisplayObject):
    pass


class Math(DisplayObject):
    pass


class Markdown(DisplayObject):
    _media_type = "text/markdown"


class JSON(DisplayObject):
    _media_type = "application/json"


class HTML(DisplayObject):
    _media_type = "text/html"

    def _is_filename(self, data: str) -> bool:
        return data.endswith((".html", ".svg")) and os.path.isfile(data)


class SVG(HTML):
    _media_type = "image/svg+xml"


class Javascript(DisplayObject):
    def _content(self) -> str:
        return "[JavaScript is not run]"


class Image(DisplayObject):
    def _is_filename(self, data: str) -> bool:
        # Otherwise the text is base64, which has no dot.
        return "." in data or os.path.isfile(data)

    def _repr_png_(self) -> None:
        """The bundle has the image, whatever its format."""

    def _repr_mimebundle_(self, **_options: object) -> dict[str, Any]:
        if self.data is None:
            return super()._repr_mimebundle_()
        data = base64.b64decode(self.data) if isinstance(self.data, str) else bytes(self.data)
        return {{b"\xff\xd8": "image/jpeg", b"GI": "image/gif"}.get(data[:2], "image/png"): data}


class FileLink:
    """Names a file. The file itself comes back with the result, if it is in the output."""

    def __init__(self, src: object = None, *_: object, **options: object) -> None:
        self.path = next((each for each in (src, *options.values()) if isinstance(each, str | os.PathLike)), "")

    def __repr__(self) -> str:
        return f"[{type(self).__name__}: {self.path or 'write it to a file to keep it'}]"


class FileLinks(FileLink):
    pass


class IFrame(FileLink):
    pass


class Audio(FileLink):
    pass


class Video(FileLink):
    pass


class YouTubeVideo(FileLink):
    pass


def _display_as(media_type: str) -> Any:
    def display_in_format(*values: object, raw: bool = False, **_options: object) -> None:
        display(*({media_type: value} if raw else value for value in values), raw=raw)

    return display_in_format


display_html = _display_as("text/html")
display_json = _display_as("application/json")
display_latex = _display_as("text/latex")
display_markdown = _display_as("text/markdown")
display_png = _display_as("image/png")
display_svg = _display_as("image/svg+xml")


def update_display(value: object, **options: Any) -> None:
    DisplayHandle().update(value, **options)


def publish_display_data(data: dict[str, Any], *_: object, **_options: object) -> None:
    display(data, raw=True)


def clear_output(wait: bool = False) -> None:
    """Does nothing, because output has already been sent."""


def set_matplotlib_formats(*_formats: str, **_options: object) -> None:
    """Does nothing, because figures are always saved as PNG."""
