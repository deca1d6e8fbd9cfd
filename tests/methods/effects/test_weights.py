"""--weight against repeated rows; infinite and constant columns."""

import numpy as np
import pytest

from tests.helpers.formulas import FormulaModel
from tests.helpers.frames import make_normal_frame
from tests.methods.effects.factories import get_only_curve


def assert_equal_up_to_rounding(actual, expected):
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for key in expected.keys() - {"counts"}:
            assert_equal_up_to_rounding(actual[key], expected[key])
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_equal_up_to_rounding(*pair)
    else:
        assert actual == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("kind", ["pdp", "ice", "ale"])
def test_integer_weights_equal_repeated_rows(xplain, kind):
    X = make_normal_frame(120, correlation=0.5).assign(kind=np.resize([*"xxy"], 120))
    X.loc[::7, "c"] = np.nan
    weights = np.where(X.a > 0.5, 5, np.resize([0, 1, 2, 1], len(X)))
    model = FormulaModel("a * b + np.nan_to_num(c, nan=3) * a + (kind == 'y') * b", X)
    flags = ["--kind", kind, "--features", "a,c,kind", "--pair", "a,b", "--grid", 12]
    actual = xplain("effects", model, X.assign(w=weights), "--weight", "w", *flags)
    expected = xplain("effects", model, X.loc[X.index.repeat(weights)], *flags)
    for field in ("curves", "pairs"):
        assert_equal_up_to_rounding(actual[field], expected[field])
    if kind == "ice":
        assert len(actual["rows"]) == len(X)


def test_default_features_follow_the_weights(xplain):
    X = make_normal_frame(200, "abc")
    model = FormulaModel("np.where(c > 0, 2 * a, b)", X)
    result = xplain("effects", model, X.assign(w=np.where(X.c > 0, 0.01, 1)), "--weight", "w")
    assert result["curves"][0]["feature"] == "b"


@pytest.mark.parametrize("kind", ["pdp", "ice", "ale"])
def test_infinite_values_are_points_beside_the_grid(xplain, kind):
    X = make_normal_frame(100, "ab")
    X.loc[:19, "a"], X.loc[20:24, "a"], X.loc[25:29, "a"] = np.inf, -np.inf, np.nan
    model = FormulaModel("np.nan_to_num(a, nan=-20, posinf=20, neginf=-7)", X)
    flags = ["--kind", kind, "--features", "a", *["--pair", "a,b"] * (kind == "ale")]
    curve = get_only_curve(xplain("effects", model, X, *flags, plots=kind == "ice"))
    center = X.a[30:].mean() if kind == "ale" else 0
    assert curve["mean"] == pytest.approx(np.array(curve["grid"]) - center)
    assert curve["infinities"] == [
        {"value": "-inf", "mean": pytest.approx(-7 - center), "share": 0.05},
        {"value": "inf", "mean": pytest.approx(20 - center), "share": 0.2},
    ]


def test_constant_column_is_not_measured(xplain):
    X = make_normal_frame(40).assign(b=1.5)
    result = xplain("effects", FormulaModel("a + 5 * b", X), X)
    assert result["unmeasured_features"] == ["b"]
    assert [curve["feature"] for curve in result["curves"]] == ["a", "c"]
    assert "--background" in xplain.get_error("effects", FormulaModel("a", X), X[:19])
