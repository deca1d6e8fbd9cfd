"""The jackknife regression, against enumeration and closed forms."""

import numpy as np
import pytest

from tests.helpers.formulas import ArrayFunctionModel
from tests.helpers.oracles import compute_shapley_values
from tests.shapley.factories import make_gaussian_frame, sum_triple_products
from xplain_cli.shapley.game import build_game
from xplain_cli.shapley.sampling import jackknife, surrogate
from xplain_cli.shapley.sampling.permutations import PermutationSampler


def test_regression_on_few_coalitions_is_unbiased():
    """The last player is not in the game. Cubic terms dominate, so wrong values of them show."""
    rng, n, repeats = np.random.default_rng(0), 6, 3000
    candidates = rng.normal(size=(3, 1, n + 1))
    signs = 2 * (np.arange(2**n)[:, None] >> np.arange(n) & 1) - 1
    game = rng.normal(size=2**n) + (signs @ candidates[:, 0, :n].T).prod(axis=1)
    game = game - game[::-1]
    game[[0, -1]] = 0
    differs = np.arange(n + 1)[None] < n
    basis = surrogate.build_surrogate_basis(differs, candidates).take(np.zeros(repeats, int))
    ranks = np.argsort(rng.random((repeats, n, 24)), axis=1)
    members = np.pad(ranks < rng.integers(2, n - 1, (repeats, 1, 24)), [(0, 0), (0, 1), (0, 0)])
    values = game[2 ** np.arange(n + 1) @ members]
    estimates = surrogate.compute_corrections(basis, members, values[:, None])[0].mean(axis=3)
    singletons = np.r_[game[2 ** np.arange(n)], 0][None, None]
    estimates = (estimates + surrogate.compute_singleton_values(singletons, differs))[:, 0]
    errors = estimates.std(axis=0) / np.sqrt(repeats)
    expected = np.r_[compute_shapley_values(game.reshape([2] * n, order="F")), 0]
    assert np.all(np.abs(estimates.mean(axis=0) - expected) <= 3.5 * errors)


def test_background_rows_that_differ_in_up_to_three_players_are_exact(xplain):
    rows = make_gaussian_frame(4, 12)
    background = rows[:1].loc[[0, 0, 0, 0]].mask(np.arange(12) < np.arange(4)[:, None], 0.0)
    model, data = xplain.prepare_inputs(ArrayFunctionModel(sum_triple_products), rows, background)
    game, row = build_game(model, data, [0], on_margin=False), data.rows.feature_matrix[0]
    sampler = PermutationSampler(game, row, game.predict(row[None])[0], np.random.default_rng(0))
    sample = jackknife.JackknifeSample(
        sampler, sampler.sample_contributions(np.arange(4)), np.ones(4)
    )
    sample.extend_to(10)
    (estimate,) = sample.estimate_values()
    # The zeros of each background row share the first product equally.
    expected = row[:3].prod() / 4 * np.array([1 + 1 / 2 + 1 / 3, 1 / 2 + 1 / 3, 1 / 3, *[0] * 9])
    assert estimate.values == pytest.approx(expected, abs=1e-12)
    assert not estimate.errors.any()


@pytest.mark.parametrize("max_fitted_coalitions", [2048, 100])
def test_errors_cover_the_closed_form_after_refits(xplain, monkeypatch, max_fitted_coalitions):
    monkeypatch.setattr(jackknife, "_MAX_FITTED_COALITIONS", max_fitted_coalitions)
    rows = make_gaussian_frame(40, 12)
    model, data = xplain.prepare_inputs(ArrayFunctionModel(sum_triple_products), rows, rows[:1] * 0)
    game, rng = build_game(model, data, [0], on_margin=False), np.random.default_rng(0)
    distances = []
    for row in data.rows.feature_matrix:
        sampler = PermutationSampler(game, row, game.predict(row[None])[0], rng)
        prior_means = sampler.sample_contributions(np.arange(1))
        sample = jackknife.JackknifeSample(sampler, prior_means, np.ones(1))
        sample.extend_to(10)
        sample.extend_to(40)
        (estimate,) = sample.estimate_values()
        # Against zeros, the three columns of a product share it equally.
        expected = np.repeat(row.reshape(-1, 3).prod(axis=1), 3) / 3
        assert estimate.values.sum() == pytest.approx(expected.sum(), abs=1e-12)
        distances.append(np.abs(estimate.values - expected) / estimate.errors)
    assert 0.92 <= np.mean(np.array(distances) <= 2) <= 0.985
    assert 0.62 <= np.mean(np.array(distances) <= 1) <= 0.77
