"""A surrogate of a game whose Shapley values are known, and its leave-one-out regression.

A coalition is a vector of *signs*: 1 for a member, -1 for another player, and 0 for a player that
is not in the game. The surrogate is linear in the signs, plus a cubic polynomial of their
projections on a few directions. Even terms have no Shapley value. All arrays have a leading axis of
independent games, and `differs`, of shape (games, players), is the mask of each game's players.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import sposv

from xplain_cli.data.columns import Bools, Floats, Ints

MIN_PLAYERS = 4
"""With fewer, every coalition or its complement has one player."""
_DIRECTION_COUNT = 4
_CUBIC_FACTORS = np.array(list(combinations_with_replacement(range(_DIRECTION_COUNT), 3))).T
"""Shape (3, cubic terms): the directions that each term multiplies."""
_RIDGE_PER_PLAYER = 0.5
"""The weight of the prior that all coefficients are 0, in coalitions."""


class SurrogateBasis(NamedTuple):
    """The terms of each game's surrogate."""

    differs: Bools
    directions: Floats
    """Shape (games, directions, players)."""
    cubic_values: Floats
    """Shape (games, players, cubic terms): each term's Shapley values without its singletons'."""

    def take(self, game_indices: Ints) -> SurrogateBasis:
        return SurrogateBasis._make(array[game_indices] for array in self)


def build_surrogate_basis(differs: Bools, candidates: Floats) -> SurrogateBasis:
    """The directions span the coalition's size and `candidates`, shape (3, games, players)."""
    directions = np.linalg.qr(np.stack([differs, *(candidates * differs)], axis=2)).Q.mT
    # Since sizes are uniform, the first projection would have a variance of about players / 3.
    directions[:, 0] *= np.sqrt(3 / differs.sum(axis=1))[:, None]
    directions *= differs[:, None]
    factors = directions[:, _CUBIC_FACTORS].swapaxes(0, 1)
    totals, values = factors.sum(axis=3, keepdims=True), np.zeros(factors.shape[1:])
    # The Shapley values of (a · signs)(b · signs)(c · signs), in closed form.
    for a, b, c in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        products = factors[b] * factors[c]
        pair_terms = totals[b] * totals[c] + 2 * products.sum(axis=2, keepdims=True)
        values += 2 / 3 * (factors[a] * pair_terms - 2 * totals[a] * products)
    singletons = (2 * factors - totals).prod(axis=0)
    values = center_values(values, differs) - compute_singleton_values(singletons, differs)
    return SurrogateBasis(differs, directions.astype(np.float32), values.mT.astype(np.float32))


def compute_singleton_values(values: Floats, differs: Bools) -> Floats:
    """Return the part of the Shapley values that is due to single players and their complements.

    `values`, shape (games, outputs, players), are half the differences between the two.
    """
    return center_values(values, differs) * 2 / (differs.sum(axis=1) - 1).clip(min=1)[:, None, None]


def center_values(values: Floats, differs: Bools) -> Floats:
    """Subtract from `values`, shape (games, outputs, players), their mean over the players."""
    weights = differs[:, None] / differs.sum(axis=1).clip(min=1)[:, None, None]
    return (values - np.vecdot(values, weights)[..., None]) * differs[:, None]


def compute_corrections(
    basis: SurrogateBasis, members: Bools, values: Floats
) -> tuple[Floats, Floats]:
    """Return each coalition's estimate of Shapley values, and its leverage in the regression.

    The shapes are (games, outputs, players, coalitions) and (games, coalitions).

    `members`, shape (games, players, coalitions), are random coalitions whose size is uniform
    between 2 and players - 2. `values`, shape (games, outputs, coalitions), are at most about 1.
    The estimates are unbiased for the game in which the coalitions of other sizes have the value 0.
    """
    game_count, width, coalition_count = members.shape
    # Rounding only makes the fit less accurate, so float32 suffices.
    is_player = basis.differs[..., None].astype(np.float32)
    n, signs = is_player.sum(axis=1, keepdims=True), members * np.float32(2) - is_player
    imbalances = signs.sum(axis=1, keepdims=True) / n
    # An estimate without a surrogate is `target × design[:, :width]`.
    scales, linear_value = np.sqrt((n - 1) / (n * (1 - imbalances**2))), 2 * (n - 3) / (n - 1)
    design = np.empty((game_count, width + 1 + _CUBIC_FACTORS.shape[1], coalition_count), "f4")
    np.subtract(signs, imbalances * is_player, out=design[:, :width])
    design[:, width, None] = imbalances  # a function of the size alone has no Shapley value
    projections = basis.directions @ signs
    first, second, third = (projections.take(indices, axis=1) for indices in _CUBIC_FACTORS)
    first *= second
    np.multiply(first, third, out=design[:, width + 1 :])
    design *= scales

    identity = np.eye(design.shape[1], dtype=np.float32)
    grams = design @ design.mT + _RIDGE_PER_PLAYER * n * identity
    # Twice as fast as `numpy.linalg.inv` on such small matrices.
    influences = np.array([sposv(gram, identity)[1] for gram in grams]) @ design
    leverages = np.einsum("gtc,gtc->gc", influences, design)[:, None]
    targets = values.astype(np.float32) * (scales * linear_value)
    held_out_residuals = (targets - targets @ influences.mT @ design) / (1 - leverages)
    # How the surrogate's Shapley values depend on each coalition's target.
    value_influences = basis.cubic_values / linear_value @ influences[:, width + 1 :]
    value_influences += influences[:, :width]
    corrections = held_out_residuals[:, :, None] * (design[:, :width] - value_influences)[:, None]
    corrections += (targets @ value_influences.mT)[..., None]
    return corrections, leverages[:, 0]
