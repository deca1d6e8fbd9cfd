"""The generic adapter for any object with `predict`, which the library adapters extend."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from xplain_cli.data.columns import Bools, FeatureSpec, Floats, Label, to_json_scalar
from xplain_cli.data.matrices import to_dense
from xplain_cli.models.adapters import multi_label
from xplain_cli.models.adapters.objectives import Objective
from xplain_cli.models.fitted_terms import Coefficient, FittedOffset, TermTables
from xplain_cli.trees.forest import TreeEnsemble

Task = Literal["regression", "classification", "anomaly"]
Link = Callable[[Floats], Floats]


@dataclass(frozen=True)
class OutputSpec:
    """The task, unit and classes of an estimator's outputs."""

    task: Task
    unit: str
    classes: tuple[Label, ...] = ()
    """The possible decisions. An anomaly detector's second class means anomalous."""
    label_threshold: float | None = None
    """Only for a multi-label classifier, which has the task `regression` and one output for each
    label: the model assigns the labels whose output exceeds this."""
    is_normalized: bool = True
    """False where class probabilities are one-vs-rest estimates that need not sum to 1."""
    output_names: tuple[Label, ...] = ()
    """The names of a regressor's several outputs, which are otherwise numbered."""

    @property
    def is_multi_label(self) -> bool:
        return self.label_threshold is not None

    @property
    def has_decisions(self) -> bool:
        """Whether rows get classes or labels. A multi-label model's `task` is `regression`."""
        return self.task != "regression" or self.is_multi_label


@dataclass(frozen=True)
class LinearWeights:
    """A linear estimator's margins are `inputs @ coefficients + intercept`."""

    coefficients: Floats
    intercept: Floats
    missing_value: float | None = None
    """If set, inputs that equal it or are NaN count as 0."""


@dataclass(frozen=True)
class NativeShap:
    """A library's own implementation of path-dependent SHAP values."""

    library: str
    compute_values: Callable[[Any], Floats]
    """Maps inputs to rows (× margins) × inputs, with the base value in the last column."""
    compute_interactions: Callable[[Any], Floats]
    """Like `compute_values`, with a second axis of inputs."""
    caveat: str | None
    """A warning, if the values may not be Shapley values."""


class AffineLayer(NamedTuple):
    """An estimator, such as an MLP or an SVM, that starts with an affine map of its inputs.

    Its scores are `link(reduce(compute_preactivations(inputs)))`.
    """

    weights: Floats
    """Inputs × units."""
    offset: Floats
    link: Link = np.asarray
    reduce: Link = np.asarray
    """Maps rows × units to a few columns. It preserves the dtype and may overwrite its input."""
    squared_norm_weights: Floats | None = None
    """Each unit's weight on a row's squared Euclidean norm."""
    rbf_coefficients: Floats | None = None
    """Units × 1, if `reduce` is `exp(preactivations) @ rbf_coefficients`."""

    def compute_preactivations(self, inputs: Any) -> Floats:
        """Map dense or sparse rows × inputs to rows × units."""
        preactivations = inputs @ self.weights
        preactivations += self.offset
        if self.squared_norm_weights is not None:
            squared = inputs.power(2) if sparse.issparse(inputs) else inputs**2
            preactivations += np.outer(squared.sum(axis=1), self.squared_norm_weights)
        return preactivations


class DeclaredTransformer:
    """A pipeline step that declares what it takes, and which inputs each output depends on."""

    feature_names_in_: Sequence[str]
    feature_specs: Sequence[FeatureSpec]
    source_indices: Sequence[frozenset[int]]


class Adapter:
    """Calls one estimator on `inputs`: a frame, or the output of the preceding pipeline steps."""

    decides_by_largest_score = False
    """True if `predict` is known to be the argmax of the scores, so that it need not be called."""
    has_tree_covers = True
    """False if `read_ensemble` gives placeholders for the training weight of each node."""
    has_slow_traversal = False
    """True if converting the trees to mask tables predicts a large batch faster than `predict`."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def get_feature_names(self) -> tuple[Hashable, ...] | None:
        """Return the input names recorded during training, if any."""
        names = getattr(self.estimator, "feature_names_in_", None)
        return None if names is None else tuple(to_json_scalar(name) for name in names)

    def get_feature_count(self) -> int | None:
        """Return the number of inputs, if the estimator records it."""
        names = self.get_feature_names()
        # An unpickled subclass of a CatBoost model reports 0.
        return len(names) if names else getattr(self.estimator, "n_features_in_", None) or None

    def get_feature_spec(self, column_index: int) -> FeatureSpec:
        """Return the type and categories that the estimator expects of one input."""
        return FeatureSpec()

    def get_leading_steps(self) -> Sequence[Any]:
        """Return transformers that the estimator contains. The adapter takes their output."""
        return ()

    def get_settings(self) -> dict[str, Label]:
        """Return the settings of an estimator that has no `get_params`."""
        return {}

    def get_fitted_offsets(self) -> Sequence[FittedOffset]:
        """Return the exposure and the offset, if the estimator records being fitted with them."""
        return ()

    def get_target_expression(self) -> str | None:
        """Return the left-hand side of a regressor's formula, such as `np.log(price)`."""
        return None

    def get_members(self) -> Sequence[Any]:
        """Return the nested estimators that receive the same inputs."""
        return ()

    def copy_with_members(self, members: Sequence[Any]) -> Any | None:
        """Return a copy of the estimator with `members` in place of `get_members()`.

        Return None unless it uses its inputs only by passing them to each member.
        """
        return None

    def infer_output_spec(self, inputs: Any) -> OutputSpec:
        """Infer the task, unit and classes, predicting `inputs` where they are not declared."""
        classes = getattr(self.estimator, "classes_", None)
        # A subclass of CatBoostRegressor has an empty `classes_`.
        if classes is None or not len(classes):
            classes = self._infer_classes(inputs)
        if classes is None:
            return OutputSpec("regression", "value")
        if np.ndim(classes[0]) or np.ndim(self.predict_classes(inputs)) > 1:
            return self._infer_multi_label_spec(inputs)
        unit = "probability" if hasattr(self.estimator, "predict_proba") else "decision_score"
        if unit == "decision_score" and not self._has_score_per_class(len(classes)):
            unit = "indicator"
        return OutputSpec("classification", unit, tuple(to_json_scalar(label) for label in classes))

    def check_target(self, target: Floats) -> None:
        """Raise InputError if `target` (rows × columns) casts doubt on what the outputs mean."""

    def get_objective(self) -> Objective:
        """Return the training loss. For a classifier it may be `unknown`; see `OutputSpec`."""
        return Objective()

    def predict_scores(self, inputs: Any, output_spec: OutputSpec) -> Any:
        """Return rows × outputs, or one column for a single output or the second of two classes."""
        if output_spec.unit == "value":
            return self.estimator.predict(inputs)
        if output_spec.unit == "decision_score":
            return self.estimator.decision_function(inputs)
        if output_spec.is_multi_label:
            if output_spec.unit == "probability":
                return multi_label.predict_label_probabilities(self.estimator, inputs)
            return self.predict_labels(inputs)
        if output_spec.unit == "probability":
            return self.estimator.predict_proba(inputs)
        return self.predict_classes(inputs)[:, None] == np.array(output_spec.classes, dtype=object)

    def predict_classes(self, inputs: Any) -> np.ndarray:
        """Return the estimator's `predict` as a dense array of class labels."""
        labels = np.asarray(to_dense(self.estimator.predict(inputs)))
        return labels[:, 0] if labels.shape[1:] == (1,) else labels

    def predict_labels(self, inputs: Any) -> Bools:
        """For a multi-label classifier, return rows × labels: whether `predict` assigns each."""
        return multi_label.to_indicator_matrix(self.estimator, self.predict_classes(inputs))

    def predict_margin(self, inputs: Any) -> Any | None:
        """Return the additive output before the link function, or None if there is none."""
        return None

    def compute_default_offset(self, inputs: Any) -> Any:
        """Return, for each output, the intercept of the margin that a row's offset replaces."""
        return 0.0

    def get_custom_link(self) -> tuple[str, Link] | None:
        """Return the margin's unit and link function, if `infer_link` cannot recognize them."""
        return None

    def read_ensemble(self) -> TreeEnsemble | None:
        """Convert the estimator's trees, or return None if it has none."""
        return None

    def read_first_rounds(self, round_count: int) -> TreeEnsemble | None:
        """Convert the first rounds of a booster that does not record whether 0 is missing."""
        return None

    def copy_with_zero_as_missing(self) -> Adapter:
        """Return a copy that treats 0 as missing. Requires `read_first_rounds`."""
        raise NotImplementedError

    def get_linear_weights(self) -> LinearWeights | None:
        """Return the coefficients and intercept of a linear estimator."""
        return None

    def read_coefficients(self, input_names: Sequence[str]) -> list[Coefficient]:
        """Return a statistical model's coefficients. `input_names` serve if it stores no names."""
        return []

    def read_term_tables(self) -> TermTables | None:
        """Return the terms of an estimator that sums lookup tables."""
        return None

    def get_native_shap(self) -> NativeShap | None:
        """Return the library's SHAP implementation, if `read_ensemble` cannot convert the trees."""
        return None

    def get_member_weights(self) -> LinearWeights | None:
        """Return the weights, if the scores are linear in the members' concatenated scores."""
        return None

    def get_affine_layer(self, output_spec: OutputSpec) -> AffineLayer | None:
        """Return the estimator as an `AffineLayer`, if it starts with one."""
        return None

    def get_native_importances(self) -> Floats | None:
        """Return the library's own importance of each input, if any."""
        importances = getattr(self.estimator, "feature_importances_", None)
        return None if importances is None else np.asarray(importances, dtype=float)

    def _infer_multi_label_spec(self, inputs: Any) -> OutputSpec:
        multi_label.validate_binary_labels(self.estimator, self.predict_classes(inputs))
        if hasattr(self.estimator, "predict_proba"):
            return make_multi_label_spec()
        if hasattr(self.estimator, "decision_function"):
            return make_multi_label_spec("decision_score", 0.0)
        return make_multi_label_spec("indicator")

    def _infer_classes(self, inputs: Any) -> Sequence[Any] | None:
        labels = self.predict_classes(inputs)
        if not hasattr(self.estimator, "predict_proba"):
            return None if self._has_continuous_output(labels) else sorted(pd.unique(labels))
        if labels.ndim > 1:
            return range(labels.shape[1])
        probabilities = np.asarray(self.estimator.predict_proba(inputs)).reshape(len(labels), -1)
        if probabilities.shape[1] == 1:
            probabilities = np.hstack([1 - probabilities, probabilities])
        classes: list[Any] = list(range(probabilities.shape[1]))
        if labels.dtype.kind in "iuf" and np.isin(labels, classes).all():
            return classes
        # Assign each label to the column whose mean is highest on its rows relative to the rest.
        for label in pd.unique(labels):
            others = probabilities[labels != label]
            advantage = probabilities[labels == label].mean(axis=0) - (
                others.mean(axis=0) if len(others) else 0
            )
            classes[int(advantage.argmax())] = label
        return classes

    def _has_continuous_output(self, labels: np.ndarray) -> bool:
        return labels.dtype.kind in "iuf" or isinstance(labels.flat[0], float)

    def _has_score_per_class(self, class_count: int) -> bool:
        if not hasattr(self.estimator, "decision_function"):
            return False
        is_pairwise = getattr(self.estimator, "decision_function_shape", None) == "ovo"
        return class_count == 2 or not is_pairwise


def apply_scaled_logistic(scale: float, margin: Floats) -> Floats:
    """Return the logistic function of `scale` × `margin`."""
    return expit(scale * margin)


def to_array_if_numeric(inputs: Any) -> Any:
    """Convert an all-numeric frame to an array, which boosters accept with much less overhead."""
    if isinstance(inputs, pd.DataFrame) and all(dtype.kind in "biuf" for dtype in inputs.dtypes):
        return inputs.to_numpy(dtype=np.float64)
    return inputs


def make_multi_label_spec(unit: str = "probability", threshold: float = 0.5) -> OutputSpec:
    """Describe a classifier that assigns the labels whose output exceeds `threshold`."""
    return OutputSpec("regression", unit, label_threshold=threshold)
