"""Directions of reasons, constant columns, weights, exposure and multi-label models."""

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from tests.helpers.workspace import ROOT
from tests.methods.reasons.factories import get_reason_texts, make_borrowers, make_scorecard


@pytest.fixture(scope="module")
def credit():
    return pd.read_csv(ROOT / "sample_data" / "credit.csv")


def write_codes(xplain, names):
    path = xplain.directory / "codes.toml"
    entry = '= {low = "low {percent}", high = "high {percent}", text = "neutral"}\n'
    path.write_text("".join(f"{name} {entry}" for name in names), encoding="utf-8")
    return path


def test_low_and_high_follow_model_gradient(xplain, credit):
    rows = credit[["Time", "Seniority", "Income", "Price"]]
    model = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression())
    flags = [model.fit(rows, credit.Status), rows, "--refused", "bad", "--threshold", 0.6]
    improves_upward = {
        name: model.predict_proba(rows + (rows.columns == name))[:, 1]
        > model.predict_proba(rows)[:, 1]
        for name in rows
    }
    coded = xplain("reasons", *flags, "--codes", write_codes(xplain, rows))["rows"]
    default = xplain("reasons", *flags)["rows"]
    against_majority = 0
    for coded_row, row in zip(coded, default, strict=True):
        for coded_text, reason in zip(get_reason_texts(coded_row), row["reasons"], strict=True):
            if reason["value"] is None:
                continue
            values, is_low = rows[reason["feature"]], improves_upward[reason["feature"]][row["id"]]
            beyond = values > reason["value"] if is_low else values < reason["value"]
            opposite = values < reason["value"] if is_low else values > reason["value"]
            side = "low" if is_low else "high"
            percent = round(100 * beyond.sum() / values.count())
            percent = percent if beyond.sum() == values.count() else min(percent, 99)
            assert coded_text == f"{side} {percent}"
            assert f"{side}er than {percent}% of rows" in reason["text"]
            against_majority += beyond.sum() < opposite.sum()
    assert against_majority > 100


@pytest.mark.parametrize(
    ("sign", "refused", "expected"),
    [
        (1, "1500:", {0: "low 99", 100: "high 99"}),
        (-1, "-500:", {28: "high 28", 50: "neutral", 72: "low 28"}),
    ],
)
def test_direction_is_computed_per_row(xplain, sign, refused, expected):
    rows = pd.DataFrame({"age": np.arange(101)})
    model = make_pipeline(PolynomialFeatures(), LinearRegression())
    flags = [model.fit(rows, sign * (rows.age - 50) ** 2), rows, "--refused", refused]
    result = xplain("reasons", *flags, "--codes", write_codes(xplain, rows))
    actual = {
        row["id"]: get_reason_texts(row)[0] for row in result["rows"] if row["id"] in expected
    }
    assert actual == expected


def test_local_extremum_has_no_direction(xplain):
    rows = pd.DataFrame({"age": np.arange(101)})
    model = make_pipeline(PolynomialFeatures(), LinearRegression()).fit(
        rows, -((rows.age - 50) ** 2)
    )
    (row,) = xplain("reasons", model, rows, "--refused", "-0.5:")["rows"]
    assert get_reason_texts(row) == ["age is 50"]


def test_trees_measure_a_column_that_is_constant_in_the_batch(xplain, samples, credit):
    model, rows = samples["credit"][0], credit[credit.Records == "yes"][:40]
    assert "at least 20" in xplain.get_error("reasons", model, rows[:3], "--refused", "bad")
    result = xplain("reasons", model, rows, "--refused", "bad")
    assert (result["reference"], result["unmeasured_features"]) == ("tree_covers", [])
    assert result["summary"]["frequencies"][0]["feature"] == "Records"
    assert len(result["rows"]) == (joblib.load(model).predict(rows) == "bad").sum()


@pytest.mark.parametrize("home", ["rent", "owner"])
def test_other_models_report_a_constant_column_as_not_measured(xplain, home):
    rows = make_borrowers()
    result = xplain("reasons", make_scorecard(rows), rows[rows.Home == home], "--refused", "bad")
    assert result["unmeasured_features"] == ["Home"]
    assert "'Home'" in result["warnings"][-1]


@pytest.mark.parametrize("reference", ["all", "cutoff"])
def test_integer_weights_give_the_reasons_of_repeated_rows(xplain, reference):
    rows, weights = make_borrowers(), np.random.default_rng(1).integers(6, size=100)
    flags = ["--refused", "bad", "--reference", reference]
    repeated = rows.assign(key=rows.index).loc[rows.index.repeat(weights)]
    expected = xplain("reasons", make_scorecard(rows), repeated, *flags, "--id", "key")
    actual = xplain(
        "reasons", make_scorecard(rows), rows.assign(w=weights), *flags, "--weight", "w"
    )
    by_id = {str(row["id"]): row for row in actual["rows"]}
    for row in expected["rows"]:
        assert get_reason_texts(by_id[row["id"]]) == get_reason_texts(row)
        assert by_id[row["id"]]["reasons"][0]["effect"] == pytest.approx(
            row["reasons"][0]["effect"]
        )
    refused_count = expected["summary"]["rows_refused"]
    assert [
        (entry["feature"], entry["share"], entry["first_share"])
        for entry in actual["summary"]["frequencies"]
    ] == [
        (entry["feature"], entry["rows"] / refused_count, entry["first"] / refused_count)
        for entry in expected["summary"]["frequencies"]
    ]


def test_exposure_affects_refusal_but_is_not_a_reason(xplain):
    rows, years = make_borrowers()[["Income", "Debt"]] / 100, np.resize([0.5, 1, 4], 100)
    model = PoissonRegressor(alpha=0).fit(rows, np.exp(rows.Debt))
    flags = ["--exposure", "years", "--refused", "8:"]
    result = xplain("reasons", model, rows.assign(years=years), *flags)
    assert [row["id"] for row in result["rows"]] == list(
        rows.index[years * model.predict(rows) >= 8]
    )
    assert {reason["feature"] for row in result["rows"] for reason in row["reasons"]} == {"Debt"}


def test_a_multi_label_model_refuses_the_rows_that_get_the_label(xplain):
    rows = make_borrowers()[["Income", "Debt"]]
    labels = np.column_stack([rows.Income < 30, rows.Debt > 80]).astype(int)
    model = MultiOutputClassifier(LogisticRegression()).fit(rows, labels)
    result = xplain("reasons", model, rows, "--class", 1, "--refused", 1)
    decisions = model.predict(rows)
    assert [row["decision"] for row in result["rows"]] == decisions[decisions[:, 1] == 1].tolist()
    assert all(
        "Debt" in get_reason_texts(row)[0] and "higher" in get_reason_texts(row)[0]
        for row in result["rows"]
    )
    assert set(pd.read_csv(xplain.out / "reasons.csv").decision) == {1}
    others = xplain("reasons", model, rows, "--class", 1, "--refused", 0)["rows"]
    assert [row["id"] for row in others] == list(rows.index[decisions[:, 1] == 0])
    assert "several labels" in xplain.get_error("reasons", model, rows)
