"""The schema of counterfactual.json."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, field

from xplain_cli.data.columns import Label, Value
from xplain_cli.results.result import Result, Row

type Status = Literal["found", "not_found", "already"]


class Change(Struct, omit_defaults=True, gc=False):
    from_: Value = field(name="from")
    to: Value
    required: bool = False
    """The original value violates --range, so it must change regardless of the prediction."""
    valid_range: tuple[Value, Value] | None = None
    """For a number or date: the lowest and highest values around `to` that also reach the goal."""


class Counterfactual(Struct, gc=False):
    changes: dict[str, Change]
    prediction: float
    decision: Label | list[float]
    distance: float
    """The sum of numeric changes as fractions of their ranges, plus 1 for each other change."""
    robust: bool
    """Whether the goal still holds when the numeric changes are extended by 10%."""
    typicality: float
    """The fraction of background rows that lie at least as far from their nearest neighbor."""
    breaks: list[str]
    """Orders such as `Amount ≤ Price` that hold in the background and are violated here."""
    text: str
    optimal: bool = False
    """Whether it is proved that no counterfactual costs less under --objective nearest."""


class CounterfactualRow(Row, kw_only=True, gc=False):
    prediction: float
    desired: str
    status: Status
    typicality: float | None
    """The typicality of the original row, if it has counterfactuals."""
    counterfactuals: list[Counterfactual]
    """Best first."""
    infeasible: bool = False
    """With `not_found`: whether it is proved that none exists within the constraints."""


class ColumnChanges(Struct):
    """The number of rows whose best counterfactual changes a column."""

    feature: str
    raised: int
    lowered: int
    replaced: int
    """Changed to another category, or from missing to a value."""


class BestAnswers(Struct):
    """Means over each solved row's best counterfactual, weighted by --weight."""

    changes: float
    distance: float
    robust: float
    typicality: float
    original_typicality: float


class CounterfactualSummary(Struct):
    found: int
    not_found: int
    already: int
    best: BestAnswers | None
    changed: list[ColumnChanges]
    """Most often changed first."""
    infeasible: int = 0
    """How many of the `not_found` rows are proved to have no counterfactual."""
    optimal: int = 0
    """How many of the `found` rows have a counterfactual that is proved the nearest."""


class CounterfactualResult(Result, kw_only=True):
    command: str = "counterfactual"
    goal: str
    objective: Literal["robust", "nearest"] = "robust"
    summary: CounterfactualSummary
    rows: Sequence[CounterfactualRow]
