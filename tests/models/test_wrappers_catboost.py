"""Explanations of CatBoost estimators match their own predictions."""

import numpy as np
import pytest
from catboost import CatBoostClassifier, Pool

from tests.models.wrapper_cases import LABEL, MIXED, NUMBERS, VALUE, assert_shap_matches_brute_force


@pytest.mark.parametrize("combined", [1, 2])
@pytest.mark.parametrize("label", [LABEL, np.digitize(VALUE, [0, 1])], ids=["two", "three"])
def test_catboost_categories_use_native_shap(xplain, label, combined):
    model = CatBoostClassifier(
        8,
        cat_features=["region"],
        max_ctr_complexity=combined,
        verbose=0,
        allow_writing_files=False,
    ).fit(MIXED, label)
    native_values = model.get_feature_importance(
        Pool(MIXED, cat_features=["region"]), type="ShapValues"
    )
    expected = -native_values[7] if native_values.ndim == 2 else native_values[7, 0]
    result = xplain(
        "shap", model, MIXED, "--rows=7", "--interactions", f"--class={model.classes_[0]}"
    )
    (row,) = result["rows"]
    interaction_sums = {
        name: sum(row_interactions.values())
        for name, row_interactions in row["interactions"].items()
    }
    assert interaction_sums == pytest.approx(row["values"])
    np.testing.assert_allclose([*row["values"].values(), row["base_value"]], expected)
    assert row["prediction"] == pytest.approx(expected.sum())
    assert (result["method"], result["exact"]) == ("catboost", combined == 1)
    assert xplain("shap", model, MIXED, "--rows", "7", "--group", "g=a,c")["method"] != "catboost"


def test_decision_follows_catboost_threshold(xplain):
    model = CatBoostClassifier(5, verbose=0, allow_writing_files=False).fit(NUMBERS, LABEL)
    for threshold in (0.5, 0.6):
        model.set_probability_threshold(threshold)
        decisions = [row["decision"] for row in xplain("shap", model, NUMBERS)["rows"]]
        assert decisions == model.predict(NUMBERS).tolist()
    assert decisions != model.classes_[model.predict_proba(NUMBERS).argmax(axis=1)].tolist()


def test_category_statistics_are_explained_through_predict(xplain):
    statistics = CatBoostClassifier(
        5, cat_features=["region"], verbose=0, allow_writing_files=False
    )
    statistics.fit(MIXED, LABEL)
    assert_shap_matches_brute_force(
        xplain, statistics, MIXED, lambda rows: statistics.predict(rows, "RawFormulaVal")
    )
