"""Tree SHAP on paths with many feature groups: mask pairs, and several passes of quadrature."""

from math import prod

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.tree import DecisionTreeRegressor

from tests.helpers.oracles import build_marginal_game, compute_shapley_values
from tests.shapley.factories import get_row_field, make_gaussian_frame
from xplain_cli.shapley.dispatch import select_explainer
from xplain_cli.shapley.explainer import ShapleyConfig
from xplain_cli.trees.kernels import shap_mask_pairs
from xplain_cli.trees.kernels.path_statistics import compute_path_statistics
from xplain_cli.trees.kernels.shap_traversal import compute_traversal_shap

FEATURES = make_gaussian_frame(1200, 60)
FOREST = ExtraTreesRegressor(2, max_features=1, random_state=0).fit(FEATURES, FEATURES.x0)


def make_chain(column_count):
    """Return rows and a tree of one path, which predicts 1 only if no column is set."""
    features = pd.DataFrame(np.eye(column_count + 1, column_count)).add_prefix("x")
    return features, DecisionTreeRegressor(random_state=0).fit(features, features.sum(axis=1) == 0)


@pytest.mark.parametrize("background_size", [1, 64, 65, 300])
def test_mask_pairs_equal_traversal(xplain, background_size):
    model, data = xplain.prepare_inputs(FOREST, FEATURES)
    trees = model.capabilities.trees
    forest, paths = compute_path_statistics(trees.forests[0], trees.source_column_indices)
    assert paths.group_count.max() > shap_mask_pairs.VECTOR_WIDTH
    inputs = trees.compute_inputs(data.rows.feature_matrix)
    rows, background = inputs[:20], inputs[19 : 19 + background_size]
    weights = (np.arange(background_size) + 1) % 3.0  # includes zeros
    for row_weights in (None, weights / weights.mean()):
        is_traversed = np.ones(len(paths.depth), bool)
        expected, _ = compute_traversal_shap(
            forest, paths, is_traversed, rows, background, 60, 1, row_weights
        )
        actual = shap_mask_pairs.compute_mask_pair_shap(
            forest, paths, rows, background, 60, row_weights
        )
        np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_deep_forest_is_exact_against_large_background_in_any_batch(xplain, monkeypatch):
    model, data = xplain.prepare_inputs(FOREST, FEATURES)
    monkeypatch.delattr("xplain_cli.trees.kernels.shap_tables.count_background")
    explainer = select_explainer(model, data, ShapleyConfig(outputs=[0]))
    assert (explainer.method, explainer.exact, explainer.notes) == ("tree", True, [])
    np.testing.assert_allclose(explainer.base_values, FOREST.predict(FEATURES).mean(), atol=1e-12)
    values = explainer.explain(data.rows.feature_matrix[:100]).values
    np.testing.assert_array_equal(
        explainer.explain(data.rows.feature_matrix[7:8]).values, values[7:8]
    )


@pytest.mark.parametrize("column_count", [63, 64])
def test_path_at_mask_width_limit_equals_closed_form(xplain, monkeypatch, column_count):
    monkeypatch.setattr(shap_mask_pairs, "estimate_visits_per_row", lambda *_: 0)
    features, tree = make_chain(column_count)
    background = pd.concat([features[:1] * 0 + 1, features[-1:]])
    result = xplain("shap", tree, background, "--background", background)
    expected = np.repeat([[-0.5], [0.5]], column_count, axis=1) / column_count
    np.testing.assert_allclose(get_row_field(result, "values"), expected, atol=1e-7)


def test_mask_pairs_apply_weights(xplain, monkeypatch):
    monkeypatch.setattr(shap_mask_pairs, "estimate_visits_per_row", lambda *_: 0)
    features, weights = FEATURES.iloc[:90, :4], np.arange(90) % 5
    tree = DecisionTreeRegressor(random_state=0).fit(features, features.prod(axis=1))
    options = ["--background", features.assign(w=weights), "--weight", "w"]
    result = xplain("shap", tree, features[:1], *options)
    game = build_marginal_game(tree.predict, features.iloc[0], features, weights=weights)
    np.testing.assert_allclose(
        get_row_field(result, "values")[0], compute_shapley_values(game), atol=1e-6
    )


@pytest.mark.parametrize("column_count", [1, 2, 9, 12, 13])
def test_quadrature_equals_brute_force_for_any_point_count(xplain, column_count):
    features, tree = make_chain(column_count)
    nodes = tree.tree_
    splits = np.flatnonzero(nodes.children_left >= 0)
    fractions = np.zeros(column_count)
    fractions[nodes.feature[splits]] = (
        nodes.n_node_samples[nodes.children_left[splits]] / nodes.n_node_samples[splits]
    )
    # The row matches the path except in the first column, and an absent column follows the covers.
    factors = np.ix_(*([fraction, index > 0] for index, fraction in enumerate(fractions)))
    result = xplain("shap", tree, features)
    np.testing.assert_allclose(
        get_row_field(result, "values")[0], compute_shapley_values(prod(factors)), atol=1e-6
    )
