"""A table for wrapped estimators, and a comparison of their SHAP values with brute force."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers.oracles import (
    build_marginal_game,
    compute_shapley_values,
)

RANDOM = np.random.default_rng(0)
NUMBERS = pd.DataFrame(RANDOM.normal(size=(120, 3)), columns=["a", "a_b", "c"])
MIXED = NUMBERS.assign(region=np.resize(["NA", "EU", "007"], 120))
VALUE = NUMBERS.a * NUMBERS.a_b + NUMBERS.c + (MIXED.region == "NA")
LABEL = np.where(VALUE > 0.5, "fraud", "ok")


def assert_shap_matches_brute_force(xplain, estimator, features, predict, *flags):
    """Run shap, compare it with brute force over `predict`, and return the result."""
    result = xplain("shap", estimator, features[:3], "--background", features[3:15], *flags)
    for row, (_, feature_values) in zip(result["rows"], features.iterrows(), strict=False):
        game = build_marginal_game(predict, feature_values, features[3:15])
        assert list(row["values"]) == list(features)
        np.testing.assert_allclose(
            list(row["values"].values()), compute_shapley_values(game), atol=2e-6
        )
        assert row["prediction"] == pytest.approx(game.flat[-1], abs=2e-6)
    assert [row["decision"] for row in result["rows"]] == pytest.approx(
        np.ravel(estimator.predict(features[:3])).tolist(), abs=2e-6
    )
    return result
