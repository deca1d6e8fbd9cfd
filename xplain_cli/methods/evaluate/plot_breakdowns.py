"""The figures of calibration, the confusion matrix, thresholds and residuals."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from msgspec.structs import astuple

from xplain_cli.methods.evaluate.result import EvaluateResult, Residuals
from xplain_cli.methods.evaluate.summary import describe_output, format_estimate
from xplain_cli.metrics.calibration import Calibration
from xplain_cli.plotting import figures
from xplain_cli.results.estimate import Estimate
from xplain_cli.results.summary import format_amount

_MAX_CONFUSION_CLASSES = 15


def plot_calibration(result: EvaluateResult, calibration: Calibration) -> Figure:
    """Plot the reliability diagram."""
    is_top_class = len(result.confusion) > 2 and result.explains.class_ is None
    quantity = "probability of the most probable class" if is_top_class else describe_output(result)
    figure = figures.create_figure(
        "Whether the probabilities come true",
        f"Bins of the {quantity}, with 95% intervals. A calibrated model follows the diagonal. "
        f"Calibration error: {format_estimate(calibration.error)}.",
        width=6.5,
        height=5,
    )
    axes = figure.subplots()
    predictions = [entry.mean_prediction for entry in calibration.bins]
    outcomes = [entry.mean_outcome for entry in calibration.bins]
    limit = max(*predictions, *(outcome.high for outcome in outcomes))
    axes.plot([0, limit], [0, limit], color=figures.GRAY, linewidth=0.8, linestyle="--")
    _plot_estimates(axes, predictions, outcomes)
    axes.set(xlabel="Mean prediction", ylabel="Observed frequency")
    return figure


def plot_confusion(result: EvaluateResult) -> Figure:
    """Plot the confusion matrix of the most frequent classes, shaded by the fraction of its row."""
    counts = np.array([entry.decisions for entry in result.confusion])
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    indices = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:_MAX_CONFUSION_CLASSES])
    subtitle = "The model's own decisions, shaded by the fraction of the true class."
    if len(indices) < len(counts):
        subtitle += f" The {len(indices)} most frequent of {len(counts):,} classes."
    side = 2.4 + 0.45 * len(indices)
    figure = figures.create_figure("Labels against decisions", subtitle, max(side + 1.5, 6), side)
    axes, cells = figure.subplots(), np.ix_(indices, indices)
    axes.imshow(fractions[cells], cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), count in np.ndenumerate(counts[cells]):
        color = "white" if fractions[cells][row, column] > 0.55 else figures.TEXT_COLOR
        axes.text(column, row, format_amount(count), ha="center", va="center", color=color, size=9)
    labels = figures.truncate_labels([str(result.confusion[k].class_) for k in indices], 14)
    axes.set_xticks(range(len(labels)), labels, rotation=90 if len(labels) > 4 else 0)
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlabel="Decision", ylabel="Label")
    return figure


def plot_thresholds(result: EvaluateResult) -> Figure:
    """Plot the rates by threshold, and the ROC curve."""
    figure = figures.create_figure(
        "What each threshold would decide",
        f"A row is positive if its {describe_output(result)} is at least the threshold.",
        width=9,
        height=4,
    )
    rates_axes, roc_axes = figure.subplots(1, 2, width_ratios=(3, 2))
    thresholds, true_positives, false_positives, false_negatives, true_negatives = np.array(
        [astuple(entry) for entry in result.thresholds]
    ).T
    with np.errstate(invalid="ignore"):  # an undefined rate is not plotted
        recalls = true_positives / (true_positives + false_negatives)
        precisions = true_positives / (true_positives + false_positives)
        false_positive_rates = false_positives / (false_positives + true_negatives)
    rates_axes.plot(thresholds, recalls, label="Recall")
    rates_axes.plot(thresholds, false_positive_rates, label="False positive rate")
    rates_axes.plot(thresholds, precisions, label="Precision")
    rates_axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3)
    rates_axes.set(xlabel="Threshold", ylim=(-0.02, 1.02))
    roc_axes.plot([0, 1], [0, 1], color=figures.GRAY, linewidth=0.8, linestyle="--")
    roc_axes.plot([1, *false_positive_rates, 0], [1, *recalls, 0])
    roc_axes.set(xlabel="False positive rate", ylabel="Recall", title="ROC curve")
    for axes in (rates_axes, roc_axes):
        axes.grid()
    return figure


def plot_residuals(result: EvaluateResult, residuals: Residuals) -> Figure:
    """Plot the mean and the spread of the residuals against the prediction."""
    figure = figures.create_figure(
        "How far the labels are from the predictions",
        f"Label minus {result.explains.format_quantity(residuals.class_)}, in bins of the "
        "prediction. Points: the mean with its 95% interval. Bands: 50% and 90% of the rows.",
    )
    axes, bins = figure.subplots(), residuals.bins
    predictions = [entry.mean_prediction for entry in bins]
    for levels in (("0.05", "0.95"), ("0.25", "0.75")):
        lows, highs = ([entry.quantiles[level] for entry in bins] for level in levels)
        axes.fill_between(predictions, lows, highs, color=figures.BLUE, alpha=0.14, linewidth=0)
    axes.axhline(0, color=figures.GRAY, linewidth=0.8, linestyle="--")
    _plot_estimates(axes, predictions, [entry.mean for entry in bins])
    axes.set(xlabel="Mean prediction", ylabel="Residual")
    return figure


def _plot_estimates(axes: Axes, positions: Sequence[float], estimates: Sequence[Estimate]) -> None:
    values, lows, highs = np.array([astuple(estimate) for estimate in estimates]).T
    axes.vlines(positions, lows, highs, figures.BLUE)
    axes.plot(positions, values, "o-", color=figures.BLUE, markersize=5)
    axes.grid()
