"""The scalar that an attribution explains: a score, a probability or a loss."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.exceptions import InputError
from xplain_cli.models.networks.output_spec import NetworkOutputSpec

QuantityKind = Literal["score", "probability", "loss"]

_UNITS = {
    "logits": "logit",
    "probabilities": "probability",
    "log-probabilities": "log_probability",
    "scores": "score",
    "values": "value",
}


@dataclass(frozen=True)
class ExplainedQuantity:
    """A scalar per row. A row's target is an output index or, for a loss, the true label."""

    output_spec: NetworkOutputSpec
    kind: QuantityKind

    def __post_init__(self) -> None:
        squared_error = (
            self.kind == "loss"
            and not self.output_spec.is_classifier
            and self.output_spec.output_count == 1
        )
        if self.kind != "score" and not (self.output_spec.has_probabilities or squared_error):
            raise InputError(
                f"Explaining the {self.kind} needs class probabilities, and the model's outputs "
                "are not known to give them. If it is a classifier, pass --outputs logits."
            )

    @property
    def unit(self) -> str:
        if self.kind == "loss":
            return "cross_entropy" if self.output_spec.is_classifier else "squared_error"
        return _UNITS[self.output_spec.kind] if self.kind == "score" else "probability"

    def compute_all_outputs(self, raw: Floats) -> Floats:
        """Return the quantity for every label, shape (rows, labels)."""
        if self.kind == "loss":
            return -self.output_spec.to_log_probabilities(raw)
        return (
            self.output_spec.to_scores(raw)
            if self.kind == "score"
            else self.output_spec.to_probabilities(raw)
        )

    def compute_values(self, raw: Floats, targets: Any) -> Floats:
        """Return the quantity for each row's target, shape (rows,)."""
        if self.unit == "squared_error":
            return (raw[:, 0] - targets) ** 2
        return self.compute_all_outputs(raw)[np.arange(len(raw)), targets]

    def compute_output_gradients(self, raw: Floats, targets: Any) -> Floats:
        """Return the gradient of `compute_values` with respect to `raw`, shape (rows, outputs)."""
        output_spec = self.output_spec
        if self.unit == "squared_error":
            return 2 * (raw[:, 0] - targets)[:, None]
        rows = np.arange(len(raw))
        gradients = np.zeros((len(raw), len(output_spec.labels)))
        gradients[rows, targets] = 1
        if self.unit != _UNITS[output_spec.kind]:
            probabilities = output_spec.to_probabilities(raw)
            target_probabilities = probabilities[rows, targets][:, None]
            # Compute the gradient of the log-probability, then apply the chain rule.
            if output_spec.kind == "logits":
                gradients = (gradients - probabilities) * output_spec.logit_scale
            elif output_spec.kind == "probabilities":
                gradients /= np.maximum(target_probabilities, 1e-30)
            gradients *= -1 if self.kind == "loss" else target_probabilities
        return (
            gradients
            if output_spec.output_count == len(output_spec.labels)
            else gradients[:, 1:] - gradients[:, :1]
        )
