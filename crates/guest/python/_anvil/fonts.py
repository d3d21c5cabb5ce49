"""Makes matplotlib draw characters that its own font lacks, such as Chinese ones, with a font of the host."""

import functools
import re
import sys
from typing import Any

from . import notices
from .import_hooks import after_import

# The families that code names in order to get Chinese, Japanese or Korean. Most exist only on Windows or macOS.
_CJK_FAMILY = (
    r"(?i)hei|song|simsun|kai|ming|mincho|gothic|cjk|pingfang|hiragino|meiryo|osaka|unicode ms|wenquanyi|nanum|takao"
    r"|source han|^ipa|\b(sc|tc|jp|kr)\b|[^\x00-\x7f]"
)
_END_OF_CYRILLIC = "\u0500"
_MINUS_SIGN = "\u2212"
_BLOCK_CHARACTERS = 2048
_NO_FONT = (
    "Some characters in a figure are drawn as boxes, because no font on this host has them. Write the labels in "
    "English, or have a font installed (on Debian, fonts-noto-cjk has Chinese, Japanese and Korean)."
)

# The host's fonts that have been needed so far, as matplotlib's `FontEntry`.
_fallbacks: list[Any] = []


def install() -> None:
    after_import("matplotlib.text", _patch_matplotlib)


def _patch_matplotlib() -> None:
    font_manager = sys.modules["matplotlib.font_manager"]
    text_class, manager_class = sys.modules["matplotlib.text"].Text, font_manager.FontManager
    # Before version 3.6, matplotlib cannot fall back from one font to another.
    if not hasattr(manager_class, "_find_fonts_by_props") or not hasattr(text_class, "_preprocess_math"):
        return
    find_fonts, preprocess = manager_class._find_fonts_by_props, text_class._preprocess_math

    def find_fonts_and_fallbacks(manager: Any, prop: Any, fontext: str = "ttf", *args: Any, **options: Any) -> Any:
        paths = find_fonts(manager, prop, fontext, *args, **options)
        return [*paths, *(entry.fname for entry in _fallbacks if fontext == "ttf" and entry.fname not in paths)]

    def preprocess_and_choose_fonts(text: Any, line: str) -> Any:
        """matplotlib calls this for each line of text, before it measures or draws it."""
        result = preprocess(text, line)
        if not line.isascii():
            entries = [entry for character in line if (entry := _fallback_for(character))]
            # The text around a formula is drawn with one font alone.
            if entries and result[1] is True:
                text.get_fontproperties().set_family(entries[0].name)
        return result

    manager_class._find_fonts_by_props = find_fonts_and_fallbacks
    text_class._preprocess_math = preprocess_and_choose_fonts
    vars(sys.modules["matplotlib._text_helpers"])["warn_on_missing_glyph"] = lambda *_: notices.add(_NO_FONT)
    logging = sys.modules["logging"]
    logging.getLogger("matplotlib.font_manager").addFilter(_is_not_about_a_cjk_family)
    logging.getLogger("matplotlib.mathtext").addFilter(_is_not_about_a_missing_glyph)


def _is_not_about_a_cjk_family(record: Any) -> bool:
    """matplotlib logs a missing family for every label, hundreds of times for one figure."""
    is_missing_family = record.levelname == "WARNING" and record.funcName.endswith(("_by_props", "findfont_cached"))
    return not (is_missing_family and any(re.search(_CJK_FAMILY, str(argument)) for argument in record.args))


def _is_not_about_a_missing_glyph(record: Any) -> bool:
    if record.levelname == "WARNING" and record.funcName == "_get_glyph":
        notices.add(_NO_FONT)
        return False
    return True


@functools.cache
def _fallback_for(character: str) -> Any:
    """The font that will draw `character`. `None` if the default font has it, or if no font does."""
    # Most figures have no other characters than these, and should not wait for a search.
    if character < _END_OF_CYRILLIC or character == _MINUS_SIGN:
        return None
    font_manager = sys.modules["matplotlib.font_manager"]
    default_font = font_manager.get_font(font_manager.findfont("DejaVu Sans"))
    if default_font.get_char_index(ord(character)):
        return None
    entry = next((entry for entry in _fallbacks + _host_fonts() if _has_glyph(entry.fname, character)), None)
    if entry and entry not in _fallbacks:
        _fallbacks.append(entry)
    return entry


@functools.cache
def _host_fonts() -> list[Any]:
    """One font of each family, with plain sans-serif ones first. Bold and italic faces have the same characters."""
    own_fonts = sys.modules["matplotlib"].get_data_path()
    families: dict[str, Any] = {}
    for entry in sorted(sys.modules["matplotlib.font_manager"].fontManager.ttflist, key=_preference):
        # matplotlib's own fonts include one that has a box for every character.
        if not entry.fname.startswith(own_fonts) and "lastresort" not in entry.name.lower().replace(" ", ""):
            families.setdefault(entry.name, entry)
    return list(families.values())


def _preference(entry: Any) -> tuple[object, ...]:
    is_regular = entry.style == "normal" and entry.weight in (400, "normal", "regular")
    is_cjk = re.search(_CJK_FAMILY, entry.name)
    return not is_cjk, not is_regular, "Serif" in entry.name or "Mono" in entry.name, entry.fname


def _has_glyph(path: str, character: str) -> bool:
    block, offset = divmod(ord(character), _BLOCK_CHARACTERS)
    return bool(_glyphs(path, block)[offset])


@functools.cache
def _glyphs(path: str, block: int) -> bytes:
    """Which characters of a block the font has. Opening a font is slow, and a host may have hundreds."""
    codes = range(block * _BLOCK_CHARACTERS, (block + 1) * _BLOCK_CHARACTERS)
    try:
        font = sys.modules["matplotlib.ft2font"].FT2Font(path)
        return bytes(map(bool, map(font.get_char_index, codes)))
    except (OSError, RuntimeError):
        return bytes(_BLOCK_CHARACTERS)
