"""The terms that a statistical or additive model stores, in library-neutral form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import Struct, field

from xplain_cli.data.columns import Floats, Ints, Label


class Coefficient(Struct, kw_only=True):
    """A fitted coefficient as its library reports it. A penalized fit may have only `value`."""

    name: str
    """The column of the design matrix, such as `C(region)[T.north]:age`."""
    class_: Label | None = field(name="class")
    value: float
    is_intercept: bool
    standard_error: float | None = None
    low: float | None = None
    """With `high`, the 95% confidence interval."""
    high: float | None = None
    p_value: float | None = None

    @property
    def strength(self) -> float:
        """The magnitude in standard errors, or in its own unit if there is no standard error."""
        return abs(self.value) / (self.standard_error or 1.0)


@dataclass(frozen=True)
class FittedOffset:
    """An exposure or offset that the model was fitted with, and needs for each new row."""

    option: str
    """`exposure` or `offset`."""
    name: str | None
    """The name of the training column, if the model stores it."""
    training_values: Floats


@dataclass(frozen=True)
class BinAxis:
    """The bins of one input. Bin 0 holds missing values, and the last one unseen values."""

    input_index: int
    edges: Floats | None
    """For a number: the training minimum, each cut, and the maximum. A cut starts a bin."""
    categories: Sequence[Sequence[Label]] | None
    """For a category: those in each of the other bins."""


@dataclass(frozen=True)
class TermTable:
    """A term that looks up its score by the bins of a few inputs."""

    axes: Sequence[BinAxis]
    scores: Floats
    """One axis for each of `axes`, and a last one for the margins."""
    standard_deviations: Floats | None
    """Of `scores`, among the bagged models."""
    training_weights: Floats
    """The weight of the training rows in each cell."""


@dataclass(frozen=True)
class TermTables:
    """An estimator whose margins are `intercept` plus one score from each of `terms`."""

    terms: Sequence[TermTable]
    intercept: Floats
    compute_cell_indices: Callable[[Any], Ints]
    """Maps the estimator's inputs to rows × terms: flat indices into each term's cells."""
