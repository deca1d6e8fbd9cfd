"""SAGE values: the Shapley values of the reduction in the mean loss (Covert et al., 2020).

A coalition predicts a row by averaging over background rows that fill in the other columns, and
its value is the negated loss of that average. Each draw takes one row and one permutation.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.selection import sample_rows
from xplain_cli.metrics.estimates import to_estimate
from xplain_cli.metrics.scored_rows import ScoredRows
from xplain_cli.results.estimate import Estimate
from xplain_cli.shapley.game import Game, build_game, suppress_rounding_noise
from xplain_cli.shapley.prefixes import select_prefix_predictor
from xplain_cli.stats.measurement import Measurement, measure_mean
from xplain_cli.stats.weights import compute_mean, fill_weights, resample_indices

type LossFunction = Callable[[Floats, Floats], Floats]
"""Maps predictions of variants × rows × outputs, and the target, to variants × rows."""

_BACKGROUND_ROWS_PER_DRAW = 10
_MAX_BACKGROUND_ROWS = 10_000
_MIN_DEFAULT_DRAWS, _MAX_DEFAULT_DRAWS = 256, 4096
_DEFAULT_PREDICTION_BUDGET = 2**18


@dataclass(frozen=True)
class SageValues:
    """Each feature's estimated reduction of the mean loss."""

    values: dict[str, Estimate]
    """By feature group, largest first. Intervals cover the sampling of rows and permutations."""
    constant_loss: float
    """The mean loss of the background's mean prediction."""


def compute_sage_values(
    scored: ScoredRows,
    data: ExplanationData,
    compute_losses: LossFunction,
    draw_count: int | None,
    seed: int,
) -> SageValues:
    """Estimate the values, which sum exactly to the loss reduction over all of `scored`."""
    model = scored.model
    background = sample_rows(data.background.drop_zero_weight_rows(), _MAX_BACKGROUND_ROWS, seed)
    outputs = list(range(len(model.labels)))
    game = build_game(model, replace(data, background=background), outputs, on_margin=False)
    predictions_per_draw = game.player_count * _BACKGROUND_ROWS_PER_DRAW
    if draw_count is None:
        budgeted_count = _DEFAULT_PREDICTION_BUDGET // predictions_per_draw
        draw_count = min(max(budgeted_count, _MIN_DEFAULT_DRAWS), _MAX_DEFAULT_DRAWS)
    constant = np.broadcast_to(game.base_values, scored.predictions.shape)
    constant_losses, losses = compute_losses(
        np.stack([constant, scored.predictions]), scored.target
    )
    reductions = constant_losses - losses
    # Systematic sampling along the reductions stratifies the rows by them.
    order, weights = np.argsort(reductions), fill_weights(scored.weights, len(scored))
    row_indices = order[resample_indices(weights[order], draw_count, np.random.default_rng(seed))]
    sample = scored.select_rows(row_indices)
    predictor = select_prefix_predictor(
        model, data, game, outputs, draw_count, _BACKGROUND_ROWS_PER_DRAW
    )
    sampler = _BackgroundSampler(game, scored.outputs[-1])

    def sample_chunk(draws: slice) -> Floats:
        """Return draws × players of marginal contributions to the loss reduction."""
        generator, count = np.random.default_rng([seed, draws.start]), draws.stop - draws.start
        ranks = np.argsort(generator.random((count, game.player_count)))
        predictions = predictor.predict(
            sample.rows.feature_matrix[draws],
            sample.predictions[draws],
            sampler.sample_indices(count, generator),
            ranks,
        )
        losses = compute_losses(predictions.mean(axis=2), sample.target[draws])
        steps = suppress_rounding_noise(losses[:-1] - losses[1:], np.abs(losses[1:]))
        return np.take_along_axis(steps.T, ranks, axis=1)

    chunks = parallel.map_chunks(
        sample_chunk, draw_count, predictor.draws_per_call, "Loss attribution"
    )
    total = measure_mean(reductions, scored.weights)
    estimates = _estimate_means(np.concatenate(list(chunks)), row_indices, total)
    values = {group.name: estimate for group, estimate in zip(data.groups, estimates, strict=True)}
    return SageValues(
        dict(sorted(values.items(), key=lambda item: -item[1].value)),
        float(compute_mean(constant_losses, scored.weights)),
    )


class _BackgroundSampler:
    """Samples the background of `game`, stratified by its predictions of `sorted_output`."""

    def __init__(self, game: Game, sorted_output: int) -> None:
        self._order = np.argsort(game.background_predictions[:, sorted_output], kind="stable")
        self._cumulative_weights = np.cumsum(game.weights[self._order])[:-1]

    def sample_indices(self, draw_count: int, generator: np.random.Generator) -> Ints:
        """Return draws × background rows, with one row from each stratum of the predictions."""
        offsets = generator.random((draw_count, _BACKGROUND_ROWS_PER_DRAW))
        levels = (offsets + np.arange(_BACKGROUND_ROWS_PER_DRAW)) / _BACKGROUND_ROWS_PER_DRAW
        return self._order[self._cumulative_weights.searchsorted(levels)]


def _estimate_means(contributions: Floats, row_indices: Ints, total: Measurement) -> list[Estimate]:
    """Average draws × players, with their sum, whose mean is `total`, as a control variate."""
    _, clusters, draw_counts = np.unique(row_indices, return_inverse=True, return_counts=True)
    sums = contributions.sum(axis=1)
    centered_sums = sums - sums.mean()
    variance = centered_sums @ centered_sums
    slopes = centered_sums @ contributions / (variance or 1.0)
    estimates = []
    for values, slope in zip(contributions.T, slopes, strict=True):
        # The draws of one row are not independent.
        row_means = np.bincount(clusters, values - slope * sums) / draw_counts
        residual = measure_mean(row_means, 1.0 * draw_counts)
        deviations = np.append(residual.deviations, slope * total.deviations)
        value = float(residual.value + slope * total.value)
        estimates.append(to_estimate(Measurement(value, deviations)))
    return estimates
