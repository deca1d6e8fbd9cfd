"""The figures of an evaluation that show estimates with their intervals."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from xplain_cli.methods.evaluate import plot_breakdowns
from xplain_cli.methods.evaluate.result import EvaluateResult
from xplain_cli.methods.evaluate.summary import describe_output, format_estimate, format_loss_name
from xplain_cli.plotting import figures
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.results.estimate import Estimate
from xplain_cli.results.plot_data import PlotData
from xplain_cli.results.segments import format_selection_suffix, select_largest_segments
from xplain_cli.results.summary import format_amount, format_count

_MAX_RESIDUAL_FIGURES = 6


def plot_figures(result: EvaluateResult, plot_data: PlotData) -> Iterator[NamedFigure]:
    """Yield the metrics, and a figure for each other part that the result has."""
    yield "", _plot_metrics(result)
    if result.differences:
        yield "differences", _plot_differences(result)
    if result.calibration:
        yield "calibration", plot_breakdowns.plot_calibration(result, result.calibration)
    if result.confusion:
        yield "confusion", plot_breakdowns.plot_confusion(result)
    if result.thresholds:
        yield "thresholds", plot_breakdowns.plot_thresholds(result)
    for entry in result.residuals[:_MAX_RESIDUAL_FIGURES]:
        suffix = "residuals" if entry.class_ is None else f"residuals-{entry.class_}"
        yield suffix, plot_breakdowns.plot_residuals(result, entry)
    if result.slices:
        yield "slices", _plot_slices(result)
    if result.loss_attribution:
        yield "loss-attribution", _plot_loss_attribution(result)
    if any(entry.metrics for entry in result.segments):
        yield "segments", _plot_segments(result)


def _plot_metrics(result: EvaluateResult) -> Figure:
    figure = figures.create_figure(
        "How well the model predicts",
        f"Metrics of the {describe_output(result)} on {format_count(result.row_count, 'row')}, "
        "with 95% intervals. Higher is better.",
        height=0.6 + 0.5 * len(result.metrics),
    )
    # Scores from 0 to 1 share an axis. Any other metric has a unit, and an axis, of its own.
    scores = {name: entry for name, entry in result.metrics.items() if not name.startswith("neg_")}
    panels = [scores] * bool(scores)
    panels += [{name: entry} for name, entry in result.metrics.items() if name not in scores]
    ratios = [len(panel) for panel in panels]
    for axes, panel in zip(
        figure.subplots(len(panels), squeeze=False, height_ratios=ratios)[:, 0], panels, strict=True
    ):
        _plot_intervals(axes, list(panel), list(panel.values()))
        axes.axvline(1 if panel is scores else 0, color=figures.GRAY, linewidth=0.8)
    return figure


def _plot_differences(result: EvaluateResult) -> Figure:
    figure = figures.create_figure(
        "The model against the baseline",
        f"New minus baseline on the same {format_count(result.row_count, 'row')}, with 95% "
        "intervals, each on a scale of its own. Right of the line is better.",
        height=0.3 + 0.36 * len(result.differences),
    )
    all_axes = figure.subplots(len(result.differences), squeeze=False)[:, 0]
    for axes, (name, estimate) in zip(all_axes, result.differences.items(), strict=True):
        color = figures.ORANGE if estimate.high < 0 else figures.BLUE
        _plot_intervals(axes, [name], [estimate], [color], signed=True)
        limit = 1.1 * max(-estimate.low, estimate.high) or 1.0
        axes.set(xlim=(-limit, limit), xticks=[])
        axes.axvline(0, color=figures.GRAY, linewidth=0.8)
        axes.spines["bottom"].set_visible(False)
    return figure


def _plot_slices(result: EvaluateResult) -> Figure:
    entries = result.slices[: figures.MAX_BARS]
    labels = [f"{entry.text} ({format_count(entry.row_count, 'row')})" for entry in entries]
    reference = (
        "the baseline's on the same rows"
        if result.slice_reference == "baseline"
        else "that of all rows"
    )
    figure = figures.create_figure(
        "Where the model fails",
        f"Each slice's mean {format_loss_name(result.slice_loss or '')} over {reference}, with a "
        "95% interval, on rows that the search did not see.",
        height=figures.compute_bars_height(labels),
    )
    axes = figure.subplots()
    estimates = [entry.loss_ratio for entry in entries]
    _plot_intervals(axes, labels, estimates, [figures.ORANGE] * len(entries))
    axes.axvline(1, color=figures.GRAY, linewidth=0.8)
    return figure


def _plot_loss_attribution(result: EvaluateResult) -> Figure:
    assert result.loss is not None and result.loss.constant_mean is not None
    estimates = result.loss_attribution_intervals
    largest = sorted(estimates, key=lambda name: -abs(estimates[name].value))[: figures.MAX_BARS]
    names = [name for name in estimates if name in largest]
    subtitle = (
        f"SAGE values with 95% intervals. The {format_loss_name(result.loss.name)} is "
        f"{format_amount(result.loss.constant_mean)} for the mean prediction and "
        f"{format_amount(result.loss.mean.value)} for the model. A negative column does harm."
    )
    if len(names) < len(estimates):
        subtitle += f" Top {len(names)} of {len(estimates):,} columns."
    figure = figures.create_figure(
        "Which columns reduce the loss", subtitle, height=figures.compute_bars_height(names)
    )
    axes = figure.subplots()
    colors = [figures.ORANGE if estimates[name].value < 0 else figures.BLUE for name in names]
    _plot_intervals(axes, names, [estimates[name] for name in names], colors, signed=True)
    axes.axvline(0, color=figures.GRAY, linewidth=0.8)
    return figure


def _plot_segments(result: EvaluateResult) -> Figure:
    name = next(
        name for name in result.metrics if any(name in entry.metrics for entry in result.segments)
    )
    scored = [entry for entry in result.segments if name in entry.metrics]
    entries = select_largest_segments(scored, figures.MAX_BARS)
    labels = [f"{entry.segment} ({format_count(entry.row_count, 'row')})" for entry in entries]
    subtitle = f"{name} of the {describe_output(result)}, with 95% intervals. Dashed: all rows."
    subtitle += " Gray: too small to judge." * any(entry.is_small for entry in entries)
    subtitle += format_selection_suffix(len(entries), len(scored))
    figure = figures.create_figure(
        f"The model by {result.by}", subtitle, height=figures.compute_bars_height(labels)
    )
    axes = figure.subplots()
    colors = [figures.GRAY if entry.is_small else figures.BLUE for entry in entries]
    _plot_intervals(axes, labels, [entry.metrics[name] for entry in entries], colors)
    axes.axvline(result.metrics[name].value, color=figures.GRAY, linewidth=0.8, linestyle="--")
    return figure


def _plot_intervals(
    axes: Axes,
    labels: Sequence[str],
    estimates: Sequence[Estimate],
    colors: Sequence[str] | str = figures.BLUE,
    signed: bool = False,
) -> None:
    """Plot a point and a line for each estimate, top to bottom, with its text on the right."""
    positions = np.arange(len(estimates))
    values, lows, highs = np.array([(e.value, e.low, e.high) for e in estimates]).T
    axes.hlines(positions, lows, highs, colors, linewidth=2)
    axes.scatter(values, positions, c=colors, zorder=3)
    axes.set_yticks(positions, figures.truncate_labels(labels))
    axes.set_ylim(len(estimates) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=5)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    for position, estimate in enumerate(estimates):
        text, transform = format_estimate(estimate, signed), axes.get_yaxis_transform()
        axes.text(1.03, position, text, transform=transform, va="center", size=9)
