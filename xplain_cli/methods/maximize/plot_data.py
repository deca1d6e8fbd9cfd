"""The inputs of the figures of `maximize`: example images, or the background's moments."""

from typing import Any

from xplain_cli.methods.maximize.result import MaximizeResult
from xplain_cli.results.plot_data import PlotData
from xplain_cli.stats.weights import compute_mean, compute_std


def collect_plot_data(result: MaximizeResult, data: Any) -> PlotData:
    """Keep each unit's example image or, for a table, the background's means and deviations."""
    if result.preprocessing:
        return PlotData.from_images(data, (maximum.example.position for maximum in result.maxima))
    table, weights = data.background.read(), data.background.weights
    moments = {"means": compute_mean(table, weights), "stds": compute_std(table, weights)}
    return PlotData.from_data(data, moments)
