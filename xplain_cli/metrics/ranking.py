"""The areas under the ROC and precision-recall curves, with each row's influence on them.

`is_positive`, `scores` and `weights` have one entry per row. Both classes must occur.
"""

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.stats.measurement import Measurement
from xplain_cli.stats.weights import compute_effective_size, fill_weights


def measure_roc_auc(is_positive: Bools, scores: Floats, weights: Floats | None) -> Measurement:
    """Measure the AUC. Without weights, the variance is DeLong's, also for a paired difference."""
    weights = fill_weights(weights, len(scores))
    ranks, positives, negatives = _sum_weights_by_score(is_positive, scores, weights)
    positive_total, negative_total = positives.sum(), negatives.sum()
    # A row's placement is the fraction of the other class that it is ordered correctly against.
    positive_placements = (np.cumsum(negatives) - negatives / 2) / negative_total
    negative_placements = 1 - (np.cumsum(positives) - positives / 2) / positive_total
    auc = float(positives @ positive_placements / positive_total)
    deviations, class_sizes = np.empty(len(scores)), []
    for mask, placements, total in (
        (is_positive, positive_placements, positive_total),
        (~is_positive, negative_placements, negative_total),
    ):
        class_weights = weights[mask]
        count = len(class_weights)
        correction = np.sqrt(count / max(count - 1, 1))
        deviations[mask] = class_weights * (placements[ranks[mask]] - auc) * (correction / total)
        class_sizes.append(compute_effective_size(count, class_weights))
    return Measurement(auc, deviations, "proportion", sample_size=min(class_sizes))


def measure_average_precision(
    is_positive: Bools, scores: Floats, weights: Floats | None
) -> Measurement:
    """Measure scikit-learn's average precision, with an infinitesimal jackknife variance."""
    weights = fill_weights(weights, len(scores))
    ranks, positives, negatives = _sum_weights_by_score(is_positive, scores, weights)
    selected = np.cumsum((positives + negatives)[::-1])[::-1]
    precisions = np.cumsum(positives[::-1])[::-1] / selected
    value = float(positives @ precisions / positives.sum())
    # A row is selected at every threshold up to its score, and changes the precision at each.
    gradients = is_positive * (precisions - value + np.cumsum(positives / selected))[ranks]
    gradients -= np.cumsum(positives * precisions / selected)[ranks]
    size = compute_effective_size(0, weights[is_positive])
    return Measurement(value, weights * gradients / positives.sum(), "proportion", sample_size=size)


def _sum_weights_by_score(
    is_positive: Bools, scores: Floats, weights: Floats
) -> tuple[Ints, Floats, Floats]:
    """Return each row's index among the sorted distinct scores, and each class's weight at each."""
    _, ranks = np.unique(scores, return_inverse=True)
    positives = np.bincount(ranks, weights * is_positive)
    return ranks, positives, np.bincount(ranks, weights * ~is_positive)
