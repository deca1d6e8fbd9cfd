"""Labeled rows from a known logistic model, for the tests of `evaluate` and of the score rules."""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

FEATURES = ["a", "b", "c", "d"]
TRUE_COEFFICIENTS = np.array([2.0, -1.0, 0.0, 0.0])


def make_labeled_frame(row_count, seed=0):
    """Return standard normal FEATURES, the labels `y`, and weights `w` of which some are 0."""
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(generator.normal(size=(row_count, 4)), columns=FEATURES)
    labels = generator.random(row_count) < expit(frame @ TRUE_COEFFICIENTS)
    return frame.assign(y=labels.astype(int), w=generator.integers(4, size=row_count))


def make_logistic_model(coefficients=TRUE_COEFFICIENTS):
    model = LogisticRegression().fit(pd.DataFrame(np.eye(4), columns=FEATURES), [0, 1, 0, 1])
    model.coef_[0], model.intercept_[0] = coefficients, 0
    return model


def invert_labels_in_slice(frame):
    """Invert the labels where c > 0.5 and d ≤ 0."""
    return frame.assign(y=frame.y ^ ((frame.c > 0.5) & (frame.d <= 0)))
