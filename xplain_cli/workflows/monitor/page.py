"""Rendering of monitor.html. Its charts are inline SVG, so it needs no script and no matplotlib."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xplain_cli.data.columns import Bools, Floats, format_number
from xplain_cli.workflows.drift.causes import format_rate
from xplain_cli.workflows.monitor.episodes import list_episodes
from xplain_cli.workflows.monitor.result import MonitorResult
from xplain_cli.workflows.monitor.summary import describe_scores, format_alert, format_verdict
from xplain_cli.workflows.monitor.timeline import describe_setup_change
from xplain_cli.workflows.monitor.trends import (
    Trend,
    build_column_trends,
    build_overall_trends,
    list_segments,
    rank_features,
)
from xplain_cli.workflows.pages.rendering import render_html

_MAX_CHARTED_COLUMNS, _MAX_EPISODES = 12, 50
_MAX_MARKED_PERIODS = 40
"""A longer history is drawn without a marker for each period."""
_CHART_HEIGHT = 1000


@dataclass(frozen=True)
class _Chart:
    """The SVG paths of a trend. Period i spans x from 2i to 2i + 2, and y runs downward."""

    title: str
    latest: str
    top: str
    bottom: str
    band: str
    line: str
    estimated_line: str
    markers: str
    estimated_markers: str
    alert_markers: str


def render_page(result: MonitorResult) -> bytes:
    """Render the page as UTF-8 encoded HTML."""
    segments, features = list_segments(result), rank_features(result)
    column_trends = build_column_trends(result, features[:_MAX_CHARTED_COLUMNS])
    columns = {column.feature: column for column in result.periods[-1].columns}
    episodes = list_episodes(result)
    variables = {
        "result": result,
        "latest": result.periods[-1],
        "verdict": format_verdict(result),
        "scores": describe_scores(result.periods[-1]),
        "overall_charts": [_build_chart(trend, segments) for trend in build_overall_trends(result)],
        "column_charts": {
            name: [_build_chart(trend, segments) for trend in trends]
            for name, trends in column_trends.items()
        },
        "columns": [columns[name] for name in features],
        "episodes": episodes[:_MAX_EPISODES],
        "episode_count": len(episodes),
        "change_path": "".join(f"M{2 * part.start} 0V{_CHART_HEIGHT}" for part in segments[1:]),
        "setup_changes": [
            describe_setup_change(entry) for entry in result.periods if entry.changed
        ],
        "chart_height": _CHART_HEIGHT,
    }
    filters = {
        "format_alert": lambda alert: format_alert(alert, result),
        "format_number": _format_number,
        "format_rate": lambda rate: "" if rate is None else format_rate(rate),
    }
    return render_html("xplain_cli.workflows.monitor", "monitor", filters, variables)


def _format_number(value: float | None) -> str:
    return "" if value is None or np.isnan(value) else format_number(value, 3)


def _build_chart(trend: Trend, segments: Sequence[slice]) -> _Chart:
    bottom, top = trend.limits
    values, lows, highs = (
        np.round(_CHART_HEIGHT * (top - np.clip(series, bottom, top)) / (top - bottom))
        for series in (trend.values, trend.lows, trend.highs)
    )
    is_known, is_dense = ~np.isnan(values), len(values) > _MAX_MARKED_PERIODS
    is_measured = is_known & ~trend.is_estimate
    # A point without a neighbor has no line, so it always needs its marker.
    has_neighbor = np.convolve(is_measured, [1, 0, 1])[1:-1] > 0
    format_value = format_rate if trend.is_rate else _format_number
    return _Chart(
        title=trend.title,
        latest=format_value(trend.values[-1]) if is_known[-1] else "",
        top=format_value(top),
        bottom=format_value(bottom),
        band="".join(
            f"M{2 * index} {lows[index]:.0f}h2V{highs[index]:.0f}h-2z"
            for index in np.flatnonzero(~np.isnan(lows)).tolist()
        ),
        line=_trace_line(values, is_measured, segments),
        estimated_line=_trace_line(values, is_known & trend.is_estimate, segments),
        markers=_trace_markers(values, is_measured & ~(has_neighbor & is_dense)),
        estimated_markers=_trace_markers(values, is_known & trend.is_estimate & (not is_dense)),
        alert_markers=_trace_markers(values, is_known & trend.is_alert),
    )


def _trace_line(values: Floats, is_drawn: Bools, segments: Sequence[slice]) -> str:
    is_joined = np.concatenate([[False], is_drawn[:-1]])
    is_joined[[segment.start for segment in segments]] = False
    return "".join(
        f"{'L' if is_joined[index] else 'M'}{2 * index + 1} {values[index]:.0f}"
        for index in np.flatnonzero(is_drawn).tolist()
    )


def _trace_markers(values: Floats, is_drawn: Bools) -> str:
    """A subpath of length 0 with a round cap is a dot, which stretching the chart leaves round."""
    indices = np.flatnonzero(is_drawn).tolist()
    return "".join(f"M{2 * index + 1} {values[index]:.0f}h0" for index in indices)
