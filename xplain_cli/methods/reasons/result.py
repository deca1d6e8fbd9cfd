"""The result of the `reasons` command."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from xplain_cli.data.columns import Label, Value
from xplain_cli.results.result import Result, Row


class Reason(Struct, kw_only=True, gc=False):
    feature: str
    text: str
    code: str | None
    value: Value
    """The row's own value; for a group, its values as text."""
    effect: float
    """The contribution toward refusal, in the result's unit. Always positive."""
    near_tie: bool
    """Whether an adjacent feature in the ranking, listed or not, has nearly the same effect."""


class ReasonsRow(Row, kw_only=True, gc=False):
    prediction: float
    """In `prediction_unit`."""
    reasons: list[Reason]


class Frequency(Struct):
    feature: str
    rows: int
    """The number of rows that list the feature."""
    first: int
    """The number of rows that list it first."""
    share: float = 0.0
    """`rows` as a fraction of the refused rows, weighted by --weight."""
    first_share: float = 0.0


class ReasonsSummary(Struct, kw_only=True):
    rows_checked: int
    rows_refused: int
    rows_with_near_ties: int
    rows_without_reasons: int
    frequencies: list[Frequency]
    """In descending order of frequency."""


class ReasonsResult(Result, kw_only=True):
    command: str = "reasons"
    refused: Label
    """The refused class, or a regressor's refused range."""
    prediction_unit: str
    top: int
    method: str
    exact: bool
    reference: Literal["background", "tree_covers"] = "background"
    reference_group: Literal["all", "cutoff"]
    background_rows: int | None
    summary: ReasonsSummary
    rows: Sequence[ReasonsRow]
    """The refused rows only."""
