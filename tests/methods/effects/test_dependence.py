"""Partial dependence and ICE, against scikit-learn and their definitions."""

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, IsolationForest
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier

from tests.helpers.formulas import FormulaModel
from tests.helpers.frames import make_normal_frame
from tests.methods.effects.factories import get_curve_values, get_only_curve
from xplain_cli.data.columns import Column
from xplain_cli.data.dataset import Dataset
from xplain_cli.data.groups import FeatureGroup
from xplain_cli.methods.effects.grids import make_axis
from xplain_cli.perturbation import predictor


@pytest.fixture(params=["generic", "fast_path"])
def each_predictor(request, monkeypatch):
    if request.param == "fast_path":
        monkeypatch.setattr(predictor, "_MIN_SHORTCUT_PREDICTIONS", 0)


@pytest.mark.parametrize("classes", [2, 3])
def test_curves_and_surfaces_match_sklearn_brute_force(xplain, each_predictor, classes):
    X = (make_normal_frame(600) * 2).round().clip(-4, 4)
    y = np.digitize(X.a * X.b + X.c, [0, 2][: classes - 1])
    model = XGBClassifier(n_estimators=10).fit(X, y)
    result = xplain("effects", model, X, "--kind", "ice", "--features", "a", "--pair", "a,b")
    single = partial_dependence(model, X, ["a"], method="brute", kind="both")
    assert result["curves"][0]["grid"] == single["grid_values"][0].tolist()
    np.testing.assert_allclose([c["mean"] for c in result["curves"]], single["average"], atol=1e-5)
    individual = single["individual"].transpose(1, 0, 2).reshape(-1, 9)
    np.testing.assert_allclose([r["curves"]["a"] for r in result["rows"]], individual, atol=1e-5)
    centered = individual - individual[:, :1]
    np.testing.assert_allclose([r["centred"]["a"] for r in result["rows"]], centered, atol=1e-5)
    joint = partial_dependence(model, X, ["a", "b"], method="brute")["average"]
    np.testing.assert_allclose([p["pdp"]["mean"] for p in result["pairs"]], joint, atol=1e-5)
    assert [curve["class"] for curve in result["curves"]] == ([1] if classes == 2 else [0, 1, 2])


def test_tree_dependence_is_interventional(xplain, each_predictor):
    X = pd.DataFrame(np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], [40, 10, 10, 40], axis=0))
    X.columns = ["p", "q"]
    tree = DecisionTreeRegressor().fit(X, 10 * X.p + 5 * X.p * X.q + X.q)
    assert get_only_curve(xplain("effects", tree, X, "--features", "p"))["mean"] == [0.5, 13.0]


def test_booster_curve_includes_base_score(xplain, each_predictor):
    X = make_normal_frame()
    model = HistGradientBoostingRegressor(max_iter=20).fit(X, X.a + 100)
    curve = get_only_curve(xplain("effects", model, X, "--features", "a"))
    assert np.mean(curve["mean"]) == pytest.approx(100, abs=0.2)


def test_pipeline_categories_and_missing_values_match_definition(xplain, each_predictor, samples):
    model, X = joblib.load(samples["credit"][0]), pd.read_csv(samples["credit"][1])[:300]
    X.loc[:4, "Home"] = np.nan
    result = xplain("effects", samples["credit"][0], X, "--features", "Home,Income", "--grid", 5)
    for curve in result["curves"]:
        name, means = curve["feature"], [*curve["mean"], curve["missing"]["mean"]]
        values = [pd.Series(v, X.index, X[name].dtype) for v in [*curve["grid"], np.nan]]
        expected = [model.predict_proba(X.assign(**{name: v}))[:, 1].mean() for v in values]
        assert means == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("flags", "label", "sign"), [([], "ok", -1), (["--class", "fraud"], "fraud", 1)]
)
def test_class_option_selects_explained_class(xplain, flags, label, sign):
    X = make_normal_frame()
    model = LogisticRegression().fit(X, np.where(X.a > 0, "fraud", "ok"))
    result = xplain("effects", model, X, "--features", "a", *flags)
    assert result["explains"] == {"unit": "probability", "class": label}
    assert (sign * np.diff(get_only_curve(result)["mean"]) > 0).all()


@pytest.mark.parametrize("kind", ["pdp", "ale"])
def test_integer_column_has_integer_grid(xplain, kind):
    X = make_normal_frame().assign(age=np.random.default_rng(1).integers(18, 70, 200))
    model = LinearRegression().fit(X, X.age)
    grid = get_only_curve(xplain("effects", model, X, "--features", "age", "--kind", kind))["grid"]
    assert len(grid) == 20
    assert all(isinstance(point, int) and 18 <= point <= 69 for point in grid)


def test_missing_value_is_separate_from_grid(xplain):
    X = make_normal_frame(300, "xy").assign(text=np.resize(["a", "b", None], 300))
    X.loc[X.index % 5 == 0, "x"] = np.nan
    model = FormulaModel("np.nan_to_num(x, nan=50) + 7 * (text == 'a') + 3 * (text == 'b')", X)
    number, text = xplain("effects", model, X, "--features", "x,text")["curves"]
    assert number["mean"] == pytest.approx(np.add(number["grid"], 10 / 3))
    assert number["missing"] == pytest.approx({"mean": 50 + 10 / 3, "share": 0.2})
    mean_x = X.x.fillna(50).mean()
    assert get_curve_values(text) == pytest.approx({"a": mean_x + 7, "b": mean_x + 3})
    assert text["missing"] == pytest.approx({"mean": mean_x, "share": 1 / 3})
    assert text["density"]["shares"] == pytest.approx([1 / 3, 1 / 3])


def test_the_density_is_a_histogram_of_the_background(xplain):
    X = make_normal_frame()
    density = get_only_curve(xplain("effects", FormulaModel("a", X), X, "--features", "a"))[
        "density"
    ]
    assert density["shares"] == pytest.approx(np.histogram(X.a, density["edges"])[0] / len(X))
    assert sum(density["shares"]) > 0.95


def test_default_features_are_most_important(xplain):
    X = make_normal_frame(names="abcdefghi")
    model = FormulaModel("32 * i + 16 * a + 8 * e + 4 * c * c + 2 * h + b", X)
    assert [curve["feature"] for curve in xplain("effects", model, X)["curves"]] == list("iaechb")


def test_ice_curves_are_independent_of_batch(xplain):
    X = make_normal_frame(1200)
    model, flags = FormulaModel("np.sin(a * b) + c", X), ["--kind", "ice", "--background", X]
    in_batch = xplain("effects", model, X[::-1], *flags, "--jobs", 2)["rows"][-1]
    (alone,) = xplain("effects", model, X[:1], *flags)["rows"]
    assert alone["curves"] == in_batch["curves"]
    assert "--background" in xplain.get_error("effects", model, X[:1])


def test_a_group_of_dummies_is_one_category(xplain):
    X = pd.get_dummies(pd.Series(np.resize(["red", "green", "blue"], 150)), dtype=int)
    model = FormulaModel("red + 2 * green + 5 * blue", X)
    curve = get_only_curve(xplain("effects", model, X, "--group", "color=red,green,blue"))
    assert get_curve_values(curve) == {"red": 1, "green": 2, "blue": 5}


def test_high_cardinality_category_is_truncated_with_note(xplain):
    X = pd.DataFrame({"code": [f"c{n}" for n in range(1000)] + ["c999"] * 200})
    encode = make_column_transformer((OneHotEncoder(), ["code"]))
    model = make_pipeline(encode, DecisionTreeRegressor()).fit(X, 1.0 * (X.code == "c999"))
    result = xplain("effects", model, X, "--sample", 40)
    assert len(get_only_curve(result)["grid"]) == 100
    assert get_curve_values(get_only_curve(result))["c999"] == 1
    assert "100 values of code" in result["notes"][0]


def test_anomaly_score_curve_matches_definition(xplain, each_predictor):
    X = make_normal_frame()
    model = IsolationForest(n_estimators=10, random_state=0).fit(X)
    curve = get_only_curve(xplain("effects", model, X, "--features", "a", "--grid", 3))
    expected = [-model.score_samples(X.assign(a=point)).mean() for point in curve["grid"]]
    assert curve["mean"] == pytest.approx(expected)


@given(
    st.lists(st.integers(-30, 30) | st.just(0), min_size=1, max_size=300),
    st.integers(2, 40),
    st.booleans(),
)
def test_grid_has_requested_number_of_observed_values(values, size, ends):
    feature_matrix = np.array([*values, np.nan])[:, None]
    dataset = Dataset([Column("x", "x")], feature_matrix, np.arange(len(feature_matrix)))
    points = make_axis(FeatureGroup("x", (0,)), dataset, size, 0, ends).points[:, 0]
    assert points.tolist() == sorted(set(points) & set(values))
    assert len(points) == min(size, len(set(values)))
    assert not ends or (points[0], points[-1]) == (min(values), max(values))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--features", "aa"], "Did you mean 'a'"),
        (["--pair", "a"], "two different columns"),
        (["--pair", "a,a"], "two different columns"),
        (["--group", "g=a,b", "--features", "g", "--kind", "ale"], "one of its columns"),
    ],
)
def test_invalid_feature_names_are_rejected(xplain, flags, message):
    X = make_normal_frame()
    assert message in xplain.get_error("effects", FormulaModel("a", X), X, *flags)


def test_detected_dummies_are_perturbed_as_group(xplain):
    home = pd.DataFrame({"Home": np.resize(["other", "owner", "rent", "rent"], 200)})
    X = pd.get_dummies(home, dtype=int)
    model = LinearRegression().fit(X, home.Home.map({"other": 1, "owner": 4, "rent": 9}))
    (curve,) = xplain("effects", model, X)["curves"]
    assert curve["feature"] == "Home"
    actual = dict(zip(curve["grid"], curve["mean"], strict=True))
    assert actual == pytest.approx({"other": 1, "owner": 4, "rent": 9})
    assert "dummies of one category" in xplain("importance", model, X)["notes"][0]
