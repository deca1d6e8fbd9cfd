"""A model's scores in a period: measured on its labels, or estimated without them."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.exceptions import InputError
from xplain_cli.metrics.defaults import list_default_metric_names
from xplain_cli.metrics.estimates import measure_metric, to_estimate
from xplain_cli.metrics.ranking import measure_roc_auc
from xplain_cli.metrics.scored_rows import ScoredRows
from xplain_cli.results.column_profile import MIN_DISCLOSED_ROWS
from xplain_cli.results.estimate import Estimate
from xplain_cli.stats.weights import compute_mean, fill_weights
from xplain_cli.workflows.monitor.monitored_rows import MonitoredRows

CHANCE_SCORES = {
    "roc_auc": 0.5,
    "roc_auc_ovr": 0.5,
    "concordance": 0.5,
    "r2": 0.0,
    "balanced_accuracy": 0.0,
    "f1_macro": 0.0,
}
"""The metrics that can alert, in order of preference, each with the score of a model without skill
or else a lower bound of it. The best score of each is 1."""
_MIN_TESTED_LABELS, _MIN_TESTED_CLASS_SIZE = 30, 10
_MIN_CALIBRATION_ROWS, _MIN_ESTIMATED_ROWS = 50, 20


def measure_metrics(scored: ScoredRows | None, seed: int) -> dict[str, Estimate]:
    """Measure those of the model's default metrics that are defined on `scored`."""
    metrics = {}
    if scored is not None and len(scored) >= MIN_DISCLOSED_ROWS:
        for name in list_default_metric_names(scored):
            with suppress(InputError):
                estimate = to_estimate(measure_metric(name, scored, seed))
                if np.isfinite([estimate.value, estimate.low, estimate.high]).all():
                    metrics[name] = estimate
    return metrics


def select_tested_metric(scored: ScoredRows | None, metrics: dict[str, Estimate]) -> str | None:
    """Return the metric that can alert, or None if the labels are too few for a reliable test."""
    if scored is None or not metrics or len(scored) < _MIN_TESTED_LABELS:
        return None
    if scored.decisions is not None:
        positive_counts = np.array([mask.sum() for mask, _ in scored.list_binary_problems()])
        class_sizes = np.minimum(positive_counts, len(scored) - positive_counts)
        if class_sizes.max() == 0 or class_sizes[class_sizes > 0].min() < _MIN_TESTED_CLASS_SIZE:
            return None
    return next((name for name in CHANCE_SCORES if name in metrics), next(iter(metrics)))


@dataclass(frozen=True)
class PerformanceEstimator:
    """Treats a row's calibrated probabilities as the distribution of its unknown label.

    This is confidence-based performance estimation. It holds while the probability of each label,
    given the model's output, stays as it was in the reference.
    """

    positive_class_index: int | None
    calibrators: list[Any]
    """An isotonic regression for each scored class."""

    @classmethod
    def from_reference(cls, scored: ScoredRows | None) -> PerformanceEstimator | None:
        """Return None unless `scored` holds enough labels of a classifier that gives scores."""
        if scored is None or len(scored) < _MIN_CALIBRATION_ROWS:
            return None
        if scored.model.task != "classification" or scored.model.unit == "indicator":
            return None
        from sklearn.isotonic import IsotonicRegression

        calibrators = [
            IsotonicRegression(out_of_bounds="clip").fit(scores, 1.0 * is_positive, scored.weights)
            for is_positive, scores in scored.list_binary_problems()
        ]
        return cls(scored.positive_class_index, calibrators)

    def estimate_metrics(self, predicted: MonitoredRows) -> dict[str, float]:
        """Return the expected AUC and accuracy, and a positive class's precision, recall and F1."""
        if len(predicted.rows) < _MIN_ESTIMATED_ROWS:
            return {}
        assert predicted.decisions is not None
        scores, weights = predicted.monitored_predictions.T, predicted.rows.weights
        scores = scores[-len(self.calibrators) :]
        probabilities = np.array(
            [fit.predict(values) for fit, values in zip(self.calibrators, scores, strict=True)]
        )
        if self.positive_class_index is None:
            probabilities /= np.maximum(probabilities.sum(axis=0), 1e-12)
            is_correct = probabilities[predicted.decisions, np.arange(probabilities.shape[1])]
            metrics = {"accuracy": compute_mean(is_correct, weights)}
        else:
            is_selected = predicted.decisions == self.positive_class_index
            metrics = _estimate_binary_metrics(probabilities[0], is_selected, weights)
        aucs = [
            _estimate_auc(class_probabilities, class_scores, weights)
            for class_probabilities, class_scores in zip(probabilities, scores, strict=True)
            if 0 < class_probabilities.mean() < 1
        ]
        auc_name = "roc_auc_ovr" if self.positive_class_index is None else "roc_auc"
        metrics = ({auc_name: np.mean(aucs)} if aucs else {}) | metrics
        return {name: float(value) for name, value in metrics.items()}


def _estimate_binary_metrics(
    probabilities: Floats, is_selected: np.ndarray, weights: Floats | None
) -> dict[str, float]:
    indicators = np.column_stack([probabilities * is_selected, probabilities, is_selected])
    true_positive, positive, selected = compute_mean(indicators, weights)
    metrics = {"accuracy": 1 - positive - selected + 2 * true_positive}
    denominators = {"precision": selected, "recall": positive, "f1": (selected + positive) / 2}
    return metrics | {name: true_positive / total for name, total in denominators.items() if total}


def _estimate_auc(probabilities: Floats, scores: Floats, weights: Floats | None) -> float:
    """Each row counts as a positive and as a negative, weighted by the probability of each."""
    weights = fill_weights(weights, len(scores))
    split_weights = np.concatenate([weights * probabilities, weights * (1 - probabilities)])
    is_positive, is_used = np.repeat([True, False], len(scores)), split_weights > 0
    return measure_roc_auc(
        is_positive[is_used], np.tile(scores, 2)[is_used], split_weights[is_used]
    ).value
