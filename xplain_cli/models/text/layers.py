"""The layers of a transformer, and their outputs for texts or words."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from xplain_cli import parallel
from xplain_cli.data.columns import Floats
from xplain_cli.data.words import assign_tokens_to_words
from xplain_cli.models.networks.layers import (
    LayerInfo,
    capture_outputs,
    hash_features,
    trace_layers,
)
from xplain_cli.models.networks.network import to_array
from xplain_cli.models.text.network import TextNetwork, TokenSequence

_TEXTS_PER_CHUNK = 128
_LABELED_WORD = re.compile(r"\S+")


def list_text_layers(network: TextNetwork, example: str) -> list[LayerInfo]:
    """List the layers that put out a vector per text or per token, with the shapes for `example`.

    Two more sequences, of another length and batch size, reveal the meaning of each axis.
    """
    sequence = network.encode_texts([example])[0]
    other = next(
        candidate
        for candidate in network.encode_texts(["", "a b c d e f"])
        if len(candidate.tokens) != len(sequence.tokens)
    )

    def trace_batch(batch: list[TokenSequence]) -> list[LayerInfo]:
        forward = partial(network.forward, network.to_tensors(batch))
        return trace_layers(network.network.module, forward, len(batch))

    batch_size = min(2, network.select_batch_size(len(other.tokens)))
    other_shapes = {layer.name: layer.shape for layer in trace_batch([other] * batch_size)}

    def has_known_axes(layer: LayerInfo) -> bool:
        token_axis, units = layer.shape[:-1], layer.shape[-1:]
        if token_axis == (len(sequence.tokens),):
            return other_shapes.get(layer.name) == (len(other.tokens), *units)
        return len(layer.shape) == 1 and other_shapes.get(layer.name) == units

    return list(filter(has_known_axes, trace_batch([sequence])))


def select_hidden_states(network: TextNetwork, layers: Sequence[LayerInfo]) -> list[LayerInfo]:
    """Select the input of the first transformer block, and the output of every block."""
    list_prefixes = [
        f"{name}."
        for name, module in network.network.module.named_modules()
        if isinstance(module, torch.nn.ModuleList)
    ]
    token_layers = [layer for layer in layers if len(layer.shape) == 2]
    for index, layer in enumerate(token_layers):
        # Modules are listed from the outside in, so this is the outermost list around the layer.
        if prefix := next(filter(layer.name.startswith, list_prefixes), None):
            blocks = [
                block
                for block in token_layers
                if block.name.startswith(prefix) and "." not in block.name.removeprefix(prefix)
            ]
            return [*token_layers[:index][-1:], *blocks]
    return token_layers


def extract_text_features(
    network: TextNetwork,
    texts: Sequence[str],
    layers: Sequence[LayerInfo],
    max_features: int,
    per_word: bool = False,
) -> list[Floats]:
    """Return a matrix for the token embeddings and then for each layer, averaged over tokens.

    Each has at most `max_features` columns, and a row per text. With `per_word` it has a row for
    each run of non-space characters instead, which is NaN if no token covers it.
    """
    task = partial(_extract_chunk, network, texts, layers, max_features, per_word)
    chunks = parallel.map_chunks(task, len(texts), _TEXTS_PER_CHUNK, "Layer outputs")
    return [np.concatenate(arrays) for arrays in zip(*chunks, strict=True)]


@torch.no_grad()
def _extract_chunk(
    network: TextNetwork,
    texts: Sequence[str],
    layers: Sequence[LayerInfo],
    max_features: int,
    per_word: bool,
    chunk_slice: slice,
) -> list[Floats]:
    texts = texts[chunk_slice]
    sequences = network.encode_texts(texts)
    features_by_text: list[list[Floats]] = [[] for _ in texts]
    for batch in network.split_batches(sequences):
        inputs = network.to_tensors([sequences[index] for index in batch])
        outputs = capture_outputs(
            network.network.module,
            partial(network.forward, inputs),
            layers,
            lambda _, output: output.clone(),
        )
        outputs.insert(0, network.embedding_layer(inputs["input_ids"]))
        for batch_index, index in enumerate(batch):
            averaging = _build_averaging_matrix(texts[index], sequences[index], per_word)
            for output in outputs:
                vectors = hash_features(torch.atleast_2d(output[batch_index]), max_features)
                array = to_array(vectors)
                features_by_text[index].append(averaging @ array if output.ndim == 3 else array)
    return [np.concatenate(arrays) for arrays in zip(*features_by_text, strict=True)]


def _build_averaging_matrix(text: str, sequence: TokenSequence, per_word: bool) -> Floats:
    """Return (words or 1, tokens): the weights that average the tokens of a word or of `text`."""
    membership = np.ones((1, len(sequence.tokens)), np.float32)
    if per_word:
        word_spans = [match.span() for match in _LABELED_WORD.finditer(text)]
        word_indices = assign_tokens_to_words(sequence.spans, word_spans)
        membership = (word_indices == np.arange(len(word_spans))[:, None]).astype(np.float32)
    token_counts = membership.sum(axis=1, keepdims=True)
    return membership / np.where(token_counts, token_counts, np.float32("nan"))
