"""A convolution with frozen weights, cached in oneDNN's blocked layout between calls.

This requires private torch operators. Measured in CPU time against the public operators on the same
fused network, they make ResNet-50 1.8 times faster to predict and 1.6 times faster to
differentiate, and ResNet-18 1.1 times. Each layer compares them with the public operators on every
new image size, and falls back to the public ones if they fail or differ.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import nn
from torch.nn.grad import conv2d_input

TensorFunction = Callable[..., torch.Tensor]
_TOLERANCE = 1e-4


class FusedConv2d(nn.Conv2d):
    """A `Conv2d` with batch normalization folded in, and optionally a ReLU."""

    has_relu = False
    """Whether the following ReLU is fused into this layer."""
    typical_batch_size = 1

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        has_zero_padding = self.padding_mode == "zeros" and not isinstance(self.padding, str)
        is_channels_last = self.weight.is_contiguous(memory_format=torch.channels_last)
        has_onednn = x.is_cpu and x.dtype == torch.float32 and torch.backends.mkldnn.is_available()
        if has_zero_padding and is_channels_last and has_onednn:
            return _PackedConvFunction.apply(x, self) if x.requires_grad else self.compute_output(x)
        return self._run_public_operator(x)

    def compute_output(self, x: torch.Tensor) -> torch.Tensor:
        """Run the forward convolution on `x` of shape (batch, channels, height, width)."""

        def run_private(x: torch.Tensor) -> torch.Tensor:
            return self._run_packed_operator("forward", x, self.padding, self.bias, self.has_relu)

        return self._run_with_fallback(
            ("forward", x.shape[1:]), run_private, self._run_public_operator, x
        )

    def compute_input_gradient(
        self, output_gradient: torch.Tensor, shape: torch.Size
    ) -> torch.Tensor:
        """Backpropagate to an input of `shape`; at stride 1, by convolving with flipped weights."""
        axes: Any = zip(self.dilation, self.kernel_size, self.padding, strict=True)
        padding = [dilation * (size - 1) - pad for dilation, size, pad in axes]

        def run_private(output_gradient: torch.Tensor) -> torch.Tensor:
            return self._run_packed_operator("backward", output_gradient, padding, None, False)

        def run_public(output_gradient: torch.Tensor) -> torch.Tensor:
            geometry = self.stride, self.padding, self.dilation, self.groups
            return conv2d_input(
                (len(output_gradient), *shape[1:]), self.weight, output_gradient, *geometry
            )

        if self.stride == (1, 1) and self.groups == 1 and min(padding) >= 0:
            return self._run_with_fallback(
                ("backward", shape[1:]), run_private, run_public, output_gradient
            )
        return run_public(output_gradient)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in super().__getstate__().items() if k != "_cache"}

    @property
    def _process_cache(self) -> dict[Any, Any]:
        """Packed weights and validation outcomes, which are valid only in this process."""
        return self.__dict__.setdefault("_cache", {})

    def _run_public_operator(self, x: torch.Tensor) -> torch.Tensor:
        y = super().forward(x)
        return y.relu_() if self.has_relu else y

    def _run_with_fallback(
        self,
        cache_key: Any,
        run_private: TensorFunction,
        run_public: TensorFunction,
        x: torch.Tensor,
    ) -> torch.Tensor:
        if cache_key in self._process_cache:
            return (run_private if self._process_cache[cache_key] else run_public)(x)
        expected = run_public(x[-1:])
        magnitude = expected.abs().max()
        with suppress(Exception):  # a removed or changed operator may raise anything
            actual = run_private(x)
            has_expected_shape = actual.shape == (len(x), *expected.shape[1:])
            if (
                has_expected_shape
                and (actual[-1:] - expected).abs().max() <= _TOLERANCE * magnitude
            ):
                if magnitude == 0:  # an all-zero output does not validate the operator
                    return run_public(x)
                self._process_cache[cache_key] = True
                return actual
        self._process_cache[cache_key] = False
        return run_public(x)

    def _run_packed_operator(
        self, direction: str, x: Any, padding: Any, bias: Any, apply_relu: bool
    ) -> torch.Tensor:
        geometry, ops = (padding, self.stride, self.dilation, self.groups), torch.ops.mkldnn
        if direction not in self._process_cache:
            weight = (
                self.weight if direction == "forward" else self.weight.flip(2, 3).transpose(0, 1)
            )
            weight = weight.contiguous(memory_format=torch.channels_last)
            shape = self.typical_batch_size, *x.shape[1:]
            self._process_cache[direction] = ops._reorder_convolution_weight(
                weight, *geometry, shape
            )
        activation = "relu" if apply_relu else "none"
        return ops._convolution_pointwise(
            x, self._process_cache[direction], bias, *geometry, activation, [], ""
        )


class _PackedConvFunction(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, layer: FusedConv2d) -> torch.Tensor:
        y = layer.compute_output(x)
        context.layer, context.shape = layer, x.shape
        context.save_for_backward(*[y] * layer.has_relu)
        return y

    @staticmethod
    def backward(context: Any, output_gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        for y in context.saved_tensors:
            output_gradient = torch.ops.aten.threshold_backward(
                output_gradient, y, 0
            )  # ReLU backward
        output_gradient = output_gradient.contiguous(memory_format=torch.channels_last)
        return context.layer.compute_input_gradient(output_gradient, context.shape), None
