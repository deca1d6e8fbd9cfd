"""--exposure and --offset, against each library's own way of taking a per-row margin."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from tests.helpers.oracles import (
    build_marginal_game,
    compute_shapley_interactions,
    compute_shapley_values,
)
from tests.methods.shap.factories import POLICIES
from tests.shapley.factories import get_row_field
from xplain_cli.perturbation.predictor import select_perturbation_predictor

BACKGROUND = POLICIES[100:130]
FEATURES, HAS_CLAIM = POLICIES[["a", "b"]], POLICIES.claims > 0


def fit_xgboost(names=("a", "b"), **settings):
    names = list(names)
    estimator = xgboost.XGBRegressor(objective="count:poisson", n_estimators=8, **settings)
    estimator.fit(POLICIES[names], POLICIES.claims, base_margin=np.log(POLICIES.years))
    return estimator, lambda rows: estimator.predict(
        rows[names], base_margin=np.log(rows.years), output_margin=True
    )


def fit_lightgbm():
    estimator = lightgbm.LGBMRegressor(objective="poisson", n_estimators=8, verbose=-1)
    estimator.fit(FEATURES, POLICIES.claims, init_score=np.log(POLICIES.years))
    return (
        estimator,
        lambda rows: estimator.predict(rows[["a", "b"]], raw_score=True) + np.log(rows.years),
    )


def fit_glm(names=("a", "b")):
    """With `years` among the names, it is a category of a sparse pipeline as well."""
    names = list(names)
    encoder = make_column_transformer(
        (OneHotEncoder(), names[2:]), remainder="passthrough", sparse_threshold=1
    )
    estimator = make_pipeline(encoder, PoissonRegressor(alpha=0.01))
    estimator.fit(POLICIES[names], POLICIES.claims / POLICIES.years)
    return estimator, lambda rows: np.log(estimator.predict(rows[names]) * rows.years)


POISSON_MODELS = {
    "xgboost": fit_xgboost,
    "xgboost, base_score": lambda: fit_xgboost(base_score=7),
    "xgboost, exposure as input": lambda: fit_xgboost(["a", "b", "years"]),
    "xgboost, gblinear": lambda: fit_xgboost(booster="gblinear"),
    "lightgbm": fit_lightgbm,
    "glm": fit_glm,
    "glm, exposure as category": lambda: fit_glm(["a", "b", "years"]),
}
FEATURE_GROUPS = [["a"], ["b"], ["years"]]


@pytest.mark.parametrize("name", POISSON_MODELS)
def test_exposure_values_equal_definition(xplain, name):
    estimator, predict_margin = POISSON_MODELS[name]()
    arguments = estimator, POLICIES[:5], "--background", BACKGROUND, "--exposure", "years"
    result = xplain("shap", *arguments, "--interactions")
    assert (result["features"], result["explains"]["unit"]) == (["a", "b", "years"], "log")
    assert result["method"] == ("linear" if "gblinear" in name or "glm" in name else "tree")
    margins = np.asarray(predict_margin(POLICIES[:5]))
    np.testing.assert_allclose([row["prediction"] for row in result["rows"]], margins, atol=1e-5)
    np.testing.assert_allclose([row["decision"] for row in result["rows"]], np.exp(margins), 1e-5)
    game = build_marginal_game(predict_margin, POLICIES.iloc[0], BACKGROUND, FEATURE_GROUPS)
    actual = [list(table_row.values()) for table_row in result["rows"][0]["interactions"].values()]
    np.testing.assert_allclose(actual, compute_shapley_interactions(game), atol=1e-5)
    np.testing.assert_allclose(
        get_row_field(result, "values")[0], compute_shapley_values(game), atol=1e-5
    )

    result = xplain("shap", *arguments, "--unit", "prediction")
    game = build_marginal_game(
        lambda rows: np.exp(predict_margin(rows)), POLICIES.iloc[0], BACKGROUND, FEATURE_GROUPS
    )
    np.testing.assert_allclose(
        get_row_field(result, "values")[0], compute_shapley_values(game), atol=1e-4
    )


@pytest.mark.parametrize("name", POISSON_MODELS)
@pytest.mark.parametrize("variant_count", [1, 10**6])
def test_perturbation_predictor_applies_exposure_and_offset(xplain, name, variant_count):
    estimator, predict_margin = POISSON_MODELS[name]()
    model, data = xplain.prepare_inputs(estimator, POLICIES, exposure="years", offset="shift")
    assert model.offset_columns == (2, 3)
    predictor = select_perturbation_predictor(model, len(POLICIES), variant_count)
    prepared_rows = predictor.prepare_rows(data.rows.feature_matrix)
    replacement_rows = predictor.encode(data.rows.feature_matrix)
    replacement_indices = np.random.default_rng(0).permutation(len(POLICIES))[None]
    for j, column in enumerate(["a", "b", "years", "shift"]):
        for actual, indices in (
            (
                prepared_rows.predict_replacements([j], replacement_rows, replacement_indices),
                replacement_indices[0],
            ),
            (prepared_rows.predict_grid([j], replacement_rows[7:8]), 7),
        ):
            rows = POLICIES.assign(**{column: POLICIES[column].to_numpy()[indices]})
            expected = np.exp(predict_margin(rows) + rows["shift"])
            np.testing.assert_allclose(actual[0, :, 0], expected, rtol=1e-5)


@pytest.mark.parametrize("engine", ["auto", "shap"])
@pytest.mark.parametrize("row_count", [2, 300])
def test_tree_covers_with_exposure_equal_xgboost_contributions(xplain, engine, row_count):
    (estimator, predict_margin), rows = fit_xgboost(), POLICIES[:row_count]
    result = xplain("shap", estimator, rows, "--exposure", "years", "--engine", engine)
    matrix = xgboost.DMatrix(rows[["a", "b"]])
    contributions = estimator.get_booster().predict(matrix, pred_contribs=True)[:, :2]
    reference = np.log(rows.years).mean() if row_count >= 20 else 0
    expected = np.column_stack([contributions, np.log(rows.years) - reference])
    np.testing.assert_allclose(get_row_field(result, "values"), expected, atol=1e-5)
    totals = result["rows"][0]["base_value"] + expected.sum(axis=1)
    np.testing.assert_allclose(totals, predict_margin(rows), atol=1e-5)


def test_constant_exposure_is_unmeasured(xplain):
    result = xplain("shap", fit_xgboost()[0], POLICIES.assign(years=3), "--exposure", "years")
    assert result["unmeasured_features"] == ["years"]


def test_binary_offset_equals_xgboost_base_margin(xplain):
    estimator = xgboost.XGBClassifier(n_estimators=8, base_score=0.2)
    estimator.fit(FEATURES, HAS_CLAIM, base_margin=POLICIES["shift"])
    result = xplain("shap", estimator, POLICIES, "--offset", "shift", "--class", "all")
    expected = estimator.predict_proba(FEATURES, base_margin=POLICIES["shift"])
    actual = expit([row["prediction"] for row in result["rows"]]).reshape(-1, 2)
    np.testing.assert_allclose(actual, expected, atol=1e-6)
    decisions = estimator.predict(FEATURES, base_margin=POLICIES["shift"])
    assert [row["decision"] for row in result["rows"][::2]] == decisions.tolist()


@pytest.mark.parametrize(
    "estimator", [LogisticRegression(), GradientBoostingClassifier(n_estimators=5)]
)
def test_offset_moves_decision_at_threshold(xplain, estimator):
    estimator.fit(FEATURES, HAS_CLAIM)
    probabilities = expit(estimator.decision_function(FEATURES) + POLICIES["shift"])
    for options, threshold in (((), 0.5), (("--threshold", 0.8), 0.8)):
        result = xplain("shap", estimator, POLICIES, "--offset", "shift", *options)
        assert [row["decision"] for row in result["rows"]] == list(probabilities >= threshold)


@pytest.mark.parametrize(
    ("estimator", "target", "flag", "message"),
    [
        (KNeighborsRegressor(), POLICIES.claims, "--offset", "has no margin"),
        (RandomForestClassifier(2), HAS_CLAIM, "--offset", "has no margin"),
        (LinearRegression(), POLICIES.claims, "--exposure", "needs a model with a log link"),
        (LogisticRegression(), POLICIES.claims.clip(0, 2), "--offset", "each of its 3 classes"),
        (
            FixedThresholdClassifier(LogisticRegression(), threshold=0.8),
            HAS_CLAIM,
            "--offset",
            "--threshold",
        ),
    ],
)
def test_unsupported_model_is_rejected(xplain, estimator, target, flag, message):
    assert message in xplain.get_error(
        "shap", estimator.fit(FEATURES, target), POLICIES, flag, "years"
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["lime", "--rows", 0],
        ["counterfactual", "--rows", 0, "--desired", "0:0.01"],
        ["similar", "--rows", 0],
    ],
)
def test_other_commands_report_prediction_with_exposure(xplain, arguments):
    (command, *options), (estimator, predict_margin) = arguments, fit_xgboost()
    result = xplain(command, estimator, POLICIES, "--exposure", "years", *options)
    assert result["rows"][0]["decision"] == pytest.approx(np.exp(predict_margin(POLICIES)[0]), 1e-5)


def test_selected_row_of_zero_weight_is_explained_against_the_weighted_background(xplain):
    features = pd.DataFrame({"a": np.arange(40.0), "b": np.arange(40.0) % 3})
    weights = np.arange(40) % 4
    model = LinearRegression().fit(features, 2 * features.a + features.b)
    result = xplain("shap", model, features.assign(w=weights), "--weight", "w", "--rows", 0)
    expected = -2 * np.average(features.a, weights=weights)
    assert result["rows"][0]["values"]["a"] == pytest.approx(expected)
    assert result["summary"]["mean_abs"]["a"] == pytest.approx(abs(expected))
    assert any("equal weights" in note for note in result["notes"])
