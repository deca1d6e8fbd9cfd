"""Select the fastest way to predict rows with columns replaced by those of other rows.

    predictor = select_perturbation_predictor(model, row_count, variants_per_row)
    replacement_rows = predictor.encode(replacement_feature_matrix)
    rows = predictor.prepare_rows(feature_matrix)  # at most predictor.rows_per_chunk rows
    rows.predict_grid(column_indices, replacement_rows)
    rows.predict_replacements(column_indices, replacement_rows, replacement_indices)

`prepare_rows` compares its shortcut with the model's own prediction on every row, and raises
`ShortcutMismatch` if they differ.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Protocol

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.models.model import Model
from xplain_cli.parallel import compute_balanced_chunk_size
from xplain_cli.perturbation.affine import AffinePredictor
from xplain_cli.perturbation.generic import EncodedRows
from xplain_cli.trees.forest import Forest

if TYPE_CHECKING:
    from xplain_cli.perturbation.composite import CompositePredictor
    from xplain_cli.perturbation.trees import TreePredictor

_MIN_SHORTCUT_PREDICTIONS = 150_000
"""Fewer predictions take less time than loading the tree kernels."""
_TYPICAL_COLUMN_COUNT = 30
_CALL_OVERHEAD = 400
"""The fixed cost of a call to the model, in predictions."""
_MAX_OUTPUTS_PER_LEAF = 3
"""The kernels traverse a tree with vector leaves once per output; its library does so once."""
_VALUES_PER_CHUNK = 2_000_000
_PREDICTIONS_PER_CHUNK = 40_000
_PREACTIVATIONS_PER_CHUNK = 200_000_000
_MIN_TREE_CHUNK_SIZE = 512
_MIN_PREDICTIONS_PER_CALL = 2560
_DECISION_TOLERANCE = 1e-4


class PreparedRows(Protocol):
    """A chunk of rows to perturb. The methods return variants × rows × outputs, in `model.unit`."""

    @property
    def predictions(self) -> Floats:
        """Rows × outputs of the unperturbed rows."""

    def select_rows(self, row_indices: Ints) -> PreparedRows:
        """Return a subset of the rows, without encoding or verifying them again."""

    def predict_grid(self, column_indices: Sequence[int], replacement_rows: Floats) -> Floats:
        """Predict one variant per encoded replacement row, whose columns every row takes."""

    def predict_replacements(
        self, column_indices: Sequence[int], replacement_rows: Floats, replacement_indices: Ints
    ) -> Floats:
        """Predict with the encoded replacement rows at `replacement_indices` (variants × rows)."""


@dataclass(frozen=True)
class PerturbationPredictor:
    """One way to predict perturbed rows, and the chunk sizes that suit it."""

    encode: Callable[[Floats], Floats]
    """Maps a feature matrix to the `replacement_rows` of `PreparedRows`."""
    prepare_rows: Callable[[Floats], PreparedRows]
    rows_per_chunk: int
    variants_per_chunk: int
    """For callers that can split the variants: a count that keeps progress updates frequent."""


def select_perturbation_predictor(
    model: Model,
    row_count: int,
    variants_per_row: int,
    variants_per_call: int = 20,
    force_shortcuts: bool = False,
) -> PerturbationPredictor:
    """Select the fastest predictor for `row_count` rows with `variants_per_row` perturbations each.

    The caller will request about `variants_per_call` variants at a time. `force_shortcuts` uses
    them for a small job too, which suits a caller that has already loaded the tree kernels.
    """
    relative_width = max(len(model.columns) / _TYPICAL_COLUMN_COUNT, 1)
    cost_per_variant = row_count * relative_width + _CALL_OVERHEAD / variants_per_call
    is_large = variants_per_row * cost_per_variant >= _MIN_SHORTCUT_PREDICTIONS
    use_shortcuts = is_large or force_shortcuts
    trees = model.without_offset.capabilities.trees if use_shortcuts else None
    if trees and not _has_many_outputs_per_leaf(trees.forests):
        from xplain_cli.perturbation.trees import TreePredictor  # imports numba

        return _make_tree_predictor(TreePredictor(model, trees), row_count, variants_per_row)
    composite = model.capabilities.composite if use_shortcuts and not trees else None
    if composite and composite.forests and not _has_many_outputs_per_leaf(composite.forests):
        from xplain_cli.perturbation.composite import CompositePredictor

        predictor = CompositePredictor(model, composite)
        return _make_tree_predictor(predictor, row_count, variants_per_row)

    encoding = model.capabilities.encoding
    input_count = len(encoding.source_column_indices)
    prepare_rows: Callable[[Floats], PreparedRows]
    if use_shortcuts and (layer := model.capabilities.affine_layer):
        prepare_rows = AffinePredictor(model, layer).prepare_rows
        width = input_count + len(layer.offset)
        predictions_per_chunk = _PREACTIVATIONS_PER_CHUNK // len(layer.offset)
        # Each chunk recomputes its rows' pre-activations, at a cost proportional to their width.
        min_variant_count = input_count
    else:
        prepare_rows = partial(EncodedRows, model)
        width, predictions_per_chunk, min_variant_count = input_count, _PREDICTIONS_PER_CHUNK, 1
    max_size = min(
        _VALUES_PER_CHUNK // width,
        predictions_per_chunk // max(variants_per_row, 1),
        row_count // 8,
        2048,
    )
    min_size = max(_MIN_PREDICTIONS_PER_CALL // variants_per_call, 64)
    chunk_size = compute_balanced_chunk_size(row_count, max(max_size, min_size))
    variant_count = max(predictions_per_chunk // min(chunk_size, row_count), min_variant_count)
    return PerturbationPredictor(encoding.encode, prepare_rows, chunk_size, variant_count)


def predict_perturbed_class_indices(
    model: Model,
    feature_matrix: Floats,
    predictions: Floats,
    tolerance: float = _DECISION_TOLERANCE,
) -> Ints:
    """Return the model's decisions, given `predictions` from a `PerturbationPredictor`.

    Rows within `tolerance` of a tie are predicted again, since a shortcut may round differently.
    """
    if model.task != "classification":
        return model.predict_class_indices(feature_matrix)
    if model.threshold is None:
        by_class = np.ascontiguousarray(predictions.T)
        is_near_tie = (by_class > by_class.max(axis=0) - tolerance).sum(axis=0) > 1
    else:
        is_near_tie = np.abs(predictions[:, -1] - model.threshold) < tolerance
    if is_near_tie.any():
        predictions = predictions.copy()
        predictions[is_near_tie] = model.predict(feature_matrix[is_near_tie])
    return model.predict_class_indices(feature_matrix, predictions)


def _make_tree_predictor(
    predictor: TreePredictor | CompositePredictor, row_count: int, variants_per_row: int
) -> PerturbationPredictor:
    tree_count = sum(len(forest.roots) for forest in predictor.forests)
    width = max(tree_count, len(predictor.source_column_indices))
    max_size = min(_VALUES_PER_CHUNK // width, max(row_count - 1, 2048), 8192)
    chunk_size = compute_balanced_chunk_size(row_count, max(max_size, _MIN_TREE_CHUNK_SIZE))
    return PerturbationPredictor(
        predictor.encode, predictor.prepare_rows, chunk_size, variants_per_row
    )


def _has_many_outputs_per_leaf(forests: Sequence[Forest]) -> bool:
    return any(
        np.array_equal(first.threshold, last.threshold, equal_nan=True)
        for first, last in zip(forests, forests[_MAX_OUTPUTS_PER_LEAF:], strict=False)
    )
