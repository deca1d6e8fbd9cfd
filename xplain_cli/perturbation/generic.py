"""Predict perturbed rows by building them and calling the model."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.models.model import Model
from xplain_cli.models.verification import verify_shortcut

_VALUES_PER_CALL = 400_000


def build_rows_with_values(
    template: Floats, column_indices: Sequence[int], values: Floats
) -> Floats:
    """Return a copy of the row `template` for each row of `values` (count × `column_indices`)."""
    rows = np.tile(template, (len(values), 1))
    rows[:, column_indices] = values
    return rows


def replace_columns(
    rows: Floats, column_indices: Sequence[int], replacements: Iterable[Floats]
) -> Iterator[Floats]:
    """Yield a copy of `rows` per replacement, which is broadcast to rows × `column_indices`."""
    for replacement in replacements:
        variant = rows.copy()
        variant[:, column_indices] = replacement
        yield variant


class EncodedRows:
    """`PreparedRows` for any model. The pipeline's columnwise steps run only once."""

    def __init__(self, model: Model, feature_matrix: Floats) -> None:
        self._encoding = model.capabilities.encoding
        self._inputs = self._encoding.encode(feature_matrix)
        self.predictions = self._encoding.predict(self._inputs)
        if self._encoding.is_shortcut:
            verify_shortcut(model, "encoding", self.predictions, model.predict(feature_matrix))

    def select_rows(self, row_indices: Ints) -> EncodedRows:
        subset = copy(self)
        subset._inputs = self._inputs[row_indices]
        subset.predictions = self.predictions[row_indices]
        return subset

    def predict_grid(self, column_indices: Sequence[int], replacement_rows: Floats) -> Floats:
        shape = (len(replacement_rows), len(self._inputs))
        indices = np.broadcast_to(np.arange(len(replacement_rows))[:, None], shape)
        return self.predict_replacements(column_indices, replacement_rows, indices)

    def predict_replacements(
        self, column_indices: Sequence[int], replacement_rows: Floats, replacement_indices: Ints
    ) -> Floats:
        replaced = np.flatnonzero(np.isin(self._encoding.source_column_indices, column_indices))
        old, new = self._inputs[:, replaced], replacement_rows[:, replaced]
        predictions = np.tile(self.predictions, (len(replacement_indices), 1, 1))
        batch_size = max(1, _VALUES_PER_CALL // self._inputs.size)
        for start in range(0, len(replacement_indices), batch_size):
            values = new[replacement_indices[start : start + batch_size]]
            # Skip unchanged rows, which are the majority for a binary or sparse column.
            is_equal = (values == old) | (np.isnan(values) & np.isnan(old))
            variant_indices, row_indices = np.nonzero(~is_equal.all(axis=2))
            if len(row_indices):
                variants = self._inputs[row_indices]
                variants[:, replaced] = values[variant_indices, row_indices]
                predictions[start + variant_indices, row_indices] = self._encoding.predict(variants)
        return predictions
