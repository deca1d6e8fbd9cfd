"""A transformer as a differentiable function of its token embeddings."""

import threading
from dataclasses import replace
from typing import Any

import torch

from xplain_cli.data.columns import Floats
from xplain_cli.exceptions import InputError
from xplain_cli.models.networks.network import Network, to_array
from xplain_cli.models.text.network import TensorInputs, TextNetwork


class _EmbeddingInputModule(torch.nn.Module):
    """Runs the transformer on `inputs`, replacing the output of its embedding layer.

    Unlike the argument `inputs_embeds`, this keeps whatever the model derives from token ids, such
    as positions and the token that it classifies.
    """

    def __init__(self, text_network: TextNetwork, inputs: TensorInputs) -> None:
        super().__init__()
        self.transformer = text_network.network.module
        self.text_network, self.inputs = text_network, inputs

    def forward(self, embeddings: torch.Tensor) -> torch.Tensor:
        thread_id, pending = threading.get_ident(), [embeddings]

        def replace_output(module: Any, arguments: Any, output: Any) -> torch.Tensor | None:
            # Threads share the module, and a decoder may call the layer a second time.
            return pending.pop() if pending and threading.get_ident() == thread_id else None

        inputs = {name: ids.expand(len(embeddings), -1) for name, ids in self.inputs.items()}
        with self.text_network.embedding_layer.register_forward_hook(replace_output):
            logits = self.text_network.forward(inputs).logits
        if pending:
            raise InputError(
                "The network does not call its input embedding layer, so it has no gradients "
                "for tokens. Explain it with `xplain shap` or `xplain lime`."
            )
        return logits


def bind_inputs(text_network: TextNetwork, inputs: TensorInputs) -> Network:
    """Return a network of embeddings (rows, tokens, units). `inputs` has one row, or one each."""
    batch_size_range = 1, text_network.select_batch_size(inputs["input_ids"].shape[1])
    module = _EmbeddingInputModule(text_network, inputs)
    return replace(text_network.network, module=module, batch_size_range=batch_size_range)


@torch.no_grad()
def embed_tokens(text_network: TextNetwork, token_ids: torch.Tensor) -> Floats:
    """Return the embeddings of `token_ids` (texts, tokens), shape (texts, tokens, units)."""
    return to_array(text_network.embedding_layer(token_ids))
