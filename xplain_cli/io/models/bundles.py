"""Unpacking a bundle: a dict or tuple with a model and, for example, its scaler and features."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from xplain_cli.data.columns import Label, to_json_scalar
from xplain_cli.exceptions import InputError, format_list, suggest_choice
from xplain_cli.models.adapter_registry import create_adapter

_TARGET_KEY = re.compile(r"target|label|output|class|(^|[_.])(y|le)($|_)", re.IGNORECASE)
_FEATURE_NAMES_KEY = re.compile(r"feat|col|input|predictor", re.IGNORECASE)
_SCALING_KEY = re.compile(
    r"scal|norm|(^|[_.])(means?|stds?|mu|sigma|mins?|maxs?)($|_)", re.IGNORECASE
)
_OF_EVALUATION = re.compile(
    r"score|metric|param|cv|"
    r"(^|[_.])(auc|acc|accuracy|precision|recall|f1|r2|r?mse|mape?|mae|loss)($|_)",
    re.IGNORECASE,
)
_DECIMAL = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)\s*", re.ASCII)
_MAX_DEPTH = 6


@dataclass(frozen=True)
class BundleMetadata:
    """What a bundle contains besides its model, for `io.resolution` to interpret."""

    scalars: Mapping[str, float] = field(default_factory=dict)
    """Every scalar by its key. One may be the decision threshold."""
    unconfirmed_keys: tuple[str, str] | None = None
    """The keys of a transformer and of the model, if chained without --bundle."""
    class_names: tuple[Label, ...] = ()
    """The labels that the model's classes 0, 1... encode."""


@dataclass(frozen=True)
class UnpackedBundle:
    """The estimator of a bundle, and what its other entries state about it."""

    estimator: Any
    feature_names: tuple[str, ...] | None = None
    metadata: BundleMetadata = field(default_factory=BundleMetadata)


def unpack_bundle(bundle: Any, path: Path, bundle_option: str | None) -> UnpackedBundle:
    """Extract the estimator, its feature names and its metadata from `bundle`.

    `bundle_option` is --bundle: the keys of the steps to apply, and last the model's. A plain
    estimator is returned with empty metadata.
    """
    if _is_predictor(bundle):
        return UnpackedBundle(bundle)
    entries = dict(_iter_entries(bundle, "", _MAX_DEPTH))
    model_keys = [key for key, value in entries.items() if _is_predictor(value)]
    if not model_keys:
        detail = (
            f" (its keys are {format_list(bundle)})"
            if isinstance(bundle, Mapping) and bundle
            else ""
        )
        raise InputError(
            f"{path} holds a {type(bundle).__name__}{detail}, and nothing with a predict method. "
            "Pass the fitted model itself, or a file with it."
        )
    keys = (
        _infer_chain_keys(entries, model_keys, path)
        if bundle_option is None
        else _parse_chain_keys(entries, bundle_option)
    )
    model = entries[keys[-1]]
    encoders = [value for key, value in entries.items() if _is_target_encoder(key, value, model)]
    metadata = BundleMetadata(
        scalars=_read_scalars(entries),
        unconfirmed_keys=(keys[0], keys[1]) if bundle_option is None and len(keys) == 2 else None,
        class_names=tuple(map(to_json_scalar, encoders[0].classes_)) if encoders else (),
    )
    return UnpackedBundle(
        _build_pipeline([entries[key] for key in keys]),
        _find_feature_names(entries),
        metadata=metadata,
    )


def _iter_entries(container: Any, prefix: str, max_depth: int) -> Iterator[tuple[str, Any]]:
    """Yield each nested value with its dotted key; a tuple's keys are its indices."""
    if isinstance(container, SimpleNamespace):
        container = vars(container)
    elif hasattr(container, "_asdict") and isinstance(container, tuple):
        yield from _iter_entries(_get_named_scalars(container), prefix, max_depth)
        container = {index: item for index, item in enumerate(container) if not np.isscalar(item)}
    if isinstance(container, list | tuple):
        # A list of scalars is data, such as scores or column names.
        has_model = any(map(_is_predictor, container))
        container = {
            index: item
            for index, item in enumerate(container)
            if not np.isscalar(item) or (has_model and _is_number(item))
        }
    if isinstance(container, Mapping) and max_depth:
        for key, value in container.items():
            yield f"{prefix}{key}", value
            yield from _iter_entries(value, f"{prefix}{key}.", max_depth - 1)


def _get_named_scalars(named_tuple: Any) -> dict[str, Any]:
    return {name: value for name, value in named_tuple._asdict().items() if _is_number(value)}


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool)


def _read_scalars(entries: Mapping[str, Any]) -> dict[str, float]:
    """Read the scalars, including one-element sequences and decimal strings."""
    scalars = {}
    for key, value in entries.items():
        if isinstance(value, np.ndarray | pd.Series) and value.size == 1:
            value = np.ravel(value)[0]
        elif isinstance(value, list | tuple) and len(value) == 1:
            value = value[0]
        if _is_number(value) or (isinstance(value, str) and _DECIMAL.fullmatch(value)):
            scalars[key] = float(str(value))  # via str, a float32 0.8 stays 0.8
    return scalars


def _infer_chain_keys(entries: dict[str, Any], model_keys: list[str], path: Path) -> list[str]:
    """Return the keys of the steps and the model, or raise if they are ambiguous."""
    model = entries[model_keys[0]]
    step_keys = [
        key
        for key, value in entries.items()
        if _is_possible_preprocessor(key, value, model)
        and not _is_target_encoder(key, value, model)
    ]
    if len(model_keys) == 1 and not step_keys:
        return model_keys
    if len(model_keys) == len(step_keys) == 1 and _is_compatible_preprocessor(
        step_keys[0], entries[step_keys[0]], model
    ):
        return [*step_keys, *model_keys]
    transformer_keys = [key for key in step_keys if _is_transformer(entries[key])]
    raise InputError(
        f"{path} holds {format_list([*step_keys, *model_keys])}, and does not specify how "
        "to combine them. Save "
        "them as one Pipeline, or name the steps in order and then the model, as in "
        f"--bundle {','.join([*transformer_keys[:3], model_keys[0]])}."
    )


def _parse_chain_keys(entries: dict[str, Any], bundle_option: str) -> list[str]:
    keys = [key.strip() for key in bundle_option.split(",")]
    for key in keys:
        if key not in entries:
            raise InputError(f"--bundle: there is no key {key!r}. {suggest_choice(key, entries)}")
    if not _is_predictor(entries[keys[-1]]) or not all(
        _is_transformer(entries[key]) for key in keys[:-1]
    ):
        raise InputError(
            f"--bundle {bundle_option}: the last must have a predict method, and the others "
            "a transform method. Name the steps in order and then the model."
        )
    return keys


def _build_pipeline(estimators: list[Any]) -> Any:
    if len(estimators) == 1:
        return estimators[0]
    from sklearn.pipeline import Pipeline

    return Pipeline([(f"step{index}", estimator) for index, estimator in enumerate(estimators)])


def _is_predictor(value: Any) -> bool:
    return hasattr(value, "predict") and not isinstance(value, type | pd.DataFrame | pd.Series)


def _is_transformer(value: Any) -> bool:
    return hasattr(value, "transform") and not isinstance(value, type | pd.DataFrame | pd.Series)


def _is_possible_preprocessor(key: str, value: Any, model: Any) -> bool:
    """Whether `value` is a transformer, a function or a scaler's statistics, outside `model`."""
    if _is_predictor(value) or _is_pipeline_step(value, model):
        return False
    is_numeric = isinstance(value, np.ndarray | pd.Series | list | tuple | Mapping | float)
    is_scaling = is_numeric and _SCALING_KEY.search(key) and not _OF_EVALUATION.search(key)
    if isinstance(value, Mapping | list | tuple) and is_scaling:
        items = value.values() if isinstance(value, Mapping) else value
        is_scaling = not any(isinstance(item, str) or _is_transformer(item) for item in items)
    return _is_transformer(value) or callable(value) or bool(is_scaling)


def _is_pipeline_step(value: Any, model: Any) -> bool:
    steps = getattr(getattr(model, "best_estimator_", model), "steps", ())
    return any(step is value or _is_pipeline_step(value, step) for _, step in steps)


def _is_target_encoder(key: str, value: Any, model: Any) -> bool:
    if type(value).__name__ != "LabelEncoder" or "." in key or not _TARGET_KEY.search(key):
        return False
    return list(getattr(model, "classes_", ())) == list(range(len(value.classes_)))


def _is_compatible_preprocessor(key: str, step: Any, model: Any) -> bool:
    """Whether `step` outputs exactly as many features as `model` takes."""
    if _TARGET_KEY.search(key) or hasattr(model, "steps"):
        return False
    try:
        output_count = len(step.get_feature_names_out())
    except AttributeError, ValueError:
        return False
    # A scaler of one column could equally be the target's.
    return output_count > 1 and output_count == create_adapter(model).get_feature_count()


def _find_feature_names(entries: dict[str, Any]) -> tuple[str, ...] | None:
    """Return the longest list of feature names; shorter lists are subsets, such as by type."""
    name_lists = [
        tuple(map(str, value))
        for key, value in entries.items()
        if _FEATURE_NAMES_KEY.search(key)
        and isinstance(value, list | tuple | np.ndarray | pd.Index)
        and getattr(value, "ndim", 1) == 1
        and len(value)
        and all(isinstance(name, str) for name in value)
    ]
    longest_lists = {names for names in name_lists if len(names) == max(map(len, name_lists))}
    return longest_lists.pop() if len(longest_lists) == 1 else None
