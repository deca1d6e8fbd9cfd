"""Read importance results, and compare them with scikit-learn."""

import numpy as np
import pytest
from sklearn.inspection import permutation_importance


def make_noisy_target(X):
    return X.a + 0.5 * X.b + 0.7 * np.random.default_rng(1).normal(size=len(X))


def get_importances(result, field="mean"):
    return {entry["feature"]: entry[field] for entry in result["importances"]}


def assert_matches_sklearn(result, model, X, y, scoring=None, seed=0, tolerance=1e-9):
    expected = permutation_importance(
        model, X, y, scoring=scoring or result["metric"], random_state=seed
    )
    assert expected.importances_mean.max() > 0
    for field, values in (("mean", expected.importances_mean), ("std", expected.importances_std)):
        assert get_importances(result, field) == pytest.approx(
            dict(zip(X, values, strict=True)), abs=tolerance
        )
    assert list(get_importances(result).values()) == sorted(
        get_importances(result).values(), reverse=True
    )
