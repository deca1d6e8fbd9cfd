"""Small estimators that are functions of the margins of tree ensembles and linear models."""

from functools import cache

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    RandomForestClassifier,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier

from tests.shapley.factories import make_gaussian_frame


def make_booster():
    return XGBClassifier(n_estimators=8, max_depth=3, learning_rate=0.5)


def make_regressor():
    return LGBMRegressor(n_estimators=6, learning_rate=0.4, min_child_samples=4, verbose=-1)


def make_members():
    return [
        ("booster", make_booster()),
        # These trees have more leaves than one word of a mask has bits.
        ("forest", RandomForestClassifier(3, random_state=0)),
        ("linear", make_pipeline(StandardScaler(), LogisticRegression())),
    ]


# Each case has an estimator, and its number of classes or 0 for regression.
CASES = {
    "probability": (make_booster(), 2),
    "softmax": (LGBMClassifier(n_estimators=4, learning_rate=0.5, verbose=-1), 3),
    "logistic": (LogisticRegression(), 2),
    "sigmoid_calibration": (CalibratedClassifierCV(make_booster(), cv=2), 2),
    "isotonic_calibration": (CalibratedClassifierCV(make_booster(), cv=2, method="isotonic"), 3),
    "calibrated_scores": (CalibratedClassifierCV(LinearSVC(), cv=2), 2),
    "log_target": (
        TransformedTargetRegressor(make_regressor(), func=np.log, inverse_func=np.exp),
        0,
    ),
    "soft_vote": (VotingClassifier(make_members(), voting="soft", weights=[3, 1, 2]), 2),
    "stack": (StackingClassifier(make_members(), cv=2), 2),
    "stack_with_tree": (
        StackingRegressor(
            [("booster", make_regressor()), ("linear", Ridge())],
            DecisionTreeRegressor(max_depth=4, random_state=0),
            cv=2,
        ),
        0,
    ),
    "one_vs_rest": (OneVsRestClassifier(make_booster()), 3),
    "nested": (CalibratedClassifierCV(VotingClassifier(make_members(), voting="soft"), cv=2), 2),
}


def make_features(row_count, seed=0):
    """Five numbers, one of them sometimes missing, and a category."""
    frame = make_gaussian_frame(row_count, 5, seed=seed).round(2)
    colors = np.random.default_rng(seed).choice(["red", "green", "blue"], row_count)
    return frame.assign(x4=frame.x4.where(frame.x4 < 1), color=colors)


@cache
def fit_case(name):
    """Return the case's estimator in a fitted pipeline, and its training features."""
    estimator, class_count = CASES[name]
    features = make_features(300)
    noise = np.random.default_rng(1).normal(size=len(features))
    score = features.x0 + features.x1 * features.x2 + (features.color == "red") + noise / 2
    score += features.x3 / 2 - features.x4.isna()
    target = (score.rank() * class_count // 301).astype(int) if class_count else np.exp(score / 2)
    encode = make_column_transformer((OneHotEncoder(), ["color"]), remainder=SimpleImputer())
    return make_pipeline(encode, estimator).fit(features, target), features
