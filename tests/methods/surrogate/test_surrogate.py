"""Tree, linear and additive surrogates of models with known structure."""

import json
from itertools import product

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor

from tests.helpers.formulas import FunctionModel
from tests.helpers.rules import apply_rule
from xplain_cli.data.columns import Column
from xplain_cli.methods.surrogate.compute import compute
from xplain_cli.methods.surrogate.options import SurrogateOptions
from xplain_cli.methods.surrogate.sample import SurrogateSample
from xplain_cli.methods.surrogate.tree import fit_tree
from xplain_cli.results.rules import predict_tree

HOMES = ["rent", "other", "owner", "parents", "priv"]


def make_households(count=800, seed=0):
    generator = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "Home": generator.choice(HOMES, count),
            "Income": generator.integers(60, 130, count).astype(float),
            "noise": generator.normal(size=count),
        }
    )


def fit_surrogate(xplain, function, rows, **options):
    model, data = xplain.prepare_inputs(
        FunctionModel(lambda frame: np.asarray(function(frame), dtype=float), rows), rows
    )
    return compute(model, data, SurrogateOptions(**options))


def get_rule_predictions(result):
    return {rule.text: round(rule.prediction, 6) for rule in result.rules}


def test_recovers_small_tree_with_category_sets(xplain):
    def predict_rules(rows):
        by_income = np.where(rows.Income <= 93, 10, 14)
        return np.where(rows.Home.isin(["rent", "other"]), by_income, 30)

    result = fit_surrogate(xplain, predict_rules, make_households())
    actual = {
        (frozenset(rule.conditions[0].levels), rule.text.partition(" and ")[2]): rule.prediction
        for rule in result.rules
    }
    assert actual == {
        (frozenset(["rent", "other"]), "Income ≤ 93"): 10,
        (frozenset(["rent", "other"]), "Income > 93"): 14,
        (frozenset(["owner", "parents", "priv"]), ""): 30,
    }
    assert "Home in {other, rent} and Income ≤ 93" in get_rule_predictions(result)
    assert result.fidelity.r2 == 1
    assert [entry.leaves for entry in result.by_depth] == [2, 3]
    assert result.by_depth[0].r2 < 1


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x.isna(), {"Income is missing": 1, "Income is not missing": 0}),
        (lambda x: ~(x > 93), {"Income ≤ 93 or missing": 1, "Income > 93": 0}),
        (lambda x: x <= 93, {"Income ≤ 93": 1, "Income > 93 or missing": 0}),
    ],
)
def test_rules_state_direction_of_missing_values(xplain, function, expected):
    rows = make_households()
    rows.loc[::5, "Income"] = np.nan
    assert (
        get_rule_predictions(fit_surrogate(xplain, lambda r: 1.0 * function(r.Income), rows))
        == expected
    )


def test_missing_category_joins_category_set(xplain):
    rows = make_households()
    rows.loc[::5, "Home"] = None
    result = fit_surrogate(xplain, lambda r: 1.0 * (r.Home.isna() | (r.Home == "rent")), rows)
    assert get_rule_predictions(result)["Home = rent or missing"] == 1


def test_two_thresholds_on_one_column_merge_into_range(xplain):
    result = fit_surrogate(xplain, lambda r: 1.0 * r.Income.between(81, 100), make_households())
    assert get_rule_predictions(result) == {
        "Income ≤ 80": 0,
        "80 < Income ≤ 100": 1,
        "Income > 100": 0,
    }


def test_date_thresholds_are_formatted_as_dates(xplain):
    rows = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=20).repeat(10)})
    result = fit_surrogate(xplain, lambda r: 1.0 * (r.day > "2024-01-10"), rows)
    assert get_rule_predictions(result) == {"day ≤ 2024-01-10": 0, "day > 2024-01-10": 1}


def test_high_cardinality_noise_is_not_selected_for_split(xplain):
    generator = np.random.default_rng(0)
    rows = make_households(8000).assign(zip=[f"z{k}" for k in generator.integers(1000, size=8000)])
    result = fit_surrogate(
        xplain, lambda r: 0.4 * (r.Income > 93) + np.sin(1000 * r.noise), rows, max_depth=1
    )
    assert [rule.conditions[0].feature for rule in result.rules] == ["Income", "Income"]


def test_grouped_dummies_become_one_category(xplain):
    rows = pd.get_dummies(make_households()[["Home"]], dtype=int)
    model = LinearRegression().fit(rows, rows.Home_rent + rows.Home_other)
    result = xplain("surrogate", model, rows, "--group", "Home=" + ",".join(rows))
    assert "Home in {other, rent}" in [rule["text"] for rule in result["rules"]]
    assert len(result["rules"]) == 2


def test_rule_statistics_match_selected_rows(xplain, samples):

    model, dataset = samples["credit"]
    result = xplain("surrogate", model, dataset, plots=True)
    rows = pd.read_csv(dataset)
    good = joblib.load(model).predict_proba(rows.drop(columns="Status"))[:, 1]
    masks = [apply_rule(rule, rows) for rule in result["rules"]]
    assert (np.sum(masks, axis=0) == 1).all()
    for rule, mask in zip(result["rules"], masks, strict=True):
        assert rule["coverage"] == pytest.approx(mask.mean())
        assert rule["prediction"] == pytest.approx(good[mask].mean(), rel=1e-5)
        assert rule["spread"][0]["median"] == pytest.approx(np.median(good[mask]), rel=1e-5)
        assert "__" not in rule["text"]
    assert sum(c["rows"] for c in result["fidelity"]["by_class"]) == result["held_out_rows"]
    assert len(list(xplain.out.glob("surrogate*.png"))) == 3


@given(seed=st.integers(0, 10_000), missing_fraction=st.sampled_from([0, 0.2]))
def test_first_split_matches_exhaustive_search(seed, missing_fraction):

    generator = np.random.default_rng(seed)
    feature_matrix = generator.integers(4, size=(60, 1)).astype(float)
    y = generator.normal(size=4)[feature_matrix[:, 0].astype(int)] + 0.01 * generator.normal(
        size=60
    )
    feature_matrix[generator.random(60) < missing_fraction] = np.nan
    codes = np.nan_to_num(feature_matrix[:, 0], nan=4).astype(int)

    def compute_error(side):
        return sum(y[mask].var() * mask.sum() for mask in (side, ~side) if mask.any())

    subsets = [np.array(subset) for subset in product([False, True], repeat=5)]
    prefixes = [subset for subset in subsets if (np.diff(1 * subset[:4]) <= 0).all()]
    for column, allowed in (
        (Column("a", "a"), prefixes),
        (Column("a", "a", "category", (*"wxyz",)), subsets),
    ):
        is_held_out = np.zeros(60, dtype=bool)
        sample = SurrogateSample(
            "data",
            [column],
            feature_matrix,
            codes,
            y[:, None],
            None,
            is_held_out,
            [0],
            np.ones(1),
            [],
        )
        actual = np.square(predict_tree(fit_tree(sample, 1), feature_matrix)[:, 0] - y).sum()
        assert actual == pytest.approx(min(compute_error(subset[codes]) for subset in allowed))


def test_low_held_out_fidelity_gives_warning(xplain):
    result = fit_surrogate(xplain, lambda r: np.sin(1e4 * r.noise), make_households(), max_depth=15)
    assert result.fidelity.r2 < 0.05
    assert not result.fidelity.trusted
    assert any("too low to trust" in warning for warning in result.warnings)


def test_worst_rows_have_largest_errors(xplain):
    rows = make_households()
    result = fit_surrogate(
        xplain, lambda r: 10 * (r.Income > 93) + (r.noise > 1), rows, max_depth=1
    )
    assert len(set(result.fidelity.worst_rows)) == 5
    assert (rows.noise[result.fidelity.worst_rows] > 1).all()


def test_unmatched_rare_class_makes_surrogate_untrusted(xplain):
    rows = make_households(2000)[["noise"]]
    model = LogisticRegression().fit(rows, rows.noise > np.random.default_rng(1).normal(0, 4, 2000))
    threshold = np.quantile(model.predict_proba(rows)[:, 1], 0.98)
    fidelity = xplain("surrogate", model, rows, "--max-depth", 2, "--threshold", threshold)[
        "fidelity"
    ]
    assert fidelity["r2"] > 0.8
    assert fidelity["agreement"] == pytest.approx(0.98)
    assert [entry["agreement"] for entry in fidelity["by_class"]] == [1, 0]
    assert not fidelity["trusted"]


def test_linear_recovers_weights_in_original_units_and_drops_noise(xplain):
    rows = make_households()
    rows.loc[::7, "Income"] = np.nan

    def predict_linear(rows):
        return 5 + (0.25 * rows.Income).fillna(-3) + 7 * (rows.Home == "rent")

    result = fit_surrogate(xplain, predict_linear, rows, kind="linear")
    weights = {term.text: term.weight for term in result.terms}
    assert {term.feature for term in result.terms} == {"Home", "Income"}
    assert weights["Income, per unit"] == pytest.approx(0.25, abs=1e-5)
    assert weights["Income is missing"] == pytest.approx(-3, abs=1e-4)
    assert weights["Home = rent"] - weights["Home = priv"] == pytest.approx(7, abs=1e-4)
    assert result.intercepts[0].value + weights["Home = priv"] == pytest.approx(5, abs=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_recovers_a_logistic_model(xplain, classes):
    rows = make_households()[["Income", "noise"]]
    noisy_scores = rows.Income / 20 + rows.noise + np.random.default_rng(1).normal(size=len(rows))
    model = make_pipeline(StandardScaler(), LogisticRegression())
    model.fit(rows, pd.qcut(noisy_scores, classes, labels=False))
    result = xplain("surrogate", model, rows, "--kind", "linear", "--class", classes - 1)
    weights = {term["feature"]: term["weight"] for term in result["terms"]}
    expected = dict(zip(rows, model[-1].coef_[-1] / model[0].scale_, strict=True))
    assert weights == pytest.approx(expected, rel=2e-3)
    assert result["terms_unit"] == ("log_odds" if classes == 2 else "margin")
    assert result["fidelity"]["r2"] > 0.9999


def test_gam_recovers_nonlinear_effects(xplain):
    def predict_curves(rows):
        return ((rows.Income - 95) / 20) ** 2 + np.abs(rows.noise)

    result = fit_surrogate(xplain, predict_curves, make_households(2000), kind="all")
    r2 = {entry.kind: entry.r2 for entry in result.comparison}
    assert r2["linear"] < 0.05 < r2["tree"] < 0.95 < 0.99 < r2["gam"]
    assert result.fidelity.kind == "gam"
    (curve,) = (t for t in result.terms if (t.kind, t.feature) == ("gam", "Income"))
    assert np.ptp(np.array(curve.effects) - ((np.array(curve.grid) - 95) / 20) ** 2) < 0.1


def make_encoded_pipeline(final):
    encode = make_column_transformer((OneHotEncoder(), ["Home"]), remainder=StandardScaler())
    return make_pipeline(encode, final)


@pytest.mark.parametrize(
    ("final", "target", "outputs"),
    [
        (RandomForestClassifier(5, random_state=0), lambda r: r.Home, 5),
        (LinearSVC(dual=False), lambda r: np.where(r.Income > 93, "ok", "$low$"), 1),
        (DecisionTreeRegressor(max_depth=3), lambda r: np.c_[r.Income * 1e6, r.noise], 2),
        (IsolationForest(n_estimators=10, random_state=0), lambda r: None, 1),
    ],
)
def test_every_kind_supports_every_task(xplain, final, target, outputs):
    rows = make_households(300).assign(constant=1.0)
    result = xplain(
        "surrogate", make_encoded_pipeline(final).fit(rows, target(rows)), rows, "--kind", "all"
    )
    assert len(result["classes"]) == outputs
    assert result["fidelity"]["r2"] > 0.6
    assert "constant" not in json.dumps([result["rules"], result["terms"]])
    if result["fidelity"]["by_class"]:
        assert result["fidelity"]["agreement"] > 0.75


def test_constant_model_gives_one_rule_and_warning(xplain):
    rows = make_households()[["Income", "noise"]]
    model = LinearRegression().fit(rows, np.full(len(rows), 0.1))
    result = xplain("surrogate", model, rows, "--kind", "all", plots=True)
    assert [rule["text"] for rule in result["rules"]] == ["every row"]
    assert result["terms"] == []
    assert "predicts the same" in " ".join(result["warnings"])


def test_one_row_needs_a_background_and_order_does_not_matter(xplain):
    rows = make_households(200)[["Income", "noise"]]
    model = LinearRegression().fit(rows, rows.Income + 20 * rows.noise)
    assert "--background" in xplain.get_error("surrogate", model, rows[:1])
    single_row = xplain("surrogate", model, rows[:1], "--background", rows)
    assert single_row["fitted_on"] == "background"
    texts = [rule["text"] for rule in xplain("surrogate", model, rows[::-1])["rules"]]
    assert [rule["text"] for rule in single_row["rules"]] == texts
