"""Result types of the `evaluate` command."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct, field

from xplain_cli.data.columns import Label
from xplain_cli.metrics.calibration import Calibration
from xplain_cli.results.conditions import Clause
from xplain_cli.results.estimate import Estimate
from xplain_cli.results.result import Result
from xplain_cli.results.segments import Segment


class ErrorSlice(Struct, kw_only=True):
    """A conjunction of conditions where the loss is high."""

    features: list[str]
    text: str
    row_count: int
    loss_ratio: Estimate
    """`loss` over `reference_loss`."""
    loss: float
    """The mean loss of the slice's confirmation rows, which the search did not see."""
    reference_loss: float
    """The mean loss of all confirmation rows, or the baseline's on those of the slice."""
    confirmation_row_count: int
    conditions: list[Clause]


class Loss(Struct, kw_only=True):
    """The per-row loss that `slices` and `loss_attribution` refer to."""

    name: str
    mean: Estimate
    constant_mean: float | None = None
    """The mean loss of always predicting the background's mean prediction."""


class ClassScores(Struct, kw_only=True):
    """One class's row of the confusion matrix."""

    class_: Label = field(name="class")
    row_count: int
    decisions: list[float]
    """The rows, or their total weight, by decision, in the order of `confusion`."""
    precision: Estimate | None
    """Null if no row got this decision."""
    recall: Estimate | None
    """Null if no row has this label."""


class ThresholdCounts(Struct, kw_only=True):
    """The rows, or their total weight, if a score of at least `threshold` is positive."""

    threshold: float
    true_positives: float
    false_positives: float
    false_negatives: float
    true_negatives: float


class ResidualBin(Struct, kw_only=True):
    row_count: int
    mean_prediction: float
    mean: Estimate
    quantiles: dict[str, float]


class Residuals(Struct, kw_only=True):
    """Label minus prediction, for one output."""

    class_: Label | None = field(default=None, name="class")
    mean: Estimate
    quantiles: dict[str, float]
    """By level, from 0.05 to 0.95."""
    fraction_below: Estimate
    """The fraction of the labels that are at most their prediction."""
    quantile_level: float | None
    """For a quantile model, the expected `fraction_below`."""
    bins: list[ResidualBin]
    """Of about equal weight, by ascending prediction."""


class EvaluationSegment(Segment, kw_only=True):
    is_small: bool
    """Whether it has under 30 rows, or under 30 of the rarer class, so that intervals are rough."""
    metrics: dict[str, Estimate]
    """Without those that are undefined in this segment."""
    differences: dict[str, Estimate]
    calibration_error: Estimate | None


class MetricRecord(Struct, kw_only=True):
    """One row of the default table of `to_frame`."""

    metric: str
    value: float
    low: float
    high: float
    difference: Estimate | None


class EvaluateResult(Result, kw_only=True):
    command: str = "evaluate"
    row_count: int
    """The rows with a label and a positive weight."""
    metrics: dict[str, Estimate]
    baseline_metrics: dict[str, Estimate] = field(default_factory=dict)
    differences: dict[str, Estimate] = field(default_factory=dict)
    """This model's metric minus the baseline's, on the same rows."""
    calibration: Calibration | None = None
    confusion: list[ClassScores] = field(default_factory=list)
    thresholds: list[ThresholdCounts] = field(default_factory=list)
    residuals: list[Residuals] = field(default_factory=list)
    loss: Loss | None = None
    loss_attribution: dict[str, float] = field(default_factory=dict)
    """SAGE values, largest first. They sum to `loss.constant_mean` minus `loss.mean`."""
    loss_attribution_intervals: dict[str, Estimate] = field(default_factory=dict)
    slice_reference: Literal["all_rows", "baseline"] | None = None
    """What the slices are compared with. Null if there was no search."""
    slice_loss: str | None = None
    """The name of the slices' loss. It differs from `loss.name` if the baseline needs another."""
    slices: list[ErrorSlice] = field(default_factory=list)
    """By descending `loss_ratio`."""
    by: str | None = None
    segments: list[EvaluationSegment] = field(default_factory=list)

    def get_main_records(self) -> Sequence[Any]:
        return [
            MetricRecord(
                metric=name,
                value=estimate.value,
                low=estimate.low,
                high=estimate.high,
                difference=self.differences.get(name),
            )
            for name, estimate in self.metrics.items()
        ]

    def count_input_rows(self) -> int:
        return self.row_count
