"""Predict perturbed rows of a tree ensemble by retraversing only the affected subtrees."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.models.capabilities import TreeModel
from xplain_cli.models.model import Model
from xplain_cli.models.offsets import OffsetModel
from xplain_cli.models.verification import ShortcutMismatch, match_rows
from xplain_cli.trees.forest import Forest
from xplain_cli.trees.kernels.incremental_predict import IncrementalPredictor, quantize_leaf_values


class TreePredictor:
    """Prepares rows for prediction through `trees`, those of `model.without_offset`."""

    def __init__(self, model: Model, trees: TreeModel) -> None:
        margin = model.capabilities.margin
        assert margin is not None
        self.model, self.link = model, margin.apply_link_to_sums
        self.offset = model.offset if isinstance(model, OffsetModel) else None
        self.trees = model.append_terms(trees) if isinstance(model, OffsetModel) else trees
        self.encode = self.trees.compute_inputs
        self.source_column_indices = self.trees.source_column_indices
        self._margin_total = _find_binary_margin_total(model, trees, margin.unit)
        forests = trees.forests if self._margin_total is None else trees.forests[1:]
        self.forests = [quantize_leaf_values(forest) for forest in forests]

    def prepare_rows(self, feature_matrix: Floats) -> TreeRows:
        """Return verified `PreparedRows`."""
        model = self.model
        rows = TreeRows(self, self.encode(feature_matrix))
        expected = model.predict(feature_matrix)
        if not match_rows(rows.predictions, expected, model.prediction_scale):
            # The rounding error of a sum of large terms is bounded only on the margin's scale.
            margins = model.capabilities.predict_verified_margins(feature_matrix, expected)
            if not match_rows(rows.margins, margins, self.trees.scale):
                raise ShortcutMismatch("trees")
        return rows

    def stack_margins(self, sums: list[Floats]) -> Floats:
        """Combine an array of leaf sums per forest into (array size) × outputs."""
        if self._margin_total is not None:
            sums = [self._margin_total - sums[0], sums[0]]
        return np.reshape(sums, (len(sums), -1)).T


class RoutedRows(ABC):
    """The part of `PreparedRows` that stores each row's path through each tree of `forests`."""

    def __init__(
        self, forests: Sequence[Forest], source_column_indices: Ints, inputs: Floats
    ) -> None:
        self._source_column_indices, self._inputs = source_column_indices, inputs
        by_input = np.ascontiguousarray(inputs.T)
        self._forests = [IncrementalPredictor(forest, by_input) for forest in forests]

    def predict_grid(self, column_indices: Sequence[int], replacement_rows: Floats) -> Floats:
        is_replaced = np.isin(self._source_column_indices, column_indices)
        sums = [forest.predict_grid(is_replaced, replacement_rows) for forest in self._forests]
        indices = np.arange(len(replacement_rows))[:, None]
        return self._apply_link(sums, is_replaced, replacement_rows, indices)

    def predict_replacements(
        self, column_indices: Sequence[int], replacement_rows: Floats, replacement_indices: Ints
    ) -> Floats:
        is_replaced = np.isin(self._source_column_indices, column_indices)
        values = replacement_rows[:, is_replaced][replacement_indices].transpose(0, 2, 1)
        sums = [forest.predict_replacements(is_replaced, values) for forest in self._forests]
        return self._apply_link(sums, is_replaced, replacement_rows, replacement_indices)

    @abstractmethod
    def _apply_link(
        self, sums: list[Floats], is_replaced: Bools, replacement_rows: Floats, indices: Ints
    ) -> Floats:
        """Map each forest's variants × rows of sums to variants × rows × outputs."""


class TreeRows(RoutedRows):
    """`PreparedRows` of a single tree ensemble."""

    def __init__(self, predictor: TreePredictor, inputs: Floats) -> None:
        super().__init__(predictor.forests, predictor.source_column_indices, inputs)
        self._predictor = predictor
        self.margins = predictor.stack_margins(
            [forest_rows.predict_margins() for forest_rows in self._forests]
        )
        if offset := predictor.offset:
            self.margins = offset.add_to(self.margins, inputs[:, -len(offset.columns) :])
        self.predictions = predictor.link(self.margins)

    def select_rows(self, row_indices: Ints) -> TreeRows:
        return TreeRows(self._predictor, self._inputs[row_indices])

    def _apply_link(
        self, sums: list[Floats], is_replaced: Bools, replacement_rows: Floats, indices: Ints
    ) -> Floats:
        margins = self._predictor.stack_margins(sums)
        if offset := self._predictor.offset:
            trailing = slice(-len(offset.columns), None)
            new, old = replacement_rows[indices, trailing], self._inputs[:, trailing]
            terms = np.where(is_replaced[trailing], new, old)
            margins = offset.add_to(margins, terms.reshape(len(margins), -1))
        by_output = self._predictor.link(margins).T
        return by_output.reshape(-1, *sums[0].shape).transpose(1, 2, 0)


def _find_binary_margin_total(model: Model, trees: TreeModel, margin_unit: str) -> float | None:
    """Return the constant sum of a binary classifier's margins, which makes one forest enough."""
    if model.task != "classification" or len(trees.forests) != 2:
        return None
    if margin_unit == "probability":
        return 1.0
    first, second = trees.forests
    is_negated = first.offset == -second.offset and np.array_equal(first.value, -second.value)
    return 0.0 if is_negated else None
