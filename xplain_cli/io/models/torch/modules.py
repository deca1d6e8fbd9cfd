"""Loading of a saved module, or of a state dict with its factory."""

import copy
import io
import zipfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from xplain_cli.data.columns import to_json_scalar
from xplain_cli.exceptions import InputError, summarize_exception, translate_exceptions
from xplain_cli.io.models.pickles import load_with_pickle_module
from xplain_cli.io.models.torch.allowed_globals import find_network_global
from xplain_cli.io.models.torch.checkpoints import (
    Checkpoint,
    unpack_checkpoint,
)
from xplain_cli.io.models.torch.state_dicts import build_from_state_dict
from xplain_cli.io.models.unpickle_policy import UnpicklePolicy
from xplain_cli.models.networks.network import Network
from xplain_cli.models.networks.output_spec import read_class_names
from xplain_cli.models.options import ModelOptions


@torch.inference_mode(False)  # tensors created in inference mode cannot be differentiated
def load_network(path: Path, content: bytes, options: ModelOptions) -> Network:
    """Deserialize `content`, the bytes of `path`, into a `Network` in evaluation mode."""
    policy, device = UnpicklePolicy.from_options(path, options), _resolve_device(options.device)
    archive = zipfile.ZipFile(io.BytesIO(content)) if _is_zip(content) else None
    members = {name.partition("/")[2] for name in archive.namelist()} if archive else set()
    if "constants.pkl" in members:
        raise InputError(
            f"{path} is a TorchScript program, which hides its layers. Save the module with "
            "torch.save, or export it with torch.export."
        )
    if archive and "serialized_exported_program.json" in archive.namelist():
        raise InputError(
            f"{path} is in the export format of torch 2.7 and older. Export it again with a newer "
            "torch, or save the module with torch.save."
        )
    batch_size_range, checkpoint = Network.batch_size_range, Checkpoint(None)
    with translate_exceptions(
        f"{path} does not open as a network",
        "Give a file from torch.save or torch.export.save, made with a similar version of torch.",
    ):
        if archive and "data.pkl" not in members:
            from xplain_cli.io.models.torch.exported import load_exported

            module, batch_size_range = load_exported(content, archive, policy, device)
        else:
            checkpoint = unpack_checkpoint(
                _deserialize_checkpoint(content, policy), path, options.bundle
            )
            module = _resolve_module(checkpoint.content, policy, options.factory).eval()
    return _build_network(module, device, checkpoint, batch_size_range, options)


@torch.inference_mode(False)
def wrap_network(source: Any, path: Path, options: ModelOptions) -> Network:
    """Build a Network from an in-memory module or checkpoint dict, leaving `source` unchanged.

    `path` names `source` in error messages.
    """
    policy, device = UnpicklePolicy.from_options(path, options), _resolve_device(options.device)
    checkpoint = unpack_checkpoint(source, path, options.bundle)
    module = _resolve_module(checkpoint.content, policy, options.factory)
    with translate_exceptions("The module cannot be copied", "Pass a file from torch.save."):
        module = _copy_module(getattr(module, "_orig_mod", module)).eval()
    return _build_network(module, device, checkpoint, Network.batch_size_range, options)


def _copy_module(module: nn.Module) -> nn.Module:
    """Copy the submodules, hooks and tensor objects of `module`, sharing the tensors' storage."""
    memo: dict[int, Any] = {
        id(value): value.detach()
        for submodule in module.modules()
        for value in (*submodule.buffers(recurse=False), *vars(submodule).values())
        if torch.is_tensor(value)
    }
    memo |= {id(value): nn.Parameter(value.detach(), False) for value in module.parameters()}
    return copy.deepcopy(module, memo)


def _build_network(
    module: nn.Module,
    device: torch.device,
    checkpoint: Checkpoint,
    batch_size_range: tuple[int, int],
    options: ModelOptions,
) -> Network:
    module = module.requires_grad_(False).to(device)
    classes = read_class_names(options.classes) or tuple(
        map(to_json_scalar, getattr(module, "classes_", ()))
    )
    network = Network(
        module,
        device,
        options.outputs,
        classes,
        batch_size_range,
        saved_numbers=checkpoint.numbers,
        saved_scaling=checkpoint.scaling,
    )
    if network.dtype in (torch.float16, torch.bfloat16):
        module.float()  # half precision rounds away small differences between predictions
    return network


def _is_zip(content: bytes) -> bool:
    return content.startswith(b"PK") and zipfile.is_zipfile(io.BytesIO(content))


def _resolve_device(name: str) -> torch.device:
    try:
        test_tensor = torch.zeros(1, device=name)
        test_tensor.item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"--device {name} cannot be used ({summarize_exception(error)}). Give cpu, or a "
            "device that torch sees."
        ) from error
    return test_tensor.device


def _deserialize_checkpoint(content: bytes, policy: UnpicklePolicy) -> Any:
    if content[8:9] == b"{":
        return _load_safetensors(content, policy.path)
    return load_with_pickle_module(
        lambda module: torch.load(
            io.BytesIO(content), "cpu", pickle_module=module, weights_only=False
        ),
        policy,
        partial(find_network_global, policy.trust),
    )


def _load_safetensors(content: bytes, path: Path) -> Any:
    try:
        from safetensors.torch import load
    except ImportError as error:
        raise InputError(f"Opening {path} needs safetensors: pip install safetensors") from error
    return load(content)


def _resolve_module(saved: Any, policy: UnpicklePolicy, factory: str | None) -> nn.Module:
    if isinstance(saved, Mapping):
        return build_from_state_dict(saved, policy, factory)
    if not isinstance(saved, nn.Module):
        raise InputError(
            f"{policy.path} holds a {type(saved).__name__}, not a network. Save the module or its "
            "state_dict()."
        )
    return saved.module if isinstance(saved, nn.DataParallel) else saved
