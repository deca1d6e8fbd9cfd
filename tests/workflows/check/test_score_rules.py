"""The rules of `check` that use labels."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import get_scorer

from tests.helpers.comparisons import get_outcomes, save_shap_result
from tests.helpers.labeled import (
    FEATURES,
    TRUE_COEFFICIENTS,
    invert_labels_in_slice,
    make_labeled_frame,
    make_logistic_model,
)
from tests.helpers.workspace import ROOT
from xplain_cli import InputError, check_model

FRAME, MODEL = make_labeled_frame(2000), make_logistic_model()
X = FRAME[FEATURES]
LIMITS = "--target", "y", "--min-score", "roc_auc=0.7", "--max-calibration-error", 0.08
LIMITS += "--max-slice-loss-ratio", 2.5


def test_true_model_passes_with_intervals(xplain):
    outcomes = get_outcomes(xplain, MODEL, FRAME, *LIMITS)
    assert list(outcomes) == ["min-score:roc_auc", "calibration-error", "slice-loss-ratio"]
    for outcome in outcomes.values():
        assert outcome["passed"]
        assert outcome["interval"]["low"] <= outcome["value"] < outcome["interval"]["high"]
    expected = get_scorer("roc_auc")(MODEL, X, FRAME.y)
    assert outcomes["min-score:roc_auc"]["value"] == pytest.approx(expected)


def test_inverted_labels_are_named_in_every_report(xplain):
    model = make_logistic_model(-TRUE_COEFFICIENTS)
    outcome = get_outcomes(xplain, model, FRAME, *LIMITS)["min-score:roc_auc"]
    assert (outcome["passed"], outcome["features"]) == (False, ["a", "b"])
    for name in ("check.xml", "check.md"):
        report = (xplain.out / name).read_text(encoding="utf-8")
        assert "inverted" in report and "95% interval" in report


def test_overconfident_model_fails_only_calibration(xplain):
    outcomes = get_outcomes(xplain, make_logistic_model(3 * TRUE_COEFFICIENTS), FRAME, *LIMITS[:6])
    assert [outcome["passed"] for outcome in outcomes.values()] == [True, False]


def test_bad_slice_is_named(xplain):
    outcomes = get_outcomes(xplain, MODEL, invert_labels_in_slice(FRAME), *LIMITS)
    outcome = outcomes["slice-loss-ratio"]
    assert not outcome["passed"]
    assert {"c", "d"} <= set(outcome["features"])
    assert outcome["slices"][0]["text"] in outcome["text"]


def test_nested_slice_above_the_limit_fails():
    errors = np.sqrt(1 + 4 * (X.a > 0) + 3 * ((X.a > 0) & (X.b > 1.3))) * (-1) ** X.index
    model, frame = LinearRegression().fit(X, X.c), X.assign(y=X.c + errors)
    [outcome] = check_model(model, frame, target="y", max_slice_loss_ratio=2).checks
    assert (outcome.passed, outcome.features) == (False, ["a", "b"])


def test_score_drop_names_the_column_that_the_model_lost(xplain):
    new, flags = make_logistic_model([2, 0, 0, 0]), ["--target", "y", "--baseline", MODEL]
    flags += ["--max-score-drop", "roc_auc=0.01", "--max-slice-loss-ratio", 1.5]
    outcomes = get_outcomes(xplain, new, FRAME, *flags)
    outcome, scorer = outcomes["score-drop:roc_auc"], get_scorer("roc_auc")
    assert outcome["value"] == pytest.approx(scorer(MODEL, X, FRAME.y) - scorer(new, X, FRAME.y))
    assert (outcome["passed"], outcome["feature"]) == (False, "b")
    assert "b" in outcomes["slice-loss-ratio:baseline"]["features"]


@pytest.mark.parametrize(
    ("old", "metrics"),
    [
        (LogisticRegression(), ["roc_auc", "neg_log_loss", "accuracy"]),
        (LinearRegression(), ["r2"]),
    ],
)
def test_saved_baseline_gives_the_drops_of_its_model(xplain, old, metrics):
    frame = FRAME[:300].assign(key=[f"k{index}" for index in range(300)])
    new = type(old)().fit(X, FRAME.y)
    old.fit(X[:20], FRAME.y[:20])
    saved = save_shap_result(xplain, old, frame[::-1], "--id", "key")
    flags = "--target", "y", "--id", "key", "--max-score-drop", "=1,".join(metrics) + "=1"
    labeled = frame.assign(y=frame.y.where(frame.index >= 10))
    outcomes, rows = get_outcomes(xplain, new, labeled, "--baseline", saved, *flags), frame[10:]
    for name in metrics:
        old_score, new_score = (get_scorer(name)(m, rows[FEATURES], rows.y) for m in (old, new))
        assert outcomes[f"score-drop:{name}"]["value"] == pytest.approx(old_score - new_score)


@pytest.mark.parametrize(
    "rule",
    [{"min_score": "accuracy=0.99"}, {"max_calibration_error": 0.9}, {"max_slice_loss_ratio": 9}],
)
def test_rule_needs_30_rows_of_the_rarer_class(rule):
    positives, negatives = FRAME[FRAME.y == 1], FRAME[FRAME.y == 0][:100]
    with pytest.raises(InputError, match="30 rows of the rarer class; got 29"):
        check_model(MODEL, pd.concat([positives[:29], negatives]), target="y", **rule)
    assert check_model(MODEL, pd.concat([positives[:30], negatives]), target="y", **rule).checks


def test_rule_needs_an_effective_sample_size_of_30():
    inverted_model = make_logistic_model(-TRUE_COEFFICIENTS)
    options = {"target": "y", "weight": "w", "max_calibration_error": 0.05}
    with pytest.raises(InputError, match="2,000 labeled rows to 3"):
        check_model(inverted_model, FRAME.assign(w=np.where(X.index < 3, 1e9, 1)), **options)
    assert not check_model(inverted_model, FRAME.assign(w=1 + X.index % 5), **options).passed


def test_macro_average_needs_30_rows_of_the_rarest_class():
    frame = FRAME.assign(y=np.where(FRAME.index < 5, 2, FRAME.y))
    model = LogisticRegression().fit(X, frame.y)
    assert check_model(model, frame, target="y", min_score={"accuracy": 0.5}).passed
    with pytest.raises(InputError, match="rarest class; got 5"):
        check_model(model, frame, target="y", min_score={"f1_macro": 0.1})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_score": "0.8"}, "must be METRIC=X"),
        ({"min_score": "roc_auc=nan"}, "must be METRIC=X"),
        ({"min_score": "f1=0.1,f1=0.2"}, "twice"),
        ({"min_score": "auc=0.8"}, "min_score.*no metric 'auc'. Did you mean 'roc_auc'"),
        ({"min_score": "RMSE=-1"}, "Did you mean 'neg_root_mean_squared_error'"),
        ({"min_score": "neg_log_loss=0.5"}, "neg_log_loss=-0.5"),
        ({"min_score": "roc_auc=0.8", "target": None}, "need labels"),
        ({"max_score_drop": "roc_auc=0.1"}, "Give baseline"),
        ({"max_calibration_error": 0.1}, "needs probabilities"),
    ],
)
def test_invalid_rule_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        check_model(RidgeClassifier().fit(X, FRAME.y), FRAME[:200], **{"target": "y"} | options)


def test_ten_retrained_models_pass_the_example_limits_on_labels_and_reversal(credit, retrain):
    example = (ROOT / "docs" / "examples" / "release.toml").read_text(encoding="utf-8")
    rules = tomllib.loads(example)["check"]
    keys = "target", "min-score", "max-score-drop", "max-calibration-error", "max-slice-loss-ratio"
    keys += "increasing", "max-reversal"
    options = {key.replace("-", "_"): rules[key] for key in keys}
    training_rows, holdout = credit[:3000], credit[3000:]
    old = retrain(training_rows)
    for seed in range(10):
        new = retrain(training_rows.sample(frac=0.9, random_state=seed))
        assert check_model(new, holdout, baseline=old, **options).passed
