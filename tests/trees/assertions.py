"""Comparisons of tree SHAP with independent answers, for a case of any library."""

import tempfile
from dataclasses import replace

import numpy as np
import pytest

from tests.helpers.oracles import (
    build_marginal_game,
    compute_shapley_interactions,
    compute_shapley_values,
)
from tests.helpers.workspace import Workspace
from tests.trees import model_cases
from xplain_cli.shapley.dispatch import get_attribution_unit, select_explainer
from xplain_cli.shapley.explainer import ShapleyConfig
from xplain_cli.trees.kernels import shap_interventional, shap_lookup, shap_mask_pairs


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=2e-5 * max(np.abs(expected).max(), 0.1))


def prepare_case(case, seed):
    features, target = model_cases.make_training_data(case, seed)
    estimator = case.fit(features, target)
    with tempfile.TemporaryDirectory() as directory:
        model, data = Workspace(directory).prepare_inputs(
            estimator, features, background=features[100:112]
        )
    return features, estimator, model, data


def select_last_output(values, rows):
    return np.reshape(values, (len(rows), -1))[:, -1]


def assert_values_equal_brute_force(case, seed):
    features, estimator, model, data = prepare_case(case, seed)
    background = features[100:112]
    games = [
        build_marginal_game(
            lambda rows: select_last_output(case.predict_margin(estimator, rows), rows),
            features.iloc[row],
            background,
        )
        for row in range(4)
    ]
    config = ShapleyConfig(outputs=[len(model.labels) - 1], interactions=True)
    # Traversal; tables by leaf; tables by subtree; tables for short paths and traversal for the
    # rest.
    for compile_cost, max_entries, copies in (
        (1e18, 1e8, 1),
        (-1e18, 1e8, 1),
        (-1e18, 1e8, 99),
        (-1e18, 60, 1),
    ):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(shap_interventional, "_TABLE_COMPILE_COST", compile_cost)
            patch.setattr(shap_interventional, "MAX_TABLE_ENTRIES", max_entries)
            explainer = select_explainer(model, data, config)
        assert (explainer.method, explainer.exact) == ("tree", True), model.diagnostics.notes
        assert get_attribution_unit(model, explainer) == case.unit
        actual = explainer.explain(np.tile(data.rows.feature_matrix, (copies, 1)))
        assert_close(actual.values[:4, 0], [compute_shapley_values(game) for game in games])
        assert_close(
            actual.interactions[:4, 0], [compute_shapley_interactions(game) for game in games]
        )
        assert_close(explainer.base_values[0], games[0].flat[0])
    assert_close(compute_mask_pair_values(model, data), list(map(compute_shapley_values, games)))
    assert_close(
        compute_lookup_values(model, data, against_background=True)[:4],
        list(map(compute_shapley_values, games)),
    )
    assert_close(
        compute_lookup_values(model, data, against_background=False)[:4],
        explain_path_dependent(model, data)[0].values[:, 0],
    )


def compute_mask_pair_values(model, data):
    """Compute four rows' values with mask pairs, which normally require much longer paths."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shap_mask_pairs, "estimate_visits_per_row", lambda *_: 0)
        explainer = select_explainer(model, data, ShapleyConfig(outputs=[len(model.labels) - 1]))
    assert explainer.rows_per_chunk == shap_mask_pairs.MAX_CHUNK_SIZE
    return explainer.explain(data.rows.feature_matrix[:4]).values[:, 0]


def compute_lookup_values(model, data, against_background):
    """Compute values with the lookup kernel, which normally requires many more rows."""
    config = ShapleyConfig(outputs=[len(model.labels) - 1], use_background=against_background)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shap_interventional, "_TABLE_COMPILE_COST", -1e18)
        patch.setattr(shap_lookup, "MIN_ROWS", 0)
        explainer = select_explainer(model, data, config)
    assert explainer.rows_per_chunk == shap_lookup.BLOCK_SIZE
    return explainer.explain(data.rows.feature_matrix).values[:, 0]


def explain_path_dependent(model, data, copies=1, interactions=False):
    config = ShapleyConfig(outputs=[len(model.labels) - 1], use_background=False)
    explainer = select_explainer(model, data, replace(config, interactions=interactions))
    assert explainer.reference == "tree_covers"
    return explainer.explain(
        np.tile(data.rows.feature_matrix[:4], (copies, 1))
    ), explainer.base_values[0]


def assert_path_dependent_values_equal(case, compute_contributions):
    features, estimator, model, data = prepare_case(case, seed=1)
    expected = np.reshape(compute_contributions(estimator, features[:4]), (4, -1))[:, -5:]
    actual, base = explain_path_dependent(model, data)
    assert_close(actual.values[:, 0], expected[:, :4])
    assert_close(base, expected[0, 4])


def assert_base_value_is_mean_prediction(case):
    features, estimator, model, data = prepare_case(case, seed=1)
    assert_close(explain_path_dependent(model, data)[1], estimator.predict(features).mean())
