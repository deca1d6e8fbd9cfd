"""A small table, and the statsmodels and EBM models that are fitted on it."""

import numpy as np
import pandas as pd
from scipy.special import expit

from tests.helpers.oracles import build_marginal_game, compute_shapley_values

NUMERIC_COLUMNS = ["age", "load", "urban"]


def make_policies(row_count=240, seed=0):
    """Insurance policies, with a target for each kind of model."""
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": generator.uniform(1, 4, row_count).round(2),
            "load": generator.normal(size=row_count).round(2),
            "urban": generator.integers(2, size=row_count),
            "region": generator.choice(["east", "north", "west"], row_count),
            "tier": generator.integers(1, 4, row_count),
            "years": generator.uniform(0.5, 3, row_count).round(2),
        }
    )
    signal = 0.4 * (frame.age - 2.5) - 0.4 * frame.load + 0.5 * frame.urban * (frame.load > 0)
    signal += 0.4 * (frame.region == "north")
    noisy_signal = signal + generator.normal(0, 0.6, row_count)
    return frame.assign(
        cost=np.exp(0.3 * noisy_signal).round(3),
        claims=generator.poisson(frame.years * np.exp(noisy_signal)),
        lapsed=generator.binomial(1, expit(1.5 * signal)),
        fraction=expit(noisy_signal).round(3),
        grade=pd.cut(noisy_signal, [-9, -0.2, 0.6, 9], labels=["a", "b", "c"]).astype(str),
    )


def fit_ebm(inputs, target, is_classifier=True, **settings):
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    cls = ExplainableBoostingClassifier if is_classifier else ExplainableBoostingRegressor
    defaults = {"outer_bags": 2, "max_rounds": 30, "learning_rate": 0.1, "interactions": 3}
    return cls(n_jobs=1, max_bins=16, **defaults | settings).fit(inputs, target)


def assert_exact_shap(result, predict_margin, rows, background, **game_settings):
    """Compare the first row's values with brute force, and every row's total with the margin."""
    assert result.exact and result.method in ("linear", "additive")
    values, base_values = result.values, result.base_values
    if values.ndim == 3:
        values, base_values = values[..., -1], base_values[:, -1]
    features = result.features
    game = build_marginal_game(predict_margin, rows.iloc[0], background[features], **game_settings)
    np.testing.assert_allclose(values[0], compute_shapley_values(game), atol=1e-8)
    np.testing.assert_allclose(values.sum(axis=1) + base_values, predict_margin(rows), atol=1e-8)
