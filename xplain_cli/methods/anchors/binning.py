"""Cutting each column into the bins from which conditions are formed."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from xplain_cli.data.columns import SECONDS_PER_DAY, Column, Floats, Ints
from xplain_cli.results.conditions import find_shortest_decimal

_QUANTILE_LEVELS = np.array([0.005, 0.015, *np.arange(1, 25) / 25, 0.985, 0.995])
_ROUNDING_TOLERANCE = 0.25
"""How far rounding may move a threshold, as a fraction of the rows up to the next one."""
_SPLIT_DEPTH = 2
_MIN_SPLIT_CHI_SQUARED = 15
_MAX_CATEGORIES_PER_CONDITION = 8


@dataclass(frozen=True, eq=False)
class ColumnBins:
    """The bins of a column, numbered by codes.

    The first `ordered_count` bins occur in the background, and a condition may span several. The
    next holds missing values, and any further ones hold categories that only DATA has.
    """

    column: Column
    ordered_count: int
    edges: Floats
    """The ascending upper bounds of numbers. For a discrete column, the value of every bin."""

    @property
    def count(self) -> int:
        return len(self.edges) if self.column.is_discrete else self.ordered_count + 1

    @property
    def max_width(self) -> int:
        """The most bins that one condition may span."""
        return _MAX_CATEGORIES_PER_CONDITION if self.column.is_discrete else self.ordered_count

    def encode_values(self, values: Floats) -> Ints:
        """Return the code of each of `values`."""
        if self.column.is_discrete:
            codes = pd.Index(self.edges).get_indexer(values)
        else:
            codes = self.edges.searchsorted(values)
        return np.where(np.isnan(values), self.ordered_count, codes)


def fit_bins(
    column: Column, sample_values: Floats, decisions: Ints, background: Floats, explained: Floats
) -> ColumnBins:
    """Fit bins to a sample of the background, whose rows have the `decisions`.

    `background` and `explained` are all values of the column, which only add categories.
    """
    if column.is_discrete:
        ordered = _order_categories(sample_values, decisions, background)
        unseen = np.setdiff1d(explained[~np.isnan(explained)], ordered)
        return ColumnBins(column, len(ordered), np.concatenate([ordered, [np.nan], unseen]))
    is_finite = np.isfinite(sample_values)
    order = np.argsort(sample_values[is_finite], kind="stable")
    values = sample_values[is_finite][order]
    thresholds = _find_thresholds(column, values, decisions[is_finite][order])
    if len(values) and (sample_values == -np.inf).any():
        thresholds = np.append(np.nextafter(values[0], -np.inf), thresholds)
    if len(values) and (sample_values == np.inf).any():
        thresholds = np.append(thresholds, values[-1])
    return ColumnBins(column, len(thresholds) + 1, thresholds)


def _order_categories(sample_values: Floats, decisions: Ints, background: Floats) -> Floats:
    """Sort by the first principal component of the decision rates, so that similar ones adjoin."""
    categories = np.unique(background[~np.isnan(background)])
    if len(categories) < 3:
        return categories
    is_present = ~np.isnan(sample_values)
    counts = np.zeros((len(categories), decisions.max() + 1))
    np.add.at(
        counts, (categories.searchsorted(sample_values[is_present]), decisions[is_present]), 1
    )
    totals = counts.sum(axis=1, keepdims=True)
    # The added count shrinks a rare category toward the overall rates.
    deviations = (counts - totals * np.bincount(decisions) / len(decisions)) / (totals + 1)
    component = np.linalg.svd(deviations * np.sqrt(totals), full_matrices=False)[2][0]
    return categories[np.argsort(deviations @ component, kind="stable")]


def _find_thresholds(column: Column, values: Floats, decisions: Ints) -> Floats:
    """Return round numbers near quantiles of the sorted `values`, and where decisions change."""
    boundaries = np.flatnonzero(np.diff(values)) + 1
    if len(boundaries) <= len(_QUANTILE_LEVELS):
        intervals = [(values[index - 1], values[index]) for index in boundaries]
    else:
        splits = _find_splits(values, decisions, _SPLIT_DEPTH)
        intervals = [(values[index - 1], values[index]) for index in splits]
        margins = _ROUNDING_TOLERANCE * np.gradient(_QUANTILE_LEVELS)
        levels = np.clip([_QUANTILE_LEVELS - margins, _QUANTILE_LEVELS + margins], 0, 1)
        for low, high in values[(levels.T * (len(values) - 1)).astype(np.intp)]:
            # A frequent value gets a bin of its own.
            start, stop = values.searchsorted(low), values.searchsorted(low, "right")
            ends = [index for index in (start, stop) if 0 < index < len(values)]
            intervals += [(low, high)] if low < high else [(values[i - 1], values[i]) for i in ends]
    thresholds = np.array([_round_threshold(column, *map(float, ends)) for ends in intervals])
    # Thresholds with no value between them would leave an empty bin.
    _, first_indices = np.unique(values.searchsorted(thresholds, "right"), return_index=True)
    return thresholds[first_indices]


def _round_threshold(column: Column, low: float, high: float) -> float:
    """Return a number in `[low, high)` that reads well: for a date, a midnight if there is one."""
    if column.kind != "date":
        return find_shortest_decimal(low, high)
    midnight = float(np.ceil(low / SECONDS_PER_DAY)) * SECONDS_PER_DAY
    return midnight if midnight < high else low


def _find_splits(values: Floats, decisions: Ints, depth: int) -> list[int]:
    """Return the indices at which a Gini tree of `depth` splits the sorted `values`."""
    boundaries = np.flatnonzero(np.diff(values)) + 1
    labels = np.unique(decisions)
    if not depth or not len(boundaries) or len(labels) < 2:
        return []
    row_count, gains, impurity = len(values), np.zeros(len(boundaries)), 0.0
    for label in labels:
        counts = np.cumsum(decisions == label)
        rate = counts[-1] / row_count
        gains += (counts[boundaries - 1] - rate * boundaries) ** 2
        impurity += rate * (1 - rate)
    gains *= row_count / (boundaries * (row_count - boundaries) * impurity)
    if gains.max() < _MIN_SPLIT_CHI_SQUARED:
        return []
    split = int(boundaries[gains.argmax()])
    below = _find_splits(values[:split], decisions[:split], depth - 1)
    above = _find_splits(values[split:], decisions[split:], depth - 1)
    return [split, *below, *(split + index for index in above)]
