"""The adapters for XGBoost estimators and boosters."""

import copy
import json
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import xgboost
from scipy import sparse
from scipy.special import expit, softmax

from xplain_cli.data.columns import FeatureSpec, Floats
from xplain_cli.exceptions import InputError
from xplain_cli.models.adapters.base import (
    Adapter,
    LinearWeights,
    Link,
    OutputSpec,
    make_multi_label_spec,
    to_array_if_numeric,
)
from xplain_cli.models.adapters.objectives import Objective, ObjectiveKind, make_objective
from xplain_cli.trees.converters import xgboost as read_xgboost
from xplain_cli.trees.forest import TreeEnsemble

_NON_PROBABILISTIC_OBJECTIVES = ("binary:logitraw", "binary:hinge")
# Keyed by an objective's name, or by the family before its colon.
_OBJECTIVE_KINDS: dict[str, ObjectiveKind] = {
    "reg:squarederror": "squared_error",
    "reg:absoluteerror": "absolute_error",
    "reg:pseudohubererror": "huber",
    "reg:squaredlogerror": "squared_log_error",
    "reg:squaredlog1perror": "squared_log_error",
    "count:poisson": "poisson",
    "reg:gamma": "gamma",
    "reg:tweedie": "tweedie",
    "reg:quantileerror": "quantile",
    "reg:expectileerror": "expectile",
    "reg:normal": "mean_variance",
    "reg:logistic": "cross_entropy",
    "survival:cox": "cox",
    "survival:aft": "aft",
    "rank": "ranking",
    "binary": "binary",
    "multi": "multi_class",
}


def create_xgboost_adapter(estimator: Any) -> Adapter:
    """Return the adapter for a fitted XGBoost estimator or a `Booster`."""
    return (_BoosterAdapter if isinstance(estimator, xgboost.Booster) else _EstimatorAdapter)(
        estimator
    )


def _parse_float32s(text: str) -> list[float]:
    """Parse a number or a bracketed list, as the shortest decimals: 1.29999995 was typed as 1.3."""
    return [float(str(np.float32(item))) for item in text.strip("[]() ").split(",") if item]


class _BoosterAdapter(Adapter):
    missing = np.nan
    round_count = 0
    """The number of boosting rounds that `predict` uses; 0 means all."""

    @property
    def booster(self) -> Any:
        return self.estimator

    @property
    def decides_by_largest_score(self) -> bool:  # type: ignore[override]
        return self._objective not in _NON_PROBABILISTIC_OBJECTIVES

    def get_feature_names(self) -> tuple[Hashable, ...] | None:
        names = self.booster.feature_names
        return tuple(names) if names else None

    def get_feature_count(self) -> int:
        return self.booster.num_features()

    def get_feature_spec(self, column_index: int) -> FeatureSpec:
        types = self.booster.feature_types
        if not types or types[column_index] != "c":
            return FeatureSpec("number")
        if column_index in self._categories:
            return FeatureSpec("category", tuple(self._categories[column_index]), "category")
        if names := self.get_feature_names():
            raise InputError(
                f"The model does not store the levels of its category {names[column_index]!r}, so "
                "their codes cannot be rebuilt from a file. Train it with xgboost 3.1 or later, "
                "or save it in a Pipeline after a step that restores the training categories."
            )
        return FeatureSpec("number")

    def infer_output_spec(self, inputs: Any) -> OutputSpec:
        if not self._is_classifier:
            return OutputSpec("regression", "value")
        unit = "probability" if self._has_probabilities(inputs) else "decision_score"
        if self._get_count("num_target") > 1:
            return make_multi_label_spec(unit, self._get_label_threshold(unit))
        return OutputSpec(
            "classification", unit, tuple(range(max(self._get_count("num_class"), 2)))
        )

    def get_objective(self) -> Objective:
        name, settings = self._objective, self._config["objective"]
        if callable(getattr(self.estimator, "objective", None)):
            return Objective()
        kind = _OBJECTIVE_KINDS.get(name) or _OBJECTIVE_KINDS.get(name.split(":")[0], "unknown")
        if self._is_classifier and self._get_count("num_target") > 1:
            kind = "multi_label"
        elif not self._is_classifier and kind in ("binary", "multi_class"):
            kind = "cross_entropy" if name == "binary:logistic" else "unknown"
        power = settings.get("tweedie_regression_param", {}).get("tweedie_variance_power", "")
        levels = settings.get(f"{kind}_loss_param", {}).get(f"{kind}_alpha", "")
        parsed_power = _parse_float32s(power)[0] if power else None
        return make_objective(kind, name, parsed_power, _parse_float32s(levels))

    def predict_scores(self, inputs: Any, output_spec: OutputSpec) -> Any:
        if output_spec.unit == "decision_score":
            return self._predict(inputs, "margin")
        if output_spec.unit == "probability" and self._objective == "multi:softmax":
            return softmax(self._predict(inputs, "margin"), axis=1)
        if output_spec.unit == "probability" and self._objective == "binary:logitraw":
            return expit(self._predict(inputs, "margin"))
        return self._predict(inputs, "value")

    def predict_classes(self, inputs: Any) -> np.ndarray:
        return (self._predict(inputs, "margin") > 0).astype(int)

    def predict_margin(self, inputs: Any) -> Any | None:
        return self._predict(inputs, "margin") if self._has_additive_margin else None

    def compute_default_offset(self, inputs: Any) -> Any:
        margins = self._predict(inputs, "margin")
        tree_sums = self._predict(inputs, "margin", base_margin=np.zeros_like(margins))
        return np.mean(margins.astype(float) - tree_sums, axis=0)

    def get_custom_link(self) -> tuple[str, Link] | None:
        is_log1p = self._objective == "reg:squaredlog1perror"
        return ("log_of_value_plus_1", np.expm1) if is_log1p else None

    def get_linear_weights(self) -> LinearWeights | None:
        return self._linear_weights if self._is_linear and self._has_additive_margin else None

    def read_ensemble(self) -> TreeEnsemble | None:
        if self._is_linear or not self._has_additive_margin:
            return None
        booster = self.booster[: self.round_count] if self.round_count else self.booster
        return read_xgboost.convert_trees(booster, self.missing, self._categories)

    def read_first_rounds(self, round_count: int) -> TreeEnsemble | None:
        if self._is_linear or not np.isnan(self.missing):
            return None
        booster = self.booster[: min(round_count, self.booster.num_boosted_rounds())]
        return read_xgboost.convert_trees(booster, self.missing, self._categories)

    def copy_with_zero_as_missing(self) -> Adapter:
        adapter = copy.copy(self)
        adapter.missing = 0.0
        return adapter

    def get_native_importances(self) -> Floats:
        kind = getattr(self.estimator, "importance_type", None) or "gain"
        scores = self.booster.get_score(importance_type="weight" if self._is_linear else kind)
        names = self.booster.feature_names or [f"f{j}" for j in range(self.get_feature_count())]
        return np.array([np.abs(scores.get(name, 0.0)).sum() for name in names])

    def _predict(self, inputs: Any, prediction_type: str, base_margin: Any = None) -> Any:
        inputs = inputs.tocsr() if sparse.issparse(inputs) else to_array_if_numeric(inputs)
        if self._is_linear:
            matrix = xgboost.DMatrix(
                inputs, missing=self.missing, base_margin=base_margin, nthread=1
            )
            return self.booster.predict(
                matrix, output_margin=prediction_type == "margin", validate_features=False
            )
        return self.booster.inplace_predict(
            inputs,
            iteration_range=(0, self.round_count),
            predict_type=prediction_type,
            missing=self.missing,
            validate_features=False,
            base_margin=base_margin,
        )

    def _has_probabilities(self, inputs: Any) -> bool:
        return self._objective not in _NON_PROBABILISTIC_OBJECTIVES

    def _get_label_threshold(self, unit: str) -> float:
        return 0.5 if unit == "probability" else 0.0

    def _get_count(self, name: str) -> int:
        return int(self._config["learner_model_param"][name])

    @property
    def _is_classifier(self) -> bool:
        return self._objective.startswith(("binary:", "multi:"))

    @property
    def _is_linear(self) -> bool:
        return self._config["gradient_booster"]["name"] == "gblinear"

    @property
    def _linear_weights(self) -> LinearWeights:
        """The stored weights are features × outputs, followed by a bias without the base score."""
        learner = json.loads(self.booster.save_raw("json"))["learner"]
        weights = np.array(learner["gradient_booster"]["model"]["weights"], np.float32)
        feature_count = self.get_feature_count()
        intercept = np.ravel(self._predict(np.full((1, feature_count), np.nan), "margin"))
        coefficients = weights.reshape(feature_count + 1, -1)[:-1]
        return LinearWeights(coefficients.astype(float), intercept.astype(float), self.missing)

    @cached_property
    def _has_additive_margin(self) -> bool:
        """False where `predict` keeps several quantiles or expectiles in ascending order.

        Sorting changes only the rows on which margins cross, which a sample of rows can miss. So
        the test is a row whose `base_margin` makes them cross.
        """
        level_count = len(self.get_objective().levels)
        if level_count < 2:
            return True
        descending = np.linspace(1e30, -1e30, level_count, dtype=np.float32)[None]
        row = np.full((1, self.get_feature_count()), np.nan)
        return np.array_equal(
            *(self._predict(row, kind, descending) for kind in ("value", "margin"))
        )

    @cached_property
    def _config(self) -> dict[str, Any]:
        return json.loads(self.booster.save_config())["learner"]

    @property
    def _objective(self) -> str:
        return self._config["objective"]["name"]

    @cached_property
    def _categories(self) -> dict[int, list[Any]]:
        if "c" not in (self.booster.feature_types or ()):
            return {}
        if not hasattr(self.booster, "get_categories"):
            return {}
        stored = self.booster.get_categories(export_to_arrow=True)
        entries = () if stored.empty() else stored.to_arrow()
        return {
            j: categories.to_pylist()
            for j, (_, categories) in enumerate(entries)
            if categories is not None
        }


class _EstimatorAdapter(_BoosterAdapter):
    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        if not estimator.__sklearn_is_fitted__():
            raise InputError("The XGBoost model is not fitted. Call fit() first.")
        self.missing = np.nan if estimator.missing is None else estimator.missing
        self.round_count = int(self.booster.attr("best_iteration") or -1) + 1

    @property
    def booster(self) -> Any:
        return self.estimator.get_booster()

    def predict_classes(self, inputs: Any) -> np.ndarray:
        return self.estimator.predict(inputs, validate_features=False)

    def copy_with_zero_as_missing(self) -> Adapter:
        estimator = copy.copy(self.estimator)
        estimator.missing = 0.0
        return _EstimatorAdapter(estimator)

    def _has_probabilities(self, inputs: Any) -> bool:
        if self._objective != "binary:logitraw":
            return super()._has_probabilities(inputs)
        # Before XGBoost 3.5, `predict_proba` returns these margins without the sigmoid.
        probabilities = self.estimator.predict_proba(inputs, validate_features=False)
        margins = self._predict(inputs, "margin").reshape(len(probabilities), -1)
        return np.allclose(probabilities[:, -1], expit(margins[:, -1]))

    def _get_label_threshold(self, unit: str) -> float:
        if self._objective != "binary:logitraw":
            return super()._get_label_threshold(unit)
        # `predict` compares this objective's margin, not its probability, with 0.5.
        return float(expit(0.5)) if unit == "probability" else 0.5

    @property
    def _is_classifier(self) -> bool:
        return isinstance(self.estimator, xgboost.XGBClassifier)
