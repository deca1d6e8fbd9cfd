"""Running large linear layers through oneDNN instead of the default BLAS.

On an AMD EPYC with AVX-512 this halves the CPU time of a transformer's passes. With only AVX2 it
gains nothing, and is not used. The module is not changed, and the arithmetic stays in float32.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_MIN_WEIGHT_COUNT = 2**16
"""For a smaller layer, converting the tensors costs more than it saves."""


class OneDnnLinearMode(TorchFunctionMode):
    """A context in which this thread's calls of `functional.linear` use oneDNN where they can."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func is functional.linear and not kwargs and _should_use_onednn(*args[:2]):
            return _run_onednn_linear(*args)
        return func(*args, **kwargs or {})


def _should_use_onednn(x: torch.Tensor, weight: torch.Tensor) -> bool:
    are_supported_tensors = all(
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.is_cpu
        and tensor.dtype == torch.float32
        and tensor.ndim >= 2
        for tensor in (x, weight)
    )
    is_large = weight.numel() >= _MIN_WEIGHT_COUNT and x.numel() > 0
    is_faster = is_large and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return (
        are_supported_tensors and is_faster and not weight.requires_grad and _has_working_operator()
    )


def _run_onednn_linear(
    x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None
) -> torch.Tensor:
    rows = x.reshape(-1, x.shape[-1]).contiguous().to_mkldnn()
    return torch.ops.aten.mkldnn_linear(rows, weight, bias).to_dense().view(*x.shape[:-1], -1)


@cache
@torch.inference_mode(False)
def _has_working_operator() -> bool:
    """Compare the operator's output and gradient with the default's, once per process."""
    x, weight = torch.arange(24.0).sin().view(2, 3, 4).requires_grad_()
    try:
        actual, expected = (
            linear(x, weight.detach(), weight.detach()[:, 0].contiguous())
            for linear in (_run_onednn_linear, functional.linear)
        )
        gradients = [torch.autograd.grad(y.square().sum(), x)[0] for y in (actual, expected)]
    except RuntimeError, AttributeError:  # this build of torch has no oneDNN
        return False
    return all(torch.allclose(a, b, atol=1e-5) for a, b in ((actual, expected), gradients))
