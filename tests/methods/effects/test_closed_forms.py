"""ALE and Friedman's H² against closed forms, for independent and correlated columns."""

import numpy as np
import pytest

from tests.helpers.formulas import FormulaModel
from tests.helpers.frames import make_normal_frame
from tests.methods.effects.factories import get_curve_values, get_only_curve


def compute_ale_curve(xplain, expression, X, feature="a", *flags):
    model = FormulaModel(expression, X)
    return get_only_curve(
        xplain("effects", model, X, "--kind", "ale", "--features", feature, *flags)
    )


def compute_pair_effect(xplain, expression, X, *flags, names="a,b"):
    (pair,) = xplain("effects", FormulaModel(expression, X), X, "--pair", names, *flags)["pairs"]
    return pair


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_ale_of_additive_model_is_centered_term(xplain, correlation):
    X = make_normal_frame(correlation=correlation)
    curve = compute_ale_curve(xplain, "3 * a + b ** 2", X)
    assert curve["mean"] == pytest.approx(3 * (np.array(curve["grid"]) - X.a.mean()))


@pytest.mark.parametrize("correlation", [0, 0.8])
def test_ale_of_a_product_follows_the_conditional_mean(xplain, correlation):
    curve = compute_ale_curve(
        xplain, "a * b", make_normal_frame(20_000, correlation=correlation), "a", "--grid", 50
    )
    grid = np.array(curve["grid"][2:-2])
    assert curve["mean"][2:-2] == pytest.approx(correlation * (grid**2 - 1) / 2, abs=0.04)


def test_ale_does_not_extrapolate(xplain):
    X = make_normal_frame(2000, correlation=0.999)
    curve = compute_ale_curve(xplain, "a + 100 * (np.abs(a - b) > 2) * a", X)
    assert curve["mean"] == pytest.approx(np.array(curve["grid"]) - X.a.mean())


def test_categorical_ale_orders_categories_by_similarity(xplain):
    X = make_normal_frame(600)
    X["kind"] = np.array(["m", "z", "a", "k"])[np.digitize(X.a, [-1, 0, 0.5])]
    effects = {"m": 4, "z": -1, "a": 0, "k": 2}
    curve = compute_ale_curve(xplain, f"a + np.vectorize({effects}.get)(kind)", X, "kind")
    assert "".join(curve["grid"]) in ("mzak", "kazm")
    center = X.kind.map(effects).mean()
    assert get_curve_values(curve) == pytest.approx(
        {k: value - center for k, value in effects.items()}
    )


def test_ale_of_missing_value_is_on_curve_scale(xplain):
    X = make_normal_frame()
    X.loc[:39, "a"] = np.nan
    curve = compute_ale_curve(xplain, "np.nan_to_num(a, nan=9) + b", X)
    assert curve["mean"] == pytest.approx(np.array(curve["grid"]) - X.a.mean())
    assert curve["missing"] == pytest.approx({"mean": 9 - X.a.mean(), "share": 0.2})


def test_ale_of_one_row_describes_the_background(xplain):
    X = make_normal_frame()
    assert compute_ale_curve(xplain, "a * b", X[:1], "a", "--background", X) == compute_ale_curve(
        xplain, "a * b", X
    )


@pytest.mark.parametrize("correlation", [0, 0.6])
def test_second_order_ale_is_product_minus_main_effects(xplain, correlation):
    X = make_normal_frame(8000, correlation=correlation)
    surface = compute_pair_effect(xplain, "a * b + np.exp(a) + c", X)["ale"]
    a, b = np.meshgrid(*surface["grid"], indexing="ij")
    expected = a * b - correlation * (a**2 + b**2) / 2
    is_dense = np.array(surface["counts"]) >= 20
    is_dense &= np.maximum(np.abs(a), np.abs(b)) < 2  # intervals in the tails are too wide
    assert is_dense.sum() > 100
    assert np.array(surface["mean"])[is_dense] == pytest.approx(expected[is_dense], abs=0.1)


def test_second_order_ale_supports_categories(xplain):
    X = (
        make_normal_frame(300, "ac")
        .loc[np.repeat(np.arange(300), 3)]
        .assign(b=np.resize(list("xyz"), 900))
    )
    surface = compute_pair_effect(xplain, "a * (b == 'y') + (b == 'z')", X)["ale"]
    numbers, categories = map(np.array, surface["grid"])
    expected = np.outer(numbers - X.a.mean(), (categories == "y") - 1 / 3)
    assert np.array(surface["mean"]) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_additive_model_has_no_interaction(xplain, correlation):
    pair = compute_pair_effect(
        xplain, "np.sin(a) + b ** 2 + c", make_normal_frame(correlation=correlation)
    )
    assert pair["h2"] < 1e-12
    assert np.abs(pair["ale"]["mean"]).max() < 1e-9


@pytest.mark.parametrize("correlation", [0, 0.7])
def test_h2_of_a_sum_and_a_product(xplain, correlation):
    pair = compute_pair_effect(
        xplain, "a + b + a * b + c", make_normal_frame(5000, correlation=correlation), "--grid", 4
    )
    product, separate = 1 + correlation**2, 2 + 2 * correlation
    assert pair["h2"] == pytest.approx(product / (product + separate), abs=0.04)
    assert pair["interaction_std"] == pytest.approx(np.sqrt(product), rel=0.08)


def test_h2_of_small_table_matches_definition(xplain):
    X = make_normal_frame(60, correlation=0.5).round(1)
    X.loc[:5, "a"] = np.nan
    expression = "np.tanh(np.nan_to_num(a, nan=2) * b + c) + b * c"

    def compute_centered_dependence(*names):
        rows = X[list(names)].to_dict("records")
        means = np.array(
            [FormulaModel(expression, X).predict(X.assign(**row)).mean() for row in rows]
        )
        return means - means.mean()

    joint = compute_centered_dependence("a", "b")
    expected = (
        np.square(joint - compute_centered_dependence("a") - compute_centered_dependence("b")).sum()
        / np.square(joint).sum()
    )
    assert compute_pair_effect(xplain, expression, X)["h2"] == pytest.approx(expected)


def test_columns_without_effect_have_an_h2_of_zero(xplain):
    assert compute_pair_effect(xplain, "c + 0.1", make_normal_frame())["h2"] == 0


def test_pair_effect_is_independent_of_row_order(xplain):
    X = make_normal_frame(correlation=0.5).rename_axis("id").reset_index()
    model, flags = FormulaModel("a * b * c", "abc"), ["--pair", "a,b", "--id", "id"]
    (ordered,) = xplain("effects", model, X, *flags)["pairs"]
    (shuffled,) = xplain("effects", model, X.sample(frac=1, random_state=0), *flags)["pairs"]
    assert np.array(shuffled["ale"]["mean"]) == pytest.approx(np.array(ordered["ale"]["mean"]))
    assert shuffled["h2"] == pytest.approx(ordered["h2"])
