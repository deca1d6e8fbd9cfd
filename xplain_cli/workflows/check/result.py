"""The result of `check`."""

from typing import ClassVar, Literal

from msgspec import Struct

from xplain_cli.data.dataset import RowId
from xplain_cli.methods.evaluate.result import ErrorSlice
from xplain_cli.results.estimate import Estimate
from xplain_cli.results.result import Result

MAX_EXAMPLES = 5


class CheckOutcome(Struct, kw_only=True):
    """The outcome of one rule."""

    name: str
    """The rule's name, followed by a colon and the column if the rule names one."""
    passed: bool
    value: float
    limit: float
    unit: Literal["share", "rank", "r2", "prediction", "ratio", "score"] = "share"
    """The unit of `value` and `limit`."""
    must_be: Literal["at most", "at least", "over"] = "at most"
    feature: str | None = None
    """The column that the value belongs to."""
    text: str
    examples: list[RowId]
    """The ids of the rows that contribute most to the value."""
    interval: Estimate | None = None
    """`value` with its 95% interval, if it is an estimate. The limit applies to `value`."""
    features: list[str] = []
    """The model's columns that contribute most to the value."""
    excluded_groups: list[str] = []
    """The groups that have too few rows for a rate, and are left out of it."""
    slices: list[ErrorSlice] = []
    """The error slices behind the value, worst first."""


class CheckResult(Result, kw_only=True):
    main_table: ClassVar[str] = "checks"

    command: str = "check"
    passed: bool
    row_count: int
    checks: list[CheckOutcome]
