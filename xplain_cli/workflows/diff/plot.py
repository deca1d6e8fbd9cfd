"""The figures of `diff`."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from xplain_cli.plotting import figures
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.results.plot_data import PlotData
from xplain_cli.results.summary import format_amount
from xplain_cli.workflows.diff.result import DiffResult

_NUMBER_FORMAT = "{x:,.10g}"


def plot_figures(result: DiffResult, plot_data: PlotData) -> Iterator[NamedFigure]:
    """Yield the figures of the shares, the most changed rows and the prediction deciles."""
    yield "", _plot_shares(result)
    if result.movers:
        yield "movers", _plot_movers(result)
    if result.old_predictions and result.new_predictions:
        yield "predictions", _plot_predictions(result)


def _plot_shares(result: DiffResult) -> Figure:
    changes = result.changes[: figures.MAX_BARS]
    names = [change.feature for change in changes]
    flips = "" if result.flip_rate is None else f"; {result.flip_rate:.2%} of rows flip"
    figure = figures.create_figure(
        "How each column's share changed"
        if len(changes) == len(result.changes)
        else f"The {len(changes)} columns whose share changed most",
        f"Share of the mean absolute SHAP values, in {result.explains.format_quantity()}{flips}",
        height=figures.compute_bars_height(names) + 0.3,
    )
    axes = figure.subplots()
    pairs = [result.get_shares(change) for change in changes]
    suffixes = dict.fromkeys(result.added, " (added)") | dict.fromkeys(result.dropped, " (dropped)")
    notes = [result.format_shift(change) + suffixes.get(change.feature, "") for change in changes]
    plot_dumbbells(axes, names, pairs, notes)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _plot_movers(result: DiffResult) -> Figure:
    movers = result.movers[: figures.MAX_BARS]
    has_several_outputs = result.explains.class_ is None and movers[0].class_ is not None
    noun = result.explains.get_output_noun()
    names = [
        f"Row {mover.id}" + (f", {noun} {mover.class_}" if has_several_outputs else "")
        for mover in movers
    ]
    figure = figures.create_figure(
        "The rows that moved most",
        f"In {result.explains.format_quantity()}, each with the largest part of its move",
        height=figures.compute_bars_height(names) + 0.3,
    )
    causes, amounts = zip(*(mover.main_cause for mover in movers), strict=True)
    notes = [
        f"{cause} {format_amount(amount, signed=True)}"
        for cause, amount in zip(figures.truncate_labels(causes, 24), amounts, strict=True)
    ]
    plot_dumbbells(
        figure.subplots(),
        names,
        [(mover.old_prediction, mover.new_prediction) for mover in movers],
        notes,
    )
    return figure


def plot_dumbbells(
    axes: Axes,
    names: Sequence[str],
    pairs: Sequence[tuple[float | None, float | None]],
    notes: Sequence[str],
) -> None:
    """Plot each (old, new) of `pairs` as a row, with `names` on the left and `notes` right."""
    y_positions, (old, new) = np.arange(len(names)), np.array(pairs, dtype=float).T
    axes.hlines(y_positions, old, new, color=figures.GRAY, linewidth=2)
    axes.plot(old, y_positions, "o", color=figures.GRAY, markerfacecolor="white", label="Old")
    axes.plot(new, y_positions, "o", color=figures.BLUE, label="New")
    label_rows(axes, names, notes)
    axes.grid(axis="x")
    axes.xaxis.set_major_formatter(_NUMBER_FORMAT)
    axes.legend(ncols=2, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0, handletextpad=0)


def label_rows(axes: Axes, names: Sequence[str], notes: Sequence[str]) -> None:
    """Label the rows of `axes` from the top down, with `names` on the left and `notes` right."""
    y_positions = np.arange(len(names))
    axes.set_yticks(y_positions, figures.truncate_labels(names))
    axes.set_ylim(max(len(names), 3) - 0.4, -0.6)
    right_axis = axes.secondary_yaxis("right")
    right_axis.set_yticks(y_positions, notes, size=9)
    for axis in (axes, right_axis):
        axis.tick_params(axis="y", length=0)
        axis.spines[["left", "right"]].set_visible(False)


def _plot_predictions(result: DiffResult) -> Figure:
    figure = figures.create_figure(
        "How the predictions are spread",
        f"Deciles of the {result.explains.format_quantity()}",
        height=3.8,
    )
    axes = figure.subplots()
    series = (
        ("Old", result.old_predictions, "white"),
        ("New", result.new_predictions, figures.BLUE),
    )
    for name, distribution, fill_color in series:
        assert distribution is not None
        color = figures.GRAY if name == "Old" else figures.BLUE
        quantile_levels = np.linspace(0, 1, len(distribution.deciles))
        axes.plot(
            distribution.deciles,
            quantile_levels,
            "o-",
            color=color,
            markerfacecolor=fill_color,
            label=name,
        )
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.set_major_formatter(_NUMBER_FORMAT)
    axes.set_ylabel("Rows at or below")
    axes.grid()
    axes.legend()
    return figure
