"""Testing and measuring the difference between two distributions of one column."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from xplain_cli.data.columns import Column, Floats, Ints
from xplain_cli.stats.distribution import Distribution
from xplain_cli.workflows.drift.significance import compute_p_value, compute_proportion_z

DECILES = np.arange(1, 10) / 10
_TESTED_LEVELS = np.array([0.01, 0.05, *DECILES, 0.95, 0.99])
_MAX_CATEGORY_BINS = 30
_MIN_PSI_FRACTION = 1e-4


@dataclass(frozen=True)
class CategoryBins:
    """A bin for each frequent category, one for the other known ones, and one for the unseen."""

    codes: Floats
    """The categories of either sample, in ascending order."""
    bin_indices: Ints
    """The bin of each of `codes`."""
    reference_fractions: Floats
    """By bin."""
    fractions: Floats

    def find_bins(self, codes: Floats) -> Ints:
        return self.bin_indices[np.searchsorted(self.codes, codes)]


@dataclass(frozen=True)
class ColumnComparison:
    """One column in a reference and in a current sample. Rates are fractions of all rows."""

    column: Column
    reference: Distribution
    current: Distribution

    @property
    def is_category(self) -> bool:
        return self.column.kind == "category"

    @property
    def has_values(self) -> bool:
        """Whether neither sample is entirely missing."""
        return bool(len(self.reference.values) and len(self.current.values))

    @cached_property
    def p_value(self) -> float:
        """The p-value of the hypothesis that both samples come from one population."""
        z_scores = [self.missing_z, self.out_of_range_z, *self.value_z_scores]
        return compute_p_value(max(z_scores), len(z_scores))

    @cached_property
    def missing_z(self) -> float:
        reference, current = self.reference, self.current
        return float(
            compute_proportion_z(
                reference.missing_rate, reference.size, current.missing_rate, current.size
            )
        )

    @cached_property
    def value_z_scores(self) -> Floats:
        """The z-scores of each category bin, or of the CDF on both sides of several quantiles."""
        if not self.has_values:
            return np.zeros(0)
        if self.is_category:
            bins = self.category_bins
            is_used = bins.reference_fractions + bins.fractions > 0
            return self._compare_fractions(bins.reference_fractions, bins.fractions)[is_used]
        points = np.unique(self.reference.compute_quantiles(_TESTED_LEVELS))
        reference_cdf, cdf = (
            np.concatenate([sample.compute_cdf(points, "left"), sample.compute_cdf(points)])
            for sample in (self.reference, self.current)
        )
        return self._compare_fractions(reference_cdf, cdf)

    @cached_property
    def out_of_range_z(self) -> float:
        if not self.out_of_range_rate:
            return 0.0
        # The reference's own two extremes are outside the range of its other rows.
        expected = min(2 / self.reference.present_size, 1.0)
        actual = self.out_of_range_rate / (1 - self.current.missing_rate)
        return float(self._compare_fractions(np.array(expected), np.array(max(actual, expected))))

    @cached_property
    def out_of_range_rate(self) -> float | None:
        """The rate of values beyond the reference's extremes. None if those are not known."""
        if self.is_category or self.reference.resolution:
            return None
        if not self.has_values:
            return 0.0
        values, (low, high) = self.current.values, self.reference.values[[0, -1]]
        fraction = self.current.fractions[(values < low) | (values > high)].sum()
        return float(fraction * (1 - self.current.missing_rate))

    @cached_property
    def unseen_fractions(self) -> Floats:
        """`current.fractions`, with 0 for each category that the reference has or may have."""
        fractions = self.current.fractions
        is_known = np.isin(self.current.values, self.reference.values)
        return np.where(is_known | (fractions <= self.reference.resolution), 0.0, fractions)

    @property
    def unseen_rate(self) -> float | None:
        """The rate of categories that the reference lacks. None for numbers and dates."""
        if not self.is_category:
            return None
        return float(self.unseen_fractions.sum() * (1 - self.current.missing_rate))

    @cached_property
    def category_bins(self) -> CategoryBins:
        reference, current = self.reference, self.current
        codes = np.union1d(reference.values, current.values)
        reference_fractions = reference.compute_fractions(codes)
        fractions = current.compute_fractions(codes)
        # Selecting by one sample's counts would favor the categories that it overrepresents.
        counts = reference_fractions * reference.present_size + fractions * current.present_size
        frequent = np.argsort(-counts.round(6), kind="stable")[:_MAX_CATEGORY_BINS]
        bin_indices = len(frequent) + (reference_fractions == 0).astype(np.intp)
        bin_indices[frequent] = np.arange(len(frequent))
        reference_totals, totals = (
            np.bincount(bin_indices, weights, len(frequent) + 2)
            for weights in (reference_fractions, fractions)
        )
        expected_unseen = min(reference.singleton_fraction, reference_totals[-2])
        reference_totals[-2:] += [-expected_unseen, expected_unseen]
        if reference.resolution or current.resolution:
            # A compressed sample omits rare categories, so their totals cannot be compared.
            reference_totals[-2:] = totals[-2:] = 0
        return CategoryBins(codes, bin_indices, reference_totals, totals)

    @cached_property
    def psi(self) -> float:
        """The population stability index, with missing values as one more bin."""
        expected, actual = np.maximum(self._bin_rates, _MIN_PSI_FRACTION)
        return float(((actual - expected) * np.log(actual / expected)).sum())

    @property
    def bin_count(self) -> int:
        """The number of bins of `psi` that either sample occupies."""
        return int(self._bin_rates.any(axis=0).sum())

    @cached_property
    def _bin_rates(self) -> Floats:
        """Shape (2, bins), for the reference and the current sample."""
        samples = self.reference, self.current
        fractions: list[Floats]
        if not self.has_values:
            fractions = [np.ones(1), np.ones(1)]
        elif self.is_category:
            fractions = [self.category_bins.reference_fractions, self.category_bins.fractions]
        else:
            edges = np.unique(self.reference.compute_quantiles(DECILES))
            if edges[-1] == self.reference.values[-1]:  # a frequent maximum gets its own bin
                edges[-1] = np.nextafter(edges[-1], -np.inf)
            fractions = [np.diff([0, *sample.compute_cdf(edges), 1]) for sample in samples]
        return np.array(
            [
                [*(bin_fractions * (1 - sample.missing_rate)), sample.missing_rate]
                for sample, bin_fractions in zip(samples, fractions, strict=True)
            ]
        )

    def _compare_fractions(self, reference_fractions: Floats, fractions: Floats) -> Floats:
        reference, current = self.reference, self.current
        return compute_proportion_z(
            reference_fractions,
            reference.present_size,
            fractions,
            current.present_size,
            tolerance=reference.resolution + current.resolution,
        )
