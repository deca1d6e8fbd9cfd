"""Applicants with sensitive columns that the model does not take."""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

FEATURES = ["income", "debt", "hours"]


def make_applicants(row_count=1200, seed=0):
    """`hours` is a proxy for `sex`, and `region` is independent of every other column."""
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(generator.normal(size=(row_count, 3)), columns=FEATURES)
    frame["sex"] = generator.choice(["f", "m"], row_count)
    frame["region"] = generator.choice(["east", "north", "west"], row_count)
    frame["hours"] += 2 * (frame.sex == "m") - 1
    is_good = generator.random(row_count) < expit(frame.income - frame.debt + frame.hours)
    frame["label"] = np.where(is_good, "good", "bad")
    frame["count"] = generator.integers(0, 4, row_count)
    return frame


def fit_classifier(frame, classifier=None):
    classifier = LogisticRegression() if classifier is None else classifier
    return classifier.fit(frame[FEATURES], frame.label)
