"""The rules that turn a period's measures into alerts. Each needs significance and impact."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xplain_cli.data.columns import format_number
from xplain_cli.results.estimate import Estimate
from xplain_cli.results.summary import format_amount, format_count
from xplain_cli.stats.intervals import Z_95
from xplain_cli.workflows.drift.significance import compute_p_value, compute_variance_factor
from xplain_cli.workflows.monitor.measures import (
    ROUNDING_TOLERANCE,
    ColumnChange,
    OutputMeasures,
    Period,
)
from xplain_cli.workflows.monitor.performance import CHANCE_SCORES
from xplain_cli.workflows.monitor.result import Alert, AlertKind

_PERIOD_TEST_COUNT = 2
"""The tests beside those of the columns: the mean prediction, and the score."""
_PREDICTION_IMPACT_FACTOR = 4
"""A model's mean prediction on its training rows differs a little from that on any others."""
_SCORE_IMPACT_FACTOR = 2
_MIN_REPORTED_SHIFT = 0.05
"""In standard deviations of the predictions."""
_COLLAPSE_FRACTION = 0.8
"""The loss of skill that is too large for the optimism of a score on training rows to explain."""


@dataclass(frozen=True)
class Limits:
    """The options that decide whether a change alerts."""

    false_alarm_rate: float
    min_impact: float
    min_rows: int
    ignored: Sequence[str]

    def is_significant(self, p_value: float, period: Period) -> bool:
        """Apply the Bonferroni correction for all the tests of `period`."""
        return p_value * (len(period.columns) + _PERIOD_TEST_COUNT) < self.false_alarm_rate


class Finding(NamedTuple):
    """A significant change, and whether it alerts."""

    alert: Alert
    is_alerting: bool


def evaluate_period(period: Period, baseline: Sequence[Period], limits: Limits) -> list[Finding]:
    """Return the findings of `period`. `baseline` holds earlier periods with normal scores."""
    findings = _evaluate_columns(period, limits)
    if not any(finding.is_alerting for finding in findings):
        findings += _evaluate_predictions(period, limits)
    if period.row_count < limits.min_rows:
        text = (
            f"The period has only {format_count(period.row_count, 'row')}, where at least "
            f"{limits.min_rows:,} are expected. The data may be incomplete."
        )
        findings.append(Finding(_make_alert("row_count", period, text, 0.0, None), True))
    return findings + _evaluate_performance(period, baseline, limits)


def compute_prediction_p_value(period: Period, shift: float | None = None) -> float:
    """Test `shift`, by default the whole change of the main output's mean."""
    output = period.main_output
    # A skewed sample's mean is extreme together with its spread, so the larger spread is safer.
    variance_factor = compute_variance_factor(period.reference_size, period.effective_size)
    error = max(output.std, output.reference_std) * math.sqrt(variance_factor)
    error = max(error, ROUNDING_TOLERANCE * abs(output.reference_mean))
    shift = output.shift if shift is None else shift
    return compute_p_value(shift / error, len(period.predictions)) if error else 1.0


def _make_alert(
    kind: AlertKind,
    period: Period,
    text: str,
    impact: float,
    p_value: float | None,
    feature: str | None = None,
) -> Alert:
    label = period.period
    return Alert(
        kind=kind,
        feature=feature,
        period=label,
        text=text,
        impact=impact,
        p_value=p_value,
        since=label,
    )


def _evaluate_columns(period: Period, limits: Limits) -> list[Finding]:
    findings = []
    for column in period.columns:
        change = column.change
        if change is None or not limits.is_significant(column.p_value, period):
            continue
        is_ignored = column.feature in limits.ignored
        text = f"{change.text}; {_describe_effect(change, period)}."
        text += " It is expected to drift." if is_ignored else ""
        alert = _make_alert(
            change.kind, period, text, change.impact, column.p_value, column.feature
        )
        is_material = change.impact > 0 and change.impact >= limits.min_impact
        findings.append(Finding(alert, is_material and not is_ignored))
    return findings


def _describe_effect(change: ColumnChange, period: Period) -> str:
    if not change.mean_abs_effect:
        return "that changes no prediction"
    output = period.main_output
    has_moved = abs(output.shift) > _MIN_REPORTED_SHIFT * output.reference_std
    fraction = change.mean_effect / output.shift if has_moved else 0.0
    if fraction < 0.2 or compute_prediction_p_value(period) > 0.05:
        amount = format_amount(float(f"{change.mean_abs_effect:.2g}"))
        return f"that changes a prediction by {amount} on average"
    part = "most" if fraction > 0.5 else f"about {round(fraction, 1):.0%}"
    return f"that accounts for {part} of {_describe_mean_shift(output, period)}"


def _describe_mean_shift(output: OutputMeasures, period: Period) -> str:
    subject = "the mean prediction"
    if len(period.predictions) > 1:
        subject += f" for {period.explains.get_output_noun()} {output.class_}"
    before, after = _format_pair(output.reference_mean, output.mean)
    return f"the {'rise' if output.shift > 0 else 'fall'} in {subject} from {before} to {after}"


def _format_pair(first: float, second: float) -> tuple[str, str]:
    """Format two different numbers with enough digits to show how much they differ."""
    magnitude, difference = max(abs(first), abs(second)), abs(first - second)
    digits = max(2, math.ceil(math.log10(3 * magnitude / difference))) if difference else 3
    return format_number(first, digits), format_number(second, digits)


def _evaluate_predictions(period: Period, limits: Limits) -> list[Finding]:
    """Catch a drift that is spread over many columns, or that lies in their dependence."""
    output = period.main_output
    shift = output.shift - sum(
        column.change.mean_effect
        for column in period.columns
        if column.change and column.feature in limits.ignored
    )
    p_value = max(compute_prediction_p_value(period), compute_prediction_p_value(period, shift))
    if not limits.is_significant(p_value, period):
        return []
    impact = abs(shift) / (output.reference_std or output.std)
    text = f"No single column accounts for {_describe_mean_shift(output, period)}."
    is_alerting = impact >= _PREDICTION_IMPACT_FACTOR * limits.min_impact
    return [Finding(_make_alert("predictions", period, text, impact, p_value), is_alerting)]


class _ExpectedScore(NamedTuple):
    value: float
    standard_error: float
    source: str


def _evaluate_performance(
    period: Period, baseline: Sequence[Period], limits: Limits
) -> list[Finding]:
    """Compare the score with the reference's and the baseline's, and require a drop from both.

    A reference of training rows has a score that no period can reach.
    """
    name = period.tested_metric
    if name is None:
        return []
    actual, earlier = period.metrics[name], [entry for entry in baseline if name in entry.metrics]
    candidates = [_pool_scores(earlier, name)] if earlier else []
    if reference := period.reference_metrics.get(name):
        candidates.append(_ExpectedScore(reference.value, _get_lower_error(reference), "reference"))
    if not candidates:
        return []
    p_value = max(_test_drop(expected, actual) for expected in candidates)
    if not limits.is_significant(p_value, period):
        return []
    expected = min(candidates)
    drop, skill = expected.value - actual.value, abs(expected.value - CHANCE_SCORES.get(name, 0))
    impact = drop / skill if skill else 1.0
    # Near a perfect score, a small drop multiplies the errors.
    scale = min(skill, 1 - expected.value) if name in CHANCE_SCORES else skill
    is_alerting = drop >= _SCORE_IMPACT_FACTOR * limits.min_impact * scale
    before, after = _format_pair(expected.value, actual.value)
    text = (
        f"{name} is {after} on {format_count(period.label_count, 'labeled row')} "
        f"({expected.source} {before})."
    )
    if not earlier and not (name in CHANCE_SCORES and impact >= _COLLAPSE_FRACTION):
        is_alerting = False
        text += " The reference may be training rows, so later periods are compared with this one."
    return [Finding(_make_alert("performance", period, text, impact, p_value), is_alerting)]


def _pool_scores(periods: Sequence[Period], name: str) -> _ExpectedScore:
    total = sum(period.label_count for period in periods)
    terms = [(period.label_count / total, period.metrics[name]) for period in periods]
    return _ExpectedScore(
        sum(weight * score.value for weight, score in terms),
        math.hypot(*(weight * _get_lower_error(score) for weight, score in terms)),
        "earlier periods",
    )


def _get_lower_error(score: Estimate) -> float:
    """The standard error toward lower scores. An interval is asymmetric near a bound."""
    return (score.value - score.low) / Z_95


def _test_drop(expected: _ExpectedScore, actual: Estimate) -> float:
    error = math.hypot(expected.standard_error, max(actual.high - actual.value, 0) / Z_95)
    drop = expected.value - actual.value
    return compute_p_value(drop / max(error, 1e-12)) if drop > 0 else 1.0
