"""Training checkpoints: dicts that hold a network or its weights among other entries."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from xplain_cli.data.columns import Floats
from xplain_cli.exceptions import InputError, format_list, suggest_choice

_WEIGHT_KEYS = ("state_dict", "model_state_dict", "model_state", "model", "net")
_WRAPPER_PREFIX = re.compile(r"^(module\.|_orig_mod\.)+|(?<=\.)_orig_mod\.")
_INPUT_WORDS = r"(x|inputs?|feat\w*?|images?|img|pixels?|norm\w*?|data|train|scaler|channels?)"
_STATISTIC_KEYS = {
    statistic: re.compile(rf"({_INPUT_WORDS}_)*({words})(_{_INPUT_WORDS})*_?", re.IGNORECASE)
    for statistic, words in (("mean", "means?|mu"), ("std", "stds?|sigma|scale"))
}


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint's network and the entries that affect its predictions."""

    content: Any
    """The module or the state dict."""
    numbers: Mapping[str, float] = field(default_factory=dict)
    """Scalar entries by key. One may be the decision threshold."""
    scaling: Mapping[str, Floats] = field(default_factory=dict)
    """The `mean` and `std` of the inputs, where saved beside the network."""


def unpack_checkpoint(saved: Any, path: Path, bundle: str | None) -> Checkpoint:
    """Select the network in `saved`. With `bundle` (--bundle), use that key and no scaler."""
    if not isinstance(saved, Mapping) or _is_state_dict(saved):
        return Checkpoint(saved)
    numbers = {str(k): float(v) for k, v in saved.items() if isinstance(v, float | np.floating)}
    if bundle is not None:
        if bundle not in saved:
            raise InputError(
                f"--bundle takes the one key of the network in {path}; got {bundle!r}. "
                f"{suggest_choice(bundle, map(str, saved))}"
            )
        return Checkpoint(saved[bundle], numbers)
    if scalers := [key for key, value in saved.items() if hasattr(value, "transform")]:
        raise InputError(
            f"{path} holds {format_list(scalers)} beside the network, and a result without that "
            "step would be wrong. Make the scaling the module's first step, and save the module; "
            "or, if DATA is already scaled, pass --bundle with the network's key."
        )
    return Checkpoint(_select_network(saved, path), numbers, _find_scaling(saved))


def strip_wrapper_prefixes(weights: Mapping[str, Any]) -> dict[str, Any]:
    """Remove the prefixes that DataParallel and torch.compile add to the keys."""
    return {_WRAPPER_PREFIX.sub("", str(key)): value for key, value in weights.items()}


def _is_state_dict(value: Any) -> bool:
    return isinstance(value, Mapping) and all(map(torch.is_tensor, value.values()))


def _select_network(saved: Mapping[Any, Any], path: Path) -> Any:
    # A checkpoint often holds its loss function too, which is a module without parameters.
    keys = [k for k, v in saved.items() if isinstance(v, nn.Module) and [*v.parameters()]]
    weight_keys = [key for key in _WEIGHT_KEYS if isinstance(saved.get(key), Mapping)]
    if weight_keys:
        first = saved[weight_keys[0]]
        keys = [
            weight_keys[0],
            *(k for k, v in saved.items() if _is_alternative_state_dict(v, first)),
        ]
    if len(keys) > 1:
        raise InputError(
            f"{path} holds several networks: {format_list(keys)}. Select one, as in --bundle "
            f"{keys[0]}."
        )
    return saved[keys[0]] if keys else saved


def _is_alternative_state_dict(value: Any, weights: Mapping[str, Any]) -> bool:
    """Whether `value` holds different weights for the same layers, such as a moving average."""
    if not (_is_state_dict(value) and _is_state_dict(weights)):
        return False
    other, selected = strip_wrapper_prefixes(value), strip_wrapper_prefixes(weights)
    return other.keys() >= selected.keys() and not all(
        torch.equal(other[k], selected[k]) for k in selected
    )


def _find_scaling(saved: Mapping[Any, Any]) -> dict[str, Floats]:
    scaling = {}
    for statistic, pattern in _STATISTIC_KEYS.items():
        for key in filter(pattern.fullmatch, (key for key in saved if isinstance(key, str))):
            value = saved[key].detach().double() if torch.is_tensor(saved[key]) else saved[key]
            with suppress(TypeError, ValueError):
                scaling[statistic] = np.asarray(value, dtype=float).ravel()
    return scaling
