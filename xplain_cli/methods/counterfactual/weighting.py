"""Applying --weight to the background, so that the search itself needs no weights."""

from dataclasses import replace

import numpy as np

from xplain_cli.data.dataset import Dataset
from xplain_cli.stats.weights import resample_indices

_MAX_MEAN_REPEAT_COUNT = 20
_MAX_VALUE_COUNT = 2_000_000


def resample_background(background: Dataset, seed: int) -> Dataset:
    """Repeat each row in proportion to its weight. Small integer weights are matched exactly."""
    background = background.drop_zero_weight_rows()
    if (weights := background.weights) is None:
        return background
    is_integer = bool((weights % 1 == 0).all() and weights.max() < 2**53)
    unit_weight = np.gcd.reduce(weights.astype(np.int64)) if is_integer else weights.min()
    row_count, column_count = background.feature_matrix.shape
    max_row_count = min(_MAX_MEAN_REPEAT_COUNT * row_count, _MAX_VALUE_COUNT // column_count)
    sample_size = round(min(weights.sum() / unit_weight, max(row_count, max_row_count)))
    indices = resample_indices(weights, sample_size, np.random.default_rng(seed))
    return replace(background, weights=None).select_rows(indices)
