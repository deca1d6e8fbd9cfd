"""Discretize a feature group, and sample values from its bins."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from xplain_cli.data.columns import Column, Floats, Ints
from xplain_cli.data.groups import FeatureGroup
from xplain_cli.methods.lime.bins import ColumnBins, find_bins
from xplain_cli.stats.weights import fill_weights

UNSEEN_BIN = -1
"""The bin index of a value that matches no background bin."""


class GroupDiscretizer:
    """The bins of a feature group: one per combination of its columns' bins in the background."""

    def __init__(
        self,
        group: FeatureGroup,
        columns: Sequence[Column],
        background: Floats,
        weights: Floats | None = None,
    ) -> None:
        """`weights` has one positive value for each background row."""
        self.name, self.columns = group.name, list(group.column_indices)
        values = background[:, self.columns]  # copy once: strided reads are slow
        self.column_bins = [
            find_bins(columns[j], values[:, k], weights) for k, j in enumerate(self.columns)
        ]
        self._tables: list[tuple[Floats, Ints]] = []
        bins = np.zeros(len(values), dtype=np.intp)
        for column_bins, column_values in zip(self.column_bins, values.T, strict=True):
            indices, keys = pd.factorize(column_bins.compute_keys(column_values), sort=True)
            bins, combinations = pd.factorize(bins * len(keys) + indices, sort=True)
            self._tables.append((keys, combinations))
        weights = fill_weights(weights, len(bins))
        totals = np.bincount(bins, weights)
        self.probabilities = totals / totals.sum()
        self._quantile_starts = np.cumsum(self.probabilities) - self.probabilities
        self._sampler: _TruncatedNormalSampler | _BackgroundRowSampler = (
            _TruncatedNormalSampler(self.column_bins[0], values[:, 0], bins, weights)
            if len(self.columns) == 1
            else _BackgroundRowSampler(values, bins, weights)
        )
        self._conditions: dict[int, str] = {}

    def assign_bins(self, rows: Floats) -> Ints:
        """Return the bin index of each of `rows`, which has shape (rows, all columns)."""
        bins: Ints = np.zeros(len(rows), dtype=np.intp)
        for j, column_bins, (keys, sorted_keys) in zip(
            self.columns, self.column_bins, self._tables, strict=True
        ):
            indices = _find_indices(column_bins.compute_keys(rows[:, j]), keys)
            bins = _find_indices(
                np.where(indices == UNSEEN_BIN, UNSEEN_BIN, bins * len(keys) + indices), sorted_keys
            )
        return bins

    def sample_bins(self, quantiles: Floats) -> tuple[Ints, Floats]:
        """Transform uniform `quantiles` to bins and values, as (samples, group columns)."""
        bins = np.searchsorted(self._quantile_starts, quantiles, side="right") - 1
        return bins, self.sample_within_bins(
            bins, (quantiles - self._quantile_starts[bins]) / self.probabilities[bins]
        )

    def sample_within_bins(self, bins: Ints, quantiles: Floats) -> Floats:
        """Transform uniform `quantiles` to values inside the corresponding `bins`."""
        return self._sampler.sample_values(bins, np.clip(quantiles, 1e-12, 1 - 1e-12))

    def sample_outside_bin(self, bin_index: int, quantiles: Floats) -> Floats:
        """Transform uniform `quantiles` to values from every bin except `bin_index`."""
        scaled_quantiles = quantiles * (1 - self.probabilities[bin_index])
        return self.sample_bins(
            scaled_quantiles
            + self.probabilities[bin_index] * (scaled_quantiles >= self._quantile_starts[bin_index])
        )[1]

    def format_condition(self, bin_index: int, row: Floats) -> str:
        """Format the condition that defines `bin_index`, which contains `row`."""
        if bin_index in self._conditions:
            return self._conditions[bin_index]
        pairs = list(zip(self.column_bins, row[self.columns], strict=True))
        if len(pairs) > 1 and all(column_bins.column.is_binary for column_bins in self.column_bins):
            pairs = [(column_bins, value) for column_bins, value in pairs if value != 0]
        text = " and ".join(column_bins.format_condition(value) for column_bins, value in pairs)
        text = text or f"{self.name}: none set"
        if bin_index != UNSEEN_BIN:
            self._conditions[bin_index] = text
        return text


def discretize_rows(discretizers: Sequence[GroupDiscretizer], rows: Floats) -> Ints:
    """Return bin indices, with shape (rows, groups)."""
    return np.column_stack([discretizer.assign_bins(rows) for discretizer in discretizers])


def _find_indices(queries: np.ndarray, sorted_keys: np.ndarray) -> Ints:
    indices = np.searchsorted(sorted_keys, queries).clip(max=len(sorted_keys) - 1)
    return np.where(sorted_keys[indices] == queries, indices, UNSEEN_BIN)


class _TruncatedNormalSampler:
    """Samples a normal with the bin's mean and std, truncated to the bin, as in lime."""

    def __init__(
        self, column_bins: ColumnBins, values: Floats, bins: Ints, weights: Floats
    ) -> None:
        bin_count = bins.max() + 1
        self._step = column_bins.step
        self._mean, self._std = np.empty(bin_count), np.zeros(bin_count)
        self._mean[bins] = values
        if column_bins.edges is None or column_bins.bounds is None:
            return
        is_finite = np.isfinite(values)
        self._minimum, self._maximum = np.full(bin_count, np.inf), np.full(bin_count, -np.inf)
        values, bins, weights = values[is_finite], bins[is_finite], weights[is_finite]
        np.minimum.at(self._minimum, bins, values)
        np.maximum.at(self._maximum, bins, values)
        self._mean[bins] = values
        is_varying = self._minimum < self._maximum
        totals = np.bincount(bins, weights, bin_count)[is_varying]
        self._mean[is_varying] = np.bincount(bins, weights * values, bin_count)[is_varying] / totals
        squares = np.bincount(bins, weights * (values - self._mean[bins]) ** 2, bin_count)
        self._std[is_varying] = np.sqrt(squares[is_varying] / totals)
        indices = np.searchsorted(column_bins.edges, self._mean)
        with np.errstate(all="ignore"):
            self._lower_cdf = ndtr((column_bins.bounds[indices] - self._mean) / self._std)
            self._upper_cdf = ndtr((column_bins.bounds[indices + 1] - self._mean) / self._std)

    def sample_values(self, bins: Ints, quantiles: Floats) -> Floats:
        values = self._mean[bins]
        is_varying = self._std[bins] > 0
        if is_varying.any():
            bins, quantiles = bins[is_varying], quantiles[is_varying]
            low, high = self._lower_cdf[bins], self._upper_cdf[bins]
            samples = values[is_varying] + self._std[bins] * ndtri(low + quantiles * (high - low))
            if self._step:
                samples = np.round(samples / self._step) * self._step
                samples = samples.clip(self._minimum[bins], self._maximum[bins])
            values[is_varying] = samples
        return values[:, None]


class _BackgroundRowSampler:
    """Samples all of a group's columns from one background row, preserving their dependence."""

    def __init__(self, values: Floats, bins: Ints, weights: Floats) -> None:
        order = np.lexsort((*values.T, bins))
        self._values, self._cumulative_weights = values[order], np.cumsum(weights[order])
        self._totals = np.bincount(bins, weights)
        row_counts = np.bincount(bins)
        self._last_rows = np.cumsum(row_counts) - 1
        self._first_rows = self._last_rows - row_counts + 1
        self._starts = self._cumulative_weights[self._last_rows] - self._totals

    def sample_values(self, bins: Ints, quantiles: Floats) -> Floats:
        points = self._starts[bins] + quantiles * self._totals[bins]
        rows = np.searchsorted(self._cumulative_weights, points, side="right")
        return self._values[rows.clip(self._first_rows[bins], self._last_rows[bins])]
