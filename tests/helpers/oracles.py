"""Shapley values computed from their definition, sharing no code with xplain.

A game is an array with one axis of length 2 for each player: absent, present.
"""

from itertools import combinations, product
from math import factorial

import numpy as np
import pandas as pd


def build_marginal_game(predict, row, background, players=None, weights=None):
    """Return each coalition's mean prediction, with its players' columns taken from `row`."""
    players = players or [[name] for name in background]
    coalitions = np.array(list(product((False, True), repeat=len(players))))
    row_indices = np.tile(np.arange(len(background)), len(coalitions))
    rows = background.iloc[row_indices].reset_index(drop=True)
    for names, is_present in zip(players, coalitions.T, strict=True):
        # The index after the last background row selects the value of `row`.
        indices = np.where(is_present.repeat(len(background)), len(background), row_indices)
        for name in names:
            value = pd.Series(row[name], [0], background[name].dtype)
            rows[name] = pd.concat([background[name], value]).iloc[indices].set_axis(rows.index)
    predictions = np.asarray(predict(rows), dtype=float)
    return np.average(predictions.reshape(*[2] * len(players), -1), axis=-1, weights=weights)


def compute_shapley_values(game):
    return np.array([_sum_weighted(np.diff(game, axis=i).squeeze(i)) for i in range(game.ndim)])


def compute_shapley_interactions(game):
    """Return half of each pair's interaction index. The diagonal completes each player's value."""
    matrix = np.zeros((game.ndim, game.ndim))
    for i, j in combinations(range(game.ndim), 2):
        differences = np.diff(np.diff(game, axis=i), axis=j).squeeze((i, j))
        matrix[i, j] = matrix[j, i] = _sum_weighted(differences) / 2
    return matrix + np.diag(compute_shapley_values(game) - matrix.sum(axis=1))


def _sum_weighted(differences):
    other_count = differences.ndim
    weights = [
        factorial(k) * factorial(other_count - k) / factorial(other_count + 1)
        for k in range(other_count + 1)
    ]
    return float(np.sum(differences * np.array(weights)[np.indices(differences.shape).sum(axis=0)]))
