"""Figures of tabular LIME: mean absolute weights, and one figure per plotted row."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.groups import FeatureGroup
from xplain_cli.methods.lime.result import MIN_R2, LimeResult, LimeRow
from xplain_cli.plotting import figures
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.results.summary import format_amount, format_count, format_unmeasured_suffix
from xplain_cli.stats.intervals import Z_95

_MAX_CLASSES = 6
_CLASS_WIDTH = 16


def plot_figures(result: LimeResult, data: ExplanationData) -> Iterator[NamedFigure]:
    """Yield the overview, unless a single row is explained, and then each plotted entry."""
    if len(data.rows) > 1 or not data.plotted_row_indices:
        yield "", _plot_overview(result, len(data.rows))
    entries_per_row = len(result.rows) // len(data.rows)
    entries = result.rows[: (max(data.plotted_row_indices, default=-1) + 1) * entries_per_row]
    for row_index, plotted_row in zip(data.plotted_row_indices, result.pictured, strict=False):
        for entry in entries[row_index * entries_per_row : (row_index + 1) * entries_per_row]:
            values = _format_feature_values(result, data, row_index, entry)
            name = f"row-{entry.id}" + (f"-{entry.class_}" if entries_per_row > 1 else "")
            yield name, _plot_row(result, entry, values, np.array(plotted_row.predictions))


def _plot_overview(result: LimeResult, row_count: int) -> Figure:
    summary = result.summary
    names = [name for name in summary.mean_abs if name not in result.unmeasured_features]
    names = names[: figures.MAX_BARS]
    unmeasured = format_unmeasured_suffix(result.unmeasured_features, 5)
    noun = "outputs" if result.explains.unit == "value" else "classes"
    classes = f", averaged over all {len(summary.by_class)} {noun}" if summary.by_class else ""
    return figures.plot_bar_figure(
        "What the local models lean on most",
        f"Mean absolute LIME weight over {format_count(row_count, 'row')}, in "
        f"{result.explains.format_quantity()}{classes}. Too poor to trust: {summary.untrusted:,} "
        f"of {len(result.rows):,}.{unmeasured}",
        names,
        [summary.mean_abs[name] for name in names],
    )


def _format_feature_values(
    result: LimeResult, data: ExplanationData, row_index: int, entry: LimeRow
) -> list[str]:
    """Format the row's value of each plotted term."""
    positions = {column.name: j for j, column in enumerate(data.columns)}
    groups = (
        FeatureGroup(name, tuple(positions[member] for member in result.groups.get(name, [name])))
        for name in list(entry.weights)[: figures.MAX_BARS]
    )
    return [
        group.format_value(data.rows.feature_matrix[row_index], data.columns) for group in groups
    ]


def _plot_row(result: LimeResult, entry: LimeRow, values: list[str], predictions: Floats) -> Figure:
    conditions = list(entry.conditions.values())[: len(values)]
    condition_labels = figures.truncate_labels(conditions)
    values = figures.truncate_labels(values, 22)
    labels = figures.truncate_labels([str(label) for label in result.outputs], _CLASS_WIDTH)
    explained = result.explains.format_quantity(entry.class_)
    figure = figures.create_figure(
        f"Row {entry.id}: {explained} is {format_amount(entry.prediction)}",
        f"LIME weights, with 95% sampling intervals. {_describe_fit(entry)}",
        width=6.6 + 0.085 * sum(map(_measure_label_width, (labels, condition_labels, values))),
        height=1.2
        + max(map(_measure_label_height, (labels[:_MAX_CLASSES], condition_labels, values))),
    )
    left, right = figure.subplots(1, 2, width_ratios=(1, 2.8))
    _plot_predictions(left, result, entry, predictions)
    errors = Z_95 * np.array(list(entry.errors.values())[: len(values)])
    weights = list(entry.weights.values())[: len(values)]
    figures.plot_bars(right, conditions, weights, errors, signed=True)
    right.margins(x=0.26)
    right.set_title("What each condition adds", weight="bold")
    right.set_xlabel("Change in the prediction, against rows that do not meet it")
    transform = right.get_yaxis_transform()
    for index, value in enumerate(values):
        right.text(1.03, index, value, transform=transform, va="center")
    right.annotate(
        "Row's value", (1.03, 1), (0, 6), "axes fraction", "offset points", weight="bold"
    )
    return figure


def _measure_label_width(labels: list[str]) -> int:
    return max(10, *(len(line) for label in labels for line in label.split("\n")))


def _measure_label_height(labels: list[str]) -> float:
    return max(len(labels), 3) * (0.3 + 0.16 * max(label.count("\n") for label in labels))


def _describe_fit(entry: LimeRow) -> str:
    text = f"The local model gives {format_amount(entry.local_prediction)}, with R² {entry.r2:.2f}"
    if entry.reaches_decision is not None:
        verb = "reaches" if entry.reaches_decision else "misses"
        text += f", and {verb} the model's decision ({entry.decision})"
    if entry.trusted:
        return f"{text}."
    return f"{text}. Do not rely on it{': the fit is poor' if entry.r2 < MIN_R2 else ''}."


def _plot_predictions(axes: Axes, result: LimeResult, entry: LimeRow, predictions: Floats) -> None:
    """Plot the class scores or, without classes, the model's and the local prediction."""
    if entry.class_ is None or result.explains.unit == "value":
        labels, scores = ["Model", "Local model"], [entry.prediction, entry.local_prediction]
        axes.set_title("Prediction", weight="bold")
        highlighted_index = 0
    else:
        class_index = result.outputs.index(entry.class_)
        others = [k for k in np.argsort(-predictions).tolist() if k != class_index][
            : _MAX_CLASSES - 1
        ]
        plotted_classes = sorted([class_index, *others], key=lambda k: -predictions[k])
        labels = [str(result.outputs[k]) for k in plotted_classes]
        scores = predictions[plotted_classes].round(4).tolist()
        is_probability = result.explains.unit == "probability"
        axes.set_title("Class probabilities" if is_probability else "Class scores", weight="bold")
        highlighted_index = plotted_classes.index(class_index)
    figures.plot_bars(axes, labels, scores)
    for index, bar in enumerate(axes.patches):
        bar.set_facecolor(figures.TEXT_COLOR if index == highlighted_index else figures.GRAY)
    axes.set_yticks(range(len(labels)), figures.truncate_labels(labels, _CLASS_WIDTH))
    axes.set_ylim(max(len(labels), min(len(entry.weights), figures.MAX_BARS), 3) - 0.4, -0.6)
    axes.margins(x=0.45)
    axes.set_xticks([])
    axes.spines["bottom"].set_visible(False)
