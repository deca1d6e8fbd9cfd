"""Maps from a network's hidden layers: Grad-CAM, and the relevance of a transformer's patches."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.exceptions import InputError
from xplain_cli.methods.saliency.conservative import ConservativeMode
from xplain_cli.models.networks.array_model import ArrayModel
from xplain_cli.models.networks.attribution_maps import InputAttribution, TargetSelector
from xplain_cli.models.networks.layers import (
    find_layers,
    list_layers,
    run_with_hooks,
)
from xplain_cli.models.networks.network import Network, to_array
from xplain_cli.models.networks.quantity import ExplainedQuantity
from xplain_cli.models.networks.spatial import SpatialLayer, find_spatial_layers

_MAX_CANDIDATE_LAYERS = 16


@dataclass(frozen=True)
class LayerMapExplainer:
    """Computes `method`, gradcam or relevance, from the outputs of `layers` and their gradients."""

    method: str
    network: Network
    quantity: ExplainedQuantity
    layers: Sequence[SpatialLayer]

    @torch.inference_mode(False)  # also enables gradients, whatever the caller's mode
    def run_pass(
        self, images: Floats, select_targets: TargetSelector
    ) -> tuple[Floats, list[InputAttribution]]:
        """Predict `images` once, and return a (height, width, 1) map per image and target."""

        def run_batch(tensor: torch.Tensor, rows: Ints) -> list[Floats]:
            with ConservativeMode() if self.method == "relevance" else nullcontext():
                outputs, activations = _forward_from_layers(self.network, tensor, self.layers)
            raw, maps = to_array(outputs.double()), []
            for targets in select_targets(raw, rows).T:
                output_gradients = self.quantity.compute_output_gradients(raw, targets)
                gradients = _differentiate(outputs, activations, output_gradients)
                maps.append(self._combine_layers(activations, gradients, images.shape[1:3]))
            return [raw, to_array(torch.cat(maps, dim=1))]

        raw, maps = self.network.map_batches(images, run_batch)
        maps = maps.astype(np.float32, copy=False).reshape(-1, *images.shape[1:3], 1)
        return raw, [(values, {}) for values in maps]

    def _combine_layers(
        self, activations: Sequence[Any], gradients: Sequence[Any], size: Sequence[int]
    ) -> torch.Tensor:
        """Return the mean of the layers' maps, shape (inputs, 1, *size)."""
        totals: dict[tuple[int, int], torch.Tensor] = {}
        for layer, activation, gradient in zip(self.layers, activations, gradients, strict=True):
            activation, gradient = layer.to_maps(activation.detach()), layer.to_maps(gradient)
            if self.method == "gradcam":
                channel_weights = gradient.mean((2, 3), keepdim=True)
                values = (activation * channel_weights).sum(1, keepdim=True).relu()
            else:
                values = (activation * gradient).sum(1, keepdim=True)
            totals[layer.grid] = totals.get(layer.grid, 0) + values / len(self.layers)
        resized = [
            functional.interpolate(total, size, mode="bilinear") for total in totals.values()
        ]
        return sum(resized[1:], resized[0])


def list_spatial_layers(network: Network, example: Floats) -> list[SpatialLayer]:
    """List the layers with feature maps on `example`, of shape (1, height, width, channels)."""
    layers = list_layers(network, example)
    return list(find_spatial_layers(layers, example.shape[1:]).values())


def find_attention_inputs(spatial_layers: Sequence[SpatialLayer]) -> list[SpatialLayer]:
    """Return the normalization before each attention layer. Only a transformer has any."""
    inputs, latest_normalization = {}, None
    for layer in spatial_layers:
        if layer.is_token_normalization:
            latest_normalization = layer
        elif latest_normalization and "Attention" in layer.info.kind:
            inputs[latest_normalization.name] = latest_normalization
    return list(inputs.values())


def build_layer_map_explainer(
    method: str,
    model: ArrayModel,
    quantity: ExplainedQuantity,
    example: Floats,
    spatial_layers: Sequence[SpatialLayer],
    layer_name: str | None,
) -> LayerMapExplainer:
    """Select the layers of `method` among `spatial_layers`, unless --layer gives `layer_name`."""
    network = model.get_network(f"--method {method}", original=True)
    if layer_name is not None:
        layers = _find_requested_layers(network, example, spatial_layers, layer_name)
    elif method == "relevance":
        layers = _select_relevance_layers(spatial_layers)
    else:
        layers = [_select_gradcam_layer(network, example, spatial_layers)]
    optimized = model.get_network(f"--method {method}")
    # Fusion changes the outputs of inner layers, but never the last feature maps.
    if optimized.module is network.module or (method == "gradcam" and layer_name is None):
        network = optimized
    return LayerMapExplainer(method, network, quantity, layers)


def _find_requested_layers(
    network: Network, example: Floats, spatial_layers: Sequence[SpatialLayer], layer_name: str
) -> list[SpatialLayer]:
    by_name = {layer.name: layer for layer in spatial_layers}
    requested = find_layers([layer_name], list_layers(network, example))
    for info in requested:
        if info.name not in by_name:
            raise InputError(
                f"--layer {info.name} gives values of shape {info.shape}, which have no "
                "positions in the image. Name an earlier layer; `xplain layers` lists them."
            )
    layers = [by_name[info.name] for info in requested]
    for layer, has_gradient in zip(layers, _test_gradients(network, example, layers), strict=True):
        if not has_gradient:
            raise InputError(
                f"--layer {layer.name}: the output does not depend on its positions, as after a "
                "transformer's last attention. Name an earlier layer, or leave the option out."
            )
    return layers


def _select_relevance_layers(spatial_layers: Sequence[SpatialLayer]) -> list[SpatialLayer]:
    """The attention inputs of the later half of the blocks; earlier ones are not class-specific."""
    normalizations = find_attention_inputs(spatial_layers)
    if not normalizations:
        raise InputError(
            "--method relevance needs a vision transformer, and this network has no attention "
            "over a sequence of patches. Use --method gradcam."
        )
    return normalizations[len(normalizations) // 2 :]


def _select_gradcam_layer(
    network: Network, example: Floats, spatial_layers: Sequence[SpatialLayer]
) -> SpatialLayer:
    """The last feature maps that affect the output; of a transformer, only normalized tokens.

    A classifier that reads the class token ignores the patches after the last attention.
    """
    candidates = [
        layer
        for layer in spatial_layers
        if layer.is_token_normalization
        or (layer.layout != "tokens" and (layer.info.block or layer.info.is_computational))
    ][-_MAX_CANDIDATE_LAYERS:]
    for layers in (candidates[-1:], candidates):  # the last usually qualifies, and costs least
        has_gradient = _test_gradients(network, example, layers) if layers else []
        if indices := np.flatnonzero(has_gradient).tolist():
            return layers[indices[-1]]
    raise InputError(
        "--method gradcam needs a layer with feature maps that affect the output, and this "
        "network has none. Use --method gradient or --method occlusion."
    )


@torch.inference_mode(False)
def _test_gradients(network: Network, example: Floats, layers: Sequence[SpatialLayer]) -> Any:
    """Return whether each layer's positions get a gradient, shape (layers,)."""

    def run_batch(tensor: torch.Tensor, _: Ints) -> list[Any]:
        outputs, activations = _forward_from_layers(network, tensor, layers)
        # Equal weights would cancel after a softmax.
        weights = np.random.default_rng(0).normal(size=outputs.shape)
        gradients = _differentiate(outputs, activations, weights)
        pairs = zip(layers, gradients, strict=True)
        return [np.array([[bool(layer.to_maps(gradient).any()) for layer, gradient in pairs]])]

    # Noise activates the units that a blank image would leave at zero.
    noise = np.random.default_rng(0).normal(size=example.shape).astype(example.dtype)
    return network.map_batches(example + noise * (example.std() or 1), run_batch)[0][0]


def _forward_from_layers(
    network: Network, tensor: torch.Tensor, layers: Sequence[SpatialLayer]
) -> tuple[torch.Tensor, list[torch.Tensor]]:
    """Return the outputs and the layers' activations. The graph starts at the first of `layers`."""
    activations: dict[str, torch.Tensor] = {}
    names = {layer.name for layer in layers}

    def record_output(name: str, output: torch.Tensor) -> torch.Tensor | None:
        if name not in names:
            return None
        activations[name] = output if output.requires_grad else output.detach().requires_grad_()
        return activations[name].clone()  # the next layer may operate in place

    outputs = run_with_hooks(network.module, partial(network.forward, tensor), record_output, names)
    return outputs, [activations[layer.name] for layer in layers]


def _differentiate(
    outputs: torch.Tensor, activations: Sequence[torch.Tensor], output_gradients: Floats
) -> Sequence[torch.Tensor]:
    if not outputs.requires_grad:
        return [torch.zeros_like(activation) for activation in activations]
    return torch.autograd.grad(
        outputs,
        activations,
        torch.as_tensor(output_gradients).to(outputs),
        retain_graph=True,  # for the next target
        materialize_grads=True,
    )
