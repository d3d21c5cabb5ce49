"""Turns HTML into plain text, with its tables aligned in columns."""

import re
from html.parser import HTMLParser

_BLOCKS = {"p", "div", "br", "hr", "li", "pre", "caption", "table", "dt", "h1", "h2", "h3", "h4", "h5", "h6"}
_HIDDEN = {"style", "script", "title"}
_GRAPHICS = {"script", "iframe", "svg", "img", "canvas", "video", "audio"}
_MAX_SPAN = 1000


class HtmlText(HTMLParser):
    def __init__(self, html: str) -> None:
        super().__init__()
        # Whether the page has something that text cannot show.
        self.has_graphics = False
        self._pieces: list[str] = []
        self._open_tags = dict.fromkeys(("table", "pre", *_HIDDEN), 0)
        # The text of the current table's cells, by row and column.
        self._cells: dict[tuple[int, int], str] = {}
        self._row = self._column = 0
        self._cell: tuple[int, int] | None = None
        self.feed(html)
        self.close()
        self._end_table()
        self.text = "\n".join(line.rstrip() for line in "".join(self._pieces).splitlines() if line.strip())

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.has_graphics |= tag in _GRAPHICS
        if tag in self._open_tags:
            self._open_tags[tag] += 1
        # A table within a cell becomes that cell's text.
        if self._open_tags["table"] == 1 and tag == "tr":
            self._row, self._column, self._cell = self._row + 1, 0, None
        elif self._open_tags["table"] == 1 and tag in ("td", "th"):
            self._start_cell(dict(attrs))
        elif tag in _BLOCKS or tag in ("td", "th"):
            self._write("\n- " if tag == "li" else "\n")

    def handle_endtag(self, tag: str) -> None:
        if self._open_tags.get(tag):
            self._open_tags[tag] -= 1
        if tag == "table" and not self._open_tags["table"]:
            self._end_table()
        if tag in _BLOCKS:
            self._write("\n")

    def handle_data(self, data: str) -> None:
        if self._open_tags["pre"]:
            self._write(data)
        elif not any(self._open_tags[tag] for tag in _HIDDEN):
            starts_line = not self._cell and (not self._pieces or self._pieces[-1].endswith("\n"))
            self._write(re.sub(r"\s+", " ", data.lstrip() if starts_line else data))

    def _write(self, text: str) -> None:
        if self._cell:
            self._cells[self._cell] += text
        elif text:
            self._pieces.append(text)

    def _start_cell(self, attributes: dict[str, str | None]) -> None:
        while (self._row, self._column) in self._cells:
            self._column += 1
        self._cell = self._row, self._column
        spans = (attributes.get(name) or "" for name in ("rowspan", "colspan"))
        height, width = (min(max(int(span[:9]), 1), _MAX_SPAN) if span.isdecimal() else 1 for span in spans)
        self._cells |= {
            (self._row + down, self._column + right): "" for down in range(height) for right in range(width)
        }

    def _end_table(self) -> None:
        cells = {place: " ".join(text.split()) for place, text in self._cells.items()}
        self._cells, self._cell = {}, None
        widths: dict[int, int] = {}
        for (_, column), text in cells.items():
            widths[column] = max(widths.get(column, 0), len(text))
        for row in sorted({row for row, _ in cells}):
            self._write("\n" + "  ".join(cells.get((row, at), "").ljust(widths[at]) for at in sorted(widths)))
