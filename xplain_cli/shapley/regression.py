"""Shapley values of a small game from its coalition values alone, by weighted least squares.

Coalitions are evaluated in complementary pairs, which makes the fit exact for games with only
pairwise interactions. They are drawn without replacement and equally from every size, as in
Leverage SHAP (Musco and Witter, 2025). With every coalition, the fit is the Shapley value itself.
"""

import math
from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.data.factorize import factorize_rows

MIN_COALITIONS_PER_PLAYER = 4
_INITIAL_COALITION_COUNT = 256
_RELATIVE_RESOLUTION = 1e-6
"""Errors below this fraction of the coalition values are the rounding of a float32 model."""


class ShapleyEstimate(NamedTuple):
    """The Shapley values of one game, with their standard errors."""

    values: Floats
    """Shape (players, outputs)."""
    standard_errors: Floats
    """The same shape. 0 if every coalition was evaluated."""
    empty_values: Floats
    full_values: Floats
    """This field and `empty_values` have shape (outputs,): the game with all players and none."""
    is_exact: bool

    @property
    def relative_errors(self) -> Floats:
        """For each output, the largest standard error as a fraction of the largest value."""
        resolution = _RELATIVE_RESOLUTION * (abs(self.empty_values) + abs(self.full_values))
        scale = np.abs(self.values).max(axis=0, initial=0)
        errors = self.standard_errors.max(axis=0, initial=0)
        return np.divide(errors, scale, out=np.zeros_like(scale), where=errors > resolution)


def estimate_shapley_values(
    evaluate: Callable[[Bools], Floats],
    player_count: int,
    max_coalition_count: int,
    precision: float,
    seed: int,
) -> ShapleyEstimate:
    """`evaluate` maps coalitions × players to coalitions × outputs.

    All coalitions are evaluated if there are at most `max_coalition_count`. Otherwise their number
    doubles until `relative_errors` is within `precision` or the maximum is reached, which is raised
    to MIN_COALITIONS_PER_PLAYER per player so that the fit is determined.
    """
    empty_values, full_values = evaluate(np.array([[False], [True]]).repeat(player_count, axis=1))
    if player_count < 2:
        values = np.tile(full_values - empty_values, (player_count, 1))
        return ShapleyEstimate(values, np.zeros_like(values), empty_values, full_values, True)
    min_count = MIN_COALITIONS_PER_PLAYER * player_count
    max_count = max(max_coalition_count, min_count)
    count = max_count if 2**player_count <= max_count else _INITIAL_COALITION_COUNT
    count = min(max(count, 2 * min_count), max_count)
    rng = np.random.default_rng(seed)
    masks, differences = np.empty((0, player_count), bool), np.empty((0, len(full_values)))
    while True:
        new_masks = _sample_new_pairs(masks, count // 2 - 1, rng)
        values, complement_values = np.split(evaluate(np.vstack([new_masks, ~new_masks])), 2)
        masks = np.vstack([masks, new_masks])
        differences = np.vstack([differences, values - complement_values])
        fit = _fit_pairs(masks, differences, full_values - empty_values)
        is_exact = len(masks) == 2 ** (player_count - 1) - 1
        estimate = ShapleyEstimate(*fit, empty_values, full_values, is_exact)
        if count == max_count or estimate.relative_errors.max() <= precision:
            return estimate
        count = max_count if 3 * count > max_count else 2 * count


def _count_pairs_by_size(player_count: int) -> Floats:
    """Count the pairs whose smaller coalition has 1, 2, … members; infinite above 2**50."""
    counts = np.full(player_count // 2, np.inf)
    for size in range(1, len(counts) + 1):
        if (count := math.comb(player_count, size)) > 2**50:
            break
        counts[size - 1] = count / (2 if 2 * size == player_count else 1)
    return counts


def _allocate_pairs(populations: Floats, pair_count: int) -> Ints:
    """Divide `pair_count` equally among the sizes, passing on what exceeds a size's population."""
    counts = np.zeros(len(populations), int)
    for rank, index in enumerate(np.argsort(populations, kind="stable")):
        counts[index] = min(populations[index], pair_count // (len(counts) - rank))
        pair_count -= counts[index]
    return counts


def _sample_new_pairs(masks: Bools, pair_count: int, rng: np.random.Generator) -> Bools:
    """Return the smaller coalitions of distinct pairs that extend `masks` to about `pair_count`."""
    player_count = masks.shape[1]
    populations = _count_pairs_by_size(player_count)
    counts = _allocate_pairs(populations, pair_count)
    missing_counts = counts - np.bincount(masks.sum(axis=1) - 1, minlength=len(counts))
    is_complete = counts == populations
    sizes = np.repeat(np.arange(len(counts)) + 1, np.where(is_complete, 0, missing_counts.clip(0)))
    blocks = [masks, rng.permuted(np.arange(player_count) < sizes[:, None], axis=1)]
    for size in (np.flatnonzero(is_complete & (missing_counts > 0)) + 1).tolist():
        members = np.array(list(combinations(range(player_count), size)))
        blocks.append(np.zeros((len(members), player_count), bool))
        np.put_along_axis(blocks[-1], members, True, axis=1)
    candidates = np.vstack(blocks)
    # Of two coalitions of equal size, the one without the first player represents the pair.
    candidates ^= (candidates[:, 0] & (2 * candidates.sum(axis=1) == player_count))[:, None]
    unique_indices, codes = factorize_rows(np.packbits(candidates, axis=1))
    return candidates[np.delete(unique_indices, codes[: len(masks)])]


def _fit_pairs(masks: Bools, differences: Floats, totals: Floats) -> tuple[Floats, Floats]:
    """Return values that sum to `totals`, and their jackknife standard errors.

    `differences` (pairs, outputs) is each coalition's value minus that of its complement.
    """
    player_count, sizes = masks.shape[1], masks.sum(axis=1)
    sampled_counts = np.bincount(sizes)[sizes]
    # The Shapley kernel's mass at each size, divided among the pairs that were drawn from it.
    masses = np.where(2 * sizes == player_count, 0.5, 1) / (sizes * (player_count - sizes))
    weights = masses / sampled_counts
    weights /= weights.sum()
    fractions = sizes[:, None] / player_count
    design, targets = masks - fractions, differences / 2 - (fractions - 0.5) * totals
    weighted = design.T * weights
    # The rows of `design` sum to 0, and the constant makes the matrix invertible in that direction.
    solver = np.linalg.pinv(weighted @ design + 1 / player_count, hermitian=True) @ weighted
    deviations = solver @ targets
    leverages = np.einsum("ij,ji->i", design, solver)[:, None]
    residuals = (targets - design @ deviations) / np.maximum(1 - leverages, 1e-3)
    unsampled_fractions = 1 - sampled_counts / _count_pairs_by_size(player_count)[sizes - 1]
    variances = solver**2 @ (unsampled_fractions[:, None] * residuals**2)
    return deviations + totals / player_count, np.sqrt(variances)
