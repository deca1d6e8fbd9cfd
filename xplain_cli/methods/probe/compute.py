"""Cross-validated linear probes of each layer's outputs."""

import math
from collections.abc import Sequence

import numpy as np
from sklearn.preprocessing import StandardScaler

from xplain_cli.data.arrays import ArrayExplanationData
from xplain_cli.methods.probe.labels import drop_rare_labels, label_with_predictions
from xplain_cli.methods.probe.options import ProbeOptions
from xplain_cli.methods.probe.result import ProbeResult
from xplain_cli.methods.probe.scoring import ProbeFeatures, fit_probes
from xplain_cli.models.networks.array_model import ArrayModel
from xplain_cli.models.networks.batches import check_allocation_size
from xplain_cli.models.networks.layers import (
    LayerInfo,
    extract_layer_features,
    find_layers,
    list_layers,
)

_MIN_LAYERS, _MAX_LAYERS = 8, 32


def compute(model: ArrayModel, data: ArrayExplanationData, options: ProbeOptions) -> ProbeResult:
    """Score probes for the label, shuffled labels and the input, on the input and each layer."""
    network = model.get_network("Probing layers", original=True)
    layers = list_layers(network, data.rows.read(slice(1)))
    selected_layers = find_layers(options.layer, layers) or _select_default_layers(layers)
    probed = [layer for layer in layers if layer in selected_layers]
    labeled_indices = np.flatnonzero(data.rows.labels.astype(bool))
    inputs = (
        data.rows.select_rows(labeled_indices) if len(labeled_indices) else data.rows
    ).sample_rows(options.points, options.seed)
    if not len(labeled_indices):
        inputs = label_with_predictions(model, inputs)
    kept_indices, notes = drop_rare_labels(inputs.labels, options.folds, inputs.item_noun)
    inputs = inputs.select_rows(kept_indices)
    sizes = [math.prod(inputs.shape), *(math.prod(layer.shape) for layer in probed)]
    value_count = sum(min(size, options.width) for size in sizes)
    check_allocation_size(len(inputs), value_count, "--points", "Lower it or --width.")
    matrices = extract_layer_features(network, inputs, probed, options.width)
    # Table columns have arbitrary units, so they are standardized.
    original = matrices[0] if inputs.preprocessing else StandardScaler().fit_transform(matrices[0])
    features = ProbeFeatures(
        [None, *(layer.name for layer in probed)],
        matrices,
        [matrix.shape[1] < size for matrix, size in zip(matrices, sizes, strict=True)],
        original,
    )
    return ProbeResult(
        features=inputs.feature_names,
        notes=notes,
        preprocessing=inputs.preprocessing,
        labels_from="data" if len(labeled_indices) else "decisions",
        **fit_probes(features, inputs.labels, options, inputs.item_noun),
    )


def _select_default_layers(layers: Sequence[LayerInfo]) -> list[LayerInfo]:
    """Select all computational layers or, in a deep network, at most _MAX_LAYERS blocks."""
    computational_layers = [layer for layer in layers if layer.is_computational]
    for max_depth in range(
        max((layer.name.count(".") for layer in computational_layers), default=0), -1, -1
    ):
        candidates = [
            layer
            for layer in layers
            if (depth := layer.name.count(".")) <= max_depth
            and (layer.is_computational or (layer.block and depth == max_depth))
        ]
        if _MIN_LAYERS <= len(candidates) <= _MAX_LAYERS:
            return candidates
    indices = np.linspace(
        0, len(computational_layers) - 1, min(len(computational_layers), _MAX_LAYERS)
    )
    return [computational_layers[round(index)] for index in indices]
