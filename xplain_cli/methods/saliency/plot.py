"""Figures of `saliency`."""

from collections.abc import Iterator
from itertools import takewhile

import numpy as np

from xplain_cli.exceptions import format_list
from xplain_cli.io.results.image_result import iter_entries
from xplain_cli.methods.saliency.options import LAYER_METHODS
from xplain_cli.methods.saliency.result import ImageSaliency, TableSaliency
from xplain_cli.methods.saliency.summary import TITLES, get_measured_magnitudes
from xplain_cli.plotting import figures
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.plotting.images import plot_attribution_maps
from xplain_cli.results.plot_data import PlotData
from xplain_cli.results.summary import format_amount


def plot_figures(result: ImageSaliency | TableSaliency, data: PlotData) -> Iterator[NamedFigure]:
    """Yield heatmaps for images, or bar charts for a table."""
    if isinstance(result, TableSaliency):
        return _plot_table_figures(result, data)
    is_layer_method = result.method in LAYER_METHODS
    is_gradient = result.baseline is None and not is_layer_method
    name = TITLES[result.method]
    return plot_attribution_maps(
        result,
        data,
        f"What the model responds to: {name if result.method == 'gradcam' else name.lower()}",
        default_view="positive" if is_layer_method else "absolute" if is_gradient else "signed",
        is_gradient=is_gradient,
        per_pixel=not is_layer_method and result.method != "occlusion",
    )


def _plot_table_figures(result: TableSaliency, data: PlotData) -> Iterator[NamedFigure]:
    method = TITLES[result.method]
    unit_suffix = " per unit of the column" if result.baseline is None else ""
    names = list(get_measured_magnitudes(result))[: figures.MAX_BARS]
    has_multiple_classes = result.explains.class_ is None and result.rows[0].class_ is not None
    class_suffix = " of each row's explained class" if has_multiple_classes else ""
    unmeasured = result.unmeasured_features
    caveat = f". Not measured: {format_list(unmeasured, 4)}." if unmeasured else ""
    figure = figures.plot_bar_figure(
        "What the network responds to most",
        f"{method}: mean absolute value, in "
        f"{result.explains.format_quantity()}{class_suffix}{unit_suffix}{caveat}",
        names,
        [result.summary.mean_abs[name] for name in names],
    )
    yield "", figure
    last_row_index = max(data.plotted_row_indices, default=-1)
    for entry in takewhile(lambda entry: entry.row_index <= last_row_index, iter_entries(result)):
        if entry.row_index not in data.plotted_row_indices:
            continue
        order = np.argsort(-np.abs(entry.values), kind="stable")
        order = order[~np.isin(result.features, unmeasured)[order]][: figures.MAX_BARS]
        names = [result.features[j] for j in order]
        figure = figures.plot_bar_figure(
            f"Row {entry.id}: {format_amount(entry.prediction)}",
            f"{method}, in {result.explains.format_quantity(entry.class_)}{unit_suffix}{caveat}",
            names,
            entry.values[order],
            signed=True,
        )
        yield f"row-{entry.id}" + (f"-{entry.class_}" if has_multiple_classes else ""), figure
