"""Fonts for text that matplotlib's default font does not cover.

matplotlib's own fallback renders mixed scripts, but it tries only the families that a text lists,
and draws one placeholder for every other character of a script: the feature names 年龄 and 收入
become identical boxes. So this module lists the installed families that a figure needs, and
transliterates what none of them covers, as in a container without fonts.
"""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache

from anyascii import anyascii
from matplotlib import font_manager
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, NullFormatter, ScalarFormatter
from rich.cells import cell_len

_DEFAULT_FAMILY = "DejaVu Sans"
_MAX_EXTRA_CHARACTERS = 12
# These families map code points to placeholders or to unrelated glyphs.
_PLACEHOLDER_FAMILY = re.compile(r"Last ?Resort|NonUni|^cm[a-z]+10$", re.IGNORECASE)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")

_transliterations: ContextVar[dict[str, str] | None] = ContextVar("transliterations", default=None)


@contextmanager
def record_transliterations() -> Iterator[dict[str, str]]:
    """Collect each text that no font covers, with the transliteration that replaces it."""
    transliterations: dict[str, str] = {}
    token = _transliterations.set(transliterations)
    try:
        yield transliterations
    finally:
        _transliterations.reset(token)


def to_renderable(text: str) -> str:
    """Transliterate the characters of `text` that no installed font covers."""
    text = _CONTROL_CHARACTER.sub(" ", text)
    if text.isascii():
        return text
    uncovered = "".join(character for character in set(text) if _find_family(character) is None)
    return re.sub(f"[{uncovered}]+", _transliterate, text) if uncovered else text


def truncate_text(text: str, max_length: int) -> str:
    """Elide the middle of `text`, so that it has at most `max_length` characters."""
    end_length = (max_length - 1) // 2
    return text if len(text) <= max_length else f"{text[:end_length]}…{text[-end_length:]}"


def assign_fonts(figure: Figure) -> None:
    """Give every text in `figure` the fallback families that it needs."""
    for axis in figure.findobj(Axis):
        _make_ticks_renderable(axis)
    texts = figure.findobj(Text)
    for text in texts:
        text.set_text(_fit_renderable(text.get_text()))
    characters = set("".join(text.get_text() for text in texts))
    if fallback_families := sorted(
        {_find_family(character) or _DEFAULT_FAMILY for character in characters} - {_DEFAULT_FAMILY}
    ):
        for text in texts:
            text.set_fontfamily([*text.get_fontfamily(), *fallback_families])


def _fit_renderable(text: str) -> str:
    """Transliterate text that is already laid out, and truncate it if it grows too wide."""
    lines = text.split("\n")
    return "\n".join(
        truncate_text(to_renderable(line), max(len(line), cell_len(line)) + _MAX_EXTRA_CHARACTERS)
        for line in lines
    )


def _make_ticks_renderable(axis: Axis) -> None:
    """Wrap the formatter, because tick labels are regenerated on every draw."""
    formatter = axis.get_major_formatter()
    if isinstance(formatter, ScalarFormatter | NullFormatter):
        return
    labels = [label.get_text() for label in axis.get_majorticklabels()]
    if any(to_renderable(label) != label for label in labels):
        axis.set_major_formatter(
            FuncFormatter(lambda value, n: _fit_renderable(formatter(value, n)))
        )


def _transliterate(match: re.Match[str]) -> str:
    latin = anyascii(match[0]) or " ".join(
        f"U+{ord(character):04X}"
        for character in match[0]
        if unicodedata.category(character) not in ("Cf", "Mn")  # joiners and the like
    )
    if latin and (transliterations := _transliterations.get()) is not None:
        # Homophones have one transliteration, and their labels must stay distinct.
        if match[0] not in transliterations:
            is_duplicate = latin in transliterations.values()
            transliterations[match[0]] = (
                f"{latin}({len(transliterations) + 1})" if is_duplicate else latin
            )
        return transliterations[match[0]]
    return latin


@cache
def _find_family(character: str) -> str | None:
    if character.isascii() or ord(character) in _load_code_points(_DEFAULT_FAMILY):
        return _DEFAULT_FAMILY
    return next(
        (name for name in _list_families() if ord(character) in _load_code_points(name)), None
    )


@cache
def _load_code_points(family: str) -> frozenset[int]:
    properties = font_manager.FontProperties(family=[family], style="normal", weight="normal")
    try:
        path = font_manager.fontManager.findfont(properties, fallback_to_default=False)
        return frozenset(font_manager.get_font(path).get_charmap())
    except OSError, RuntimeError, ValueError:
        return frozenset()


@cache
def _list_families() -> list[str]:
    """List installed families, sans-serif first, including those newer than matplotlib's cache."""
    manager = font_manager.fontManager
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError, ValueError):  # corrupt, or bitmap-only
            manager.addfont(path)
    names = {font.name for font in manager.ttflist if not _PLACEHOLDER_FAMILY.search(font.name)}
    return sorted(names, key=lambda name: ("Sans" not in name, "Mono" in name, name))
