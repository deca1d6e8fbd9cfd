"""Predict perturbed rows of a model that starts with an affine layer, such as an MLP or an SVM."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.polynomial.polynomial import polyval

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.models.adapters.base import AffineLayer
from xplain_cli.models.model import Model
from xplain_cli.models.verification import verify_shortcut
from xplain_cli.parallel import make_slices
from xplain_cli.perturbation.affine_update import AffineUpdate
from xplain_cli.perturbation.generic import EncodedRows

_PREACTIVATIONS_PER_BLOCK = 2**16
_MAX_SERIES_EXPONENT = 5.0
"""Beyond this, the terms of the power series of exp cancel and lose precision."""
_MAX_SAFE_MAGNITUDE = 1e7
"""Subtracting a term this many times the typical one causes catastrophic cancellation."""


class AffinePredictor:
    """Prepares rows for prediction through `layer`, which takes the model's encoded rows."""

    def __init__(self, model: Model, layer: AffineLayer) -> None:
        self.model, self.layer, self.encoding = model, layer, model.capabilities.encoding
        preactivations = layer.compute_preactivations(self.encoding.encode(model.validation_rows))
        self._typical_magnitude = np.median(np.abs(preactivations).max(axis=1))
        output_magnitude = np.median(np.abs(layer.reduce(preactivations)).max(axis=1))
        self._rounding_step = float(np.spacing(2**16 * output_magnitude + 1e-100))

    def prepare_rows(self, feature_matrix: Floats) -> AffineRows | EncodedRows:
        """Return verified `PreparedRows`, which call the model if a value is extreme."""
        inputs = self.encoding.encode(feature_matrix)
        preactivations = self.layer.compute_preactivations(inputs)
        magnitude = max(preactivations.max(), -preactivations.min())
        if magnitude > _MAX_SAFE_MAGNITUDE * self._typical_magnitude:
            return EncodedRows(self.model, feature_matrix)
        rows = AffineRows(self, inputs, preactivations)
        expected = self.model.predict(feature_matrix)
        verify_shortcut(self.model, "affine_layer", rows.predictions, expected)
        return rows

    def apply_link(self, reduced: Floats) -> Floats:
        """Map the output of `layer.reduce` to predictions, keeping all but the last axis."""
        flattened = reduced.reshape(-1, reduced.shape[-1])
        # Round off the last bits, so that equal rows tie whichever rows they were derived from.
        rounded = np.round(flattened / self._rounding_step) * self._rounding_step
        predictions = self.model.to_predictions(self.layer.link(rounded), rounded)
        return predictions.reshape(*reduced.shape[:-1], -1)


class AffineRows:
    """`PreparedRows` that recompute only the terms of the replaced columns."""

    def __init__(self, predictor: AffinePredictor, inputs: Floats, preactivations: Floats) -> None:
        self._predictor, self._layer = predictor, predictor.layer
        self._inputs, self._preactivations = inputs, preactivations
        self.predictions = predictor.apply_link(self._layer.reduce(preactivations.copy()))

    def select_rows(self, row_indices: Ints) -> AffineRows:
        inputs, preactivations = self._inputs[row_indices], self._preactivations[row_indices]
        return AffineRows(self._predictor, inputs, preactivations)

    def predict_grid(self, column_indices: Sequence[int], replacement_rows: Floats) -> Floats:
        coefficients, norm_weights = self._layer.rbf_coefficients, self._layer.squared_norm_weights
        if coefficients is None or norm_weights is None:
            indices = np.arange(len(replacement_rows))[:, None]
            return self.predict_replacements(column_indices, replacement_rows, indices)
        # An RBF kernel is the product of a factor for the replaced columns and one for the others.
        # `normalizers` keeps each factor at most 1.
        update, old, new = self._compute_terms(column_indices, replacement_rows)
        weights = update.weights
        normalizers = np.square(weights[:-1]).sum(axis=0) / (4 * norm_weights)
        retained = np.column_stack([old, np.ones(len(old))]) @ -np.vstack([weights, normalizers])
        retained += self._preactivations
        replaced_factors = np.exp(new @ weights + normalizers) * coefficients.T
        reduced = replaced_factors @ np.exp(retained, out=retained).T
        return self._predictor.apply_link(reduced[..., None])

    def predict_replacements(
        self, column_indices: Sequence[int], replacement_rows: Floats, replacement_indices: Ints
    ) -> Floats:
        update, old, new = self._compute_terms(column_indices, replacement_rows)
        variant_count = len(replacement_indices)
        indices = np.broadcast_to(replacement_indices, (variant_count, len(old)))
        if (series := self._sum_rbf_series(old, new, indices, update.weights)) is not None:
            return self._predictor.apply_link(series[..., None])
        term_count, unit_count = update.weights.shape
        block_size = max(1, _PREACTIVATIONS_PER_BLOCK // (variant_count * unit_count))
        blocks = []
        for block in make_slices(len(old), block_size):
            deltas = new[indices[:, block]] - old[block]
            flat_deltas = deltas.reshape(indices[:, block].size, term_count)
            updated = update.apply(self._preactivations[block], flat_deltas)
            blocks.append(self._layer.reduce(updated).reshape(*deltas.shape[:2], -1))
        return self._predictor.apply_link(np.concatenate(blocks, axis=1))

    def _sum_rbf_series(
        self, old: Floats, new: Floats, indices: Ints, weights: Floats
    ) -> Floats | None:
        """Return variants × rows of an RBF expansion after a small change to one input, or None.

        The change multiplies each kernel by exp(shift × slope). In the power series of that factor,
        the sums over kernels are one matrix product, shared by all variants.
        """
        coefficients = self._layer.rbf_coefficients
        if coefficients is None or self._layer.squared_norm_weights is None or len(weights) != 2:
            return None
        deltas, mean_weights = new[indices] - old, weights.mean(axis=1)
        slopes, curvatures = weights - mean_weights[:, None]
        shifts, shared_exponents = deltas[..., 0], deltas @ mean_weights
        max_exponent = np.abs(shifts).max() * np.abs(slopes).max()
        has_one_bandwidth = np.abs(curvatures).max() <= 1e-14 * abs(mean_weights[1])
        is_small = max_exponent + np.abs(shared_exponents).max() <= _MAX_SERIES_EXPONENT
        if not (has_one_bandwidth and is_small):
            return None
        series_terms, remainder = [coefficients[:, 0]], max_exponent
        while remainder > np.finfo(float).eps:
            series_terms.append(series_terms[-1] * slopes / len(series_terms))
            remainder *= max_exponent / len(series_terms)
        polynomials = np.array(series_terms) @ self._rbf_values.T
        return polyval(shifts, polynomials, tensor=False) * np.exp(shared_exponents)

    @cached_property
    def _rbf_values(self) -> Floats:
        return np.exp(self._preactivations)

    def _compute_terms(
        self, column_indices: Sequence[int], replacement_rows: Floats
    ) -> tuple[AffineUpdate, Floats, Floats]:
        """Return the update for these columns, the rows' terms and the replacements' terms."""
        layer, unit_count = self._layer, len(self._layer.offset)
        is_replaced = np.isin(self._predictor.encoding.source_column_indices, column_indices)
        is_wide = is_replaced.sum() > max(unit_count, len(is_replaced) / 8)
        if is_wide and layer.squared_norm_weights is None:
            # Project a wide one-hot block onto the units once, instead of once per variant.
            weights = layer.weights * is_replaced[:, None]
            update = AffineUpdate(layer._replace(weights=np.eye(unit_count)))
            return update, self._inputs @ weights, replacement_rows @ weights
        update = AffineUpdate(layer, is_replaced)
        old = update.compute_terms(self._inputs[:, is_replaced])
        return update, old, update.compute_terms(replacement_rows[:, is_replaced])
