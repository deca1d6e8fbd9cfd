"""Check whether a local model makes the same decision as a model with two classes."""

from dataclasses import dataclass

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.methods.lime.neighborhood import Neighborhood
from xplain_cli.models.model import Model
from xplain_cli.models.threshold import estimate_threshold

_COARSE_STRIDE = 128


@dataclass(frozen=True)
class DecisionRule:
    """The model predicts `positive_class` where prediction column `output` reaches `threshold`."""

    output: int
    positive_class: int
    threshold: float

    def check_decisions(self, local_scores: Floats, predictions: Floats, decisions: Ints) -> Bools:
        """Return whether each of `local_scores`, of shape (rows,), gives the row's decision."""
        # A row's own score gives its decision even if `threshold` is slightly misestimated.
        scores = predictions[:, self.output]
        is_positive = local_scores >= np.minimum(scores, self.threshold)
        is_negative = (local_scores < self.threshold) | (local_scores <= scores)
        return np.where(decisions == self.positive_class, is_positive, is_negative)


def estimate_decision_rule(model: Model, neighborhood: Neighborhood, output: int) -> DecisionRule:
    """Use the default threshold, clipped to agree with the model's decisions on the samples."""
    positive_class = 1 if model.task == "anomaly" else output
    scores = neighborhood.predictions[:, output]
    order = np.argsort(scores, kind="stable")

    def count_negatives(indices: Ints) -> int:
        rows, predictions = neighborhood.feature_matrix[indices], neighborhood.predictions[indices]
        return int((model.predict_class_indices(rows, predictions) != positive_class).sum())

    # A decision can cost as much as a prediction, so scan the scores coarsely, then finely.
    start = max(count_negatives(order[::_COARSE_STRIDE]) - 1, 0) * _COARSE_STRIDE
    negative_count = start + count_negatives(order[start : start + _COARSE_STRIDE])
    lower, upper, default = estimate_threshold(model, positive_class, scores, negative_count)
    threshold = min(max(default, np.nextafter(lower, np.inf)), upper)
    return DecisionRule(output, positive_class, upper if model.task == "anomaly" else threshold)
