"""A transformer with its tokenizer.

A batch holds only texts with equal token counts. No text is padded, so none can depend on the
length of another, and no time is spent on padding.
"""

import copy
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
import torch

from xplain_cli import parallel
from xplain_cli.data.columns import Floats, Ints
from xplain_cli.exceptions import InputError, OptionError, translate_exceptions
from xplain_cli.models.networks.array_model import ArrayModel
from xplain_cli.models.networks.batches import select_batch_size
from xplain_cli.models.networks.linear import OneDnnLinearMode
from xplain_cli.models.networks.network import Network, to_array
from xplain_cli.models.networks.output_spec import NetworkOutputSpec, resolve_output_spec

type TensorInputs = Mapping[str, torch.Tensor]
"""The module's keyword arguments, such as `input_ids`, each of shape (texts, tokens)."""

_UNLIMITED_TOKEN_COUNT = 1_000_000
_TEXTS_PER_CALL = 256
_tokenizer_lock = threading.Lock()  # every call of a tokenizer sets its truncation


class TokenSequence(NamedTuple):
    """One text as the tokenizer encodes it."""

    inputs: dict[str, list[int]]
    """The module's keyword arguments, with one integer per token."""
    tokens: list[str]
    spans: Ints
    """Shape (tokens, 2): each token's start and end index in the text."""
    is_special: list[int]
    """1 for the tokens that the tokenizer adds, such as [CLS]. Their span is empty."""
    is_truncated: bool

    @property
    def window(self) -> tuple[int, int] | None:
        """The range of characters that the tokens cover, or None unless the text is truncated."""
        if not self.is_truncated:
            return None
        spans = self.spans[np.logical_not(self.is_special)]
        return int(spans.min()), int(spans.max())


@dataclass(frozen=True)
class TextNetwork:
    """Tokenizes texts, and runs `network` on batches of them."""

    network: Network
    tokenizer: Any
    max_token_count: int
    """Longer texts are truncated. The count includes special tokens."""
    threshold: float | None = None

    @classmethod
    def from_network(
        cls, network: Network, max_tokens: int | None, threshold: float | None = None
    ) -> TextNetwork:
        """Wrap a network that has a tokenizer. The other arguments are those of ModelOptions."""
        if not network.tokenizer.is_fast:
            raise InputError(
                f"The model's {type(network.tokenizer).__name__} does not locate its tokens in "
                "the text. Save the model with a tokenizer that has a tokenizer.json."
            )
        limit = _find_token_limit(network)
        if max_tokens is not None and max_tokens > limit:
            raise OptionError(
                f"--max-tokens must be at most the model's limit, {limit:,}; got {max_tokens:,}."
            )
        return cls(network, copy.deepcopy(network.tokenizer), max_tokens or limit, threshold)

    @cached_property
    def embedding_layer(self) -> Any:
        """The layer that maps token ids to vectors."""
        module: Any = self.network.module
        encoder = module.get_encoder() if module.config.is_encoder_decoder else module
        return encoder.get_input_embeddings()

    @property
    def embedding_size(self) -> int:
        return int(self.embedding_layer.weight.shape[1])

    def encode_texts(self, texts: Iterable[str]) -> list[TokenSequence]:
        """Tokenize `texts`, truncating each to `max_token_count`."""
        with _tokenizer_lock:
            encoded = self.tokenizer(list(texts), truncation=True, max_length=self.max_token_count)
        sequences = []
        for index, encoding in enumerate(encoded.encodings):
            inputs = {name: values[index] for name, values in encoded.items()}
            spans, is_truncated = np.array(encoding.offsets), bool(encoding.overflowing)
            sequences.append(
                TokenSequence(
                    inputs, encoding.tokens, spans, encoding.special_tokens_mask, is_truncated
                )
                if len(encoding)
                else self._make_placeholder_sequence(inputs)
            )
        return sequences

    def count_truncated(self, texts: Iterable[str]) -> int:
        """Count the `texts` of more than `max_token_count` tokens."""
        return sum(
            sequence.is_truncated
            for chunk in batched(texts, _TEXTS_PER_CALL, strict=False)
            for sequence in self.encode_texts(chunk)
        )

    def split_batches(self, sequences: Sequence[TokenSequence]) -> list[list[int]]:
        """Group the indices of `sequences` into batches of equal token counts."""
        indices_by_length = defaultdict(list)
        for index, sequence in enumerate(sequences):
            indices_by_length[len(sequence.tokens)].append(index)
        return [
            list(batch)
            for length, indices in indices_by_length.items()
            for batch in batched(indices, self.select_batch_size(length), strict=False)
        ]

    def select_batch_size(self, token_count: int) -> int:
        """Return the number of sequences of `token_count` tokens per forward pass."""
        config: Any = self.network.module.config
        if self.network.has_head and getattr(config, "pad_token_id", None) is None:
            return 1  # the classifier of a decoder rejects larger batches, even without padding
        shape = token_count, self.embedding_size
        return select_batch_size(shape, self.network.device.type != "cpu")

    @torch.inference_mode(False)  # the backward pass cannot use tensors from inference mode
    def to_tensors(self, sequences: Sequence[TokenSequence]) -> TensorInputs:
        """Stack `sequences` of equal length."""
        return {
            name: torch.tensor([s.inputs[name] for s in sequences], device=self.network.device)
            for name in sequences[0].inputs
        }

    def forward(self, inputs: TensorInputs) -> Any:
        """Call the module, and return its output object."""
        with _translate_module_errors(), OneDnnLinearMode():
            return self.network.module(**inputs, return_dict=True)

    def predict(self, texts: Iterable[str]) -> Floats:
        """Return raw outputs of shape (texts, outputs). Equal texts are predicted once."""
        text_indices = {text: index for index, text in enumerate(dict.fromkeys(texts))}
        sequences = self.encode_texts(list(text_indices))
        batches = self.split_batches(sequences)

        @torch.no_grad()
        def predict_batch(batch_slice: slice) -> Floats:
            inputs = self.to_tensors([sequences[index] for index in batches[batch_slice.start]])
            return to_array(self.forward(inputs).logits.double())

        raw = np.concatenate(parallel.map_in_threads(predict_batch, len(batches), 1))
        return raw[np.argsort(np.concatenate(batches))][[text_indices[text] for text in texts]]

    def infer_output_spec(self) -> NetworkOutputSpec:
        """Describe the outputs. Raise InputError if the network does not classify whole texts."""
        network = self.network
        if not network.has_head:
            raise InputError(
                "The model has no head that classifies or scores a whole text, so it has no "
                "prediction to explain. `xplain layers` and `xplain probe` inspect its layers."
            )
        raw = self.predict(["An example."])
        return resolve_output_spec(
            raw, network.declared_outputs, network.classes, True, self.threshold
        )

    def to_array_model(self) -> ArrayModel:
        """Return the predictions as a model whose inputs are strings."""
        return ArrayModel(self.predict, self.infer_output_spec(), _TEXTS_PER_CALL)

    def _make_placeholder_sequence(self, inputs: Mapping[str, Any]) -> TokenSequence:
        """Represent an empty text by one special token, if the tokenizer adds none, as in GPT-2."""
        token = self.tokenizer.bos_token or self.tokenizer.all_special_tokens[0]
        values = {"input_ids": self.tokenizer.convert_tokens_to_ids(token), "attention_mask": 1}
        inputs = {name: [values.get(name, 0)] for name in inputs}
        return TokenSequence(inputs, [token], np.zeros((1, 2), int), [1], False)


def _find_token_limit(network: Network) -> int:
    """Return the lowest limit that the tokenizer, the config or a position embedding sets."""
    limits = [_UNLIMITED_TOKEN_COUNT, network.tokenizer.model_max_length]
    limits.append(getattr(network.module.config, "max_position_embeddings", None) or -1)
    for name, layer in network.module.named_modules():
        # RoBERTa numbers its positions from `padding_idx + 1`.
        if name.endswith("position_embeddings") and getattr(layer, "padding_idx", None) is not None:
            limits.append(len(layer.weight) - layer.padding_idx - 1)
    return int(min(limit for limit in limits if limit > 0))


def _translate_module_errors() -> AbstractContextManager[None]:
    return translate_exceptions(
        "The network fails on a text",
        "Check that the tokenizer belongs to the model, or lower --max-tokens.",
    )
