"""List a network's layers in execution order, and capture their outputs."""

import math
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from xplain_cli import parallel
from xplain_cli.data.arrays import ArrayDataset
from xplain_cli.data.columns import Floats
from xplain_cli.exceptions import InputError, suggest_choice
from xplain_cli.models.networks.batches import select_batch_size
from xplain_cli.models.networks.network import Network, to_array

_PASSTHROUGH_LAYER_TYPES = ("Dropout", "Identity", "Flatten", "Unflatten")


@dataclass(frozen=True)
class LayerInfo:
    """One call of a submodule during a forward pass."""

    name: str
    """The qualified module name. The second call of a shared module is `name#2`."""
    kind: str
    shape: tuple[int, ...]
    """The output shape, without the batch axis."""
    parameters: int
    block: bool
    """Whether the module contains other layers."""

    @property
    def is_computational(self) -> bool:
        return not (self.block or self.kind.startswith(_PASSTHROUGH_LAYER_TYPES))

    @property
    def unit_count(self) -> int:
        """The channel count of an image, otherwise the length of the last axis."""
        return self.shape[0 if self.is_channels_first else -1] if self.shape else 1

    @property
    def is_channels_first(self) -> bool:
        return len(self.shape) > 2 or (len(self.shape) == 2 and self.kind.endswith("1d"))


class _StopForwardPass(BaseException):
    """Ends a forward pass once every requested layer has run."""


def list_layers(network: Network, example: Floats) -> list[LayerInfo]:
    """Run the first input of `example` and list the layers in order of completion.

    Only a second batch size reveals a layer without a batch axis, such as a position embedding
    of shape (1, positions, units). Such layers are omitted.
    """
    listings: list[list[LayerInfo]] = []

    def run_batch(tensor: torch.Tensor, _: Any) -> list[Any]:
        listings.append(trace_layers(network.module, partial(network.module, tensor), len(tensor)))
        return []

    min_size, max_size = network.batch_size_range
    for size in (max(min_size, 1), min(max(min_size, 1) + 1, max_size)):
        replace(network, batch_size_range=(size, size)).map_batches(example[:1], run_batch)
    batched_shapes = {layer.name: layer.shape for layer in listings[1]}
    return [layer for layer in listings[0] if batched_shapes.get(layer.name) == layer.shape]


@torch.no_grad()
def trace_layers(
    root: torch.nn.Module, forward: Callable[[], Any], row_count: int
) -> list[LayerInfo]:
    """Call `forward`, and list the layers of `root` whose first output axis is `row_count` long."""
    modules = _get_named_modules(root)
    layers: list[LayerInfo] = []

    def record_layer(name: str, output: torch.Tensor) -> None:
        if output.shape[:1] != (row_count,):
            return
        path = name.partition("#")[0]
        module = modules[path]
        kind = (getattr(module, "_ty", None) or type(module).__name__).rpartition(".")[2]
        parameter_count = 0 if "#" in name else sum(p.numel() for p in module.parameters())
        is_block = any(layer.name.startswith(f"{path}.") for layer in layers)
        layers.append(LayerInfo(name, kind, tuple(output.shape[1:]), parameter_count, is_block))

    run_with_hooks(root, forward, record_layer)
    return layers


def find_layers(requested: Iterable[str], layers: Sequence[LayerInfo]) -> list[LayerInfo]:
    """Look up layers by name; each item of `requested` may be a comma-separated list."""
    by_name = {layer.name: layer for layer in layers}
    names = dict.fromkeys(name.strip() for item in requested for name in item.split(","))
    if unknown_names := [name for name in names if name not in by_name]:
        raise InputError(
            f"--layer: the network has no layer {unknown_names[0]!r}. "
            f"{suggest_choice(unknown_names[0], by_name)} `xplain layers` lists them."
        )
    return [by_name[name] for name in names]


def compute_layer_outputs(
    network: Network,
    inputs: Floats,
    layers: Sequence[LayerInfo],
    reduce: Callable[[torch.Tensor], torch.Tensor] = torch.clone,
) -> list[Floats]:
    """Return an array of shape (inputs, units, ...) for each layer, after applying `reduce`."""
    with torch.no_grad():
        return network.map_batches(
            inputs, lambda x, _: [to_array(t) for t in _collect_outputs(network, x, layers, reduce)]
        )


def compute_unit_means(network: Network, layer: LayerInfo, tensor: torch.Tensor) -> torch.Tensor:
    """Return each unit's mean over its positions, shape (inputs, units); differentiable."""
    return _collect_outputs(
        network, tensor, [layer], lambda t: t.reshape(*t.shape[:2], -1).mean(2)
    )[0]


def extract_layer_features(
    network: Network, inputs: ArrayDataset, layers: Sequence[LayerInfo], max_features: int
) -> list[Floats]:
    """Return an (inputs, at most `max_features`) matrix for the raw input, then for each layer."""

    def extract_chunk(chunk_slice: slice) -> list[Floats]:
        batch = inputs.read(chunk_slice)
        raw = torch.from_numpy(batch).movedim(-1, 1)
        reduce_features = partial(_reduce_features, max_features)
        return [
            to_array(reduce_features(raw)),
            *compute_layer_outputs(network, batch, layers, reduce_features),
        ]

    chunk_size = max(8, select_batch_size(inputs.shape))
    chunks = parallel.map_chunks(extract_chunk, len(inputs), chunk_size, "Layer outputs")
    return [np.concatenate(arrays) for arrays in zip(*chunks, strict=True)]


def _reduce_features(max_features: int, tensor: torch.Tensor) -> torch.Tensor:
    """Average-pool positions; if there are still too many features, apply feature hashing."""
    if tensor[0].numel() > max_features and tensor.ndim > 2:
        position_count = max(1, max_features // tensor.shape[1])
        if tensor.ndim == 4:
            height = min(math.isqrt(position_count), tensor.shape[2])
            grid = height, min(position_count // height, tensor.shape[3])
            tensor = functional.adaptive_avg_pool2d(tensor, grid)
        else:
            tensor = functional.adaptive_avg_pool1d(tensor.flatten(2), position_count)
    return hash_features(tensor.reshape(len(tensor), -1).clone(), max_features)


def hash_features(flat: torch.Tensor, max_features: int) -> torch.Tensor:
    """Reduce `flat` (inputs, features) to at most `max_features` columns by feature hashing."""
    if flat.shape[1] <= max_features:
        return flat
    rng = np.random.default_rng(0)
    signs = torch.as_tensor(rng.choice([-1.0, 1.0], flat.shape[1])).to(flat)
    columns = torch.as_tensor(rng.permutation(flat.shape[1]) % max_features, device=flat.device)
    return flat.new_zeros(len(flat), max_features).index_add_(1, columns, flat * signs)


def _collect_outputs(
    network: Network, tensor: torch.Tensor, layers: Sequence[LayerInfo], reduce: Any
) -> list[torch.Tensor]:
    def reduce_output(layer: LayerInfo, output: torch.Tensor) -> torch.Tensor:
        output = output.reshape(len(output), 1) if output.ndim == 1 else output
        return reduce(output if layer.is_channels_first else output.movedim(-1, 1))

    return capture_outputs(network.module, partial(network.module, tensor), layers, reduce_output)


def capture_outputs(
    root: torch.nn.Module,
    forward: Callable[[], Any],
    layers: Sequence[LayerInfo],
    reduce: Callable[[LayerInfo, torch.Tensor], torch.Tensor],
) -> list[torch.Tensor]:
    """Call `forward` until all `layers` of `root` have run, and return their reduced outputs."""
    requested, outputs = {layer.name: layer for layer in layers}, {}

    def record_output(name: str, output: torch.Tensor) -> None:
        if layer := requested.get(name):
            # Reduce immediately, because the next layer may modify the tensor in place.
            outputs[name] = reduce(layer, output)
            if len(outputs) == len(requested):
                raise _StopForwardPass

    with suppress(_StopForwardPass):
        run_with_hooks(root, forward, record_output)
    return [outputs[layer.name] for layer in layers]


def run_with_hooks[T](
    root: torch.nn.Module,
    forward: Callable[[], T],
    on_output: Callable[[str, torch.Tensor], torch.Tensor | None],
    layer_names: Iterable[str] | None = None,
) -> T:
    """Call `forward`, passing each layer's name and output to `on_output`, which may replace it.

    With `layer_names`, only the modules of those layers are hooked.
    """
    thread_id, call_counts = threading.get_ident(), Counter[str]()

    def handle_output(name: str, module: Any, inputs: Any, returned: Any) -> Any:
        is_sequence = isinstance(returned, tuple | list) and bool(returned)
        output = returned[0] if is_sequence else returned
        is_float_tensor = isinstance(output, torch.Tensor) and output.is_floating_point()
        if not is_float_tensor or threading.get_ident() != thread_id:  # threads share the module
            return None
        call_counts[name] += 1
        output = on_output(
            name if call_counts[name] == 1 else f"{name}#{call_counts[name]}", output
        )
        return (output, *returned[1:]) if is_sequence and output is not None else output

    modules = _get_named_modules(root)
    with ExitStack() as hooks:
        for name in {name.partition("#")[0] for name in layer_names or modules}:
            hooks.enter_context(modules[name].register_forward_hook(partial(handle_output, name)))
        return forward()


def _get_named_modules(root: torch.nn.Module) -> dict[str, torch.nn.Module]:
    return dict(list(root.named_modules())[1:]) or {"network": root}
