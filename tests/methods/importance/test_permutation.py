"""Permutation importance, with scikit-learn as the oracle."""

from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import f1_score, log_loss, make_scorer, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from tests.helpers.frames import make_normal_frame
from tests.helpers.importance import assert_matches_sklearn, get_importances, make_noisy_target
from xplain_cli.methods.importance import permutation
from xplain_cli.perturbation import predictor


@pytest.fixture
def fast_paths(monkeypatch):
    monkeypatch.setattr(predictor, "_MIN_SHORTCUT_PREDICTIONS", 0)


@pytest.mark.parametrize(
    "metric", ["neg_log_loss", "roc_auc", "accuracy", "f1", "average_precision", "neg_brier_score"]
)
def test_binary_classifier_matches_sklearn(xplain, metric):
    X = make_normal_frame()
    y = (make_noisy_target(X) > 0.5).astype(int)
    model = LogisticRegression().fit(X, y)
    result = xplain(
        "importance", model, X.assign(y=y), "--target", "y", "--metric", metric, "--seed", 7
    )
    assert result["metric"] == metric
    assert_matches_sklearn(result, model, X, y, seed=7)


@pytest.mark.parametrize("metric", [None, "f1_macro", "roc_auc_ovr", "accuracy"])
def test_multiclass_string_labels_match_sklearn(xplain, metric):
    X = make_normal_frame()
    y = np.array(["low", "middle", "high"])[np.digitize(make_noisy_target(X), [-0.5, 0.5])]
    model = LogisticRegression().fit(X, y)
    flags = ["--metric", metric] if metric else []
    result = xplain("importance", model, X.assign(y=y), "--target", "y", *flags)
    assert_matches_sklearn(result, model, X, y)


@pytest.mark.parametrize("metric", [None, "r2", "neg_median_absolute_error"])
@pytest.mark.parametrize("targets", ["y", "y,z"])
def test_regressor_matches_sklearn(xplain, metric, targets):
    X = make_normal_frame()
    table = X.assign(y=make_noisy_target(X), z=5 * X.c + X.a**2)
    y = table[targets.split(",")].squeeze()
    model = LinearRegression().fit(X, y)
    flags = ["--metric", metric] if metric else []
    result = xplain("importance", model, table, "--target", targets, *flags)
    assert_matches_sklearn(result, model, X, y)


@pytest.mark.parametrize("metric", ["neg_log_loss", "roc_auc", "accuracy"])
@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(max_depth=3, random_state=0),
        RandomForestClassifier(10, random_state=0),
        XGBClassifier(n_estimators=20),
    ],
    ids=["tree", "forest", "booster"],
)
def test_tree_fast_path_preserves_ties_and_extreme_probabilities(xplain, fast_paths, model, metric):
    X = make_normal_frame(700)
    y = (make_noisy_target(X) > 0).astype(int)
    model.fit(X[:200], y[:200])
    result = xplain("importance", model, X.assign(y=y), "--target", "y", "--metric", metric)
    assert_matches_sklearn(result, model, X, y, tolerance=2e-5)


@pytest.mark.parametrize("metric", ["neg_log_loss", "roc_auc"])
def test_linear_fast_path_preserves_ties(xplain, fast_paths, metric):
    X = make_normal_frame(600).round()
    y = (make_noisy_target(X) > 0).astype(int)
    model = LogisticRegression().fit(X, y)
    result = xplain("importance", model, X.assign(y=y), "--target", "y", "--metric", metric)
    assert_matches_sklearn(result, model, X, y)


@pytest.mark.parametrize("metric", ["neg_log_loss", "roc_auc"])
def test_chunking_by_rows_and_groups_matches_sklearn(xplain, monkeypatch, metric):
    monkeypatch.setattr(predictor, "_PREDICTIONS_PER_CHUNK", 3000)
    X = make_normal_frame(600)
    y = (make_noisy_target(X) > 0).astype(int)
    model = LogisticRegression().fit(X, y)
    result = xplain("importance", model, X.assign(y=y), "--target", "y", "--metric", metric)
    assert_matches_sklearn(result, model, X, y)


def test_pipeline_with_strings_and_missing_values_matches_sklearn(xplain, samples):
    model_path, data_path = samples["credit"]
    table = pd.read_csv(data_path)[:600]
    X, y = table.drop(columns="Status"), table.Status
    result = xplain("importance", model_path, X.assign(y=y), "--target", "y")
    assert_matches_sklearn(result, joblib.load(model_path), X, y, tolerance=1e-6)


def test_regression_metric_uses_numeric_class_labels(xplain):
    X = make_normal_frame()
    y = np.array([1, 2, 10])[np.digitize(make_noisy_target(X), [-0.5, 0.5])]
    model, flags = LogisticRegression().fit(X, y), ["--metric", "neg_mean_absolute_error"]
    result = xplain("importance", model, X.assign(y=y), "--target", "y", *flags)
    assert_matches_sklearn(result, model, X, y)


def test_imbalanced_classifier_defaults_to_log_loss(xplain):
    X = make_normal_frame(500, "ab")
    y = (np.random.default_rng(2).random(500) < expit(X.a - 4)).astype(int)
    model, table = LogisticRegression().fit(X, y), X.assign(y=y)
    assert not model.predict(X).any()
    result = xplain("importance", model, table, "--target", "y")
    assert result["metric"] == "neg_log_loss"
    assert get_importances(result)["a"] > max(
        2 * get_importances(result, "std")["a"], 3 * get_importances(result)["b"]
    )


@pytest.mark.parametrize(
    "model", [RandomForestClassifier(20, random_state=0), KNeighborsClassifier()]
)
def test_voting_classifier_defaults_to_brier_score(xplain, model):
    X = make_normal_frame(600, "abcdef")
    y = (make_noisy_target(X) > 1.2).astype(int)
    model.fit(X[:300], y[:300])
    result = xplain("importance", model, X.assign(y=y)[300:], "--target", "y")
    assert result["metric"] == "neg_brier_score"
    assert_matches_sklearn(result, model, X[300:], y[300:])
    assert list(get_importances(result))[:2] == ["a", "b"]


def test_multiclass_brier_score_is_sum_over_classes(xplain):
    X = make_normal_frame()
    y = np.digitize(make_noisy_target(X), [-0.5, 0.5])
    model = DecisionTreeClassifier(max_depth=3, random_state=0).fit(X, y)
    result = xplain("importance", model, X.assign(y=y), "--target", "y")

    def compute_score(model, X, y, classes=(0, 1, 2)):
        return -np.square(model.predict_proba(X) - np.eye(3)[y])[:, classes].mean(axis=0).sum()

    assert_matches_sklearn(result, model, X, y, compute_score)
    last = {"importances": [entry for entry in result["by_class"] if entry["class"] == 2]}
    assert_matches_sklearn(last, model, X, y, partial(compute_score, classes=[2]))


def test_metric_without_target_is_prediction_change(xplain):
    X = make_normal_frame(3000)
    model = LinearRegression().fit(X, 3 * X.a - X.b)
    result = xplain("importance", model, X)
    mean_difference = 2 / np.sqrt(np.pi)  # between two standard normal values, on average
    assert result["metric"] == "prediction_change"
    assert get_importances(result) == pytest.approx(
        {"a": 3 * mean_difference, "b": mean_difference, "c": 0}, rel=0.03, abs=1e-9
    )
    assert "how much the predictions move" in xplain.run_command("importance", model, X).output


def test_label_mismatch_error_lists_labels_and_classes(xplain):
    X = make_normal_frame()
    model = LogisticRegression().fit(X, (X.a > 0).astype(int))
    message = xplain.get_error("importance", model, X.assign(y=(X.a > 0) + 1), "--target", "y")
    assert "1, 2" in message
    assert "0, 1" in message


def test_decision_metric_uses_threshold_and_class(xplain):
    X = make_normal_frame()
    y = np.where(make_noisy_target(X) > 0, "ok", "fraud")
    model = LogisticRegression().fit(X, y)
    flags = ["--target", "y", "--metric", "f1", "--threshold", 0.8, "--class", "fraud"]
    result = xplain("importance", model, X.assign(y=y), *flags)

    def compute_score(model, rows, labels):
        return f1_score(labels == "fraud", model.predict_proba(rows)[:, 1] < 0.8)

    assert result["explains"] == {"unit": "probability", "class": "fraud"}
    assert_matches_sklearn(result, model, X, y, compute_score)


def test_by_class_importance_is_one_vs_rest(xplain):
    X = make_normal_frame()
    y = np.where(X.a > 0.5, "x", np.where(X.b > 0, "y", "z"))
    model, table = LogisticRegression().fit(X, y), X.assign(y=y)
    single_class = xplain("importance", model, table, "--target", "y", "--class", "x")

    def compute_score(model, rows, labels):
        return -log_loss(labels == "x", model.predict_proba(rows)[:, 0])

    assert_matches_sklearn(single_class, model, X, y, compute_score)
    by_class = xplain("importance", model, table, "--target", "y", plots=True)["by_class"]
    assert [entry for entry in by_class if entry["class"] == "x"] == single_class["importances"]
    assert (xplain.out / "importance-by-class.png").exists()


def test_classifier_without_probabilities_defaults_to_roc_auc(xplain):
    X = make_normal_frame()
    y = (make_noisy_target(X) > 0).astype(int)
    model, table = LinearSVC(dual=False).fit(X, y), X.assign(y=y)
    result = xplain("importance", model, table, "--target", "y")
    assert result["metric"] == "roc_auc"
    assert_matches_sklearn(result, model, X, y)
    flags = ["--target", "y", "--metric", "neg_log_loss"]
    assert "no probabilities" in xplain.get_error("importance", model, table, *flags)


def test_anomaly_detector_is_scored_by_roc_auc(xplain):
    X = make_normal_frame()
    X.loc[:9, "a"] += 6
    y = np.where(X.index < 10, -1, 1)
    model = IsolationForest(n_estimators=10, random_state=0).fit(X)
    result = xplain("importance", model, X.assign(y=y), "--target", "y")
    compute_score = make_scorer(roc_auc_score, response_method="decision_function")
    assert_matches_sklearn(result, model, X, y, compute_score)


def test_correlated_features_are_reported_and_permuted_as_group(xplain):
    X = make_normal_frame(1000, "ac")
    X["b"] = X.a + 0.01 * np.random.default_rng(3).normal(size=len(X))
    model = LinearRegression().fit(X, X.a - X.b + 0.2 * X.c)
    ungrouped = xplain("importance", model, X)
    assert [pair["features"] for pair in ungrouped["correlated"]] == [["a", "b"]]
    assert get_importances(ungrouped)["a"] > 1
    grouped = xplain("importance", model, X, "--group", "twins=a,b")
    assert get_importances(grouped)["twins"] < 0.02
    assert grouped["correlated"] == []


def test_single_row_uses_replacement_values_from_background(xplain):
    X = make_normal_frame(names="ab")
    model, row = LinearRegression().fit(X, 2 * X.a), pd.DataFrame({"a": [10.0], "b": [0.0]})
    assert "--background" in xplain.get_error("importance", model, row)
    result = xplain("importance", model, row, "--background", X.assign(a=1.0))
    assert get_importances(result) == pytest.approx({"a": 18, "b": 0}, abs=1e-9)


def test_unlabeled_rows_are_excluded_with_note(xplain):
    X = make_normal_frame()
    model, y = LinearRegression().fit(X, X.a), X.a.mask(X.index < 50) + 2
    result = xplain("importance", model, X.assign(y=y), "--target", "y")
    assert (result["row_count"], result["baseline"]) == (150, pytest.approx(-2))
    assert "50 rows" in result["notes"][0]


def test_result_is_independent_of_jobs_and_memory_limit(xplain, monkeypatch):
    X = make_normal_frame(1500)
    model, table = LinearRegression().fit(X, make_noisy_target(X)), X.assign(y=make_noisy_target(X))
    flags = ["--target", "y", "--metric", "r2"]
    expected = xplain("importance", model, table, *flags, "--jobs", 1)
    monkeypatch.setattr(permutation, "_MAX_STORED_PREDICTIONS", 1)
    actual = xplain("importance", model, table, *flags, "--jobs", 2)
    assert actual["importances"] == expected["importances"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--metric", "roc_auc"], "--target"),
        (["--target", "y", "--metric", "roc_aux"], "Did you mean 'roc_auc'"),
        (["--target", "y", "--metric", "roc_auc", "--rows", "0"], "cannot score"),
        (["--method", "shap", "--metric", "accuracy"], "does not apply"),
    ],
)
def test_invalid_metric_is_rejected(xplain, flags, message):
    X = make_normal_frame()
    y = (X.a > 0).astype(int)
    assert message in xplain.get_error(
        "importance", LogisticRegression().fit(X, y), X.assign(y=y), *flags
    )
