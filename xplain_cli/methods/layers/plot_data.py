"""The inputs of the figures of `layers`: the plotted inputs and their feature maps."""

from typing import Any

import numpy as np

from xplain_cli.methods.layers.result import LayersResult
from xplain_cli.results.plot_data import PlotData


def collect_plot_data(result: LayersResult, prepared: Any) -> PlotData:
    """Run the network of `prepared` on each input of `result.feature_maps`.

    Entry `k` has the arrays `maps-k` (selected filters × height × width) and `filter-count-k`.
    """
    from xplain_cli.models.networks.layers import list_layers
    from xplain_cli.models.networks.spatial import compute_feature_maps, find_spatial_layers

    network, rows = prepared.model.get_network("Drawing layers", original=True), prepared.data.rows
    layers = find_spatial_layers(list_layers(network, rows.read(slice(1))), rows.shape)
    arrays = {}
    for index, selection in enumerate(result.feature_maps):
        inputs = rows.read(slice(selection.position, selection.position + 1))
        (maps,) = compute_feature_maps(network, inputs, layers[selection.layer])
        arrays[f"maps-{index}"] = maps[selection.filters]
        arrays[f"filter-count-{index}"] = np.array(len(maps))
        if result.preprocessing:
            arrays[f"input-{selection.position}"] = inputs[0]
    return PlotData.from_data(prepared.data, arrays)
