"""Figures of `shap` on images."""

from collections.abc import Iterator

from xplain_cli.methods.shap.image.result import ImageShapResult
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.plotting.images import plot_attribution_maps
from xplain_cli.results.plot_data import PlotData


def plot_figures(result: ImageShapResult, data: PlotData) -> Iterator[NamedFigure]:
    """Yield the plotted images with their signed heatmaps."""
    title = f"What each pixel contributes: {result.method} SHAP"
    per_pixel = result.method != "partition"
    return plot_attribution_maps(result, data, title, per_pixel=per_pixel)
