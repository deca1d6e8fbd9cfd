"""Candidates predicted from sparse changes or leaf masks, against the model's own predictions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC
from xgboost import XGBClassifier

from xplain_cli.methods.counterfactual.candidates import UNCHANGED, Candidates
from xplain_cli.methods.counterfactual.compute import _build_search_plan
from xplain_cli.methods.counterfactual.options import CounterfactualOptions
from xplain_cli.methods.counterfactual.search_state import SearchState


def fit_shop_pipeline(estimator, classes=2, sparse=False, missing=False):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.normal(size=(400, 4)).round(1), columns=list("abcd"))
    shop = generator.integers(80, size=len(frame))
    score = frame.a + frame.b * frame.c + np.sin(shop)
    frame = frame.mask(missing & (generator.random(frame.shape) < 0.1))
    frame["shop"] = [f"s{number}" for number in shop]
    encoder = make_column_transformer(
        (OneHotEncoder(), ["shop"]), remainder="passthrough", sparse_threshold=float(sparse)
    )
    labels = pd.qcut(score, classes, labels=False) if classes else score
    return make_pipeline(encoder, estimator).fit(frame, labels), frame


def make_search_state(xplain, estimator, frame, **options):
    model, data = xplain.prepare_inputs(estimator, frame)
    space = _build_search_plan(model, data, CounterfactualOptions(**options)).space
    feature_matrix = data.rows.feature_matrix
    predictions = model.predict(feature_matrix)
    decisions = (
        model.predict_class_indices(feature_matrix)
        if model.classes
        else np.zeros(len(feature_matrix), dtype=int)
    )
    return SearchState.from_rows(
        space, feature_matrix, predictions, space.goal.compute_target_masks(predictions, decisions)
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("estimator", "kind"),
    [
        (RandomForestClassifier(6, random_state=0), {}),
        (XGBClassifier(n_estimators=8), {"classes": 3, "sparse": True}),
        (XGBClassifier(n_estimators=8), {"missing": True}),
        (LogisticRegression(), {"classes": 3, "sparse": True}),
        (SVC(), {}),
        (MLPRegressor(hidden_layer_sizes=8, max_iter=20, random_state=0), {"classes": 0}),
    ],
)
def test_sparse_assessments_match_full_model(xplain, estimator, kind):
    options = {"desired": "1:"} if kind.get("classes") == 0 else {}
    state = make_search_state(xplain, *fit_shop_pipeline(estimator, **kind), **options)
    space, generator = state.space, np.random.default_rng(1)
    assert state.predict_changes

    def sample_value_indices(domain_indices):
        options = space.domain_starts[domain_indices] + generator.integers(
            space.domain_sizes[domain_indices]
        )
        return np.where(generator.random(domain_indices.shape) < 0.6, UNCHANGED, options)

    candidates = Candidates(
        generator.integers(400, size=300), sample_value_indices(np.tile(np.arange(5), (300, 1)))
    )
    selected, domain_indices = generator.integers(300, size=900), generator.integers(5, size=900)
    options = sample_value_indices(domain_indices)
    moved = candidates.take(selected).apply_moves(domain_indices, options)
    feature_matrix = state.build_feature_matrix(moved)
    predictions = space.model.predict(feature_matrix)
    decisions = (
        space.model.predict_class_indices(feature_matrix) if space.model.classes else selected
    )
    expected = space.goal.assess_predictions(predictions, decisions, state.target_masks[moved.rows])
    dense = replace(state, predict_changes=None).assess_candidates(moved)
    for actual in (
        state.assess_moves(candidates, selected, domain_indices, options),
        state.assess_candidates(moved),
        dense,
    ):
        assert actual.progress == pytest.approx(expected.progress, abs=1e-4)
        assert np.array_equal(actual.reached, expected.reached) and actual.reached.any()


@pytest.mark.parametrize("immutable", [(), ("b",)])
def test_leaf_mask_assessments_match_full_model(xplain, immutable):
    estimator, frame = fit_shop_pipeline(XGBClassifier(n_estimators=8), 3, missing=True)
    frame = frame.assign(shop=frame.shop.str[:2])  # too few categories for sparse changes
    estimator.fit(frame, np.arange(len(frame)) % 3)
    state = make_search_state(xplain, estimator, frame, immutable=immutable)
    space, generator = state.space, np.random.default_rng(1)
    assert state.predict_candidates
    offsets = generator.integers(space.domain_sizes, size=(500, len(space.domains)))
    is_changed = generator.random(offsets.shape) < 0.4
    candidates = Candidates(
        generator.integers(400, size=500),
        np.where(is_changed, space.domain_starts + offsets, UNCHANGED),
    )
    expected = space.model.predict(state.build_feature_matrix(candidates))
    np.testing.assert_allclose(state.predict_candidates(candidates), expected, atol=1e-6)


def test_extreme_value_disables_sparse_prediction(xplain):
    model, frame = fit_shop_pipeline(SVC())
    frame.loc[0, "a"] = 1e12
    assert make_search_state(xplain, model, frame).predict_changes is None


def test_unconstrained_costs_match_general_path(xplain):
    state = make_search_state(
        xplain, *fit_shop_pipeline(XGBClassifier(n_estimators=2), missing=True)
    )
    domain = state.space.domains[0]
    rising = replace(domain, constraints=[replace(domain.constraints[0], can_decrease=False)])
    falling = replace(domain, constraints=[replace(domain.constraints[0], can_increase=False)])
    feature_matrix = state.feature_matrix[~np.isnan(state.feature_matrix[:, 0])]
    expected = np.minimum(
        rising.compute_costs(feature_matrix), falling.compute_costs(feature_matrix)
    )
    assert np.array_equal(domain.compute_costs(feature_matrix), expected)
    missing_costs = domain.compute_costs(np.full((1, 5), np.nan))
    assert missing_costs[0] == pytest.approx(1 + np.abs(domain.positions - 0.5))


@pytest.mark.parametrize("estimator", [RandomForestClassifier(6, random_state=0), SVC()])
def test_sparse_search_matches_dense_search(xplain, monkeypatch, estimator):
    arguments = ("counterfactual", *fit_shop_pipeline(estimator), "--rows", "0-19")
    sparse_result = xplain(*arguments)
    monkeypatch.setattr("xplain_cli.perturbation.sparse._MIN_INPUT_COUNT", np.inf)
    assert (
        sparse_result["summary"]["found"] == 20
        and sparse_result["rows"] == xplain(*arguments)["rows"]
    )
