"""Decomposing an estimator into its transformers and its final estimator."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from xplain_cli.models.adapter_registry import create_adapter
from xplain_cli.models.adapters import get_library_name
from xplain_cli.models.adapters.base import Adapter
from xplain_cli.models.onnx import is_onnx_model

_THRESHOLD_CLASSIFIERS = ("FixedThresholdClassifier", "TunedThresholdClassifierCV")
_TRANSPARENT_LIBRARIES = ("sklearn", "imblearn", "xgboost", "lightgbm", "catboost", "interpret")


@dataclass(frozen=True)
class DecomposedPipeline:
    """The transformers of a model, in order, and the adapters of its final estimator."""

    steps: Sequence[Any]
    final_adapter: Adapter
    decision_adapter: Adapter
    """The final estimator, or a wrapper that turns its scores into decisions."""
    as_array: bool = False
    """The model was fitted on an array and may not accept a frame."""

    def transform(self, frame: pd.DataFrame) -> Any:
        """Return the inputs of the final estimator for the rows of `frame`."""
        return apply_steps(self.steps, frame.to_numpy() if self.as_array else frame)


class PolarsConverter:
    """The first step of a model that was fitted on a polars frame."""

    def transform(self, frame: pd.DataFrame) -> Any:
        import polars

        return polars.from_pandas(frame)


def is_dict_vectorizer(step: Any) -> bool:
    """Whether `step` is scikit-learn's DictVectorizer."""
    return type(step).__name__ == "DictVectorizer" and get_library_name(step) == "sklearn"


def has_opaque_code(estimator: Any) -> bool:
    """Whether `estimator` runs code outside the known libraries, which only trials can reveal."""
    if is_onnx_model(estimator):  # the graph declares the type of each input
        return False
    if get_library_name(estimator) == "statsmodels":
        return bool(create_adapter(estimator).get_leading_steps())  # a formula
    if get_library_name(estimator) not in _TRANSPARENT_LIBRARIES:
        return True
    components = [estimator]
    if get_library_name(estimator) in ("sklearn", "imblearn"):
        try:
            components += estimator.get_params(deep=True).values()
        except AttributeError:  # an older library version saved it without a newer parameter
            return True
    for component in components:
        if type(component).__name__ == "FrozenEstimator" and has_opaque_code(component.estimator):
            return True
        if hasattr(component, "transform") or hasattr(component, "predict"):
            function = getattr(component, "func", None) if hasattr(component, "transform") else None
            # skrub's transformers infer types themselves, and each call of theirs is slow.
            library = get_library_name(component)
            is_skrub_step = library == "skrub" and not hasattr(component, "predict")
            is_known = is_skrub_step or library in _TRANSPARENT_LIBRARIES
            if not is_known or not (function is None or isinstance(function, np.ufunc)):
                return True
    return False


def apply_steps(steps: Sequence[Any], inputs: Any) -> Any:
    """Transform `inputs` with each of `steps` in order."""
    for step in steps:
        if is_dict_vectorizer(step) and isinstance(inputs, pd.DataFrame):
            inputs = inputs.to_dict("records")
        inputs = step.transform(inputs)
    return inputs


def decompose_pipeline(estimator: Any) -> DecomposedPipeline:
    """Flatten the pipelines, searches and wrappers around the final estimator of `estimator`."""
    if is_onnx_model(estimator):
        transformers, final_estimator = estimator.parts
        adapter = create_adapter(final_estimator)
        return DecomposedPipeline(transformers, adapter, adapter)
    is_sklearn = get_library_name(estimator) in ("sklearn", "imblearn")
    class_name = type(estimator).__name__ if is_sklearn else None
    if class_name == "Pipeline":
        inner = decompose_pipeline(estimator.steps[-1][1])
        steps = [step for _, step in estimator.steps[:-1] if hasattr(step, "transform")]
        return replace(inner, steps=[*steps, *inner.steps])
    if is_sklearn and hasattr(estimator, "best_estimator_"):
        return decompose_pipeline(estimator.best_estimator_)
    if class_name in ("RFE", "RFECV") and hasattr(estimator, "estimator_"):
        inner = decompose_pipeline(estimator.estimator_)
        return replace(inner, steps=[estimator, *inner.steps])
    if class_name == "FrozenEstimator":
        return decompose_pipeline(estimator.estimator)
    if class_name in _THRESHOLD_CLASSIFIERS:
        inner = decompose_pipeline(getattr(estimator, "estimator_", estimator.estimator))
        wrapper = copy.copy(estimator)
        wrapper.estimator = wrapper.estimator_ = inner.final_adapter.estimator
        return replace(inner, decision_adapter=Adapter(wrapper))
    prefix, estimator = _extract_wrapped_steps(estimator) if is_sklearn else ([], estimator)
    adapter = create_adapter(estimator)
    return DecomposedPipeline([*prefix, *adapter.get_leading_steps()], adapter, adapter)


def _extract_wrapped_steps(wrapper: Any) -> tuple[Sequence[Any], Any]:
    """Split a wrapper of one pipeline into the steps, and a wrapper of the final estimator."""
    folds = getattr(wrapper, "calibrated_classifiers_", [])
    wrapped = folds[0].estimator if len(folds) == 1 else getattr(wrapper, "regressor_", None)
    inner = None if wrapped is None else decompose_pipeline(wrapped)
    if inner is None or not inner.steps or inner.decision_adapter is not inner.final_adapter:
        return [], wrapper
    wrapper_copy = copy.copy(wrapper)
    for name in ("feature_names_in_", "n_features_in_"):
        vars(wrapper_copy).pop(name, None)
    if folds:
        wrapper_copy.calibrated_classifiers_ = [copy.copy(folds[0])]
        wrapper_copy.calibrated_classifiers_[0].estimator = inner.final_adapter.estimator
    else:
        wrapper_copy.regressor_ = inner.final_adapter.estimator
    return inner.steps, wrapper_copy
