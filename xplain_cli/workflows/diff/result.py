"""The result of `diff`."""

from typing import ClassVar, Literal

from msgspec import Struct, field

from xplain_cli.data.columns import Label
from xplain_cli.data.dataset import RowId
from xplain_cli.results.result import Result
from xplain_cli.workflows.drift.causes import ChangeKind


class ShareChange(Struct, kw_only=True):
    """One feature's share, rank and mean SHAP value in each operand."""

    feature: str
    old_share: float
    """The fraction of the mean absolute SHAP values, or 0 where the model lacks the column."""
    new_share: float
    old_rank: int | None
    """Null where the model lacks the column, or where it was not measured on that side."""
    new_rank: int | None
    old_mean: float | None
    """The mean SHAP value, with its sign. Null where several classes are compared."""
    new_mean: float | None

    @property
    def shift(self) -> float:
        return self.new_share - self.old_share


class DataChange(Struct):
    """A significant change in the values of one column, as `monitor` describes it."""

    feature: str
    kind: ChangeKind
    text: str
    psi: float
    p_value: float


class FlipCount(Struct):
    """The number of paired rows whose decision changed from `old` to `new`."""

    old: Label
    new: Label
    rows: int


class DecisionShare(Struct):
    """The weighted fraction of each operand's rows that have `decision`."""

    decision: Label
    old: float
    new: float


class PredictionDistribution(Struct):
    """The distribution of one operand's predictions, in the result's unit."""

    mean: float
    deciles: list[float]
    """Eleven values, from the minimum to the maximum."""


class AttributionChange(Struct):
    """One feature's SHAP value for one row in each operand."""

    feature: str
    old: float
    new: float


class PredictionChange(Struct, kw_only=True):
    """The prediction and the decision of one paired input in each operand."""

    id: RowId
    class_: Label | None = field(name="class")
    old_prediction: float
    new_prediction: float
    old_decision: Label | list[float]
    new_decision: Label | list[float]


class ChangedRow(PredictionChange, kw_only=True):
    """One of the paired rows whose prediction changed most."""

    causes: list[AttributionChange]
    """The columns whose SHAP values changed most in the direction of the prediction's change."""
    base_shift: float
    """The change of the base value, which all rows share and no column accounts for."""

    @property
    def main_cause(self) -> tuple[str, float]:
        """The name and the size of the largest contribution to the change."""
        contributions = [(cause.feature, cause.new - cause.old) for cause in self.causes]
        difference = self.new_prediction - self.old_prediction
        return max(
            [*contributions, ("the base value", self.base_shift)],
            key=lambda contribution: contribution[1] * difference,
        )


class DiffResult(Result, kw_only=True):
    main_table: ClassVar[str] = "changes"

    command: str = "diff"
    old_rows: int
    new_rows: int
    paired_by: Literal["id", "position"] | None
    """Null where rows cannot be paired, and only distributions are compared."""
    paired_rows: int
    same_reference: bool
    flip_rate: float | None
    flips: list[FlipCount]
    decisions: list[DecisionShare]
    old_predictions: PredictionDistribution | None
    new_predictions: PredictionDistribution | None
    changes: list[ShareChange]
    """Largest shift of share first."""
    column_changes: list[DataChange] | None = None
    """Null if a saved result has no `column_profiles`."""
    added: list[str]
    dropped: list[str]
    movers: list[ChangedRow]

    def get_shares(self, change: ShareChange) -> tuple[float | None, float | None]:
        """Return the old and the new share, with None where the feature was not measured."""
        has_old = change.old_rank is not None or change.feature in self.added
        has_new = change.new_rank is not None or change.feature in self.dropped
        return change.old_share if has_old else None, change.new_share if has_new else None

    def format_shift(self, change: ShareChange) -> str:
        """Format the change of a share in percentage points."""
        is_measured = None not in self.get_shares(change)
        return f"{100 * change.shift:+z.1f} points" if is_measured else "not measured"
