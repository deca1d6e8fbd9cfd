"""The time series that the page and the figures show, each with its normal band."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import chdtri, ndtr

from xplain_cli.data.columns import Bools, Floats
from xplain_cli.stats.intervals import Z_95
from xplain_cli.workflows.drift.significance import compute_variance_factor
from xplain_cli.workflows.monitor.measures import ColumnMeasures
from xplain_cli.workflows.monitor.result import EvaluatedPeriod, MonitorResult

BAND_Z = 3.0
"""A band holds the values within this many standard errors of the reference's."""
_MAX_OUTPUT_TRENDS = 3
_MIN_RATE_RANGE = 0.05

type _Point = tuple[float | None, float | None, float | None]
"""A value, and the lower and upper bounds of its band."""
_NO_POINT: _Point = (None, None, None)


@dataclass(frozen=True)
class Trend:
    """One measure over the history. Each array has one entry per period, and NaN if unknown."""

    title: str
    values: Floats
    lows: Floats
    highs: Floats
    is_alert: Bools
    """Whether the period has a related alert, and the value is not within the band."""
    is_estimate: Bools
    is_rate: bool = False

    @property
    def limits(self) -> tuple[float, float]:
        """The range of an axis. It may clip the wide band of an unusually small period."""
        bounds = [series[~np.isnan(series)] for series in (self.lows, self.highs)]
        visible_values = [
            *self.values[~np.isnan(self.values)],
            *(np.median(b) for b in bounds if len(b)),
        ]
        if not len(bounds[0]):
            visible_values.append(0.0)
        low, high = float(min(visible_values)), float(max(visible_values))
        high = max(high, min(low + _MIN_RATE_RANGE, 1.0)) if self.is_rate else high
        return (low, high) if high > low else (low, low + (abs(low) or 1.0))


def list_segments(result: MonitorResult) -> list[slice]:
    """Split the history at each change of the setup. No line may join two segments."""
    starts = [0, *(index for index, period in enumerate(result.periods) if period.changed)]
    return [slice(*bounds) for bounds in pairwise([*starts, len(result.periods)])]


def build_overall_trends(result: MonitorResult) -> list[Trend]:
    """Return the trends of the predictions, the decisions, the score and the row count."""
    periods, latest = result.periods, result.periods[-1]
    has_alert = [bool(period.alerts) for period in periods]
    outputs = sorted(latest.predictions, key=lambda output: -abs(output.shift))
    trends = [
        _make_trend(
            f"Mean {latest.explains.format_quantity(output.class_)}",
            [_get_prediction_point(period, output.class_) for period in periods],
            has_alert,
        )
        for output in outputs[:_MAX_OUTPUT_TRENDS]
    ]
    if latest.decisions:
        decision = outputs[0].class_
        if decision not in [entry.decision for entry in latest.decisions]:
            decision = latest.decisions[-1].decision
        points = [_get_decision_point(period, decision) for period in periods]
        trends.append(_make_trend(f"Rows with the decision {decision}", points, has_alert, True))
    if score_trend := _build_score_trend(periods):
        trends.append(score_trend)
    counts: list[_Point] = [(period.row_count, None, None) for period in periods]
    return [*trends, _make_trend("Rows", counts, _mark_alerts(periods, "row_count"))]


def rank_features(result: MonitorResult) -> list[str]:
    """Order the columns by their current impact, their past alerts, and then their importance."""
    latest = result.periods[-1]
    current = {alert.feature: alert.impact for alert in latest.alerts}
    past: dict[str | None, float] = {}
    for alert in (alert for period in result.periods for alert in period.alerts):
        past[alert.feature] = max(past.get(alert.feature, 0.0), alert.impact)

    def get_priority(column: ColumnMeasures) -> tuple[float, ...]:
        name = column.feature
        return current.get(name, 0), past.get(name, 0), column.reference_mean_abs_shap or 0

    return [column.feature for column in sorted(latest.columns, key=get_priority, reverse=True)]


def build_column_trends(result: MonitorResult, features: Sequence[str]) -> dict[str, list[Trend]]:
    """Return the trends of the shift, the missing rate and the SHAP values, by feature."""
    periods, latest = result.periods, result.periods[-1]
    getters: dict[str, Callable[[EvaluatedPeriod, ColumnMeasures], _Point]] = {
        "Shift (PSI)": _get_psi_point,
        "Missing": _get_missing_point,
    }
    if latest.shap_unit and len(latest.predictions) == 1:
        getters["Mean SHAP value"] = _get_shap_point
    elif latest.shap_unit:
        getters["Mean absolute SHAP value"] = lambda _, column: (column.mean_abs_shap, None, None)
    columns = [{column.feature: column for column in period.columns} for period in periods]
    return {
        name: [
            _make_trend(
                title,
                [
                    get_point(period, by_name[name]) if name in by_name else _NO_POINT
                    for period, by_name in zip(periods, columns, strict=True)
                ],
                [any(alert.feature == name for alert in period.alerts) for period in periods],
                is_rate=get_point is _get_missing_point,
            )
            for title, get_point in getters.items()
        ]
        for name in features
    }


def _make_trend(
    title: str,
    points: Sequence[_Point],
    is_alert: Sequence[bool],
    is_rate: bool = False,
    is_estimate: Sequence[bool] | None = None,
) -> Trend:
    values, lows, highs = np.array(points, dtype=float).T
    estimates = np.array(is_estimate or [False] * len(points))
    is_normal = (lows <= values) & (values <= highs)
    return Trend(title, values, lows, highs, np.array(is_alert) & ~is_normal, estimates, is_rate)


def _mark_alerts(periods: Sequence[EvaluatedPeriod], kind: str) -> list[bool]:
    return [any(alert.kind == kind for alert in period.alerts) for period in periods]


def _get_variance_factor(period: EvaluatedPeriod) -> float:
    return compute_variance_factor(period.reference_size, period.effective_size)


def _make_point(value: float, center: float, standard_error: float) -> _Point:
    return value, center - BAND_Z * standard_error, center + BAND_Z * standard_error


def _make_rate_point(period: EvaluatedPeriod, rate: float, reference_rate: float) -> _Point:
    """The arcsine transform stabilizes the variance, so a rate of 0 has a band too."""
    center = math.asin(math.sqrt(min(reference_rate, 1)))
    half_width = BAND_Z * math.sqrt(_get_variance_factor(period)) / 2
    low, high = max(center - half_width, 0), min(center + half_width, math.pi / 2)
    return rate, math.sin(low) ** 2, math.sin(high) ** 2


def _get_prediction_point(period: EvaluatedPeriod, class_: Any) -> _Point:
    for output in period.predictions:
        if output.class_ == class_:
            error = output.reference_std * math.sqrt(_get_variance_factor(period))
            return _make_point(output.mean, output.reference_mean, error)
    return _NO_POINT


def _get_decision_point(period: EvaluatedPeriod, decision: Any) -> _Point:
    for entry in period.decisions:
        if entry.decision == decision:
            return _make_rate_point(period, entry.rate, entry.reference_rate)
    return _NO_POINT


def _get_psi_point(period: EvaluatedPeriod, column: ColumnMeasures) -> _Point:
    """Without drift, the PSI over the variance factor is approximately chi-squared."""
    quantile = chdtri(max(column.psi_bin_count - 1, 1), 2 * ndtr(-BAND_Z))
    return column.psi, 0.0, quantile * _get_variance_factor(period)


def _get_missing_point(period: EvaluatedPeriod, column: ColumnMeasures) -> _Point:
    return _make_rate_point(period, column.missing_rate, column.reference_missing_rate)


def _get_shap_point(period: EvaluatedPeriod, column: ColumnMeasures) -> _Point:
    if column.mean_shap is None or column.reference_shap_std is None:
        return _NO_POINT
    variance_factor = compute_variance_factor(period.reference_size, period.shap_size)
    return _make_point(column.mean_shap, 0, column.reference_shap_std * math.sqrt(variance_factor))


def _build_score_trend(periods: Sequence[EvaluatedPeriod]) -> Trend | None:
    names = (
        name
        for period in reversed(periods)
        for name in (period.tested_metric, *period.estimated_metrics, *period.metrics)
    )
    if (name := next(filter(None, names), None)) is None:
        return None
    points = [_get_score_point(period, name) for period in periods]
    is_estimate = [name in period.estimated_metrics for period in periods]
    title = f"{name}, estimated where dashed or hollow" if any(is_estimate) else name
    return _make_trend(title, points, _mark_alerts(periods, "performance"), False, is_estimate)


def _get_score_point(period: EvaluatedPeriod, name: str) -> _Point:
    score, reference = period.metrics.get(name), period.reference_metrics.get(name)
    value = score.value if score else period.estimated_metrics.get(name)
    if value is None or reference is None:
        return value, None, None
    size = period.label_count if score else period.effective_size
    factor = compute_variance_factor(period.reference_size, size) * period.reference_size
    error = (reference.high - reference.low) / (2 * Z_95) * math.sqrt(factor)
    return _make_point(value, reference.value, error)
