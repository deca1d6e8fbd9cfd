"""`--engine shap`: the shap package's values in xplain's result format."""

import numpy as np
import pandas as pd
import pytest
import shap
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVR
from xgboost import XGBClassifier, XGBRegressor

from tests.helpers.formulas import ArrayFunctionModel
from tests.shapley.factories import (
    compute_brute_force_values,
    compute_interactions,
    compute_sum,
    get_row_field,
    make_gaussian_frame,
)

ENGINE = "--engine", "shap"


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(4, max_depth=4, random_state=0),
        XGBClassifier(n_estimators=5),
        LGBMClassifier(n_estimators=5, verbose=-1),
        LogisticRegression(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_both_engines_agree_in_shape_and_value(xplain, model, classes):
    frame = make_gaussian_frame(150, 3)
    model = clone(model).fit(
        frame, np.digitize(frame.x0 + frame.x1 * frame.x2, [-0.4, 0.4][: classes - 1])
    )
    arguments = "shap", model, frame, "--rows", "0-5", "--class", "all"
    expected, actual = xplain(*arguments), xplain(*arguments, *ENGINE)
    assert actual["method"] in ("shap.TreeExplainer", "shap.LinearExplainer")
    assert expected.keys() == actual.keys()
    for name in ("explains", "exact", "reference", "background_rows"):
        assert expected[name] == actual[name]
    for expected_row, actual_row in zip(expected["rows"], actual["rows"], strict=True):
        assert expected_row.keys() == actual_row.keys()
        assert expected_row["base_value"] == pytest.approx(actual_row["base_value"], abs=1e-4)
    np.testing.assert_allclose(
        get_row_field(actual, "values"), get_row_field(expected, "values"), atol=1e-4
    )


def test_values_and_interactions_equal_tree_explainer(xplain):
    frame = make_gaussian_frame(80, 3)
    model = XGBRegressor(n_estimators=5).fit(frame, frame.x0 * frame.x1 + frame.x2)
    result = xplain("shap", model, frame, "--interactions", *ENGINE)
    explainer = shap.TreeExplainer(model)
    np.testing.assert_array_equal(get_row_field(result, "values"), explainer.shap_values(frame))
    pairs = [row["interactions"]["x0"]["x1"] for row in result["rows"]]
    np.testing.assert_array_equal(pairs, explainer.shap_interaction_values(frame)[:, 0, 1])


def test_summed_one_hot_values_are_marked_inexact(xplain):
    frame = pd.DataFrame({"level": list("abcdefghij") * 30})
    encode = make_column_transformer((OneHotEncoder(), ["level"]))
    model = make_pipeline(encode, XGBRegressor(n_estimators=9)).fit(frame, np.arange(300) % 10 * 10)
    result = xplain("shap", model, frame, "--rows", "0-9", *ENGINE)
    assert not result["exact"]
    assert any("added up" in note for note in result["notes"])
    totals = [row["base_value"] + row["values"]["level"] for row in result["rows"]]
    np.testing.assert_allclose(totals, model.predict(frame[:10]), atol=1e-3)


def test_non_additive_backend_values_are_rejected(xplain):
    frame = make_gaussian_frame(300, 1).assign(c=pd.Categorical(np.arange(300) % 3))
    model = HistGradientBoostingRegressor(max_iter=40, categorical_features=[1])
    model.fit(frame, np.array([0, 10, 5])[frame.c.astype(int)])
    message = xplain.get_error("shap", model, frame, *ENGINE)
    assert "do not add up" in message
    assert "Omit --engine shap" in message


def test_other_models_get_the_kernel_explainer(xplain):
    frame = make_gaussian_frame(30, 4)
    model = SVR().fit(frame, frame.x0 * frame.x1)
    result = xplain("shap", model, frame, "--rows", "2", "--group", "g=x0,x3", *ENGINE)
    assert (result["method"], result["exact"]) == ("shap.KernelExplainer", True)
    expected = compute_brute_force_values(
        model.predict, frame.iloc[2], frame, [["x0", "x3"], ["x1"], ["x2"]]
    )
    np.testing.assert_allclose(get_row_field(result, "values")[0], expected, atol=1e-8)


def test_sampled_values_equal_seeded_kernel_explainer(xplain):
    rows = make_gaussian_frame(6, 14)
    background = make_gaussian_frame(5, 14, seed=1)
    model = ArrayFunctionModel(compute_interactions)
    result = xplain(
        "shap", model, rows, "--background", background, "--jobs=2", "--seed=3", *ENGINE
    )
    assert not result["exact"]
    np.random.seed(3)
    explainer = shap.KernelExplainer(model.predict, background)
    expected = explainer.shap_values(rows[5:], l1_reg=0, silent=True)
    np.testing.assert_allclose(get_row_field(result, "values")[5:], expected, atol=1e-9)


def test_kernel_explainer_restores_global_random_state(xplain):
    np.random.seed(7)
    expected = np.random.random(3)
    np.random.seed(7)
    rows, background = make_gaussian_frame(1, 14), make_gaussian_frame(2, 14, seed=1)
    xplain("shap", ArrayFunctionModel(compute_sum), rows, "--background", background, *ENGINE)
    np.testing.assert_array_equal(np.random.random(3), expected)


def test_subsampled_background_is_reported(xplain):
    result = xplain(
        "shap", ArrayFunctionModel(compute_sum), make_gaussian_frame(300, 3), "--rows", "0", *ENGINE
    )
    assert (result["exact"], result["background_rows"]) == (False, 100)
    assert any("100 of the 300" in note for note in result["notes"])


def test_unsupported_interactions_are_rejected(xplain):
    message = xplain.get_error(
        "shap",
        ArrayFunctionModel(compute_sum),
        make_gaussian_frame(20, 3),
        "--interactions",
        *ENGINE,
    )
    assert "only for trees" in message
