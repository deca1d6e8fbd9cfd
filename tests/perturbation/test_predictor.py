"""Every perturbation predictor, against the model's own predictions of the perturbed rows."""

from dataclasses import replace
from unittest.mock import Mock

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial.polynomial import polyval
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR

from tests.helpers.frames import make_normal_frame
from tests.helpers.perturbations import (
    LARGE_VARIANT_COUNT,
    assert_predictor_matches_model,
    build_variants,
)
from tests.trees.model_cases import CASES, make_training_data
from xplain_cli.models.verification import ShortcutMismatch
from xplain_cli.perturbation import affine
from xplain_cli.perturbation.predictor import select_perturbation_predictor
from xplain_cli.trees.converters import sklearn
from xplain_cli.trees.kernels.incremental_predict import IncrementalPredictor, quantize_leaf_values
from xplain_cli.trees.kernels.predict import predict_forest


@pytest.mark.parametrize("name", CASES)
def test_tree_predictor_matches_model(xplain, name):
    features, target = make_training_data(CASES[name], seed=0)
    model, data = xplain.prepare_inputs(CASES[name].fit(features, target), features)
    assert model.capabilities.trees is not None
    assert_predictor_matches_model(model, data)


def test_linear_pipeline_predictor_matches_model(xplain, samples):
    model_path, data_path = samples["penguins"]
    model, data = xplain.prepare_inputs(joblib.load(model_path), pd.read_csv(data_path))
    assert model.capabilities.linear is not None
    assert_predictor_matches_model(model, data)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "final", [SVC(), SVR(), SVR(kernel="poly"), MLPClassifier([3, 4], max_iter=20, random_state=0)]
)
def test_affine_predictor_matches_model(xplain, final):
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.normal(size=(100, 3)), columns=list("abc"))
    X["kind"] = generator.choice(list("uvwxyz"), 100)
    encode = make_column_transformer((OneHotEncoder(), ["kind"]), (StandardScaler(), ["a", "c"]))
    model, data = xplain.prepare_inputs(
        make_pipeline(encode, final).fit(X, np.digitize(X.a, [0, 1])), X
    )
    assert model.capabilities.affine_layer is not None
    assert_predictor_matches_model(model, data)


@pytest.mark.parametrize(("gamma", "by_series"), [(0.01, True), (0.08, True), (3.0, False)])
def test_rbf_series_preserves_precision(xplain, monkeypatch, gamma, by_series):
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.normal(50, 1, size=(100, 3)), columns=list("abc"))
    model, data = xplain.prepare_inputs(SVR(gamma=gamma).fit(X, X.a * np.sin(X.b)), X)
    rows = data.rows.feature_matrix
    replacement_indices = generator.integers(100, size=(4, 100))
    series = Mock(wraps=polyval)
    monkeypatch.setattr(affine, "polyval", series)
    perturbation_predictor = select_perturbation_predictor(model, len(rows), LARGE_VARIANT_COUNT)
    actual = perturbation_predictor.prepare_rows(rows).predict_replacements(
        [1], perturbation_predictor.encode(rows), replacement_indices
    )
    expected = model.loaded_object.predict(
        pd.DataFrame(build_variants(rows, [1], rows, replacement_indices), columns=X.columns)
    )
    np.testing.assert_allclose(actual.ravel(), expected, rtol=0, atol=1e-8)
    assert series.called == by_series


@pytest.mark.parametrize("final", [SVR(gamma=0.3), Ridge()])
def test_replacing_extreme_value_causes_no_cancellation(xplain, final):
    X = make_normal_frame(100, "abcd")
    final.fit(X, X.a + X.b)
    X.loc[5, "b"] = 1e15
    assert_predictor_matches_model(*xplain.prepare_inputs(final, X))


@given(st.integers(0, 999), st.integers(1, 40), st.integers(1, 130), st.integers(1, 7))
def test_incremental_prediction_equals_full_traversal(seed, rows, points, column_bits):
    generator = np.random.default_rng(seed)
    X = generator.integers(6, size=(200, 3)).astype(float)
    trees = ExtraTreesRegressor(3, random_state=seed).fit(X, generator.normal(size=200))
    forest = quantize_leaf_values(sklearn.convert_trees(trees).forests[0])
    X[generator.random(X.shape) < 0.1] = np.nan
    replaced = column_bits >> np.arange(3) & 1 == 1
    prepared_rows = X[:rows]
    replacement_rows = X[-points:]
    incremental = IncrementalPredictor(forest, np.ascontiguousarray(prepared_rows.T))
    grid_indices = np.repeat(np.arange(points)[:, None], rows, axis=1)
    expected = predict_forest(
        forest, build_variants(prepared_rows, replaced, replacement_rows, grid_indices)
    )
    values = replacement_rows[:, replaced][grid_indices].transpose(0, 2, 1)
    assert np.array_equal(incremental.predict_grid(replaced, replacement_rows).ravel(), expected)
    assert np.array_equal(incremental.predict_replacements(replaced, values).ravel(), expected)


def test_mismatched_trees_raise_shortcut_mismatch(xplain):
    features, target = make_training_data(CASES["xgboost, pruned"], seed=0)
    model, data = xplain.prepare_inputs(CASES["xgboost, pruned"].fit(features, target), features)
    (forest,) = model.capabilities.trees.forests
    model.capabilities.trees = replace(
        model.capabilities.trees, forests=[forest._replace(missing_left=~forest.missing_left)]
    )
    with pytest.raises(ShortcutMismatch, match="trees"):
        select_perturbation_predictor(model, len(features), LARGE_VARIANT_COUNT).prepare_rows(
            data.rows.feature_matrix
        )
