"""DeepLIFT multipliers, which Deep SHAP averages over background images.

Captum and shap attach these rules to modules, so they miss `F.relu` and fail on a ReLU module that
is called twice, as in every ResNet. Here the rules intercept the function calls.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from xplain_cli.data.columns import Floats
from xplain_cli.exceptions import InputError
from xplain_cli.models.networks.network import Network
from xplain_cli.models.networks.quantity import ExplainedQuantity

_ELEMENTWISE = {"relu", "relu6", "leaky_relu", "elu", "selu", "celu", "gelu", "silu", "mish"}
_ELEMENTWISE |= {"sigmoid", "tanh", "softplus", "hardtanh", "hardswish", "hardsigmoid", "prelu"}
_ELEMENTWISE |= {"exp", "log", "abs", "clamp"}
_MIN_INPUT_DIFFERENCE = 1e-6


def compute_deeplift_multipliers(
    network: Network, quantity: ExplainedQuantity, image: Floats, references: Floats, target: int
) -> Floats:
    """Return the multipliers of `image - references`, in the shape of `references`."""
    min_size, max_size = network.batch_size_range
    if max_size < 2 or (min_size == max_size and max_size % 2):
        raise InputError(
            "Deep SHAP runs an image beside its reference, and the network was exported for "
            f"batches of {max_size}. Export it with a dynamic batch size, or use another --method."
        )
    size = min(max(min_size + min_size % 2, 2 * len(references)), max_size - max_size % 2)
    paired_network = replace(network, batch_size_range=(size, size))
    pairs = np.stack([np.broadcast_to(image, references.shape), references], axis=1)
    uses_raw_outputs = quantity.kind == "score" or quantity.output_spec.kind == "probabilities"

    def forward(tensor: torch.Tensor) -> torch.Tensor:
        with _DeepLiftMode():
            outputs = network.forward(tensor)
            return (
                outputs
                if uses_raw_outputs
                else _to_probabilities(outputs, quantity.output_spec.kind)
            )

    def compute_output_gradients(raw: Floats, rows: Any) -> Floats:
        return ExplainedQuantity(quantity.output_spec, "score").compute_output_gradients(
            raw, np.full(len(raw), target)
        )

    return paired_network.compute_gradients(
        pairs.reshape(-1, *image.shape), compute_output_gradients, forward
    )[1][::2]


def _to_probabilities(outputs: torch.Tensor, kind: str) -> torch.Tensor:
    if kind == "log-probabilities":
        return outputs.exp()
    return outputs.softmax(1) if outputs.shape[1] > 1 else outputs.sigmoid()


class _DeepLiftMode(TorchFunctionMode):
    """Overrides gradients but not values. Even rows are inputs; odd rows are their references."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "").partition(".")[0]
        x = args[0] if args else None
        if not (isinstance(x, torch.Tensor) and x.requires_grad):
            return func(*args, **kwargs)

        def apply_function(tensor: torch.Tensor) -> torch.Tensor:
            return func(tensor.clone(), *args[1:], **kwargs)

        if name.rstrip("_") in _ELEMENTWISE:
            result = _apply_rescale_rule(apply_function, x)
            return x.copy_(result) if name.endswith("_") or kwargs.get("inplace") else result
        if name == "max_pool2d":
            pool_kwargs = kwargs | {"return_indices": True}
            return _apply_max_pool_rule(
                x, *functional.max_pool2d(x.detach(), *args[1:6], **pool_kwargs)
            )
        if name in ("softmax", "log_softmax") and x.ndim == 2:
            log_probabilities = x - _compute_log_sum_exp(x)
            return (
                _apply_rescale_rule(torch.exp, log_probabilities)
                if name == "softmax"
                else log_probabilities
            )
        return func(*args, **kwargs)


def _swap_pairs(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.unflatten(0, (-1, 2)).flip(1).flatten(0, 1)


def _apply_rescale_rule(
    apply_function: Callable[[torch.Tensor], torch.Tensor], x: torch.Tensor
) -> torch.Tensor:
    """Use the secant slope between input and reference, or the derivative where they coincide."""
    leaf = x.detach().requires_grad_()
    y = apply_function(leaf)
    (tangent,) = torch.autograd.grad(y.sum(), leaf)
    y, input_difference = y.detach(), x.detach() - _swap_pairs(x.detach())
    secant = torch.where(
        input_difference.abs() > _MIN_INPUT_DIFFERENCE,
        (y - _swap_pairs(y)) / input_difference,
        tangent,
    )
    return y + secant * (x - x.detach())


def _apply_max_pool_rule(x: torch.Tensor, y: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """Assign a window's output difference to the index of the larger of its two maxima."""
    input_difference = x.detach() - _swap_pairs(x.detach())
    max_indices = torch.where(y >= _swap_pairs(y), indices, _swap_pairs(indices)).flatten(2)
    gradient_carrier, input_difference = (
        t.flatten(2).gather(2, max_indices).view_as(y) for t in (x - x.detach(), input_difference)
    )
    return (
        y
        + torch.where(
            input_difference.abs() > _MIN_INPUT_DIFFERENCE,
            (y - _swap_pairs(y)) / input_difference,
            1.0,
        )
        * gradient_carrier
    )


def _compute_log_sum_exp(x: torch.Tensor) -> torch.Tensor:
    x_double = x.double()
    shift = torch.maximum(x_double, _swap_pairs(x_double)).detach().amax(1, keepdim=True)
    total = _apply_rescale_rule(torch.exp, x_double - shift).sum(1, keepdim=True)
    return (_apply_rescale_rule(torch.log, total) + shift).to(x.dtype)
