"""Locate the decision threshold of a model with two classes, from its scores and decisions."""

from typing import NamedTuple

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.models.model import Model


class ThresholdEstimate(NamedTuple):
    """The interval that contains a class's threshold. Its bounds are equal if it is configured."""

    lower: float
    """The highest score at which the class was not predicted, or -inf."""
    upper: float
    """The lowest score at which the class was predicted, or inf."""
    default: float
    """The conventional threshold of the model's unit, which may lie outside the interval."""


def estimate_threshold(
    model: Model, class_index: int, scores: Floats, negative_count: int
) -> ThresholdEstimate:
    """Bound the score at which `model` starts to predict the class `class_index`.

    Anomaly detectors and tuned classifiers keep their threshold internally, so it is inferred from
    sample rows. `scores` has shape (rows,) and increases toward the class. `negative_count` is the
    number of those rows that the model assigns to the other class.
    """
    default = 0.0 if model.unit == "decision_score" else 0.5
    if model.threshold is not None:  # a probability of class 1
        threshold = model.threshold if class_index else 1 - model.threshold
        return ThresholdEstimate(threshold, threshold, default)
    sorted_scores = np.r_[-np.inf, np.sort(scores), np.inf]
    lower, upper = sorted_scores[negative_count : negative_count + 2].tolist()
    return ThresholdEstimate(lower, upper, default)
