"""The decision threshold of an array model, from the scalars in its checkpoint."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from xplain_cli.data.arrays import ArrayDataset
from xplain_cli.io.resolution.threshold import resolve_threshold
from xplain_cli.models.networks.array_model import ArrayModel
from xplain_cli.models.options import ModelOptions


def apply_saved_threshold(
    model: ArrayModel, inputs: ArrayDataset, options: ModelOptions
) -> ArrayModel:
    """Apply the decision threshold from a binary network's checkpoint, if it has one."""
    network, output_spec = model.original_network, model.output_spec
    if network is None or not network.saved_numbers or not output_spec.has_probabilities:
        return model
    view: Any = SimpleNamespace(
        classes=output_spec.labels,
        unit="probability",
        validation_rows=network.predict(inputs.read(slice(1))),
        predict=output_spec.to_probabilities,
        predict_class_indices=output_spec.to_class_indices,
        threshold=output_spec.threshold,
        diagnostics=network,
    )
    resolve_threshold(view, network.saved_numbers, options)
    return replace(model, output_spec=replace(output_spec, threshold=view.threshold))
