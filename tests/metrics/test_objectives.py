"""Each objective's default metric, against scikit-learn and brute force."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMRanker, LGBMRegressor
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import (
    GammaRegressor,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    TweedieRegressor,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC
from xgboost import DMatrix, XGBRegressor, train

from tests.helpers.frames import make_normal_frame
from tests.helpers.importance import assert_matches_sklearn, get_importances
from tests.metrics.factories import NOISE, POSITIVE, X, compute_concordance
from xplain_cli.metrics.concordance import Concordance

COUNTS = np.random.default_rng(2).poisson(POSITIVE)
FRACTIONS = POSITIVE / (1 + POSITIVE)
make_lightgbm = partial(LGBMRegressor, n_estimators=10, verbose=-1, n_jobs=1)
make_xgboost = partial(XGBRegressor, n_estimators=10, max_depth=2, n_jobs=1)


def make_scoring(compute_loss):
    return lambda model, rows, labels: -compute_loss(labels, model.predict(rows))


def compute_cross_entropy(labels, predictions):
    return -np.mean(labels * np.log(predictions) + (1 - labels) * np.log(1 - predictions))


@pytest.mark.parametrize(
    ("model", "labels", "name", "compute_loss"),
    [
        (PoissonRegressor(), COUNTS, "neg_mean_poisson_deviance", metrics.mean_poisson_deviance),
        (GammaRegressor(), POSITIVE, "neg_mean_gamma_deviance", metrics.mean_gamma_deviance),
        (
            TweedieRegressor(power=1.3),
            COUNTS,
            "neg_mean_tweedie_deviance",
            partial(metrics.mean_tweedie_deviance, power=1.3),
        ),
        (
            make_lightgbm(objective="quantile", alpha=0.9),
            POSITIVE,
            "neg_mean_pinball_loss",
            partial(metrics.mean_pinball_loss, alpha=0.9),
        ),
        (
            make_lightgbm(objective="l1"),
            POSITIVE,
            "neg_mean_absolute_error",
            metrics.mean_absolute_error,
        ),
        (
            make_lightgbm(objective="mape"),
            POSITIVE,
            "neg_mean_absolute_percentage_error",
            metrics.mean_absolute_percentage_error,
        ),
        (
            make_xgboost(objective="reg:squaredlogerror"),
            POSITIVE,
            "neg_root_mean_squared_log_error",
            metrics.root_mean_squared_log_error,
        ),
        (make_xgboost(objective="reg:logistic"), FRACTIONS, "neg_log_loss", compute_cross_entropy),
    ],
)
def test_default_metric_is_the_loss_of_the_objective(xplain, model, labels, name, compute_loss):
    result = xplain("importance", model.fit(X, labels), X.assign(y=labels), "--target", "y")
    assert result["metric"] == name
    assert_matches_sklearn(result, model, X, labels, make_scoring(compute_loss), tolerance=1e-6)


def test_labels_outside_the_domain_of_a_deviance_get_rmse_unless_it_is_requested(xplain):
    model, table = GammaRegressor().fit(X, POSITIVE), X.assign(y=COUNTS)
    flags = ["--target", "y", "--metric"]
    assert xplain("importance", model, table, *flags[:2])["metric"] == "neg_root_mean_squared_error"
    assert "above 0" in xplain.get_error(
        "importance", model, table, *flags, "neg_mean_gamma_deviance"
    )
    result = xplain("importance", model, table, *flags, "neg_mean_poisson_deviance")
    assert_matches_sklearn(result, model, X, COUNTS)


def test_several_quantiles_are_scored_against_one_target_column(xplain):
    levels = [0.1, 0.5, 0.9]
    model = make_xgboost(objective="reg:quantileerror", quantile_alpha=levels).fit(X, POSITIVE)
    expected = [
        -metrics.mean_pinball_loss(POSITIVE, predictions, alpha=level)
        for level, predictions in zip(levels, model.predict(X).T, strict=True)
    ]
    arguments = ["importance", model, X.assign(y=POSITIVE), "--target", "y"]
    assert xplain(*arguments)["baseline"] == pytest.approx(np.mean(expected))
    assert xplain(*arguments, "--class", 2)["baseline"] == pytest.approx(expected[2])


def test_cox_model_is_scored_by_concordance_with_negative_times_censored(xplain):
    times = 5 * np.exp(-X.a + 0.3 * NOISE)
    labels = times.where(X.index % 4 > 0, -times / 2)
    model = make_xgboost(objective="survival:cox").fit(X, labels)
    arguments = ["importance", model, X.assign(time=labels), "--target", "time"]
    result = xplain(*arguments)

    def score_concordance(model, rows, labels):
        return compute_concordance(
            labels.abs(), labels.where(labels > 0, np.inf), -model.predict(rows)
        )

    assert (result["metric"], next(iter(get_importances(result)))) == ("concordance", "a")
    assert_matches_sklearn(result, model, X, labels, score_concordance)
    assert "hazard" in xplain.get_error(*arguments, "--metric", "r2")


def test_aft_model_takes_a_lower_and_an_upper_bound(xplain):
    lower = 5 * POSITIVE
    upper = (lower * np.resize([1, 1.5, 1], len(X))).where(X.index % 4 > 0, np.inf)
    matrix = DMatrix(X, label_lower_bound=lower, label_upper_bound=upper)
    model = train({"objective": "survival:aft", "max_depth": 2, "nthread": 1}, matrix, 5)
    expected = compute_concordance(lower, upper, model.predict(matrix))
    for unbounded in (np.inf, np.nan, -1):
        table = X.assign(lower=lower, upper=upper.replace(np.inf, unbounded))
        result = xplain("importance", model, table, "--target", "lower,upper")
        assert result["baseline"] == pytest.approx(expected)
    table = X.assign(time=lower, event=1)
    assert "event flag" in xplain.get_error("importance", model, table, "--target", "time,event")


def test_ranker_is_scored_by_the_order_of_its_scores(xplain):
    grades = np.minimum(COUNTS, 3)
    model = LGBMRanker(n_estimators=5, verbose=-1, n_jobs=1).fit(X, grades, group=[40] * 3)
    result = xplain("importance", model, X.assign(y=grades), "--target", "y")
    assert result["baseline"] == pytest.approx(
        compute_concordance(grades, grades, model.predict(X))
    )
    table = X.assign(y=1 * (grades > 0))
    result = xplain("importance", model, table, "--target", "y", "--metric", "roc_auc")
    assert result["baseline"] == pytest.approx(metrics.roc_auc_score(table.y, model.predict(X)))


@given(
    st.lists(
        st.tuples(
            st.integers(0, 5),
            st.sampled_from([0, 0, 1, 2, np.inf]),
            st.integers(0, 4),
            st.integers(1, 3),
        ),
        max_size=30,
    )
)
def test_concordance_equals_its_definition_under_ties_censoring_and_weights(rows):
    lower, widths, scores, weights = np.array([(0, 0, 1, 1), (1, 0, 1, 1), *rows], dtype=float).T
    actual = Concordance(lower, lower + widths, weights).compute_index(scores)
    assert actual == pytest.approx(compute_concordance(lower, lower + widths, scores, weights))


@pytest.mark.parametrize(
    ("model", "metric", "scoring"),
    [
        (OneVsRestClassifier(LinearSVC()), None, "roc_auc"),
        (OneVsRestClassifier(LogisticRegression()), "f1_micro", None),
        (OneVsRestClassifier(LogisticRegression()), "accuracy", None),
        (
            OneVsRestClassifier(LogisticRegression()),
            None,
            lambda model, rows, y: -compute_cross_entropy(y.values, model.predict_proba(rows)),
        ),
        (RandomForestClassifier(5, random_state=0), "f1_macro", None),
        (OneVsRestClassifier(LogisticRegression()), "roc_auc_ovr", None),
    ],
)
def test_multi_label_model_is_scored_label_by_label(xplain, model, metric, scoring):
    labels = 1 * pd.DataFrame({"u": X.a + NOISE > 0, "v": X.b + NOISE > 0.5, "w": X.c > 0})
    model.fit(X.values, labels.values)
    flags = ["--target", "u,v,w", *["--metric", metric] * bool(metric)]
    result = xplain("importance", model, X.join(labels.astype({"w": bool})), *flags)
    scorer = metrics.get_scorer(scoring or metric)
    assert_matches_sklearn(result, model, X, labels, lambda m, rows, y: scorer(m, rows.values, y))


def test_repeats_are_limited_before_memory_is_taken(xplain):
    model = LinearRegression().fit(X, X.a)
    assert "--repeats" in xplain.get_error("importance", model, X, "--repeats", 10**9)
    message = xplain.get_error(
        "importance", model, make_normal_frame(30_000).round(1), "--repeats", 10_000
    )
    assert "--repeats must be at most 8,333" in message
