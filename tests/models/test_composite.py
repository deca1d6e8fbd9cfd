"""Taking estimators apart into margins and a link, against their own predictions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier, StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

from tests.models.composite_cases import CASES, fit_case, make_booster, make_features
from xplain_cli.data.groups import map_columns_to_groups
from xplain_cli.models import calibration_links
from xplain_cli.perturbation.composite import CompositeRows
from xplain_cli.perturbation.cycles import GroupStateEncoder
from xplain_cli.perturbation.predictor import select_perturbation_predictor
from xplain_cli.trees.kernels.mask_cycles import compute_cycles

# An isotonic calibrator magnifies the rounding of XGBoost's float32 sums.
TOLERANCE = 1e-4


@pytest.mark.parametrize("name", CASES)
def test_composite_predicts_mixed_rows_like_the_estimator(xplain, name):
    estimator, _ = fit_case(name)
    original_state = pickle.dumps(estimator)
    model, data = xplain.prepare_inputs(estimator, make_features(30, seed=2))
    assert_replacements_match_model(model, data.rows.feature_matrix)
    assert_cycles_match_model(model, data)
    if model.classes:
        indices = model.predict_class_indices(data.rows.feature_matrix)
        expected = estimator.predict(make_features(30, seed=2))
        np.testing.assert_array_equal(np.array(model.classes)[indices], expected)
    assert pickle.dumps(estimator) == original_state


@pytest.mark.parametrize("is_multi_label", [False, True])
def test_members_with_missing_values_and_categorical_splits(xplain, is_multi_label):
    features = make_features(200).astype({"color": "category"})
    labels = np.column_stack([features.color == "red", features.x4.isna()]) * 1
    booster = LGBMClassifier(n_estimators=3, min_data_per_group=5, cat_smooth=1, verbose=-1)
    if is_multi_label:
        estimator = MultiOutputClassifier(booster).fit(features, labels)
    else:
        estimator = CalibratedClassifierCV(booster, cv=2).fit(features, labels.any(axis=1))
    model, data = xplain.prepare_inputs(estimator, features[:30])
    assert (model.capabilities.composite.forests[0].categories_start >= 0).any()
    assert_replacements_match_model(model, data.rows.feature_matrix)
    assert_cycles_match_model(model, data)


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize("member", [make_booster(), LogisticRegression(), LinearSVC()])
def test_calibration_formula_matches_predict_proba(xplain, member, method):
    features = make_features(200).iloc[:, :4]
    estimator = CalibratedClassifierCV(member, method=method, cv=2)
    estimator.fit(features, features.x0 + features.x1 * features.x2 > 0)
    composite = xplain.prepare_inputs(estimator, features)[0].capabilities.composite
    assert composite.link.func.__module__ == calibration_links.__name__
    rows = features * np.geomspace(0.1, 100, len(features))[:, None]  # up to saturation
    margins = composite.compute_margins(composite.compute_inputs(rows.to_numpy()))
    np.testing.assert_allclose(
        composite.link(margins), estimator.predict_proba(rows), atol=TOLERANCE
    )


@pytest.mark.parametrize(
    ("member", "method"),
    [
        (RandomForestClassifier(5, max_features=1, random_state=0), "isotonic"),
        (LogisticRegression(C=1e4), "isotonic"),
        (LogisticRegression(C=1e8, tol=1e-9), "sigmoid"),
    ],
)
def test_calibration_formula_holds_at_scores_that_no_row_has(xplain, member, method):
    """The classes are far apart, so only mixed rows have intermediate scores."""
    labels = np.arange(100) % 2
    noise = np.random.default_rng(0).normal(scale=0.05, size=(100, 3))
    features = pd.DataFrame(labels[:, None] + noise, columns=["a", "b", "c"])
    estimator = CalibratedClassifierCV(FrozenEstimator(member.fit(features, labels)), method=method)
    estimator.fit(features, labels)
    composite = xplain.prepare_inputs(estimator, features)[0].capabilities.composite
    assert composite.link.func.__module__ == calibration_links.__name__
    rows = features.assign(a=1 - features.a) * np.geomspace(1, 20, 100)[:, None]
    margins = composite.compute_margins(composite.compute_inputs(rows.to_numpy()))
    np.testing.assert_allclose(
        composite.link(margins), estimator.predict_proba(rows), atol=TOLERANCE
    )


def assert_replacements_match_model(model, rows):
    predictor = select_perturbation_predictor(model, len(rows), variants_per_row=10**9)
    prepared, replacements = predictor.prepare_rows(rows), predictor.encode(rows[:2])
    has_nested_trees = model.capabilities.composite.forests and not model.capabilities.trees
    assert isinstance(prepared, CompositeRows) == bool(has_nested_trees)
    variants = np.stack([rows, rows])
    variants[..., [0, 5]] = rows[:2, None, [0, 5]]
    expected = model.predict(np.vstack(variants)).reshape(2, len(rows), -1)
    indices = np.repeat([[0], [1]], len(rows), axis=1)
    for actual in (
        prepared.predict_grid([0, 5], replacements),
        prepared.predict_replacements([0, 5], replacements, indices),
    ):
        np.testing.assert_allclose(actual, expected, atol=TOLERANCE)


def assert_cycles_match_model(model, data):
    composite, rows = model.capabilities.composite, data.rows.feature_matrix
    column_groups, group_count = map_columns_to_groups(data.groups), len(data.groups)
    input_groups = column_groups[composite.source_column_indices]
    encoder, inputs = (
        GroupStateEncoder(composite, input_groups, group_count),
        composite.compute_inputs(rows),
    )
    background = encoder.encode_background(inputs)
    uniforms = np.random.default_rng(0).random((len(rows), group_count))
    states = encoder.encode_rows(inputs[:3], background)
    cycles = compute_cycles(
        encoder.leaves, states, np.full(len(rows), 2), background, np.arange(len(rows)), uniforms
    )
    mixed_rows = []
    for other, order, length in zip(rows, cycles.orders, cycles.lengths, strict=True):
        prefixes = [np.isin(column_groups, order[:step]) for step in range(length)]
        mixed_rows += [np.where(prefix, rows[2], other) for prefix in prefixes]
        mixed_rows += [np.where(prefix, other, rows[2]) for prefix in prefixes]
    assert cycles.lengths[2] == 0 < cycles.lengths.max()
    expected = model.predict(np.array(mixed_rows))
    np.testing.assert_allclose(composite.link(cycles.margins), expected, atol=TOLERANCE)


@pytest.mark.parametrize(
    "estimator",
    [
        VotingClassifier([("a", make_booster()), ("b", KNeighborsClassifier())], voting="soft"),
        StackingClassifier([("a", make_booster())], passthrough=True, cv=2),
    ],
    ids=["black-box member", "passthrough"],
)
def test_estimator_that_uses_more_than_margins_is_not_composite(xplain, estimator):
    features = make_features(60).iloc[:, :4]
    model, _ = xplain.prepare_inputs(estimator.fit(features, (features.x0 > 0) * 1), features)
    assert model.capabilities.composite is None
