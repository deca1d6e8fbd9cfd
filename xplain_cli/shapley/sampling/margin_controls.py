"""Exact Shapley values of a `CompositeModel`'s margins, as control variates for its prediction.

A player's contribution to the prediction is about the link's slope times its contribution to the
margin. That slope depends on the background row, so each margin gives two controls: its
contributions, and those multiplied by the rank of the background row's prediction. The mean of the
second is the Shapley value against a background that is weighted by that rank.
"""

from dataclasses import dataclass, replace

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.models.composite import CompositeModel
from xplain_cli.shapley.game import Game, compute_shifted_mean
from xplain_cli.trees.kernels.tree_shap import TreeBackground, TreeShap, build_tree_shap
from xplain_cli.trees.truncation import truncate_forest

_RIDGE_PENALTY = 1e-6
_MAX_TABLE_ENTRIES = 16_000_000
"""Few enough that tree SHAP is exact, and cheaper than the draws."""


@dataclass(frozen=True)
class _Weighting:
    """One weighting of the background."""

    factors: Floats
    """For each background row, the factor on its weight. Their weighted mean is 1."""
    tree_shap: TreeShap | None
    mean_terms: Floats
    """Shape (players, linear margins)."""


@dataclass(frozen=True)
class MarginControls:
    """The controls: each margin at `margin_indices`, under each weighting."""

    margin_indices: list[int]
    weightings: list[_Weighting]

    def compute_means(self, inputs: Floats, terms: Floats) -> Floats:
        """Return shape (rows, controls, players), given the rows' inputs and linear terms."""
        means = []
        for weighting in self.weightings:
            if weighting.tree_shap:
                means.append(weighting.tree_shap.compute_values(inputs)[0])
            means.append((terms - weighting.mean_terms).swapaxes(1, 2))
        return np.hstack(means)

    def compute_draws(self, contributions: Floats, background_indices: Ints) -> Floats:
        """Map the margins' `contributions` to those of the controls.

        Both have shape (rows, margins or controls, draws, players); `background_indices` has shape
        (rows, draws).
        """
        factors = np.stack([item.factors[background_indices] for item in self.weightings], axis=1)
        draws = contributions[:, None, self.margin_indices] * factors[:, :, None, :, None]
        return draws.reshape(len(draws), -1, *draws.shape[3:])


def add_control_margins(
    composite: CompositeModel, input_groups: Ints
) -> tuple[CompositeModel, list[int]]:
    """Return `composite` with the indices of its margins that serve as controls.

    A forest that is too deep for exact values is represented by a truncated copy, which is added as
    a leading margin that the link ignores.
    """
    max_entries = _MAX_TABLE_ENTRIES / max(len(composite.forests), 1)
    copies = [truncate_forest(forest, input_groups, max_entries) for forest in composite.forests]
    added = [forest for forest in copies if forest is not None]
    is_control = [True] * len(added) + [forest is None for forest in copies]
    is_control += [True] * len(composite.intercept)
    extended = replace(
        composite,
        forests=[*added, *composite.forests],
        link=lambda margins: composite.link(margins[:, len(added) :]),
        scales=np.r_[np.zeros(len(added)), composite.scales],
    )
    return extended, np.flatnonzero(is_control).tolist()


def build_margin_controls(
    composite: CompositeModel,
    margin_indices: list[int],
    game: Game,
    inputs: Floats,
    terms: Floats,
    input_groups: Ints,
    row_count: int,
) -> MarginControls:
    """Prepare for `row_count` rows at a time. `inputs` and `terms` are the background's."""
    predictions = game.background_predictions[:, -1]
    ranks = np.searchsorted(np.sort(predictions), predictions, side="right")
    forests = [forest for index, forest in enumerate(composite.forests) if index in margin_indices]
    weightings = []
    for factors in (np.ones(len(ranks)), ranks / (game.weights @ ranks)):
        weights, tree_shap = game.weights * factors, None
        if forests:
            tree_shap = build_tree_shap(
                forests,
                range(len(forests)),
                input_groups,
                group_count=game.player_count,
                row_count=row_count,
                background=TreeBackground(inputs, weights if np.ptp(weights) else None, seed=0),
                interactions=False,
            )
            assert not tree_shap.sample_size
        mean_terms = compute_shifted_mean(terms.reshape(len(terms), -1), weights)
        weightings.append(_Weighting(factors, tree_shap, mean_terms.reshape(terms.shape[1:])))
    return MarginControls(margin_indices, weightings)


def combine_controls(by_output: Floats, by_control: Floats, means: Floats) -> Floats:
    """Return, for each output, the centered combination of the controls that best cancels it.

    `by_output` and the result have shape (rows, outputs, draws, players); `by_control` has shape
    (rows, controls, draws, players), and its true `means` have shape (rows, controls, players).
    """
    regressors = by_control.reshape(*by_control.shape[:2], -1)
    gram, diagonal = regressors @ regressors.mT, np.arange(means.shape[1])
    # Controls may be collinear, or zero.
    gram[:, diagonal, diagonal] *= 1 + _RIDGE_PENALTY
    gram[:, diagonal, diagonal] += np.finfo(np.float32).tiny
    slopes = np.linalg.solve(gram, regressors @ by_output.reshape(*by_output.shape[:2], -1).mT).mT
    return (slopes @ means)[:, :, None] - (slopes @ regressors).reshape(by_output.shape)
