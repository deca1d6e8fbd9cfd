"""Unbiased samples of each player's marginal contribution, from antithetic permutations.

Every coalition is paired with its complement, so a draw is exact if columns interact only in pairs.
A draw costs two predictions per player, and sums to the difference between the predictions of the
explained row and the background row.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.parallel import make_slices
from xplain_cli.perturbation.masked import AffineMasker, RowMasker
from xplain_cli.shapley.game import Game, suppress_rounding_noise


@dataclass(frozen=True)
class PermutationSampler:
    """Samples marginal contributions for one encoded `row`."""

    game: Game
    row: Floats
    prediction: Floats
    rng: np.random.Generator

    def sample_contributions(
        self, background_indices: Ints, prior_means: Floats | None = None
    ) -> Floats:
        """Draw once per background index, and return shape (draws, outputs, players).

        With `prior_means`, earlier estimates for every background row, each draw corrects those.
        """
        batches = []
        for batch, background_rows in self._iter_batches(background_indices):
            indices = background_indices[batch]
            # A player with equal values in both rows contributes 0 and needs no prediction.
            differs = self.find_differing_players(background_rows)
            if prior_means is None:
                batches.append(self._sample_permutations(indices, background_rows, differs))
            else:
                batches.append(
                    self._sample_corrections(prior_means[indices], background_rows, differs)
                )
        return np.concatenate(batches)

    def sample_coalitions(self, differs: Bools, count: int) -> Bools:
        """Draw shape (rows, count, players): subsets of each row of `differs`, of uniform size.

        Each subset and its complement have at least two players. This is Knuth's selection
        sampling, which is faster than a sort for a few players.
        """
        members = np.repeat(differs.T, count, axis=1)
        remaining = members.sum(axis=0, dtype=np.int16)
        needed = self.rng.integers(2, remaining - 1, dtype=np.int16)
        for is_member in members:
            is_candidate = is_member.copy()
            is_member &= self.rng.random(len(needed), np.float32) * remaining < needed
            needed -= is_member
            remaining -= is_candidate
        return members.T.reshape(len(differs), count, -1)

    def predict_coalitions(self, background_indices: Ints, masks: Bools) -> Floats:
        """Predict `masks`, shape (background indices, coalitions, players), and their complements.

        Return shape (2, background indices, coalitions, outputs).
        """
        batches = []
        for batch, background_rows in self._iter_batches(background_indices):
            draws = np.repeat(np.arange(len(background_rows)), masks.shape[1])
            flat_masks = masks[batch].reshape(len(draws), -1)
            batches.append(self._masker.predict_masks(flat_masks, background_rows, draws))
        return np.concatenate(batches, axis=1).reshape(2, *masks.shape[:2], -1)

    def find_differing_players(self, background_rows: Floats) -> Bools:
        """Return the mask, shape (background rows, players), of values that differ from `row`."""
        is_different = background_rows.view(np.int64) != self.row.view(np.int64)
        is_different &= self.game.is_used
        draws, columns = np.divmod(np.flatnonzero(is_different), len(self.row))
        differs = np.zeros((len(background_rows), self.game.player_count), dtype=bool)
        differs[draws, self.game.player_indices[columns]] = True
        return differs

    @cached_property
    def _masker(self) -> RowMasker | AffineMasker:
        return self.game.build_masker(self.row)

    def _iter_batches(self, background_indices: Ints) -> Iterator[tuple[slice, Floats]]:
        """Yield slices of `background_indices`, each with its encoded background rows."""
        for outer in make_slices(len(background_indices), self.game.rows_per_call):
            rows = self.game.encode_background_rows(background_indices[outer])
            for inner in make_slices(len(rows), self._masker.batch_size):
                yield slice(outer.start + inner.start, outer.start + inner.stop), rows[inner]

    def _sample_permutations(
        self, background_indices: Ints, background_rows: Floats, differs: Bools
    ) -> Floats:
        """Add the players one at a time, in a random order and in its reverse."""
        ranks = np.argsort(np.argsort(self.rng.random(differs.shape) + ~differs))
        coalition_sizes = np.arange(self.game.player_count + 1)
        permutation, step = np.nonzero(
            (coalition_sizes > 0) & (coalition_sizes < differs.sum(axis=1)[:, None])
        )
        background_predictions = self.game.background_predictions[background_indices][:, None]
        ends = (self.prediction - background_predictions) / 2
        half_differences = np.where(coalition_sizes[:, None] == 0, -ends, ends)
        if len(permutation):
            prefixes, complements = self._masker.predict_prefixes(
                ranks, background_rows, permutation, step
            )
            half_differences[permutation, step] = (prefixes - complements) / 2
        contributions = np.take_along_axis(
            np.diff(half_differences, axis=1), ranks[..., None], axis=1
        )
        contributions = suppress_rounding_noise(
            contributions, np.abs(self.prediction) + np.abs(background_predictions)
        )
        return (contributions * differs[..., None]).transpose(0, 2, 1)

    def _sample_corrections(
        self, prior_means: Floats, background_rows: Floats, differs: Bools
    ) -> Floats:
        """Return `prior_means` plus an estimate of the Shapley values of the residual game.

        A permutation step informs two players, whereas each of these coalitions informs all. For n
        players whose values sum to 0, a value is the sum over sizes s of the mean, over coalitions
        of that size, of coalition value × (is member - s/n) × n / (s (n - s)).
        """
        counts = differs.sum(axis=1)
        draw = np.repeat(np.arange(len(counts)), np.maximum(counts - 1, 0))
        if not len(draw):
            return prior_means
        n = counts[draw]
        # The arcsine distribution favors the smallest and largest coalitions, which weigh most.
        angle = np.pi / 2 * self.rng.random(len(draw))
        size = np.minimum(1 + (np.sin(angle) ** 2 * (n - 1)).astype(np.intp), n - 1)
        lower_angle, upper_angle = np.arcsin(np.sqrt(np.array([size - 1, size]) / (n - 1)))
        size_probability = 2 / np.pi * (upper_angle - lower_angle)
        weight = n / (size * (n - size)) / size_probability / (n - 1)

        keys = self.rng.random((len(draw), self.game.player_count)) + ~differs[draw]
        present = keys < np.take_along_axis(np.sort(keys), size[:, None], axis=1)
        expected = np.einsum("dop,dp->do", prior_means[draw], present - 0.5)
        coalitions, complements = self._masker.predict_masks(present, background_rows, draw)
        half_differences = (coalitions - complements) / 2
        residuals = (half_differences - expected) * weight[:, None]
        centered = (present - (size / n)[:, None]) * differs[draw]
        corrected, starts = np.unique(draw, return_index=True)
        contributions = prior_means.copy()
        contributions[corrected] += np.add.reduceat(
            residuals[..., None] * centered[:, None], starts
        )
        return contributions
