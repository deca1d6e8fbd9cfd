"""The figures of the `anchors` command."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from msgspec import UNSET

from xplain_cli.data.column_values import parse_ordered_value
from xplain_cli.data.columns import Column, Floats
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.methods.anchors.result import AnchorCondition, AnchorRow, AnchorsResult
from xplain_cli.methods.anchors.summary import format_share
from xplain_cli.plotting import figures
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.results.summary import format_count
from xplain_cli.stats.weights import fill_weights

_MAX_RULES, _MAX_PANELS, _MAX_CATEGORIES = 12, 9, 10
_HISTOGRAM_BIN_COUNT = 30
_OUTSIDE_COLOR = "#C9CDD3"


def plot_figures(result: AnchorsResult, data: ExplanationData) -> Iterator[NamedFigure]:
    """Yield the rules that cover most of the batch, and then each plotted row's rule."""
    yield "", _plot_batch_rules(result)
    for row_index in data.plotted_row_indices if data.columns else ():
        row = result.rows[row_index]
        yield f"row-{row.id}", _plot_row(result, row, data.rows.feature_matrix[row_index], data)


def _plot_batch_rules(result: AnchorsResult) -> Figure:
    rules, rows_text = result.rules[:_MAX_RULES], format_count(result.count_input_rows(), "row")
    title = "The rules that cover most decisions"
    if not rules:
        subtitle = f"No rule reached {result.min_precision * 100:g}% precision for the {rows_text}."
        return figures.create_figure(title, subtitle, height=0.5)
    labels = figures.truncate_labels([rule.text for rule in rules], 60)
    line_count = max(label.count("\n") + 1 for label in labels)
    figure = figures.create_figure(
        title,
        f"Each bar is the share of the {rows_text} that a rule adds to those above it, with the "
        f"rule's decision and precision. Together they cover {rules[-1].cumulative_share:.1%}.",
        width=11,
        height=0.8 + max(len(rules), 3) * (0.16 + 0.16 * line_count),
    )
    axes, positions = figure.subplots(), np.arange(len(rules))
    ends = np.array([rule.cumulative_share for rule in rules])
    widths = np.diff(ends, prepend=0)
    decisions = list(dict.fromkeys(rule.decision for rule in rules))
    colors = [f"C{decisions.index(rule.decision)}" for rule in rules]
    axes.barh(positions, widths, 0.6, left=ends - widths, color=colors)
    axes.set_yticks(positions, labels, size=9)
    names = figures.truncate_labels([str(rule.decision) for rule in rules], 20)
    axes.secondary_yaxis("right").set_ticks(
        positions,
        [f"{name}, {rule.precision.value:.1%}" for name, rule in zip(names, rules, strict=True)],
        size=9,
    )
    axes.set(xlim=(0, 1), ylim=(max(len(rules), 3) - 0.4, -0.6))
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:.0%}")
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    return figure


def _plot_row(
    result: AnchorsResult, row: AnchorRow, feature_values: Floats, data: ExplanationData
) -> Figure:
    conditions, precision = row.conditions[:_MAX_PANELS], row.precision
    title = f"Row {row.id}: what anchors the decision {row.decision}"
    if row.status != "found":
        title = f"Row {row.id}: no rule reaches {result.min_precision * 100:g}% for {row.decision}"
    subtitle = (
        f"Under the rule “{row.text}”, {precision.value:.1%} of rows get this decision "
        f"({precision.low:.1%} to {precision.high:.1%}). It covers {format_share(row.coverage)} of "
        "the background."
    )
    if not conditions:
        return figures.create_figure(title, subtitle, height=0.5)
    column_count = 2 if len(conditions) == 4 else min(len(conditions), 3)
    row_count = -(-len(conditions) // column_count)
    figure = figures.create_figure(
        title,
        f"{subtitle} Bars show the background, in blue where it satisfies a condition. The orange "
        "line is this row.",
        width=(7.0, 9.0, 11.0)[column_count - 1],
        height=2.5 * row_count,
    )
    column_indices = {column.name: j for j, column in enumerate(data.columns)}
    weights = fill_weights(data.background.weights, len(data.background))
    for position, condition in enumerate(conditions, 1):
        axes = figure.add_subplot(row_count, column_count, position)
        j = column_indices[condition.feature]
        column, values = data.columns[j], data.background.feature_matrix[:, j]
        has_bounds = condition.low is not UNSET or condition.high is not UNSET
        plot_panel = _plot_histogram if has_bounds else _plot_categories
        position_of_row = plot_panel(axes, condition, column, values, weights, feature_values[j])
        axes.axvline(position_of_row, color=figures.ORANGE, linewidth=2)
        axes.set_title(figures.truncate_labels([condition.text], 34)[0], weight="bold")
        value_text = f"This row: {column.format_value(feature_values[j])}"
        axes.set_xlabel(figures.truncate_labels([value_text], 40)[0], size=9)
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
    return figure


def _plot_histogram(
    axes: Axes,
    condition: AnchorCondition,
    column: Column,
    values: Floats,
    weights: Floats,
    value: float,
) -> float:
    """Plot the finite `values`, and return the position of `value`. End bins hold the outliers."""
    low, high = (
        default if bound is UNSET else parse_ordered_value(str(bound), column, "a bound")
        for bound, default in ((condition.low, -np.inf), (condition.high, np.inf))
    )
    is_finite = np.isfinite(values)
    values, weights = values[is_finite], weights[is_finite]
    limits = np.array([*np.quantile(values, [0.005, 0.99], method="nearest"), low, high, value])
    start, stop = limits[np.isfinite(limits)].min(), limits[np.isfinite(limits)].max()
    edges = np.histogram_bin_edges([start, stop], _HISTOGRAM_BIN_COUNT)
    if column.kind == "number" and column.is_integer:  # unequal counts of integers would alias
        width = np.ceil((stop - start + 1) / _HISTOGRAM_BIN_COUNT)
        edges = start - 0.5 + width * np.arange((stop - start) // width + 2)
    is_inside, clipped = (low < values) & (values <= high), values.clip(start, stop)
    inside = np.histogram(clipped, edges, weights=weights * is_inside)[0]
    axes.stairs(
        np.histogram(clipped, edges, weights=weights)[0], edges, fill=True, color=_OUTSIDE_COLOR
    )
    axes.stairs(inside, edges, fill=True, color=figures.BLUE)
    axes.xaxis.set_major_locator(
        MaxNLocator(3 if column.kind == "date" else 5, integer=column.is_integer)
    )
    if column.kind == "date":
        axes.xaxis.set_major_formatter(lambda seconds, _: str(column.decode_value(seconds))[:10])
    return float(np.clip(value, start, stop))


def _plot_categories(
    axes: Axes,
    condition: AnchorCondition,
    column: Column,
    values: Floats,
    weights: Floats,
    value: float,
) -> float:
    """Plot the most frequent categories, or missing against present, and locate `value`."""
    if condition.categories is UNSET:
        is_missing = np.isnan(values)
        labels, totals = ["present", "missing"], np.bincount(is_missing, weights, 2)
        position = int(np.isnan(value))
        is_inside = np.arange(2) == position
    else:
        distinct, codes = np.unique(np.append(values, value), return_inverse=True)
        totals = np.bincount(codes, np.append(weights, 0))
        is_inside = np.array([column.decode_value(v) in condition.categories for v in distinct])
        order = np.lexsort((-totals, ~is_inside))[:_MAX_CATEGORIES]
        labels = [column.format_value(v) for v in distinct[order]]
        totals = totals[order]
        is_inside = is_inside[order]
        position = order.tolist().index(codes[-1])
    axes.bar(range(len(labels)), totals, color=np.where(is_inside, figures.BLUE, _OUTSIDE_COLOR))
    rotation: dict[str, Any] = {"rotation": 35, "ha": "right"} if sum(map(len, labels)) > 28 else {}
    axes.set_xticks(range(len(labels)), figures.truncate_labels(labels, 14), size=9, **rotation)
    return position
