"""The adapters for scikit-learn estimators."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import ClusterMixin, OutlierMixin
from sklearn.utils.validation import check_is_fitted

from xplain_cli.data.columns import FeatureSpec, Floats
from xplain_cli.exceptions import InputError
from xplain_cli.models.adapters import multi_label, sklearn_layers, sklearn_objectives
from xplain_cli.models.adapters.base import Adapter, AffineLayer, LinearWeights, Link, OutputSpec
from xplain_cli.models.adapters.objectives import Objective
from xplain_cli.trees.converters import sklearn
from xplain_cli.trees.forest import TreeEnsemble

# GradientBoostingClassifier is not among them: it gives a tie to the second class.
_ARGMAX_CLASSIFIERS = {"MLPClassifier", "LogisticRegression", "HistGradientBoostingClassifier"}
_ARGMAX_CLASSIFIERS |= {"CalibratedClassifierCV"}
_COMBINING_ESTIMATORS = {"VotingClassifier", "VotingRegressor", "OneVsRestClassifier"}
_COMBINING_ESTIMATORS |= {"StackingClassifier", "StackingRegressor"}
_COMBINING_ESTIMATORS |= {"MultiOutputClassifier", "MultiOutputRegressor"}


def create_sklearn_adapter(estimator: Any) -> Adapter:
    """Return the adapter for a fitted scikit-learn estimator or outlier detector."""
    try:
        check_is_fitted(estimator)
    except ValueError as error:
        raise InputError(
            f"The {type(estimator).__name__} is not fitted. Call fit() first."
        ) from error
    return (_OutlierDetectorAdapter if isinstance(estimator, OutlierMixin) else _EstimatorAdapter)(
        estimator
    )


def make_category_spec(categories: Sequence[Any]) -> FeatureSpec:
    """Build a spec from an encoder's fitted `categories`, which may include a missing value."""
    present = tuple(
        category for category in categories if category is not None and category == category
    )
    missing = None if any(category is None for category in categories) else np.nan
    # An encoder fitted on numbers or booleans of dtype object rejects any other dtype.
    is_object_array = getattr(categories, "dtype", None) == np.dtype(object)
    dtype = "object" if is_object_array and not any(isinstance(v, str) for v in present) else None
    return FeatureSpec("category", present, dtype, missing, len(present) < len(categories))


class _EstimatorAdapter(Adapter):
    @property
    def decides_by_largest_score(self) -> bool:  # type: ignore[override]
        model, kind = self.estimator, type(self.estimator).__name__
        if kind == "StackingClassifier":
            return type(model.final_estimator_).__name__ in _ARGMAX_CLASSIFIERS
        if kind == "VotingClassifier":
            return bool(model.voting == "soft")
        return kind in sklearn.AVERAGED_ESTIMATORS or kind in _ARGMAX_CLASSIFIERS

    @property
    def has_slow_traversal(self) -> bool:  # type: ignore[override]
        return type(self.estimator).__name__.startswith("HistGradientBoosting")

    def get_feature_spec(self, column_index: int) -> FeatureSpec:
        if self.get_members() or type(self.estimator).__name__.startswith("Dummy"):
            return FeatureSpec()
        categories = sklearn.get_fitted_categories(self.estimator).get(column_index)
        return FeatureSpec("number") if categories is None else make_category_spec(categories)

    def get_members(self) -> Sequence[Any]:
        model = self.estimator
        if sklearn.has_trees(model) or hasattr(model, "estimators_features_"):
            return ()
        if hasattr(model, "calibrated_classifiers_"):
            return [fold.estimator for fold in model.calibrated_classifiers_]
        if hasattr(model, "regressor_"):
            return [model.regressor_]
        inner = [*getattr(model, "estimators_", ())] or [getattr(model, "estimator_", None)]
        return [member for member in inner if hasattr(member, "predict")]

    def copy_with_members(self, members: Sequence[Any]) -> Any | None:
        model, kind = copy.copy(self.estimator), type(self.estimator).__name__
        if kind == "CalibratedClassifierCV":
            model.calibrated_classifiers_ = list(map(copy.copy, model.calibrated_classifiers_))
            for fold, member in zip(model.calibrated_classifiers_, members, strict=True):
                fold.estimator = member
        elif kind == "TransformedTargetRegressor":
            (model.regressor_,) = members
        elif kind in _COMBINING_ESTIMATORS and not getattr(model, "passthrough", False):
            model.estimators_ = list(members)
        else:
            return None
        return model

    def get_objective(self) -> Objective:
        return sklearn_objectives.get_objective(self.estimator)

    def predict_margin(self, inputs: Any) -> Any | None:
        model = self.estimator
        kind = type(model).__name__
        if kind == "AdaBoostClassifier" and sklearn.is_tree_meta_estimator(model):
            return model.decision_function(inputs) / (model.n_classes_ - 1)
        if kind in sklearn.AVERAGED_ESTIMATORS and multi_label.get_label_classes(model):
            return multi_label.predict_label_probabilities(model, inputs)
        if kind == "MultiOutputClassifier":
            if not self.get_linear_weights():
                return None
            return np.column_stack(
                [member.decision_function(inputs) for member in self.get_members()]
            )
        if kind in sklearn.AVERAGED_ESTIMATORS or sklearn.is_tree_meta_estimator(model):
            return getattr(model, "predict_proba", model.predict)(inputs)
        if kind == "HistGradientBoostingRegressor":
            return model._raw_predict(inputs)
        if hasattr(model, "_linear_predictor"):
            return model._linear_predictor(inputs)
        if sklearn.has_trees(model) or self.get_linear_weights():
            return getattr(model, "decision_function", model.predict)(inputs)
        return None

    def read_ensemble(self) -> TreeEnsemble | None:
        model = self.estimator
        is_convertible = sklearn.has_trees(model) or sklearn.is_tree_meta_estimator(model)
        return sklearn.convert_trees(model) if is_convertible else None

    def get_linear_weights(self) -> LinearWeights | None:
        return sklearn_layers.get_linear_weights(self.estimator)

    def get_affine_layer(self, output_spec: OutputSpec) -> AffineLayer | None:
        return sklearn_layers.build_affine_layer(self.estimator, output_spec.unit)

    def get_member_weights(self) -> LinearWeights | None:
        model, member_count = self.estimator, len(self.get_members())
        kind = type(model).__name__
        if kind == "StackingRegressor":
            return sklearn_layers.get_linear_weights(model.final_estimator_)
        if kind == "MultiOutputRegressor":
            return LinearWeights(np.eye(member_count), np.zeros(member_count))
        if kind == "MultiOutputClassifier":
            return LinearWeights(np.kron(np.eye(member_count), [[0], [1]]), np.zeros(member_count))
        if kind == "VotingRegressor" or getattr(model, "voting", None) == "soft":
            votes = (
                np.ones(member_count)
                if model.weights is None
                else np.array(model._weights_not_none)
            )
            output_count = len(getattr(model, "classes_", [None]))
            weights = np.kron(votes[:, None] / votes.sum(), np.eye(output_count))
            return LinearWeights(weights, np.zeros(output_count))
        return None

    def get_native_importances(self) -> Floats | None:
        gains = sklearn.compute_split_gains(self.estimator)
        return super().get_native_importances() if gains is None else gains

    def _has_continuous_output(self, labels: np.ndarray) -> bool:
        return not isinstance(self.estimator, ClusterMixin)


class _OutlierDetectorAdapter(_EstimatorAdapter):
    def infer_output_spec(self, inputs: Any) -> OutputSpec:
        return OutputSpec("anomaly", "anomaly_score", (1, -1))

    def predict_scores(self, inputs: Any, output_spec: OutputSpec) -> Any:
        return -self.estimator.score_samples(inputs)

    def predict_margin(self, inputs: Any) -> Any | None:
        if not sklearn.has_trees(self.estimator):
            return None
        return -self._compute_average_path_length() * np.log2(-self.estimator.score_samples(inputs))

    def get_custom_link(self) -> tuple[str, Link]:
        average_path_length = self._compute_average_path_length()

        def compute_anomaly_score(path_length: Floats) -> Floats:
            return 2.0 ** (-path_length / average_path_length)

        return "path_length", compute_anomaly_score

    def get_linear_weights(self) -> None:
        return None

    def _compute_average_path_length(self) -> float:
        return float(
            sklearn.compute_average_path_length(np.array([self.estimator.max_samples_]))[0]
        )
