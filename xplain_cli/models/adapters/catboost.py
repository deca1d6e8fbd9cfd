"""The adapter for CatBoost models."""

import json
from collections.abc import Hashable
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoost, CatBoostRanker, CatBoostRegressor, Pool

from xplain_cli.data.columns import Bools, FeatureSpec, Floats, to_json_scalar
from xplain_cli.exceptions import InputError
from xplain_cli.models.adapters.base import (
    Adapter,
    NativeShap,
    OutputSpec,
    make_multi_label_spec,
    to_array_if_numeric,
)
from xplain_cli.models.adapters.objectives import Objective, ObjectiveKind, make_objective
from xplain_cli.trees.converters import catboost
from xplain_cli.trees.forest import TreeEnsemble

_FEATURE_COMBINATION_CAVEAT = (
    "Where CatBoost splits on a combination of columns, its own routine shares the credit evenly "
    "among them. For Shapley values of single columns, pass --background FILE; that is much slower."
)
_RANKING_LOSSES = ("YetiRank", "PairLogit", "Query", "Stochastic", "LambdaMart", "GroupQuantile")
_OBJECTIVE_KINDS: dict[str, ObjectiveKind] = {
    "RMSE": "squared_error",
    "MultiRMSE": "squared_error",
    "MultiRMSEWithMissingValues": "squared_error",
    "MAE": "absolute_error",
    "Huber": "huber",
    "LogCosh": "huber",
    "MAPE": "absolute_percentage_error",
    "Poisson": "poisson",
    "Tweedie": "tweedie",
    "Quantile": "quantile",
    "MultiQuantile": "quantile",
    "Expectile": "expectile",
    "RMSEWithUncertainty": "mean_variance",
    "Cox": "cox",
    "SurvivalAft": "aft",
    "Logloss": "binary",
    "CrossEntropy": "binary",
    "Focal": "binary",
    "MultiClass": "multi_class",
    "MultiClassOneVsAll": "multi_class",
    "MultiLogloss": "multi_label",
    "MultiCrossEntropy": "multi_label",
}


def create_catboost_adapter(estimator: Any) -> Adapter:
    """Return the adapter for a fitted CatBoost model."""
    if not estimator.is_fitted():
        raise InputError("The CatBoost model is not fitted. Call fit() first.")
    return _CatBoostAdapter(estimator)


class _CatBoostAdapter(Adapter):
    @property
    def decides_by_largest_score(self) -> bool:  # type: ignore[override]
        return self._threshold == 0.5

    def get_feature_names(self) -> tuple[Hashable, ...] | None:
        names = self.estimator.feature_names_
        return None if all(name == str(j) for j, name in enumerate(names)) else tuple(names)

    def get_feature_count(self) -> int:
        return len(self.estimator.feature_names_)

    def get_feature_spec(self, column_index: int) -> FeatureSpec:
        if column_index in self.estimator.get_embedding_feature_indices():
            return FeatureSpec("category")
        if column_index in self.estimator.get_text_feature_indices():
            return FeatureSpec("category", missing_value="", is_free_text=True)
        # CatBoost stores only hashes of its categories, and rejects NaN in categorical features.
        return (
            FeatureSpec("category", missing_value="")
            if column_index in self._get_string_feature_indices()
            else FeatureSpec("number")
        )

    def infer_output_spec(self, inputs: Any) -> OutputSpec:
        objective = self.get_objective()
        if objective.kind == "multi_label":
            return make_multi_label_spec(threshold=self._threshold)
        classes = tuple(map(to_json_scalar, self.estimator.classes_))
        is_classifier = objective.kind == "binary" or (classes and objective.kind != "ranking")
        if not is_classifier:
            return OutputSpec("regression", "value")
        is_normalized = objective.name != "MultiClassOneVsAll"
        return OutputSpec("classification", "probability", classes or (0, 1), None, is_normalized)

    def get_objective(self) -> Objective:
        metadata = self.estimator.get_metadata()
        # The result of `sum_models` has no training parameters, only the members' common loss.
        loss = self._training_parameters.get("loss_function")
        loss = loss or json.loads(metadata.get("loss_function", "{}"))
        name, settings = loss.get("type", ""), loss.get("params", {})
        kind = _OBJECTIVE_KINDS.get(name, "unknown")
        if name.startswith(_RANKING_LOSSES) or isinstance(self.estimator, CatBoostRanker):
            kind = "ranking"
        elif kind in ("poisson", "tweedie") and not isinstance(self.estimator, CatBoostRegressor):
            kind = "unknown"  # the base class predicts the logarithm of the mean
        return make_objective(
            kind,
            name or None,
            float(settings.get("variance_power", 1.5)),
            map(float, settings.get("alpha", "0.5").split(",")),
        )

    def predict_scores(self, inputs: Any, output_spec: OutputSpec) -> Any:
        if output_spec.unit == "probability":
            return self._predict(inputs, "Probability")
        return self.estimator.predict(self._prepare_inputs(inputs), thread_count=1)

    def predict_classes(self, inputs: Any) -> np.ndarray:
        return self._predict(inputs, "Class").ravel()

    def predict_labels(self, inputs: Any) -> Bools:
        return self._predict(inputs, "Class") == 1

    def predict_margin(self, inputs: Any) -> Any:
        return self._predict(inputs, "RawFormulaVal")

    def read_ensemble(self) -> TreeEnsemble:
        return catboost.convert_trees(self.estimator)

    def get_native_shap(self) -> NativeShap | None:
        category_indices = self.estimator.get_cat_feature_indices()
        has_embeddings = bool(self.estimator.get_embedding_feature_indices())
        if (
            not category_indices
            or category_indices != self._get_string_feature_indices()
            or has_embeddings
        ):
            return None

        def compute_shap(importance_type: str, inputs: Any) -> Floats:
            pool = Pool(inputs, cat_features=category_indices, thread_count=1)
            return self.estimator.get_feature_importance(pool, type=importance_type, thread_count=1)

        settings = self._training_parameters.get("cat_feature_params", {})
        has_combinations = settings.get("max_ctr_complexity") not in (0, 1)
        return NativeShap(
            library="catboost",
            compute_values=partial(compute_shap, "ShapValues"),
            compute_interactions=partial(compute_shap, "ShapInteractionValues"),
            caveat=_FEATURE_COMBINATION_CAVEAT if has_combinations else None,
        )

    def get_native_importances(self) -> Floats:
        # A ranker's default type needs the training pool.
        importances = self.estimator.get_feature_importance(type="PredictionValuesChange")
        return np.asarray(importances, dtype=float)

    @cached_property
    def _training_parameters(self) -> dict[str, Any]:
        return json.loads(self.estimator.get_metadata().get("params") or "{}")

    @property
    def _threshold(self) -> float:
        return float(self.estimator.get_metadata().get("binclass_probability_threshold", "0.5"))

    def _get_string_feature_indices(self) -> list[int]:
        return self.estimator.get_cat_feature_indices() + self.estimator.get_text_feature_indices()

    def _predict(self, inputs: Any, prediction_type: str) -> np.ndarray:
        """Call the base class, since CatBoostRanker.predict has no `prediction_type`."""
        inputs = self._prepare_inputs(inputs)
        return np.asarray(CatBoost.predict(self.estimator, inputs, prediction_type, thread_count=1))

    def _prepare_inputs(self, inputs: Any) -> Any:
        embedding_indices = self.estimator.get_embedding_feature_indices()
        if not embedding_indices:
            return inputs if self._get_string_feature_indices() else to_array_if_numeric(inputs)
        frame = pd.DataFrame(inputs, copy=True)
        parse = cache(_parse_embedding)
        for index in embedding_indices:
            name, values = frame.columns[index], frame.iloc[:, index]
            vectors = [value if np.ndim(value) else parse(name, value) for value in values]
            frame[name] = pd.Series(vectors, frame.index, dtype=object)
        return frame


def _parse_embedding(column_name: Hashable, text: Any) -> Floats:
    """Parse a vector as pandas writes a list or an array: `[0.1, 0.2]` or `[0.1 0.2]`."""
    try:
        return np.array(text.strip().strip("[]()").replace(",", " ").split(), dtype=float)
    except (AttributeError, ValueError) as error:
        raise InputError(
            f"Column {column_name!r} is an embedding feature of the CatBoost model, so each value "
            f"must be a vector such as [0.1, 0.2]; got {str(text)[:40]!r}."
        ) from error
