"""The layers of a transformer, and 2-D projections of the texts in them."""

from dataclasses import asdict

from xplain_cli.data.arrays import ArrayExplanationData
from xplain_cli.data.columns import Floats
from xplain_cli.methods.layers.options import LayersOptions
from xplain_cli.methods.layers.projection import MAX_FEATURES, build_map_fields
from xplain_cli.methods.layers.result import LayerEntry, LayersResult
from xplain_cli.models.networks.batches import check_allocation_size
from xplain_cli.models.networks.layers import find_layers
from xplain_cli.models.text.layers import (
    extract_text_features,
    list_text_layers,
    select_hidden_states,
)
from xplain_cli.models.text.network import TextNetwork
from xplain_cli.results.result import Explains


def compute(
    network: TextNetwork, data: ArrayExplanationData, options: LayersOptions
) -> LayersResult:
    """List the layers with their shapes for the first text, and project the selected ones."""
    layers = list_text_layers(network, data.rows.items[0])
    projected = find_layers(options.layer, layers) or select_hidden_states(network, layers)[-1:]
    points = data.rows.sample_rows(options.points, options.seed)

    def extract_features() -> list[Floats]:
        unit_counts = [network.embedding_size, *(layer.shape[-1] for layer in projected)]
        value_count = sum(min(count, MAX_FEATURES) for count in unit_counts)
        check_allocation_size(len(points), value_count, "--points")
        return extract_text_features(network, points.items.tolist(), projected, MAX_FEATURES)

    return LayersResult(
        features=data.rows.feature_names,
        explains=Explains("activation"),
        preprocessing=None,
        parameters=sum(tensor.numel() for tensor in network.network.module.parameters()),
        layers=[LayerEntry(**asdict(layer)) for layer in layers],
        feature_maps=[],
        **build_map_fields(points, projected, extract_features, options),
    )
