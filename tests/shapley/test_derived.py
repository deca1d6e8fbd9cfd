"""Inputs that are derived from several columns, against enumeration of all coalitions."""

from dataclasses import replace

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures
from xgboost import XGBClassifier

from tests.models.composite_cases import make_features
from tests.shapley.factories import compute_brute_force_values, get_row_field
from xplain_cli.shapley import derived
from xplain_cli.shapley.dispatch import select_explainer
from xplain_cli.shapley.exact import compute_exact_values
from xplain_cli.shapley.explainer import ShapleyConfig
from xplain_cli.shapley.game import build_game

FEATURES = make_features(600)
RARE_VALUE = 0.12345
SCORE = FEATURES.x0 * FEATURES.x1 + FEATURES.x3 + (FEATURES.color == "red") * FEATURES.x4.fillna(2)


def add_ratios(frame):
    """Two of the new columns share x1, and one is missing wherever x4 is."""
    red_x4 = frame.x4 * (frame.color == "red")
    return frame.assign(
        ratio=frame.x0 / (9 + frame.x1), product=frame.x1 * frame.x2 * frame.x3, red=red_x4
    )


def fit_pipeline(target, *steps, derive=add_ratios):
    encode = make_column_transformer((OneHotEncoder(), ["color"]), remainder="passthrough")
    return make_pipeline(FunctionTransformer(derive), encode, *steps).fit(FEATURES, target)


def make_booster():
    return XGBClassifier(n_estimators=8, max_depth=4)


@pytest.mark.parametrize(
    ("steps", "class_count", "background_count", "method"),
    [
        ([make_booster()], 2, 530, "tree"),
        ([SimpleImputer(), RandomForestClassifier(3, random_state=0)], 3, 40, "tree"),
        ([SimpleImputer(), LogisticRegression()], 3, 40, "linear"),
    ],
)
def test_values_equal_enumeration(xplain, steps, class_count, background_count, method):
    estimator = fit_pipeline((SCORE.rank() * class_count // 601).astype(int), *steps)
    model, data = xplain.prepare_inputs(
        estimator, make_features(4, seed=2), FEATURES[:background_count]
    )
    if method == "linear":
        weights = np.arange(1.0, background_count + 1)
        data = replace(data, background=replace(data.background, weights=weights))
    outputs, rows = list(range(class_count)), data.rows.feature_matrix
    explainer = select_explainer(model, data, ShapleyConfig(outputs=outputs))
    assert (explainer.method, explainer.exact, model.diagnostics.notes) == (method, True, [])
    game = build_game(model, data, outputs, on_margin=True)
    np.testing.assert_allclose(explainer.base_values, game.base_values, atol=1e-6)
    expected = compute_exact_values(game, False, rows).values
    np.testing.assert_allclose(explainer.explain(rows).values, expected, atol=1e-6)


def test_command_gives_a_group_one_value(xplain):
    features, booster = FEATURES.iloc[:20, :4], LGBMRegressor(n_estimators=5, verbose=-1)
    estimator = make_pipeline(PolynomialFeatures(2), booster).fit(FEATURES.iloc[:, :4], SCORE)
    result = xplain("shap", estimator, features, "--rows", "3", "--group", "ends=x0,x3")
    assert (result["method"], result["exact"], result["reference"]) == ("tree", True, "background")
    groups = [["x0", "x3"], ["x1"], ["x2"]]
    expected = compute_brute_force_values(estimator.predict, features.iloc[3], features, groups)
    np.testing.assert_allclose(get_row_field(result, "values")[0], expected, atol=1e-9)


def test_sparse_encoder_beside_a_derived_column(xplain):
    encode = make_column_transformer(
        (OneHotEncoder(), ["color"]), remainder="passthrough", sparse_threshold=1
    )
    estimator = make_pipeline(FunctionTransformer(add_ratios), encode, make_booster())
    model, data = xplain.prepare_inputs(
        estimator.fit(FEATURES, SCORE > 0), FEATURES[:3], FEATURES[3:30]
    )
    explainer = select_explainer(model, data, ShapleyConfig(outputs=[1]))
    assert explainer.shortcut == "derived"
    rows = data.rows.feature_matrix
    expected = compute_exact_values(build_game(model, data, [1], on_margin=True), False, rows)
    np.testing.assert_allclose(explainer.explain(rows).values, expected.values, atol=1e-6)


def add_product(frame):
    return frame.assign(product=frame.x0 * frame.x1, color=frame.color.astype("category"))


def test_categorical_splits_beside_a_derived_column(xplain):
    booster = LGBMRegressor(n_estimators=5, verbose=-1)
    estimator = make_pipeline(FunctionTransformer(add_product), booster).fit(FEATURES, SCORE)
    model, data = xplain.prepare_inputs(estimator, FEATURES[:3], FEATURES[3:30])
    explainer = select_explainer(model, data, ShapleyConfig(outputs=[0]))
    assert explainer.shortcut == "derived"
    assert (model.capabilities.derived.structure.forests[0].categories_start >= 0).any()
    rows = data.rows.feature_matrix
    expected = compute_exact_values(build_game(model, data, [0], on_margin=True), False, rows)
    np.testing.assert_allclose(explainer.explain(rows).values, expected.values, atol=1e-9)


def add_rare_dependence(frame):
    return frame.assign(ratio=frame.x0 * frame.x1 + frame.x2 * (frame.x3 == RARE_VALUE))


def test_dependence_in_rare_background_rows_is_not_missed(xplain):
    estimator = fit_pipeline(SCORE > 0, make_booster(), derive=add_rare_dependence)
    model, _ = xplain.prepare_inputs(estimator, FEATURES)
    assert {0, 1, 2} in replace(model).capabilities.derived.source_columns
    model.background = model.background.copy()
    model.background[:5, 3] = RARE_VALUE
    assert model.capabilities.derived is None


@pytest.mark.parametrize("reason", ["weights", "cost"])
def test_trees_past_the_limits_use_a_model_agnostic_algorithm(xplain, monkeypatch, reason):
    model, data = xplain.prepare_inputs(fit_pipeline(SCORE > 0, make_booster()), FEATURES[:30])
    if reason == "weights":
        data = replace(data, background=replace(data.background, weights=np.arange(1.0, 31)))
    else:
        monkeypatch.setattr(derived, "_MAX_VECTOR_OPERATIONS", 100)
    assert select_explainer(model, data, ShapleyConfig(outputs=[1])).method == "enumeration"


def add_rare_term(frame):
    return frame.assign(ratio=frame.x0 * frame.x1 + 3 * frame.x2 * (frame.x3 == RARE_VALUE))


def test_dependence_in_a_rare_explained_row_is_not_missed(xplain):
    features = FEATURES.iloc[:, :4]
    estimator = make_pipeline(FunctionTransformer(add_rare_term), LinearRegression())
    estimator.fit(features, features.x0 * features.x1)
    rows, background = features[:300].copy(), features[300:320]
    rows.loc[1, ["x2", "x3"]] = 1.0, RARE_VALUE
    result = xplain("shap", estimator, rows, "--background", background)
    groups = [[name] for name in features]
    expected = compute_brute_force_values(estimator.predict, rows.iloc[1], background, groups)
    assert result["exact"] and abs(expected[2]) > 1
    np.testing.assert_allclose(get_row_field(result, "values")[1], expected, atol=1e-9)
