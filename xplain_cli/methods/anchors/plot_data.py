"""The inputs of the anchors figures: the plotted rows, and the background for their histograms."""

from xplain_cli.data.dataset import ExplanationData
from xplain_cli.methods.anchors.result import AnchorsResult
from xplain_cli.results.plot_data import PlotData


def collect_plot_data(result: AnchorsResult, data: ExplanationData) -> PlotData:
    """Keep the plotted rows' feature values and, if there are any, the background."""
    indices = data.plotted_row_indices
    return PlotData.from_feature_values(data, indices, with_background=bool(indices))
