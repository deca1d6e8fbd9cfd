"""Result types of tabular `lime`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

from msgspec import Struct

from xplain_cli.data.columns import Floats, Label
from xplain_cli.data.dataset import RowId
from xplain_cli.results.result import Result, Row, sort_weights, stack_attributions

MIN_R2 = 0.2
"""A local model with a lower weighted R² is reported as a poor fit."""


class LimeRow(Row, kw_only=True, gc=False):
    prediction: float
    local_prediction: float
    """The intercept plus the weights."""
    intercept: float
    r2: float
    reaches_decision: bool | None
    """Whether the local model decides as the model does. Null for a regressor."""
    trusted: bool
    """Whether `r2` is at least 0.2 and `reaches_decision` is not false."""
    weights: dict[str, float]
    """Largest first."""
    errors: dict[str, float]
    """Each weight's standard error."""
    conditions: dict[str, str]

    def restore_order(self) -> None:
        self.weights = sort_weights(self.weights)
        self.errors = {name: self.errors[name] for name in self.weights if name in self.errors}
        self.conditions = {name: self.conditions[name] for name in self.weights}


class LimeSummary(Struct, omit_defaults=True):
    mean_abs: dict[str, float]
    """Largest first; a weight that a row leaves out counts as 0. The mean of `by_class`."""
    median_r2: float
    poor_fits: int
    missed_decisions: int | None
    untrusted: int
    by_class: dict[str, dict[str, float]] | None = None


class PlottedRow(Struct):
    """A row that has a figure, with its prediction for each of `outputs`."""

    id: RowId
    predictions: list[float]


class LimeResult(Result, kw_only=True):
    command: str = "lime"
    engine: Literal["auto", "lime"]
    samples: int
    background_rows: int
    groups: dict[str, list[str]]
    """The columns of each feature that has several."""
    outputs: list[Label | None]
    pictured: list[PlottedRow]
    summary: LimeSummary
    rows: Sequence[LimeRow]

    @cached_property
    def values(self) -> Floats:
        """The weights: rows × features, × classes if each row has several. Omitted ones are 0."""
        return stack_attributions(self.rows, "weights", self.features)
