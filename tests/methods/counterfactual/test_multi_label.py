"""Goals on one label of a multi-label classifier, confirmed by the estimator's own predict."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

from tests.helpers.frames import make_applicants
from tests.methods.counterfactual.assertions import apply_counterfactuals, list_counterfactuals

FEATURES, _ = make_applicants(60)
LABELS = np.column_stack([FEATURES.a > 0, FEATURES.b > 0.3, FEATURES.age > 40]).astype(int)


@pytest.fixture(scope="module")
def booster():
    return XGBClassifier(n_estimators=10).fit(FEATURES, LABELS)


@pytest.mark.parametrize(
    "estimator",
    [
        XGBClassifier(n_estimators=5),
        RandomForestClassifier(4, random_state=0),
        RidgeClassifier(),
        MultiOutputClassifier(LinearSVC()),
        MultiOutputClassifier(FixedThresholdClassifier(LogisticRegression(), threshold=0.8)),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_default_goal_flips_one_label(xplain, estimator):
    result = xplain("counterfactual", estimator.fit(FEATURES, LABELS), FEATURES)
    assert result["summary"]["found"] == len(FEATURES)
    before = estimator.predict(FEATURES)
    after = estimator.predict(apply_counterfactuals(FEATURES, result))
    for (row, counterfactual), old, new in zip(
        list_counterfactuals(result), before, after, strict=True
    ):
        assert (row["decision"], counterfactual["decision"]) == (old.tolist(), new.tolist())
        assert old[row["class"]] != new[row["class"]]
        assert row["desired"] in counterfactual["text"]


@pytest.mark.parametrize(
    ("flags", "low", "high"),
    [
        (["--desired", 1], 0.5, 1),
        (["--class", 1, "--desired", 0], 0, 0.5),
        (["--class", 1, "--desired", 1, "--margin", 0.3], 0.8, 1),
        (["--class", 1, "--desired", "0.7:"], 0.7, 1),
    ],
)
def test_goal_on_selected_label(xplain, booster, flags, low, high):
    result = xplain("counterfactual", booster, FEATURES, *flags)
    before = booster.predict_proba(FEATURES)[:, 1]
    expected = np.where((low <= before) & (before <= high), "already", "found")
    assert [row["status"] for row in result["rows"]] == expected.tolist()
    after = booster.predict_proba(apply_counterfactuals(FEATURES, result))[:, 1]
    assert low <= after.min() <= after.max() <= high


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--desired", 3], "Choose from 0, 1"),
        (["--class", 1, "--desired", 2], "--desired must be 1"),
        (["--desired", "0.7:"], "--class"),
        (["--margin", 0.5], "--margin must be below 0.5"),
    ],
)
def test_invalid_goal_is_refused(xplain, booster, flags, message):
    assert message in xplain.get_error("counterfactual", booster, FEATURES, *flags)
