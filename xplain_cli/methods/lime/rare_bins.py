"""Paired samples for the weights of rare bins, which the neighborhood estimates poorly.

If few samples fall inside a row's bin, or few outside it, the first samples are predicted again
with that feature group set to the rare side. The weight is then a mean of paired differences.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Floats, Ints
from xplain_cli.methods.lime.additive import AdditiveFit, BinTable
from xplain_cli.methods.lime.neighborhood import Neighborhood
from xplain_cli.models.model import Model
from xplain_cli.perturbation.predictor import PerturbationPredictor, select_perturbation_predictor
from xplain_cli.stats.distance import mark_differences

_RARE_PROBABILITY = 1 / 32
_MIN_PAIRS = 50
_MAX_EXTRA_NEIGHBORHOODS = 16
"""Limits the extra predictions, in multiples of the neighborhood size, if many bins are rare."""
_PREDICTIONS_PER_CALL = 20_000
_MAX_DIRECT_PERTURBATIONS, _MAX_DIRECT_VALUES = 16, 400_000
"""Up to this size, one call to the model is faster than setting up a perturbation predictor."""

BinPerturbation = tuple[int, Floats]
"""An index into the bin table, and a row in that bin."""


class RareBinEstimator:
    """Estimates the weights of rare bins from `pair_count` paired samples each."""

    def __init__(
        self,
        model: Model,
        neighborhood: Neighborhood,
        bin_table: BinTable,
        additive_fits: dict[int, AdditiveFit],
        seed: int,
    ) -> None:
        self._model, self._bin_table, self._additive_fits = model, bin_table, additive_fits
        self._discretizers, self._predict = neighborhood.discretizers, neighborhood.predict
        minority_probabilities = np.minimum(bin_table.probabilities, 1 - bin_table.probabilities)
        self._rare_bin_count = rare_bin_count = int(
            np.sum((minority_probabilities > 0) & (minority_probabilities < _RARE_PROBABILITY))
        )
        pair_fraction = min(_RARE_PROBABILITY, _MAX_EXTRA_NEIGHBORHOODS / max(rare_bin_count, 1))
        self.pair_count = pair_count = max(_MIN_PAIRS, int(len(neighborhood) * pair_fraction))
        expected_counts = minority_probabilities * len(neighborhood)
        self.is_rare = (expected_counts < pair_count) & (bin_table.probabilities < 1)
        self._feature_matrix = neighborhood.feature_matrix[:pair_count].copy()
        self._predictions = neighborhood.predictions[:pair_count].copy()
        self._bins = neighborhood.bins[:, :pair_count].copy()
        ranks = np.random.default_rng([seed, 1]).permutation(pair_count)
        self._quantiles = (ranks + 0.5) / pair_count
        self._perturbations_per_call = max(1, _PREDICTIONS_PER_CALL // pair_count)
        self._cached_differences: dict[int, Floats] = {}

    def precompute_differences(self, rows: Floats) -> None:
        """Cache, for all chunks, the differences of the rare background bins that `rows` occupy."""
        perturbations: list[BinPerturbation] = []
        for discretizer, start in zip(self._discretizers, self._bin_table.offsets, strict=True):
            if self.is_rare[start : start + len(discretizer.probabilities)].any():
                bins, first_rows = np.unique(discretizer.assign_bins(rows), return_index=True)
                is_requested = (bins >= 0) & self.is_rare[start + bins]
                perturbations += zip(
                    (start + bins[is_requested]).tolist(),
                    rows[first_rows[is_requested]],
                    strict=True,
                )
        chunks = parallel.map_chunks(
            lambda chunk: self._compute_differences(perturbations[chunk]),
            len(perturbations),
            self._perturbations_per_call,
            "Rare values",
        )
        all_differences = (differences for chunk in chunks for differences in chunk)
        self._cached_differences = {
            flat_bin: next(all_differences) for flat_bin, _ in perturbations
        }

    def estimate_weights(
        self, group_index: int, rows: Floats, flat_bins: Ints, kernel_weights: Floats
    ) -> tuple[Floats, Floats]:
        """Return one group's weights and their variances, each of shape (rows, outputs)."""
        differences = self._get_differences(group_index, rows, flat_bins)
        is_inside = (
            self._bins[group_index] == (flat_bins - self._bin_table.offsets[group_index])[:, None]
        )
        sample_weights = kernel_weights * (
            is_inside == (self._bin_table.probabilities[flat_bins] > 0.5)[:, None]
        )
        sample_weights = (sample_weights / sample_weights.sum(axis=1, keepdims=True))[:, :, None]
        means = (sample_weights * differences).sum(axis=1)
        return means, ((sample_weights * (differences - means[:, None])) ** 2).sum(axis=1)

    def _get_differences(self, group_index: int, rows: Floats, flat_bins: Ints) -> Floats:
        unseen = self._bin_table.unseen_indices[group_index]
        columns = self._discretizers[group_index].columns
        keys = [
            row[columns].tobytes() if flat_bin == unseen else flat_bin
            for flat_bin, row in zip(flat_bins.tolist(), rows, strict=True)
        ]
        uncached = {
            key: (unseen, row)
            for key, row in zip(keys, rows, strict=True)
            if key not in self._cached_differences
        }
        perturbations, batch_size = list(uncached.values()), self._perturbations_per_call
        chunks = (
            self._compute_differences(perturbations[i : i + batch_size])
            for i in range(0, len(perturbations), batch_size)
        )
        computed = dict(
            zip(uncached, (differences for chunk in chunks for differences in chunk), strict=True)
        )
        return np.stack(
            [computed[key] if key in computed else self._cached_differences[key] for key in keys]
        )

    def _compute_differences(self, perturbations: Sequence[BinPerturbation]) -> Floats:
        """Compute predictions inside minus outside each bin, as (perturbations, pairs, outputs)."""
        differences = self._predict_changes(perturbations)[:, :, list(self._additive_fits)]
        for difference, (flat_bin, _) in zip(differences, perturbations, strict=True):
            probability = self._bin_table.probabilities[flat_bin]
            group_index = self._bin_table.group_indices[flat_bin]
            if probability > 0.5:
                difference *= -1
                continue
            # Control variate: remove the known effect of each sample's original bin.
            original_bins = self._bin_table.offsets[group_index] + self._bins[group_index]
            for column, additive_fit in zip(
                difference.T, self._additive_fits.values(), strict=True
            ):
                effects = additive_fit.effects
                column += effects[original_bins] + effects[flat_bin] * probability / (
                    1 - probability
                )
        return differences

    @cached_property
    def _predictor(self) -> PerturbationPredictor:
        return select_perturbation_predictor(
            self._model, self.pair_count, self._rare_bin_count, variants_per_call=1
        )

    def _predict_changes(self, perturbations: Sequence[BinPerturbation]) -> Floats:
        """Predict the change in each sample's outputs, as (perturbations, pairs, outputs)."""
        group_indices = [self._bin_table.group_indices[flat_bin] for flat_bin, _ in perturbations]
        blocks: list[Floats] = []
        replacement_indices = np.empty((len(perturbations), self.pair_count), dtype=np.intp)
        is_small = (
            max(len(perturbations), self._rare_bin_count) <= _MAX_DIRECT_PERTURBATIONS
            and len(perturbations) * self._feature_matrix.size <= _MAX_DIRECT_VALUES
        )
        for group_index, indices, (flat_bin, row) in zip(
            group_indices, replacement_indices, perturbations, strict=True
        ):
            values = np.atleast_2d(self._sample_rare_values(group_index, flat_bin, row))
            # A predictor needs only one replacement row for a value that all samples receive.
            count = self.pair_count if is_small or mark_differences(values, values[0]).any() else 1
            indices[:] = sum(map(len, blocks)) + np.arange(count)
            blocks.append(self._feature_matrix[:count].copy())
            blocks[-1][:, self._discretizers[group_index].columns] = values[:count]
        replacement_rows = np.vstack(blocks)
        if is_small:
            return self._predict(replacement_rows)[replacement_indices] - self._predictions
        predictor = self._predictor
        encoded, changes = predictor.encode(replacement_rows), []
        for row_slice in parallel.make_slices(self.pair_count, predictor.rows_per_chunk):
            prepared_rows = predictor.prepare_rows(self._feature_matrix[row_slice])
            predictions = [
                prepared_rows.predict_replacements(
                    self._discretizers[group_index].columns,
                    encoded,
                    replacement_indices[list(group_perturbations), row_slice],
                )
                for group_index, group_perturbations in groupby(
                    range(len(perturbations)), group_indices.__getitem__
                )
            ]
            changes.append(np.concatenate(predictions) - prepared_rows.predictions)
        return np.concatenate(changes, axis=1)

    def _sample_rare_values(self, group_index: int, flat_bin: int, row: Floats) -> Floats:
        discretizer = self._discretizers[group_index]
        bin_index = flat_bin - self._bin_table.offsets[group_index]
        if flat_bin == self._bin_table.unseen_indices[group_index]:
            return row[discretizer.columns]
        if discretizer.probabilities[bin_index] > 0.5:
            return discretizer.sample_outside_bin(bin_index, self._quantiles)
        return discretizer.sample_within_bins(np.full(self.pair_count, bin_index), self._quantiles)
