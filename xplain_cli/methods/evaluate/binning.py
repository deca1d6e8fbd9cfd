"""Columns as bin indices, on which the slice search builds histograms."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from xplain_cli.data.columns import Bools, Column, Floats, Ints
from xplain_cli.results.conditions import Condition, find_shortest_decimal

_MAX_NUMBER_BINS = 50
_MAX_CATEGORY_BINS = 250
_COARSE_BIN_COUNT = 10
_MAX_COARSE_CATEGORIES = 30


@dataclass(frozen=True)
class BinnedColumn:
    """A column's rows in fine bins. The last bin holds the missing values."""

    codes: Ints
    """The bin of each row."""
    bin_count: int
    thresholds: Floats
    """The bounds of the intervals of encoded values. Each belongs to the interval below it."""
    interval_bins: Ints
    """The bin of each interval."""
    is_ordered: bool
    """If false, bin 0 pools the rare categories, and the others hold one each."""

    @cached_property
    def coarse_bins(self) -> Ints:
        """The coarse bin of each fine one: its decile, or its own if it is a frequent category."""
        counts = np.bincount(self.codes, minlength=self.bin_count)[:-1]
        if not self.is_ordered:
            bins = np.arange(len(counts))
            bins[bins > _MAX_COARSE_CATEGORIES] = 0
        elif len(counts) <= _COARSE_BIN_COUNT + 2:
            bins = np.arange(len(counts))
        else:
            midpoints = (np.cumsum(counts) - counts / 2) / (counts.sum() + 1)
            _, bins = np.unique((midpoints * _COARSE_BIN_COUNT).astype(int), return_inverse=True)
        return np.append(bins, bins.max() + 1)

    @cached_property
    def coarse_codes(self) -> Ints:
        return self.coarse_bins.astype(np.int16)[self.codes]

    @cached_property
    def coarse_conditions(self) -> Floats:
        """Conditions × coarse bins, 1 where a bin passes: each range or category, and missing."""
        bins = np.arange(self.coarse_bins[-1] + 1)
        if not self.is_ordered:
            return np.eye(len(bins))[1:]
        starts, stops = np.triu_indices(len(bins), 1)
        ranges = (starts[:, None] <= bins) & (bins < stops[:, None])
        return 1.0 * np.vstack([ranges, bins == bins[-1]])

    def make_condition(self, column_index: int, passing_bins: Bools) -> Condition:
        """Convert a mask over the fine bins to a condition on encoded values."""
        passing_mask = passing_bins[self.interval_bins]
        return Condition(column_index, passing_mask, bool(passing_bins[-1]), self.thresholds)


def bin_column(column: Column, values: Floats, min_category_size: int) -> BinnedColumn:
    """Cut numbers and dates near 50 quantiles, and give each frequent category a bin."""
    is_missing = np.isnan(values)
    if column.kind == "category":
        intervals = np.where(is_missing, 0, values).astype(np.intp)
        counts = np.bincount(intervals[~is_missing], minlength=max(len(column.categories), 1))
        frequent = np.argsort(-counts, kind="stable")[:_MAX_CATEGORY_BINS]
        frequent = frequent[counts[frequent] >= min_category_size]
        interval_bins = np.zeros(len(counts), np.intp)
        interval_bins[frequent] = np.arange(1, len(frequent) + 1)
        thresholds = np.arange(len(counts) - 1) + 0.5
    else:
        thresholds = _select_thresholds(np.sort(values[np.isfinite(values)]), column)
        intervals, interval_bins = thresholds.searchsorted(values), np.arange(len(thresholds) + 1)
    missing_bin = int(interval_bins.max()) + 1
    codes = np.where(is_missing, missing_bin, interval_bins[intervals]).astype(np.uint8)
    return BinnedColumn(
        codes, missing_bin + 1, thresholds, interval_bins, is_ordered=column.kind != "category"
    )


def _select_thresholds(sorted_values: Floats, column: Column) -> Floats:
    """Return every distinct value but the largest, or the roundest number near each quantile."""
    distinct_values = sorted_values[:-1][np.diff(sorted_values) > 0]
    if len(distinct_values) < _MAX_NUMBER_BINS:
        return distinct_values
    levels = (np.arange(_MAX_NUMBER_BINS) + 0.5) / _MAX_NUMBER_BINS
    bounds = sorted_values[(levels * len(sorted_values)).astype(np.intp)].tolist()
    thresholds = np.unique(
        [
            low if low == high or column.kind == "date" else find_shortest_decimal(low, high)
            for low, high in pairwise(bounds)
        ]
    )
    return thresholds[thresholds < sorted_values[-1]]
