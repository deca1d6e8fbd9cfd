"""Fit every row's local model in closed form from one shared neighborhood.

LIME samples feature groups independently, and its kernel is a product with one factor per group
that differs from the row. The groups therefore stay independent under the kernel and the Gram
matrix is diagonal: a weight is the kernel-weighted mean prediction inside the row's bin minus that
outside it. No linear system is solved, and dropping a term changes no other.
"""

from collections.abc import Sequence

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.methods.lime.additive import BinTable, fit_additive
from xplain_cli.methods.lime.engine import LocalModels
from xplain_cli.methods.lime.neighborhood import Neighborhood
from xplain_cli.methods.lime.rare_bins import RareBinEstimator
from xplain_cli.models.model import Model
from xplain_cli.parallel import make_slices

_KERNEL_WIDTH_FACTOR = 0.75
_MAX_FORWARD_SELECTION_TERMS = 6
_SAMPLE_BLOCK_SIZE = 512
_MOMENT_COUNT = 5


class SharedNeighborhoodEngine:
    """The default LIME engine, which keeps the `top` terms of each local model."""

    rows_per_chunk = 256

    def __init__(
        self, model: Model, neighborhood: Neighborhood, outputs: Sequence[int], top: int, seed: int
    ) -> None:
        self._bins = neighborhood.bins
        self._top = top
        self._bin_table = BinTable.from_neighborhood(neighborhood)
        additive_fits = {
            output: fit_additive(neighborhood, self._bin_table, output) for output in outputs
        }
        self.rare_bins = RareBinEstimator(model, neighborhood, self._bin_table, additive_fits, seed)
        self._decay = 1 / (2 * _KERNEL_WIDTH_FACTOR**2 * len(neighborhood.discretizers))
        fits = additive_fits.values()
        self._intercepts = np.array([fit.intercept for fit in fits])
        self._effects = np.array([fit.effects for fit in fits])
        self._effect_variances = np.array(
            [
                self._bin_table.sum_by_group(self._bin_table.probabilities * effects**2)
                for effects in self._effects
            ]
        )
        self._sampling_variances = np.array([fit.sampling_variances for fit in fits])
        self._residuals = np.array([fit.residuals for fit in fits])
        self._fitted = np.array([fit.fitted for fit in fits])

    def fit(self, rows: Floats, bins: Ints) -> LocalModels:
        """Fit the local models of `rows`. Intermediate arrays are (outputs, rows, groups)."""
        flat_bins = self._bin_table.get_flat_indices(bins)
        kernel = _BinKernel(self._bins, self._bin_table, flat_bins, self._decay)
        bin_residuals, (residual, fitted, residual_square, product) = self._compute_weighted_means(
            kernel
        )

        probabilities = self._bin_table.probabilities[flat_bins]
        mismatch_factor = np.exp(-self._decay)
        normalizers = probabilities + mismatch_factor * (1 - probabilities)
        match_probabilities = probabilities / normalizers
        match_variances = match_probabilities * (1 - match_probabilities)
        effects = self._effects[:, flat_bins]
        weights = _compute_ratio(effects, 1 - probabilities) + _compute_ratio(
            bin_residuals - match_probabilities * residual[..., None], match_variances
        )
        # Unequal kernel weights cost some precision: Kish's design effect.
        design_effects = (probabilities + mismatch_factor**2 * (1 - probabilities)) / normalizers**2
        variances = (
            self._sampling_variances[:, flat_bins]
            * design_effects.prod(axis=1, keepdims=True)
            / design_effects
        )
        variances *= probabilities < 1

        is_rare = self.rare_bins.is_rare[flat_bins]
        kernel_weights = kernel.compute_block(slice(0, self.rare_bins.pair_count))[1]
        for group_index in np.flatnonzero(is_rare.any(axis=0)).tolist():
            row_indices = np.flatnonzero(is_rare[:, group_index])
            estimates = self.rare_bins.estimate_weights(
                group_index,
                rows[row_indices],
                flat_bins[row_indices, group_index],
                kernel_weights[row_indices],
            )
            weights[:, row_indices, group_index] = estimates[0].T
            variances[:, row_indices, group_index] = estimates[1].T

        probability_shifts = (1 - mismatch_factor) * match_probabilities
        second_moments = (
            mismatch_factor / normalizers * self._effect_variances[:, flat_bins]
            + probability_shifts * effects**2
        )
        means = self._intercepts[:, None] + (probability_shifts * effects).sum(axis=2) + residual
        total_variances = (second_moments - (probability_shifts * effects) ** 2).sum(axis=2)
        total_variances += 2 * (product - fitted * residual) + residual_square - residual**2

        explained_variances = weights**2 * match_variances
        scores = (
            explained_variances if self._top <= _MAX_FORWARD_SELECTION_TERMS else np.abs(weights)
        )
        selected = _select_largest(scores, self._top)
        selected = _gather_terms(
            selected, _select_largest(np.abs(_gather_terms(weights, selected)), self._top)
        )
        r2 = np.where(
            total_variances > 0,
            _compute_ratio(
                _gather_terms(explained_variances, selected).sum(axis=2), total_variances
            ),
            1.0,
        )
        by_output: tuple[np.ndarray, ...] = (
            selected.astype(np.int32),
            _gather_terms(weights, selected),
            np.sqrt(_gather_terms(variances, selected)),
            means - _gather_terms(weights * match_probabilities, selected).sum(axis=2),
            r2.clip(0, 1),
        )
        return LocalModels(*(array.swapaxes(0, 1) for array in by_output))

    def _compute_weighted_means(self, kernel: _BinKernel) -> tuple[Floats, Floats]:
        """Compute kernel-weighted means of the residual in each row's bins, and of four moments."""
        is_common = ~self.rare_bins.is_rare[kernel.used_bins]  # rare bins use paired samples
        term_count = int(is_common.sum()) + _MOMENT_COUNT
        sums = np.zeros((len(self._residuals), len(kernel.used_bin_indices), term_count))
        for sample_slice in make_slices(self._bins.shape[1], _SAMPLE_BLOCK_SIZE):
            indicators, kernel_weights = kernel.compute_block(sample_slice)
            indicators, terms = indicators[is_common], np.empty((term_count, indicators.shape[1]))
            outputs = zip(
                sums, self._residuals[:, sample_slice], self._fitted[:, sample_slice], strict=True
            )
            for total, residuals, fitted in outputs:
                np.multiply(indicators, residuals, out=terms[:-_MOMENT_COUNT])
                terms[-_MOMENT_COUNT:-1] = residuals, fitted, residuals**2, residuals * fitted
                terms[-1] = 1
                # In float64, so that rounding cannot reorder terms from one batch to another.
                total += kernel_weights @ terms.T
        means = sums / sums[..., -1:]
        indices: Ints = (np.cumsum(is_common) - is_common)[kernel.used_bin_indices]
        return _gather_terms(means, indices[None]), np.moveaxis(means[..., -_MOMENT_COUNT:-1], 2, 0)


class _BinKernel:
    """The kernel between a chunk of rows and the samples, computed from the rows' bins."""

    def __init__(self, bins: Ints, bin_table: BinTable, flat_bins: Ints, decay: float) -> None:
        used_bins, inverse = np.unique(flat_bins, return_inverse=True)
        self.used_bins, self.used_bin_indices = used_bins, inverse.reshape(flat_bins.shape)
        self._bins = bins
        self._group_indices = bin_table.group_indices[used_bins]
        self._weights_by_match_count = np.exp(decay * np.arange(len(bins) + 1))
        self._local_bins = (used_bins - bin_table.offsets[self._group_indices]).astype(bins.dtype)[
            :, None
        ]
        self._row_indicators = np.zeros((len(flat_bins), len(used_bins)), dtype=np.float32)
        np.put_along_axis(self._row_indicators, self.used_bin_indices, 1, axis=1)

    def compute_block(self, sample_slice: slice) -> tuple[Floats, Floats]:
        """Return indicators, as (bins, samples), and the unscaled kernel, as (rows, samples)."""
        indicators = (self._bins[self._group_indices, sample_slice] == self._local_bins).astype(
            np.float32
        )
        match_counts = (self._row_indicators @ indicators).astype(np.intp)
        return indicators, self._weights_by_match_count.take(match_counts, mode="wrap")


def _compute_ratio(numerators: Floats, denominators: Floats) -> Floats:
    return np.divide(
        numerators, denominators, out=np.zeros_like(numerators), where=denominators > 0
    )


def _select_largest(scores: Floats, count: int) -> Ints:
    return np.argsort(-scores, axis=2, kind="stable")[..., :count]


def _gather_terms(values: np.ndarray, indices: Ints) -> np.ndarray:
    return np.take_along_axis(values, indices, axis=2)
