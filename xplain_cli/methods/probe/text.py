"""Probes of a transformer's layers, for a label per text or a label per word."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from xplain_cli.data.arrays import ArrayDataset, ArrayExplanationData
from xplain_cli.exceptions import InputError
from xplain_cli.methods.probe.labels import drop_rare_labels, label_with_predictions
from xplain_cli.methods.probe.options import TextProbeOptions
from xplain_cli.methods.probe.result import ProbeResult
from xplain_cli.methods.probe.scoring import ProbeFeatures, fit_probes
from xplain_cli.models.networks.batches import check_allocation_size
from xplain_cli.models.networks.layers import LayerInfo, find_layers
from xplain_cli.models.text.layers import (
    extract_text_features,
    list_text_layers,
    select_hidden_states,
)
from xplain_cli.models.text.network import TextNetwork


def compute(
    network: TextNetwork, data: ArrayExplanationData, options: TextProbeOptions
) -> ProbeResult:
    """Score probes on the token embeddings and on each layer, averaged over a text or a word."""
    labeled = data.rows.select_rows(np.flatnonzero(data.rows.labels.astype(bool)))
    if not len(labeled) and (options.labels_per == "word" or not network.network.has_head):
        raise InputError("A probe of this model needs labels. Name their column with --target.")
    labels_per = _resolve_label_level(labeled, options.labels_per)
    layers = _select_layers(network, data.rows.items[0], options, labels_per)
    texts = (labeled if len(labeled) else data.rows).sample_rows(options.points, options.seed)
    if not len(labeled):
        texts = label_with_predictions(network.to_array_model(), texts)
    labels = texts.labels
    # Equal texts, like the words of one text, must not be both fitted and scored.
    groups = np.unique(texts.items, return_inverse=True)[1]
    if labels_per == "word":
        indices = _sample_whole_texts(texts.labels, options)
        texts, word_labels = texts.select_rows(indices), [s.split() for s in labels[indices]]
        labels = np.array([label for row in word_labels for label in row], object)
        groups = groups[indices].repeat(list(map(len, word_labels)))
    unit_counts = [network.embedding_size, *(layer.shape[-1] for layer in layers)]
    value_count = sum(min(count, options.width) for count in unit_counts)
    check_allocation_size(len(labels), value_count, "--points", "Lower it or --width.")
    matrices = extract_text_features(
        network, texts.items.tolist(), layers, options.width, per_word=labels_per == "word"
    )
    indices = np.flatnonzero(~np.isnan(matrices[0][:, 0]))[: options.points]
    frequent_indices, notes = drop_rare_labels(
        labels[indices], options.folds, "different text", groups[indices]
    )
    indices = indices[frequent_indices]
    matrices = [matrix[indices] for matrix in matrices]
    features = ProbeFeatures(
        [None, *(layer.name for layer in layers)],
        matrices,
        [True, *(len(layer.shape) > 1 or layer.shape[0] > options.width for layer in layers)],
        matrices[0],
    )
    return ProbeResult(
        features=data.rows.feature_names,
        notes=notes,
        preprocessing=None,
        labels_from="data" if len(labeled) else "decisions",
        labels_per=labels_per,
        **fit_probes(features, labels[indices], options, labels_per, groups[indices]),
    )


def _resolve_label_level(
    texts: ArrayDataset, requested: Literal["text", "word"] | None
) -> Literal["text", "word"]:
    """Labels are per word if most texts of several words have as many labels as words."""
    if requested == "text":
        return "text"
    word_counts, label_counts = (
        np.array([len(value.split()) for value in column]) for column in (texts.items, texts.labels)
    )
    is_match = word_counts == label_counts
    if requested is None and 2 * is_match[word_counts > 1].sum() <= (word_counts > 1).sum():
        return "text"
    if not is_match.all():
        index = int(is_match.argmin())
        raise InputError(
            f"--target: row {texts.get_row_id(index)} has {word_counts[index]} words and "
            f"{label_counts[index]} labels. Separate both by spaces, with one label per word; or "
            "pass --labels-per text."
        )
    return "word"


def _select_layers(
    network: TextNetwork, example: str, options: TextProbeOptions, labels_per: str
) -> list[LayerInfo]:
    layers = list_text_layers(network, example)
    selected = find_layers(options.layer, layers) or select_hidden_states(network, layers)
    if labels_per == "word" and (pooled := [item for item in selected if len(item.shape) == 1]):
        raise InputError(
            f"--layer: {pooled[0].name!r} has one output for the whole text, so it cannot be "
            "probed for labels of words. Name a layer with an output per token."
        )
    return [layer for layer in layers if layer in selected]


def _sample_whole_texts(labels: NDArray[Any], options: TextProbeOptions) -> NDArray[Any]:
    """Return the indices of random texts, until they have `options.points` labeled words."""
    indices = np.random.default_rng(options.seed).permutation(len(labels))
    word_totals = np.cumsum([len(text.split()) for text in labels[indices]])
    return indices[: np.searchsorted(word_totals, options.points) + 1]
