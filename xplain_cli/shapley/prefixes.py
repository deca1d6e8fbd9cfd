"""Predict the rows along permutations that turn background rows into an explained row."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.groups import map_columns_to_groups
from xplain_cli.models.composite import CompositeModel
from xplain_cli.models.model import Model
from xplain_cli.models.verification import ShortcutMismatch, verify_shortcut
from xplain_cli.parallel import make_slices
from xplain_cli.perturbation.masked import AffineMasker, select_bitwise
from xplain_cli.shapley.game import Game

_MIN_SHORTCUT_VALUES = 2**23
"""Mixed rows with fewer values take less time than loading the tree kernels."""
_MIN_LAYER_PREDICTIONS, _MIN_LAYER_PRODUCTS = 256, 2**24
"""For one draw. Fewer take less time than preparing the layer's terms for its row."""
_CALLS_PER_CHUNK = 4
_COMPOSITE_VALUES_PER_CHUNK = 2**20


@dataclass(frozen=True)
class PrefixPredictor:
    """One way to predict every prefix of permutations of the players."""

    predict: Callable[[Floats, Floats, Ints, Ints], Floats]
    """Takes `feature_matrix` (draws, columns), the model's own `predictions` (draws, outputs),
    `background_indices` (draws, background rows) and each player's `ranks` (draws, players).

    Returns shape (players + 1, draws, background rows, outputs), whose first axis is the number of
    players that come from the explained row. It may raise `ShortcutMismatch`.
    """
    draws_per_call: int


def select_prefix_predictor(
    model: Model,
    data: ExplanationData,
    game: Game,
    outputs: list[int],
    draw_count: int,
    background_count: int = 1,
    on_margin: bool = False,
) -> PrefixPredictor:
    """Select the fastest predictor for `draw_count` draws.

    `outputs` and `on_margin` are those of `game`. A draw has `background_count` background rows.
    """
    predictions_per_draw = game.player_count * background_count
    is_large = draw_count * predictions_per_draw * len(game.player_indices) >= _MIN_SHORTCUT_VALUES
    if is_large and not on_margin and (composite := model.capabilities.composite):
        input_players = map_columns_to_groups(data.groups)[composite.source_column_indices]
        values_per_draw = predictions_per_draw * (len(composite.scales) + len(model.labels))
        values_per_draw += background_count * len(input_players)
        link = composite.link
        composite = replace(composite, link=lambda margins: link(margins)[:, outputs])
        predictor = _CompositePrefixes(model, composite, game, input_players)
        return PrefixPredictor(
            predictor.predict, max(1, _COMPOSITE_VALUES_PER_CHUNK // values_per_draw)
        )
    use_layer = (
        game.layer is not None
        and predictions_per_draw >= _MIN_LAYER_PREDICTIONS
        and predictions_per_draw * game.layer.weights.size >= _MIN_LAYER_PRODUCTS
    )
    predict = _predict_by_layer if use_layer else _predict_by_model
    chunk_size = max(1, _CALLS_PER_CHUNK * game.rows_per_call // predictions_per_draw)
    return PrefixPredictor(partial(predict, model, game), chunk_size)


def _encode_draws(
    model: Model, game: Game, feature_matrix: Floats, predictions: Floats, background_indices: Ints
) -> tuple[Floats, Floats, Floats]:
    """Return the encoded rows, their verified predictions, and the encoded background rows."""
    rows = np.ascontiguousarray(game.encode(feature_matrix))
    row_predictions = game.predict_verified(rows)
    if model.capabilities.encoding.is_shortcut:
        verify_shortcut(model, "encoding", row_predictions, predictions)
    background_rows = game.encode_background_rows(background_indices.ravel())
    return rows, row_predictions, background_rows.reshape(*background_indices.shape, -1)


def _predict_by_model(
    model: Model,
    game: Game,
    feature_matrix: Floats,
    predictions: Floats,
    background_indices: Ints,
    ranks: Ints,
) -> Floats:
    rows, row_predictions, background_rows = _encode_draws(
        model, game, feature_matrix, predictions, background_indices
    )
    results = np.empty((game.player_count + 1, *background_indices.shape, predictions.shape[1]))
    results[0] = game.background_predictions[background_indices]
    results[-1] = row_predictions[:, None]
    lengths = np.arange(1, game.player_count)
    block_size = max(1, _CALLS_PER_CHUNK * game.rows_per_call // background_indices.size)
    for block in make_slices(len(lengths), block_size):
        is_present = ranks[:, game.player_indices] < lengths[block, None, None]
        mixed = select_bitwise(is_present[:, :, None], rows[:, None], background_rows)
        mixed_predictions = game.predict(mixed.reshape(-1, rows.shape[1]))
        results[lengths[block]] = mixed_predictions.reshape(*mixed.shape[:3], -1)
    return results


def _predict_by_layer(
    model: Model,
    game: Game,
    feature_matrix: Floats,
    predictions: Floats,
    background_indices: Ints,
    ranks: Ints,
) -> Floats:
    rows, _, background_rows = _encode_draws(
        model, game, feature_matrix, predictions, background_indices
    )
    is_used = np.bincount(game.player_indices, game.is_used, game.player_count) > 0
    results = []
    for row, others, row_ranks in zip(rows, background_rows, ranks, strict=True):
        masker = game.build_masker(row)
        assert isinstance(masker, AffineMasker)
        reversed_ranks = np.tile(game.player_count - 1 - row_ranks, (len(others), 1))
        by_length = masker.predict_complements(reversed_ranks, others)[::-1]
        # An unused player repeats the previous prediction, which float32 rounding might not.
        is_changed = np.r_[True, is_used[np.argsort(row_ranks)]]
        results.append(by_length[np.maximum.accumulate(is_changed * np.arange(len(by_length)))])
    return np.stack(results, axis=1)


class _CompositePrefixes:
    """Builds no mixed rows: each margin changes in a few steps, and the link is applied to all."""

    def __init__(
        self, model: Model, composite: CompositeModel, game: Game, input_players: Ints
    ) -> None:
        self._model, self._composite, self._game = model, composite, game
        self._input_players = input_players
        input_count, margin_count = composite.coefficients.shape
        columns = np.arange(margin_count) * game.player_count + input_players[:input_count, None]
        self._coefficients = sparse.csr_array(
            (
                composite.coefficients.ravel(),
                columns.ravel(),
                np.arange(input_count + 1) * margin_count,
            ),
            shape=(input_count, margin_count * game.player_count),
        )
        """Maps linear inputs to each player's term of each linear margin."""
        self._forests = []
        if composite.forests:
            from xplain_cli.trees.kernels.incremental_predict import quantize_leaf_values

            self._forests = [quantize_leaf_values(forest) for forest in composite.forests]

    def predict(
        self, feature_matrix: Floats, predictions: Floats, background_indices: Ints, ranks: Ints
    ) -> Floats:
        """Like `PrefixPredictor.predict`. Both ends of each permutation are verified."""
        composite, game = self._composite, self._game
        distinct_indices, codes = np.unique(background_indices, return_inverse=True)
        inputs = composite.compute_inputs(
            np.vstack([game.background[distinct_indices], feature_matrix])
        )
        row_indices = np.arange(len(distinct_indices), len(inputs))
        margins = np.concatenate(
            [
                *self._compute_forest_margins(inputs[row_indices], inputs, codes, ranks),
                self._compute_linear_margins(inputs, row_indices, codes, ranks),
            ]
        )
        ends = np.hstack([margins[:, :, 0, -1], margins[..., 0].reshape(len(margins), -1)]).T
        expected = np.vstack([predictions, game.background_predictions[background_indices.ravel()]])
        if not composite.matches_predictions(ends, expected, self._model.prediction_scale):
            raise ShortcutMismatch("composite")
        results = composite.link(margins.reshape(len(margins), -1).T)
        return np.moveaxis(results.reshape(*margins.shape[1:], -1), 2, 0)

    def _compute_forest_margins(
        self, rows: Floats, inputs: Floats, background_codes: Ints, ranks: Ints
    ) -> list[Floats]:
        if not self._forests:
            return []
        from xplain_cli.trees.kernels.prefix_traversal import compute_prefix_margins

        arguments = (
            rows,
            inputs[background_codes],
            ranks.take(self._input_players, axis=1),
            ranks.shape[1],
        )
        return [compute_prefix_margins(forest, *arguments)[None] for forest in self._forests]

    def _compute_linear_margins(
        self, inputs: Floats, row_indices: Ints, background_codes: Ints, ranks: Ints
    ) -> Floats:
        """Return shape (linear margins, draws, background rows, players + 1)."""
        intercept, orders = self._composite.intercept, np.argsort(ranks)[:, None]
        terms = inputs[:, : self._coefficients.shape[0]] @ self._coefficients
        terms = terms.reshape(len(inputs), len(intercept), ranks.shape[1]).swapaxes(0, 1)
        added = terms[:, row_indices[:, None, None], orders]
        retained = terms[:, background_codes[..., None], orders]
        # Old terms are left out, not subtracted, which would cancel if one were extreme.
        margins = np.zeros((len(intercept), *background_codes.shape, ranks.shape[1] + 1))
        margins[..., 1:] += added.cumsum(axis=3)
        margins[..., :-1] += retained[..., ::-1].cumsum(axis=3)[..., ::-1]
        return margins + intercept[:, None, None, None]
