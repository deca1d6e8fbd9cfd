"""Conversion of SHAP values to the `Explanation` of the shap package."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xplain_cli.data.columns import Floats, format_value
from xplain_cli.data.dataset import Dataset
from xplain_cli.data.groups import FeatureGroup
from xplain_cli.results.plot_data import PlotData


def build_explanation(
    values: Floats,
    base_values: Floats,
    feature_names: Sequence[str],
    output_names: Sequence[str],
    plot_data: PlotData | None,
) -> Any:
    """Wrap copies of `values` (rows × features, × outputs) and `base_values` (rows, × outputs)."""
    import shap

    feature_values = None
    if plot_data and plot_data.has_all_rows:
        feature_values = _decode_feature_values(plot_data.rows, plot_data.groups)
    return shap.Explanation(
        values.copy(),
        base_values=base_values.copy(),
        data=feature_values,
        feature_names=list(feature_names),
        output_names=list(output_names) or None,
    )


def _decode_feature_values(rows: Dataset, groups: Sequence[FeatureGroup]) -> NDArray[Any]:
    """Return rows × groups: floats if all groups are numbers, and otherwise objects."""
    decoded = [_decode_group(rows, group) for group in groups]
    return np.stack(decoded, axis=1, dtype=np.result_type(*{values.dtype for values in decoded}))


def _decode_group(rows: Dataset, group: FeatureGroup) -> NDArray[Any]:
    """A number stays a float, a category or date becomes its label, and a group becomes text."""
    first_index, *other_indices = group.column_indices
    column = rows.columns[first_index]
    if not other_indices:
        codes = rows.feature_matrix[:, first_index]
        if column.kind == "number":
            return codes
        unique_codes, inverse = np.unique(codes, return_inverse=True)
        labels = [column.decode_value(code) for code in unique_codes]
        # shap.plots.scatter sorts the labels, and None cannot be compared with any of them.
        is_text = any(isinstance(label, str) for label in labels)
        missing_label = format_value(None) if is_text else np.nan
        labels = [missing_label if label is None else label for label in labels]
        return np.array(labels, object)[inverse]
    members = rows.feature_matrix[:, group.column_indices]
    _, row_indices, inverse = np.unique(members, axis=0, return_index=True, return_inverse=True)
    texts = [group.format_value(rows.feature_matrix[index], rows.columns) for index in row_indices]
    return np.array(texts, object)[inverse]
