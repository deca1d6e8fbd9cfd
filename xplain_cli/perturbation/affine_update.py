"""Update the pre-activations of an affine first layer when some of its inputs change.

The pre-activations are linear in a row's *terms*: its inputs and, for an RBF kernel, their squared
norm. Replacing inputs therefore adds (new terms - old terms) @ weights.
"""

from typing import Any

import numpy as np
from scipy import sparse

from xplain_cli.data.columns import Bools, Floats
from xplain_cli.models.adapters.base import AffineLayer


class AffineUpdate:
    """The update of `layer` for changes to the inputs in `input_mask` (default: all)."""

    def __init__(self, layer: AffineLayer, input_mask: Bools | None = None) -> None:
        weights = layer.weights if input_mask is None else layer.weights[input_mask]
        self._has_norm_term = layer.squared_norm_weights is not None
        if layer.squared_norm_weights is not None:
            weights = np.vstack([weights, layer.squared_norm_weights])
        self.weights: Floats = np.ascontiguousarray(weights)
        """Terms × units."""

    def compute_terms(self, inputs: Any) -> Any:
        """Map dense or sparse rows × masked inputs to rows × terms."""
        if not self._has_norm_term:
            return inputs
        if sparse.issparse(inputs):
            squared_norms = sparse.csr_matrix(inputs.power(2).sum(axis=1))
            return sparse.hstack([inputs, squared_norms], format="csr")
        return np.column_stack([inputs, np.square(inputs).sum(axis=1)])

    def apply(self, preactivations: Floats, term_deltas: Any) -> Floats:
        """Return (variants · rows) × units: the pre-activations of each variant of each row.

        `preactivations` is rows × units. `term_deltas` is (variants · rows) × terms, dense or
        sparse, in variant-major order.
        """
        updated = term_deltas.dot(self.weights)
        updated.reshape(-1, preactivations.size)[:] += preactivations.ravel()
        return updated


def expand_at_row(layer: AffineLayer, row: Floats) -> Floats:
    """Return the coefficients of the pre-activations as a function of `shift = inputs - row`.

    The result has a column per unit. Its rows multiply each input's shift, then 1 and, for an RBF
    kernel, the squared norm of the shift.
    """
    preactivations = layer.compute_preactivations(row[None])
    if layer.squared_norm_weights is None:
        return np.ascontiguousarray(np.vstack([layer.weights, preactivations]))
    gradient = layer.weights + np.outer(2 * row, layer.squared_norm_weights)
    return np.ascontiguousarray(np.vstack([gradient, preactivations, layer.squared_norm_weights]))


def compute_crossed_preactivations(
    layer: AffineLayer,
    input_mask: Bools,
    rows: Floats,
    preactivations: Floats,
    replacement_rows: Floats,
) -> Floats:
    """Return replacements × rows × units in float32: every row with every replacement.

    `preactivations` are those of `rows`, whose inputs in `input_mask` are replaced.
    """
    masked_layer = layer._replace(weights=layer.weights[input_mask])
    retained = preactivations - masked_layer.compute_preactivations(rows[:, input_mask])
    replaced = masked_layer.compute_preactivations(replacement_rows[:, input_mask])
    return replaced.astype(np.float32)[:, None] + retained.astype(np.float32)
