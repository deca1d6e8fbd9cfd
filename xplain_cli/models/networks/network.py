"""A PyTorch module behind a NumPy interface."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import torch

from xplain_cli.data.columns import Floats, Ints, Label
from xplain_cli.data.images import ImageProcessor
from xplain_cli.diagnostics import Resolution
from xplain_cli.exceptions import InputError, translate_exceptions
from xplain_cli.models.networks.batches import select_batch_size
from xplain_cli.models.networks.output_spec import NetworkOutputSpec, resolve_output_spec

OutputGradientFunction = Callable[[Floats, Ints], Floats]
"""Maps some rows' outputs and indices to the objective's gradient with respect to the outputs."""


@dataclass(frozen=True)
class Network:
    """A module in evaluation mode. Image arrays have shape (rows, height, width, channels)."""

    module: torch.nn.Module
    device: torch.device
    declared_outputs: str = "auto"
    classes: Sequence[Label] = ()
    batch_size_range: tuple[int, int] = (1, 2**31)
    """An exported program accepts only the batch sizes it was exported for."""
    channels_first: bool = True
    memory_format: Any = torch.contiguous_format
    forward_context: Callable[[], AbstractContextManager[Any]] = nullcontext
    """Entered around each call of `module`, to substitute faster operators."""
    saved_numbers: Mapping[str, float] = field(default_factory=dict)
    saved_scaling: Mapping[str, Floats] = field(default_factory=dict)
    """This field and `saved_numbers` come from a `Checkpoint`."""
    has_head: bool = True
    """False for a pretrained encoder, which has hidden layers and no predictions."""
    is_multi_label: bool = False
    """True for a pretrained head whose outputs are the logits of independent labels."""
    image_processor: ImageProcessor | None = None
    tokenizer: Any = None
    """This transformers tokenizer and `image_processor` come from a pretrained model's files."""
    notes: list[str] = field(default_factory=list)
    resolutions: list[Resolution] = field(default_factory=list)
    """This list and `notes` are shared with the `LoadedModel`, and grow once data is seen."""

    def predict(self, inputs: Floats) -> Floats:
        """Return raw outputs of shape (rows, outputs)."""
        with torch.no_grad():
            return self.map_batches(inputs, lambda x, _: [to_array(self.forward(x).double())])[0]

    @torch.inference_mode(False)  # also enables gradients, whatever the caller's mode
    def compute_gradients(
        self,
        inputs: Floats,
        get_output_gradients: OutputGradientFunction,
        forward: Callable[[Any], Any] | None = None,
    ) -> tuple[Floats, Floats]:
        """Return the outputs of `forward` (default: the network) and the input gradients."""

        def run_batch(tensor: torch.Tensor, rows: Ints) -> list[Floats]:
            # Cloning allows the first layer to operate in place.
            outputs = (forward or self.forward)(tensor.requires_grad_().clone())
            raw = to_array(outputs.double())
            if not outputs.requires_grad:
                raise InputError(
                    "The network gives no gradients: it detaches or rounds its result. Explain it "
                    "by occlusion, LIME or partition SHAP."
                )
            output_gradients = torch.as_tensor(get_output_gradients(raw, rows)).to(outputs)
            (input_gradients,) = torch.autograd.grad(outputs, tensor, output_gradients)
            return [raw, self.from_tensor(input_gradients)]

        raw, gradients = self.map_batches(inputs, run_batch)
        return raw, gradients

    def forward(self, tensor: torch.Tensor) -> torch.Tensor:
        """Call the module and flatten its output to shape (rows, outputs)."""
        with self.forward_context():
            returned = self.module(tensor)
        is_encoder_record = not self.has_head and isinstance(returned, Mapping)
        outputs = returned[0] if is_encoder_record else extract_output_tensor(returned)
        if outputs is None:
            raise InputError(
                "The network returns several results, or no tensor. Wrap it in a module that "
                "returns the one tensor to explain."
            )
        return outputs.reshape(len(tensor), -1)

    def infer_output_spec(
        self, validation_inputs: Floats, assume_classifier: bool, threshold: float | None = None
    ) -> NetworkOutputSpec:
        """Describe the outputs; raise if they are random or depend on other rows of the batch."""
        raw = self.predict(validation_inputs)
        single_row_output = self.predict(validation_inputs[-1:])
        if np.abs(raw[-1:] - single_row_output).max() > 1e-2 * np.abs(raw).max() + 1e-6:
            raise InputError(
                "The network's output for a row changes from call to call, or with the other rows "
                "of its batch, even in evaluation mode. Give dropout `training=self.training`, and "
                "batch normalization running statistics."
            )
        declared = self.declared_outputs
        if (
            raw.shape[1] == 1
            and declared != "values"
            and self._has_final_sigmoid(validation_inputs)
        ):
            if declared == "logits":
                raise InputError(
                    "--outputs logits does not fit the model, which ends in a sigmoid. Pass "
                    "--outputs probabilities."
                )
            declared = "probabilities" if declared == "auto" else declared
        has_multiple_outputs = raw.shape[1] > 1
        return resolve_output_spec(
            raw, declared, self.classes, assume_classifier and has_multiple_outputs, threshold
        )

    def map_batches(
        self, inputs: Floats, function: Callable[[torch.Tensor, Ints], list[Any]]
    ) -> list[Any]:
        """Call `function(tensor, row_indices)` per batch, and concatenate the returned arrays."""
        min_size, max_size = self.batch_size_range
        batch_size = min(
            max_size, max(min_size, select_batch_size(inputs.shape[1:], self.device.type != "cpu"))
        )
        batch_results = []
        for start in range(0, len(inputs), batch_size):
            row_count = min(batch_size, len(inputs) - start)
            rows = start + np.arange(max(row_count, min_size)) % row_count
            with translate_network_exceptions(inputs.shape[1:]):
                tensor = self.to_input_tensor(torch.from_numpy(inputs[rows]))
                batch_results.append([array[:row_count] for array in function(tensor, rows)])
        return [np.concatenate(arrays) for arrays in zip(*batch_results, strict=True)]

    @property
    def dtype(self) -> torch.dtype:
        tensors = chain(self.module.parameters(), self.module.buffers())
        return next((t.dtype for t in tensors if t.is_floating_point()), torch.float32)

    def to_input_tensor(self, tensor: torch.Tensor) -> torch.Tensor:
        """Convert to the network's device, dtype and axis order."""
        tensor = tensor.to(self.device, self.dtype)
        if tensor.ndim == 4 and self.channels_first:
            return tensor.permute(0, 3, 1, 2).contiguous(memory_format=self.memory_format)
        return tensor

    def from_tensor(self, tensor: torch.Tensor) -> Floats:
        """Invert `to_input_tensor`, returning a channels-last array."""
        is_transposed = tensor.ndim == 4 and self.channels_first
        return to_array(tensor.permute(0, 2, 3, 1) if is_transposed else tensor)

    @torch.inference_mode(False)
    def _has_final_sigmoid(self, validation_inputs: Floats) -> bool:
        def inspect_graph(tensor: torch.Tensor, rows: Ints) -> list[Any]:
            node = self.forward(tensor.requires_grad_().clone()).grad_fn
            while node and node.name().startswith(("View", "Reshape", "Squeeze", "Unsqueeze")):
                node = node.next_functions[0][0]
            return [np.full(len(rows), bool(node and node.name().startswith("Sigmoid")))]

        return bool(self.map_batches(validation_inputs[:1], inspect_graph)[0][0])


def extract_output_tensor(returned: Any) -> torch.Tensor | None:
    """Return the tensor itself, its `logits` field, or the only member of a collection."""
    if isinstance(returned, Mapping):
        returned = [returned["logits"]] if "logits" in returned else list(returned.values())
    returned = getattr(returned, "logits", returned)
    if isinstance(returned, list | tuple) and len(returned) == 1:
        returned = returned[0]
    return returned if isinstance(returned, torch.Tensor) else None


def to_array(tensor: torch.Tensor) -> Floats:
    """Convert to a float32 or float64 array; raise on NaN or infinite values."""
    tensor = tensor.detach().cpu()
    array = (tensor if tensor.dtype == torch.float64 else tensor.float()).numpy()
    if not np.isfinite(array).all():
        raise InputError(
            "The network gives NaN or infinite values. Check the data for missing or extreme "
            "values, and the preprocessing."
        )
    return array


def translate_network_exceptions(shape: Sequence[int]) -> AbstractContextManager[None]:
    """Translate the module's exceptions on inputs of `shape` to xplain errors."""
    return translate_exceptions(
        f"The network fails on inputs of {' × '.join(map(str, shape))} numbers",
        "Check --size, --channels and --layout."
        if len(shape) == 3
        else "Give only its columns, in order: name a label with --target and an id with --id.",
    )
