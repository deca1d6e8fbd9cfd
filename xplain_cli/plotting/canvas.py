"""An Agg canvas that draws simple text from cached glyph outlines.

matplotlib shapes a string once to measure it and again to draw it, and rasterizes each of its
glyphs, which takes half of a figure's time. Text that needs shaping or a fallback font is still
left to matplotlib.
"""

import re
import threading
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from matplotlib import font_manager
from matplotlib.backend_bases import GraphicsContextBase
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.font_manager import FontProperties
from matplotlib.ft2font import FT2Font, Kerning, LoadFlags
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from xplain_cli.data.columns import Floats, Ints

# Latin, Greek, Cyrillic, punctuation and symbols, without combining or formatting characters.
_UNSHAPED_TEXT = re.compile(
    "[ -~\u00a0-\u00ac\u00ae-\u024f\u0370-\u0482\u2010-\u2027\u2030-\u205e\u20a0-\u20bf"
    "\u2100-\u26ff]+"
)
_OUTLINE_SIZE = 2048
"""Outlines are stored at this font size in pixels, at which FreeType's rounding is negligible."""
_GLYPH_LOCK = threading.Lock()
"""A font holds only the path of its last loaded glyph, and callers may plot on several threads."""


class _Outline(NamedTuple):
    """The path of a glyph or a string, with its origin at the start of the baseline."""

    vertices: Floats
    codes: Ints
    advance: float
    bottom: float
    top: float


class OutlineCanvas(FigureCanvasAgg):
    """A canvas whose renderer is an `OutlineRenderer`."""

    _renderer_size: tuple[int, int, float] | None = None

    def get_renderer(self) -> RendererAgg:
        if (
            size := (*self.get_width_height(physical=True), self.figure.dpi)
        ) != self._renderer_size:
            self._renderer_size, self.renderer = size, OutlineRenderer(*size)
        return self.renderer


class OutlineRenderer(RendererAgg):
    """Measures and fills the outline of a string, if `_lay_out_text` supports it."""

    def get_text_width_height_descent(
        self, s: str, prop: FontProperties, ismath: Any
    ) -> tuple[float, float, float]:
        if ismath or not (outline := _lay_out_text(font_manager.findfont(prop), s)):
            return super().get_text_width_height_descent(s, prop, ismath)
        scale = self._compute_scale(prop)
        height = outline.top - outline.bottom
        return scale * outline.advance, scale * height, -scale * outline.bottom

    def draw_text(
        self,
        gc: GraphicsContextBase,
        x: float,
        y: float,
        s: str,
        prop: FontProperties,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        if ismath or not (outline := _lay_out_text(font_manager.findfont(prop), s)):
            super().draw_text(gc, x, y, s, prop, angle, ismath, mtext)
            return
        transform = Affine2D().scale(self._compute_scale(prop)).rotate_deg(angle)
        # A baseline on a pixel boundary keeps horizontal strokes sharp. `y` points down.
        transform.translate(round(x), int(self.height) - round(y))
        gc.set_linewidth(0)
        gc.set_snap(False)
        self.draw_path(gc, Path(outline.vertices, outline.codes), transform, gc.get_rgb())

    def _compute_scale(self, prop: FontProperties) -> float:
        return float(self.points_to_pixels(prop.get_size_in_points())) / _OUTLINE_SIZE


@lru_cache(maxsize=256)
def _lay_out_text(font_path: str, text: str) -> _Outline | None:
    """Join the glyphs of `text`. Return None if it needs shaping, or the font lacks a glyph."""
    if not _UNSHAPED_TEXT.fullmatch(text):
        return None
    glyphs = [glyph for character in text if (glyph := _load_glyph(font_path, character))]
    if len(glyphs) < len(text):
        return None
    vertices, codes, advances, bottoms, tops = zip(*glyphs, strict=True)
    kerning = [0.0, *(_get_kerning(font_path, *pair) for pair in pairwise(text))]
    ends = np.cumsum(np.add(advances, kerning))
    joined = np.concatenate(vertices)
    joined[:, 0] += np.repeat(ends - advances, list(map(len, vertices)))
    return _Outline(joined, np.concatenate(codes), float(ends[-1]), min(bottoms), max(tops))


@cache
def _load_glyph(font_path: str, character: str) -> _Outline | None:
    font = _open_font(font_path)
    if not (index := font.get_char_index(ord(character))):
        return None
    with _GLYPH_LOCK:
        glyph = font.load_glyph(index, LoadFlags.NO_HINTING)
        vertices, codes = font.get_path()
    _, bottom, _, top = glyph.bbox
    return _Outline(vertices, codes, glyph.linearHoriAdvance / 2**16, bottom / 64, top / 64)


@cache
def _get_kerning(font_path: str, left: str, right: str) -> float:
    font = _open_font(font_path)
    left_index, right_index = font.get_char_index(ord(left)), font.get_char_index(ord(right))
    return font.get_kerning(left_index, right_index, Kerning.UNFITTED) / 64


@cache
def _open_font(font_path: str) -> FT2Font:
    """Open a private copy, because matplotlib changes the size of the fonts that it shares."""
    font = FT2Font(font_path)
    font.set_size(_OUTLINE_SIZE, 72)
    return font
