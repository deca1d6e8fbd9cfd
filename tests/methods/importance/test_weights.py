"""--weight, against scikit-learn's sample_weight and against repeated rows."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import get_scorer

from tests.helpers.frames import make_normal_frame
from tests.helpers.importance import get_importances, make_noisy_target

X = make_normal_frame(150)
WEIGHTS = np.where(X.a > 0.5, 6, np.resize([0, 1, 2], len(X)))


@pytest.mark.parametrize(
    "metric",
    ["neg_log_loss", "roc_auc", "accuracy", "f1", "neg_root_mean_squared_error", "neg_max_error"],
)
def test_baseline_matches_repeated_rows(xplain, metric):
    labels = make_noisy_target(X) if "error" in metric else 1 * (make_noisy_target(X) > 0)
    model = (LinearRegression() if "error" in metric else LogisticRegression()).fit(X, labels)
    flags = ["--target", "y", "--weight", "w", "--metric", metric]
    result = xplain("importance", model, X.assign(y=labels, w=WEIGHTS), *flags)
    repeated = X.index.repeat(WEIGHTS)
    expected = get_scorer(metric)(model, X.loc[repeated], labels[repeated])
    assert result["baseline"] == pytest.approx(expected)


def test_replacement_rows_are_sampled_in_proportion_to_weights(xplain):
    model = LinearRegression().fit(X, X.a)
    result = xplain("importance", model, X.assign(w=WEIGHTS), "--weight", "w", "--repeats", 300)
    differences = np.abs(np.subtract.outer(X.a.values, X.a.values))
    expected = np.average(differences, weights=np.outer(WEIGHTS, WEIGHTS))
    assert get_importances(result)["a"] == pytest.approx(expected, rel=0.015)


def test_rows_of_weight_zero_have_no_influence(xplain):
    model, table = (
        LinearRegression().fit(X, make_noisy_target(X)),
        X.assign(y=make_noisy_target(X), w=1 * (WEIGHTS > 0)),
    )
    actual = xplain("importance", model, table, "--target", "y", "--weight", "w")
    expected = xplain("importance", model, table[table.w > 0], "--target", "y")
    assert actual["importances"] == expected["importances"]


@pytest.mark.parametrize("method", ["shap", "native"])
def test_deterministic_methods_equal_those_on_repeated_rows(xplain, method):
    model, flags = LinearRegression().fit(X, make_noisy_target(X)), ["--method", method]
    actual = xplain("importance", model, X.assign(w=WEIGHTS), "--weight", "w", *flags)
    expected = xplain("importance", model, X.loc[X.index.repeat(WEIGHTS)], *flags)
    for field in ("mean", "std"):
        assert get_importances(actual, field) == pytest.approx(get_importances(expected, field))


@pytest.mark.parametrize("method", ["permutation", "shap", "native"])
def test_constant_column_is_not_measured_unless_a_background_varies_it(xplain, method):
    arguments = ["importance", LinearRegression().fit(X, X.a), X.assign(a=2.0), "--method", method]
    result = xplain(*arguments, plots=method == "permutation")
    assert (result["unmeasured_features"], set(get_importances(result))) == (["a"], {"b", "c"})
    result = xplain(*arguments, "--background", X)
    assert (result["unmeasured_features"], next(iter(get_importances(result)))) == ([], "a")
