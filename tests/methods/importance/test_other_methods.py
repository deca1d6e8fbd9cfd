"""`--method shap` and `--method native`, and the detection of correlated features."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBRegressor

from tests.helpers.frames import make_normal_frame
from tests.helpers.importance import get_importances


def test_mean_shap_of_linear_model_matches_closed_form(xplain):
    X = make_normal_frame()
    result = xplain("importance", LinearRegression().fit(X, 3 * X.a - X.b), X, "--method", "shap")
    magnitudes = ((X - X.mean()) * [3, -1, 0]).abs()
    assert get_importances(result) == pytest.approx(magnitudes.mean().to_dict(), abs=1e-9)
    assert get_importances(result, "std") == pytest.approx(
        magnitudes.std(ddof=0).to_dict(), abs=1e-9
    )


def test_mean_shap_by_class_matches_shap_command(xplain, samples):
    summary = xplain("shap", *samples["penguins"])["summary"]
    result = xplain("importance", *samples["penguins"], "--method", "shap")
    assert get_importances(result) == pytest.approx(summary["mean_abs"])
    gentoo = {e["feature"]: e["mean"] for e in result["by_class"] if e["class"] == "Gentoo"}
    assert gentoo == pytest.approx(summary["by_class"]["Gentoo"])


def test_native_importances_are_summed_by_source_column(xplain):
    X = make_normal_frame(names="ab").assign(kind=np.resize(["x", "y", "z"], 200))
    encode = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    forest = RandomForestRegressor(5, random_state=0)
    model = make_pipeline(encode, forest).fit(X, X.a + 3 * (X.kind == "y") - (X.kind == "z"))
    *dummies, a, b = forest.feature_importances_
    result = xplain("importance", model, X, "--method", "native", plots=True)
    assert get_importances(result) == pytest.approx({"kind": sum(dummies), "a": a, "b": b})
    grouped = xplain("importance", model, X, "--method", "native", "--group", "both=a,b")
    assert get_importances(grouped) == pytest.approx({"kind": sum(dummies), "both": a + b})


def test_histogram_boosting_importance_is_variance_reduction(xplain):
    X = pd.DataFrame({"a": np.resize([0, 1], 200), "kind": np.resize([*"xxyy"], 200), "c": 1.0})
    model = HistGradientBoostingRegressor(max_iter=1, categorical_features=["kind"])
    model.fit(X, X.a + 2 * (X.kind == "y"))
    result = xplain("importance", model, X, "--method", "native")
    assert get_importances(result) == pytest.approx({"kind": 0.8, "a": 0.2, "c": 0})


@pytest.mark.parametrize("kind", [None, "total_cover"])
def test_xgboost_importance_follows_importance_type(xplain, kind):
    X = make_normal_frame()
    model = XGBRegressor(n_estimators=3, importance_type=kind).fit(X, X.a + X.b / 2)
    result = xplain("importance", model, X, "--method", "native")
    assert get_importances(result) == pytest.approx(
        dict(zip(X, model.feature_importances_, strict=True))
    )


def test_linear_native_importance_is_scale_invariant(xplain):
    X = make_normal_frame(names="ab") * [1000, 1]
    model = make_pipeline(StandardScaler(), LinearRegression()).fit(X, X.a / 1000 - 2 * X.b)
    expected = X.std(ddof=0) * [1 / 1000, 2]
    result = xplain("importance", model, X, "--method", "native")
    assert get_importances(result) == pytest.approx(expected.to_dict())


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (KNeighborsRegressor(), "keeps none"),
        (make_pipeline(PCA(), RandomForestRegressor(2)), "mixes the columns"),
    ],
)
def test_unavailable_native_importances_are_rejected(xplain, model, message):
    X = make_normal_frame()
    assert message in xplain.get_error("importance", model.fit(X, X.a), X, "--method", "native")


def test_correlated_pairs_cover_mixed_types_without_false_positives(xplain):
    X, generator = make_normal_frame(300, "ab"), np.random.default_rng(4)
    X["curved"] = np.exp(-3 * X.a)
    X["band"] = pd.qcut(X.b, 4, labels=list("qzam")).astype(str)
    X["town"] = generator.choice(list("ABCDEF"), 300)
    X["region"] = X.town.isin(["A", "D"]).map({True: "north", False: "south"})
    X["code"], X["constant"] = [f"id{n}" for n in range(300)], 1.0
    encode = make_column_transformer((OneHotEncoder(), ["band", "town", "region", "code"]))
    model = make_pipeline(encode, LinearRegression()).fit(X, X.a)
    pairs = xplain("importance", model, X)["correlated"]
    assert {tuple(pair["features"]): pair["strength"] for pair in pairs} == pytest.approx(
        {("a", "curved"): 1, ("town", "region"): 1, ("b", "band"): np.sqrt(15 / 16)}, abs=0.01
    )


def test_correlated_pairs_are_limited_to_strongest_per_feature(xplain):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 200)).cumsum(axis=1)).add_prefix("x")
    pairs = xplain("importance", LinearRegression().fit(X, X.x0), X, "--repeats", 1)["correlated"]
    strengths, expected = {tuple(p["features"]): p["strength"] for p in pairs}, X.corr("spearman")
    assert 500 < len(strengths) <= 10 * 200 < (expected > 0.7).sum().sum() / 2
    for pair in ("x127", "x128"), ("x198", "x199"):
        assert strengths[pair] == pytest.approx(expected.loc[pair], abs=1e-3)
