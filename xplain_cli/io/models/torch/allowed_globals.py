"""The names that a file from `torch.save` may refer to, beside those of any model file."""

import argparse
import re
from enum import Enum
from importlib import import_module
from typing import Any, cast

import torch
from torch import nn

from xplain_cli.io.models.object_state import build_allocator
from xplain_cli.io.models.unpickle_policy import Placeholder

_TENSOR_GLOBALS = re.compile(
    r"torch\._utils\._rebuild_(tensor(_v[23])?|parameter(_with_state)?)"
    r"|torch\.(Size|device|Tensor)|torch\.nn\.parameter\.Parameter"
    r"|collections\.OrderedDict|(builtins|__builtin__)\.set|_codecs\.encode"
)
_ACTIVATIONS = re.compile(
    r"(torch|torch\.nn\.functional|torch\._C\._nn)\."
    r"(relu6?|gelu|silu|elu|selu|mish|tanh|sigmoid|softplus|leaky_relu|hardswish)"
)
_LAYER_LIBRARIES = re.compile(
    r"torch\.nn\.modules\.|torchvision\.(models|ops)\.|timm\.(models|layers)\."
)
_WEIGHT_HOOKS = re.compile(
    r"torch\.nn\.utils\.(weight_norm\.WeightNorm|spectral_norm\.SpectralNorm"
    r"|prune\.((L1|Random)Unstructured|(Ln|Random)Structured|CustomFromMask|PruningContainer))"
)
"""Forward hooks that recompute a layer's weight from its other tensors."""
_UNUSED_GLOBALS = re.compile(
    r"torch\._dynamo\..+|torch\._TorchCompile\w*Wrapper|contextlib\.nullcontext"
    r"|torch\.nn\.utils\.spectral_norm\.\w+Hook|torch\.nn\.modules\.module\._WrappedHook"
)
"""The compiler's settings and the hooks of `state_dict`, which are discarded."""
_LIGHTNING_DICT = re.compile(r"(pytorch_)?lightning(_fabric)?\.[\w.]+\.AttributeDict")
_COMPILED_MODULE = "torch._dynamo.eval_frame.OptimizedModule"


def find_network_global(trust: bool, module: str, name: str) -> Any:
    """Resolve tensor builders, layers and activation functions; return None for other names.

    A compiled module is unwrapped even with `trust`, because compiling hides its layers.
    """
    path = f"{module}.{name}"
    if path == _COMPILED_MODULE:
        return _unwrap_compiled_module
    if trust:
        return None
    if _LIGHTNING_DICT.fullmatch(path):
        return dict
    if _UNUSED_GLOBALS.fullmatch(path):
        return Placeholder
    if "." in name:
        return None
    if _TENSOR_GLOBALS.fullmatch(path) or _ACTIVATIONS.fullmatch(path):
        return getattr(import_module(module), name)
    if _WEIGHT_HOOKS.fullmatch(path):
        return build_allocator(getattr(import_module(module), name))
    if path == "argparse.Namespace":  # the hyperparameters in a checkpoint
        return build_allocator(argparse.Namespace)
    if module == "torch" and isinstance(vars(torch).get(name), torch.dtype):
        return getattr(torch, name)
    return _find_layer_class(module, name) if _LAYER_LIBRARIES.match(module) else None


def _find_layer_class(module: str, name: str) -> Any:
    """Return an allocator for the class, so that the file cannot call its constructor."""
    try:
        cls = getattr(import_module(module), name)
    except ImportError, AttributeError:
        return None  # the unpickling policy reports it
    if not (isinstance(cls, type) and _LAYER_LIBRARIES.match(cls.__module__)):
        return None
    if issubclass(cls, Enum) and len(cls):  # such as timm's tensor formats
        return lambda value: cls(value)
    # These two compile source code from their state.
    compiles_source = issubclass(cls, torch.fx.GraphModule | torch.jit.ScriptModule)
    is_layer = issubclass(cls, nn.Module) and not compiles_source
    return build_allocator(cast(Any, cls)) if is_layer else None


def _unwrap_compiled_module(module: Any, compiler_context: Any) -> Any:
    return module
