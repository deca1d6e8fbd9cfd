"""Models known only by their predictions, against the definition of Shapley values."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVR

from tests.helpers.formulas import ArrayFunctionModel
from tests.helpers.oracles import (
    build_marginal_game,
    compute_shapley_interactions,
)
from tests.helpers.workspace import Workspace
from tests.shapley.factories import (
    assert_additive,
    compute_brute_force_values,
    compute_constant,
    compute_interactions,
    compute_product,
    compute_sigmoid,
    compute_sum,
    compute_two_outputs,
    get_row_field,
    make_gaussian_frame,
    sum_triple_products,
    to_frame,
)
from xplain_cli.shapley import game
from xplain_cli.shapley.exact import compute_exact_values
from xplain_cli.shapley.explainer import ShapleyConfig
from xplain_cli.shapley.sampling.rbf import build_coalition_table, build_rbf_expansion
from xplain_cli.shapley.sampling.sampler import build_sampler


@settings(max_examples=12)
@given(st.integers(1, 5), st.integers(1, 12), st.integers(0, 99))
def test_enumeration_equals_the_definition(tmp_path_factory, columns, background_count, seed):
    numbers = np.random.default_rng(seed).integers(-2, 4, (background_count + 1, columns)) / 2
    row = to_frame(numbers[:1])
    background = to_frame(numbers[1:])
    model = ArrayFunctionModel(compute_two_outputs)
    xplain = Workspace(tmp_path_factory.mktemp("case"))
    result = xplain("shap", model, row, "--background", background)
    assert (result["method"], result["exact"]) == ("enumeration", True)
    assert "errors" not in result["rows"][0]
    expected = [
        compute_brute_force_values(model.predict, row.iloc[0], background, output=k) for k in (0, 1)
    ]
    np.testing.assert_allclose(get_row_field(result, "values"), expected, atol=1e-10)


def test_enumerated_interactions_equal_the_definition(xplain):
    frame, model = make_gaussian_frame(20, 4), ArrayFunctionModel(compute_product)
    result = xplain("shap", model, frame, "--rows", "3", "--interactions")
    actual = [list(table_row.values()) for table_row in result["rows"][0]["interactions"].values()]
    expected = compute_shapley_interactions(
        build_marginal_game(model.predict, frame.iloc[3], frame)
    )
    np.testing.assert_allclose(actual, expected)


def test_interactions_beyond_enumeration_limit_are_rejected_with_hint(xplain):
    message = xplain.get_error(
        "shap", ArrayFunctionModel(compute_sum), make_gaussian_frame(300, 15), "--interactions"
    )
    assert "--background of at most 128 rows" in message


def test_oversized_interaction_table_is_rejected(xplain):
    assert "--sample 400," in xplain.get_error(
        "shap",
        ArrayFunctionModel(compute_sum),
        make_gaussian_frame(401, 500).round(),
        "--interactions",
    )


def test_feature_group_gets_one_shapley_value(xplain):
    frame, model = make_gaussian_frame(20, 4), ArrayFunctionModel(compute_product)
    result = xplain("shap", model, frame, "--rows", "0", "--group", "ends=x0,x3")
    expected = compute_brute_force_values(
        model.predict, frame.iloc[0], frame, [["x0", "x3"], ["x1"], ["x2"]]
    )
    assert result["rows"][0]["values"] == pytest.approx(
        dict(zip(["ends", "x1", "x2"], expected, strict=True))
    )


def test_trees_after_pca_use_enumeration(xplain):
    frame = make_gaussian_frame(30, 5)
    model = make_pipeline(PCA(2), RandomForestRegressor(3, random_state=0)).fit(frame, frame.x0)
    result = xplain("shap", model, frame, "--rows", "1")
    assert result["method"] == "enumeration"
    assert any("mixes columns" in note for note in result["notes"])
    expected = compute_brute_force_values(model.predict, frame.iloc[1], frame)
    np.testing.assert_allclose(get_row_field(result, "values")[0], expected, atol=1e-9)


def test_categorical_pipeline_probability_equals_definition(xplain):
    frame = make_gaussian_frame(60, 2).assign(color=["red", "green", np.nan] * 20)
    label = np.where(frame.x0 + (frame.color == "red") > 0.3, "fraud", "ok")
    encode = make_column_transformer((OneHotEncoder(), ["color"]), remainder="passthrough")
    model = make_pipeline(encode, LogisticRegression()).fit(frame, label)
    result = xplain("shap", model, frame, "--rows", "0", "--unit=probability", "--class=fraud")
    assert result["explains"] == {"unit": "probability", "class": "fraud"}
    expected = compute_brute_force_values(model.predict_proba, frame.iloc[0], frame, output=0)
    np.testing.assert_allclose(get_row_field(result, "values")[0], expected, atol=1e-9)


@pytest.mark.parametrize("width", [15, 300])
def test_no_column_of_a_sum_is_zeroed(xplain, width):
    ones, zeros = to_frame(np.ones((1, width))), to_frame(np.zeros((1, width)))
    result = xplain("shap", ArrayFunctionModel(compute_sum), ones, "--background", zeros)
    np.testing.assert_allclose(get_row_field(result, "values"), 1)


def test_wide_interacting_models_reach_the_precision(xplain):
    row = make_gaussian_frame(1, 300)
    result = xplain(
        "shap",
        ArrayFunctionModel(sum_triple_products),
        row,
        "--background",
        row * 0,
        "--precision=0.03",
    )
    values, errors = get_row_field(result, "values")[0], get_row_field(result, "errors")[0]
    # Against zeros, the three columns of a product share it equally.
    expected = np.repeat(row.to_numpy().reshape(-1, 3).prod(axis=1), 3) / 3
    assert errors.max() <= 0.03 * np.abs(values).max()
    assert 0.9 <= np.mean(np.abs(values - expected) <= 2 * errors) <= 0.99


def test_heavy_tailed_background_gives_exact_additive_values(xplain):
    frame = np.exp(2 * make_gaussian_frame(1000, 12))
    result = xplain("shap", ArrayFunctionModel(compute_sum), frame, "--rows", "0-4")
    assert (result["exact"], result["background_rows"]) == (False, 1000)
    assert_additive(result, frame.sum(axis=1).mean())
    np.testing.assert_allclose(
        get_row_field(result, "values"), (frame - frame.mean())[:5], atol=1e-6
    )


@pytest.mark.parametrize("background_count", [8, 100, 2000])
@pytest.mark.parametrize("function", [compute_interactions, compute_sigmoid])
def test_about_95_percent_of_true_values_lie_within_two_errors(xplain, function, background_count):
    model, data = xplain.prepare_inputs(
        ArrayFunctionModel(function),
        make_gaussian_frame(80, 6),
        make_gaussian_frame(background_count, 6, seed=1),
    )
    shapley_game = game.build_game(model, data, [0], on_margin=False)
    expected = compute_exact_values(shapley_game, False, data.rows.feature_matrix).values
    actual = build_sampler(
        shapley_game, data, ShapleyConfig(outputs=[0]), budget_factor=1
    ).explain_rows(data.rows.feature_matrix)
    distances = np.abs(actual.values - expected) / actual.errors
    assert 0.93 <= np.mean(distances <= 2) <= 0.995
    # Errors that were merely large would pass the line above.
    assert 0.62 <= np.mean(distances <= 1) <= 0.8


@pytest.mark.parametrize("background_count", [100, 1000])
def test_errors_cover_an_interaction_that_no_draw_hits(xplain, background_count):
    def add_rare_interaction(x):
        small_terms = 0.3 * np.sin(x[:, :3].prod(axis=1)) + 0.02 * np.sin(x[:, 4:].sum(axis=1))
        return x[:, :4] @ [1, 0.8, 0.6, 0.4] + small_terms + 3 * (x[:, 4:] > 0.7).all(axis=1)

    model, data = xplain.prepare_inputs(
        ArrayFunctionModel(add_rare_interaction),
        make_gaussian_frame(30, 8),
        make_gaussian_frame(background_count, 8, seed=1),
    )
    shapley_game = game.build_game(model, data, [0], on_margin=False)
    expected = compute_exact_values(shapley_game, False, data.rows.feature_matrix).values
    sampler = build_sampler(shapley_game, data, ShapleyConfig(outputs=[0]), budget_factor=1)
    actual = sampler.explain_rows(data.rows.feature_matrix)
    assert (np.abs(actual.values - expected) <= 4.5 * actual.errors).all()
    assert np.mean(actual.errors.max(axis=-1) <= 0.02 * np.abs(actual.values).max(axis=-1)) > 0.95
    np.testing.assert_allclose(actual.values.sum(axis=-1), expected.sum(axis=-1), atol=1e-9)


@pytest.mark.parametrize(("background_count", "wide"), [(30, False), (600, False), (600, True)])
def test_shared_rbf_permutations_have_calibrated_errors(
    xplain, monkeypatch, background_count, wide
):
    if wide:  # the fewest permutations, each prepared in several batches
        for name in (
            "_TARGET_PERMUTATION_FACTORS",
            "_MAX_PERMUTATION_FACTORS",
            "_FACTOR_BATCH_SIZE",
        ):
            monkeypatch.setattr(f"xplain_cli.shapley.sampling.rbf.{name}", 10_000)
    frame = make_gaussian_frame(150, 6)
    svm = SVR(gamma=0.2).fit(frame, compute_interactions(frame.to_numpy()))
    model, data = xplain.prepare_inputs(
        svm, frame[:12], make_gaussian_frame(background_count, 6, seed=1)
    )
    shapley_game = game.build_game(model, data, [0], on_margin=False)
    feature_matrix = data.rows.feature_matrix
    expansion = build_rbf_expansion(shapley_game)
    expected = compute_exact_values(
        shapley_game, False, feature_matrix, build_coalition_table(expansion)
    ).values
    np.testing.assert_allclose(
        expected[:1],
        compute_exact_values(shapley_game, False, feature_matrix[:1]).values,
        atol=1e-10,
    )
    distances = []
    # Rows share their permutations, so measuring the variance takes many seeds.
    for seed in range(10):
        config = ShapleyConfig(outputs=[0], seed=seed, precision=1)
        actual = build_sampler(shapley_game, data, config, 1, expansion).explain_rows(
            feature_matrix
        )
        distances.append(np.abs(actual.values - expected) / actual.errors)
        np.testing.assert_allclose(actual.values.sum(axis=-1), expected.sum(axis=-1), atol=1e-9)
    assert 0.93 <= np.mean(np.array(distances) <= 2) <= 0.99
    assert 0.62 <= np.mean(np.array(distances) <= 1) <= 0.8


def test_nonlinear_link_disables_rbf_expansion(xplain):
    frame = make_gaussian_frame(60, 3)
    transformed = TransformedTargetRegressor(SVR(), func=np.arcsinh, inverse_func=np.sinh)
    model, data = xplain.prepare_inputs(transformed.fit(frame, frame.x0), frame)
    shapley_game = game.build_game(model, data, [0], on_margin=False)
    assert (
        shapley_game.layer.rbf_coefficients is not None
        and build_rbf_expansion(shapley_game) is None
    )


def test_unused_and_constant_columns_get_exactly_zero(xplain):
    frame = make_gaussian_frame(60, 14).assign(x5=2.0)
    result = xplain("shap", ArrayFunctionModel(compute_interactions), frame, "--rows", "0-3")
    assert result["method"] == "sampling"
    assert not get_row_field(result, "values")[:, 5:].any()
    assert not get_row_field(result, "errors")[:, 5].any()


def test_errors_of_the_command_cover_the_closed_form_over_the_whole_background(xplain):
    frame = make_gaussian_frame(2000, 12) + 1
    result = xplain("shap", ArrayFunctionModel(sum_triple_products), frame, "--rows", "0-19")
    assert (result["method"], result["exact"], result["imprecise_rows"]) == ("sampling", False, 0)
    assert_additive(result, sum_triple_products(frame.to_numpy()).mean())
    x, b = frame.to_numpy()[:20, None].reshape(20, 1, 4, 3), frame.to_numpy().reshape(-1, 4, 3)
    (x1, b1), (x2, b2) = ((np.roll(x, k, -1), np.roll(b, k, -1)) for k in (1, 2))
    expected = ((x - b) * ((x1 * x2 + b1 * b2) / 3 + (x1 * b2 + b1 * x2) / 6)).mean(axis=1)
    distances = np.abs(get_row_field(result, "values") - expected.reshape(20, 12)) / get_row_field(
        result, "errors"
    )
    assert 0.92 <= np.mean(distances <= 2) <= 0.99


def test_rows_that_exhaust_the_budget_are_counted(xplain):
    # The row is the background's center, so its true values are almost zero.
    frame = make_gaussian_frame(3000, 6)
    background = pd.concat([frame, -frame])
    result = xplain(
        "shap", ArrayFunctionModel(sum_triple_products), frame[:1] * 0, "--background", background
    )
    assert result["imprecise_rows"] == 1
    assert any("1 row stopped" in warning for warning in result["warnings"])
    assert (np.abs(get_row_field(result, "values")) <= 4 * get_row_field(result, "errors")).all()


def test_smaller_precision_raises_enumeration_limit(xplain):
    arguments = (
        "shap",
        ArrayFunctionModel(compute_interactions),
        make_gaussian_frame(200, 10),
        "--rows",
        "0",
    )
    assert not xplain(*arguments)["exact"]
    assert xplain(*arguments, "--precision", "0.01")["exact"]


class ColorModel:
    feature_names_in_ = np.array([*(f"x{j}" for j in range(11)), "color"], dtype=object)

    def predict(self, rows):
        return compute_interactions(
            rows.iloc[:, :11].to_numpy(float)
        ) * rows.color.str.len().to_numpy(float)


def test_sampled_values_are_independent_of_batch_order_and_jobs(xplain):
    background = make_gaussian_frame(200, 11).assign(color=["red", "green"] * 100)
    rows = make_gaussian_frame(14, 11, seed=1).assign(color=["amber", "violet"] * 7)

    def compute_values(frame, *options, reference=background):
        return get_row_field(
            xplain("shap", ColorModel(), frame, "--background", reference, *options), "values"
        )

    together = compute_values(rows, "--jobs", "2")
    np.testing.assert_allclose(compute_values(rows[::-1], "--jobs", "1")[::-1], together, atol=1e-9)
    np.testing.assert_allclose(compute_values(rows[5:6], reference=background[::-1]), together[5:6])
    assert np.abs(compute_values(rows[5:6], "--seed", "1") - together[5:6]).max() > 1e-4


def test_uncached_background_gives_same_values(xplain, monkeypatch):
    arguments = (
        "shap",
        ArrayFunctionModel(compute_interactions),
        make_gaussian_frame(300, 10),
        "--rows",
        "0",
        "--group",
        "g=x6,x9",
    )
    cached = get_row_field(xplain(*arguments), "values")
    monkeypatch.setattr(game, "_MAX_CACHED_VALUES", 0)
    np.testing.assert_allclose(get_row_field(xplain(*arguments), "values"), cached)


@pytest.mark.parametrize("columns", [4, 12], ids=["enumerated", "sampled"])
def test_constant_model_has_zero_values(xplain, columns):
    frame = make_gaussian_frame(3001, columns).assign(x2=np.nan, x3=1.0)
    result = xplain("shap", ArrayFunctionModel(compute_constant), frame, "--rows", "0-1")
    assert not get_row_field(result, "values").any()
    assert (result["rows"][0]["base_value"], result["imprecise_rows"]) == (0.7, 0)


def test_zero_coefficient_gets_exactly_zero_probability_value(xplain):
    frame = make_gaussian_frame(400, 14)
    model = LogisticRegression().fit(frame, frame.x0 + frame.x1 > frame.x2)
    model.coef_[0, 5:] = 0
    result = xplain("shap", model, frame, "--rows", "0-2", "--unit", "probability")
    assert result["method"] == "sampling"
    assert (
        not get_row_field(result, "values")[:, 5:].any()
        and not get_row_field(result, "errors")[:, 5:].any()
    )

    def predict_from_five_columns(rows):
        return expit(rows.to_numpy() @ model.coef_[0, :5] + model.intercept_)

    expected = compute_brute_force_values(
        predict_from_five_columns, frame.iloc[0], frame.iloc[:, :5]
    )
    actual, errors = get_row_field(result, "values")[0, :5], get_row_field(result, "errors")[0, :5]
    assert (np.abs(actual - expected) <= 4 * errors).all()


def compute_sigmoid_of_first_three(x):
    return expit(x @ (np.arange(x.shape[1]) < 3) / 3)


@pytest.mark.parametrize(("rows", "columns"), [(101, 6), (3001, 13)], ids=["enumerated", "sampled"])
def test_unused_columns_of_matrix_product_get_exactly_zero(xplain, rows, columns):
    result = xplain(
        "shap",
        ArrayFunctionModel(compute_sigmoid_of_first_three),
        make_gaussian_frame(rows, columns),
        "--rows",
        "0-2",
    )
    assert get_row_field(result, "values")[:, :3].all()
    assert not get_row_field(result, "values")[:, 3:].any()
