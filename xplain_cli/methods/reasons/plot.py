"""The figures of the `reasons` command."""

import textwrap
from collections import Counter
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from xplain_cli.data.columns import Column, Floats
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.groups import FeatureGroup
from xplain_cli.methods.reasons.result import Reason, ReasonsResult, ReasonsRow
from xplain_cli.methods.reasons.summary import describe_background, describe_refusal
from xplain_cli.plotting import figures
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.results.result import Explains
from xplain_cli.results.summary import format_amount, format_count
from xplain_cli.stats.weights import fill_weights

_MAX_PANELS, _MAX_CATEGORIES, _BIN_COUNT = 8, 6, 24
_BACKGROUND_COLOR = "#B9C0C9"


def plot_figures(result: ReasonsResult, data: ExplanationData) -> Iterator[NamedFigure]:
    """Yield the frequencies of the reasons, then one figure for each plotted row."""
    if not result.summary.frequencies:
        return
    yield "", _plot_frequencies(result, is_weighted=data.rows.weights is not None)
    for row_index, entry in zip(data.plotted_row_indices, result.rows, strict=False):
        if entry.reasons:
            yield (
                f"row-{entry.id}",
                _plot_row(result, data, entry, data.rows.feature_matrix[row_index]),
            )


def _plot_frequencies(result: ReasonsResult, is_weighted: bool) -> Figure:
    frequencies = result.summary.frequencies[: figures.MAX_BARS]
    names = [entry.feature for entry in frequencies]
    figure = figures.create_figure(
        "The reasons given most often",
        f"{format_count(result.summary.rows_refused, 'row')} {describe_refusal(result)}, with up "
        f"to {format_count(result.top, 'reason')} each. Ranked by SHAP value in "
        f"{result.explains.format_quantity()}, against {describe_background(result)}.",
        height=figures.compute_bars_height(names) + 0.3,
    )
    axes = figure.subplots()
    lengths = [
        (100 * entry.share, 100 * entry.first_share) if is_weighted else (entry.rows, entry.first)
        for entry in frequencies
    ]
    listed_lengths, first_lengths = np.transpose(lengths)
    figures.plot_bars(axes, names, listed_lengths)
    first_bars = axes.barh(range(len(frequencies)), first_lengths, 0.7, color=figures.ORANGE)
    axes.legend(
        [first_bars, axes.containers[0]], ["first reason", "later reason"], loc="lower right"
    )
    axes.set_xlabel("Percent of rows, weighted" if is_weighted else "Rows")
    axes.locator_params(axis="x", integer=True)
    return figure


def _plot_row(
    result: ReasonsResult, data: ExplanationData, entry: ReasonsRow, row: Floats
) -> Figure:
    groups = {group.name: group for group in data.groups}
    reasons = entry.reasons[:_MAX_PANELS]
    column_count = min(len(reasons), 2)
    row_count = -(-len(reasons) // column_count)
    prediction = Explains(
        result.prediction_unit, entry.class_, result.explains.multi_label
    ).format_quantity()
    figure = figures.create_figure(
        f"Why row {entry.id} was {describe_refusal(result)}",
        f"Its {prediction} is {format_amount(entry.prediction)}. Gray: background rows; orange: "
        f"this row. Effects are in {result.explains.format_quantity()}.",
        width=9.0 if column_count > 1 else 6.5,
        height=2.3 * row_count,
    )
    panels = figure.subplots(row_count, column_count, squeeze=False).ravel()
    for rank, (axes, reason) in enumerate(zip(panels, reasons, strict=False), 1):
        axes.set_title(_format_panel_title(rank, reason))
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
        axes.tick_params(labelsize=8.5)
        _plot_feature_distribution(axes, groups[reason.feature], data, row)
    for axes in panels[len(reasons) :]:
        axes.set_visible(False)
    return figure


def _format_panel_title(rank: int, reason: Reason) -> str:
    code = f"[{reason.code}] " if reason.code else ""
    text = textwrap.fill(f"{rank}. {code}{reason.text}", 52, max_lines=3)
    return (
        f"{text}\nEffect {format_amount(reason.effect)}{', a near-tie' if reason.near_tie else ''}"
    )


def _plot_feature_distribution(
    axes: Axes, group: FeatureGroup, data: ExplanationData, row: Floats
) -> None:
    background = data.background.feature_matrix
    weights = fill_weights(data.background.weights, len(background))
    if group.is_dummy_encoded(data.columns):
        is_set = background[:, group.column_indices] == 1
        _, examples, inverse = np.unique(is_set, axis=0, return_index=True, return_inverse=True)
        category_weights = np.bincount(inverse, weights)
        names = [group.format_value(example, data.columns) for example in background[examples]]
        _plot_category_bars(axes, names, category_weights, group.format_value(row, data.columns))
        return
    column_index = group.column_indices[0]
    column = data.columns[column_index]
    values = background[:, column_index]
    row_value = float(row[column_index])
    if len(group.column_indices) > 1:
        axes.set_xlabel(figures.truncate_labels([column.name])[0])
    if column.is_discrete or len(np.unique(values[np.isfinite(values)])) < 2:
        categories, inverse = np.unique(values, return_inverse=True)
        category_weights = np.bincount(inverse, weights)
        _plot_category_bars(
            axes,
            [column.format_value(category) for category in categories],
            category_weights,
            column.format_value(row_value),
        )
    else:
        _plot_histogram(axes, column, values, weights, row_value)


def _plot_category_bars(
    axes: Axes, names: list[str], category_weights: np.ndarray, row_category: str
) -> None:
    counts = Counter(dict(zip(names, category_weights.tolist(), strict=True)))
    plotted_names = [name for name, _ in counts.most_common(_MAX_CATEGORIES)]
    plotted_names = (
        plotted_names
        if row_category in plotted_names
        else [*plotted_names[: _MAX_CATEGORIES - 1], row_category]
    )
    colors = [
        figures.ORANGE if name == row_category else _BACKGROUND_COLOR for name in plotted_names
    ]
    bars = axes.bar(
        range(len(plotted_names)), [counts[name] for name in plotted_names], 0.7, color=colors
    )
    labels = [
        f"{counts[name] / counts.total():.0%}{', this row' if name == row_category else ''}"
        for name in plotted_names
    ]
    axes.bar_label(bars, labels, size=8.5)
    axes.set_xticks(
        range(len(plotted_names)),
        figures.truncate_labels(plotted_names, max(10, 48 // len(plotted_names))),
    )
    axes.margins(y=0.18)


def _plot_histogram(
    axes: Axes, column: Column, values: Floats, weights: Floats, row_value: float
) -> None:
    is_finite = np.isfinite(values)
    finite_values = values[is_finite]
    # Clip the outer 1%, since a long tail would compress all other values into one bin.
    low, high = np.quantile(finite_values, [0.01, 0.99], method="nearest")
    low, high = (low, high) if low < high else (finite_values.min(), finite_values.max())
    if np.isfinite(row_value):
        low, high = min(low, row_value), max(high, row_value)
    edges = np.linspace(low, high, _BIN_COUNT + 1)
    if column.is_integer and column.kind == "number":  # every bin spans equally many integers
        step = np.ceil((high - low + 1) / _BIN_COUNT)
        edges = np.arange(low, high + step + 0.5, step) - 0.5
    counts, _ = np.histogram(finite_values, edges, weights=weights[is_finite])
    axes.stairs(counts, edges, fill=True, color=_BACKGROUND_COLOR)
    ticks = list(axes.xaxis.get_major_locator().tick_values(low, high))
    ticks = [
        tick for tick in ticks if low <= tick <= high and (tick % 1 == 0 or not column.is_integer)
    ]
    ticks = ticks[:: 1 + len(ticks) // 6]
    if column.kind == "date":
        ticks = [low, high]
    labels = [column.format_value(tick) for tick in ticks]
    if not np.isfinite(row_value):
        width = (high - low) / 12
        height = weights[np.isnan(values) if np.isnan(row_value) else values == row_value].sum()
        bar = axes.bar(high + 2.5 * width, height, width, color=figures.ORANGE)
        axes.bar_label(bar, ["this row"], size=8.5)
        ticks, labels = [*ticks, high + 2.5 * width], [*labels, column.format_value(row_value)]
    else:
        axes.axvline(row_value, color=figures.ORANGE, linewidth=2.5)
    axes.set_xticks(ticks, labels)
