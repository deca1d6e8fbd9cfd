"""Faster equivalents of image networks. A copy is used only if its outputs match the original."""

import copy
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from xplain_cli.data.columns import Floats
from xplain_cli.models.networks.batches import select_batch_size
from xplain_cli.models.networks.convolution import FusedConv2d
from xplain_cli.models.networks.linear import OneDnnLinearMode
from xplain_cli.models.networks.network import Network

type _Fusion = tuple[nn.Conv2d, nn.BatchNorm2d | None, nn.ReLU | None]


@torch.inference_mode(False)  # tensors created in inference mode cannot be differentiated
def optimize_network(network: Network, validation_inputs: Floats) -> Network:
    """Return a copy with fused layers and channels-last memory, or `network` if that fails."""
    convolutions = [layer for layer in network.module.modules() if isinstance(layer, nn.Conv2d)]
    # A transformer's only convolution embeds its patches, which saves less than a copy costs.
    if all(conv.stride == conv.kernel_size != (1, 1) for conv in convolutions):
        return replace(network, forward_context=OneDnnLinearMode) if convolutions else network
    # Noise exercises paths that blank or saturated images would leave unused.
    noise = (
        np.random.default_rng(0)
        .normal(size=validation_inputs[:1].shape)
        .astype(validation_inputs.dtype)
    )
    validation_inputs = np.concatenate(
        [validation_inputs[:1], validation_inputs[-1:] + noise * (validation_inputs.std() or 1)]
    )
    expected, fusions = _trace_fusions(network, validation_inputs)
    for should_fuse, memory_format in (
        (True, torch.channels_last),
        (True, torch.contiguous_format),
        (False, torch.channels_last),
    ):
        # Copying a user's module may raise anything, and `view` rejects channels-last tensors.
        with suppress(Exception):
            # Fusion replaces weights and never modifies them, so the copy shares their storage.
            memo = {id(p): nn.Parameter(p.detach(), False) for p in network.module.parameters()}
            module: Any
            module, copied_fusions = copy.deepcopy((network.module, fusions), memo)
            for fusion in copied_fusions if should_fuse else ():
                _fuse_layers(*fusion, select_batch_size(validation_inputs.shape[1:]))
            module.to(memory_format=memory_format)
            candidate = replace(network, module=module, memory_format=memory_format)
            if (
                np.abs(candidate.predict(validation_inputs) - expected).max()
                <= 2e-5 * np.abs(expected).max()
            ):
                return candidate
    return network


def _trace_fusions(network: Network, inputs: Floats) -> tuple[Floats, list[_Fusion]]:
    """Predict `inputs`, and list each convolution with the layers that directly follow it."""
    calls: list[Any] = []
    next_layers: dict[Any, Any] = {}
    latest: list[Any] = [None, 0]

    def start_batch(module: Any, inputs: Any) -> None:
        calls.clear()
        latest[0] = None

    def record_input(layer: Any, inputs: Any) -> None:
        # The version counter reveals in-place changes, such as adding a residual.
        if inputs and inputs[0] is latest[0] and inputs[0]._version == latest[1]:
            next_layers[calls[-1]] = layer

    def record_output(layer: Any, inputs: Any, output: torch.Tensor) -> None:
        calls.append(layer)
        latest[:] = output, output._version

    with ExitStack() as hooks:
        for layer in network.module.modules():
            if type(layer) in (nn.Conv2d, nn.BatchNorm2d, nn.ReLU):
                hooks.enter_context(layer.register_forward_pre_hook(record_input))
                hooks.enter_context(layer.register_forward_hook(record_output))
        hooks.enter_context(network.module.register_forward_pre_hook(start_batch))
        outputs = network.predict(inputs)
    call_counts = Counter(calls)  # of the last batch

    def get_single_use_layer(layer: Any, layer_type: type) -> Any:
        return layer if type(layer) is layer_type and call_counts[layer] == 1 else None

    fusions = []
    for conv in [layer for layer in calls if get_single_use_layer(layer, nn.Conv2d)]:
        normalization = get_single_use_layer(next_layers.get(conv), nn.BatchNorm2d)
        if normalization and normalization.running_mean is None:
            normalization = None
        relu = get_single_use_layer(next_layers.get(normalization or conv), nn.ReLU)
        fusions.append((conv, normalization, relu))
    return outputs, fusions


def _fuse_layers(conv: Any, normalization: Any, relu: Any, typical_batch_size: int) -> None:
    """Fold `normalization` and `relu` into `conv` in place, and turn them into identities."""
    if normalization:
        statistics = normalization.running_mean, normalization.running_var, normalization.eps
        conv.weight, conv.bias = fuse_conv_bn_weights(
            conv.weight, conv.bias, *statistics, normalization.weight, normalization.bias
        )
        normalization.__class__ = nn.Identity
    conv.__class__, conv.typical_batch_size = FusedConv2d, typical_batch_size
    if relu:
        relu.__class__, conv.has_relu = nn.Identity, True
