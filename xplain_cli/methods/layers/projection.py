"""2-D projections of layer outputs, beside that of the raw input."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

from xplain_cli.data.arrays import ArrayDataset
from xplain_cli.data.columns import Floats
from xplain_cli.methods.layers.options import LayersOptions
from xplain_cli.methods.layers.result import Embedding, LayerMap
from xplain_cli.models.networks.layers import LayerInfo

MAX_FEATURES = 4096
_MIN_POINTS = 3
_DEFAULT_CLUSTER_COUNT = 5
_MAX_CLASSES = 50


def build_map_fields(
    points: ArrayDataset,
    layers: Sequence[LayerInfo],
    extract_features: Callable[[], list[Floats]],
    options: LayersOptions,
) -> dict[str, Any]:
    """Return the fields of `LayersResult` that describe the 2-D maps of `layers`.

    `extract_features` returns a matrix of `points` × features for the input, then for each layer.
    """
    color_by_label = options.clusters is None and any(points.labels)
    maps, notes = [], []
    if color_by_label and not points.preprocessing and len(set(points.labels)) > _MAX_CLASSES:
        color_by_label = False
        notes.append("--target has too many values to color by, so clusters are shown.")
    if len(points) < _MIN_POINTS:
        notes.append(f"A 2-D map needs at least {_MIN_POINTS} inputs, so none was made.")
    elif layers:
        raw, *outputs = extract_features()
        raw_coordinates = _project_to_2d(raw, options)
        for layer, features in zip(layers, outputs, strict=True):
            colors = (
                points.labels.tolist() if color_by_label else _assign_clusters(features, options)
            )
            embedding = _build_embedding(
                layer.name, features, _project_to_2d(features, options), colors
            )
            maps.append(LayerMap(_build_embedding(None, raw, raw_coordinates, colors), embedding))
    return {
        "notes": notes,
        "projection": options.projection,
        "coloured_by": "label" if color_by_label else "cluster",
        "ids": points.ids.tolist() if maps else [],
        "maps": maps,
    }


def find_last_hidden_layer(layers: Sequence[LayerInfo]) -> list[LayerInfo]:
    """Return the layer before the last one with parameters, as a list of at most one."""
    last = max((k for k, layer in enumerate(layers) if layer.parameters), default=0)
    return list(layers[max(last - 1, 0) :][:1])


def _assign_clusters(features: Floats, options: LayersOptions) -> list[Any]:
    count = min(options.clusters or _DEFAULT_CLUSTER_COUNT, len(features))
    clusters = KMeans(count, n_init=3, random_state=options.seed).fit_predict(features)
    return [str(cluster) for cluster in clusters]


def _project_to_2d(features: Floats, options: LayersOptions) -> Floats:
    if not np.ptp(features, axis=0).any():
        return np.zeros((len(features), 2))
    padded = np.pad(features, ((0, 0), (0, max(0, 2 - features.shape[1]))))
    component_count = 2 if options.projection == "pca" else min(50, *padded.shape)
    reduced = PCA(component_count, random_state=options.seed).fit_transform(padded)
    if options.projection == "pca":
        return reduced
    from sklearn.manifold import TSNE

    perplexity = min(30, max(1, (len(features) - 1) / 3))
    return TSNE(perplexity=perplexity, random_state=options.seed).fit_transform(reduced)


def _build_embedding(
    layer: str | None, features: Floats, coordinates: Floats, colors: Any
) -> Embedding:
    nearest = NearestNeighbors(n_neighbors=1).fit(features).kneighbors(return_distance=False)
    matches = [color == colors[k] for color, (k,) in zip(colors, nearest, strict=True) if color]
    x, y = coordinates.T.tolist()
    return Embedding(layer, x, y, colors, float(np.mean(matches)))
