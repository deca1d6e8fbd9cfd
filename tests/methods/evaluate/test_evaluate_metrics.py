"""Metrics, intervals, calibration and breakdowns, against scikit-learn and closed forms."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    RidgeClassifier,
)
from sklearn.multioutput import MultiOutputClassifier
from xgboost import XGBRegressor

from benchmarks.interval_coverage import TASKS, make_population, measure_coverage
from tests.helpers.labeled import (
    FEATURES,
    TRUE_COEFFICIENTS,
    make_labeled_frame,
    make_logistic_model,
)
from xplain_cli import InputError, evaluate_model
from xplain_cli.metrics.decisions import DECISION_FORMULAS
from xplain_cli.metrics.ranking import measure_average_precision, measure_roc_auc

FRAME = make_labeled_frame(300)
X, MODEL = FRAME[FEATURES], make_logistic_model()
SCORE = FRAME.a + FRAME.y
LABELS = {
    "binary": FRAME.y,
    "classes": pd.cut(SCORE + FRAME.w / 2, [-9, 0, 2, 9], labels=list("pqr")).astype(str),
    "counts": np.exp(SCORE / 2).round(),
}
METRICS_ONLY = {"target": "y", "max_slices": 0, "attribution_samples": 0}


def get_values(estimates):
    return {name: estimate.value for name, estimate in estimates.items()}


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(
    ("estimator", "kind", "names"),
    [
        (LogisticRegression(), "binary", None),
        (LogisticRegression(), "binary", list(DECISION_FORMULAS)),
        (LogisticRegression(), "classes", None),
        (LogisticRegression(), "classes", [name for name in DECISION_FORMULAS if "_" in name]),
        (RidgeClassifier(), "binary", None),
        (LinearRegression(), "counts", ["r2", "neg_mean_squared_error", "explained_variance"]),
        (PoissonRegressor(), "counts", None),
    ],
)
def test_metrics_equal_scikit_learn(estimator, kind, names, weight):
    labels = LABELS[kind]
    estimator.fit(X, labels)
    result = evaluate_model(
        estimator, FRAME.assign(y=labels), metric=names, weight=weight, **METRICS_ONLY
    )
    assert len(result.metrics) >= 3
    for name, estimate in result.metrics.items():
        keywords = {"sample_weight": FRAME.w} if weight else {}
        expected = metrics.get_scorer(name)(estimator, X, labels, **keywords)
        assert estimate.value == pytest.approx(expected, rel=1e-9), name
        assert estimate.low < estimate.value < estimate.high, name
    assert (result.calibration is not None) == isinstance(estimator, LogisticRegression)


def test_multi_label_metrics_equal_scikit_learn():
    frame = FRAME.assign(z=(FRAME.c + FRAME.w > 1).astype(int))
    labels = frame[["y", "z"]]
    model = MultiOutputClassifier(LogisticRegression()).fit(X, labels)
    actual = get_values(evaluate_model(model, frame, target=["y", "z"]).metrics)
    scores = np.column_stack([entry[:, 1] for entry in model.predict_proba(X)])
    assert actual["roc_auc"] == pytest.approx(metrics.roc_auc_score(labels, scores))
    for average in ("macro", "micro"):
        expected = metrics.f1_score(labels, model.predict(X), average=average)
        assert actual[f"f1_{average}"] == pytest.approx(expected)


def test_anomalies_are_the_positive_class():
    model, is_anomaly = (
        IsolationForest(n_estimators=5, random_state=0).fit(X),
        X.abs().max(axis=1) > 2,
    )
    frame = X.assign(y=np.where(is_anomaly, -1, 1))
    result = evaluate_model(model, frame, target="y", attribution_samples=50)
    expected = metrics.roc_auc_score(is_anomaly, -model.score_samples(X))
    assert result.metrics["roc_auc"].value == pytest.approx(expected)
    assert result.loss.mean.value == pytest.approx(np.mean(model.predict(X) != frame.y))
    assert set(result.loss_attribution) == set(FEATURES)


def test_survival_model_gets_concordance_and_no_slices():
    times = np.exp(SCORE)
    model = XGBRegressor(objective="survival:cox", n_estimators=3).fit(X, times)
    result = evaluate_model(model, FRAME.assign(y=times), target="y")
    hazards, is_later = model.predict(X), times.to_numpy()[:, None] > times.to_numpy()
    expected = (1 + np.sign(hazards - hazards[:, None])[is_later].mean()) / 2
    assert get_values(result.metrics) == pytest.approx({"concordance": expected})
    assert (result.slice_reference, result.loss, result.residuals) == (None, None, [])


def test_auc_variance_equals_delong():
    is_positive, measurements, placements = (FRAME.y == 1).to_numpy(), [], []
    for scores in (FRAME.a.round(1).to_numpy(), (FRAME.a - FRAME.b).to_numpy()):
        measurements.append(measure_roc_auc(is_positive, scores, None))
        placements.append((1 + np.sign(scores[is_positive, None] - scores[~is_positive])) / 2)
    for measurement, kernel in (
        (measurements[0], placements[0]),
        (measurements[0].subtract_paired(measurements[1]), placements[0] - placements[1]),
    ):
        variance = sum(means.var(ddof=1) / len(means) for means in map(kernel.mean, (0, 1)))
        assert measurement.value == pytest.approx(kernel.mean())
        assert measurement.standard_error**2 == pytest.approx(variance)


def test_average_precision_deviations_are_derivatives_by_the_weights():
    is_positive, scores = (FRAME.y == 1).to_numpy(), FRAME.a.round(1).to_numpy()
    measurement = measure_average_precision(is_positive, scores, None)
    for row in range(6):
        weights = 1 + 1e-6 * (np.arange(len(scores)) == row)
        shifted = metrics.average_precision_score(is_positive, scores, sample_weight=weights)
        expected = (shifted - measurement.value) / 1e-6
        assert measurement.deviations[row] == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("task", TASKS)
def test_intervals_cover_the_population_value(task):
    coverage = measure_coverage(make_population(task, task != "regression", 20_000), 300, 80)
    assert 0.92 <= np.mean([*coverage.values()]) <= 0.98
    assert min(coverage.values()) >= 0.85


def test_perfect_scores_have_intervals_of_positive_width():
    result = evaluate_model(MODEL, FRAME.assign(y=MODEL.predict(X)), **METRICS_ONLY)
    for name in ("roc_auc", "accuracy", "recall"):
        assert 0.9 < result.metrics[name].low < result.metrics[name].high == pytest.approx(1)


def test_calibration_error_separates_noise_from_overconfidence():
    frame, overconfident = make_labeled_frame(2000), make_logistic_model(3 * TRUE_COEFFICIENTS)
    good, bad = (evaluate_model(m, frame, **METRICS_ONLY) for m in (MODEL, overconfident))
    assert good.calibration.error.low == 0
    assert good.calibration.error.value < good.calibration.uncorrected_error
    probabilities = overconfident.predict_proba(frame[FEATURES])[:, 1]
    deciles = (frame.y - probabilities).groupby(pd.qcut(probabilities, 10), observed=True)
    assert bad.calibration.uncorrected_error == pytest.approx(deciles.mean().abs().mean())
    assert bad.calibration.error.low > 0.08
    assert "miscalibrated" in bad.display_summary.notes[0]
    assert "miscalibrated" not in good.display_summary.notes[0]


def test_confusion_follows_threshold_weights_and_missing_labels(xplain):
    frame = FRAME.assign(y=FRAME.y.where(FRAME.index >= 20))
    flags = "--target", "y", "--weight", "w", "--threshold", 0.3, "--attribution-samples", 50
    result = xplain("evaluate", MODEL, frame, *flags)
    rows = FRAME[20:]
    scores = MODEL.predict_proba(rows[FEATURES])[:, 1]

    def compute_matrix(threshold):
        return metrics.confusion_matrix(rows.y, scores >= threshold, sample_weight=rows.w).tolist()

    assert result["row_count"] == (rows.w > 0).sum()
    assert [entry["decisions"] for entry in result["confusion"]] == compute_matrix(0.3)
    for entry in result["thresholds"][::8]:
        assert compute_matrix(entry["threshold"]) == [
            [entry["true_negatives"], entry["false_positives"]],
            [entry["false_negatives"], entry["true_positives"]],
        ]


def test_residuals_of_a_quantile_model(xplain):
    model = XGBRegressor(objective="reg:quantileerror", quantile_alpha=0.8, n_estimators=5)
    residuals = SCORE - model.fit(X, SCORE).predict(X)
    flags = "--target", "y", "--attribution-samples", 50, "--max-slices", 0
    result = xplain("evaluate", model, FRAME.assign(y=SCORE), *flags, plots=True)
    [entry] = result["residuals"]
    expected = -metrics.mean_pinball_loss(SCORE, model.predict(X), alpha=0.8)
    assert result["metrics"]["neg_mean_pinball_loss"]["value"] == pytest.approx(expected)
    assert entry["mean"]["value"] == pytest.approx(residuals.mean())
    assert entry["fraction_below"]["value"] == pytest.approx((residuals <= 0).mean())
    assert (xplain.out / "evaluate-residuals.png").is_file()


def test_differences_and_segments_are_those_of_the_same_rows():
    old = make_logistic_model([1, 0, 0, 0])
    frame = FRAME.assign(region=np.where(FRAME.index < 10, "tiny", np.where(FRAME.c > 0, "n", "s")))
    result = evaluate_model(MODEL, frame, baseline=old, by="region", **METRICS_ONLY)
    assert [(entry.segment, entry.is_small) for entry in result.segments] == [
        ("n", False),
        ("s", False),
        ("tiny", True),
    ]
    for entry, rows in ((result, frame), (result.segments[0], frame[frame.region == "n"])):
        new_auc, old_auc = (
            metrics.get_scorer("roc_auc")(model, rows[FEATURES], rows.y) for model in (MODEL, old)
        )
        assert entry.metrics["roc_auc"].value == pytest.approx(new_auc)
        assert entry.differences["roc_auc"].value == pytest.approx(new_auc - old_auc)


def test_baseline_keeps_its_saved_threshold(xplain):
    old = {"model": MODEL, "threshold": 0.8}
    flags = "--target", "y", "--metric", "recall", "--attribution-samples", 0
    result = xplain("evaluate", MODEL, FRAME, "--baseline", old, *flags)
    expected = metrics.recall_score(FRAME.y, MODEL.predict_proba(X)[:, 1] >= 0.8)
    assert result["baseline_metrics"]["recall"]["value"] == pytest.approx(expected)
    assert "baseline_threshold" in [entry["subject"] for entry in result["resolutions"]]


def test_inverted_labels_get_a_warning(xplain):
    result = xplain("evaluate", MODEL, FRAME.assign(y=1 - FRAME.y), "--target", "y")
    assert "inverted" in result["warnings"][0]
    assert result["loss_attribution"]["a"] < 0


def test_undefined_default_metric_is_left_out():
    result = evaluate_model(MODEL, FRAME.assign(y=1), **METRICS_ONLY)
    assert "roc_auc" not in result.metrics
    assert result.metrics["accuracy"].value == pytest.approx(MODEL.predict(X).mean())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": None}, "is required"),
        ({"metric": "auc"}, "Did you mean 'roc_auc'"),
        ({"metric": "roc_auc", "where": "y=1"}, "both classes"),
        ({"rows": [0]}, "at least 2 rows"),
        ({"baseline_threshold": 0.2}, "needs baseline"),
        ({"baseline": LinearRegression().fit(X, FRAME.y)}, "one task"),
    ],
)
def test_invalid_input_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        evaluate_model(MODEL, FRAME, **METRICS_ONLY | options)
