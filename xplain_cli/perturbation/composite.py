"""Predict perturbed rows of a `CompositeModel`: update each margin, then apply the link."""

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.models.composite import CompositeModel
from xplain_cli.models.model import Model
from xplain_cli.models.verification import ShortcutMismatch
from xplain_cli.perturbation.trees import RoutedRows
from xplain_cli.trees.kernels.incremental_predict import quantize_leaf_values


class CompositePredictor:
    """Prepares rows for prediction through `composite`, the capability of `model`."""

    def __init__(self, model: Model, composite: CompositeModel) -> None:
        self.model, self.composite = model, composite
        self.encode = composite.compute_inputs
        self.source_column_indices = composite.source_column_indices
        self.forests = [quantize_leaf_values(forest) for forest in composite.forests]

    def prepare_rows(self, feature_matrix: Floats) -> CompositeRows:
        """Return verified `PreparedRows`."""
        rows = CompositeRows(self, self.encode(feature_matrix))
        expected, scale = self.model.predict(feature_matrix), self.model.prediction_scale
        if not self.composite.matches_predictions(rows.margins, expected, scale):
            raise ShortcutMismatch("composite")
        return rows


class CompositeRows(RoutedRows):
    """`PreparedRows` of a function of several margins."""

    def __init__(self, predictor: CompositePredictor, inputs: Floats) -> None:
        super().__init__(predictor.forests, predictor.source_column_indices, inputs)
        self._predictor, self._composite = predictor, predictor.composite
        sums = [forest.predict_margins() for forest in self._forests]
        self.margins = np.column_stack([*sums, self._composite.compute_linear_margins(inputs)])
        self.predictions = self._composite.link(self.margins)

    def select_rows(self, row_indices: Ints) -> CompositeRows:
        return CompositeRows(self._predictor, self._inputs[row_indices])

    def _apply_link(
        self, sums: list[Floats], is_replaced: Bools, replacement_rows: Floats, indices: Ints
    ) -> Floats:
        composite, width = self._composite, len(self._composite.coefficients)
        # The old terms are left out, not subtracted, which would cancel if one were extreme.
        replaced_coefficients = composite.coefficients * is_replaced[:width, None]
        retained = self._inputs[:, :width] @ (composite.coefficients - replaced_coefficients)
        replaced = replacement_rows[:, :width] @ replaced_coefficients
        margins = np.dstack([*sums, retained + composite.intercept + replaced[indices]])
        flattened = margins.reshape(-1, margins.shape[2])
        return composite.link(flattened).reshape(*margins.shape[:2], -1)
