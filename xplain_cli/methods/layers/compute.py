"""Layer listing, feature maps and 2-D projections of activations."""

import math
from dataclasses import asdict

import numpy as np
from sklearn.preprocessing import StandardScaler

from xplain_cli.data.arrays import ArrayExplanationData
from xplain_cli.data.columns import Floats
from xplain_cli.methods.layers.options import LayersOptions
from xplain_cli.methods.layers.projection import (
    MAX_FEATURES,
    build_map_fields,
    find_last_hidden_layer,
)
from xplain_cli.methods.layers.result import (
    FeatureMaps,
    LayerEntry,
    LayersResult,
)
from xplain_cli.models.networks.array_model import ArrayModel
from xplain_cli.models.networks.batches import check_allocation_size
from xplain_cli.models.networks.layers import (
    extract_layer_features,
    find_layers,
    list_layers,
)
from xplain_cli.models.networks.network import Network
from xplain_cli.models.networks.spatial import (
    SpatialLayer,
    compute_feature_maps,
    find_spatial_layers,
)
from xplain_cli.results.result import Explains

_MAX_FILTERS = 32


def compute(model: ArrayModel, data: ArrayExplanationData, options: LayersOptions) -> LayersResult:
    """List the network's layers, and project the selected layers' activations to two dimensions."""
    network = model.get_network("Listing layers", original=True)
    layers = list_layers(network, data.rows.read(slice(1)))
    requested_layers = find_layers(options.layer, layers)
    computational_layers = [layer for layer in layers if layer.is_computational] or layers
    by_name = find_spatial_layers(layers, data.rows.shape)
    candidates = requested_layers or computational_layers
    spatial = [by_name[layer.name] for layer in candidates if layer.name in by_name]
    points = data.rows.sample_rows(options.points, options.seed)
    projected_layers = requested_layers or find_last_hidden_layer(computational_layers)

    def extract_features() -> list[Floats]:
        shapes = [points.shape, *(layer.shape for layer in projected_layers)]
        value_count = sum(min(math.prod(shape), MAX_FEATURES) for shape in shapes)
        check_allocation_size(len(points), value_count, "--points")
        raw, *outputs = extract_layer_features(network, points, projected_layers, MAX_FEATURES)
        # Table columns have arbitrary units.
        return [raw if points.preprocessing else StandardScaler().fit_transform(raw), *outputs]

    return LayersResult(
        features=data.rows.feature_names,
        explains=Explains("activation"),
        preprocessing=data.rows.preprocessing,
        parameters=sum(p.numel() for p in network.module.parameters()),
        layers=[LayerEntry(**asdict(layer)) for layer in layers],
        feature_maps=_select_feature_maps(
            network, data, spatial if requested_layers else spatial[:1]
        ),
        **build_map_fields(points, projected_layers, extract_features, options),
    )


def _select_feature_maps(
    network: Network, data: ArrayExplanationData, layers: list[SpatialLayer]
) -> list[FeatureMaps]:
    feature_maps = []
    for row in data.plotted_row_indices if layers else ():
        single_input = data.rows.select_rows(slice(row, row + 1))
        for layer in layers:
            (maps,) = compute_feature_maps(network, single_input.read(), layer)
            filter_indices = np.argsort(-maps.std(axis=(1, 2)), kind="stable")[:_MAX_FILTERS]
            feature_maps.append(
                FeatureMaps(
                    layer.name, row, single_input.ids.tolist()[0], sorted(filter_indices.tolist())
                )
            )
    return feature_maps
