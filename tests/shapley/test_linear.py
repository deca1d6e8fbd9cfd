"""Shapley values of linear models, against closed forms and brute force."""

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import CCA, PLSRegression
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    RANSACRegressor,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures
from xgboost import XGBClassifier

from tests.shapley.factories import (
    assert_additive,
    compute_brute_force_values,
    get_row_field,
    make_gaussian_frame,
)


def test_linear_values_use_whole_background(xplain):
    frame = np.exp(2 * make_gaussian_frame(1000, 3))
    model = LinearRegression().fit(frame, frame @ [1, -2, 3] + 5)
    result = xplain("shap", model, frame)
    assert (result["method"], result["exact"], result["background_rows"]) == ("linear", True, 1000)
    assert_additive(result, model.predict(frame).mean())
    expected = (frame - frame.mean()) * [1, -2, 3]
    np.testing.assert_allclose(get_row_field(result, "values"), expected, atol=1e-7)


@pytest.mark.parametrize("sparse_threshold", [0, 1])
@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_pipelines_are_explained_in_the_csv_columns(xplain, classes, sparse_threshold):
    frame = make_gaussian_frame(60, 2).assign(color=["red", "green", "blue"] * 20)
    label = np.array(["a", "b", "c"])[(frame.x0.rank() // 21).astype(int) % classes]
    frame.loc[::7, "x1"] = np.nan
    prepare = make_column_transformer(
        (OneHotEncoder(), ["color"]),
        remainder=SimpleImputer(add_indicator=True),
        sparse_threshold=sparse_threshold,
    )
    model = make_pipeline(prepare, LogisticRegression()).fit(frame, label)
    result = xplain("shap", model, frame, "--rows", "7", "--class", "all")
    assert (result["method"], result["explains"]["unit"]) == (
        "linear",
        "log_odds" if classes == 2 else "margin",
    )

    def predict_margins(rows):
        scores = model.decision_function(rows)
        return np.column_stack([-scores, scores]) if classes == 2 else scores

    expected = [
        compute_brute_force_values(predict_margins, frame.iloc[7], frame, output=k)
        for k in range(classes)
    ]
    np.testing.assert_allclose(get_row_field(result, "values"), expected, atol=1e-9)


def test_group_values_are_sums_with_zero_interactions(xplain):
    frame = make_gaussian_frame(30, 3)
    model = LinearRegression().fit(frame, frame @ [1, 2, 3])
    (row,) = xplain("shap", model, frame, "--rows=4", "--group=g=x0,x2", "--interactions")["rows"]
    deviations = frame.iloc[4] - frame.mean()
    assert row["values"] == pytest.approx(
        {"g": deviations.x0 + 3 * deviations.x2, "x1": 2 * deviations.x1}
    )
    assert row["interactions"]["g"] == {"g": row["values"]["g"], "x1": 0}


def test_log_link_values_equal_definition(xplain):
    frame = make_gaussian_frame(40, 2)
    model = PoissonRegressor().fit(frame, np.exp(3 + frame.x0 / 2 - frame.x1))
    result = xplain("shap", model, frame, "--rows", "0")
    scale = {"log": np.log, "value": np.asarray}[result["explains"]["unit"]]
    expected = compute_brute_force_values(
        lambda rows: scale(model.predict(rows)), frame.iloc[0], frame
    )
    np.testing.assert_allclose(get_row_field(result, "values")[0], expected)


def test_polynomial_features_have_exact_linear_values(xplain):
    frame = make_gaussian_frame(40, 3)
    model = make_pipeline(PolynomialFeatures(), LinearRegression()).fit(frame, frame.x0 * frame.x1)
    result = xplain("shap", model, frame, "--rows", "0")
    assert result["method"] == "linear"
    expected = compute_brute_force_values(model.predict, frame.iloc[0], frame)
    np.testing.assert_allclose(get_row_field(result, "values")[0], expected, atol=1e-9)


@pytest.mark.parametrize(
    "estimator",
    [PLSRegression(2), CCA(1), RANSACRegressor(random_state=0), KernelRidge()],
    ids=repr,
)
def test_regressors_without_a_plain_intercept_are_linear(xplain, estimator):
    frame = make_gaussian_frame(40, 3) * [1, 5, 0.1] + 7
    estimator.fit(frame, frame @ [1, -2, 3] + frame.x0**2)
    result = xplain("shap", estimator, frame, "--rows", "3")
    expected = compute_brute_force_values(estimator.predict, frame.iloc[3], frame)
    assert result["method"] == "linear"
    np.testing.assert_allclose(get_row_field(result, "values"), [expected], atol=1e-8)


@pytest.mark.parametrize(("missing", "engine"), [(np.nan, []), (-99, ["--engine", "shap"])])
@pytest.mark.filterwarnings("ignore:.*gblinear")
def test_gblinear_gives_a_missing_value_no_term(xplain, missing, engine):
    frame = make_gaussian_frame(40, 3) + 2
    label = frame.x0 > frame.x1
    frame.loc[::3, "x1"] = missing
    booster = XGBClassifier(booster="gblinear", n_estimators=10, missing=missing).fit(frame, label)
    result = xplain("shap", booster, frame, "--rows", "3", *engine)
    expected = compute_brute_force_values(
        lambda rows: booster.predict(rows, output_margin=True), frame.iloc[3], frame
    )
    assert result["method"] == ("shap.LinearExplainer" if engine else "linear")
    np.testing.assert_allclose(get_row_field(result, "values"), [expected], atol=1e-5)
