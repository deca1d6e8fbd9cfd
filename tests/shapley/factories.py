"""Models with known formulas, data for them, and readers and checks for SHAP results."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from tests.helpers.oracles import build_marginal_game, compute_shapley_values


def compute_sum(x):
    return x.sum(axis=1)


def compute_product(x):
    return x.prod(axis=1)


def compute_interactions(x):
    return np.sin(x[:, 0] * x[:, 1]) + x[:, 2] * x[:, 3] * x[:, 4] + x[:, [0, 1, 5]].max(axis=1)


def compute_sigmoid(x):
    return expit(x @ np.arange(1, x.shape[1] + 1) / 3 - 3)


def sum_triple_products(x):
    return (x[:, 0::3] * x[:, 1::3] * x[:, 2::3]).sum(axis=1)


def compute_two_outputs(x):
    return np.column_stack([compute_product(x), np.abs(compute_sum(x))])


def compute_constant(x):
    return np.full(len(x), 0.7)


def to_frame(numbers):
    return pd.DataFrame(numbers).add_prefix("x")


def make_gaussian_frame(rows, columns, seed=0):
    return to_frame(np.random.default_rng(seed).normal(size=(rows, columns)))


def get_row_field(result, name):
    return np.array([list(row[name].values()) for row in result["rows"]])


def compute_brute_force_values(predict, row, background, feature_groups=None, output=None):
    def predict_output(rows):
        return predict(rows) if output is None else predict(rows)[:, output]

    return compute_shapley_values(
        build_marginal_game(predict_output, row, background, feature_groups)
    )


def assert_additive(result, base):
    for row in result["rows"]:
        assert row["base_value"] == pytest.approx(base, rel=1e-9, abs=1e-12)
        assert base + sum(row["values"].values()) == pytest.approx(row["prediction"], abs=1e-9)
