"""The sample weights of a dataset, for methods that summarize its rows."""

from dataclasses import replace

import numpy as np

from xplain_cli.data.dataset import Dataset, ExplanationData


def get_total_weight(data: Dataset) -> float:
    """Return the sum of the weights, or the row count if there are none."""
    return float(len(data) if data.weights is None else data.weights.sum())


def simplify_weights(data: ExplanationData) -> ExplanationData:
    """Drop the rows of weight 0. Where the other weights are all equal, they become None."""
    return replace(
        data, rows=_simplify_dataset(data.rows), background=_simplify_dataset(data.background)
    )


def _simplify_dataset(data: Dataset) -> Dataset:
    data = data.drop_zero_weight_rows()
    return data if data.weights is None or np.ptp(data.weights) else replace(data, weights=None)
