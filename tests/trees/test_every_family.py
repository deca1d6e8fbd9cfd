"""Tree SHAP against brute force, for every family and mode."""

import numpy as np
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers.oracles import compute_shapley_interactions, compute_shapley_values
from tests.trees import model_cases
from tests.trees.assertions import (
    assert_base_value_is_mean_prediction,
    assert_close,
    assert_path_dependent_values_equal,
    assert_values_equal_brute_force,
    explain_path_dependent,
    prepare_case,
)


@pytest.mark.parametrize("name", model_cases.CASES)
@settings(max_examples=2)
@given(seed=st.integers(0, 10_000))
def test_values_against_a_background_equal_brute_force(name, seed):
    assert_values_equal_brute_force(model_cases.CASES[name], seed)


def build_cover_game(nodes, values, row, feature_groups, node=0):
    """Return a scikit-learn tree's cover-weighted mean for every coalition."""
    if nodes.children_left[node] < 0:
        return np.full([2] * (max(feature_groups) + 1), values[node])
    children = nodes.children_left[node], nodes.children_right[node]
    left, right = (
        build_cover_game(nodes, values, row, feature_groups, child) for child in children
    )
    value = np.float32(row[nodes.feature[node]])
    is_left = nodes.missing_go_to_left[node] if np.isnan(value) else value <= nodes.threshold[node]
    left_fraction = nodes.weighted_n_node_samples[children[0]] / nodes.weighted_n_node_samples[node]
    present = np.indices(left.shape)[feature_groups[nodes.feature[node]]] == 1
    return np.where(
        present, left if is_left else right, left_fraction * left + (1 - left_fraction) * right
    )


@pytest.mark.parametrize("name", ["tree", "forest", "forest behind one-hot"])
@settings(max_examples=4)
@given(seed=st.integers(0, 10_000))
def test_path_dependent_values_equal_brute_force(name, seed):
    features, estimator, model, data = prepare_case(model_cases.CASES[name], seed)
    rows, feature_groups = features.to_numpy(), range(4)
    if name == "forest behind one-hot":
        names = estimator[0].get_feature_names_out()
        feature_groups = [[column in name for column in features].index(True) for name in names]
        rows, estimator = estimator[0].transform(features), estimator[-1]
    trees = [member.tree_ for member in getattr(estimator, "estimators_", [estimator])]
    games = [
        np.mean(
            [build_cover_game(tree, tree.value.ravel(), row, feature_groups) for tree in trees],
            axis=0,
        )
        for row in rows[:4]
    ]
    for copies in (1, 300):
        actual, base = explain_path_dependent(model, data, copies, interactions=True)
        assert_close(actual.values[:4, 0], [compute_shapley_values(game) for game in games])
        assert_close(
            actual.interactions[:4, 0], [compute_shapley_interactions(game) for game in games]
        )
        assert_close(base, games[0].flat[0])


def compute_native_contributions(estimator, rows):
    library = type(estimator).__module__.partition(".")[0]
    if library == "xgboost":
        matrix = xgboost.DMatrix(rows, enable_categorical=True)
        return estimator.get_booster().predict(matrix, pred_contribs=True)
    if library == "lightgbm":
        return estimator.predict(rows, pred_contrib=True)
    import shap

    explainer = shap.TreeExplainer(estimator)
    values = explainer.shap_values(rows.astype(np.float32), check_additivity=False)
    base = np.ravel(explainer.expected_value)[-1]
    return np.column_stack([values[..., -1] if values.ndim == 3 else values, [base] * len(rows)])


_CASES_WITH_NATIVE_SHAP = [
    "xgboost",
    "xgboost, three classes",
    "xgboost, pruned",
    "xgboost, categories",
]
_CASES_WITH_NATIVE_SHAP += ["lightgbm", "lightgbm, three classes", "lightgbm, categories"]
_CASES_WITH_NATIVE_SHAP += ["boosting", "isolation forest"]


@pytest.mark.parametrize(
    "name", [name for name in _CASES_WITH_NATIVE_SHAP if name in model_cases.CASES]
)
def test_path_dependent_values_equal_library_values(name):
    assert_path_dependent_values_equal(model_cases.CASES[name], compute_native_contributions)


def test_row_count_covers_give_the_mean_training_prediction():
    """The shap package is wrong for this model, so its covers are checked this way."""
    assert_base_value_is_mean_prediction(model_cases.CASES["histogram boosting, categories"])
