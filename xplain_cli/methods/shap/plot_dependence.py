"""The dependence plot: one feature's SHAP values against its values, colored by a partner."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from xplain_cli.data.columns import SECONDS_PER_DAY, Column, Floats
from xplain_cli.methods.shap.feature_sample import FeatureSample
from xplain_cli.methods.shap.plot_sample import (
    FEATURE_VALUE_COLORMAP,
    PlotSample,
    compute_swarm_offsets,
    format_value_axis,
    truncate_text,
)
from xplain_cli.plotting import figures

_MAX_CATEGORIES = 15
_MARKERS = "os^DvP"


def plot_dependence(
    sample: PlotSample,
    name: str,
    partner: str | None,
    output: int,
    quantity: str,
    is_measured: bool,
) -> Figure:
    """Plot the SHAP values of `output` for the feature `name`, colored by `partner`."""
    feature, values = sample.features[name], sample.get_shap_values(name, output)
    categories = [] if feature.continuous_column else feature.get_categories(_MAX_CATEGORIES)[0]
    legend_text = (
        "A dot is a row." if is_measured else "Not measured: the column is constant in DATA."
    )
    figure = figures.create_figure(
        f"How {truncate_text(name, 80)} moves the prediction",
        f"SHAP values in {quantity}, for {sample.rows_text}. {legend_text}",
        height=max(4.5, 1 + 0.38 * len(categories)),
    )
    axes = figure.subplots()
    if feature.continuous_column:
        x, y = _configure_numeric_axis(axes, feature), values
        axes.set_xlabel(truncate_text(name, 70))
        axes.set_ylabel("SHAP value")
        format_value_axis(axes.yaxis)
        axes.axhline(0, color=figures.GRAY, linewidth=0.8, zorder=0)
    else:
        x, y = values, _configure_category_axis(axes, feature, values)
        axes.set_xlabel("SHAP value")
        format_value_axis(axes.xaxis)
        axes.axvline(0, color=figures.GRAY, linewidth=0.8, zorder=0)
    axes.grid(axis="y")
    _plot_points(figure, axes, x, y, None if partner is None else sample.features[partner])
    return figure


def _configure_numeric_axis(axes: Axes, feature: FeatureSample) -> Floats:
    """Set the x ticks, and return each row's x position. Non-finite values lie beyond the range."""
    assert feature.continuous_column is not None
    positions = feature.values / (
        SECONDS_PER_DAY if feature.continuous_column.kind == "date" else 1
    )
    low, high = np.sort(positions[np.isfinite(positions)])[[0, -1]]
    width = (high - low) or max(abs(high) / 10, 1)
    axes.set_xlim(low - 0.04 * width, high + 0.04 * width)
    if feature.continuous_column.kind == "date":
        locator: Any = AutoDateLocator(minticks=3, maxticks=7)
        axes.xaxis.set_major_locator(locator)
        formatter = ConciseDateFormatter(locator)
        ticks = np.array(locator())
        labels = formatter.format_ticks(ticks.tolist())
        axes.set_title(formatter.get_offset(), loc="right")
    else:
        ticks = _compute_ticks(feature.continuous_column, *axes.get_xlim())
        labels = [feature.continuous_column.format_value(tick) for tick in ticks]
    visible_indices = np.flatnonzero((ticks >= low - 0.04 * width) & (ticks <= high + 0.04 * width))
    tick_labels = {ticks[index]: labels[index] for index in visible_indices}
    bounds = {-1: low, 1: high}
    for label, side, mask in (
        ("-inf", -1, np.isneginf(positions)),
        ("inf", 1, np.isposinf(positions)),
        ("missing", 1, np.isnan(positions)),
    ):
        if mask.any():
            step = side * width
            axes.axvline(
                bounds[side] + 0.09 * step, color=figures.GRAY, linewidth=0.8, linestyle=":"
            )
            bounds[side] += 0.18 * step
            positions[mask], tick_labels[bounds[side]] = bounds[side], label
            axes.set_xlim(**{"left" if side < 0 else "right": bounds[side] + 0.07 * step})
    axes.set_xticks(list(tick_labels), list(tick_labels.values()))
    return positions


def _compute_ticks(column: Column, low: float, high: float) -> Floats:
    locator = MaxNLocator(7, steps=[1, 2, 5, 10], integer=column.is_integer, min_n_ticks=1)
    return np.array(locator.tick_values(low, high))


def _configure_category_axis(axes: Axes, feature: FeatureSample, values: Floats) -> Floats:
    """Set one y tick per category, by descending mean SHAP value, and return the y positions."""
    names, codes = feature.get_categories(_MAX_CATEGORIES)
    order = np.argsort(-np.bincount(codes, values) / np.bincount(codes), kind="stable")
    y_positions = np.empty(len(values))
    for index, category in enumerate(order):
        y_positions[codes == category] = index + compute_swarm_offsets(
            values[codes == category], float(np.ptp(values))
        )
    axes.set_yticks(
        range(len(names)), figures.truncate_labels([names[index] for index in order], 30)
    )
    axes.set_ylim(len(names) - 0.4, -0.6)
    return y_positions


def _plot_points(
    figure: Figure, axes: Axes, x: Floats, y: Floats, partner: FeatureSample | None
) -> None:
    style: dict[str, Any] = {"s": 14 if len(y) > 100 else 32, "linewidths": 0}
    if partner is None:
        axes.scatter(x, y, color=figures.BLUE, alpha=0.7, **style)
    elif column := partner.continuous_column:
        low, high = partner.compute_color_range()
        style |= {"cmap": FEATURE_VALUE_COLORMAP, "vmin": low, "vmax": high, "plotnonfinite": True}
        points = axes.scatter(x, y, c=partner.values.clip(low, high), **style)
        colorbar = figure.colorbar(points, ax=axes, extend="both", aspect=35)
        ticks: Floats = np.unique(np.linspace(low, high, 5))
        if column.kind == "number" and low < high:
            ticks = _compute_ticks(column, low, high)
            ticks = ticks[(ticks >= low) & (ticks <= high)]
        colorbar.set_ticks(
            ticks.tolist(), labels=[column.format_value(tick)[:16] for tick in ticks]
        )
        missing = " (black: missing)" if np.isnan(partner.values).any() else ""
        colorbar.set_label(truncate_text(partner.group.name, 36) + missing)
        colorbar.ax.spines["outline"].set_visible(False)
    else:
        names, codes = partner.get_categories(len(_MARKERS))
        series = [
            axes.scatter(
                x[codes == index], y[codes == index], marker=_MARKERS[index], alpha=0.8, **style
            )
            for index in range(len(names))
        ]
        axes.legend(
            series,
            figures.truncate_labels(names, 20),
            title=figures.truncate_labels([partner.group.name], 22)[0],
            alignment="left",
            loc="upper left",
            bbox_to_anchor=(1, 1),
            markerscale=1.6,
        )
