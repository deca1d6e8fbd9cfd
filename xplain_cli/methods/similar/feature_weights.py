"""Distance weights derived from the model's SHAP values."""

from dataclasses import replace

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.exceptions import InputError
from xplain_cli.models.model import Model
from xplain_cli.shapley.dispatch import select_explainer
from xplain_cli.shapley.explainer import ShapleyConfig
from xplain_cli.stats.distance import DistanceMetric
from xplain_cli.stats.weights import sample_shuffled_indices

_MAX_EXPLAINED_ROWS = 256
_MAX_ROW_PAIRS = 5000


def compute_feature_weights(
    model: Model, data: ExplanationData, outputs: list[int], seed: int
) -> Floats:
    """Compute one weight per group, so that its fraction of the mean distance between background
    rows equals its fraction of mean |SHAP|.
    """
    background, generator = data.background, np.random.default_rng(seed)
    indices = sample_shuffled_indices(
        len(background), background.weights, _MAX_ROW_PAIRS, generator
    )
    sample = replace(background.select_rows(indices), weights=None)
    config = ShapleyConfig(outputs=outputs, seed=seed, use_background=False, precision=0.2)
    explained_rows = sample.select_rows(slice(_MAX_EXPLAINED_ROWS))
    explainer = select_explainer(model, replace(data, rows=explained_rows), config)

    def sum_magnitudes(row_slice: slice) -> Floats:
        return np.abs(explainer.explain(explained_rows.feature_matrix[row_slice]).values).sum(
            axis=(0, 1), dtype=float
        )

    magnitudes = np.sum(
        parallel.map_in_threads(sum_magnitudes, len(explained_rows), explainer.rows_per_chunk), 0
    )
    unweighted_metric = DistanceMetric(data.columns, data.groups, background.feature_matrix)
    mean_distances = unweighted_metric.compute_group_distances(
        sample.feature_matrix, np.roll(sample.feature_matrix, 1, axis=0)
    ).mean(axis=0)
    magnitudes[mean_distances == 0] = 0
    if not magnitudes.any():
        raise InputError(
            "--distance model needs a nonzero SHAP value on the background, and all are 0. "
            "Use --distance data, or a more varied --background."
        )
    return (
        magnitudes
        / magnitudes.sum()
        * mean_distances.sum()
        / np.where(mean_distances > 0, mean_distances, 1)
    )
