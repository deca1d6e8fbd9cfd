"""The inputs of the SHAP figures: the feature values of a sample of rows, and of plotted rows."""

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.methods.shap.result import ShapResult
from xplain_cli.results.plot_data import PlotData

MAX_PLOTTED_ROWS = 1500


def collect_plot_data(result: ShapResult, data: ExplanationData) -> PlotData:
    """Keep the feature values of the beeswarm plot's sample and of the plotted rows."""
    sample_indices = sample_row_indices(len(data.rows), data.rows.weights)
    return PlotData.from_feature_values(data, [*sample_indices, *data.plotted_row_indices])


def sample_row_indices(row_count: int, weights: Floats | None) -> Ints:
    """Sample at most `MAX_PLOTTED_ROWS` distinct rows by weight, and return them sorted."""
    generator = np.random.default_rng(0)
    if weights is None:
        return np.sort(generator.choice(row_count, min(MAX_PLOTTED_ROWS, row_count), replace=False))
    count = min(MAX_PLOTTED_ROWS, int(np.count_nonzero(weights)))
    return np.sort(generator.choice(row_count, count, replace=False, p=weights / weights.sum()))
