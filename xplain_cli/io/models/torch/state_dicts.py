"""Loading saved weights into the network that --factory builds."""

import re
import sys
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from xplain_cli.exceptions import InputError, format_list
from xplain_cli.io.models.torch.checkpoints import strip_wrapper_prefixes
from xplain_cli.io.models.unpickle_policy import UnpicklePolicy

_TRAINING_ONLY_KEY = re.compile(r"[^.]*(loss|criterion|metric)", re.IGNORECASE)
"""The tensors that a Lightning module holds beside its network and that no prediction uses."""


def build_from_state_dict(
    weights: Mapping[str, Any], policy: UnpicklePolicy, factory: str | None
) -> nn.Module:
    """Call `factory` in the --code file, and give its module exactly `weights`."""
    if factory is None or policy.code_module is None:
        directory = policy.path.parent
        is_pretrained = policy.path.is_file() and (directory / "config.json").is_file()
        raise InputError(
            f"{policy.path} holds only weights. "
            + (f"Give its directory, {directory}, as MODEL; or pass" if is_pretrained else "Pass")
            + " --code FILE, and the name of the function or class in it that builds the network "
            "(--factory NAME)."
        )
    try:
        with torch.random.fork_rng(devices=[]):  # initializing layers consumes random numbers
            module = getattr(policy.code_module, factory)()
        expected_weights = module.state_dict()
    except Exception as error:
        raise InputError(
            f"Cannot build a network with {factory}() ({type(error).__name__}: {error}). Name a "
            "function in the --code file that takes no arguments and returns a torch.nn.Module."
        ) from error
    weights = _match_keys(weights, expected_weights, policy)
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        if converted := _load_transformers_weights(module, weights):
            return converted
        mismatched_keys = [
            key
            for key in expected_weights | dict(weights)
            if _get_shape(expected_weights.get(key)) != _get_shape(weights.get(key))
        ]
        raise InputError(
            f"The weights in {policy.path} do not fit the network from {factory}(): they differ in "
            f"{format_list(mismatched_keys, 4)}. Name the factory that was used in training."
        ) from error
    return getattr(module, "_orig_mod", module)


def _match_keys(
    weights: Mapping[str, Any], expected_weights: Mapping[str, Any], policy: UnpicklePolicy
) -> Mapping[str, Any]:
    """Rename the keys of `weights` that differ by wrappers, or by a prefix such as `model.`."""
    if weights.keys() == expected_weights.keys() and hasattr(weights, "_metadata"):
        return weights
    weights = strip_wrapper_prefixes(weights)
    expected_keys = dict(
        zip(strip_wrapper_prefixes(expected_weights), expected_weights, strict=False)
    )
    first_key = next(iter(expected_keys), "")
    prefixes = [
        prefix
        for prefix in (key.removesuffix(first_key) for key in weights if key.endswith(first_key))
        if prefix[-1:] in ("", ".") and all(prefix + key in weights for key in expected_keys)
    ]
    if not prefixes:
        return weights
    prefix = min(prefixes, key=len)
    used_keys = {prefix + key for key in expected_keys}
    unused_keys = [k for k in weights if k not in used_keys and not _TRAINING_ONLY_KEY.match(k)]
    if unused_keys and prefix:
        raise InputError(
            f"{policy.path} holds the network's weights under {prefix!r}, and also "
            f"{format_list(unused_keys, 4)}, which its predictions may depend on. Name a --factory "
            "that builds the whole module, or save only the network's weights."
        )
    if unused_keys:
        return weights
    # Layers such as spectral normalization read their version from the metadata.
    matched = OrderedDict((name, weights[prefix + key]) for key, name in expected_keys.items())
    matched._metadata = getattr(expected_weights, "_metadata", None)  # type: ignore[attr-defined]
    return matched


def _load_transformers_weights(module: Any, weights: Mapping[str, Any]) -> nn.Module | None:
    """Return a transformers model with `weights`, or None for any other `module`."""
    transformers = sys.modules.get("transformers")
    if transformers is None or not isinstance(module, transformers.PreTrainedModel):
        return None
    from xplain_cli.io.models.torch.transformers_weights import load_converted_weights

    return load_converted_weights(module, weights)


def _get_shape(tensor: Any) -> Any:
    return getattr(tensor, "shape", None)
