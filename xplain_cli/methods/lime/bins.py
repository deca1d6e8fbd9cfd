"""Discretize one column into LIME's bins, and format their conditions."""

import math
from dataclasses import dataclass

import numpy as np

from xplain_cli.data.columns import SECONDS_PER_DAY, Column, Floats
from xplain_cli.stats.weights import compute_quantiles, select_finite

_QUARTILES = (0.25, 0.5, 0.75)


@dataclass(frozen=True)
class ColumnBins:
    """The bins of one column: intervals between `edges`, or its distinct values."""

    column: Column
    edges: Floats | None = None
    """Inclusive upper edges. None if each distinct value is a bin."""
    bounds: Floats | None = None
    """The minimum, the unrounded edges, and the maximum."""
    step: float = 0.0
    """The resolution of the values: 1 for integers, a day or a second for dates, otherwise 0."""
    has_lime_edges: bool = False
    """Whether the edges equal the lime package's quartiles."""

    def compute_keys(self, values: Floats) -> Floats:
        """Map `values` to keys that are equal within a bin. Missing sorts last."""
        keys = values if self.edges is None else np.searchsorted(self.edges, values)
        return np.where(np.isnan(values), np.finfo(float).max, keys)

    def format_condition(self, value: float) -> str:
        """Describe the bin that contains `value`, in the column's original units."""
        name = self.column.name
        if math.isnan(value):
            return f"{name} is missing"
        if self.edges is None:
            return f"{name} = {self._format_value(value)}"
        index = int(np.searchsorted(self.edges, value))
        if index == len(self.edges):
            return f"{name} > {self._format_value(self.edges[-1])}"
        lower = f"{self._format_value(self.edges[index - 1])} < " if index else ""
        return f"{lower}{name} ≤ {self._format_value(self.edges[index])}"

    def _format_value(self, value: float) -> str:
        return self.column.format_value(value, digits=15)


def find_bins(column: Column, background: Floats, weights: Floats | None) -> ColumnBins:
    """Split a numeric column at its quartiles; give any other one bin per distinct value."""
    if column.is_discrete:
        return ColumnBins(column)
    finite_values, finite_weights = select_finite(background, weights)
    values = np.sort(finite_values)
    if np.count_nonzero(np.diff(values)) < 2:
        return ColumnBins(column)
    # Unweighted quartiles are interpolated, as in the lime package.
    quantiles = np.unique(compute_quantiles(finite_values, _QUARTILES, finite_weights, "linear"))
    # If all three quartiles are equal, smaller values would share the dominant value's bin.
    has_dominant_value = len(quantiles) == 1 and values[0] < quantiles[0]
    if has_dominant_value:
        quantiles = np.array([values[np.searchsorted(values, quantiles[0]) - 1], quantiles[0]])
    step = _infer_step(column, values)
    if step:
        edges = np.floor(quantiles / step) * step
    else:
        edges = np.array([_round_edge(quantile, values) for quantile in quantiles])
    return ColumnBins(
        column,
        edges,
        np.r_[values[0], quantiles, values[-1]],
        step,
        weights is None and not has_dominant_value,
    )


def _infer_step(column: Column, values: Floats) -> float:
    if column.kind == "date":
        return next((step for step in (SECONDS_PER_DAY, 1.0) if not (values % step).any()), 0.0)
    return float(column.is_integer)


def _round_edge(quantile: float, values: Floats) -> float:
    """Round `quantile` to the fewest digits that keep all sorted `values` on their side."""
    roundings = np.array([*(float(f"{quantile:.{digits}g}") for digits in range(4, 16)), quantile])
    counts_below = np.searchsorted(values, roundings, side="right")
    return float(roundings[np.argmax(counts_below == counts_below[-1])])
