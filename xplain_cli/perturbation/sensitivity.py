"""Test whether a model's predictions depend on a column, by replacing its values."""

from collections.abc import Iterable

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.groups import FeatureGroup
from xplain_cli.exceptions import PredictionError
from xplain_cli.models.model import Model
from xplain_cli.perturbation.generic import replace_columns

_RELATIVE_TOLERANCE = 1e-11
_SYNTHETIC_OFFSETS = (4e9, -4e9, 1e3, -1e3, 1.0, -1.0)
_MAX_SYNTHETIC_CATEGORIES = 32


def find_hidden_groups(model: Model, data: ExplanationData) -> list[FeatureGroup]:
    """The groups that are constant in a default background although the model may depend on them.

    A group that is 0 in every row is omitted, since rare indicators and sparse counts normally are.
    """
    groups = [data.groups[index] for index in data.find_unmeasured_groups()]
    return [
        group
        for group in groups
        if not all(_is_zero(data, j) for j in group.column_indices)
        and not set(group.column_indices) <= set(model.offset_columns)
        and any(
            detect_dependence(model, model.validation_rows, j) is not False
            for j in group.column_indices
        )
    ]


def detect_dependence(model: Model, rows: Floats, column_index: int) -> bool | None:
    """Whether some value of the column changes a prediction, even a value that no table holds.

    None if the model reveals neither the column's categories nor its importance.
    """
    column = model.columns[column_index]
    if column.kind != "category":
        values = np.nan_to_num(rows[0, column_index]) + np.array(_SYNTHETIC_OFFSETS)
    elif column.fitted_category_count:
        values = np.arange(
            min(column.fitted_category_count, _MAX_SYNTHETIC_CATEGORIES), dtype=float
        )
    else:
        return _has_native_importance(model.without_offset, column_index)
    return detect_prediction_change(model, rows, replace_columns(rows, [column_index], values))


def detect_prediction_change(model: Model, rows: Floats, variants: Iterable[Floats]) -> bool:
    """Whether a variant of `rows` has other predictions. One that the model rejects is skipped."""
    original = model.predict(rows)
    tolerance = _RELATIVE_TOLERANCE * np.abs(original).max()
    for variant in variants:
        try:
            if np.abs(model.predict(variant) - original).max() > tolerance:
                return True
        except PredictionError:
            continue
    return False


def _is_zero(data: ExplanationData, column_index: int) -> bool:
    is_number = data.columns[column_index].kind == "number"
    return is_number and bool(data.background.feature_matrix[0, column_index] == 0)


def _has_native_importance(model: Model, column_index: int) -> bool | None:
    importances = model.capabilities.get_native_importances()
    if importances is None:
        return None
    source_indices = model.capabilities.source_column_indices
    if source_indices is None or len(importances) != len(source_indices):
        return None
    return bool(importances[source_indices == column_index].any())
