"""A model trained on `pandas.read_csv` of a file makes the same predictions from that file."""

import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from tests.io.tables.assertions import (
    BOOLEANS,
    WITH_MISSING,
    ZIP_CODES,
    assert_predictions_match_training,
)


def make_one_hot_model():
    encoder = OneHotEncoder(handle_unknown="ignore")
    return make_pipeline(make_column_transformer((encoder, ["c"])), Ridge())


@pytest.mark.parametrize(
    ("texts", "trained_as"),
    [
        (WITH_MISSING, "text"),
        (ZIP_CODES, "text"),
        (["NA", "EU", "US"], "text"),
        (BOOLEANS, "parsed"),
    ],
)
def test_predictions_match_training(xplain, texts, trained_as):
    assert_predictions_match_training(xplain, make_one_hot_model, texts, trained_as)
