"""XGBoost models that were trained with 0 as missing, and those that were not."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from xgboost import XGBClassifier, XGBRegressor

from tests.helpers.estimators import CREDIT, predict_saved_model
from xplain_cli.exceptions import InputError

INCOMPLETE = CREDIT.select_dtypes("number").assign(Records=(CREDIT.Records == "yes") * 1)
FILLED = INCOMPLETE.fillna(0)
LABELS = CREDIT.Status == "good"


def fit_booster(inputs, **settings):
    return XGBClassifier(n_estimators=12, max_depth=4, n_jobs=1, **settings).fit(inputs, LABELS)


@pytest.mark.parametrize("tree_method", ["hist", "exact"])
def test_native_file_regains_zero_as_missing(xplain, tree_method):
    model = fit_booster(FILLED, missing=0, tree_method=tree_method)
    model.save_model(path := xplain.directory / "model.json")
    expected = model.predict_proba(FILLED)[:, 1]
    for row_count in (len(FILLED), 30):
        actual = predict_saved_model(xplain, path, FILLED[:row_count])
        np.testing.assert_allclose(actual, expected[:row_count], atol=1e-6)


@pytest.mark.parametrize("table", [FILLED, (FILLED.median() < FILLED) * 1], ids=["values", "flags"])
def test_model_trained_on_sparse_matrix_is_explained_by_its_trees(xplain, table):
    matrix = sparse.csr_matrix(table.to_numpy(dtype=float))
    model = fit_booster(matrix)
    result = xplain("shap", model, table, "--rows", "0-99")
    assert (result["method"], result["warnings"]) == ("tree", [])
    expected = model.predict(matrix[:100], output_margin=True)
    assert [row["prediction"] for row in result["rows"]] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("tree_method", ["hist", "exact"])
@pytest.mark.parametrize("table", [FILLED, INCOMPLETE], ids=["filled", "incomplete"])
def test_zeros_stay_values_for_model_trained_on_them(xplain, table, tree_method):
    for names in (table.columns, ["Income", "Assets", "Amount"]):
        model = fit_booster(table[names], tree_method=tree_method)
        for rows in (table[names], table[names].dropna(), table[names][:25]):
            expected = model.predict_proba(rows)[:, 1]
            np.testing.assert_allclose(
                predict_saved_model(xplain, model, rows), expected, atol=1e-6
            )


def test_option_resolves_rare_zero(xplain):
    table = INCOMPLETE[["Income", "Age"]]
    model, rows = fit_booster(table), table.dropna()[:300].copy()
    rows.iloc[0, 0] = 0
    with pytest.raises(InputError, match=r"'Income'.*--zeros values.*--zeros missing"):
        predict_saved_model(xplain, model, rows)
    for meaning, inputs in (("values", rows), ("missing", rows.replace(0, np.nan))):
        expected = model.predict_proba(inputs)[:, 1]
        np.testing.assert_allclose(
            predict_saved_model(xplain, model, rows, zeros=meaning), expected, atol=1e-6
        )


@pytest.mark.parametrize(("zero_fraction", "row_count"), [(0.05, 400), (0.2, 30), (0.2, 100)])
def test_zeros_stay_values_in_complete_batch_for_model_trained_on_missing_values(
    xplain, zero_fraction, row_count
):
    random = np.random.default_rng(0)
    amounts = random.gamma(2, 30, (800, 4)).round(1) * (random.random((800, 4)) > zero_fraction)
    table = pd.DataFrame(amounts, columns=list("abcd"))
    target = table.a + table.b + random.normal(0, 9, len(table))
    model = XGBRegressor(n_estimators=30, max_depth=4, n_jobs=1)
    model.fit(table.mask(random.random(table.shape) < 0.05), target)
    rows = table[:row_count]
    np.testing.assert_allclose(
        predict_saved_model(xplain, model, rows), model.predict(rows), atol=1e-3
    )
