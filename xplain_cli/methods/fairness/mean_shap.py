"""The mean SHAP values of sets of rows, against one background.

If explaining every row is affordable, the means are those of the rows' values. Otherwise they are
estimated directly, which needs far fewer predictions than estimating each row: a draw is a row of
the set, a background row and a permutation, and the mean of its marginal contributions is unbiased.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from xplain_cli import parallel
from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.dataset import Dataset, ExplanationData
from xplain_cli.diagnostics import Diagnostics
from xplain_cli.models.model import Model
from xplain_cli.shapley.dispatch import get_attribution_unit, select_explainer
from xplain_cli.shapley.explainer import Explainer, ShapleyConfig
from xplain_cli.shapley.game import Game, build_game
from xplain_cli.shapley.prefixes import PrefixPredictor, select_prefix_predictor
from xplain_cli.stats.weights import fill_weights, resample_indices

# An explainer sizes its chunks by their cost, so a chunk count is a budget.
_MAX_CHUNKS_BY_METHOD = {
    "linear": math.inf,
    "additive": math.inf,
    "tree": 128,
    "blend": 128,
    "sampling": 0,
}
_DEFAULT_MAX_CHUNKS = 16
_PREDICTION_BUDGET = 2**20
_MIN_DRAWS, _MAX_DRAWS = 128, 8192
_PREDICTIONS_PER_CHUNK = 2**16
_BATCH_COUNT = 32


@dataclass(frozen=True)
class MeanShapValues:
    """The mean SHAP values of each set of rows, with their standard errors if sampled."""

    values: Floats
    """Shape (sets, features). A set's values sum to its mean output minus the base value."""
    method: str
    unit: str
    diagnostics: Diagnostics
    errors: Floats | None = None
    """In the same shape, if each row's values are estimates: their mean standard errors."""
    batch_means: Floats | None = None
    """Shape (sets, batches, features), if the means are estimated directly."""

    @property
    def exact(self) -> bool:
        return self.errors is None and self.batch_means is None

    def split_gap(self, first: int, second: int) -> tuple[Floats, Floats | None]:
        """Return each feature's part of set `first` minus set `second`, and its standard error."""
        errors = None if self.errors is None else np.hypot(self.errors[first], self.errors[second])
        if self.batch_means is not None:
            differences = self.batch_means[first] - self.batch_means[second]
            errors = differences.std(axis=0, ddof=1) / np.sqrt(len(differences))
        return self.values[first] - self.values[second], errors


def make_gap_config(
    model: Model, output: int, seed: int, explain_prediction: bool = False
) -> ShapleyConfig:
    """Explain the margin if it determines the prediction, which one of several classes does not."""
    is_multi_class = len(model.classes) > 2
    return ShapleyConfig(
        outputs=[output], seed=seed, explain_prediction=explain_prediction or is_multi_class
    )


def compute_mean_shap_values(
    model: Model,
    data: ExplanationData,
    predictions: Floats,
    row_sets: Sequence[Ints],
    config: ShapleyConfig,
    draw_count: int | None = None,
) -> MeanShapValues:
    """Average the SHAP values of the one output in `config` over each of `row_sets`.

    `predictions`, shape (rows, outputs), are the model's own for `data.rows`. A set holds indices
    of those rows, and sets may overlap. With a `draw_count`, the means are estimated from that many
    draws for each set.
    """
    explainer = select_explainer(model, data, config)
    unit = get_attribution_unit(model, explainer)
    max_chunks = _MAX_CHUNKS_BY_METHOD.get(explainer.method, _DEFAULT_MAX_CHUNKS)
    if draw_count is None and len(data.rows) <= max_chunks * explainer.rows_per_chunk:
        values, errors = _average_row_values(explainer, data.rows, predictions, row_sets)
        diagnostics = Diagnostics.from_sources(explainer)
        return MeanShapValues(values, explainer.method, unit, diagnostics, errors)
    game = build_game(model, data, list(config.outputs), explainer.on_margin)
    default_count = _PREDICTION_BUDGET // (len(row_sets) * game.player_count)
    draw_count = draw_count or min(max(default_count, _MIN_DRAWS), _MAX_DRAWS)
    draw_count += -draw_count % _BATCH_COUNT
    if explainer.on_margin:
        predictions = model.capabilities.predict_verified_margins(
            data.rows.feature_matrix, predictions
        )
    outputs = list(config.outputs)
    predictor = select_prefix_predictor(
        model, data, game, outputs, draw_count * len(row_sets), on_margin=explainer.on_margin
    )
    batch_means = _sample_means(
        game, predictor, data.rows, predictions[:, outputs[0]], row_sets, draw_count, config.seed
    )
    values = batch_means.mean(axis=1)
    return MeanShapValues(values, "sampling", unit, Diagnostics(), batch_means=batch_means)


def _average_row_values(
    explainer: Explainer, rows: Dataset, predictions: Floats, row_sets: Sequence[Ints]
) -> tuple[Floats, Floats | None]:
    """Reduce each chunk as it is explained, so that no row's values are kept."""
    weights = fill_weights(rows.weights, len(rows))
    fractions = sparse.csr_array(
        (
            np.concatenate([weights[indices] / weights[indices].sum() for indices in row_sets]),
            np.concatenate(row_sets),
            np.cumsum([0, *map(len, row_sets)]),
        ),
        shape=(len(row_sets), len(rows)),
    ).tocsc()
    feature_matrix = rows.feature_matrix

    def sum_chunk(row_slice: slice) -> Floats:
        attribution = explainer.explain(feature_matrix[row_slice], predictions[row_slice])
        values = attribution.values[:, 0].astype(float)
        errors = np.zeros_like(values) if attribution.errors is None else attribution.errors[:, 0]
        # The rows share one sample of the background, so their errors need not average out.
        return np.stack([fractions[:, row_slice] @ terms for terms in (values, errors)])

    chunks = parallel.map_chunks(sum_chunk, len(rows), explainer.rows_per_chunk, "SHAP values")
    values, errors = sum(chunks, np.zeros((2, 1, 1)))
    return values, None if explainer.exact else errors


def _sample_means(
    game: Game,
    predictor: PrefixPredictor,
    rows: Dataset,
    outputs: Floats,
    row_sets: Sequence[Ints],
    draw_count: int,
    seed: int,
) -> Floats:
    """Return the means of interleaved batches of draws, shape (sets, batches, features)."""
    weights, generator = fill_weights(rows.weights, len(rows)), np.random.default_rng(seed)

    def sample_by_output(row_outputs: Floats, row_weights: Floats) -> Ints:
        order = np.argsort(row_outputs, kind="stable")
        return order[resample_indices(row_weights[order], draw_count, generator)]

    # Every set gets the same background rows and permutations, whose noise then cancels in a gap.
    background_indices = generator.permutation(
        sample_by_output(game.background_predictions[:, 0], game.weights)
    )
    ranks = generator.permuted(np.tile(np.arange(game.player_count), (draw_count, 1)), axis=1)
    row_indices = np.stack(
        [indices[sample_by_output(outputs[indices], weights[indices])] for indices in row_sets]
    )
    totals = [np.average(outputs[indices], weights=weights[indices]) for indices in row_sets]
    draws = _Draws(rows.feature_matrix, outputs, row_indices, background_indices, ranks)
    estimate_sets = partial(
        _estimate_sets, predictor, draws, np.array(totals) - game.base_values[0]
    )
    chunk_size = max(1, _PREDICTIONS_PER_CHUNK // (draw_count * game.player_count))
    chunks = parallel.map_chunks(estimate_sets, len(row_sets), chunk_size, "Mean SHAP values")
    return np.concatenate(list(chunks))


@dataclass(frozen=True)
class _Draws:
    feature_matrix: Floats
    outputs: Floats
    """Shape (rows,): the model's own explained output."""
    row_indices: Ints
    """Shape (sets, draws)."""
    background_indices: Ints
    """Shape (draws,)."""
    ranks: Ints
    """Shape (draws, features): each feature's index in the permutation."""


def _estimate_sets(
    predictor: PrefixPredictor, draws: _Draws, totals: Floats, set_slice: slice
) -> Floats:
    """Return shape (sets, batches, features). Each batch's means sum to the set's total."""
    estimates = []
    for row_indices, total in zip(draws.row_indices[set_slice], totals[set_slice], strict=True):
        contributions = np.vstack(
            [
                _compute_contributions(predictor, draws, row_indices[draw_slice], draw_slice)
                for draw_slice in parallel.make_slices(len(row_indices), predictor.draws_per_call)
            ]
        )
        # A draw's sum has the known mean `total`, so it is a control variate. The slopes sum to 1.
        deviations = contributions.sum(axis=1) - total
        moments = deviations @ (contributions - contributions.mean(axis=0))
        if moments.sum() <= 1e-12 * (deviations @ deviations):  # all draws have the same sum
            moments = np.abs(contributions).sum(axis=0) if contributions.any() else moments + 1
        adjusted = contributions - np.outer(deviations, moments / moments.sum())
        estimates.append(adjusted.reshape(-1, _BATCH_COUNT, adjusted.shape[1]).mean(axis=0))
    return np.array(estimates)


def _compute_contributions(
    predictor: PrefixPredictor, draws: _Draws, row_indices: Ints, draw_slice: slice
) -> Floats:
    """Return draws × features: the change of the output as each feature takes the row's value."""
    ranks = draws.ranks[draw_slice]
    outputs = predictor.predict(
        draws.feature_matrix[row_indices],
        draws.outputs[row_indices, None],
        draws.background_indices[draw_slice, None],
        ranks,
    )
    return np.take_along_axis(np.diff(outputs[..., 0, 0], axis=0).T, ranks, axis=1)
