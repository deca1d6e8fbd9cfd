"""The terminal summary of `monitor`."""

from xplain_cli.exceptions import format_list
from xplain_cli.results.summary import Summary, format_amount, format_count
from xplain_cli.workflows.monitor.measures import Period
from xplain_cli.workflows.monitor.result import Alert, MonitorResult

_MAX_LISTED_SHIFTS, _MAX_LISTED_METRICS = 5, 2


def summarize_result(result: MonitorResult) -> Summary:
    """Return a table of the current alerts and shifts, with notes on the score and the history."""
    latest = result.periods[-1]
    table = [
        ("ALERT", alert.subject, format_alert(alert, result)) for alert in result.current_alerts
    ]
    table += [
        ("note", shift.subject, format_alert(shift, result))
        for shift in latest.shifts[:_MAX_LISTED_SHIFTS]
    ]
    notes = []
    if (omitted_count := len(latest.shifts) - _MAX_LISTED_SHIFTS) > 0:
        notes.append(f"{format_count(omitted_count, 'more shift')} did not alert.")
    notes += filter(None, [describe_scores(latest)])
    earlier = [period for period in result.periods[:-1] if period.period in result.measured_periods]
    if alerted := [period.period for period in reversed(earlier) if period.alerts]:
        notes.append(f"Earlier periods of this run with alerts: {format_list(alerted, 5)}.")
    elif earlier:
        notes.append(f"{format_count(len(earlier), 'earlier period')} of this run had no alert.")
    if result.run and not result.run.options.get("history"):
        notes.append("No history was kept. To follow trends across runs, pass --history DIR.")
    else:
        notes.append(f"The history has {format_count(len(result.periods), 'period')}.")
    return Summary(format_verdict(result), ("Verdict", "Subject", "Finding"), table, notes)


def format_verdict(result: MonitorResult) -> str:
    """Return a heading such as `2 alerts in period 2024-01-31, on 1,000 rows`."""
    latest, count = result.periods[-1], len(result.current_alerts)
    verdict = format_count(count, "alert") if count else "No alert"
    preposition = "in" if count == len(latest.alerts) else "as of"
    rows = format_count(latest.row_count, "row")
    return f"{verdict} {preposition} period {latest.period}, on {rows}"


def format_alert(alert: Alert, result: MonitorResult) -> str:
    """Return the alert's text, with its period and its onset where those are earlier."""
    prefix = "" if alert.period == result.latest_period else f"In period {alert.period}, "
    suffix = "" if alert.since == alert.period else f" It has differed since period {alert.since}."
    return prefix + alert.text + suffix


def describe_scores(period: Period) -> str | None:
    """Describe the period's leading metrics, and say whether they are estimates."""
    scores = {name: score.value for name, score in period.metrics.items()}
    texts = []
    for name, value in list((scores or period.estimated_metrics).items())[:_MAX_LISTED_METRICS]:
        reference = period.reference_metrics.get(name)
        suffix = f" (reference {format_amount(reference.value)})" if reference else ""
        texts.append(f"{name} {format_amount(value)}{suffix}")
    source = f"On {format_count(period.label_count, 'labeled row')}"
    return (
        f"{source if scores else 'Estimated without labels'}: {', '.join(texts)}."
        if texts
        else None
    )
