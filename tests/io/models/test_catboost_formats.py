"""CatBoost's native files predict like the model that saved them."""

import numpy as np
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor

from tests.io.models.round_trips import FRAME, Y, assert_same_decisions


@pytest.mark.parametrize("file_format", ["cbm", "json"])
def test_catboost_files_load(xplain, file_format):
    settings = {"iterations": 5, "verbose": 0, "allow_writing_files": False}
    for model in (
        CatBoostClassifier(**settings).fit(FRAME, np.where(Y > 5, 7, 3)),
        CatBoostRegressor(loss_function="Poisson", **settings).fit(FRAME, Y.abs()),
    ):
        model.save_model(str(xplain.directory / "model"), format=file_format)
        assert_same_decisions(xplain, xplain.directory / "model", model.predict(FRAME))
