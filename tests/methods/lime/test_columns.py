"""Sampling and condition text for each column type."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.formulas import FormulaModel
from tests.helpers.frames import make_normal_frame
from xplain_cli.data.columns import Column
from xplain_cli.data.groups import FeatureGroup
from xplain_cli.methods.lime.discretizer import GroupDiscretizer

ENGINES = pytest.mark.parametrize("engine", ["auto", "lime"])


@ENGINES
def test_missing_value_has_own_bin(xplain, engine):
    frame = make_normal_frame()
    frame.loc[::10, "a"] = np.nan
    model = FormulaModel("5 * np.isnan(a)", frame)
    absent, present = xplain("lime", model, frame, "--rows", "0,1", "--engine", engine)["rows"]
    assert absent["conditions"]["a"] == "a is missing"
    assert absent["weights"]["a"] == pytest.approx(5, abs=0.05)
    assert present["weights"]["a"] == pytest.approx(-5 * 20 / 155, abs=0.1)


@ENGINES
def test_text_columns_are_categories(xplain, engine):
    frame = make_normal_frame(names="a").assign(kind=np.resize(list("abc"), 200))
    model = FormulaModel("4.0 * (kind == 'b')", frame)
    (row,) = xplain("lime", model, frame, "--rows", 1, "--engine", engine)["rows"]
    assert row["conditions"]["kind"] == "kind = b"
    assert row["weights"] == pytest.approx({"kind": 4, "a": 0}, abs=0.02)


@ENGINES
@pytest.mark.parametrize(("low", "high"), [([0], 1), ([1], 2), ([10, 20, 30], 100)])
def test_column_dominated_by_its_maximum_has_weight(xplain, engine, low, high):
    frame = make_normal_frame(names="a").assign(flag=np.r_[np.resize(low, 20), np.full(180, high)])
    model = FormulaModel(f"10.0 * (flag == {high})", frame)
    (row,) = xplain("lime", model, frame, "--rows", 0, "--engine", engine)["rows"]
    assert row["weights"] == pytest.approx({"flag": -10, "a": 0}, abs=0.1)


@ENGINES
def test_dummies_vary_together(xplain, engine):
    frame = pd.get_dummies(pd.DataFrame({"c": np.resize(list("xyz"), 150)}), dtype=int)
    frame["a"] = make_normal_frame(150, "a").a
    # Any impossible row would dominate the weights.
    model = FormulaModel("3 * c_y + 1e6 * (c_x + c_y + c_z != 1)", frame)
    result = xplain("lime", model, frame, "--rows", 1, "--engine", engine)
    assert result["groups"] == {"c": ["c_x", "c_y", "c_z"]}
    assert result["rows"][0]["conditions"]["c"] == "c_y = 1"
    assert result["rows"][0]["weights"] == pytest.approx({"c": 3, "a": 0}, abs=0.02)


def test_a_named_group_keeps_its_columns_consistent(xplain):
    frame = make_normal_frame(names="ac").assign(b=lambda rows: 2 * rows.a)
    model = FormulaModel("1e6 * (b != 2 * a) + (c > 0)", frame)
    result = xplain("lime", model, frame, "--group", "size=a,b", "--rows", 0)
    assert result["features"] == ["size", "c"]
    assert abs(result["rows"][0]["weights"]["size"]) < 0.03
    assert re.fullmatch(".*a.* and .*b.*", result["rows"][0]["conditions"]["size"])


def test_integer_columns_are_sampled_as_integers(xplain):
    frame = pd.DataFrame({"income": 1000 * np.arange(1, 101), "age": np.resize(range(18, 70), 100)})
    model = FormulaModel("(income % 1 != 0) + (age % 1 != 0)", frame)
    rows = xplain("lime", model, frame, "--rows", "0,30,99")["rows"]
    assert [row["conditions"]["income"] for row in rows] == [
        "income ≤ 25,750",
        "25,750 < income ≤ 50,500",
        "income > 75,250",
    ]
    assert {row["local_prediction"] for row in rows} == {0}


@pytest.mark.parametrize(
    ("name", "value", "condition"),
    [("kind", "new", "kind = new"), ("a", np.nan, "a is missing"), ("same", 9, "same = 9")],
)
def test_a_value_absent_from_the_background_gets_its_weight(xplain, name, value, condition):
    background = make_normal_frame(names="ab").assign(kind=np.resize(list("xy"), 200), same=3)
    model = FormulaModel("7.0 * ((kind == 'new') | np.isnan(a) | (same == 9)) + b", background)
    rows = background[:1].assign(**{name: value})
    (row,) = xplain("lime", model, rows, "--background", background)["rows"]
    assert row["conditions"][name] == condition
    assert row["weights"][name] == pytest.approx(7, abs=0.02)


def test_rare_categories_have_precise_weights(xplain):
    frame = make_normal_frame(2000, "a").assign(shop=[f"s{n % 1000}" for n in range(2000)])
    model = FormulaModel("3 * a + (shop == 's5') * (2 + (a > 0))", frame)
    rows = xplain("lime", model, frame, "--rows", "0-9")["rows"]
    actual = [row["weights"]["shop"] for row in rows]
    assert actual.pop(5) == pytest.approx(2.5, abs=0.25)
    assert actual == pytest.approx([0] * 9, abs=0.05)


def test_wide_table_selects_relevant_features(xplain):
    frame = make_normal_frame(60, [f"x{j}" for j in range(500)]).round(3)
    frame.loc[0, ["x7", "x400"]] = 3
    (row,) = xplain("lime", FormulaModel("x7 - x400", frame), frame, "--rows", 0)["rows"]
    assert set(list(row["weights"])[:2]) == {"x7", "x400"}
    assert row["weights"]["x7"] > 1 > -1 > row["weights"]["x400"]
    assert len(row["weights"]) == 10


def test_dates_are_sampled_as_days_and_formatted_as_dates():
    days = 86_400.0 * np.arange(19_000, 19_101)[:, None]
    discretizer = GroupDiscretizer(FeatureGroup("day", (0,)), [Column("day", "day", "date")], days)
    assert discretizer.format_condition(0, days[0]) == "day ≤ 2022-02-02"
    assert np.isin(discretizer.sample_bins(np.linspace(0, 1, 500))[1], days).all()


@given(
    values=st.lists(st.sampled_from([0.0, 1.0, 7.0, np.nan]) | st.floats(-1e4, 1e4), min_size=5),
    is_integer=st.booleans(),
)
def test_conditions_hold_for_exactly_the_rows_of_their_bin(values, is_integer):
    feature_matrix = np.round(values, 0 if is_integer else 7)[:, None]
    discretizer = GroupDiscretizer(
        FeatureGroup("x", (0,)), [Column("x", "x", decimals=0 if is_integer else 6)], feature_matrix
    )
    bins = discretizer.assign_bins(feature_matrix)
    for bin_index, row in zip(bins, feature_matrix, strict=True):
        expression = (
            discretizer.format_condition(bin_index, row).replace(",", "").replace("≤", "<=")
        )
        expression = expression.replace(" = ", " == ").replace("is missing", "!= x")
        assert [eval(expression, {"x": x}) for x in feature_matrix[:, 0]] == (
            bins == bin_index
        ).tolist()
    sampled_bins, samples = discretizer.sample_bins((np.arange(1000) + 0.5) / 1000)
    assert np.bincount(sampled_bins) / 1000 == pytest.approx(
        np.bincount(bins) / len(bins), abs=2e-3
    )
    assert (discretizer.assign_bins(samples) == sampled_bins).mean() > 0.98
