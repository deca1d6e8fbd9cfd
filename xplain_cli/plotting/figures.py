"""The shared style, and the building blocks of several methods' figures."""

import io
import re
import textwrap
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import XAxis
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import AutoLocator, ScalarFormatter
from PIL import Image
from rich.cells import cell_len

from xplain_cli.data.columns import format_number
from xplain_cli.plotting import fonts
from xplain_cli.plotting.canvas import OutlineCanvas
from xplain_cli.results.summary import format_amount

type NamedFigure = tuple[str, Figure]
"""A file name suffix and its figure. The suffix of the main figure is empty."""

# Okabe and Ito's palette, which stays distinct under common color blindness.
BLUE, ORANGE, GREEN, PINK = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
PALETTE = (BLUE, ORANGE, GREEN, PINK, "#E69F00", "#56B4E9", "#000000", "#F0E442")
POSITIVE_COLOR, NEGATIVE_COLOR = ORANGE, BLUE
GRAY, TEXT_COLOR = "#8A8F98", "#22262B"
MAX_BARS = 20

# Lines break at spaces, and after the underscores and hyphens inside a name.
_LINE_BREAK = re.compile(r"( +|(?<=[^\W\d][_-])(?=[^\W\d_]))")

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "axes.formatter.useoffset": False,
    "figure.dpi": 120,
    "font.size": 10,
    "text.color": TEXT_COLOR,
    "text.hinting": "no_hinting",  # hinting is slow
    "axes.labelcolor": TEXT_COLOR,
    "axes.edgecolor": GRAY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=PALETTE),
    "xtick.color": TEXT_COLOR,
    "ytick.color": TEXT_COLOR,
    "grid.color": "#E4E6EA",
    "legend.frameon": False,
}


# Figures ignore the caller's rcParams, except those that select a backend or an output format.
_CALLER_PARAMETERS = (
    "backend",
    "interactive",
    "savefig.",
    "pdf.",
    "pgf.",
    "ps.",
    "svg.",
    "webagg.",
)
_RC_PARAMS: dict[Any, Any] = {
    key: matplotlib.rcParamsDefault[key]
    for key in matplotlib.rcParamsDefault
    if not key.startswith(_CALLER_PARAMETERS)
} | _STYLE
_style_lock = threading.RLock()


@contextmanager
def use_style() -> Iterator[None]:
    """Apply the style, which matplotlib reads from rcParams both to build and to draw a figure.

    rcParams is global, so the lock stops concurrent threads from restoring each other's values.
    """
    with _style_lock, matplotlib.rc_context(_RC_PARAMS):
        yield


class StyledFigure(Figure):
    """A figure that keeps its style whenever it is drawn, and displays in notebooks."""

    def draw(self, renderer: RendererBase) -> None:
        with use_style():
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        return render_png(self)


def iter_styled(plot_figures: Callable[[], Iterator[NamedFigure]]) -> Iterator[NamedFigure]:
    """Build and finalize each figure under the style, which is not active between yields."""
    with use_style():
        named_figures = plot_figures()
    while True:
        with use_style():
            if (named_figure := next(named_figures, None)) is None:
                return
            finalize_figure(named_figure[1])
        yield named_figure


def finalize_figure(figure: Figure) -> None:
    """Format large tick values and assign fonts, once all the artists have been added."""
    _format_large_ticks(figure)
    fonts.assign_fonts(figure)


def create_figure(title: str, subtitle: str, width: float = 8.0, height: float = 4.5) -> Figure:
    """Create a figure with a heading above `height` inches for axes.

    `subtitle` must state the class and the unit.
    """
    title_lines = wrap_text(title, int(width * 8.6))
    subtitle_lines = wrap_text(subtitle, int(width * 12.6))
    title_height = 0.12 + 0.23 * len(title_lines)
    heading_height = title_height + 0.17 * len(subtitle_lines) + 0.08
    total_height = height + heading_height
    figure = StyledFigure(figsize=(width, total_height))
    figure.set_layout_engine(
        "constrained", rect=(0.005, 0.005, 0.985, height / total_height - 0.005)
    )
    left = 0.12 / width
    figure.text(
        left, 1 - 0.12 / total_height, "\n".join(title_lines), va="top", size=13, weight="bold"
    )
    figure.text(
        left, 1 - title_height / total_height, "\n".join(subtitle_lines), va="top", color="#555B63"
    )
    return figure


def wrap_text(text: str, width: int) -> list[str]:
    """Wrap `text` to the width of about `width` lowercase letters, in renderable characters."""
    text = fonts.to_renderable(text)
    wrapper = textwrap.TextWrapper(_count_fitting_characters(text, width))
    wrapper.wordsep_re = _LINE_BREAK
    return wrapper.wrap(text)


def truncate_labels(texts: Sequence[str], width: int = 40) -> list[str]:
    """Wrap labels onto two or three lines, elide the middle of longer ones, keep them distinct."""
    labels = [fonts.truncate_text(fonts.to_renderable(text), width * 5 // 2) for text in texts]
    labels = ["\n".join(wrap_text(text, width)) for text in labels]
    source_counts = Counter(label for label, _ in set(zip(labels, texts, strict=True)))
    return [
        f"{text} ({n})" if source_counts[text] > 1 else text for n, text in enumerate(labels, 1)
    ]


def _count_fitting_characters(text: str, width: int) -> int:
    """Return how many characters of `text` are as wide as `width` lowercase letters."""
    display_width = cell_len(text) + 0.25 * sum(map(str.isupper, text))
    return max(1, min(width, round(1.04 * width * len(text) / max(display_width, 1))))


def compute_bars_height(labels: Sequence[str]) -> float:
    """Return the height in inches that `plot_bars` needs for `labels`."""
    line_count = max((label.count("\n") + 1 for label in truncate_labels(labels)), default=1)
    return 0.8 + max(len(labels), 3) * (0.14 + 0.16 * line_count)


def plot_bars(
    axes: Axes, labels: Sequence[str], values: Any, errors: Any = None, signed: bool = False
) -> None:
    """Plot labeled horizontal bars, top to bottom. With `signed`, the sign sets the color."""
    values = np.asarray(values, dtype=float)
    colors = [POSITIVE_COLOR if signed and value > 0 else NEGATIVE_COLOR for value in values]
    positions = np.arange(len(values))
    bars = axes.barh(positions, values, 0.7, color=colors, xerr=errors, ecolor=TEXT_COLOR)
    axes.bar_label(bars, [format_amount(value, signed) for value in values], padding=3, size=9)
    axes.set_yticks(positions, truncate_labels(labels))
    axes.set_ylim(max(len(values), 3) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.use_sticky_edges = not (values < 0).any()
    axes.margins(x=0.16)
    axes.axvline(0, color=GRAY, linewidth=0.8)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")


def plot_bar_figure(
    title: str, subtitle: str, labels: Sequence[str], values: Any, signed: bool = False
) -> Figure:
    """Create a figure that consists of one bar chart, with a height that fits `labels`."""
    figure = create_figure(title, subtitle, height=compute_bars_height(labels))
    plot_bars(figure.subplots(), labels, values, signed=signed)
    return figure


def _format_large_ticks(figure: Figure) -> None:
    """Format large tick values with thousands separators, as in the bar labels."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        low, high = axis.get_view_interval()
        if type(axis.get_major_formatter()) is ScalarFormatter and abs(high - low) >= 1000:
            axis.set_major_formatter(lambda value, _: format_number(value))
            max_magnitude, locator = max(abs(low), abs(high)), axis.get_major_locator()
            if (
                isinstance(axis, XAxis)
                and isinstance(locator, AutoLocator)
                and max_magnitude >= 1e5
            ):
                locator.set_params(
                    nbins=4 if max_magnitude < 1e7 else 3
                )  # more labels would overlap


def pin_empty_labels(figure: Figure) -> None:
    """Stop the layout from measuring all tick labels again to position an empty axis label.

    A label that is set afterward would be misplaced, so call this only just before saving.
    """
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if not axis.get_label_text():
            axis.set_label_coords(0.5, 0.5)


def render_png(figure: Figure) -> bytes:
    """Encode a finalized figure as PNG."""
    # `savefig` would draw the figure twice, and compress a constant alpha channel.
    canvas, buffer = OutlineCanvas(figure), io.BytesIO()
    canvas.draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    image.save(buffer, "png", compress_level=3, dpi=(figure.dpi, figure.dpi))
    return buffer.getvalue()
