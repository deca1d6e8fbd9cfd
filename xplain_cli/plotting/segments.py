"""The heat map that compares a value of each feature between segments."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from xplain_cli.plotting import figures
from xplain_cli.results.segments import Segment, format_selection_suffix, select_largest_segments
from xplain_cli.results.summary import format_amount, format_count

_MAX_FEATURES, _MAX_SEGMENTS = 15, 10
_SIGNED_COLORS = [figures.NEGATIVE_COLOR, "white", figures.POSITIVE_COLOR]
_UNSIGNED_COLORS = [figures.GRAY, "white", figures.BLUE]


def plot_segment_heatmap[T: Segment](
    title: str,
    subtitle: str,
    segments: Sequence[T],
    get_values: Callable[[T], Mapping[str, float]],
    signed: bool = False,
) -> Figure:
    """Plot features × segments, with the features of the largest values first.

    `get_values` maps a segment to its value for each feature; it may omit any.
    """
    selected = select_largest_segments(segments, _MAX_SEGMENTS)
    mappings = list(map(get_values, selected))
    all_names = list(dict.fromkeys(name for mapping in mappings for name in mapping))
    values = np.array([[mapping.get(name, np.nan) for mapping in mappings] for name in all_names])
    values = values.reshape(len(all_names), len(selected))
    magnitudes = np.abs(np.nan_to_num(values))
    row_counts = [segment.row_count for segment in selected]
    order = np.argsort(-magnitudes @ row_counts, kind="stable")[:_MAX_FEATURES]
    names, values = [all_names[index] for index in order], values[order]
    subtitle += format_selection_suffix(len(selected), len(segments))
    if len(names) < len(all_names):
        subtitle += f" The largest {len(names)} of {len(all_names):,} columns."
    labels = figures.truncate_labels([segment.segment for segment in selected], 14)
    label_height = 0.15 * max(label.count("\n") + 1 for label in labels)
    figure = figures.create_figure(
        title,
        subtitle,
        width=max(8.0, 2.2 + 1.1 * len(selected)),
        height=figures.compute_bars_height(names) + label_height,
    )
    axes = figure.subplots()
    # A small segment's means are noisy, and must not compress the colors of the others.
    is_large = np.array(row_counts) >= min(30, max(row_counts) / 2)
    limit = magnitudes[:, is_large].max(initial=0) or 1.0
    colormap = LinearSegmentedColormap.from_list("", _SIGNED_COLORS if signed else _UNSIGNED_COLORS)
    axes.pcolormesh(values, cmap=colormap, vmin=-limit, vmax=limit, edgecolors="white", lw=2)
    for (row, column), value in np.ndenumerate(values):
        text = "undefined" if np.isnan(value) else format_amount(value, signed)
        color = "white" if abs(value) > 0.7 * limit else figures.TEXT_COLOR
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", size=9, color=color)
    axes.set_xticks(
        np.arange(len(selected)) + 0.5,
        [f"{text}\n{format_count(n, 'row')}" for text, n in zip(labels, row_counts, strict=True)],
        size=9,
    )
    axes.set_yticks(np.arange(len(names)) + 0.5, figures.truncate_labels(names))
    axes.set_ylim(max(len(names), 3), 0)
    axes.xaxis.tick_top()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure
