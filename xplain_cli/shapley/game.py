"""The cooperative game of model-agnostic Shapley values.

A coalition's columns come from the explained row, and all others from a background row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.factorize import factorize_rows
from xplain_cli.data.groups import map_columns_to_groups
from xplain_cli.data.selection import make_even_indices
from xplain_cli.models.adapters.base import AffineLayer
from xplain_cli.models.model import Model
from xplain_cli.models.verification import ShortcutMismatch, match_rows
from xplain_cli.perturbation.masked import AffineMasker, RowMasker

if TYPE_CHECKING:
    from xplain_cli.perturbation.neighbors import NeighborMasker

_VALUES_PER_CALL = 400_000
_MAX_CACHED_VALUES = 20_000_000
_VERIFIED_ROW_COUNT = 8
_RELATIVE_RESOLUTION = 1e-13
_MIN_WEIGHT_FRACTION = 1e-12
"""A smaller weight vanishes in the rounding of cumulative weights, so it is never sampled."""


@dataclass(frozen=True)
class Game:
    """A model on encoded rows, with its deduplicated background."""

    player_count: int
    encode: Callable[[Floats], Floats]
    player_indices: Ints
    """The player of each encoded column."""
    predict: Callable[[Floats], Floats]
    """Maps shape (rows, encoded columns) to (rows, requested outputs)."""
    background: Floats
    """The distinct background rows, unencoded, in an order independent of the file's."""
    weights: Floats
    """The fraction of the background that each distinct row represents."""
    background_predictions: Floats
    encoded_background: Floats | None
    """None if it is too large to cache."""

    layer: AffineLayer | None
    """The model's first affine layer, which makes masked predictions cheaper."""
    build_neighbor_masker: Callable[..., NeighborMasker] | None = None
    """For a nearest-neighbor model. It takes the arguments of `RowMasker`."""

    @cached_property
    def base_values(self) -> Floats:
        return compute_shifted_mean(self.background_predictions, self.weights)

    @cached_property
    def is_used(self) -> Bools:
        """The mask of encoded columns that may affect the prediction: all without zero weights."""
        if self.layer is None or self.layer.squared_norm_weights is not None:
            return np.ones(len(self.player_indices), dtype=bool)
        return np.asarray(self.layer.weights.any(axis=1))

    @cached_property
    def typical_preactivation(self) -> float:
        """The median over background rows of the largest absolute pre-activation of `layer`."""
        assert self.layer is not None
        sample_indices = make_even_indices(len(self.background), 33)
        rows = self.encode_background_rows(sample_indices)
        return float(np.median(np.abs(self.layer.compute_preactivations(rows)).max(axis=1)))

    @property
    def rows_per_call(self) -> int:
        return max(256, _VALUES_PER_CALL // len(self.player_indices))

    def predict_verified(self, rows: Floats) -> Floats:
        """Predict the encoded `rows`. Raises ShortcutMismatch if `layer` disagrees."""
        predictions, layer = self.predict(rows.copy()), self.layer
        if layer is not None:
            scale = self.weights @ np.abs(self.background_predictions).max(axis=1)
            actual = layer.link(layer.reduce(layer.compute_preactivations(rows)))
            if not match_rows(actual, predictions, scale):
                raise ShortcutMismatch("affine_layer")
        return predictions

    def build_masker(self, row: Floats) -> RowMasker | AffineMasker:
        """Build the fastest predictor of coalitions for the encoded `row`."""
        groups = self.player_indices, self.player_count
        if self.layer is not None:
            return AffineMasker(row, *groups, self.layer, self.typical_preactivation)
        if self.build_neighbor_masker is None:
            return RowMasker(row, *groups, self.predict, self.rows_per_call)
        masker = self.build_neighbor_masker(row, *groups, self.predict, self.rows_per_call)
        masker.verify_mixtures(
            self.encode_background_rows(
                make_even_indices(len(self.background), _VERIFIED_ROW_COUNT)
            )
        )
        return masker

    def encode_background_rows(self, background_indices: Ints) -> Floats:
        """Return the encoded background rows, from the cache if there is one."""
        if self.encoded_background is None:
            return self.encode(self.background[background_indices])
        return self.encoded_background[background_indices]


def build_game(model: Model, data: ExplanationData, outputs: list[int], on_margin: bool) -> Game:
    """Encode and predict the background of `data`, with `data.groups` as the players."""
    encoding, column_players = model.capabilities.encoding, map_columns_to_groups(data.groups)
    predict = encoding.predict_margin if on_margin else encoding.predict
    unique_indices, row_codes = factorize_rows(data.background.feature_matrix)
    weights = np.bincount(row_codes, data.background.weights)
    is_drawable = weights > _MIN_WEIGHT_FRACTION * weights.sum()
    background = data.background.feature_matrix[unique_indices[is_drawable]]
    weights = weights[is_drawable]

    def predict_outputs(encoded: Floats) -> Floats:
        return predict(encoded)[:, outputs]

    layer = model_layer = None if on_margin else model.capabilities.affine_layer
    if model_layer:
        layer = model_layer._replace(link=lambda reduced: model_layer.link(reduced)[:, outputs])
    if len(background) * len(encoding.source_column_indices) <= _MAX_CACHED_VALUES:
        encoded = np.ascontiguousarray(encoding.encode(background))
        predictions = predict_outputs(encoded.copy())
    else:
        encoded = None
        predictions = model.apply_in_chunks(
            lambda rows: predict_outputs(encoding.encode(rows)), background
        )
    return Game(
        player_count=len(data.groups),
        encode=encoding.encode,
        player_indices=column_players[encoding.source_column_indices],
        predict=predict_outputs,
        background=background,
        weights=weights / weights.sum(),
        background_predictions=predictions,
        encoded_background=encoded,
        layer=layer,
        build_neighbor_masker=_prepare_neighbor_masker(model, outputs),
    )


def _prepare_neighbor_masker(
    model: Model, outputs: list[int]
) -> Callable[..., NeighborMasker] | None:
    if model.capabilities.neighbors is None:
        return None
    from xplain_cli.perturbation import neighbors  # loads numba

    table = neighbors.build_neighbor_table(model.capabilities.neighbors, outputs)
    return partial(neighbors.NeighborMasker, table=table)


def compute_shifted_mean(rows: Floats, weights: Floats) -> Floats:
    """Return a weighted mean that is exact for identical `rows`, despite rounding in `weights`."""
    return rows[0] + weights @ (rows - rows[0])


def suppress_rounding_noise(differences: Floats, magnitudes: Floats) -> Floats:
    """Zero the `differences` that are within rounding error of `magnitudes`.

    A matrix product's rounding depends on a row's index in the batch, so even equal rows differ.
    """
    return np.where(np.abs(differences) > _RELATIVE_RESOLUTION * magnitudes, differences, 0.0)
