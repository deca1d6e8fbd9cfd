"""--weight, --exposure, constant and infinite columns, and multi-label models."""

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from tests.helpers.frames import make_normal_frame


def get_term_field(result, field):
    return {term["text"]: term.get(field) for term in result["linear"]["terms"]}


def test_scales_and_fractions_match_repeated_rows(xplain):
    X = make_normal_frame(60, "ab").assign(kind=np.resize([*"xxy"], 60))
    weights = np.where(X.kind == "y", 5, np.resize([0, 1], len(X)))
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = make_pipeline(encoder, LinearRegression()).fit(X, X.a - 2 * X.b + (X.kind == "y"))
    actual = xplain("describe", model, X.assign(w=weights), "--weight", "w")
    expected = xplain("describe", model, X.loc[X.index.repeat(weights)])
    for field in ("effect", "share"):
        assert get_term_field(actual, field) == pytest.approx(get_term_field(expected, field))


def test_constant_column_keeps_its_weight_and_has_no_measured_effect(xplain):
    X = make_normal_frame(40, "ab")
    model = LinearRegression().fit(X, X.a + 3 * X.b)
    result = xplain("describe", model, X.assign(b=2.5))
    assert result["unmeasured_features"] == ["b"]
    assert get_term_field(result, "weight")["b, per unit"] == pytest.approx(3)
    assert not xplain("describe", model, X[:19])["linear"]["has_scale"]


def test_exposure_is_not_part_of_the_estimator(xplain):
    X = make_normal_frame(40, "ab")
    model = PoissonRegressor().fit(X, np.exp(X.a))
    result = xplain("describe", model, X.assign(years=np.exp(X.b)), "--exposure", "years")
    expected = dict(zip(["a, per unit", "b, per unit"], model.coef_, strict=True))
    assert get_term_field(result, "weight") == pytest.approx(expected)


def test_split_between_finite_and_infinite_values_is_restated(xplain):
    X = make_normal_frame(100, "ab")
    X.loc[:29, "a"] = -np.inf
    model = LGBMRegressor(n_estimators=1, num_leaves=2, verbose=-1).fit(X, np.isinf(X.a))
    result = xplain("describe", model, X, plots=True)
    assert [rule["coverage"] for rule in result["tree"]["rules"]] == pytest.approx([0.3, 0.7])
    assert [row["node"] for row in result["rows"]] == [1] * 30 + [2] * 70


def test_multi_label_tree_is_described(xplain):
    X = make_normal_frame(40, "ab")
    model = DecisionTreeClassifier(max_depth=2).fit(X, 1 * (X > 0))
    result = xplain("describe", model, X)
    assert (result["multi_label"], result["explained"]) == (True, [0, 1])
