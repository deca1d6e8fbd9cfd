"""--weight, --exposure, and columns that the default background cannot vary."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from tests.helpers.frames import make_applicants
from tests.methods.counterfactual.assertions import apply_counterfactuals, list_counterfactuals

FEATURES, LABELS = make_applicants(80)
MODEL = LogisticRegression().fit(FEATURES, LABELS)


def get_changed_features(result):
    return {
        name
        for _, counterfactual in list_counterfactuals(result)
        for name in counterfactual["changes"]
    }


def test_integer_background_weights_equal_repeated_rows(xplain):
    weights = np.random.default_rng(0).integers(4, size=len(FEATURES)) * (FEATURES.a < 1)
    rows = FEATURES[:12].assign(w=1)
    weighted, repeated, unweighted = (
        xplain("counterfactual", MODEL, rows, "--background", *arguments)
        for arguments in (
            (FEATURES.assign(w=weights), "--weight", "w"),
            (FEATURES.loc[FEATURES.index.repeat(weights)],),
            (FEATURES,),
        )
    )
    assert weighted["rows"] == repeated["rows"] != unweighted["rows"]


def test_zero_weight_rows_supply_no_values(xplain):
    data = FEATURES.assign(w=np.where(FEATURES.a < 0.5, FEATURES.age / 100, 0))
    flags = ["--weight", "w", "--desired", 1, "--immutable", "b,age"]
    result = xplain("counterfactual", MODEL, data, *flags, plots=True)
    assert result["summary"]["found"] > 0
    assert apply_counterfactuals(FEATURES, result).a.max() < 0.5


def test_summary_means_are_weighted(xplain):
    weights = np.random.default_rng(0).random(len(FEATURES)) * (FEATURES.age > 25)
    result = xplain("counterfactual", MODEL, FEATURES.assign(w=weights), "--weight", "w")
    row_ids, distances = np.transpose(
        [(r["id"], a["distance"]) for r, a in list_counterfactuals(result)]
    )
    expected = np.average(distances, weights=weights[row_ids.astype(int)])
    assert result["summary"]["best"]["distance"] == pytest.approx(expected)
    assert expected != pytest.approx(distances.mean())


def test_exposure_never_changes(xplain):
    years = np.random.default_rng(0).uniform(0.5, 4, len(FEATURES)).round(2)
    model = PoissonRegressor(alpha=0).fit(FEATURES, np.exp(FEATURES.a / 4))
    flags = ["--exposure", "years", "--desired", ":1.5"]
    result = xplain("counterfactual", model, FEATURES.assign(years=years), *flags)
    assert get_changed_features(result) == {"a"}
    changed = apply_counterfactuals(FEATURES, result)
    actual = [counterfactual["prediction"] for _, counterfactual in list_counterfactuals(result)]
    np.testing.assert_allclose(actual, model.predict(changed) * years[changed.index])
    assert max(actual) <= 1.5


def test_constant_column_in_default_background_is_unmeasured(xplain):
    data = FEATURES[:25].assign(a=0.0, age=40)
    result = xplain("counterfactual", MODEL, data, "--immutable", "age")
    assert (result["unmeasured_features"], result["warnings"]) == (["a"], [])
    result = xplain("counterfactual", MODEL, data, "--background", FEATURES)
    assert result["unmeasured_features"] == []
    assert "a" in get_changed_features(result)
