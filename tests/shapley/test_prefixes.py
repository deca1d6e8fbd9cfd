"""The shortcuts along permutations, against the model's own prediction of each mixed row."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVR

from tests.models.composite_cases import fit_case, make_features
from xplain_cli.models.verification import ShortcutMismatch
from xplain_cli.shapley import prefixes
from xplain_cli.shapley.game import build_game
from xplain_cli.shapley.prefixes import select_prefix_predictor

ROWS, BACKGROUND = make_features(8, seed=2), make_features(20, seed=3)
MANY_DRAWS = 10**9


def predict_prefixes(model, data):
    """Return the predictor's result, the model's own, and the ranks."""
    outputs = [len(model.labels) - 1, 0]
    game = build_game(model, data, outputs, on_margin=False)
    generator, rows = np.random.default_rng(0), data.rows.feature_matrix
    indices = generator.integers(len(game.background), size=(len(rows), 3))
    ranks = np.argsort(generator.random(rows.shape))
    predictor = select_prefix_predictor(model, data, game, outputs, MANY_DRAWS, indices.shape[1])
    actual = predictor.predict(rows, model.predict(rows)[:, outputs], indices, ranks)
    is_present = ranks < np.arange(rows.shape[1] + 1)[:, None, None]
    mixed = np.where(is_present[:, :, None], rows[:, None], game.background[indices])
    expected = model.predict(mixed.reshape(-1, rows.shape[1]))[:, outputs]
    return actual, expected.reshape(actual.shape), ranks


@pytest.mark.parametrize("name", ["softmax", "logistic", "log_target", "nested"])
def test_function_of_margins_matches_the_model(xplain, name):
    model, data = xplain.prepare_inputs(fit_case(name)[0], ROWS, BACKGROUND)
    assert model.capabilities.composite
    actual, expected, _ = predict_prefixes(model, data)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("use_layer", [False, True])
def test_kernel_machine_matches_the_model_and_ignores_a_dropped_column(
    xplain, monkeypatch, use_layer
):
    if use_layer:
        monkeypatch.setattr(prefixes, "_MIN_LAYER_PREDICTIONS", 0)
        monkeypatch.setattr(prefixes, "_MIN_LAYER_PRODUCTS", 0)
    encode = make_column_transformer((OneHotEncoder(), ["color"]), ("passthrough", ["x0", "x1"]))
    estimator = make_pipeline(encode, SVR()).fit(BACKGROUND, BACKGROUND.x0 * BACKGROUND.x1)
    model, data = xplain.prepare_inputs(estimator, ROWS, BACKGROUND)
    assert model.capabilities.affine_layer and model.columns[2].name == "x2"
    actual, expected, ranks = predict_prefixes(model, data)
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    assert np.abs(np.diff(actual, axis=0)[ranks[:, 2], np.arange(len(ranks))]).max() < 1e-12


def test_wrong_function_of_margins_is_rejected(xplain):
    model, data = xplain.prepare_inputs(fit_case("logistic")[0], ROWS, BACKGROUND)
    composite = model.capabilities.composite
    model.capabilities.composite = replace(composite, intercept=composite.intercept + 1)
    with pytest.raises(ShortcutMismatch):
        predict_prefixes(model, data)
