"""The intervals of an input's values that no split separates."""

from collections.abc import Sequence

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.trees.forest import Forest


def collect_thresholds(forests: Sequence[Forest]) -> dict[int, Floats | None]:
    """Map each input that a split tests to its sorted thresholds, or to None if categorical."""
    thresholds: dict[int, Floats | None] = {}
    if not forests:
        return thresholds
    columns, values, category_starts = (
        np.concatenate([getattr(forest, name)[forest.left >= 0] for forest in forests])
        for name in ("column", "threshold", "categories_start")
    )
    order = np.argsort(columns, kind="stable")
    indices, starts = np.unique(columns[order], return_index=True)
    for index, splits in zip(indices.tolist(), np.split(order, starts)[1:], strict=True):
        is_categorical = (category_starts[splits] >= 0).any()
        thresholds[index] = None if is_categorical else np.unique(values[splits])
    return thresholds


def find_intervals(values: Floats, thresholds: Floats) -> Ints:
    """Return the index of the first threshold at which each value goes left, or -1 for NaN."""
    return np.where(np.isnan(values), -1, np.searchsorted(thresholds, values)).astype(np.int32)
