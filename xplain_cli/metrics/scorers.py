"""scikit-learn's scorers, applied to precomputed predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.metrics.metric import make_metric_error
from xplain_cli.models.model import Model

_RANK_METRICS = ("roc_auc", "average_precision")


class _PrecomputedEstimator(BaseEstimator):
    """An estimator whose input is a `_Predictions`, which it returns."""

    def predict(self, predictions: Any) -> Any:
        return predictions.decisions


class _PrecomputedRegressor(RegressorMixin, _PrecomputedEstimator):
    pass


class _PrecomputedClassifier(ClassifierMixin, _PrecomputedEstimator):
    def __init__(self, labels: Ints) -> None:
        self.labels = self.classes_ = labels


class _ProbabilityClassifier(_PrecomputedClassifier):
    def predict_proba(self, predictions: Any) -> Floats:
        scores = predictions.scores
        return scores if scores.ndim == 2 else np.column_stack([1 - scores, scores])


class _DecisionScoreClassifier(_PrecomputedClassifier):
    def decision_function(self, predictions: Any) -> Floats:
        return predictions.scores


class _Predictions:
    """One variant's decisions and scores. Records whether the scorer read the decisions."""

    def __init__(self, decisions: Any, scores: Floats) -> None:
        self._decisions, self.scores, self.were_decisions_read = decisions, scores, False

    @property
    def decisions(self) -> Any:
        self.were_decisions_read = True
        return self._decisions


class Scorer:
    """Adapts a scorer to `Metric`. A single requested class is scored one-vs-rest."""

    def __init__(
        self,
        name: str,
        model: Model,
        outputs: Sequence[int],
        target: Floats,
        weights: Floats | None,
    ) -> None:
        self._name, self._scorer, self._outputs = name, get_scorer(name), list(outputs)
        # The maximum is the same under any positive weights, and its scorer takes none.
        self._weights = None if name == "neg_max_error" else weights
        self._positive_class_index: int | None = None
        self._label_threshold = model.output_spec.label_threshold
        self._estimator: _PrecomputedEstimator = _PrecomputedRegressor()
        self.uses_decisions = False
        if model.task == "regression":
            self._true_labels = _flatten_single_column(target)
            if model.output_spec.is_multi_label or name in _RANK_METRICS:
                if not np.isin(target, (0, 1)).all():
                    raise make_metric_error(name, "it needs labels of 0 and 1")
                # With two classes, scikit-learn would keep only the second column of the scores.
                estimator_type = (
                    _ProbabilityClassifier
                    if model.unit == "probability"
                    else _DecisionScoreClassifier
                )
                self._estimator = estimator_type(np.arange(2 if len(outputs) == 1 else 3))
            self._call_scorer(_Predictions(self._true_labels, self._true_labels))
            return
        if len(model.classes) == 2 or len(outputs) == 1:
            self._outputs = self._outputs[-1:]
            self._positive_class_index = 1 if model.task == "anomaly" else outputs[-1]
        self._labels = (
            _encode_classes(model.classes) if self._positive_class_index is None else np.arange(2)
        )
        self._true_labels = self._to_labels(target[:, 0])
        estimator_types = {
            "probability": _ProbabilityClassifier,
            "indicator": _PrecomputedClassifier,
        }
        self._estimator = estimator_types.get(model.unit, _DecisionScoreClassifier)(self._labels)
        # Scoring perfect predictions reveals early which input the scorer needs, and any error.
        perfect_scores = 1.0 * (self._true_labels[:, None] == self._labels)
        perfect_predictions = _Predictions(
            self._true_labels,
            perfect_scores if self._positive_class_index is None else perfect_scores[:, 1],
        )
        self._call_scorer(perfect_predictions)
        self.uses_decisions = perfect_predictions.were_decisions_read

    def reduce_chunk(self, variants: Floats, target: Floats, weights: Floats | None) -> Floats:
        """Keep the scored outputs of variants × rows × outputs."""
        return variants if self.uses_decisions else variants[..., self._outputs]

    def compute_scores(self, variants: Floats) -> Floats:
        """Return variants × 1 scores, from the reduced chunks of all rows."""
        return np.array(
            [[self._score_variant(_flatten_single_column(variant))] for variant in variants]
        )

    def _score_variant(self, values: Floats) -> float:
        if self._label_threshold is not None:
            return self._call_scorer(_Predictions(1.0 * (values > self._label_threshold), values))
        if self.uses_decisions:
            values = self._to_labels(values)
        # scikit-learn's checks on these two common metrics take longer than the predictions did.
        if self._name == "accuracy" and self.uses_decisions:
            return float(np.average(values == self._true_labels, weights=self._weights))
        if (
            self._name == "roc_auc"
            and self._positive_class_index is not None
            and self._weights is None
        ):
            return _compute_roc_auc(values, self._true_labels == 1)
        return self._call_scorer(_Predictions(values, values))

    def _to_labels(self, class_indices: Floats) -> Any:
        label_indices = (
            class_indices
            if self._positive_class_index is None
            else class_indices == self._positive_class_index
        )
        return self._labels[label_indices.astype(np.intp)]

    def _call_scorer(self, predictions: _Predictions) -> float:
        keywords = {} if self._weights is None else {"sample_weight": self._weights}
        try:
            score = float(self._scorer(self._estimator, predictions, self._true_labels, **keywords))
        except AttributeError as error:
            cause = "the model gives no probabilities or scores for it"
            raise make_metric_error(self._name, cause) from error
        except (TypeError, ValueError) as error:  # TypeError: it takes no sample_weight
            cause = str(error).partition("\n")[0].rstrip(".")[:200]
            raise make_metric_error(self._name, cause) from error
        if not np.isfinite(score):
            cause = "it is undefined, as with too few rows or only one class"
            raise make_metric_error(self._name, cause)
        return score


def _encode_classes(classes: Sequence[Any]) -> Ints:
    """Keep ascending integer classes, so that error metrics apply to them. Number any others."""
    is_ordinal = all(isinstance(label, int) for label in classes) and list(classes) == sorted(
        classes
    )
    return np.array(classes) if is_ordinal else np.arange(len(classes))


def _compute_roc_auc(scores: Floats, is_positive: Bools) -> float:
    """Return the probability that a positive row outranks a negative one. A tie counts as half."""
    positives, negatives = np.sort(scores[is_positive]), np.sort(scores[~is_positive])
    doubled_ranks = np.searchsorted(negatives, positives, "left") + np.searchsorted(
        negatives, positives, "right"
    )
    return doubled_ranks.sum() / (2 * len(positives) * len(negatives))


def _flatten_single_column(matrix: Floats) -> Floats:
    return matrix[:, 0] if matrix.shape[1] == 1 else matrix
