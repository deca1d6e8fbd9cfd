"""Reasons, their sentences and their reference rows, for a scorecard and for trees."""

import json

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor

from tests.helpers.frames import make_normal_frame
from tests.methods.reasons.factories import get_reason_texts, make_borrowers, make_scorecard
from xplain_cli.methods.reasons.ranking import rank_reasons


def test_reasons_are_exactly_the_adverse_features(xplain):
    rows = make_borrowers()
    model = make_scorecard(rows)
    result = xplain("reasons", model, rows, "--refused", "bad")
    assert [row["id"] for row in result["rows"]] == list(rows.index[model.predict(rows) == "bad"])
    terms = pd.DataFrame(
        {"Income": -0.1 * rows.Income, "Debt": 0.02 * rows.Debt, "Home": 4 * (rows.Home == "rent")}
    )
    for row in result["rows"]:
        effects = (terms - terms.mean()).loc[row["id"]].sort_values(ascending=False)
        assert [reason["feature"] for reason in row["reasons"]] == list(effects.index[effects > 0])
        assert [reason["effect"] for reason in row["reasons"]] == pytest.approx(
            list(effects[effects > 0])
        )
        assert row["decision"] == "bad"


def test_reason_text_states_percentile_rank(xplain):
    rows = make_borrowers()
    explained_rows = pd.DataFrame({"Income": [9, None], "Debt": [80, 0], "Home": ["rent", "owner"]})
    result = xplain(
        "reasons", make_scorecard(rows), explained_rows, "--background", rows, "--refused", "bad"
    )
    assert get_reason_texts(result["rows"][0]) == [
        "Income is 9, lower than 91% of rows",
        "Home is rent, as in 25% of rows",
        "Debt is 80, higher than 80% of rows",
    ]
    assert get_reason_texts(result["rows"][1]) == ["Income was not provided"]


def test_percentages_account_for_missing_background_values(xplain):
    rows = make_borrowers()
    model = make_scorecard(rows)
    model[0].named_transformers_["onehotencoder"].handle_unknown = "ignore"
    explained_rows = pd.DataFrame({"Income": [-500], "Debt": [0], "Home": ["rent"]})
    rows.loc[20:, ["Income", "Home"]] = np.nan
    result = xplain("reasons", model, explained_rows, "--background", rows, "--refused", "bad")
    assert get_reason_texts(result["rows"][0]) == [
        "Income is -500, lower than 100% of rows with a value",
        "Home is rent, as in 5% of rows",
    ]


def test_default_background_of_refused_rows_is_rejected(xplain):
    rows = make_borrowers()
    model = make_scorecard(rows)
    refused = rows[model.predict(rows) == "bad"]
    assert "refused too" in xplain.get_error("reasons", model, refused, "--refused", "bad")


def test_dummy_columns_name_the_category_of_the_row(xplain):
    rows = pd.get_dummies(make_borrowers(), dtype=int)
    model = LogisticRegression().fit(rows, rows.Home_owner)
    result = xplain("reasons", model, rows, "--refused", 0, "--top", 1, "--rows", "0,3", plots=True)
    assert [get_reason_texts(row) for row in result["rows"]] == [
        ["Home is rent, as in 25% of rows"],
        ["Home is parents, as in 25% of rows"],
    ]


def test_tree_reasons_match_shap_and_are_exported(xplain, samples):
    model, data = samples["credit"]
    explained_rows = (model, data, "--rows", "0-19", "--background", pd.read_csv(data)[:200])
    values = {
        reason["id"]: reason["values"]
        for reason in xplain("shap", *explained_rows, "--class", "bad")["rows"]
    }
    result = xplain(
        "reasons", *explained_rows, "--refused", "bad", "--top", 2, "--plot-rows", 1, plots=True
    )
    refused = np.flatnonzero(joblib.load(model).predict(pd.read_csv(data)[:20]) == "bad")
    assert [row["id"] for row in result["rows"]] == list(refused)
    for row in result["rows"]:
        row_values = values[row["id"]]
        assert [reason["feature"] for reason in row["reasons"]] == sorted(
            row_values, key=row_values.get
        )[:-3:-1]
    exported = pd.read_csv(xplain.out / "reasons.csv")
    assert exported[["reason_1", "reason_2"]].to_numpy().tolist() == list(
        map(get_reason_texts, result["rows"])
    )
    assert (xplain.out / f"reasons-row-{refused[0]}.png").exists()


def test_cutoff_reference_uses_accepted_rows_near_threshold(xplain):
    rows = make_borrowers()
    model = make_scorecard(rows)
    result = xplain("reasons", model, rows, "--refused", "bad", "--reference", "cutoff")
    margin = pd.Series(model.decision_function(rows))
    near = rows.loc[margin[margin > 0].nsmallest(20, keep="all").index]
    (income,) = (reason for reason in result["rows"][0]["reasons"] if reason["feature"] == "Income")
    assert income["effect"] == pytest.approx(0.1 * (near.Income.mean() - 1))
    assert income["text"] == "Income is 1, lower than 99% of rows"
    assert result["background_rows"] == len(near)


def test_threshold_determines_refused_rows(xplain):
    rows = make_borrowers()
    model = make_scorecard(rows)
    result = xplain("reasons", model, rows, "--refused", "bad", "--threshold", 0.9)
    assert len(result["rows"]) == (model.predict_proba(rows)[:, 1] < 0.9).sum()


def test_a_near_tie_with_an_unlisted_factor_is_marked(xplain):
    rows = pd.DataFrame({"a": [1.0, -1], "b": [1.0, -1], "c": [1.0, -1]})
    model = LinearRegression().fit(rows, [1, -1])
    model.coef_ = np.array([3, 1, 0.98])
    (row,) = xplain("reasons", model, rows, "--refused", "0:", "--top", 2, "--background", rows)[
        "rows"
    ]
    assert [(reason["feature"], reason["near_tie"]) for reason in row["reasons"]] == [
        ("a", False),
        ("b", True),
    ]


@given(arrays(float, (3, 6), elements=st.integers(-5, 5).map(float)), st.integers(1, 8))
def test_ranking_keeps_the_largest_adverse_effects(effects, top):
    ranking = rank_reasons(effects, None, top, 0.05, [])
    for row, group_indices, ties in zip(
        effects, ranking.group_indices, ranking.near_ties, strict=True
    ):
        listed = row[group_indices[group_indices >= 0]]
        assert list(listed) == sorted(row[row > 0], reverse=True)[:top]
        assert list(ties[group_indices >= 0]) == [(row == effect).sum() > 1 for effect in listed]


def test_insignificant_estimate_is_not_a_reason():
    ranking = rank_reasons(np.array([[1.0, 0.1]]), np.array([[0.1, 0.1]]), 2, 0.05, [])
    assert ranking.group_indices.tolist() == [[0, -1]]


CODES = {
    "codes.toml": '[Income]\ncode = "R1"\nlow = "收入 {value} 低于 {percent}%"\nmissing = "无收入"'
    '\n[Home]\ncode = 7\ntext = "=Wohnung {value}"',
    "codes.csv": "feature,code,text,low,missing\nIncome,R1,,收入 {value} 低于 {percent}%,无收入\n"
    "Home,7,=Wohnung {value},,",
    "codes.json": json.dumps(
        {
            "Income": {"code": "R1", "low": "收入 {value} 低于 {percent}%", "missing": "无收入"},
            "Home": {"code": 7, "text": "=Wohnung {value}"},
        }
    ),
}


def make_codes_arguments(xplain, name, content):
    rows = make_borrowers()
    explained_rows = pd.DataFrame({"Income": [9, None], "Debt": [80, 0], "Home": ["rent", "owner"]})
    (path := xplain.directory / name).write_text(content, encoding="utf-8")
    return (
        make_scorecard(rows),
        explained_rows,
        "--background",
        rows,
        "--refused",
        "bad",
        "--codes",
        path,
    )


@pytest.mark.parametrize("name", CODES)
def test_codes_file_provides_templates(xplain, name):
    result = xplain("reasons", *make_codes_arguments(xplain, name, CODES[name]))
    assert [(reason["code"], reason["text"]) for reason in result["rows"][0]["reasons"]] == [
        ("R1", "收入 9 低于 91%"),
        ("7", "=Wohnung rent"),
        (None, "Debt is 80, higher than 80% of rows"),
    ]
    assert get_reason_texts(result["rows"][1]) == ["无收入"]
    assert any("'Debt'" in warning for warning in result["warnings"])
    assert pd.read_csv(xplain.out / "reasons.csv").reason_2[0] == "'=Wohnung rent"


def test_a_shared_code_is_given_once(xplain):
    codes = 'Income = {code = "A"}\nHome = {code = "A"}'
    result = xplain("reasons", *make_codes_arguments(xplain, "codes.toml", codes), "--top", 2)
    assert [reason["feature"] for reason in result["rows"][0]["reasons"]] == ["Income", "Debt"]


@pytest.mark.parametrize(
    ("content", "hint"),
    [
        ('Incom = "low"', "Did you mean 'Income'"),
        ('Income = "{valeu}"', "Did you mean 'value'"),
        ('Income = {wording = "low"}', "'text'"),
        ("Income: low", ".toml"),
    ],
)
def test_invalid_codes_file_is_rejected(xplain, content, hint):
    assert hint in xplain.get_error("reasons", *make_codes_arguments(xplain, "codes.toml", content))


@pytest.mark.parametrize(
    "detector", [IsolationForest(n_estimators=30, random_state=0), LocalOutlierFactor(novelty=True)]
)
def test_anomaly_is_attributed_to_outlying_column(xplain, detector):
    rows = make_normal_frame(100)
    explained_rows = pd.DataFrame({"a": [0, 0], "b": [0, 9], "c": [0, 0]})
    (row,) = xplain("reasons", detector.fit(rows), explained_rows, "--background", rows)["rows"]
    assert (row["id"], get_reason_texts(row)[0]) == (1, "b is 9, higher than 100% of rows")


def test_a_regressors_direction_follows_the_refused_range(xplain):
    rows = make_borrowers()[["Income", "Debt"]]
    model = LinearRegression().fit(rows, rows.Income)
    high = xplain("reasons", model, rows, "--refused", "99.5:")["rows"]
    low = xplain("reasons", model, rows, "--refused", ":1.5")["rows"]
    assert [get_reason_texts(row) for row in high + low] == [
        ["Income is 100, higher than 99% of rows"],
        ["Income is 1, lower than 99% of rows"],
    ]
    assert "200:" in xplain.get_error("reasons", model, rows)


def test_a_row_has_the_same_reasons_alone_and_in_a_batch(xplain):
    rows = make_borrowers()[["Income", "Debt"]]
    model = KNeighborsClassifier().fit(rows, pd.cut(rows.Income, 3, labels=list("xyz")))
    options = ("--background", rows, "--refused", "x")
    (alone,) = xplain("reasons", model, rows[5:6], *options)["rows"]
    assert alone["reasons"] == xplain("reasons", model, rows, *options)["rows"][5]["reasons"]
    assert alone["reasons"][0]["feature"] == "Income"


def test_no_refused_rows_succeeds_and_missing_refused_option_fails(xplain):
    rows = make_borrowers()
    model = make_scorecard(rows)
    result = xplain("reasons", model, rows, "--refused", "bad", "--rows", 99, plots=True)
    assert result["rows"] == []
    assert pd.read_csv(xplain.out / "reasons.csv").empty
    assert "--refused with one of 'bad', 'good'" in xplain.get_error("reasons", model, rows)
    assert "--background" in xplain.get_error("reasons", model, rows[:1], "--refused", "bad")
