"""Figures of `layers`."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from xplain_cli.methods.layers.result import Embedding, FeatureMaps, LayerMap, LayersResult
from xplain_cli.plotting import figures
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.plotting.images import plot_image
from xplain_cli.results.plot_data import PlotData

_GRID_COLUMN_COUNT = 8
_COLORS, _MARKERS = figures.PALETTE[:7], "o^sD"
_MAX_LABELS = 14


def plot_figures(result: LayersResult, data: PlotData) -> Iterator[NamedFigure]:
    """Yield the 2-D projections, then the feature maps."""
    for k, layer_map in enumerate(result.maps):
        yield f"map-{layer_map.layer.layer}" if k else "", _plot_layer_map(result, layer_map)
    for index, selection in enumerate(result.feature_maps if data.arrays else ()):
        maps, filter_count = data.arrays[f"maps-{index}"], int(data.arrays[f"filter-count-{index}"])
        pixels = None
        if result.preprocessing:
            pixels = result.preprocessing.to_pixels(data.get_image(selection.position))
        figure = _plot_feature_maps(selection, maps, filter_count, pixels)
        yield f"{selection.layer}-{selection.id}", figure


def _plot_feature_maps(selection: FeatureMaps, maps: Any, filter_count: int, pixels: Any) -> Figure:
    row_count = math.ceil(len(selection.filters) / _GRID_COLUMN_COUNT)
    description = f"the {len(selection.filters)} of {filter_count} filters that vary most"
    figure = figures.create_figure(
        f"What {selection.layer} makes of {selection.id}",
        f"Activation of {description if len(selection.filters) < filter_count else 'each filter'}, "
        "for no one class. Yellow is high; each map has its own scale.",
        width=10,
        height=max(2.1, 1.15 * row_count),
    )
    grid = figure.add_gridspec(
        row_count, _GRID_COLUMN_COUNT + 1, width_ratios=[2] + [1] * _GRID_COLUMN_COUNT
    )
    if pixels is not None:
        plot_image(figure.add_subplot(grid[:, 0], title="input"), pixels)
    for k, filter_index in enumerate(selection.filters):
        axes = figure.add_subplot(grid[k // _GRID_COLUMN_COUNT, 1 + k % _GRID_COLUMN_COUNT])
        axes.imshow(maps[k], cmap="viridis")
        axes.set_title(str(filter_index), size=8, pad=2)
        axes.set_axis_off()
    return figure


def _plot_layer_map(result: LayersResult, layer_map: LayerMap) -> Figure:
    method = "principal components" if result.projection == "pca" else "t-SNE"
    figure = figures.create_figure(
        f"How {layer_map.layer.layer} arranges the inputs",
        f"Activations of {len(result.ids):,} inputs, of all classes, laid flat by {method}; "
        "the axes have no unit.",
        width=10,
    )
    common = Counter(color for color in layer_map.layer.colours if color).most_common(_MAX_LABELS)
    legend_labels = sorted((name for name, _ in common), key=lambda name: (len(name), name))
    for axes, embedding in zip(
        figure.subplots(1, 2), (layer_map.input, layer_map.layer), strict=True
    ):
        _plot_embedding(axes, embedding, legend_labels)
        axes.set_title(
            f"{'Layer' if embedding.layer else 'Raw input'}: {embedding.agreement:.0%} share "
            f"their nearest neighbour's {result.coloured_by}"
        )
    labels = [*figures.truncate_labels(legend_labels, 24), "other"][: len(axes.collections)]
    title = result.coloured_by.capitalize()
    axes.legend(axes.collections, labels, title=title, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _plot_embedding(axes: Axes, embedding: Embedding, legend_labels: list[str]) -> None:
    x, y = np.array(embedding.x), np.array(embedding.y)
    groups = np.array(
        [legend_labels.index(c) if c in legend_labels else -1 for c in embedding.colours]
    )
    for k in range(len(legend_labels)):
        color, marker = _COLORS[k % len(_COLORS)], _MARKERS[k % len(_MARKERS)]
        axes.scatter(x[groups == k], y[groups == k], 22, color, marker=marker, alpha=0.8, lw=0)
    if (groups < 0).any():
        axes.scatter(x[groups < 0], y[groups < 0], 10, figures.GRAY, alpha=0.5, lw=0, zorder=0)
    axes.set(xticks=[], yticks=[])
