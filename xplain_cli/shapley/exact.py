"""Exact Shapley values of any model, by evaluating every coalition on every background row."""

from collections.abc import Callable

import numpy as np
from scipy.special import comb

from xplain_cli.data.columns import Bools, Floats
from xplain_cli.perturbation.masked import select_bitwise
from xplain_cli.shapley.explainer import Attribution
from xplain_cli.shapley.game import Game, suppress_rounding_noise
from xplain_cli.shapley.sampling.rbf import RbfCoalitionTable


def compute_exact_values(
    game: Game,
    interactions: bool,
    feature_matrix: Floats,
    rbf_table: RbfCoalitionTable | None = None,
    enumerate_coalitions: Callable[[Floats], Floats] | None = None,
) -> Attribution:
    """Compute the values, and optionally interactions, of `feature_matrix` (rows, columns).

    `enumerate_coalitions` maps it to coalition values, shape (rows, outputs, coalitions).
    """
    codes = np.arange(2**game.player_count)
    members = np.column_stack([(codes >> j) & 1 == 1 for j in range(game.player_count)])
    rows = game.encode(feature_matrix)
    predictions = game.predict_verified(rows)
    if rbf_table:
        coalition_values = rbf_table.compute_coalition_values(rows)
    elif enumerate_coalitions:
        coalition_values = enumerate_coalitions(feature_matrix)
    else:
        coalition_values = _compute_coalition_values(game, rows, predictions, members)
    magnitudes = np.abs(predictions) + game.weights @ np.abs(game.background_predictions)
    magnitudes = magnitudes[..., None]
    coalition_sizes = members.sum(axis=1)
    # One axis of length 2 per player, so that a marginal contribution is a difference.
    leading_shape = coalition_values.shape[:2]
    cube = coalition_values.reshape(*leading_shape, *[2] * game.player_count, order="F")
    cube_sizes = coalition_sizes.reshape([2] * game.player_count)

    def compute_weighted_mean(contributions: Floats, other_count: int) -> Floats:
        """Average over the other players' coalitions, with equal weight for each size."""
        members = cube_sizes[(0,) * (game.player_count - other_count)]
        weights = 1 / ((other_count + 1) * comb(other_count, np.arange(other_count + 1)))
        contributions = suppress_rounding_noise(
            contributions.reshape(*leading_shape, -1), magnitudes
        )
        return contributions @ weights[members].ravel()

    values = np.empty((*leading_shape, game.player_count))
    pairs = np.zeros((*values.shape, game.player_count)) if interactions else None
    for i in range(game.player_count):
        contributions = np.diff(cube, axis=2 + i)
        values[..., i] = compute_weighted_mean(contributions, game.player_count - 1)
        if pairs is not None:
            for j in range(i):
                joint = compute_weighted_mean(
                    np.diff(contributions, axis=2 + j), game.player_count - 2
                )
                pairs[..., i, j] = pairs[..., j, i] = joint / 2
    if pairs is not None:
        pairs += (values - pairs.sum(axis=-1))[..., None] * np.eye(game.player_count)
    return Attribution(values, interactions=pairs)


def _compute_coalition_values(
    game: Game, rows: Floats, row_predictions: Floats, members: Bools
) -> Floats:
    """Return the mean prediction minus the base value, shape (rows, outputs, coalitions)."""
    background_count, proper_coalition_count = len(game.background), len(members) - 2
    coalition_values = np.zeros((len(rows), len(members), len(game.base_values)))
    coalition_values[:, -1] = row_predictions - game.base_values
    for first in range(0, background_count, game.rows_per_call):
        background_indices = np.arange(first, min(first + game.rows_per_call, background_count))
        background_rows = game.encode_background_rows(background_indices)
        step = game.rows_per_call // len(background_indices)
        for start in range(0, len(rows) * proper_coalition_count, step):
            pair_indices = np.arange(start, min(start + step, len(rows) * proper_coalition_count))
            row, coalition = np.divmod(pair_indices, proper_coalition_count)
            present = members[coalition + 1][:, None, game.player_indices]
            masked_rows = select_bitwise(present, rows[row, None], background_rows)
            masked_predictions = game.predict(masked_rows.reshape(-1, rows.shape[1]))
            masked_predictions = masked_predictions.reshape(*masked_rows.shape[:2], -1)
            coalition_values[row, coalition + 1] += game.weights[background_indices] @ (
                masked_predictions - game.background_predictions[background_indices]
            )
    return coalition_values.transpose(0, 2, 1)
