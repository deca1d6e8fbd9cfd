"""CatBoost takes no NaN in a category, so training put some text instead."""

import numpy as np
import pytest
from catboost import CatBoostClassifier

from tests.helpers.estimators import CREDIT, predict_saved_model
from xplain_cli.exceptions import InputError

COMPLETE = CREDIT[["Job", "Home", "Age"]].fillna("other")[:600]
LABELS = CREDIT.Status[:600] == "good"
TABLE = COMPLETE.assign(Job=COMPLETE.Job.mask(~LABELS & (COMPLETE.Age % 2 == 0)))


def fit_catboost(table):
    settings = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    return CatBoostClassifier(8, cat_features=["Job", "Home"], **settings).fit(table, LABELS)


@pytest.mark.parametrize(("fill", "suggested"), [("Missing", "Missing"), ("no answer", "TEXT")])
def test_unseen_missing_marker_raises_ambiguity_error(xplain, fill, suggested):
    model = fit_catboost(TABLE.fillna(fill))
    with pytest.raises(InputError, match=f"'Job' has missing values.*--fill-missing '{suggested}'"):
        predict_saved_model(xplain, model, TABLE)
    for text in (fill, ""):
        expected = model.predict_proba(TABLE.fillna(text))[:, 1]
        np.testing.assert_allclose(
            predict_saved_model(xplain, model, TABLE, fill_missing=text), expected
        )
    expected = model.predict_proba(TABLE.fillna(fill))[:, 1]
    np.testing.assert_allclose(predict_saved_model(xplain, model, TABLE.fillna(fill)), expected)
    written_by_r = TABLE.fillna("NA")
    np.testing.assert_allclose(
        predict_saved_model(xplain, model, written_by_r, fill_missing=fill), expected
    )


def test_misspelled_fill_value_raises_ambiguity_error(xplain):
    with pytest.raises(InputError, match="--fill-missing 'Missing'"):
        predict_saved_model(
            xplain, fit_catboost(TABLE.fillna("Missing")), TABLE, fill_missing="missing"
        )


@pytest.mark.parametrize("fill", ["", "nan"])
def test_fitted_missing_marker_needs_no_option(xplain, fill):
    model = fit_catboost(TABLE.fillna(fill))
    table = TABLE.assign(Home=TABLE.Home.mask(TABLE.index == 5))
    expected = model.predict_proba(table.fillna(fill))[:, 1]
    np.testing.assert_allclose(predict_saved_model(xplain, model, table), expected)
