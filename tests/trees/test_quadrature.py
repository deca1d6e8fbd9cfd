"""The quadrature of path-dependent tree SHAP, for paths of odd and even length."""

import numpy as np
import pytest

from tests.helpers.oracles import compute_shapley_interactions, compute_shapley_values
from xplain_cli.trees.forest import Forest
from xplain_cli.trees.kernels.tree_shap import build_tree_shap


def make_chain(columns, leaf_covers, leaf_values):
    """Split k is node 2k. Its left child is a leaf, and its right child is the next split."""
    node_count = 2 * len(columns) + 1
    splits = np.arange(0, node_count - 1, 2)
    leaves = np.append(splits + 1, node_count - 1)
    left, right, column, categories_start = np.full((4, node_count), -1, np.int32)
    left[splits], right[splits], column[:] = splits + 1, splits + 2, 0
    column[splits] = columns
    cover, value = np.zeros((2, node_count))
    cover[leaves], value[leaves] = leaf_covers, leaf_values
    cover[splits] = np.cumsum(leaf_covers[::-1])[:0:-1]
    return Forest(
        roots=np.zeros(1, np.int32),
        left=left,
        right=right,
        column=column,
        threshold=np.linspace(-1, 0, node_count),
        missing_left=np.zeros(node_count, bool),
        categories_start=categories_start,
        left_categories=np.zeros(1, bool),
        cover=cover,
        value=value,
        offset=0.0,
    )


def build_chain_game(chain, row):
    is_present = np.indices([2] * len(row)).astype(bool)
    game = chain.value[-1]
    for node in range(len(chain.left) - 3, -1, -2):
        column = chain.column[node]
        left_weight = np.where(
            is_present[column],
            row[column] <= chain.threshold[node],
            chain.cover[node + 1] / chain.cover[node],
        )
        game = left_weight * chain.value[node + 1] + (1 - left_weight) * game
    return game


@pytest.mark.parametrize("last_cover", [30, 1e-4, 0])
@pytest.mark.parametrize("group_count", [1, 2, 3, 4, 5, 9, 14, 15])
def test_values_on_a_path_equal_brute_force(group_count, last_cover):
    rng = np.random.default_rng(group_count)
    columns = np.append(np.arange(group_count), rng.integers(group_count, size=2))
    covers = np.append(rng.uniform(1, 50, len(columns)), last_cover)
    chain = make_chain(columns, covers, rng.normal(size=len(covers)))
    rows = np.vstack([np.ones(group_count), rng.normal(0.5, 1, (2, group_count))])
    explainer = build_tree_shap(
        [chain],
        [0],
        np.arange(group_count),
        group_count=group_count,
        row_count=len(rows),
        background=None,
        interactions=group_count < 14,
    )
    values, _, pairs = explainer.compute_values(rows)
    games = [build_chain_game(chain, row) for row in rows]
    np.testing.assert_allclose(values[:, 0], list(map(compute_shapley_values, games)), atol=2e-6)
    if pairs is not None:
        expected = list(map(compute_shapley_interactions, games))
        np.testing.assert_allclose(pairs[:, 0], expected, atol=2e-6)
