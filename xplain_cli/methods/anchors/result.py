"""Result types of the `anchors` command."""

from collections.abc import Sequence
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from xplain_cli.data.columns import Label
from xplain_cli.results.estimate import Estimate
from xplain_cli.results.result import Result, Row


class AnchorCondition(Struct, frozen=True):
    """A condition on one column: `low` < value ≤ `high`, or `categories`, or `missing`."""

    feature: str
    text: str
    low: Label | UnsetType = UNSET
    """Exclusive. A missing value satisfies neither bound."""
    high: Label | UnsetType = UNSET
    """Inclusive."""
    categories: list[Label] | UnsetType = UNSET
    missing: bool | UnsetType = UNSET
    """True if the value must be missing, and false if it may be anything else."""


class AnchorRow(Row, kw_only=True, gc=False):
    status: Literal["found", "not_found"]
    """`found` if `precision.low` reaches --min-precision. Otherwise the rule is the best tried."""
    text: str
    precision: Estimate
    """The share of rows that get this decision, once they are made to satisfy the rule."""
    coverage: float
    """The share of the background that satisfies the rule."""
    conditions: list[AnchorCondition]


class BatchRule(Struct, kw_only=True):
    """One of the few anchors that together cover most of the explained rows."""

    decision: Label
    text: str
    precision: Estimate
    coverage: float
    conditions: list[AnchorCondition]
    row_count: int
    """The explained rows with this decision that satisfy this rule and no earlier one."""
    cumulative_share: float
    """The share of the explained rows that this rule and the earlier ones cover."""


class AnchorsSummary(Struct):
    found: int
    not_found: int
    mean_coverage: float | None
    """Over the rows that have an anchor."""
    mean_conditions: float | None


class AnchorsResult(Result, kw_only=True):
    command: str = "anchors"
    min_precision: float
    summary: AnchorsSummary
    rules: list[BatchRule]
    rows: Sequence[AnchorRow]

    def count_input_rows(self) -> int:
        return self.summary.found + self.summary.not_found
