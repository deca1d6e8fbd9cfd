"""--exposure against CatBoost's own `baseline`."""

import numpy as np
import pytest
from catboost import CatBoostRegressor, Pool

from tests.methods.shap.factories import POLICIES
from tests.shapley.factories import get_row_field


@pytest.mark.parametrize(("categories", "method"), [([], "tree"), (["region"], "catboost")])
def test_exposure_equals_pool_baseline(xplain, categories, method):
    frame = POLICIES.assign(region=["north", "south", "west"] * 100)
    features = frame[["a", "b", *categories]]
    pool = Pool(features, frame.claims, cat_features=categories, baseline=np.log(frame.years))
    estimator = CatBoostRegressor(
        iterations=8, loss_function="Poisson", verbose=0, allow_writing_files=False, thread_count=1
    ).fit(pool)
    result = xplain("shap", estimator, frame, "--exposure", "years")
    assert result["method"] == method
    decisions = [row["decision"] for row in result["rows"]]
    np.testing.assert_allclose(decisions, estimator.predict(pool), rtol=1e-6)
    totals = result["rows"][0]["base_value"] + get_row_field(result, "values").sum(axis=1)
    np.testing.assert_allclose(totals, np.log(decisions), atol=1e-6)
