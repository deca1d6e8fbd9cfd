"""CatBoost trained on `pandas.read_csv` of a file makes the same predictions from that file."""

import pytest
from catboost import CatBoostRegressor

from tests.io.tables.assertions import (
    BOOLEANS,
    WITH_MISSING,
    ZIP_CODES,
    assert_predictions_match_training,
)


def make_catboost_model():
    return CatBoostRegressor(
        5, cat_features=["c"], verbose=0, thread_count=1, allow_writing_files=False
    )


@pytest.mark.parametrize(
    ("texts", "trained_as"),
    [
        (WITH_MISSING, "text"),
        (BOOLEANS, "text"),
        (["1", "2", ""], "text"),
        (["TRUE", "FALSE", "TRUE"], "parsed"),
        (ZIP_CODES, "parsed"),
        (ZIP_CODES, "written"),
        (["NA", "1.50", ""], "written"),
    ],
)
def test_predictions_match_training(xplain, texts, trained_as):
    assert_predictions_match_training(xplain, make_catboost_model, texts, trained_as)
