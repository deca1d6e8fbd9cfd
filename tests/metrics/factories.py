"""Rows and labels for regression objectives, and the concordance index by its definition."""

import numpy as np

from tests.helpers.frames import make_normal_frame

X = make_normal_frame(120)
NOISE = np.random.default_rng(1).normal(size=len(X))
POSITIVE = np.exp(0.7 * X.a + 0.3 * NOISE)


def compute_concordance(lower, upper, scores, weights=None):
    """By the definition, over all pairs of rows. A higher score predicts a higher label."""
    lower, upper, scores = (np.asarray(values, dtype=float) for values in (lower, upper, scores))
    weights = np.ones(len(lower)) if weights is None else weights
    is_smaller = (upper[:, None] < lower) | ((upper[:, None] == lower) & (upper > lower))
    credits = (scores[:, None] < scores) + 0.5 * (scores[:, None] == scores)
    return np.average(credits, weights=is_smaller * np.outer(weights, weights))
