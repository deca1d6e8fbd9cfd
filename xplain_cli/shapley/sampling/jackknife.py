"""Unbiased Shapley values from one regression per background row, for a small background.

The coalitions of one player, and their complements, are enumerated. The others are sampled, and
each corrects a surrogate that was fitted to the rest, so a poor fit adds variance but no bias.
"""

from math import ceil
from typing import NamedTuple

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.parallel import make_slices
from xplain_cli.shapley.sampling import surrogate
from xplain_cli.shapley.sampling.estimate import ShapleyEstimate
from xplain_cli.shapley.sampling.permutations import PermutationSampler

_COALITIONS_PER_PLAYER = 2
"""The size of the unit in which coalitions are allocated to a background row."""
_MAX_FITTED_COALITIONS = 2048
"""A regression of this many is complete. Further coalitions start another."""
_UNITS_PER_BATCH = 2048
_COALITIONS_PER_FIT_CALL = 4096
_VARIANCE_PER_LEVERAGE = 0.5
"""Corrections are correlated where coalitions determine each other's fits. This factor was
calibrated against exact values of games of 6 to 22 players."""


class _Units(NamedTuple):
    """Units of coalitions."""

    game_indices: Ints
    """For each unit, its index among the sampled background rows."""
    masks: Bools
    """Shape (units, coalitions, players)."""
    residuals: Floats
    """Shape (units, coalitions, outputs)."""

    def take(self, selected: Ints | Bools) -> _Units:
        return _Units._make(array[selected] for array in self)


class JackknifeSample:
    """The coalitions of one explained row. Its length is its cost in permutation draws."""

    def __init__(self, sampler: PermutationSampler, prior_means: Floats, errors: Floats) -> None:
        """`prior_means` and `errors` are each background row's, from an independent sample."""
        game, self._sampler, self._prior_means = sampler.game, sampler, prior_means
        all_indices = np.arange(len(game.weights))
        differs = sampler.find_differing_players(game.encode_background_rows(all_indices))
        singletons = differs[:, None] & np.eye(game.player_count, dtype=bool)
        predictions = sampler.predict_coalitions(all_indices, singletons)
        residuals = self._compute_residuals(all_indices, singletons, predictions)
        means = prior_means + surrogate.compute_singleton_values(residuals.mT, differs)
        self._enumerated_values = np.tensordot(game.weights, means, 1)

        self._indices = indices = np.flatnonzero(differs.sum(axis=1) >= surrogate.MIN_PLAYERS)
        # The players that matter most, on average or in the singletons, also interact most.
        output = np.abs(self._enumerated_values).max(axis=1).argmax()
        candidates = np.array([prior_means[:, output], *predictions[..., output]])
        self._basis = surrogate.build_surrogate_basis(differs[indices], candidates[:, indices])
        self._weights = game.weights[indices]
        # The errors are noisy, so a third of the coalitions is allocated by weight alone.
        fractions = 2 * errors[indices] / (errors.sum() or 1) + self._weights
        self._fractions = fractions / fractions.sum()
        self._unit_size = _COALITIONS_PER_PLAYER * game.player_count
        self._unit_counts = np.zeros(len(indices), np.intp)
        self._pending: list[_Units] = []
        """The coalitions of the regressions that are not complete."""
        self._complete_moments = np.zeros((len(indices), 2, *prior_means.shape[1:]))
        """Per background row, the sums of the corrections and of their squares."""
        self._pending_moments = np.zeros_like(self._complete_moments)
        self._max_squares = np.zeros((len(indices), prior_means.shape[1], 1))

    def __len__(self) -> int:
        return _COALITIONS_PER_PLAYER * int(self._unit_counts.sum())

    def extend_to(self, target_draws: int) -> None:
        """Add coalitions until they cost at least `target_draws`."""
        target_counts = np.ceil(self._fractions * ceil(target_draws / _COALITIONS_PER_PLAYER))
        new_counts = np.maximum(target_counts.astype(np.intp) - self._unit_counts, 0)
        self._unit_counts += new_counts
        all_game_indices = np.repeat(np.arange(len(new_counts)), new_counts)
        for batch in make_slices(len(all_game_indices), _UNITS_PER_BATCH):
            game_indices = all_game_indices[batch]
            indices, differs = self._indices[game_indices], self._basis.differs[game_indices]
            masks = self._sampler.sample_coalitions(differs, self._unit_size)
            predictions = self._sampler.predict_coalitions(indices, masks)
            residuals = self._compute_residuals(indices, masks, predictions)
            self._pending.append(_Units(game_indices, masks, residuals))
            self._fit_pending_units(game_indices)

    def _compute_residuals(self, indices: Ints, masks: Bools, predictions: Floats) -> Floats:
        """Return half of each coalition's excess over its complement, less the prior's."""
        prior_means = self._prior_means[indices].mT
        totals = prior_means.sum(axis=1, keepdims=True)
        return (predictions[0] - predictions[1] + totals) / 2 - masks.astype(float) @ prior_means

    def _fit_pending_units(self, extended_indices: Ints) -> None:
        """Refit the games at `extended_indices`. Regressions of equal size are fitted together."""
        units = _Units._make(map(np.concatenate, zip(*self._pending, strict=True)))
        is_pending = ~np.isin(units.game_indices, extended_indices)
        order = np.flatnonzero(~is_pending)
        order = order[np.argsort(units.game_indices[order], kind="stable")]
        sorted_indices = units.game_indices[order]
        ranks = np.arange(len(order)) - np.searchsorted(sorted_indices, sorted_indices)
        max_size = ceil(_MAX_FITTED_COALITIONS / self._unit_size)
        starts = np.flatnonzero(ranks % max_size == 0)
        sizes = np.diff(starts, append=len(order))
        self._pending_moments[extended_indices] = 0
        for size in np.unique(sizes).tolist():
            unit_indices = order[starts[sizes == size, None] + np.arange(size)]
            is_pending[unit_indices] = size < max_size
            moments = self._pending_moments if size < max_size else self._complete_moments
            batch_size = ceil(_COALITIONS_PER_FIT_CALL / (size * self._unit_size))
            for batch in make_slices(len(unit_indices), batch_size):
                self._add_moments(moments, units.take(unit_indices[batch]))
        self._pending = [units.take(is_pending)]

    def _add_moments(self, moments: Floats, units: _Units) -> None:
        """Fit regressions to `units`, whose arrays have a leading axis of regressions."""
        game_indices = units.game_indices[:, 0]
        shape = len(game_indices), units.masks.shape[1] * self._unit_size, -1
        masks, residuals = units.masks.reshape(shape).mT.copy(), units.residuals.reshape(shape).mT
        basis = self._basis.take(game_indices)
        magnitudes = np.abs(residuals).max(axis=2, keepdims=True) + np.finfo(float).tiny
        corrections, leverages = surrogate.compute_corrections(basis, masks, residuals / magnitudes)
        # Only rounding keeps their total from 0.
        sums = surrogate.center_values(corrections.sum(axis=3) * magnitudes, basis.differs)
        squares = np.square(corrections, out=corrections)
        factors = 1 + _VARIANCE_PER_LEVERAGE * leverages[:, None, None]
        square_sums = np.vecdot(squares, factors) * magnitudes**2
        np.add.at(moments, game_indices, np.stack([sums, square_sums], axis=1))
        max_squares = squares.max(axis=(2, 3))[..., None] * magnitudes**2
        np.maximum.at(self._max_squares, game_indices, max_squares)

    def estimate_values(self) -> list[ShapleyEstimate]:
        """Return the estimate of each output."""
        counts = self._unit_size * self._unit_counts[:, None, None]
        sums, squares = (self._complete_moments + self._pending_moments).swapaxes(0, 1)
        scales = self._weights[:, None, None] / counts
        variances = scales**2 * np.maximum(squares - sums**2 / counts, 0)
        values = self._enumerated_values + (scales * sums).sum(axis=0)
        # As in `estimate_values`, add the variance of the most extreme coalition for any player.
        largest = (scales**2 * self._max_squares).max(axis=0, initial=0)
        errors = np.sqrt(variances.sum(axis=0) + largest)
        row_errors = np.sqrt(variances.sum(axis=2)).T
        return [
            ShapleyEstimate(*output, has_variance=output[1] > 0)
            for output in zip(values, errors, row_errors, strict=True)
        ]
