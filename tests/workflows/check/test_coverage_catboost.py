"""CatBoost does not list its categories, so only its importances show that they were missed."""

import numpy as np
from catboost import CatBoostClassifier

from tests.helpers.comparisons import GRID


def test_categories_that_the_model_never_saw_are_untested(xplain):
    rows = GRID.assign(b=np.where(GRID.b > 4, "male", "female"), c=np.where(GRID.b % 2, "p", "q"))
    model = CatBoostClassifier(
        3, depth=2, cat_features=["b", "c"], random_strength=0, verbose=0, allow_writing_files=False
    ).fit(rows, (rows.a + 4 * (rows.b == "male") > 6).astype(int))
    assert (model.feature_importances_ > 0).tolist() == [True, True, False]
    renamed_rows = rows.assign(b=rows.b.str[0])
    assert "none of the values" in xplain.get_error(
        "check", model, renamed_rows, "--protected", "b"
    )
    assert xplain("check", model, rows, "--protected", "c")["passed"]
