"""Control variates: the main effect of each player's value on the prediction.

Most of the variance from sampling the background comes from the sampled row's main effects. Their
mean over the whole background is known, so they can be subtracted. An inaccurate main effect slows
convergence, but adds no bias.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.factorize import factorize_rows
from xplain_cli.perturbation.affine_update import compute_crossed_preactivations
from xplain_cli.perturbation.masked import select_bitwise
from xplain_cli.shapley.game import Game, suppress_rounding_noise

_ANCHOR_COUNT = 12
_MAX_GRID_VALUE = 1e300
_NUMERIC_GRID_SIZE = 32
_CATEGORICAL_GRID_SIZE = 1024


@dataclass(frozen=True)
class MainEffect:
    """One player's main effect, as a function of its value."""

    ranks: Ints
    """For each background row, the index of its value among the player's distinct values."""
    effects: Floats
    """Shape (distinct values, outputs), centered on the background mean."""


def estimate_main_effects(game: Game, data: ExplanationData, seed: int) -> list[MainEffect]:
    """Estimate each player's partial dependence on a grid, averaged over a few anchor rows."""
    rng = np.random.default_rng(seed)
    anchors = game.encode_background_rows(
        rng.choice(len(game.weights), _ANCHOR_COUNT, p=game.weights)
    )
    main_effects, predict_means = [], _build_mean_predictor(game, anchors)
    unique_indices: Ints
    ranks: Ints
    for player, group in enumerate(data.groups):
        group_values = game.background[:, group.column_indices]
        if (
            len(group.column_indices) == 1
            and data.columns[group.column_indices[0]].kind != "category"
        ):
            values, unique_indices, ranks = np.unique(
                group_values[:, 0], return_index=True, return_inverse=True
            )
            grid_size = _NUMERIC_GRID_SIZE
        else:
            unique_indices, ranks = factorize_rows(group_values)
            values, grid_size = np.arange(len(unique_indices), dtype=float), _CATEGORICAL_GRID_SIZE
        # NaN sorts last. It is a separate grid point, after the largest number.
        non_missing_count = int((~np.isnan(values)).sum())
        grid_indices = np.unique(
            np.r_[np.linspace(0, max(non_missing_count - 1, 0), grid_size), len(values) - 1].round()
        )
        grid_indices = grid_indices.astype(np.intp)
        positions = np.nan_to_num(
            values.clip(-_MAX_GRID_VALUE, _MAX_GRID_VALUE), nan=2 * _MAX_GRID_VALUE
        )
        means = predict_means(player, unique_indices[grid_indices])
        effects = np.column_stack(
            [np.interp(positions, positions[grid_indices], mean) for mean in means.T]
        )
        effects = np.nan_to_num(suppress_rounding_noise(effects - effects[0], np.abs(effects)))
        effects -= np.bincount(ranks, game.weights) @ effects
        main_effects.append(MainEffect(ranks.astype(np.int32), effects))
    return main_effects


def _build_mean_predictor(game: Game, anchors: Floats) -> Callable[[int, Ints], Floats]:
    """Build a function from a player and background row indices to shape (indices, outputs).

    It returns the mean prediction of `anchors` with the player's value from each of those rows.
    """
    layer = game.layer
    preactivations = layer.compute_preactivations(anchors) if layer else np.empty(0)

    def predict_means(player: int, background_indices: Ints) -> Floats:
        mask = game.player_indices == player
        if not game.is_used[mask].any():
            return np.zeros((len(background_indices), len(game.base_values)))
        replacements = game.encode_background_rows(background_indices)
        if layer is None:
            rows = select_bitwise(mask, replacements[:, None], anchors)
            predictions = game.predict(rows.reshape(-1, len(mask)))
        else:
            crossed = compute_crossed_preactivations(
                layer, mask, anchors, preactivations, replacements
            )
            # An extreme value can overflow float32, which only degrades this main effect.
            with np.errstate(all="ignore"):
                reduced = layer.reduce(crossed.reshape(-1, crossed.shape[2]))
            predictions = layer.link(np.nan_to_num(reduced).astype(float))
        return predictions.reshape(len(background_indices), len(anchors), -1).mean(axis=1)

    return predict_means
