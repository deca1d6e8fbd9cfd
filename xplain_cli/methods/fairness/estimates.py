"""Rates and means by group, and 95% intervals for their range and their ratio.

The range of several groups is the largest difference of any pair, and the estimate exceeds it
when the groups are equal. Its lower bound is therefore simultaneous over all pairs (Tukey), which
makes it 0 in 95% of such samples. Its upper bound needs to hold only for the pair that is truly
furthest apart. A pair's bounds combine those of its two groups (MOVER; Donner and Zou, 2012).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtr, stdtrit

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.data.segments import Segmentation
from xplain_cli.results.estimate import Estimate
from xplain_cli.stats.intervals import Z_95, compute_wilson_interval


@dataclass(frozen=True)
class GroupEstimates:
    """A weighted rate or mean. Each array has shape (groups,), with NaN where it is undefined."""

    values: Floats
    row_counts: Ints
    effective_sizes: Floats
    standard_errors: Floats | None = None
    """None for rates, which have Wilson intervals."""

    def compute_bounds(self, critical_value: float = Z_95) -> tuple[Floats, Floats]:
        """Return the lower and upper bounds at the standard normal `critical_value`."""
        if self.standard_errors is None:
            # Wilson bounds depend only on the squared critical value over the sample size.
            sizes = self.effective_sizes * (Z_95 / critical_value) ** 2
            return compute_wilson_interval(self.values, sizes)
        degrees_of_freedom = np.maximum(self.effective_sizes - 1, 1)
        half_widths = stdtrit(degrees_of_freedom, ndtr(critical_value)) * self.standard_errors
        return self.values - half_widths, self.values + half_widths

    def to_estimates(self, low: float = -np.inf, high: float = np.inf) -> list[Estimate | None]:
        """Return each group's estimate, clipped to the quantity's limits `low` and `high`."""
        table = np.clip(np.column_stack([self.values, *self.compute_bounds()]), low, high)
        return [Estimate(*row.tolist()) if np.isfinite(row).all() else None for row in table]

    def select_groups(self, groups: Bools) -> GroupEstimates:
        """Return the estimates of the groups in the mask `groups`."""
        errors = None if self.standard_errors is None else self.standard_errors[groups]
        return GroupEstimates(
            self.values[groups], self.row_counts[groups], self.effective_sizes[groups], errors
        )

    def find_extreme_groups(self, groups: Bools) -> tuple[int, int]:
        """Return the distinct indices of the highest and the lowest value in the mask `groups`."""
        order = np.flatnonzero(groups)[np.argsort(self.values[groups], kind="stable")]
        return int(order[-1]), int(order[0])


def estimate_by_group(
    values: Floats | Bools,
    segmentation: Segmentation,
    weights: Floats | None,
    rows: Bools | slice = slice(None),
) -> GroupEstimates:
    """Estimate each group's rate of boolean `values`, or mean of numbers, over its `rows`."""
    codes, values = segmentation.codes[rows], values[rows]
    weights = np.ones(len(codes)) if weights is None else weights[rows] / weights.max()

    def sum_by_group(terms: Floats) -> Floats:
        return np.bincount(codes, terms, len(segmentation))

    row_counts, totals = np.bincount(codes, minlength=len(segmentation)), sum_by_group(weights)
    with np.errstate(divide="ignore", invalid="ignore"):
        means = sum_by_group(weights * values) / totals
        sizes = totals**2 / sum_by_group(weights**2)
        if values.dtype == bool:
            return GroupEstimates(means, row_counts, sizes)
        variances = sum_by_group((weights * (values - means[codes])) ** 2) / totals**2
        variances *= np.where(row_counts > 1, sizes / np.maximum(sizes - 1, 1e-9), np.nan)
    return GroupEstimates(means, row_counts, sizes, np.sqrt(variances))


def estimate_range(measures: Sequence[GroupEstimates]) -> Estimate:
    """Estimate the largest of the ranges of `measures`, each of which has two or more groups."""
    confidence = 0.95 ** (1 / len(measures))
    value = low = high = 0.0
    for measure in measures:
        critical_value = compute_tukey_critical_value(len(measure.values), confidence)
        value = max(value, float(np.ptp(measure.values)))
        low = max(low, float(_compute_difference_bounds(measure, critical_value).max()))
        high = max(high, float(-_compute_difference_bounds(measure, Z_95).min()))
    return Estimate(value, min(low, value), max(high, value))


def estimate_ratio(rates: GroupEstimates) -> Estimate | None:
    """Estimate the lowest of two or more `rates` over the highest. None if all of them are 0."""
    if not rates.values.any():
        return None
    value = float(rates.values.min() / rates.values.max())
    critical_value = compute_tukey_critical_value(len(rates.values), 0.95)
    low = float(_compute_ratio_bounds(rates, Z_95).min())
    high = 1 / max(float(_compute_ratio_bounds(rates, critical_value).max()), 1)
    return Estimate(value, min(low, value), max(high, value))


@cache
def compute_tukey_critical_value(group_count: int, confidence: float) -> float:
    """Return the quantile of the range of `group_count` standard normals, divided by √2.

    The density is integrated here because importing scipy.stats would take longer.
    """
    minimum, step = np.linspace(-8, 8, 321, retstep=True)
    ranges = np.linspace(0, 10, 501)
    density = np.exp(-(minimum**2) / 2) / np.sqrt(2 * np.pi)
    others_in_range = (ndtr(minimum + ranges[:, None]) - ndtr(minimum)) ** (group_count - 1)
    probabilities = group_count * step * (others_in_range @ density)
    return float(np.interp(confidence, probabilities, ranges) / np.sqrt(2))


def _compute_difference_bounds(measure: GroupEstimates, critical_value: float) -> Floats:
    """Return the lower bound of value i − value j, for every ordered pair of distinct groups."""
    values, (low, high) = measure.values, measure.compute_bounds(critical_value)
    bounds = values[:, None] - values - np.hypot((values - low)[:, None], high - values)
    return bounds[~np.eye(len(values), dtype=bool)]


def _compute_ratio_bounds(rates: GroupEstimates, critical_value: float) -> Floats:
    """Return the lower bound of rate i / rate j, for every ordered pair of distinct groups."""
    values, (low, high) = rates.values, rates.compute_bounds(critical_value)
    # The bound is a root of a quadratic, written so that it stays finite if rate j is 0.
    products = np.outer(values, values)
    constants = (low * (2 * values - low))[:, None]
    discriminants = np.maximum(products**2 - constants * high * (2 * values - high), 0)
    denominators = products + np.sqrt(discriminants)
    bounds = np.divide(constants, denominators, np.zeros_like(products), where=denominators > 0)
    return bounds[~np.eye(len(values), dtype=bool)]
