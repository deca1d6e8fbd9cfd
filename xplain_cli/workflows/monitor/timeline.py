"""Evaluating a whole history: changes of the setup, each period's alerts, and when they began."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from msgspec import structs

from xplain_cli.results.summary import join_with_and
from xplain_cli.workflows.monitor.alerts import Limits, compute_prediction_p_value, evaluate_period
from xplain_cli.workflows.monitor.history import is_future_label
from xplain_cli.workflows.monitor.measures import ROUNDING_TOLERANCE, Period, PeriodRun
from xplain_cli.workflows.monitor.result import Alert, EvaluatedPeriod, MonitorResult, SetupChange

_MAX_BASELINE_PERIODS = 10
_ONSET_P_VALUE = 0.05
"""A drift is dated from when it became visible, which for a slow one precedes its first alert."""

type _Subject = tuple[str | None, str | None]
"""A column's name, or else the kind of an alert on the whole period."""


class _Onset(NamedTuple):
    period: str
    is_confirmed: bool
    """False after one period of weak evidence, which chance gives too often to date a fault by."""


def build_result(
    history: Sequence[Period], measured: Sequence[Period], limits: Limits
) -> MonitorResult:
    """Evaluate `history`, which is in order and includes the newly `measured` periods."""
    periods = _evaluate_history(history, limits)
    latest, labels = periods[-1], dict.fromkeys(period.period for period in measured)
    reported = [period for period in periods if period.period in labels or period is latest]
    current_alerts = list(latest.alerts)
    # Labels arrive late, so the latest period may never have enough of them for a test.
    newest_labeled = next((period for period in reversed(periods) if period.tested_metric), latest)
    if newest_labeled is not latest and newest_labeled.period in labels:
        current_alerts += [alert for alert in newest_labeled.alerts if alert.kind == "performance"]
    return MonitorResult(
        features=[column.feature for column in measured[0].columns],
        explains=measured[0].explains,
        notes=[describe_setup_change(period) for period in reported if period.changed],
        warnings=_list_future_period_warnings(latest, measured),
        passed=not current_alerts,
        latest_period=latest.period,
        alerts=_sort_by_impact([alert for period in reported for alert in period.alerts]),
        current_alerts=_sort_by_impact(current_alerts),
        shifts=_sort_by_impact([shift for period in reported for shift in period.shifts]),
        measured_periods=list(labels),
        ignored=list(limits.ignored),
        periods=periods,
    )


def describe_setup_change(period: EvaluatedPeriod) -> str:
    """Describe `period.changed`, which must not be empty."""
    subject = join_with_and([f"the {name}" for name in period.changed])
    return f"From {period.period}, {subject} changed. Periods are not compared across that change."


def _list_future_period_warnings(latest: Period, measured: Sequence[Period]) -> list[str]:
    """A mistyped year stays the latest period, which suppresses exit code 1 for every other."""
    if not is_future_label(latest.period) or is_future_label(measured[-1].period):
        return []
    return [
        f"--history has the future period {latest.period!r}, so the exit code refers to it and "
        f"not to {measured[-1].period!r}. If that label is wrong, delete its file."
    ]


def _evaluate_history(history: Sequence[Period], limits: Limits) -> list[EvaluatedPeriod]:
    changes = [[], *(_list_setup_changes(old.run, new.run) for old, new in pairwise(history))]
    evaluated_periods = []
    baseline: list[Period] = []
    onsets: dict[_Subject, _Onset] = {}
    for period, changed in zip(history, changes, strict=True):
        if changed:
            baseline, onsets = [], {}
        findings = evaluate_period(period, baseline, limits)
        onsets = _update_onsets(onsets, period, [finding.alert for finding in findings])
        for alert, _ in findings:
            alert.since = onsets[_get_subject(alert)].period
        alerts = _sort_by_impact([alert for alert, is_alerting in findings if is_alerting])
        shifts = _sort_by_impact([alert for alert, is_alerting in findings if not is_alerting])
        if _should_join_baseline(period, alerts, baseline):
            baseline.append(period)
        columns = [
            column
            if column.change is None or limits.is_significant(column.p_value, period)
            else structs.replace(column, change=None)
            for column in period.columns
        ]
        fields: dict[str, Any] = structs.asdict(period) | {"columns": columns}
        evaluated_periods.append(
            EvaluatedPeriod(**fields, alerts=alerts, shifts=shifts, changed=changed)
        )
    return evaluated_periods


def _should_join_baseline(
    period: Period, alerts: Sequence[Alert], baseline: Sequence[Period]
) -> bool:
    """The baseline of scores is the first labeled period, and the next few without an alert."""
    if period.tested_metric is None or len(baseline) >= _MAX_BASELINE_PERIODS:
        return False
    return not alerts or (not baseline and all(alert.kind != "performance" for alert in alerts))


def _update_onsets(
    onsets: dict[_Subject, _Onset], period: Period, findings: Sequence[Alert]
) -> dict[_Subject, _Onset]:
    """Return the onset of each change that is still visible in `period`."""
    visible: list[_Subject] = [
        (column.feature, None) for column in period.columns if column.p_value < _ONSET_P_VALUE
    ]
    if compute_prediction_p_value(period) < _ONSET_P_VALUE:
        visible.append((None, "predictions"))
    if period.tested_metric is None and (None, "performance") in onsets:
        visible.append((None, "performance"))
    updated = {
        subject: _Onset(onsets[subject].period, True)
        if subject in onsets
        else _Onset(period.period, False)
        for subject in visible
    }
    for subject in map(_get_subject, findings):
        onset = onsets.get(subject)
        updated[subject] = onset if onset and onset.is_confirmed else _Onset(period.period, True)
    return updated


def _get_subject(alert: Alert) -> _Subject:
    return (None, alert.kind) if alert.feature is None else (alert.feature, None)


def _sort_by_impact(alerts: list[Alert]) -> list[Alert]:
    """A lower score comes after the columns, since a changed column is its likely cause."""
    return sorted(alerts, key=lambda alert: (alert.feature is None, -alert.impact))


def _list_setup_changes(old: PeriodRun, new: PeriodRun) -> list[SetupChange]:
    has_same_reference = old.sha256.get("background") == new.sha256.get("background")
    old_digest, new_digest = old.sha256.get("model"), new.sha256.get("model")
    has_same_model = old_digest == new_digest
    # A checksum is of predictions for the reference. It also detects an upgraded library or --code.
    if has_same_reference and old.options.get("weight") == new.options.get("weight"):
        tolerance = ROUNDING_TOLERANCE * math.hypot(*old.model_checksum)
        has_same_model = math.dist(old.model_checksum, new.model_checksum) <= tolerance
    is_same: dict[SetupChange, bool] = {
        "model": has_same_model,
        "reference": has_same_reference,
        "options": old.options == new.options,
    }
    return [name for name, same in is_same.items() if not same]
