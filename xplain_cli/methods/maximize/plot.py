"""Figures of `maximize`."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from xplain_cli.data.columns import format_number
from xplain_cli.methods.maximize.result import MaximizeResult
from xplain_cli.methods.maximize.summary import format_title, format_unit_name
from xplain_cli.plotting import figures
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.plotting.images import plot_image
from xplain_cli.results.plot_data import PlotData
from xplain_cli.results.result import Explains
from xplain_cli.results.summary import format_amount, format_unmeasured_suffix

_IMAGES_PER_FIGURE, _MAX_COLUMNS = 12, 6


def plot_figures(result: MaximizeResult, data: PlotData) -> Iterator[NamedFigure]:
    """Yield optimized images above the best examples, or a bar chart per optimized row."""
    if not data.arrays:
        return
    page_size = _IMAGES_PER_FIGURE if result.preprocessing else 1
    for page, start in enumerate(range(0, len(result.maxima), page_size), 1):
        indices = range(start, min(start + page_size, len(result.maxima)))
        plot_page = _plot_images if result.preprocessing else _plot_row
        yield "" if page == 1 else str(page), plot_page(result, data, indices)


def _plot_images(result: MaximizeResult, data: PlotData, indices: range) -> Figure:
    preprocessing = result.preprocessing
    assert preprocessing is not None
    row_count = -(-len(indices) // _MAX_COLUMNS)
    column_count = max(3, -(-len(indices) // row_count))
    method_text = (
        "in the generator's latent space" if result.method == "generator" else "by gradient ascent"
    )
    figure = figures.create_figure(
        format_title(result),
        f"Each image found {method_text}, above the best real one, with its "
        f"{Explains(result.explains.unit).format_quantity()}",
        width=max(7.5, 1.8 * column_count),
        height=4.1 * row_count,
    )
    grid = figure.add_gridspec(2 * row_count, column_count)
    for k, index in enumerate(indices):
        maximum, (row_index, column) = result.maxima[index], divmod(k, column_count)
        example = data.get_image(maximum.example.position)
        name = figures.truncate_labels([format_unit_name(maximum)], 20)[0]
        optimized_axes, example_axes = (
            figure.add_subplot(grid[2 * row_index + j, column]) for j in (0, 1)
        )
        plot_image(optimized_axes, preprocessing.to_pixels(result.inputs[index]))
        optimized_axes.set_title(
            f"{name}: {format_amount(maximum.activation)}", size=9, weight="bold"
        )
        plot_image(example_axes, preprocessing.to_pixels(example))
        example_axes.set_title(f"real: {format_amount(maximum.example.activation)}", size=9)
    return figure


def _plot_row(result: MaximizeResult, data: PlotData, indices: range) -> Figure:
    maximum = result.maxima[indices[0]]
    assert maximum.values is not None
    row = np.array(list(maximum.values.values()))
    stds, unmeasured = data.arrays["stds"], result.unmeasured_features
    shifts = (row - data.arrays["means"]) / np.where(stds > 0, stds, 1)
    order = np.argsort(-np.abs(shifts), kind="stable")
    order = order[~np.isin(result.features, unmeasured)[order]][: figures.MAX_BARS]
    caveat = format_unmeasured_suffix(unmeasured, 4)
    labels = [f"{result.features[j]} = {format_number(row[j], 3)}" for j in order]
    return figures.plot_bar_figure(
        f"The row that most excites {format_unit_name(maximum)}",
        "Standard deviations from each column's mean. Its "
        f"{result.explains.format_quantity(maximum.class_)} is "
        f"{format_amount(maximum.activation)}; the best real row reaches "
        f"{format_amount(maximum.example.activation)}.{caveat}",
        labels,
        shifts[order],
        signed=True,
    )
