"""The adapter for LightGBM estimators and boosters."""

import re
from collections.abc import Hashable
from functools import cached_property, partial
from typing import Any

import lightgbm
import numpy as np

from xplain_cli.data.columns import ColumnKind, FeatureSpec, Floats, Label, to_json_scalar
from xplain_cli.exceptions import InputError
from xplain_cli.models.adapters.base import (
    Adapter,
    Link,
    OutputSpec,
    apply_scaled_logistic,
    to_array_if_numeric,
)
from xplain_cli.models.adapters.objectives import Objective, ObjectiveKind, make_objective
from xplain_cli.trees.converters import lightgbm as read_lightgbm
from xplain_cli.trees.forest import TreeEnsemble, UnsupportedTreeError

# A saved model holds the canonical name, whichever alias trained it.
_OBJECTIVE_KINDS: dict[str, ObjectiveKind] = {
    "regression": "squared_error",
    "regression_l1": "absolute_error",
    "huber": "huber",
    "fair": "huber",
    "mape": "absolute_percentage_error",
    "poisson": "poisson",
    "gamma": "gamma",
    "tweedie": "tweedie",
    "quantile": "quantile",
    "cross_entropy": "cross_entropy",
    "lambdarank": "ranking",
    "rank_xendcg": "ranking",
    "binary": "binary",
    "multiclass": "multi_class",
    "multiclassova": "multi_class",
}


def create_lightgbm_adapter(estimator: Any) -> Adapter:
    """Return the adapter for a fitted LightGBM estimator or a `Booster`."""
    return _LightGBMAdapter(estimator)


class _LightGBMAdapter(Adapter):
    decides_by_largest_score = True

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self.is_booster = isinstance(estimator, lightgbm.Booster)
        if not self.is_booster and not estimator.__sklearn_is_fitted__():
            raise InputError("The LightGBM model is not fitted. Call fit() first.")
        self.booster = estimator if self.is_booster else estimator.booster_
        # An estimator passes its parameters on to `predict`. Only these change the result.
        parameters = {} if self.is_booster else estimator.get_params()
        self._prediction_parameters = {
            name: value for name, value in parameters.items() if name.startswith("pred_early_stop")
        }

    def get_feature_names(self) -> tuple[Hashable, ...] | None:
        names = self.booster.feature_name()
        has_default_names = all(name == f"Column_{j}" for j, name in enumerate(names))
        return None if has_default_names else tuple(names)

    def get_feature_count(self) -> int:
        return self.booster.num_feature()

    def get_feature_spec(self, column_index: int) -> FeatureSpec:
        return self._feature_specs[column_index]

    def infer_output_spec(self, inputs: Any) -> OutputSpec:
        if not self._is_classifier:
            return OutputSpec("regression", "value")
        classes: tuple[Label, ...]
        if self.is_booster:
            classes = tuple(range(max(self.booster.num_model_per_iteration(), 2)))
        else:
            classes = tuple(map(to_json_scalar, self.estimator.classes_))
        # With a custom objective function, LightGBM returns no probabilities.
        is_custom = callable(getattr(self.estimator, "objective", None))
        return OutputSpec(
            "classification",
            "decision_score" if is_custom else "probability",
            classes,
            is_normalized=self._objective != "multiclassova",
        )

    def get_objective(self) -> Objective:
        kind = _OBJECTIVE_KINDS.get(self._objective, "unknown")
        if not self._is_classifier and kind in ("binary", "multi_class"):
            kind = "cross_entropy" if kind == "binary" else "unknown"
        power, level = self._get_setting("tweedie_variance_power"), self._get_setting("alpha")
        # A file whose parameter section was removed has LightGBM's defaults.
        return make_objective(kind, self._objective, float(power or 1.5), [float(level or 0.9)])

    def predict_scores(self, inputs: Any, output_spec: OutputSpec) -> Any:
        return self._predict(inputs)

    def predict_margin(self, inputs: Any) -> Any | None:
        return self._predict(inputs, raw_score=True) / self._averaged_iteration_count

    def get_custom_link(self) -> tuple[str, Link] | None:
        name, *settings = self._get_setting("objective").split(" ")
        if name == "cross_entropy_lambda":
            return "margin", _apply_softplus
        if "sqrt" in settings:
            return "square_root", _apply_signed_square
        scale = float(dict(item.partition(":")[::2] for item in settings).get("sigmoid", 1))
        return None if scale == 1 else ("margin", partial(apply_scaled_logistic, scale))

    def read_ensemble(self) -> TreeEnsemble:
        if self._prediction_parameters.get("pred_early_stop"):
            raise UnsupportedTreeError(
                "pred_early_stop makes the number of trees depend on the row"
            )
        return read_lightgbm.convert_trees(
            self.booster.model_to_string(), self.booster.pandas_categorical or []
        )

    def get_native_importances(self) -> Floats:
        kind = "split" if self.is_booster else self.estimator.importance_type
        return self.booster.feature_importance(kind).astype(float)

    def _predict(self, inputs: Any, raw_score: bool = False) -> Any:
        return self.booster.predict(
            to_array_if_numeric(inputs),
            raw_score=raw_score,
            num_threads=1,
            **self._prediction_parameters,
        )

    @property
    def _is_classifier(self) -> bool:
        if self.is_booster:
            return self._objective.startswith(("binary", "multiclass"))
        return isinstance(self.estimator, lightgbm.LGBMClassifier)

    @cached_property
    def _objective(self) -> str:
        return self._get_setting("objective").partition(" ")[0]

    @cached_property
    def _averaged_iteration_count(self) -> int:
        """LightGBM's raw score of a random forest is the sum of its trees, not their mean."""
        if "\naverage_output\n" not in self._header:
            return 1
        best_iteration = self.booster.best_iteration
        return best_iteration if best_iteration > 0 else self.booster.current_iteration()

    @cached_property
    def _header(self) -> str:
        return self.booster.model_to_string(num_iteration=1)

    def _get_setting(self, name: str) -> str:
        match = re.search(rf"^(?:{name}=(.*)|\[{name}: (.*)\])$", self._header, re.MULTILINE)
        return (match[1] or match[2] or "") if match else ""

    @cached_property
    def _feature_specs(self) -> list[FeatureSpec]:
        """LightGBM stores the categories of each pandas categorical, but not its column index."""
        ranges = self._get_setting("feature_infos").split()
        specs = [_parse_feature_info(text) for text in ranges]
        category_lists = self.booster.pandas_categorical or []
        declared = {int(j) for j in re.findall(r"\d+", self._get_setting("categorical_feature"))}
        compatibility = [
            [_can_hold_category_codes(text, len(categories)) for text in ranges]
            for categories in category_lists
        ]
        column_indices = sorted(declared)
        if len(column_indices) == len(category_lists) and all(
            is_compatible[j] for is_compatible, j in zip(compatibility, column_indices, strict=True)
        ):
            candidates = [[j] for j in column_indices]
        else:
            candidates = _find_candidate_columns(compatibility)
        for categories, column_indices in zip(category_lists, candidates, strict=True):
            for j in column_indices:
                known_categories = specs[j].categories if specs[j].dtype else ()
                kind: ColumnKind | None = "category" if len(column_indices) == 1 else None
                specs[j] = FeatureSpec(
                    kind, tuple(dict.fromkeys((*known_categories, *categories))), "category"
                )
        return specs


def _apply_softplus(margins: Floats) -> Floats:
    return np.logaddexp(0, margins)


def _apply_signed_square(margins: Floats) -> Floats:
    return margins * np.abs(margins)


def _parse_feature_info(text: str) -> FeatureSpec:
    """Parse a column's entry in `feature_infos`: `[low:high]`, colon-separated codes, or `none`."""
    if text == "none" or text.startswith("["):
        return FeatureSpec("number")
    return FeatureSpec("category", tuple(sorted(c for c in map(int, text.split(":")) if c >= 0)))


def _can_hold_category_codes(text: str, category_count: int) -> bool:
    if text == "none":
        return True
    codes = np.array(text.strip("[]").split(":"), dtype=float)
    return bool(np.all((codes == codes.round()) & (codes >= -1) & (codes < category_count)))


def _find_candidate_columns(compatibility: list[list[bool]]) -> list[list[int]]:
    """Return each category list's possible columns, given that the lists are in column order.

    `compatibility` is category lists × columns.
    """

    def find_earliest(rows: list[list[bool]]) -> list[int]:
        column_indices = [-1]
        for row in rows:
            column_indices.append(row.index(True, column_indices[-1] + 1))
        return column_indices[1:]

    latest = [
        len(compatibility[0]) - 1 - j
        for j in find_earliest([row[::-1] for row in compatibility[::-1]])
    ][::-1]
    spans = zip(compatibility, find_earliest(compatibility), latest, strict=True)
    return [[j for j in range(first, last + 1) if row[j]] for row, first, last in spans]
