"""Figures of `lime` on images."""

from collections.abc import Iterator

from xplain_cli.methods.lime.image.result import ImageLimeResult
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.plotting.images import plot_attribution_maps
from xplain_cli.results.plot_data import PlotData


def plot_figures(result: ImageLimeResult, data: PlotData) -> Iterator[NamedFigure]:
    """Yield the plotted images with their signed heatmaps."""
    return plot_attribution_maps(
        result,
        data,
        "Which regions matter: LIME",
        per_pixel=False,
        caption=lambda entry: f", fit {entry.extra_fields['r2']:.2f}",
    )
