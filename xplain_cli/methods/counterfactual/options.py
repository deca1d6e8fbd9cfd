"""Options of the counterfactual command."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from xplain_cli.options import SeedOptions, define_option


@dataclass(frozen=True, kw_only=True)
class CounterfactualOptions(SeedOptions):
    desired: str | None = define_option(
        None,
        "The class to reach, or a range of predictions with either end optional. Default: a "
        "classifier's next most likely class; normal for an anomaly detector. For a multi-label "
        "classifier: the label to have assigned or, with --class, 1 or 0 for that label.",
        "LABEL|LOW:HIGH",
    )
    class_: str | None = define_option(
        None,
        "Class or output that a range applies to and whose prediction is reported. Default: the "
        "class to reach; for a range, the second class of a binary model.",
        "LABEL",
    )
    objective: Literal["robust", "nearest"] = define_option(
        "robust",
        "robust prefers round, plausible values that hold when pushed further. nearest minimizes "
        "0.25 for each changed column plus the distance.",
    )
    count: int = define_option(
        1, "Counterfactuals per row, with distinct column sets.", "N", min=1, max=20
    )
    immutable: Sequence[str] = define_option((), "Columns that may not change.", "A,B")
    only_up: Sequence[str] = define_option((), "Columns that may only increase.", "A,B")
    only_down: Sequence[str] = define_option((), "Columns that may only decrease.", "A,B")
    range: Sequence[str] = define_option(
        (), "Range of a column in every counterfactual. Repeatable.", "A=LOW:HIGH"
    )
    step: Sequence[str] = define_option(
        (), "Change a column only by multiples of N (days, for a date). Repeatable.", "A=N"
    )
    max_changes: int | None = define_option(
        None,
        "Maximum number of changed columns. A group counts once.",
        "N",
        min=1,
        max=100_000,
    )
    margin: float = define_option(
        0.0,
        "Minimum distance from the threshold, the runner-up's score or the range's bounds.",
        "AMOUNT",
        min=0,
    )
