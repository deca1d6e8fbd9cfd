"""Metrics of decisions, which are functions of three totals for each class.

Each function takes arrays of shape (..., classes): the weights of the `correct` decisions, of the
`actual` labels and of the `predicted` labels. An undefined ratio is 0, as in scikit-learn.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.stats.measurement import Measurement
from xplain_cli.stats.weights import compute_effective_size, fill_weights

type _Formula = Callable[[Any, Any, Any], Any]

_COMPLEX_STEP = 1e-30
_GRADIENT_BLOCK_SIZE = 64
_MATTHEWS = "matthews_corrcoef"


def _divide(numerators: Any, denominators: Any) -> Any:
    is_defined = denominators.real > 0
    return np.where(is_defined, numerators / np.where(is_defined, denominators, 1), 0)


_CLASS_SCORES: dict[str, _Formula] = {
    "precision": lambda correct, _, predicted: _divide(correct, predicted),
    "recall": lambda correct, actual, _: _divide(correct, actual),
    "f1": lambda correct, actual, predicted: _divide(2 * correct, actual + predicted),
    "jaccard": lambda correct, actual, predicted: _divide(correct, actual + predicted - correct),
}


def _average_classes(name: str, average: str, correct: Any, actual: Any, predicted: Any) -> Any:
    if average == "micro":
        return _CLASS_SCORES[name](correct.sum(-1), actual.sum(-1), predicted.sum(-1))
    scores = _CLASS_SCORES[name](correct, actual, predicted)
    if not average:
        return scores[..., 1]
    class_weights = {
        "macro": (actual + predicted).real > 0,
        "balanced": actual.real > 0,
        "weighted": actual,
    }[average]
    return (scores * class_weights).sum(-1) / class_weights.sum(-1)


def _compute_matthews_correlation(correct: Any, actual: Any, predicted: Any) -> Any:
    total = actual.sum(-1)
    covariance = correct.sum(-1) * total - (actual * predicted).sum(-1)
    variances = (total**2 - (actual**2).sum(-1)) * (predicted.sum(-1) ** 2 - (predicted**2).sum(-1))
    return _divide(covariance, np.sqrt(variances))


DECISION_FORMULAS: dict[str, _Formula] = {
    "accuracy": partial(_average_classes, "recall", "micro"),
    "balanced_accuracy": partial(_average_classes, "recall", "balanced"),
    _MATTHEWS: _compute_matthews_correlation,
    **{
        f"{name}_{average}".rstrip("_"): partial(_average_classes, name, average)
        for name in _CLASS_SCORES
        for average in ("", "macro", "micro", "weighted")
    },
}
BINARY_DECISION_METRICS = tuple(_CLASS_SCORES)
"""The metrics of class 1 against class 0."""


def measure_decision_metric(
    name: str, labels: Ints, decisions: Ints, weights: Floats | None
) -> Measurement:
    """Measure `DECISION_FORMULAS[name]` from each row's true and predicted class index."""
    weights = fill_weights(weights, len(labels))
    class_count = max(int(labels.max()), int(decisions.max()), 1) + 1
    is_correct = labels == decisions
    totals = np.array(
        [
            np.bincount(labels, weights * is_correct, class_count),
            np.bincount(labels, weights, class_count),
            np.bincount(decisions, weights, class_count),
        ]
    )
    formula = DECISION_FORMULAS[name]
    by_correct, by_actual, by_predicted = _compute_gradient(formula, totals)
    gradients = by_correct[labels] * is_correct + by_actual[labels] + by_predicted[decisions]
    counted_rows = {"precision": decisions == 1}.get(name, labels == 1)
    counted_weights = weights[counted_rows] if name in BINARY_DECISION_METRICS else weights
    return Measurement(
        float(formula(*totals)),
        weights * gradients,
        "linear" if name == _MATTHEWS else "proportion",
        sample_size=compute_effective_size(0, counted_weights) if len(counted_weights) else 1e-9,
    )


def _compute_gradient(formula: _Formula, totals: Floats) -> Floats:
    """Differentiate by the complex-step method, which is exact up to rounding."""
    blocks = []
    for start in range(0, totals.size, _GRADIENT_BLOCK_SIZE):
        directions = np.eye(min(_GRADIENT_BLOCK_SIZE, totals.size - start), totals.size, start)
        steps = directions.reshape(-1, *totals.shape) * (1j * _COMPLEX_STEP)
        blocks.append(formula(*np.moveaxis(totals + steps, 1, 0)).imag / _COMPLEX_STEP)
    return np.concatenate(blocks).reshape(totals.shape)
