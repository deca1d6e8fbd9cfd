"""Predict variants of wide rows from their few changed features, without building the rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.models.adapters.base import AffineLayer
from xplain_cli.models.model import Model
from xplain_cli.models.verification import is_close_to
from xplain_cli.parallel import make_slices
from xplain_cli.perturbation.affine_update import AffineUpdate

_MIN_INPUT_COUNT = 64
_PREACTIVATIONS_PER_BLOCK = 2**17
_MAX_SAFE_MAGNITUDE = 1e6
"""Subtracting a term from a larger pre-activation causes catastrophic cancellation."""


class SparseChanges(NamedTuple):
    """Variants of rows. All fields but `rows` have one entry per change, sorted by variant."""

    rows: Ints
    """For each variant, the index of its original row."""
    variant_indices: Ints
    group_indices: Ints
    value_indices: Ints
    """The new value, numbered consecutively across the candidate values of all groups."""


PredictChanges = Callable[[SparseChanges], Floats]
"""Returns variants × outputs."""


class SparsePredictor:
    """Stores each candidate value of each feature group as a sparse row of model inputs."""

    def __init__(
        self, model: Model, value_table: Floats, group_of_column: Ints, value_counts: Ints
    ) -> None:
        """Group g's candidate values are in the first `value_counts[g]` rows of `value_table`.

        `value_table` is values × columns. `group_of_column` is -1 for a column that never changes.
        """
        self._model, self._group_count = model, len(value_counts)
        self._trees = trees = model.capabilities.trees
        if trees:
            from xplain_cli.trees.kernels.incremental_predict import quantize_leaf_values

            self._forests = [quantize_leaf_values(forest) for forest in trees.forests]
        source = trees or model.capabilities.encoding
        self._encode = trees.compute_inputs if trees else model.capabilities.encoding.encode
        self._group_of_input = group_of_column[source.source_column_indices]
        groups, table_rows = np.nonzero(np.arange(len(value_table)) < value_counts[:, None])
        table_blocks = self._split_by_group(self._encode(value_table))
        self._value_blocks = table_blocks[table_rows * self._group_count + groups]

    @staticmethod
    def supports_model(model: Model) -> bool:
        """Return whether to use this class. Ignoring the rows keeps results batch-independent."""
        capabilities = model.capabilities
        source_indices = capabilities.source_column_indices
        if source_indices is None:
            source_indices = capabilities.encoding.source_column_indices
        is_wide = len(source_indices) >= _MIN_INPUT_COUNT
        return is_wide and bool(capabilities.affine_layer or capabilities.trees)

    def prepare_rows(self, feature_matrix: Floats, predictions: Floats) -> PredictChanges | None:
        """Return a predictor of changes to these rows, or None if it would be inaccurate.

        `predictions` are the model's own for `feature_matrix`.
        """
        inputs, layer = self._encode(feature_matrix), self._model.capabilities.affine_layer
        blocks = sparse.vstack([self._value_blocks, self._split_by_group(inputs)], format="csr")
        if self._trees or layer is None:
            predict = partial(self._predict_trees, inputs, blocks)
        else:
            preactivations = layer.compute_preactivations(inputs)
            if np.abs(preactivations).max() > _MAX_SAFE_MAGNITUDE:
                return None
            update = AffineUpdate(layer)
            terms = update.compute_terms(blocks)
            predict = partial(self._predict_affine, layer, update, preactivations, terms)
        no_changes = SparseChanges(np.arange(len(inputs)), *np.zeros((3, 0), dtype=np.intp))
        return predict if is_close_to(predict(no_changes), predictions) else None

    def _split_by_group(self, inputs: Floats) -> Any:
        """Return sparse (rows · groups) × inputs. Each *block* has one group's inputs of a row."""
        rows, columns = np.nonzero((inputs != 0) & (self._group_of_input >= 0))
        block_indices = rows * self._group_count + self._group_of_input[columns]
        shape = (len(inputs) * self._group_count, inputs.shape[1])
        return sparse.csr_matrix((inputs[rows, columns], (block_indices, columns)), shape)

    def _gather_replacements(
        self, blocks: Any, changes: SparseChanges
    ) -> tuple[Ints, Ints, Floats, Bools]:
        """List the nonzero entries that each change removes and then adds.

        Return each variant's end offset, and each entry's column, value and whether it is added.
        """
        changed_rows = changes.rows[changes.variant_indices]
        old_indices = changed_rows * self._group_count + changes.group_indices
        old_indices += self._value_blocks.shape[0]
        pairs = blocks[np.column_stack([old_indices, changes.value_indices]).ravel()]
        change_counts = np.bincount(changes.variant_indices, minlength=len(changes.rows))
        ends = pairs.indptr[2 * change_counts.cumsum()]
        is_added = np.repeat(np.tile([False, True], len(old_indices)), np.diff(pairs.indptr))
        return ends.astype(np.intp), pairs.indices.astype(np.intp), pairs.data, is_added

    def _predict_trees(self, inputs: Floats, blocks: Any, changes: SparseChanges) -> Floats:
        from xplain_cli.trees.kernels.sparse_predict import predict_sparse_edits

        margin = self._model.capabilities.margin
        assert margin is not None
        ends, columns, values, is_added = self._gather_replacements(blocks, changes)
        edits = (changes.rows, ends, columns, np.where(is_added, values, 0.0))
        sums = [predict_sparse_edits(forest, inputs, *edits) for forest in self._forests]
        return margin.apply_link_to_sums(np.column_stack(sums))

    def _predict_affine(
        self,
        layer: AffineLayer,
        update: AffineUpdate,
        preactivations: Floats,
        terms: Any,
        changes: SparseChanges,
    ) -> Floats:
        ends, columns, values, is_added = self._gather_replacements(terms, changes)
        entries = (np.where(is_added, values, -values), columns, np.r_[0, ends])
        deltas = sparse.csr_matrix(entries, (len(ends), terms.shape[1]))
        batch_size = max(1, _PREACTIVATIONS_PER_BLOCK // preactivations.shape[1])
        batches = [
            layer.reduce(update.apply(preactivations[changes.rows[batch]], deltas[batch]))
            for batch in make_slices(len(ends), batch_size)
        ]
        reduced = np.concatenate(batches)
        return self._model.to_predictions(layer.link(reduced), reduced)
