"""Figures of text explanations: a text with its words highlighted, and the words of a file."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from rich.cells import cell_len, chop_cells

from xplain_cli.plotting import figures, fonts
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.results.plot_data import PlotData
from xplain_cli.results.summary import format_amount, format_count
from xplain_cli.results.tokens import Token

_LINE_LENGTH, _MAX_LINE_COUNT = 88, 40
_LINE_HEIGHT = 0.26
_FONT_SIZE = 10
_CELL_WIDTH = 0.602 * _FONT_SIZE / 72
"""The advance of a DejaVu Sans Mono character, in inches like `_LINE_HEIGHT`."""
_MAX_ALPHA = 0.7
_MAX_ROW_BAR_COUNT = 10


class HighlightedText(NamedTuple):
    """A text with the value of each of its words."""

    text: str
    words: Sequence[Token]
    """In the order of `text`."""
    read_range: tuple[int, int] | None = None
    """The characters that the model reads, if it truncates `text`."""
    remark: str = ""
    """A sentence for the subtitle."""


class _Fragment(NamedTuple):
    """A piece of text without spaces, at a line and a column of the figure."""

    text: str
    line: int
    column: int
    value: float | None
    is_read: bool
    """False in the part of the text that the model truncates."""


def plot_text_figures(
    result: Any,
    data: PlotData,
    value_name: str,
    get_highlighted_text: Callable[[Any, int], HighlightedText],
    signed: bool = True,
) -> Iterator[NamedFigure]:
    """Yield the words of `result.summary`, and then a figure per plotted row and explained class.

    `get_highlighted_text` takes an entry of `result.rows` and the index of its row.
    """
    if result.summary.words:
        yield "", _plot_word_summary(result, value_name, len(data.rows), signed)
    entries_per_row, plotted_indices = len(result.rows) // len(data.rows), data.plotted_row_indices
    entries = islice(result.rows, entries_per_row * (max(plotted_indices, default=-1) + 1))
    for entry_index, entry in enumerate(entries):
        if (row_index := entry_index // entries_per_row) in plotted_indices:
            subtitle = (
                f"{value_name}, in {result.explains.format_quantity(entry.class_)} (here "
                f"{format_amount(entry.prediction)})."
            )
            figure = plot_highlighted_text(
                f"Which words matter in row {entry.id}",
                subtitle,
                get_highlighted_text(entry, row_index),
                signed,
            )
            yield f"row-{entry.id}" + (f"-{entry.class_}" if entries_per_row > 1 else ""), figure


def plot_highlighted_text(
    title: str, subtitle: str, highlighted: HighlightedText, signed: bool = True
) -> Figure:
    """Plot a text with each word colored by its value, above bars for the strongest words."""
    fragments = list(_lay_out_text(highlighted))
    legend = "Orange raises it, and blue lowers it." if signed else "Darker words matter more."
    subtitle = " ".join(filter(None, [subtitle, highlighted.remark, legend]))
    if highlighted.read_range:
        subtitle += " The text is truncated: the model does not read the gray part."
    if fragments and fragments[-1].line == _MAX_LINE_COUNT:
        subtitle += f" The first {_MAX_LINE_COUNT} lines are shown."
        fragments.pop()
    strongest = sorted(highlighted.words, key=lambda word: -abs(word.value))
    # A word that LIME weighs has one value for all its occurrences.
    bars = list(dict.fromkeys((word.text, word.value) for word in strongest))[:_MAX_ROW_BAR_COUNT]
    labels, values = [label for label, _ in bars], [value for _, value in bars]
    text_height = _LINE_HEIGHT * (fragments[-1].line + 1 if fragments else 1) + 0.1
    heights = text_height, figures.compute_bars_height(labels)
    figure = figures.create_figure(title, subtitle, height=sum(heights))
    # The axes of the bars are laid out automatically, below text at fixed positions.
    layout: Any = figure.get_layout_engine()
    left, bottom, width, _ = layout.get()["rect"]
    layout.set(rect=(left, bottom, width, heights[1] / figure.get_figheight()))
    figures.plot_bars(figure.subplots(), labels, values, signed=signed)
    _draw_fragments(figure, fragments, sum(heights), max(map(abs, values), default=0), signed)
    return figure


def _plot_word_summary(result: Any, value_name: str, text_count: int, signed: bool) -> Figure:
    words = sorted(result.summary.words[: figures.MAX_BARS], key=lambda word: -word.mean)
    has_one_class = len({word.class_ for word in words}) == 1
    quantity = result.explains.format_quantity(words[0].class_ if has_one_class else None)
    labels = [
        f"{word.word} ({word.count:,})" + ("" if has_one_class else f", for {word.class_}")
        for word in words
    ]
    figure = figures.create_figure(
        f"Which words matter most in {format_count(text_count, 'text')}",
        f"{value_name}, in {quantity}: the mean over the texts that contain the word, whose number "
        "is in parentheses. Words are selected by both their effect and their frequency.",
        height=figures.compute_bars_height(labels),
    )
    axes: Axes = figure.subplots()
    figures.plot_bars(axes, labels, [word.mean for word in words], signed=signed)
    return figure


def _iter_spans(highlighted: HighlightedText) -> Iterator[tuple[str, float | None, bool]]:
    """Yield the words and the text around them, each with its value and whether it is read."""
    text = highlighted.text
    position, end = highlighted.read_range or (0, len(text))
    yield text[:position], None, False
    for word in highlighted.words:
        if position <= word.start and word.end <= end:
            yield text[position : word.start], None, True
            yield word.text, word.value, True
            position = word.end
    yield text[position:end], None, True
    yield text[end:], None, False


def _lay_out_text(highlighted: HighlightedText) -> Iterator[_Fragment]:
    """Wrap the text, and stop at the first fragment past _MAX_LINE_COUNT lines."""
    line = column = 0
    for span_text, value, is_read in _iter_spans(highlighted):
        for match in re.finditer(r"(\s+)|\S+", span_text):
            if match[1]:
                column += bool(column)
                continue
            for text in chop_cells(fonts.to_renderable(match[0]), _LINE_LENGTH):
                if column + cell_len(text) > _LINE_LENGTH:
                    line, column = line + 1, 0
                yield _Fragment(text, line, column, value, is_read)
                if line == _MAX_LINE_COUNT:
                    return
                column += cell_len(text)


def _draw_fragments(
    figure: Figure, fragments: Sequence[_Fragment], top: float, max_magnitude: float, signed: bool
) -> None:
    """Draw below the height `top`, in inches."""
    placement: dict[str, Any] = {"transform": figure.dpi_scale_trans, "in_layout": False}
    font: dict[str, Any] = {"family": ["DejaVu Sans Mono", "DejaVu Sans"], "size": _FONT_SIZE}
    for text, line, column, value, is_read in fragments:
        x, y = 0.16 + column * _CELL_WIDTH, top - (line + 1) * _LINE_HEIGHT
        color = figures.TEXT_COLOR if is_read else figures.GRAY
        figure.text(x, y + 0.065, text, color=color, **font, **placement)
        if value:
            hue = figures.POSITIVE_COLOR if signed and value > 0 else figures.NEGATIVE_COLOR
            fill = to_rgba(hue, _MAX_ALPHA * abs(value) / max_magnitude)
            size = cell_len(text) * _CELL_WIDTH, 0.85 * _LINE_HEIGHT
            figure.add_artist(Rectangle((x, y), *size, facecolor=fill, lw=0, **placement))
