"""A model that predicts from arrays (images or numeric rows), in any framework."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from xplain_cli.data.arrays import ArrayDataset, ArrayExplanationData
from xplain_cli.data.columns import Floats
from xplain_cli.data.selection import make_even_indices
from xplain_cli.exceptions import InputError, translate_exceptions
from xplain_cli.models.adapters import is_network
from xplain_cli.models.adapters.base import Adapter
from xplain_cli.models.networks.batches import select_batch_size
from xplain_cli.models.networks.output_spec import (
    NetworkOutputSpec,
    read_class_names,
    resolve_output_spec,
)
from xplain_cli.models.options import ModelOptions

if TYPE_CHECKING:
    from xplain_cli.models.networks.network import Network

_VALIDATION_INPUT_COUNT = 3


@dataclass(frozen=True)
class ArrayModel:
    """A prediction function with its output description and, for PyTorch, its networks."""

    predict: Callable[[Floats], Floats]
    """Maps inputs to raw outputs of shape (rows, outputs), which `output_spec` describes."""
    output_spec: NetworkOutputSpec
    batch_size: int
    """The number of inputs to generate per `predict` call."""
    original_network: Network | None = None
    """The network with its layers as saved."""
    optimized_network: Network | None = None
    """An equivalent network whose layers may be fused."""

    def get_network(self, purpose: str, original: bool = False) -> Network:
        """Return the optimized or `original` network; `purpose` names the caller in the error."""
        network = self.original_network if original else self.optimized_network
        if network is None:
            raise make_network_required_error(purpose)
        return network


class PreparedArrayModel(NamedTuple):
    """The model and the data of a command on images or on a network."""

    model: ArrayModel
    data: ArrayExplanationData


def make_network_required_error(purpose: str) -> InputError:
    """Build the error for applying `purpose` to a model that is not a PyTorch network."""
    return InputError(
        f"{purpose} needs a PyTorch network, and this model is not one. `xplain lime` and `xplain "
        "shap` explain any model, and so, on images, does `xplain saliency --method occlusion`."
    )


def build_array_model(estimator: Any, inputs: ArrayDataset, options: ModelOptions) -> ArrayModel:
    """Wrap a `Network`, an `Adapter` or any estimator, and validate it on a few of `inputs`."""
    indices = np.unique(make_even_indices(len(inputs), _VALIDATION_INPUT_COUNT))
    validation_inputs, preprocessing = inputs.read(indices), inputs.preprocessing
    channels_first = preprocessing is not None and preprocessing.layout == "channels-first"
    if not is_network(estimator):
        adapter = estimator if isinstance(estimator, Adapter) else Adapter(estimator)
        return _wrap_estimator(adapter, validation_inputs, channels_first, options)
    from xplain_cli.models.networks.optimization import optimize_network

    network = replace(estimator, channels_first=channels_first)
    output_spec = network.infer_output_spec(
        validation_inputs, assume_classifier=preprocessing is not None, threshold=options.threshold
    )
    optimized = optimize_network(network, validation_inputs) if channels_first else network
    batch_size = select_batch_size(inputs.shape, network.device.type != "cpu")
    return ArrayModel(optimized.predict, output_spec, batch_size, network, optimized)


def _wrap_estimator(
    adapter: Adapter, validation_inputs: Floats, channels_first: bool, options: ModelOptions
) -> ArrayModel:
    expects_flat_rows = adapter.get_feature_count() == math.prod(validation_inputs.shape[1:])

    def call_estimator(method: Callable[[Any], Any], images: Floats) -> Any:
        arrays = np.array(images.transpose(0, 3, 1, 2) if channels_first else images, order="C")
        with translate_exceptions(
            f"The model fails on an array of shape {arrays.shape}",
            "Check --size, --channels and --layout.",
        ):
            return method(arrays.reshape(len(arrays), -1) if expects_flat_rows else arrays)

    estimator_spec = call_estimator(adapter.infer_output_spec, validation_inputs)

    def predict_outputs(images: Floats) -> Floats:
        scores = call_estimator(lambda x: adapter.predict_scores(x, estimator_spec), images)
        raw = np.asarray(scores, dtype=float)
        if not np.isfinite(raw).all():
            raise InputError("The model gives NaN or infinite values. Check the preprocessing.")
        return raw.reshape(len(images), -1)

    declared = "probabilities" if estimator_spec.unit == "probability" else options.outputs
    classes = read_class_names(options.classes) or estimator_spec.classes
    output_spec = resolve_output_spec(
        predict_outputs(validation_inputs), declared, classes, True, options.threshold
    )
    if estimator_spec.unit in ("decision_score", "indicator"):
        output_spec = NetworkOutputSpec.from_kind(
            "scores", output_spec.output_count, output_spec.labels, output_spec.threshold
        )
    return ArrayModel(
        predict_outputs, output_spec, max(8, select_batch_size(validation_inputs.shape[1:]))
    )
