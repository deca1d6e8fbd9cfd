"""The result of `diff` on images or text."""

from typing import ClassVar, Literal

from msgspec import Struct, field

from xplain_cli.results.result import Result
from xplain_cli.workflows.diff.result import (
    AttributionChange,
    DecisionShare,
    FlipCount,
    PredictionChange,
)


class AccuracyChange(Struct):
    """The weighted fraction of the labeled rows that each model decides correctly."""

    row_count: int
    old: float
    new: float


class ChangedInput(PredictionChange, kw_only=True):
    """One of the paired images or texts whose prediction changed most."""

    text: str | None = None
    effects: list[AttributionChange] = field(default_factory=list)
    """Each region's or word's effect in both operands; regions are in reading order."""
    causes: list[AttributionChange] = field(default_factory=list)
    """The `effects` that changed most in the direction of the prediction's change."""
    similarity: float | None = None
    """The correlation of the old and the new `effects`."""


class UnstructuredDiffResult(Result, kw_only=True):
    main_table: ClassVar[str] = "movers"

    command: str = "diff"
    input_kind: Literal["image", "text"]
    old_rows: int
    new_rows: int
    paired_by: Literal["id", "position"] | None
    """Null where rows cannot be paired, and only the decisions' shares are compared."""
    paired_rows: int
    flip_rate: float | None
    flips: list[FlipCount]
    decisions: list[DecisionShare]
    accuracy: AccuracyChange | None
    """Null without labels, or where an operand is a saved result."""
    effect_unit: str | None
    """The unit of the movers' `effects`, or null if they have none."""
    movers: list[ChangedInput]

    @property
    def method_name(self) -> str:
        return "unstructured_diff"
