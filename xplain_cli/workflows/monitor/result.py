"""The result of `monitor`."""

from typing import ClassVar, Literal

from msgspec import Struct

from xplain_cli.results.result import Result
from xplain_cli.workflows.drift.causes import ChangeKind
from xplain_cli.workflows.monitor.measures import Period

type AlertKind = ChangeKind | Literal["predictions", "performance", "row_count"]
type SetupChange = Literal["model", "reference", "options"]


class Alert(Struct, kw_only=True):
    """A significant change in one period. The same fields describe one that does not alert."""

    kind: AlertKind
    feature: str | None
    """Null if the change is not that of one column."""
    period: str
    text: str
    impact: float
    """The effect on the predictions, in standard deviations. For `performance`, the fraction lost
    of the score's lead over chance. For `row_count`, 0."""
    p_value: float | None
    since: str
    """The first period of the unbroken series in which the change has been visible."""

    @property
    def subject(self) -> str:
        return self.kind.replace("_", " ") if self.feature is None else self.feature


class EvaluatedPeriod(Period, kw_only=True):
    """A period of the history, with the findings under the limits of this run."""

    alerts: list[Alert]
    """Largest impact first."""
    shifts: list[Alert]
    """The significant changes that do not alert: their impact is small, or they are exempt."""
    changed: list[SetupChange]
    """What differs from the previous period. Periods are not compared across such a change."""


class MonitorResult(Result, kw_only=True):
    main_table: ClassVar[str] = "alerts"

    command: str = "monitor"
    passed: bool
    """False if `current_alerts` has any."""
    latest_period: str
    alerts: list[Alert]
    """Those of the periods that this run measured and of the latest, largest impact first."""
    current_alerts: list[Alert]
    """Those of the latest period, and a `performance` alert on the newest labels if this run
    added them."""
    shifts: list[Alert]
    """The significant changes in the same periods as `alerts` that do not alert."""
    measured_periods: list[str]
    ignored: list[str]
    periods: list[EvaluatedPeriod]
    """The whole history, oldest first."""
