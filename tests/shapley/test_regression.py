"""Shapley values by weighted least squares."""

import numpy as np
import pytest

from tests.helpers.words import compute_brute_force_values
from xplain_cli.shapley.regression import estimate_shapley_values


@pytest.mark.parametrize("player_count", range(1, 9))
def test_all_coalitions_give_brute_force_values(player_count):
    table = np.random.default_rng(player_count).normal(size=(2**player_count, 1))

    def evaluate(masks):
        return table[masks @ 2 ** np.arange(player_count)]

    estimate = estimate_shapley_values(evaluate, player_count, 2**player_count, 1.0, seed=0)
    expected = compute_brute_force_values(lambda masks: evaluate(masks)[:, 0], player_count)
    assert estimate.is_exact
    assert not estimate.standard_errors.any()
    assert estimate.values[:, 0] == pytest.approx(expected)


@pytest.mark.parametrize("player_count", [15, 60, 201])
def test_pairwise_interactions_need_one_round_of_distinct_coalitions(player_count):
    weights, evaluated = np.random.default_rng(0).normal(size=(player_count, player_count)), []

    def evaluate(masks):
        evaluated.extend(map(bytes, masks))
        return ((masks @ weights) * masks).sum(axis=1, keepdims=True)

    estimate = estimate_shapley_values(evaluate, player_count, 10_000, 0.001, seed=0)
    assert estimate.values[:, 0] == pytest.approx((weights + weights.T).sum(axis=0) / 2)
    assert len(set(evaluated)) == len(evaluated) <= max(256, 8 * player_count)


def test_standard_errors_match_the_actual_errors():
    weights = np.random.default_rng(0).normal(size=(12, 1))

    def evaluate(masks):
        return np.tanh(masks @ weights + 0.5)

    expected = compute_brute_force_values(lambda masks: evaluate(masks)[:, 0], 12)
    estimates = [estimate_shapley_values(evaluate, 12, 400, 0.001, seed) for seed in range(30)]
    errors = np.array([estimate.values[:, 0] - expected for estimate in estimates])
    reported = np.array([estimate.standard_errors for estimate in estimates])
    assert np.sqrt(np.mean(errors**2) / np.mean(reported**2)) == pytest.approx(1, abs=0.2)
    assert errors.sum(axis=1) == pytest.approx(0, abs=1e-9)
