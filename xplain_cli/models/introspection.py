"""Read a model's steps, settings and libraries without running it."""

import inspect
import sys
from annotationlib import Format
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct

from xplain_cli.data.columns import Label, to_json_scalar
from xplain_cli.models.adapter_registry import create_adapter
from xplain_cli.models.adapters import get_library_name, is_network
from xplain_cli.models.onnx import is_onnx_model
from xplain_cli.models.pipelines.decomposition import DecomposedPipeline, decompose_pipeline
from xplain_cli.trees.converters.sklearn import has_trees

# The attributes in which meta-estimators store the wrapped estimator.
_WRAPPED_ESTIMATOR_ATTRIBUTES = (
    "best_estimator_",
    "transformer_",
    "regressor_",
    "final_estimator_",
    "estimator_",
)
_RUNTIME_PARAMETERS = {"n_jobs", "verbose", "verbosity", "memory", "verbose_feature_names_out"}
_MAX_SETTING_LENGTH = 80
_MAX_NETWORK_DEPTH = 2
_LOG_TARGET_UNITS: dict[Any, str] = {np.log: "log", np.log1p: "log_of_value_plus_1"}


class Step(Struct, kw_only=True):
    """A pipeline step or estimator. Nested steps are listed directly after their parent."""

    name: str | None
    type: str
    library: str | None
    depth: int
    columns: list[str] | None
    """The input columns, if the step takes only a subset."""
    settings: dict[str, Label]
    """The parameters that differ from their defaults."""


def iter_steps(
    estimator: Any, name: str | None = None, depth: int = 0, columns: list[str] | None = None
) -> Iterator[Step]:
    """Yield `estimator` and its nested estimators in preorder."""
    if is_onnx_model(estimator):
        yield from _iter_onnx_steps(estimator)
        return
    if is_network(estimator):
        yield from _iter_network_steps(estimator.module)
        return
    is_placeholder = isinstance(estimator, str) or estimator is None
    settings = _get_non_default_settings(estimator)
    if get_library_name(estimator) == "statsmodels":  # describe the model, not its results
        adapter = create_adapter(estimator)
        estimator, settings = adapter.estimator, adapter.get_settings()
    yield Step(
        name=name,
        type=str(estimator or "passthrough") if is_placeholder else type(estimator).__name__,
        library=None if is_placeholder else get_library_name(estimator),
        depth=depth,
        columns=columns,
        settings=settings,
    )
    for inner_name, inner, inner_columns in iter_nested_estimators(estimator):
        yield from iter_steps(inner, inner_name, depth + 1, inner_columns)


def get_installed_versions(steps: Sequence[Step]) -> dict[str, str]:
    """Return the installed version of each library of `steps` that declares one."""
    modules = {step.library: sys.modules.get(step.library or "") for step in steps}
    return {
        "scikit-learn" if name == "sklearn" else str(name): str(version)
        for name, module in modules.items()
        if (version := getattr(module, "__version__", None))
    }


def get_declared_classes(pipeline: DecomposedPipeline) -> list[Label]:
    """Return the final estimator's `classes_`, or an empty list."""
    return [
        to_json_scalar(label) for label in getattr(pipeline.final_adapter.estimator, "classes_", ())
    ]


def unwrap_log_target(pipeline: DecomposedPipeline) -> tuple[DecomposedPipeline, str] | None:
    """For a regressor of a log-transformed target, return the inner pipeline and its unit."""
    wrapper = pipeline.final_adapter.estimator
    if type(wrapper).__name__ != "TransformedTargetRegressor":
        return None
    function = getattr(wrapper.transformer_, "func", None)
    if function not in _LOG_TARGET_UNITS:
        return None
    inner = decompose_pipeline(wrapper.regressor_)
    steps = [*pipeline.steps, *inner.steps]
    return replace(inner, steps=steps, as_array=pipeline.as_array), _LOG_TARGET_UNITS[function]


def has_custom_steps(pipeline: DecomposedPipeline) -> bool:
    """Return whether a transformer runs user-defined code."""
    steps = (inner for step in pipeline.steps for inner in iter_steps(step))
    return any(step.library not in ("sklearn", None) or "func" in step.settings for step in steps)


def iter_nested_estimators(estimator: Any) -> Iterator[tuple[str | None, Any, list[str] | None]]:
    """Yield the name, the object and any column subset of each direct child of `estimator`."""
    if get_library_name(estimator) not in ("sklearn", "imblearn") or has_trees(estimator):
        return
    attributes = vars(estimator)
    if "transformers_" in attributes:
        names = attributes.get(
            "feature_names_in_", [f"x{j}" for j in range(estimator.n_features_in_)]
        )
        for name, inner, _ in estimator.transformers_:
            if column_indices := estimator._transformer_to_input_indices[name]:
                is_identity = type(inner).__name__ == "FunctionTransformer" and inner.func is None
                yield (
                    name,
                    "passthrough" if is_identity else inner,
                    [str(names[j]) for j in column_indices],
                )
        return
    named_steps = (
        attributes.get("steps")
        or attributes.get("transformer_list")
        or attributes.get("named_estimators_", {})
    )
    for name, inner in dict(named_steps).items():
        yield name, inner, None
    for attribute in _WRAPPED_ESTIMATOR_ATTRIBUTES:
        if attribute in attributes:
            yield attribute.rstrip("_"), attributes[attribute], None
    if "calibrated_classifiers_" in attributes:
        yield "estimator", estimator.calibrated_classifiers_[0].estimator, None
    if "estimator" in attributes and not any(
        name.endswith("_") for name in attributes
    ):  # FrozenEstimator
        yield "estimator", attributes["estimator"], None


def _iter_onnx_steps(model: Any) -> Iterator[Step]:
    """Yield the graph, and then each kind of operator in it."""
    make_step = partial(Step, name=None, library="onnxruntime", columns=None)
    yield make_step(type=type(model).__name__, depth=0, settings={"producer": model.producer})
    for operator, node_count in model.count_operators().items():
        yield make_step(type=operator, depth=1, settings={"nodes": node_count})


def _iter_network_steps(module: Any, name: str | None = None, depth: int = 0) -> Iterator[Step]:
    """Yield a torch module and its outermost submodules that have parameters."""
    yield Step(
        name=name,
        type=type(module).__name__,
        library=get_library_name(module),
        depth=depth,
        columns=None,
        settings={"parameters": sum(parameter.numel() for parameter in module.parameters())},
    )
    for child_name, child in module.named_children() if depth < _MAX_NETWORK_DEPTH else ():
        if next(child.parameters(), None) is not None:
            yield from _iter_network_steps(child, child_name, depth + 1)


def _get_non_default_settings(estimator: Any) -> dict[str, Label]:
    try:
        parameters = estimator.get_params(deep=False)
    except AttributeError, TypeError:  # the estimator does not follow scikit-learn's API
        return {}
    defaults = {
        name: parameter.default
        for base_class in reversed(type(estimator).__mro__)
        if inspect.isfunction(initializer := vars(base_class).get("__init__"))
        for name, parameter in inspect.signature(
            initializer, annotation_format=Format.FORWARDREF
        ).parameters.items()
    }
    settings = {}
    for name, value in parameters.items():
        formatted = _format_setting(value)
        if (
            name not in _RUNTIME_PARAMETERS
            and formatted is not None
            and formatted != _format_setting(defaults.get(name))
        ):
            settings[name] = formatted
    return settings


def _format_setting(value: Any) -> Label | None:
    """Return `value` as a JSON scalar, or None if it is not a short literal or a function."""
    if isinstance(value, str | int | float | np.generic):
        return to_json_scalar(value) if value == value else "nan"
    if inspect.isroutine(value) or isinstance(value, np.ufunc):
        return value.__name__
    if not isinstance(value, dict | list | tuple):
        return None
    members = value.values() if isinstance(value, dict) else value
    is_short_literal = all(map(np.isscalar, members)) and len(repr(value)) <= _MAX_SETTING_LENGTH
    return repr(value) if is_short_literal else None
