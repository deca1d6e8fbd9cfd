"""Attributions of a transformer's token embeddings, reduced to one value per token."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.methods.saliency.attribution import Attributor, sample_antithetic_noise
from xplain_cli.methods.saliency.engines import get_attributor_class
from xplain_cli.methods.saliency.integration import integrate_adaptively
from xplain_cli.methods.saliency.text.options import TextSaliencyOptions
from xplain_cli.models.networks.array_model import ArrayModel
from xplain_cli.models.networks.attribution_maps import InputAttribution, TargetSelector
from xplain_cli.models.networks.batches import check_allocation_size
from xplain_cli.models.networks.quantity import ExplainedQuantity
from xplain_cli.models.text.embeddings import bind_inputs, embed_tokens
from xplain_cli.models.text.network import TextNetwork, TokenSequence


@dataclass(frozen=True)
class TokenAttributor:
    """Each attribution has shape (tokens,)."""

    network: TextNetwork
    quantity: ExplainedQuantity
    options: TextSaliencyOptions

    @property
    def method(self) -> str:
        return self.options.method or "gradient"

    @property
    def baseline(self) -> Literal["padding", "zero"] | None:
        if self.method != "integrated":
            return None
        has_padding = self.network.tokenizer.pad_token_id is not None
        return "padding" if has_padding and self.options.baseline is None else "zero"

    def explain_text(self, text: Any, targets: Any) -> list[InputAttribution]:
        """Return an attribution of the string `text` for each of `targets`."""
        (sequence,) = self.network.encode_texts([text])
        inputs = self.network.to_tensors([sequence])
        bound = bind_inputs(self.network, inputs)
        batch_size = self.network.select_batch_size(len(sequence.tokens))
        model = ArrayModel(bound.predict, self.quantity.output_spec, batch_size, bound, bound)
        attributor = get_attributor_class(self.options.engine)(model, self.quantity)
        embeddings = embed_tokens(self.network, inputs["input_ids"]).repeat(len(targets), axis=0)
        if self.method == "integrated":
            baselines = self._make_baselines(sequence, embeddings)
            values, extra_fields = integrate_adaptively(
                attributor, embeddings, targets, baselines, self.options.steps
            )
            return list(zip(values.sum(axis=2), extra_fields, strict=True))
        gradients = self._compute_gradients(attributor, embeddings, targets)
        return [(norms, {}) for norms in np.linalg.norm(gradients, axis=2)]

    def run_gradient_pass(
        self, texts: Any, select_targets: TargetSelector
    ) -> tuple[Floats, Sequence[InputAttribution]]:
        """Predict and differentiate batches of `texts` in one pass, given one target per text."""
        sequences = self.network.encode_texts(texts)
        raw = np.empty((len(texts), self.quantity.output_spec.output_count))
        attributions: list[Any] = [None] * len(texts)
        for batch in self.network.split_batches(sequences):
            inputs = self.network.to_tensors([sequences[index] for index in batch])

            def get_output_gradients(raw: Floats, rows: Ints, batch: Any = batch) -> Floats:
                targets = select_targets(raw, np.take(batch, rows))[:, 0]
                return self.quantity.compute_output_gradients(raw, targets)

            raw[batch], gradients = bind_inputs(self.network, inputs).compute_gradients(
                embed_tokens(self.network, inputs["input_ids"]), get_output_gradients
            )
            for index, norms in zip(batch, np.linalg.norm(gradients, axis=2), strict=True):
                attributions[index] = norms, {}
        return raw, attributions

    def _compute_gradients(
        self, attributor: Attributor, embeddings: Floats, targets: Any
    ) -> Floats:
        if self.method == "gradient":
            return attributor.compute_gradients(embeddings, targets)
        samples = self.options.samples
        check_allocation_size(samples, 2 * embeddings[0].size, f"--samples {samples}")
        std = np.full_like(embeddings[0], self.options.noise * embeddings[0].std())
        noise = sample_antithetic_noise(samples, std, self.options.seed)
        return attributor.compute_smoothgrad(embeddings, targets, noise)

    def _make_baselines(self, sequence: TokenSequence, embeddings: Floats) -> Floats:
        """Replace the embeddings (targets, tokens, units) of all tokens but the special ones."""
        replacement: Any = 0
        if self.baseline == "padding":
            padding_id = [[self.network.tokenizer.pad_token_id]]
            device = self.network.network.device
            replacement = embed_tokens(self.network, torch.tensor(padding_id, device=device))
        return np.where(np.array(sequence.is_special, bool)[:, None], embeddings, replacement)
