"""The options of `monitor`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from xplain_cli.exceptions import OptionError
from xplain_cli.options import MethodOptions, define_option
from xplain_cli.workflows.drift.options import DEFAULT_FALSE_ALARM_RATE

MAX_FALSE_ALARM_RATE = 0.5
_MAX_LABEL_LENGTH = 100


@dataclass(frozen=True, kw_only=True)
class MonitorOptions(MethodOptions):
    history: Path | None = define_option(
        None, "The directory that keeps every period. Default: nothing is kept.", "DIR"
    )
    period: str | None = define_option(
        None, "The name of DATA's period. Default: today's date.", "LABEL"
    )
    time: str | None = define_option(
        None, "Split DATA into periods by this column of dates or numbers.", "COLUMN"
    )
    every: Literal["day", "week", "month"] | None = define_option(
        None, "The length of a period, if --time holds dates. Default: day."
    )
    ignore: Sequence[str] = define_option(
        (), "Columns that are expected to drift. They are measured, but never alert.", "A,B"
    )
    false_alarm_rate: float = define_option(
        DEFAULT_FALSE_ALARM_RATE,
        "The maximum probability that a period without drift alerts.",
        "P",
        min=0,
        max=MAX_FALSE_ALARM_RATE,
    )
    min_impact: float = define_option(
        0.05,
        "The smallest mean change of a prediction that alerts, in standard deviations of the "
        "reference's predictions.",
        "X",
        min=0,
    )
    min_rows: int = define_option(
        20, "A period with fewer rows alerts.", "N", min=0, max=1_000_000_000
    )
    shap_rows: int | None = define_option(
        None,
        "How many rows of each period are explained, or 0 for none. Default: 200 to 5,000, "
        "depending on the model's cost.",
        "N",
        min=0,
        max=10_000_000,
    )
    junit: Path | None = define_option(None, "Also write the JUnit XML to this file.", "FILE")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.period is not None and self.time is not None:
            raise OptionError("--period and --time both name the periods. Give only one of them.")
        if self.every is not None and self.time is None:
            raise OptionError("--every needs --time COLUMN.")
        label = self.period
        if label is not None and not (
            label.strip() and label.isprintable() and len(label) <= _MAX_LABEL_LENGTH
        ):
            raise OptionError(
                f"--period must have 1 to {_MAX_LABEL_LENGTH} printable characters; "
                f"got {label[:_MAX_LABEL_LENGTH]!r}."
            )
