"""Conservative propagation for transformers (Ali et al., 2022), as overridden gradients.

With the attention weights, the normalization factors and the activations' gates held constant, a
block is affine in its input, so activation × gradient conserves the output as LRP does.
"""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_ATTENTION_FUNCTIONS = ("scaled_dot_product_attention", "multi_head_attention_forward")
_GATED_ACTIVATIONS = ("gelu", "silu")
_DEFAULT_EPSILON = 1e-5
_GATE_AT_ZERO = 0.5


class ConservativeMode(TorchFunctionMode):
    """Overrides gradients but not values."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "").partition(".")[0]
        x = args[0] if args else None
        if not (isinstance(x, torch.Tensor) and x.requires_grad):
            return func(*args, **kwargs)
        if name in _ATTENTION_FUNCTIONS:  # the first two arguments are the query and the key
            return func(x.detach(), args[1].detach(), *args[2:], **kwargs)
        if name == "softmax" and x.ndim > 2:  # attention weights, not class probabilities
            return func(x.detach(), *args[1:], **kwargs)
        if name in _GATED_ACTIVATIONS:
            y = func(x.detach().clone(), *args[1:], **kwargs)
            gate = torch.where(x != 0, y / x.detach(), _GATE_AT_ZERO)
            return y + gate * (x - x.detach())
        if name == "layer_norm":
            y = func(x.detach(), *args[1:], **kwargs)
            names = ("input", "normalized_shape", "weight", "bias", "eps")
            linear = _normalize_with_constant_factor(dict(zip(names, args, strict=False)) | kwargs)
            return y + (linear - linear.detach())
        return func(*args, **kwargs)


def _normalize_with_constant_factor(arguments: dict[str, Any]) -> torch.Tensor:
    """Layer normalization without its bias, and with no gradient through the variance."""
    x, weight = arguments["input"], arguments.get("weight")
    axes = tuple(range(-len(arguments["normalized_shape"]), 0))
    centered = x - x.mean(axes, keepdim=True)
    variance = centered.detach().square().mean(axes, keepdim=True)
    normalized = centered * torch.rsqrt(variance + arguments.get("eps", _DEFAULT_EPSILON))
    return normalized if weight is None else normalized * weight
