"""Heatmaps of a pair's joint partial dependence and second-order ALE."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap
from matplotlib.figure import Figure

from xplain_cli.data.columns import Floats, Value
from xplain_cli.methods.effects.axis_ticks import (
    format_point_labels,
    get_rotation_properties,
    make_numeric_ticks,
)
from xplain_cli.methods.effects.result import PairEffect, Scale, Surface
from xplain_cli.plotting import figures
from xplain_cli.results.result import Explains

_MAX_TICKS = {"category": 24, "number": 8, "date": 6}


def plot_pair(pair: PairEffect, explains: Explains) -> Figure:
    """Plot both surfaces of `pair` side by side."""
    figure = figures.create_figure(
        "How two columns act together",
        f"Color: {explains.format_quantity(pair.class_)}. Friedman's H² is {pair.h2:.2f}: 0 means "
        "that their effects simply add up. Points are quantiles or levels; dots grow with the "
        "number of rows there, and a cell without one is extrapolated.",
        width=12.0,
        height=5.0,
    )
    left, right = figure.subplots(1, 2)
    _plot_surface(left, pair, pair.pdp, "Joint partial dependence", cmap="cividis")
    diverging_colormap = LinearSegmentedColormap.from_list(
        "", [figures.NEGATIVE_COLOR, "white", figures.POSITIVE_COLOR]
    )
    # Rounding noise of an additive model must not be stretched over the whole color scale.
    min_half_range = 0.01 * float(np.ptp(pair.pdp.mean)) or 1.0
    norm = CenteredNorm(halfrange=max(np.abs(pair.ale.mean).max(initial=0), min_half_range))
    title = "The interaction alone (second-order ALE)"
    _plot_surface(right, pair, pair.ale, title, cmap=diverging_colormap, norm=norm)
    return figure


def _select_ticks(grid: list[Value], scale: Scale) -> tuple[Floats, list[str]]:
    """Return tick positions, as fractional indices into `grid`, and their labels."""
    dates = [value for value in grid if value is not None] if scale == "date" else []
    if len(dates) > _MAX_TICKS["date"]:
        date_ticks = make_numeric_ticks(dates, scale, [])
        positions = np.interp(date_ticks.ticks, date_ticks.positions, np.arange(len(dates)))
        missing_positions = np.arange(len(dates), len(grid))
        return np.r_[positions, missing_positions], date_ticks.labels + ["missing"] * len(
            missing_positions
        )
    indices = np.unique(np.linspace(0, len(grid) - 1, _MAX_TICKS[scale]).round().astype(int))
    return indices.astype(float), format_point_labels([grid[k] for k in indices], scale)


def _plot_surface(
    axes: Axes, pair: PairEffect, surface: Surface, title: str, **color_options: Any
) -> None:
    axes.set_title(title, weight="bold")
    if not all(surface.grid):
        axes.set_axis_off()
        axes.text(0.5, 0.5, "A column is missing in every row", ha="center")
        return
    image = axes.imshow(np.transpose(surface.mean), origin="lower", aspect="auto", **color_options)
    axes.figure.colorbar(image, ax=axes).outline.set_visible(False)
    counts = np.array(surface.counts)
    max_marker_size = min(9, 110 / max(counts.shape)) ** 2
    sizes = max_marker_size * counts[counts > 0] / max(counts.max(), 1) + 1
    x, y = np.nonzero(counts)
    axes.scatter(x, y, s=sizes, c=figures.TEXT_COLOR, edgecolors="white", linewidths=0.3)
    names = figures.truncate_labels(pair.features)
    for axis, name, grid, scale, add_separator in zip(
        (axes.xaxis, axes.yaxis), names, surface.grid, pair.scales, (axes.axvline, axes.axhline),
        strict=True,
    ):  # fmt: skip
        ticks, labels = _select_ticks(grid, scale)
        axis.set_ticks(
            ticks,
            labels,
            size=9,
            **(get_rotation_properties(labels, 44) if axis is axes.xaxis else {}),
        )
        axis.set_label_text(name)
        if grid[-1] is None:
            add_separator(len(grid) - 1.5, color="white", linewidth=3)
