"""The measures of one period. They are the history's format, so a new field needs a default."""

from datetime import datetime
from typing import Any

from msgspec import Struct, field

from xplain_cli.data.columns import Label
from xplain_cli.results.estimate import Estimate
from xplain_cli.results.result import Explains
from xplain_cli.workflows.drift.causes import ChangeKind

ROUNDING_TOLERANCE = 1e-6
"""The relative difference that rounding can cause between two predictions for one row."""


class ColumnChange(Struct, kw_only=True, gc=False):
    """How a column differs from the reference, and what that does to the predictions."""

    kind: ChangeKind
    text: str
    mean_abs_effect: float
    """The mean absolute change of a prediction when the reference's distribution is restored."""
    mean_effect: float
    """The part of the change in the mean prediction that this undoes. With several outputs, it
    refers to the one whose mean changed most."""
    impact: float
    """`mean_abs_effect`, in standard deviations of the reference's predictions."""


class ColumnMeasures(Struct, kw_only=True, gc=False):
    """One column in one period. Rates are weighted fractions of the period's rows."""

    feature: str
    missing_rate: float
    unseen_rate: float | None
    """Null unless the column holds categories."""
    out_of_range_rate: float | None
    """Null if the column holds categories."""
    psi: float
    psi_bin_count: int
    p_value: float
    """For a change of any kind. It does not yet allow for the number of columns."""
    mean_shap: float | None
    """Null with several outputs, or without SHAP values. The reference's is 0."""
    mean_abs_shap: float | None
    change: ColumnChange | None
    """Null if the column does not differ significantly."""
    reference_missing_rate: float
    reference_mean_abs_shap: float | None
    reference_shap_std: float | None


class OutputMeasures(Struct, kw_only=True):
    """The distribution of the predictions of one class or output."""

    class_: Label | None = field(name="class")
    mean: float
    std: float
    deciles: list[float]
    """Nine values, from 10% to 90%. Empty if the period has too few rows for an aggregate."""
    reference_mean: float
    reference_std: float

    @property
    def shift(self) -> float:
        return self.mean - self.reference_mean


class DecisionRate(Struct):
    """The weighted fraction of the rows that get `decision`."""

    decision: Label
    rate: float
    reference_rate: float


class PeriodRun(Struct, kw_only=True):
    """What a period was measured with. It determines which periods are comparable."""

    recorded_at: datetime
    version: str
    sha256: dict[str, str]
    options: dict[str, Any]
    """Only those that change the meaning of a measure."""
    model_checksum: list[float]
    """Weighted sums of the predictions for fixed reference rows, which identify a model by its
    behavior. A model in memory has no file to hash."""


class Period(Struct, kw_only=True):
    """The aggregates of one period's rows."""

    period: str
    row_count: int
    effective_size: float
    """Equal to `row_count` without weights."""
    reference_size: float
    explains: Explains
    """The unit of `predictions`."""
    predictions: list[OutputMeasures]
    decisions: list[DecisionRate]
    columns: list[ColumnMeasures]
    shap_unit: str | None
    shap_size: float
    """The effective number of explained rows."""
    label_count: int
    metrics: dict[str, Estimate]
    """Measured on the labeled rows."""
    estimated_metrics: dict[str, float]
    """For a period without labels: estimates from probabilities calibrated on the reference."""
    reference_metrics: dict[str, Estimate]
    tested_metric: str | None
    """The one of `metrics` that can alert. Null if there are too few labels of a class."""
    run: PeriodRun

    @property
    def main_output(self) -> OutputMeasures:
        """The output whose mean changed most."""
        return max(self.predictions, key=lambda output: abs(output.shift))
