"""Result types of the `importance` command."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from msgspec import UNSET, Struct, UnsetType, field

from xplain_cli.data.columns import Label
from xplain_cli.results.result import Result
from xplain_cli.results.segments import Segment
from xplain_cli.stats.association import CorrelatedPair

PREDICTION_CHANGE = "prediction_change"
"""The metric where there is no target: the mean absolute change in the prediction."""
LINEAR_TERM_STD = "std_of_linear_term"


class Importance(Struct, kw_only=True):
    feature: str
    class_: Label | None = field(default=None, name="class")
    """Null where the entry covers several classes."""
    mean: float
    std: float | None
    """Over the repeats of a permutation, or over the rows' |SHAP| values."""
    signed_mean: float | UnsetType = UNSET
    """With --method shap, the mean SHAP value. An entry that covers several classes has none."""


class ImportanceSegment(Segment, kw_only=True):
    baseline: float | None = None
    importances: list[Importance] = field(default_factory=list)
    """Empty if the metric is undefined on the segment's rows."""
    by_class: list[Importance] = field(default_factory=list)


class ImportanceResult(Result, kw_only=True):
    main_table: ClassVar[str] = "importances"

    command: str = "importance"
    method: Literal["permutation", "shap", "native"]
    metric: str
    baseline: float | None = None
    """The metric's value without any permutation."""
    repeats: int | None = None
    row_count: int | None = None
    reference: Literal["tree_covers", "background"] | None = None
    """The baseline distribution of the SHAP values."""
    importances: list[Importance]
    """Largest first, without `unmeasured_features`."""
    by_class: list[Importance]
    """With several classes or outputs: grouped by class, largest first within each."""
    correlated: Sequence[CorrelatedPair] = []
    by: str | None = None
    """The columns of --by."""
    segments: list[ImportanceSegment] = field(default_factory=list)

    @property
    def has_repeats(self) -> bool:
        """Whether each `std` is over several repeats of a permutation."""
        return self.method == "permutation" and (self.repeats or 0) > 1
