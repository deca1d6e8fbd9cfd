"""Rare bins get the same weights through the fast predictors as through the generic one."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from tests.helpers.formulas import BlackBoxModel


@pytest.mark.parametrize("estimator", [Ridge(), RandomForestRegressor(5, random_state=0)])
def test_fast_predictors_match_generic_predictor_for_rare_bins(xplain, estimator):
    generator = np.random.default_rng(0)
    shop = np.arange(900) % 300
    frame = pd.DataFrame({"a": generator.normal(size=900), "shop": [f"s{n}" for n in shop]})
    frame["claim"] = np.where(np.arange(900) % 90, 0, generator.uniform(1, 9, 900))
    encoder = make_column_transformer((OneHotEncoder(), ["shop"]), remainder="passthrough")
    model = make_pipeline(encoder, estimator).fit(frame, frame.a * np.sin(shop) + frame.claim)
    fast_rows, generic_rows = (
        xplain("lime", candidate, frame, "--rows", "0-9")["rows"]
        for candidate in (model, BlackBoxModel(model))
    )
    for actual, expected in zip(fast_rows, generic_rows, strict=True):
        assert actual["weights"] == pytest.approx(expected["weights"], abs=1e-8)
        assert actual["errors"] == pytest.approx(expected["errors"], abs=1e-8)
