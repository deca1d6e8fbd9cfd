"""Functions of margins, against enumeration of the estimator's own predictions."""

from dataclasses import replace

import numpy as np
import pytest
from xgboost import XGBClassifier, XGBRegressor

from tests.models.composite_cases import fit_case, make_features
from tests.shapley.factories import to_frame
from xplain_cli.methods.fallback import run_with_fallback
from xplain_cli.shapley import agnostic, composite_enumeration
from xplain_cli.shapley.dispatch import select_explainer
from xplain_cli.shapley.exact import compute_exact_values
from xplain_cli.shapley.explainer import ShapleyConfig
from xplain_cli.shapley.game import build_game
from xplain_cli.shapley.sampling import margin_controls
from xplain_cli.shapley.sampling.composite import build_composite_explainer


def prepare_case(xplain, name, row_count, background_count):
    estimator, features = fit_case(name)
    return xplain.prepare_inputs(
        estimator, make_features(row_count, seed=2), features[:background_count]
    )


def sample_values(model, data, game, **settings):
    config = ShapleyConfig(outputs=range(len(game.base_values)), **settings)
    explainer = build_composite_explainer(model, game, data, config, budget_factor=1)
    return explainer.explain(data.rows.feature_matrix)


@pytest.mark.parametrize(
    ("name", "background_count"),
    [("probability", 60), ("isotonic_calibration", 20), ("log_target", 8)],
)
def test_about_95_percent_of_true_values_lie_within_two_errors(xplain, name, background_count):
    model, data = prepare_case(xplain, name, 20, background_count)
    weights = np.random.default_rng(0).exponential(size=background_count)
    data = replace(data, background=replace(data.background, weights=weights))
    assert_errors_are_calibrated(model, data)


def assert_errors_are_calibrated(model, data):
    game = build_game(model, data, list(range(len(model.labels))), on_margin=False)
    expected = compute_exact_values(game, False, data.rows.feature_matrix).values
    distances = []
    for seed in range(5):
        actual = sample_values(model, data, game, seed=seed)
        distances.append(np.abs(actual.values - expected) / actual.errors)
        assert (actual.errors.max(axis=-1) <= 0.02 * np.abs(actual.values).max(axis=-1)).all()
        np.testing.assert_allclose(actual.values.sum(axis=-1), expected.sum(axis=-1), atol=1e-9)
    assert 0.92 <= np.mean(np.array(distances) <= 2) <= 0.99
    # Errors that were merely large would pass the line above.
    assert 0.62 <= np.mean(np.array(distances) <= 1) <= 0.8


def test_errors_cover_the_effects_of_rare_background_values(xplain):
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=(1500, 4)), rng.random((1500, 2)) < [0.03, 0.01]])
    labels = 2 * x[:, 0] + x[:, 1] * x[:, 2] + 3 * x[:, 4] + rng.logistic(size=1500) > 1
    frame = to_frame(x)
    estimator = XGBClassifier(n_estimators=15, max_depth=4).fit(frame, labels)
    model, data = xplain.prepare_inputs(estimator, frame[-100:], frame[:200])
    game = build_game(model, data, [1], on_margin=False)
    expected = compute_exact_values(game, False, data.rows.feature_matrix).values
    explainer = build_composite_explainer(model, game, data, ShapleyConfig(outputs=[1]), 1)
    actual = explainer.explain(data.rows.feature_matrix)
    assert (np.abs(actual.values - expected) <= 4.5 * actual.errors + 1e-7).all()


def test_forest_that_is_too_deep_for_exact_controls_has_calibrated_errors(xplain, monkeypatch):
    monkeypatch.setattr(margin_controls, "_MAX_TABLE_ENTRIES", 300)
    model, data = prepare_case(xplain, "stack", 20, 20)
    composite = model.capabilities.composite
    extended, _ = margin_controls.add_control_margins(composite, composite.source_column_indices)
    assert len(extended.forests) == 2 * len(composite.forests)
    assert_errors_are_calibrated(model, data)


@pytest.mark.parametrize(
    ("name", "min_pair_count"),
    [("softmax", np.inf), ("nested", np.inf), ("softmax", 0), ("nested", 0), ("logistic", 0)],
)
def test_enumeration_by_leaf_masks_equals_enumeration_by_the_model(
    xplain, monkeypatch, name, min_pair_count
):
    monkeypatch.setattr(agnostic, "_MIN_COMPOSITE_PREDICTIONS", 0)
    monkeypatch.setattr(composite_enumeration, "_MIN_PAIRS_FOR_BLOCKS", min_pair_count)
    monkeypatch.setattr(composite_enumeration, "_BACKGROUND_ROWS_PER_BLOCK", 19)
    model, data = prepare_case(xplain, name, 9, 21)
    data = replace(data, background=replace(data.background, weights=np.arange(1.0, 22)))
    config = ShapleyConfig(outputs=[0, 1], explain_prediction=True, interactions=True)
    explainer, rows = select_explainer(model, data, config), data.rows.feature_matrix
    assert (explainer.shortcut, explainer.exact) == ("composite", True)
    expected = compute_exact_values(build_game(model, data, [0, 1], on_margin=False), True, rows)
    np.testing.assert_allclose(
        explainer.explain(rows).interactions, expected.interactions, atol=1e-6
    )


def test_exposure_is_a_linear_margin(xplain):
    features = make_features(40).iloc[:, :3]
    rows = features.assign(years=np.arange(1, 41) / 10)
    booster = XGBRegressor(objective="count:poisson", n_estimators=5)
    booster.fit(features, np.exp(features.x0).round(), base_margin=np.log(rows.years))
    model, data = xplain.prepare_inputs(booster, rows, exposure="years")
    assert_errors_are_calibrated(model, data)


def test_values_are_independent_of_the_batch(xplain):
    model, data = prepare_case(xplain, "nested", 40, 100)
    game = build_game(model, data, [0, 1], on_margin=False)
    together = sample_values(model, data, game)
    subset = replace(data, rows=data.rows.select_rows(np.array([37, 5])))
    np.testing.assert_allclose(
        sample_values(model, subset, game).values, together.values[[37, 5]], atol=1e-9
    )


def test_column_that_is_constant_in_row_and_background_gets_exactly_zero(xplain):
    estimator, features = fit_case("soft_vote")
    model, data = xplain.prepare_inputs(estimator, features[:3].assign(x1=1), features.assign(x1=1))
    actual = sample_values(model, data, build_game(model, data, [0], on_margin=False))
    is_constant = np.array([group.name == "x1" for group in data.groups])
    assert ((actual.values == 0) == is_constant).all()
    assert ((actual.errors == 0) == is_constant).all()


def test_mismatch_on_an_explained_row_restarts_with_the_model_itself(xplain):
    estimator, _ = fit_case("probability")
    model, data = xplain.prepare_inputs(estimator, make_features(2), make_features(2200, seed=3))
    composite = model.capabilities.composite
    model.capabilities.composite = replace(
        composite, compute_inputs=lambda rows: composite.compute_inputs(rows) * (len(rows) > 2)
    )
    shortcuts = []

    def explain_rows():
        config = ShapleyConfig(outputs=[1], explain_prediction=True, precision=0.1)
        explainer = select_explainer(model, data, config)
        shortcuts.append(explainer.shortcut)
        return explainer.explain(data.rows.feature_matrix)

    run_with_fallback(model, data, explain_rows)
    assert shortcuts == ["composite", "encoding"]
    assert "the margins of its trees and linear models" in model.diagnostics.notes[-1]
