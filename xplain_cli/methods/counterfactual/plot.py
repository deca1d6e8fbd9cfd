"""Figures of the counterfactual command."""

import textwrap
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from xplain_cli.data.columns import Value, format_value
from xplain_cli.data.dataset import Dataset, ExplanationData
from xplain_cli.exceptions import format_list
from xplain_cli.methods.counterfactual.result import (
    Change,
    Counterfactual,
    CounterfactualResult,
    CounterfactualRow,
)
from xplain_cli.plotting import figures
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.results.summary import format_amount, format_count
from xplain_cli.stats.weights import compute_quantiles, select_finite

_MAX_COUNTERFACTUALS = 5
_MAX_CHANGES = 8
_HISTOGRAM_X_RANGE = (0.36, 0.88)
_CHANGE_HEIGHT, _TEXT_HEIGHT = 0.55, 0.19
_BACKGROUND_COLOR = "#D9DCE1"


def plot_figures(result: CounterfactualResult, data: ExplanationData) -> Iterator[NamedFigure]:
    """Yield the change counts, then one figure per row, starting with the rows that are solved."""
    if result.summary.changed:
        yield "", _plot_change_counts(result)
    solved_rows = islice((row for row in result.rows if row.counterfactuals), result.summary.found)
    unsolved_rows = (row for row in result.rows if not row.counterfactuals)
    for row in islice(chain(solved_rows, unsolved_rows), len(data.plotted_row_indices)):
        yield f"row-{row.id}", _plot_row(result, row, data)


def _plot_change_counts(result: CounterfactualResult) -> Figure:
    entries = result.summary.changed[: figures.MAX_BARS]
    names = [entry.feature for entry in entries]
    unmeasured = result.unmeasured_features
    omission = f". Not measured: {format_list(unmeasured, 3)}" if unmeasured else ""
    figure = figures.create_figure(
        "What has to change most often",
        f"Best answers of {format_count(result.summary.found, 'row')}. Goal: {result.goal} "
        f"({result.explains.format_quantity()}){omission}",
        height=figures.compute_bars_height(names) + 0.4,
    )
    axes, positions, totals = figure.subplots(), np.arange(len(names)), np.zeros(len(names))
    colors = {
        "raised": figures.POSITIVE_COLOR,
        "lowered": figures.NEGATIVE_COLOR,
        "replaced": figures.GRAY,
    }
    for direction, color in colors.items():
        counts = np.array([getattr(entry, direction) for entry in entries])
        bars = axes.barh(
            positions, counts, 0.7, totals, color=color, label=direction * bool(counts.any())
        )
        totals = totals + counts
    axes.bar_label(bars, [f"{total:,.0f}" for total in totals], padding=3, size=9)
    axes.set_yticks(positions, figures.truncate_labels(names))
    axes.set(xlim=(0, 1.12 * totals.max()), ylim=(max(len(names), 3) - 0.4, -0.6), xlabel="Rows")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderaxespad=0)
    return figure


def _plot_row(
    result: CounterfactualResult, row: CounterfactualRow, data: ExplanationData
) -> Figure:
    counterfactuals = row.counterfactuals[:_MAX_COUNTERFACTUALS]
    sentences = [
        textwrap.wrap(
            f"{number}. " * (len(counterfactuals) > 1) + counterfactual.text, 92, max_lines=4
        )
        for number, counterfactual in enumerate(counterfactuals, 1)
    ]
    plotted_changes = [
        list(counterfactual.changes.items())[:_MAX_CHANGES] for counterfactual in counterfactuals
    ]
    height = sum(
        (len(lines) + 2) * _TEXT_HEIGHT + len(changes) * _CHANGE_HEIGHT
        for lines, changes in zip(sentences, plotted_changes, strict=True)
    )
    changed = {name for changes in plotted_changes for name, _ in changes}
    has_numbers = any(column.name in changed and not column.is_discrete for column in data.columns)
    title = {
        "found": f"What would change the outcome of row {row.id}",
        "not_found": f"No permitted change brings row {row.id} to the goal"
        if row.infeasible
        else f"No change was found for row {row.id}",
        "already": f"Row {row.id} is already at the goal",
    }[row.status]
    figure = figures.create_figure(
        title,
        f"The {result.explains.format_quantity(row.class_)} is {format_amount(row.prediction)}, "
        f"and the goal is “{row.desired}”." + " Grey: other rows." * has_numbers,
        height=height + 0.2,
    )
    if not counterfactuals:
        return figure
    axes = figure.subplots()
    axes.set(xlim=(0, 1), ylim=(height, 0))
    axes.set_axis_off()
    top = 0.0
    for counterfactual, lines, changes in zip(
        counterfactuals, sentences, plotted_changes, strict=True
    ):
        axes.axhline(top + 0.01, color=_BACKGROUND_COLOR, linewidth=0.8)
        axes.text(0, top + 0.08, "\n".join(lines), va="top")
        top += 0.1 + len(lines) * _TEXT_HEIGHT
        axes.text(0, top, _format_caption(counterfactual), va="top", size=8.5, color="#555B63")
        top += _TEXT_HEIGHT
        labels = figures.truncate_labels([name for name, _ in changes], 22)
        for label, (name, change) in zip(labels, changes, strict=True):
            j = result.features.index(name)
            y = top + 0.7 * _CHANGE_HEIGHT
            axes.text(0.02, y, label, va="center", weight="bold", size=9)
            _plot_change(axes, y, change, data.background, j)
            top += _CHANGE_HEIGHT
        top += _TEXT_HEIGHT - 0.1
    return figure


def _format_caption(counterfactual: Counterfactual) -> str:
    remarks = [f"At least as typical as {counterfactual.typicality:.0%} of real rows"]
    if counterfactual.breaks:
        remarks = [f"Unlike real rows, which have {counterfactual.breaks[0]}"]
    if not counterfactual.robust:
        remarks.append("lost when pushed 10% further")
    if (omitted_count := len(counterfactual.changes) - _MAX_CHANGES) > 0:
        remarks.append(f"{format_count(omitted_count, 'change')} not drawn")
    return textwrap.shorten("; ".join(remarks), 115)


def _plot_change(
    axes: Axes, y: float, change: Change, background: Dataset, column_index: int
) -> None:
    """Plot an arrow from the old value to the new one, over the histogram of a numeric column."""
    start, end = 0.54, 0.7
    column = background.columns[column_index]
    if not column.is_discrete and change.from_ not in (None, "inf", "-inf"):
        background = background.drop_zero_weight_rows()
        finite_values, weights = select_finite(
            background.feature_matrix[:, column_index], background.weights
        )
        values = np.array([_to_number(change.from_), _to_number(change.to)])
        span = np.concatenate([compute_quantiles(finite_values, [0.005, 0.995], weights), values])
        low, high = span.min(), span.max()
        has_unit_bins = column.is_integer and high - low < 40
        edges = np.arange(low - 0.5, high + 1) if has_unit_bins else np.linspace(low, high, 31)
        counts = np.histogram(finite_values, edges, weights=weights)[0]
        tops = y - 0.6 * _CHANGE_HEIGHT * counts / (counts.max() or 1)
        positions = np.interp(edges, edges[[0, -1]], _HISTOGRAM_X_RANGE)
        axes.stairs(tops, positions, baseline=y, fill=True, color=_BACKGROUND_COLOR, linewidth=0)
        axes.plot(_HISTOGRAM_X_RANGE, (y, y), color=_BACKGROUND_COLOR, linewidth=0.8)
        start, end = np.interp(values, edges[[0, -1]], _HISTOGRAM_X_RANGE)
    if abs(end - start) > 0.025:
        arrow = {"arrowstyle": "-|>", "color": figures.TEXT_COLOR, "shrinkA": 4, "shrinkB": 4}
        axes.annotate("", (end, y), (start, y), arrowprops=arrow)
    direction = 1 if end > start else -1
    endpoints = (
        (start, change.from_, -direction, figures.TEXT_COLOR, "white"),
        (end, change.to, direction, figures.BLUE, figures.BLUE),
    )
    for position, value, side, color, fill in endpoints:
        axes.plot(position, y, "o", color=color, markerfacecolor=fill)
        axes.annotate(
            figures.truncate_labels([format_value(value, 9)], 24)[0],
            (position, y),
            (7 * side, 0),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
            size=9,
            color=color,
            bbox={"facecolor": "white", "edgecolor": "none", "pad": 1},
        )


def _to_number(value: Value) -> float:
    if isinstance(value, str):
        return pd.Timestamp(value).tz_localize(None).timestamp()
    return float(value or 0)
