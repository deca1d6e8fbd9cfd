"""--weight in SHAP: integer weights equal repeated rows, and any weights equal the definition."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestRegressor, VotingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.svm import SVR

from tests.helpers.formulas import ArrayFunctionModel
from tests.helpers.oracles import (
    build_marginal_game,
    compute_shapley_interactions,
    compute_shapley_values,
)
from tests.helpers.workspace import Workspace
from tests.shapley.factories import (
    compute_interactions,
    compute_product,
    get_row_field,
    make_gaussian_frame,
)
from xplain_cli.shapley import agnostic
from xplain_cli.shapley.dispatch import select_explainer
from xplain_cli.shapley.explainer import ShapleyConfig
from xplain_cli.trees.kernels import shap_interventional, shap_lookup

FRAME = make_gaussian_frame(90, 3).round(2)
TARGET = FRAME.prod(axis=1) + FRAME.x0
FOREST = RandomForestRegressor(3, max_depth=5, random_state=0).fit(FRAME, TARGET)
LINEAR = LinearRegression().fit(FRAME, TARGET)
ENSEMBLE = VotingRegressor([("linear", LINEAR), ("forest", FOREST)]).fit(FRAME, TARGET)


def make_skewed_weights(frame):
    """Correlated with the first column, so that ignoring them moves every value."""
    return np.exp(frame.x0) * (np.arange(len(frame)) % 7 > 0)


def compute_exact_values(estimator, rows, background, weights):
    games = [
        build_marginal_game(estimator.predict, row, background, weights=weights)
        for _, row in rows.iterrows()
    ]
    return np.array([compute_shapley_values(game) for game in games])


@pytest.mark.parametrize(
    ("estimator", "engine", "method"),
    [
        (FOREST, "auto", "tree"),
        (LINEAR, "auto", "linear"),
        (ENSEMBLE, "auto", "blend"),
        (ArrayFunctionModel(compute_product), "auto", "enumeration"),
        (SVR().fit(FRAME, TARGET), "auto", "enumeration"),
        (LINEAR, "shap", "shap.LinearExplainer"),
        (ArrayFunctionModel(compute_product), "shap", "shap.KernelExplainer"),
    ],
)
def test_weighted_values_equal_definition(xplain, estimator, engine, method):
    weights = make_skewed_weights(FRAME)
    options = "--background", FRAME.assign(w=weights), "--weight", "w", "--engine", engine
    result = xplain("shap", estimator, FRAME[:3], *options)
    assert (result["method"], result["background_rows"]) == (method, np.count_nonzero(weights))
    expected = compute_exact_values(estimator, FRAME[:3], FRAME, weights)
    np.testing.assert_allclose(get_row_field(result, "values"), expected, atol=1e-7)
    expected_base = np.average(estimator.predict(FRAME), weights=weights)
    assert result["rows"][0]["base_value"] == pytest.approx(expected_base)


@pytest.mark.parametrize("engine", ["auto", "shap"])
@settings(max_examples=4)
@given(st.lists(st.integers(0, 4), min_size=30, max_size=30).filter(any))
def test_integer_weights_equal_repeated_rows(tmp_path_factory, engine, weights):
    xplain = Workspace(tmp_path_factory.mktemp("case"))
    weighted, repeated = FRAME[:30].assign(w=weights), FRAME.loc[np.repeat(range(30), weights)]
    options = ["--engine", engine, *["--interactions"] * (engine == "auto")]
    actual = xplain("shap", FOREST, weighted, "--background", weighted, "--weight", "w", *options)
    expected = xplain("shap", FOREST, repeated, "--background", repeated, *options)
    assert actual["summary"]["mean_abs"] == pytest.approx(expected["summary"]["mean_abs"])
    pair_strengths = [
        sorted(pair["mean_abs"] for pair in result["summary"].get("pairs", []))
        for result in (actual, expected)
    ]
    assert pair_strengths[0] == pytest.approx(pair_strengths[1])
    assert [row["weight"] for row in actual["rows"]] == weights
    assert "weight" not in expected["rows"][0]


@pytest.mark.parametrize("algorithm", ["tables", "tables and traversal", "lookup"])
def test_tree_kernels_apply_weights(xplain, monkeypatch, algorithm):
    monkeypatch.setattr(shap_interventional, "_TABLE_COMPILE_COST", -np.inf)
    if algorithm == "tables and traversal":
        monkeypatch.setattr(shap_interventional, "MAX_TABLE_ENTRIES", 200)
    if algorithm == "lookup":
        monkeypatch.setattr(shap_lookup, "MIN_ROWS", 1)
    background = make_gaussian_frame(250, 3, seed=1).round(2)
    weights = make_skewed_weights(background)
    options = ["--background", background.assign(w=weights), "--weight", "w"]
    result = xplain(
        "shap", FOREST, FRAME[:2], *options, *["--interactions"] * (algorithm != "lookup")
    )
    assert (result["method"], result["exact"]) == ("tree", True)
    game = build_marginal_game(FOREST.predict, FRAME.iloc[0], background, weights=weights)
    np.testing.assert_allclose(
        get_row_field(result, "values")[0], compute_shapley_values(game), atol=1e-6
    )
    if algorithm != "lookup":
        actual = [
            list(table_row.values()) for table_row in result["rows"][0]["interactions"].values()
        ]
        np.testing.assert_allclose(actual, compute_shapley_interactions(game), atol=1e-9)


@pytest.mark.parametrize("algorithm", ["tree", "sampling", "rbf"])
def test_standard_errors_cover_weighted_values(xplain, monkeypatch, algorithm):
    frame = make_gaussian_frame(3000 if algorithm == "tree" else 600, 6).round(2)
    weights, target = make_skewed_weights(frame), compute_interactions(frame.to_numpy())
    estimator = {
        "tree": RandomForestRegressor(2, max_depth=7, random_state=0).fit(frame, target),
        "sampling": ArrayFunctionModel(compute_interactions),
        "rbf": SVR().fit(frame[:40], target[:40]),
    }[algorithm]
    model, data = xplain.prepare_inputs(estimator, frame[:4], frame.assign(w=weights), weight="w")
    expected = compute_exact_values(estimator, frame[:4], frame, weights)
    monkeypatch.setattr(shap_interventional, "MAX_TABLE_ENTRIES", 100)
    monkeypatch.setattr(shap_interventional, "_MAX_VISITS_PER_ROW", 1)
    monkeypatch.setattr(agnostic, "_MAX_ENUMERATED_PREDICTIONS", 0)
    config, is_covered = ShapleyConfig(outputs=[0], precision=0.1), []
    for seed in range(12):
        explainer = select_explainer(model, data, replace(config, seed=seed))
        attribution = explainer.explain(data.rows.feature_matrix)
        is_covered.append(
            np.abs(attribution.values[:, 0] - expected) <= 2 * attribution.errors[:, 0]
        )
        assert attribution.errors.max() < 0.1 * np.abs(expected).max()
    assert np.mean(is_covered) > 0.88


def test_sampling_accepts_negligible_weights(xplain, monkeypatch):
    monkeypatch.setattr(agnostic, "_MAX_ENUMERATED_PREDICTIONS", 0)
    background, estimator = make_gaussian_frame(30, 6), ArrayFunctionModel(compute_interactions)
    weights = np.where(np.arange(30) % 2, 1e-30, 1)
    options = "--background", background.assign(w=weights), "--weight", "w", "--precision", 0.002
    result = xplain("shap", estimator, make_gaussian_frame(2, 6, seed=1), *options)
    expected = compute_exact_values(
        estimator, make_gaussian_frame(2, 6, seed=1), background, weights
    )
    assert (
        np.abs(get_row_field(result, "values") - expected) <= 4 * get_row_field(result, "errors")
    ).all()


def test_row_of_weight_zero_does_not_reach_the_background(xplain):
    background = FRAME.assign(w=1.0)
    background.loc[5, ["x0", "w"]] = 1e200, 0
    actual = xplain("shap", LINEAR, FRAME[:2], "--background", background, "--weight", "w")
    expected = xplain("shap", LINEAR, FRAME[:2], "--background", FRAME.drop(5))
    np.testing.assert_allclose(get_row_field(actual, "values"), get_row_field(expected, "values"))
