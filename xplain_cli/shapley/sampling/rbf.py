"""Shapley values of RBF expansions, such as an SVM's decision function.

A Gaussian basis function is a product of one factor per player. A coalition's value is therefore
the product of the row's factors for the present players and the background's mean product for the
absent ones. The latter is computed once, for all explained rows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.selection import make_even_indices
from xplain_cli.shapley.game import Game

_TARGET_PERMUTATION_FACTORS, _MAX_PERMUTATION_FACTORS = 6_000_000, 10_000_000
_MAX_FACTORS_PER_ROW = 2_000_000
_FACTOR_BATCH_SIZE = 6_000_000
_MAX_PRODUCTS = 2**21


@dataclass(frozen=True)
class RbfExpansion:
    """A model as a weighted sum of Gaussian basis functions."""

    game: Game
    exponents: list[Floats]
    """For each player, the coefficients of its inputs, their squared norm and 1, by basis function.
    """
    coefficients: Floats
    """Shape (basis functions, outputs)."""

    @property
    def permutation_count(self) -> int:
        """As many as are cheap to precompute, and enough to estimate their variance."""
        min_count = np.clip(_MAX_PERMUTATION_FACTORS // self.factor_count, 16, 64)
        return int(np.clip(_TARGET_PERMUTATION_FACTORS // self.factor_count, min_count, 384))

    @property
    def factor_count(self) -> int:
        """The number of factors per row."""
        return self.game.player_count * len(self.coefficients)

    def compute_factors(self, rows: Floats, dtype: type = np.float64) -> Floats:
        """Return shape (players, rows, basis functions) for the encoded `rows`."""
        factors: Floats = np.empty(
            (self.game.player_count, len(rows), len(self.coefficients)), dtype
        )
        squared_norms = np.zeros((self.game.player_count, len(rows)))
        np.add.at(squared_norms, self.game.player_indices, rows.T**2)
        terms = np.vstack([rows.T, squared_norms, np.ones_like(squared_norms)])[self._term_order]
        start = 0
        for player, exponents in enumerate(self.exponents):
            factors[player] = terms[start : start + len(exponents)].T @ exponents
            start += len(exponents)
        return np.exp(factors, out=factors)

    @cached_property
    def _term_order(self) -> Ints:
        """The permutation of stacked inputs, squared norms and ones to the order of `exponents`."""
        players = np.arange(self.game.player_count)
        return np.argsort(np.r_[self.game.player_indices, players, players], kind="stable")


def build_rbf_expansion(game: Game) -> RbfExpansion | None:
    """Return None unless the predictions are linear in a small enough RBF expansion."""
    layer = game.layer
    if layer is None or layer.rbf_coefficients is None or layer.squared_norm_weights is None:
        return None
    if game.player_count * len(layer.rbf_coefficients) > _MAX_FACTORS_PER_ROW:
        return None
    # The link must be linear, as it is for a decision score but not for a probability.
    rows = make_even_indices(len(game.background), 128)
    sums = layer.reduce(layer.compute_preactivations(game.encode_background_rows(rows)))
    predictions = game.background_predictions[rows]
    low, high = sums.argmin(), sums.argmax()
    if len(np.unique(sums)) < 3:
        return None
    slope = (predictions[high] - predictions[low]) / (sums[high] - sums[low])
    linear_predictions = (sums - sums[low]) * slope + predictions[low]
    if np.abs(linear_predictions - predictions).max() > 1e-9 * np.ptp(predictions):
        return None
    exponents = []
    for player in range(game.player_count):
        weights = layer.weights[game.player_indices == player]
        offset = (weights**2).sum(axis=0) / (4 * layer.squared_norm_weights)
        exponents.append(np.vstack([weights, layer.squared_norm_weights, offset]))
    return RbfExpansion(game, exponents, layer.rbf_coefficients * slope)


@dataclass(frozen=True)
class RbfCoalitionTable:
    """The background's part of every coalition's value, for exact enumeration."""

    expansion: RbfExpansion
    absent_products: Floats
    """Shape (coalitions, basis functions): the background's mean product over absent players."""

    def compute_coalition_values(self, rows: Floats) -> Floats:
        """Return the mean prediction minus the base value, shape (rows, outputs, coalitions)."""
        factors, coefficients = self.expansion.compute_factors(rows), self.expansion.coefficients
        coalition_values = np.array(
            [
                (_compute_coalition_products(row_factors) * self.absent_products) @ coefficients
                for row_factors in factors.swapaxes(0, 1)
            ]
        )
        return (coalition_values - coalition_values[:, :1]).transpose(0, 2, 1)


def build_coalition_table(expansion: RbfExpansion) -> RbfCoalitionTable | None:
    """Precompute the table, or return None if it would exceed `_MAX_PRODUCTS` entries."""
    game = expansion.game
    batch_size = _MAX_PRODUCTS // (2**game.player_count * len(expansion.coefficients))
    if not batch_size:
        return None
    means: Floats = np.zeros((2**game.player_count, len(expansion.coefficients)))
    for start in range(0, len(game.weights), batch_size):
        rows = np.arange(start, min(start + batch_size, len(game.weights)))
        means += game.weights[rows] @ _compute_coalition_products(
            expansion.compute_factors(game.encode_background_rows(rows))
        )
    return RbfCoalitionTable(expansion, means[::-1])


def _compute_coalition_products(factors: Floats) -> Floats:
    """Return the product of `factors` for every coalition, indexed by its bit mask."""
    products = np.ones((2 ** len(factors), *factors.shape[1:]))
    for player, factor in enumerate(factors):
        np.multiply(products[: 2**player], factor, out=products[2**player : 2 ** (player + 1)])
    return products


@dataclass(frozen=True)
class SharedPermutations:
    """Sampled permutations that all explained rows share, with the background's part of each."""

    expansion: RbfExpansion
    orders: Ints
    """Shape (permutations, players): the order in which players join."""
    background_indices: Ints
    """Shape (permutations, strata)."""
    background_means: Floats
    """Shape (permutations, outputs): the mean prediction of those background rows."""
    absent_products: Floats
    """Shape (permutations, 2 directions, steps, basis functions): their mean product over the
    players that have not yet joined."""

    def compute_contributions(self, rows: Floats, predictions: Floats) -> Floats:
        """Return marginal contributions of shape (rows, permutations, outputs, players)."""
        factors = self.expansion.compute_factors(rows, np.float32)
        coefficients, player_count = self.expansion.coefficients.astype(np.float32), len(factors)
        contributions = np.empty((len(rows), len(self.orders), predictions.shape[1], player_count))
        for permutation, order in enumerate(self.orders):
            forward, backward = (
                _compute_cumulative_products(factors, direction[:-1])
                @ (absent[..., None] * coefficients)
                for direction, absent in zip(
                    (order, order[::-1]), self.absent_products[permutation], strict=True
                )
            )
            ends = (predictions - self.background_means[permutation])[None]
            half_differences = np.concatenate([-ends, forward - backward[::-1], ends]) / 2
            in_join_order = np.diff(half_differences, axis=0).transpose(1, 2, 0)
            contributions[:, permutation][..., order] = in_join_order
        return contributions


def sample_shared_permutations(
    expansion: RbfExpansion, background_indices: Ints, stratum_weights: Floats, seed: int
) -> SharedPermutations:
    """Sample one permutation per row of `background_indices`, shape (permutations, strata)."""
    game = expansion.game
    orders = np.argsort(
        np.random.default_rng([seed, 1]).random((len(background_indices), game.player_count))
    )

    absent_products = np.zeros(
        (len(background_indices), 2, game.player_count - 1, len(expansion.coefficients)), np.float32
    )
    batch_size = max(1, _FACTOR_BATCH_SIZE // expansion.factor_count)
    weights = stratum_weights.astype(np.float32)

    def fill_products(permutation_slice: slice) -> None:
        rows = game.encode_background_rows(background_indices[permutation_slice.start])
        order = orders[permutation_slice.start]
        for row_slice in parallel.make_slices(len(rows), batch_size):
            factors = expansion.compute_factors(rows[row_slice], np.float32)
            for means, direction in zip(
                absent_products[permutation_slice.start], (order, order[::-1]), strict=True
            ):
                products = _compute_cumulative_products(factors, direction[:0:-1])
                means[::-1] += weights[row_slice] @ products

    parallel.map_in_threads(fill_products, len(background_indices), 1)
    return SharedPermutations(
        expansion,
        orders,
        background_indices,
        stratum_weights @ game.background_predictions[background_indices],
        absent_products,
    )


def _compute_cumulative_products(factors: Floats, order: Ints) -> Floats:
    """Return the cumulative products of the players' `factors`, taken in `order`."""
    products = factors[order]
    for step in range(1, len(products)):
        products[step] *= products[step - 1]
    return products
