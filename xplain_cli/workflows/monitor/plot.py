"""The figures of `monitor`."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from xplain_cli.plotting import figures
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.results.plot_data import PlotData
from xplain_cli.workflows.monitor.result import MonitorResult
from xplain_cli.workflows.monitor.summary import format_verdict
from xplain_cli.workflows.monitor.trends import (
    Trend,
    build_column_trends,
    build_overall_trends,
    list_segments,
    rank_features,
)

_MAX_COLUMNS = 4
_MAX_MARKED_PERIODS = 40
_BAND_COLOR = "#DCEDF7"


def plot_figures(result: MonitorResult, plot_data: PlotData) -> Iterator[NamedFigure]:
    """Yield the overall trends, and those of the columns that matter most."""
    trends = build_overall_trends(result)
    rows = [[(trend.title, trend)] for trend in trends]
    yield "", _plot_grid(result, format_verdict(result), rows, width=8, tick_count=5)
    column_trends = build_column_trends(result, rank_features(result)[:_MAX_COLUMNS])
    names = figures.truncate_labels(list(column_trends), 30)
    rows = [
        [(f"{name}\n{trend.title}", trend) for trend in trends]
        for name, trends in zip(names, column_trends.values(), strict=True)
    ]
    title = "The columns with alerts, and then the most influential"
    yield "columns", _plot_grid(result, title, rows, width=10, tick_count=3)


def _plot_grid(
    result: MonitorResult,
    title: str,
    rows: Sequence[Sequence[tuple[str, Trend]]],
    width: float,
    tick_count: int,
) -> Figure:
    segments, periods = list_segments(result), result.periods
    subtitle = "The band is the range that sampling explains. Orange marks an alert."
    if len(segments) > 1:
        subtitle += " A dotted line marks a new model, reference or option."
    if len(rows[0]) > 2:
        explains = periods[-1].explains.replace_unit(periods[-1].shap_unit or "")
        subtitle += f" SHAP values are in {explains.format_quantity()}."
    figure = figures.create_figure(title, subtitle, width, 0.4 + 1.5 * len(rows))
    grid = figure.subplots(len(rows), len(rows[0]), sharex=True, squeeze=False)
    for axes, (heading, trend) in zip(
        grid.flat, (panel for row in rows for panel in row), strict=True
    ):
        axes.set_title(heading if len(rows[0]) > 1 else "\n".join(figures.wrap_text(heading, 80)))
        _plot_trend(axes, trend, segments)
    ticks = np.unique(np.linspace(0, len(periods) - 1, tick_count).round().astype(int))
    labels = figures.truncate_labels([periods[index].period for index in ticks], 14)
    grid[-1, 0].set_xticks(ticks, labels)
    grid[-1, 0].set_xlim(-0.5, len(periods) - 0.5)
    return figure


def _plot_trend(axes: Axes, trend: Trend, segments: Sequence[slice]) -> None:
    positions = np.arange(len(trend.values))
    edges = np.column_stack([positions - 0.5, positions + 0.5]).ravel()
    axes.fill_between(edges, trend.lows.repeat(2), trend.highs.repeat(2), color=_BAND_COLOR, lw=0)
    marker_size = 4 if len(positions) <= _MAX_MARKED_PERIODS else 1.5
    for segment in segments:
        for is_drawn, style, fill_color in (
            (~trend.is_estimate, "o-", figures.BLUE),
            (trend.is_estimate, "o--", "white"),
        ):
            axes.plot(
                positions[segment],
                np.where(is_drawn, trend.values, np.nan)[segment],
                style,
                color=figures.BLUE,
                markerfacecolor=fill_color,
                markersize=marker_size,
                linewidth=1.2,
            )
        if segment.start:
            axes.axvline(segment.start - 0.5, color=figures.TEXT_COLOR, linestyle=":", linewidth=1)
    alerts = trend.is_alert
    axes.plot(
        positions[alerts], trend.values[alerts], "o", color=figures.ORANGE, ms=marker_size + 2
    )
    low, high = trend.limits
    axes.set_ylim(low - 0.1 * (high - low), high + 0.1 * (high - low))
    axes.yaxis.set_major_locator(MaxNLocator(4))
    if trend.is_rate:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
