"""--weight against repeated rows and scikit-learn; infinite, constant and multi-label cases."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.tree import DecisionTreeRegressor

from tests.helpers.formulas import FormulaModel
from tests.helpers.frames import make_normal_frame
from xplain_cli.data.columns import Column
from xplain_cli.methods.surrogate.additive import fit_additive
from xplain_cli.methods.surrogate.fidelity import FidelityEvaluator
from xplain_cli.methods.surrogate.sample import SurrogateSample
from xplain_cli.methods.surrogate.tree import fit_tree
from xplain_cli.results.rules import predict_tree


def make_sample(feature_matrix, predictions, weights, held_out=False):
    return SurrogateSample(
        source="data",
        columns=[Column(f"x{index}", index) for index in range(feature_matrix.shape[1])],
        feature_matrix=feature_matrix,
        ids=np.arange(len(feature_matrix)),
        predictions=predictions,
        decisions=None,
        is_held_out=np.full(len(feature_matrix), held_out),
        outputs=[predictions.shape[1] - 1],
        scales=np.ones(predictions.shape[1]),
        notes=[],
        weights=weights / weights.mean(),
    )


@given(st.integers(0, 1000))
def test_weighted_split_is_as_good_as_that_of_sklearn(seed):
    generator = np.random.default_rng(seed)
    feature_matrix, weights = (
        generator.normal(size=(60, 2)).round(1),
        generator.exponential(size=60),
    )
    values = feature_matrix.prod(axis=1) + generator.normal(size=60)
    feature_matrix[generator.random(60) < 0.2, 0] = np.nan
    tree = fit_tree(make_sample(feature_matrix, values[:, None], weights), 1)
    expected = DecisionTreeRegressor(max_depth=1).fit(feature_matrix, values, weights)
    actual = r2_score(values, predict_tree(tree, feature_matrix)[:, 0], sample_weight=weights)
    assert actual == pytest.approx(expected.score(feature_matrix, values, weights))


def test_weighted_linear_fits_and_fidelity_equal_those_of_sklearn():
    feature_matrix = make_normal_frame(300, "ab").to_numpy()
    values, weights = np.abs(feature_matrix).sum(axis=1), np.exp(feature_matrix.sum(axis=1))
    fit = fit_additive(make_sample(feature_matrix, values[:, None], weights), False, False, 2)
    expected = LinearRegression().fit(feature_matrix, values, weights)
    assert fit.predict(feature_matrix)[:, 0] == pytest.approx(
        expected.predict(feature_matrix), abs=1e-5
    )
    evaluator = FidelityEvaluator(
        make_sample(feature_matrix, values[:, None], weights, held_out=True), (), None
    )
    r2 = evaluator.evaluate_fidelity("linear", fit.predict(feature_matrix)).r2
    assert r2 == pytest.approx(expected.score(feature_matrix, values, weights))

    is_large = values > 1.5
    fit = fit_additive(
        make_sample(feature_matrix, np.eye(2)[1 * is_large], weights), False, True, 2
    )
    expected = LogisticRegression().fit(
        feature_matrix, is_large, 1e6 * weights
    )  # negligible penalty
    assert fit.predict(feature_matrix) == pytest.approx(
        expected.predict_proba(feature_matrix), abs=1e-3
    )


def test_coverage_and_means_of_rules_are_weighted(xplain):
    X = make_normal_frame(300, "ab")
    weights = np.where(X.b > 0, 4, np.resize([0, 1], len(X)))
    model, table = FormulaModel("10 * (a > 0) + b", X), X.assign(w=weights)
    rules = xplain("surrogate", model, table, "--weight", "w", "--max-depth", 1)["rules"]
    repeated = X.loc[X.index.repeat(weights)]
    is_low = repeated.a <= rules[0]["conditions"][0]["ranges"][0]["at_most"]
    assert rules[0]["coverage"] == pytest.approx(is_low.mean())
    assert rules[0]["prediction"] == pytest.approx(model.predict(repeated[is_low]).mean())


def test_infinite_values_get_separate_rules_and_terms(xplain):
    X = make_normal_frame(200, "ab").assign(constant=1.5)
    X.loc[:29, "a"], X.loc[30:49, "a"] = np.inf, -np.inf
    model = FormulaModel("np.nan_to_num(a, posinf=20, neginf=-7) + b", X)
    result = xplain("surrogate", model, X, "--kind", "all", plots=True)
    assert min(entry["r2"] for entry in result["comparison"]) > 0.95
    terms = [term for term in result["terms"] if term["kind"] == "linear"]
    actual = {term["level"]: term["weight"] for term in terms if term["form"] == "level"}
    assert actual == pytest.approx({"inf": 20, "-inf": -7}, abs=1e-4)
    assert result["unmeasured_features"] == ["constant"]


def test_probabilities_of_several_labels_need_not_sum_to_one(xplain):
    X = make_normal_frame(200, "ab")
    model = OneVsRestClassifier(LogisticRegression()).fit(X, 1 * (X > -1))
    assert xplain("surrogate", model, X, "--kind", "gam")["fidelity"]["r2"] > 0.9
