"""Inputs on which tree explainers are known to go wrong."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.datasets import load_iris
from sklearn.ensemble import (
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

from tests.helpers.oracles import build_marginal_game, compute_shapley_values
from tests.shapley.factories import get_row_field, make_gaussian_frame
from xplain_cli.shapley.dispatch import select_explainer
from xplain_cli.shapley.explainer import ShapleyConfig
from xplain_cli.trees.converters import sklearn
from xplain_cli.trees.kernels import shap_interventional, shap_lookup


def compute_totals(result):
    return get_row_field(result, "values").sum(axis=1) + [
        row["base_value"] for row in result["rows"]
    ]


@pytest.mark.parametrize(
    "estimator",
    [
        RandomForestRegressor(2, max_depth=4, random_state=0),
        HistGradientBoostingRegressor(max_iter=2, max_depth=3),
        XGBRegressor(n_estimators=2, max_depth=3),
        LGBMRegressor(n_estimators=2, num_leaves=8, verbose=-1),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_rows_at_and_adjacent_to_thresholds_are_exact(xplain, estimator):
    features = make_gaussian_frame(200, 2).round(1)
    estimator.fit(features, features.x0 * features.x1 + features.x0)
    model, _ = xplain.prepare_inputs(estimator, features)
    forest = model.capabilities.trees.forests[0]
    thresholds = forest.threshold[forest.left >= 0][:8]
    float32_thresholds = thresholds.astype(np.float32)
    near = [
        thresholds,
        np.nextafter(thresholds, 9),
        np.nextafter(thresholds, -9),
        float32_thresholds,
    ]
    near += [
        np.nextafter(float32_thresholds, np.float32(9)),
        np.nextafter(float32_thresholds, np.float32(-9)),
    ]
    rows = pd.DataFrame({"x0": np.concatenate(near), "x1": np.concatenate(near)})

    interventional = xplain("shap", estimator, rows, "--background", features[:9])
    games = [
        build_marginal_game(estimator.predict, row, features[:9]) for _, row in rows.iterrows()
    ]
    np.testing.assert_allclose(
        get_row_field(interventional, "values"), list(map(compute_shapley_values, games)), atol=1e-6
    )
    path_dependent = xplain("shap", estimator, rows)
    assert (interventional["method"], path_dependent["method"]) == ("tree", "tree")
    np.testing.assert_allclose(compute_totals(path_dependent), estimator.predict(rows), atol=1e-6)


def test_path_with_ninety_features_equals_closed_form(xplain):
    """The tree is 1 only if no column is set, so the all-zero row's values are symmetric."""
    features = pd.DataFrame(np.vstack([np.eye(90), np.zeros(90)])).add_prefix("x")
    tree = DecisionTreeRegressor(random_state=0).fit(features, np.arange(91) == 90)
    assert tree.get_depth() == 90
    everything_set = features[:1] * 0 + 1
    marginal = xplain("shap", tree, features[90:], "--background", everything_set)
    np.testing.assert_allclose(get_row_field(marginal, "values"), 1 / 90)

    # Column i gets the integral of (1 - z_i) times the product of the others' z + (1 - z) t.
    nodes = tree.tree_
    splits = np.flatnonzero(nodes.children_left >= 0)
    z = nodes.n_node_samples[nodes.children_left[splits]] / nodes.n_node_samples[splits]
    factors = [np.polynomial.Polynomial([fraction, 1 - fraction]) for fraction in z]
    expected = np.zeros(90)
    for i, split in enumerate(splits):
        expected[nodes.feature[split]] = (1 - z[i]) * np.prod(
            factors[:i] + factors[i + 1 :]
        ).integ()(1)
    np.testing.assert_allclose(
        get_row_field(xplain("shap", tree, features[90:]), "values")[0], expected, rtol=1e-4
    )


def test_large_offset_does_not_reduce_precision(xplain):
    features = make_gaussian_frame(100, 3)
    target = (features.x0 * features.x1).round(1) * 10
    unshifted, shifted = (
        DecisionTreeRegressor(max_depth=3, random_state=0).fit(features, target + shift)
        for shift in (0, 2**20)
    )
    results = [
        get_row_field(xplain("shap", tree, features), "values") for tree in (unshifted, shifted)
    ]
    np.testing.assert_allclose(*results, atol=1e-4)


def test_histogram_boosting_attributes_to_categorical_feature(xplain):
    features = make_gaussian_frame(300, 1).assign(c=pd.Categorical(np.arange(300) % 3))
    target = np.array([0, 10, 5])[np.arange(300) % 3]
    booster = HistGradientBoostingRegressor(max_iter=40, categorical_features="from_dtype")
    result = xplain("shap", booster.fit(features, target), features)
    np.testing.assert_allclose(get_row_field(result, "values")[:, 0], 0, atol=1e-6)
    np.testing.assert_allclose(
        get_row_field(result, "values")[:, 1], booster.predict(features) - 5, atol=1e-5
    )


def test_background_is_not_subsampled(xplain):
    iris, species = load_iris(return_X_y=True, as_frame=True)
    forest = RandomForestClassifier(20, random_state=0).fit(iris, species)
    result = xplain("shap", forest, iris, "--background", iris, "--class", 2, "--rows", "70,133")
    assert (result["exact"], result["reference"]) == (True, "background")
    assert result["background_rows"] == 150
    games = [
        build_marginal_game(lambda rows: forest.predict_proba(rows)[:, 2], iris.iloc[row], iris)
        for row in (70, 133)
    ]
    np.testing.assert_allclose(
        get_row_field(result, "values"), list(map(compute_shapley_values, games)), atol=1e-12
    )


def test_multiclass_rows_explain_predicted_class(xplain):
    iris, species = load_iris(return_X_y=True, as_frame=True)
    forest = RandomForestClassifier(5, random_state=0).fit(iris, species.map("abc".__getitem__))
    result = xplain("shap", forest, iris)
    all_classes = xplain("shap", forest, iris, "--class", "all")
    assert [row["class"] for row in result["rows"]] == list(forest.predict(iris))
    np.testing.assert_allclose(
        compute_totals(result), forest.predict_proba(iris).max(axis=1), atol=1e-6
    )
    class_b_means = np.abs(get_row_field(all_classes, "values")[1::3]).mean(axis=0)
    assert result["summary"]["by_class"]["b"] == pytest.approx(
        dict(zip(iris, class_b_means, strict=True))
    )


def test_missing_values_follow_their_branch(xplain):
    features = pd.DataFrame({"x": [1, 2, 50, 60, np.nan, np.nan], "other": 0})
    tree = DecisionTreeRegressor().fit(features, [0, 0, 9, 9, 9, 9])
    np.testing.assert_allclose(
        get_row_field(xplain("shap", tree, features), "values")[:, 0], [-6, -6, 3, 3, 3, 3]
    )


def test_values_are_independent_of_batch_and_jobs(xplain):
    features = make_gaussian_frame(40_000, 3)
    booster = XGBClassifier(n_estimators=10).fit(features[:500], features.x0[:500] > 0.7)
    data = xplain.save_input(features)
    for background_flags in ([], ["--background", features[:300]]):
        together = xplain("shap", booster, data, "--jobs", 2, *background_flags)["rows"][39_000]
        (alone,) = xplain("shap", booster, data, "--jobs", 1, "--rows", 39_000, *background_flags)[
            "rows"
        ]
        assert alone["base_value"] == pytest.approx(together["base_value"], rel=1e-12)
        assert alone["values"] == pytest.approx(together["values"], abs=1e-6)  # float32 in bulk


def test_feature_group_gets_one_shapley_value(xplain):
    features = make_gaussian_frame(200, 3)
    tree = DecisionTreeRegressor(random_state=0).fit(features, features.prod(axis=1))
    result = xplain(
        "shap", tree, features[:1], "--background", features[1:20], "--group", "g=x0,x2"
    )
    game = build_marginal_game(
        tree.predict, features.iloc[0], features[1:20], [["x0", "x2"], ["x1"]]
    )
    assert result["features"] == ["g", "x1"]
    np.testing.assert_allclose(get_row_field(result, "values")[0], compute_shapley_values(game))


def test_the_strongest_pair_ranks_first(xplain):
    features = pd.DataFrame(np.indices((2, 2, 2)).reshape(3, -1).T * 2 - 1, columns=list("abc"))
    tree = DecisionTreeRegressor().fit(features, 3 * features.a * features.c + 5 * features.b)
    result = xplain("shap", tree, features, "--interactions", "--background", features)
    assert result["summary"]["pairs"][0] == {"features": ["a", "c"], "mean_abs": pytest.approx(3)}
    assert result["rows"][0]["interactions"]["b"] == pytest.approx({"a": 0, "b": -5, "c": 0})


def test_sampled_background_has_calibrated_errors(xplain, monkeypatch):
    features = make_gaussian_frame(3000, 5)
    forest = RandomForestRegressor(2, max_depth=7, random_state=0)
    model, explanation_data = xplain.prepare_inputs(
        forest.fit(features, features.x0 * features.sum(axis=1)), features
    )
    feature_matrix = explanation_data.rows.feature_matrix[:20]
    expected = (
        select_explainer(model, explanation_data, ShapleyConfig(outputs=[0]))
        .explain(feature_matrix)
        .values
    )
    monkeypatch.setattr(shap_interventional, "MAX_TABLE_ENTRIES", 100)
    monkeypatch.setattr(shap_interventional, "_MAX_VISITS_PER_ROW", 1)
    is_covered = []
    for seed in range(30):
        explainer = select_explainer(model, explanation_data, ShapleyConfig(outputs=[0], seed=seed))
        actual = explainer.explain(feature_matrix)
        is_covered.append(np.abs(actual.values - expected) <= 2 * actual.errors)
    assert not explainer.exact
    assert "sample of 256" in explainer.notes[0]
    assert 0.9 < np.mean(is_covered) < 0.98


def test_incorrectly_converted_trees_are_not_used(xplain, monkeypatch):
    features = make_gaussian_frame(50, 2)
    tree = DecisionTreeRegressor(max_depth=3, random_state=0).fit(features, features.prod(axis=1))
    monkeypatch.setattr(sklearn, "round_to_float32", np.negative)
    result = xplain("shap", tree, features)
    assert result["method"] != "tree"
    assert "differs from the model's own prediction" in result["notes"][0]
    expected = compute_shapley_values(build_marginal_game(tree.predict, features.iloc[0], features))
    np.testing.assert_allclose(get_row_field(result, "values")[0], expected)


def test_conversion_error_on_one_row_disables_trees(xplain, monkeypatch):
    features = make_gaussian_frame(1000, 2)
    features.loc[501, "x0"] = 77.0
    tree = DecisionTreeRegressor(max_depth=3, random_state=0).fit(features, features.x0.clip(-2, 2))
    monkeypatch.setattr(sklearn, "round_to_float32", lambda x: np.where(x == 77, -77, x))
    result = xplain("shap", tree, features)
    assert result["method"] != "tree"
    np.testing.assert_allclose(compute_totals(result), tree.predict(features), atol=1e-9)


def test_unknown_model_format_falls_back_to_predict(xplain, monkeypatch):
    features = make_gaussian_frame(50, 2)
    booster = XGBRegressor(n_estimators=3).fit(features, features.prod(axis=1))
    path = xplain.save_input(booster)
    monkeypatch.setattr("xgboost.Booster.save_raw", lambda *_: b'{"learner": {}}')
    result = xplain("shap", path, features)
    expected = compute_shapley_values(
        build_marginal_game(booster.predict, features.iloc[0], features)
    )
    assert "unfamiliar" in result["notes"][0]
    np.testing.assert_allclose(get_row_field(result, "values")[0], expected, atol=1e-6)


@pytest.mark.parametrize(("columns", "background"), [(3, False), (20, True), (40, False)])
def test_lookup_kernel_matches_small_batch_values(xplain, columns, background):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(shap_lookup.MIN_ROWS, columns)).round(2)).add_prefix("x")
    target = 1e6 + np.sin(frame).sum(axis=1) * frame.x0
    frame = frame.mask(rng.random(frame.shape) < 0.05)
    model = HistGradientBoostingRegressor(max_depth=8, max_iter=150, early_stopping=False)
    files = xplain.save_input(model.fit(frame[:2000], target[:2000])), xplain.save_input(frame)
    flags = ["--background", frame[:30]] if background else []
    in_batch, alone = (xplain("shap", *files, *flags, *rows) for rows in ([], ["--sample", 200]))
    for row in alone["rows"]:
        largest = max(map(abs, row["values"].values()))
        assert in_batch["rows"][row["id"]]["values"] == pytest.approx(
            row["values"], abs=1e-5 * largest
        )
