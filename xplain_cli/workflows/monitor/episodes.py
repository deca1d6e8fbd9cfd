"""The history's alerts, merged into one entry for each drift."""

from dataclasses import dataclass, field

from xplain_cli.workflows.monitor.result import Alert, MonitorResult


@dataclass
class Episode:
    """The alerts on one subject that have the same onset."""

    onset_index: int
    """An index into the result's `periods`, like `alert_indices`."""
    alerts: list[Alert] = field(default_factory=list)
    alert_indices: list[int] = field(default_factory=list)

    @property
    def worst_alert(self) -> Alert:
        return max(self.alerts, key=lambda alert: alert.impact)


def list_episodes(result: MonitorResult) -> list[Episode]:
    """List the episodes, with the most recent and then the largest impact first."""
    indices = {period.period: index for index, period in enumerate(result.periods)}
    episodes: dict[tuple[str | None, str, str], Episode] = {}
    for index, period in enumerate(result.periods):
        for alert in period.alerts:
            key = (alert.feature, alert.subject, alert.since)
            episode = episodes.setdefault(key, Episode(indices[alert.since]))
            episode.alerts.append(alert)
            episode.alert_indices.append(index)
    return sorted(
        episodes.values(), key=lambda entry: (-entry.alert_indices[-1], -entry.alerts[-1].impact)
    )
