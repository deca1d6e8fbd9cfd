"""Coefficients and tree rules in input units, with and without data."""

import re

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.helpers.rules import apply_rule
from xplain_cli.methods.describe.compute import compute
from xplain_cli.methods.describe.options import DescribeOptions
from xplain_cli.results.terms import select_top_terms


def make_households(count=400):
    generator = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "Home": generator.choice(["rent", "owner", "other"], count, p=[0.3, 0.5, 0.2]),
            "Income": generator.integers(60, 130, count).astype(float),
            "Rate": generator.uniform(1, 5, count).round(3),
        }
    )


def make_encoded_pipeline(final, *numeric, encoder=None):
    prepare = make_column_transformer(
        (encoder or OneHotEncoder(), ["Home"]), remainder=make_pipeline(*numeric)
    )
    return make_pipeline(prepare, final)


def get_weights(result):
    return {term["text"]: term.get("weight") for term in result["linear"]["terms"]}


def test_structure_is_described_without_data(xplain, samples):
    result = xplain("describe", samples["credit"][0], plots=True)
    steps = [(step["depth"], step["type"]) for step in result["steps"]]
    assert steps == [
        (0, "Pipeline"),
        (1, "ColumnTransformer"),
        (2, "OneHotEncoder"),
        (2, "passthrough"),
        (1, "HistGradientBoostingClassifier"),
    ]
    assert result["steps"][2]["columns"] == ["Home", "Marital", "Records", "Job"]
    assert result["steps"][4]["settings"]["max_depth"] == 4
    assert result["features"] == list(pd.read_csv(samples["credit"][1]))[1:]
    assert {"name": "Records", "kind": "category", "levels": ["no", "yes"]} in result["columns"]
    assert (result["classes"], result["size"]["trees"]) == (["bad", "good"], 120)
    assert result["libraries"]["scikit-learn"] == sklearn.__version__
    assert (xplain.out / "describe.png").exists()


@pytest.mark.parametrize("with_data", [False, True])
def test_weights_are_in_original_units_after_scaling(xplain, with_data):
    rows = make_households()
    y = 5 + 0.25 * rows.Income - 2 * rows.Rate + 7 * (rows.Home == "rent")
    steps = StandardScaler(), PCA(), MinMaxScaler()
    model = make_encoded_pipeline(LinearRegression(), *steps, encoder=OneHotEncoder(drop="first"))
    result = xplain("describe", model.fit(rows, y), *[rows] * with_data, plots=with_data)
    assert get_weights(result) == pytest.approx(
        {"Income, per unit": 0.25, "Rate, per unit": -2, "Home = rent": 7}
        | {"Home = owner": 0, "Home = other": 0},
        abs=1e-6,
    )
    assert result["linear"]["intercepts"][0]["value"] == pytest.approx(5)


@pytest.mark.parametrize("with_data", [False, True])
@pytest.mark.parametrize(
    ("transform", "inverse", "unit"),
    [(np.log, np.exp, "log"), (np.log1p, np.expm1, "log_of_value_plus_1")],
)
def test_log_transformed_target_has_weights_in_log_units(
    xplain, with_data, transform, inverse, unit
):
    rows = make_households()
    y = inverse(0.01 * rows.Income - 0.2 * rows.Rate + 0.5 * (rows.Home == "rent") + 2)
    inner = make_encoded_pipeline(LinearRegression(), StandardScaler())
    model = TransformedTargetRegressor(inner, func=transform, inverse_func=inverse).fit(rows, y)
    result = xplain("describe", model, *[rows] * with_data)
    weights = get_weights(result)
    assert result["explains"]["unit"] == result["linear"]["unit"] == unit
    assert [weights["Income, per unit"], weights["Home = rent"]] == pytest.approx([0.01, 0.5])


def test_one_row_gives_weights_per_unit(xplain):
    rows = make_households()[["Income", "Rate"]]
    model = LinearRegression().fit(rows, rows.Income - 2 * rows.Rate)
    terms = xplain("describe", model, rows[:1])["linear"]["terms"]
    assert [term["effect"] for term in terms] == pytest.approx([-2, 1])


def test_terms_add_up_to_the_margin_and_odds_ratios_are_the_models(xplain, samples):
    model, dataset = samples["penguins"]
    linear, rows = xplain("describe", model, dataset)["linear"], pd.read_csv(dataset)
    pipeline = joblib.load(model)
    totals = np.tile([entry["value"] for entry in linear["intercepts"]], (len(rows), 1))
    for term in linear["terms"]:
        values = rows[term["feature"]]
        if term["form"] == "slope":
            applies = values.fillna(0)
        else:
            applies = values.isna() if term["form"] == "missing" else values == term["level"]
        totals[:, list(pipeline.classes_).index(term["class"])] += term["weight"] * applies
    assert totals == pytest.approx(pipeline.decision_function(rows), abs=1e-6)

    pair = rows.loc[[0, 0]].assign(bill_length_mm=[40, 41])
    adelie, chinstrap, _ = pipeline.predict_proba(pair).T
    odds = {(t["text"], t["class"]): t.get("odds_ratio") for t in linear["terms"]}
    assert linear["odds_against"] == "Adelie"
    expected = (chinstrap / adelie)[1] / (chinstrap / adelie)[0]
    assert odds["bill_length_mm, per unit", "Chinstrap"] == pytest.approx(expected)


def test_odds_ratios_follow_requested_class(xplain):
    rows = make_households()[["Rate"]]
    model = LogisticRegression().fit(rows, np.where(rows.Rate > 3, "high", "low"))
    for label, sign in ("low", 1), ("high", -1):
        (term,) = xplain("describe", model, "--class", label)["linear"]["terms"]
        assert term["odds_ratio"] == pytest.approx(np.exp(sign * model.coef_[0, 0]))


def test_nonlinear_column_gets_curve_instead_of_weight(xplain):
    rows = make_households()[["Income", "Rate"]]
    logged = make_column_transformer(
        (FunctionTransformer(np.log), ["Rate"]), remainder="passthrough"
    )
    model = make_pipeline(logged, LinearRegression()).fit(rows, rows.Income + 3 * np.log(rows.Rate))
    terms = xplain("describe", model, rows, plots=True)["linear"]["terms"]
    (curve,) = (term for term in terms if term["feature"] == "Rate")
    assert np.ptp(curve["effects"] - 3 * np.log(curve["grid"])) < 1e-6
    assert xplain("describe", model)["linear"] is None  # only DATA shows what a function takes

    binned = make_column_transformer((KBinsDiscretizer(), ["Rate"]), remainder="passthrough")
    model = make_pipeline(binned, LinearRegression()).fit(
        rows, rows.Income + np.log(rows.Rate) / 99
    )
    without_data = xplain("describe", model)
    assert get_weights(without_data) == pytest.approx({"Income, per unit": 1}, abs=1e-4)
    assert "Give DATA" in without_data["notes"][0]


def test_products_of_columns_get_no_weights(xplain):
    rows = make_households()[["Income", "Rate"]]
    model = make_pipeline(PolynomialFeatures(), LinearRegression())
    result = xplain("describe", model.fit(rows, rows.Income * rows.Rate), rows)
    assert result["linear"] is None
    assert "no weight of its own" in result["notes"][0]


@pytest.mark.parametrize("with_data", [False, True])
def test_a_trees_thresholds_are_in_original_units(xplain, with_data):
    rows = make_households()
    y = np.where(rows.Home == "rent", np.where(rows.Income <= 93, 10, 14), 30)
    model = make_encoded_pipeline(DecisionTreeRegressor(), StandardScaler()).fit(rows, y)
    result = xplain("describe", model, *[rows] * with_data, plots=with_data)
    assert {rule["text"]: rule["prediction"] for rule in result["tree"]["rules"]} == {
        "Home in {other, owner}": 30,
        "Home = rent and Income ≤ 93.5": 10,
        "Home = rent and Income > 93.5": 14,
    }
    assert len(result["rows"]) == len(rows) * with_data
    for row in result["rows"]:
        if y[row["id"]] == 10:
            assert row["path"] == ["Home = rent", "Income ≤ 93.5"]


@pytest.mark.parametrize(
    ("numeric", "encoder"),
    [
        ([SimpleImputer(add_indicator=True), StandardScaler()], OneHotEncoder()),
        ([SimpleImputer(), KBinsDiscretizer(6, encode="onehot-dense")], OrdinalEncoder()),
        ([FunctionTransformer(np.log), FunctionTransformer(np.negative)], OrdinalEncoder()),
    ],
)
def test_rules_and_paths_match_deep_tree(xplain, numeric, encoder):
    rows = make_households(800)
    rows.loc[::9, "Income"] = rows.loc[::11, "Home"] = np.nan
    labels = np.random.default_rng(1).choice(list("xyz"), 400)
    tree = DecisionTreeClassifier(min_samples_leaf=3, random_state=0)
    model = make_encoded_pipeline(tree, *numeric, encoder=encoder).fit(rows[:400], labels)
    result = xplain("describe", model, rows)
    probabilities, decisions = model.predict_proba(rows), model.predict(rows)
    leaves = np.array([row["node"] for row in result["rows"]])
    assert len(result["tree"]["rules"]) == tree.get_n_leaves()
    for rule in result["tree"]["rules"]:
        mask = apply_rule(rule, rows)
        assert (mask == (leaves == rule["node"])).all()
        assert np.abs(probabilities[mask] - rule["prediction"]).max() < 1e-9
        assert set(decisions[mask]) == {rule["decision"]}
        assert rule["coverage"] == pytest.approx(mask[:400].mean())


@pytest.mark.parametrize("with_data", [False, True])
def test_scaled_threshold_is_rounded_with_correct_inequality(xplain, with_data):
    rows = pd.DataFrame({"age": np.arange(0.5, 80, 2)})
    model = make_pipeline(StandardScaler(), DecisionTreeRegressor()).fit(rows, rows.age)
    thresholds = rows[:-1] + 1
    result = xplain("describe", model, *[pd.concat([rows, thresholds])] * with_data)
    texts = [rule["text"] for rule in result["tree"]["rules"]]
    assert {float(n) for text in texts for n in re.findall(r"[\d.]+", text)} == set(thresholds.age)
    assert any("age <" in text for text in texts)
    for rule in result["tree"]["rules"]:
        is_in_leaf = model.predict(thresholds) == rule["prediction"]
        assert (apply_rule(rule, thresholds) == is_in_leaf).all()
        assert (
            thresholds.eval(rule["text"].replace("≤", "<=").replace("≥", ">=")) == is_in_leaf
        ).all()


def test_each_row_has_one_figure_with_all_classes(xplain):
    rows = make_households()[["Income"]]
    model = DecisionTreeClassifier().fit(rows, rows.Income // 30)
    xplain("describe", model, rows, "--rows", "3,4", "--class", "all", plots=True)
    file_names = {path.name for path in xplain.out.glob("describe-row*")}
    assert file_names == {"describe-row-3.png", "describe-row-4.png"}


def test_category_terms_name_baseline_and_rank_by_frequency(xplain):
    rows = make_households().assign(Home=["owner"] * 380 + [f"street {n}" for n in range(20)])
    y = rows.Rate + 3 * (rows.Home != "owner")
    model = make_encoded_pipeline(LinearRegression(), StandardScaler()).fit(rows, y)
    terms = {term["text"]: term for term in xplain("describe", model, rows)["linear"]["terms"]}
    rare = terms["Home = street 0"]
    assert (rare["against"], rare["share"]) == ("owner", 1 / 400)
    assert "against" not in terms["Home = owner"]
    result = compute(*xplain.prepare_inputs(model, rows), DescribeOptions())
    assert [term.feature for term in select_top_terms(result.linear.terms, 1)] == ["Rate"]


def convert_to_days(frame):
    return (frame - pd.Timestamp("2024-01-01")) / pd.Timedelta(days=1)


def test_dates_have_weight_per_day_and_day_thresholds(xplain):
    rows = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=30)})

    def describe_pipeline(final, y):
        pipeline = make_pipeline(FunctionTransformer(convert_to_days), final).fit(rows, y)
        return compute(*xplain.prepare_inputs(pipeline, rows), DescribeOptions())

    (term,) = describe_pipeline(LinearRegression(), 2.0 * rows.index).linear.terms
    assert (term.text, term.weight) == ("day, per day", pytest.approx(2))
    rules = describe_pipeline(DecisionTreeRegressor(), rows.index >= 10).tree.rules
    assert [rule.text for rule in rules] == ["day ≤ 2024-01-10", "day > 2024-01-10"]


def test_native_categorical_split_becomes_category_set(xplain):
    rows = make_households().astype({"Home": "category"})
    model = lightgbm.LGBMRegressor(n_estimators=1, num_leaves=2, verbose=-1)
    model.fit(rows, 1.0 * (rows.Home == "owner"))
    rules = xplain("describe", model, rows)["tree"]["rules"]
    assert {rule["text"] for rule in rules} == {"Home = owner", "Home in {other, rent}"}


def test_grid_search_describes_best_estimator_with_numbered_columns(xplain):
    rows = make_households()[["Income", "Rate"]].to_numpy()
    search = GridSearchCV(DecisionTreeRegressor(), {"max_depth": [1]}).fit(rows, rows[:, 0] > 93)
    result = xplain("describe", search)
    assert result["steps"][1]["settings"] == {"max_depth": 1}
    assert result["tree"]["rules"][0]["text"] == "x0 ≤ 93.5"


def test_structure_is_described_if_synthetic_rows_are_rejected(xplain):
    rows = pd.DataFrame({"note": ["late again", "paid early"] * 5})
    words = make_column_transformer((CountVectorizer(), "note"))
    model = make_pipeline(words, LogisticRegression()).fit(rows, ["bad", "good"] * 5)
    result = xplain("describe", model, plots=True)
    assert (result["features"], result["classes"]) == (["note"], ["bad", "good"])
    assert "Give DATA" in result["notes"][0]
    assert "need DATA" in xplain.get_error("describe", model, "--rows", 0)
