"""The weighted empirical distribution of one column."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from xplain_cli.data.columns import Floats
from xplain_cli.stats.weights import compute_effective_size, compute_mean

_LEVEL_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Distribution:
    """The distinct encoded values of a column, and their frequencies."""

    values: Floats
    """In ascending order, without NaN."""
    fractions: Floats
    """The frequency of each of `values` among the rows that have a value."""
    size: float
    """The effective number of rows, including those without a value."""
    missing_rate: float
    singleton_fraction: float = 0.0
    """The total of `fractions` over the values that occur once. It is the Good-Turing estimate of
    the probability that a further row has a new value."""
    resolution: float = 0.0
    """For a compressed distribution, the maximum error of a fraction or a cumulative fraction."""

    @classmethod
    def from_values(cls, values: Floats, weights: Floats | None = None) -> Distribution:
        """Count the vector `values`. Every one of `weights` must be positive."""
        values = np.ascontiguousarray(values)
        is_missing = np.isnan(values)
        present = values[~is_missing]
        distinct, counts = np.unique(present, return_counts=True)
        totals: Any = counts
        if weights is not None:
            totals = np.bincount(np.searchsorted(distinct, present), weights[~is_missing])
        fractions = totals / (totals.sum() or 1)
        return cls(
            distinct,
            fractions,
            compute_effective_size(len(values), weights),
            float(compute_mean(is_missing.astype(float), weights)),
            float(fractions[counts == 1].sum()),
        )

    @property
    def present_size(self) -> float:
        """The effective number of rows that have a value."""
        return self.size * (1 - self.missing_rate)

    @cached_property
    def _cumulative(self) -> Floats:
        return np.concatenate([[0.0], np.cumsum(self.fractions)])

    def compute_cdf(self, points: ArrayLike, side: Literal["left", "right"] = "right") -> Any:
        """Return the fraction of values at or below `points`; with `left`, strictly below."""
        return self._cumulative[np.searchsorted(self.values, points, side)]

    def compute_fractions(self, points: ArrayLike) -> Any:
        """Return the fraction of values that equal each of `points`."""
        return self.compute_cdf(points) - self.compute_cdf(points, "left")

    def compute_quantiles(self, levels: ArrayLike) -> Any:
        """Invert the CDF at `levels`. There must be at least one value."""
        indices = np.searchsorted(self._cumulative[1:], np.subtract(levels, _LEVEL_TOLERANCE))
        return self.values[np.minimum(indices, len(self.values) - 1)]
