"""Counterfactuals against known optima, and on models where a greedy search fails."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression

from tests.helpers.formulas import FunctionModel
from tests.helpers.frames import make_applicants
from tests.methods.counterfactual.assertions import (
    apply_counterfactuals,
    get_statuses,
    list_counterfactuals,
    revert_each_change,
)
from xplain_cli.methods.counterfactual.compute import compute
from xplain_cli.methods.counterfactual.options import CounterfactualOptions


def test_counterfactuals_of_small_forest_reach_target_class(xplain):
    frame, labels = make_applicants()
    model = RandomForestClassifier(4, random_state=0).fit(frame, labels)
    result = xplain("counterfactual", model, frame, "--rows", "0-4", "--count", 3)
    new = apply_counterfactuals(frame, result)
    assert get_statuses(result) == {"found"} and len(new) >= 10
    assert (model.predict(new) != model.predict(frame.loc[new.index])).all()
    actual = [counterfactual["prediction"] for _, counterfactual in list_counterfactuals(result)]
    assert actual == pytest.approx(model.predict_proba(new).max(axis=1))


def test_single_mutable_column_matches_closed_form(xplain):
    frame, labels = make_applicants()
    model = LogisticRegression().fit(frame, labels)
    result = xplain("counterfactual", model, frame, "--immutable", "b,age")
    boundary = frame.a - model.decision_function(frame) / model.coef_[0, 0]
    new = apply_counterfactuals(frame, result)
    assert list(new.index) == list(frame.index[boundary.between(frame.a.min(), frame.a.max())])
    assert {
        name
        for _, counterfactual in list_counterfactuals(result)
        for name in counterfactual["changes"]
    } == {"a"}
    assert (new.a - boundary[new.index]).abs().max() < 0.03
    fractions = (new.a - frame.a[new.index]).abs() / np.ptp(frame.a)
    assert [
        counterfactual["distance"] for _, counterfactual in list_counterfactuals(result)
    ] == pytest.approx(list(fractions))


def test_out_of_range_rows_are_moved_into_range(xplain):
    frame, labels = make_applicants()
    frame.loc[:3, "age"] = [44, 28, 67, 32]
    model = LogisticRegression().fit(frame, labels)
    result = xplain("counterfactual", model, frame, "--rows", "0-3", "--range", "age=30:35")
    assert list(apply_counterfactuals(frame, result).age) == [35, 30, 35, 32]
    assert list_counterfactuals(result)[0][1]["changes"]["age"] == {
        "from": 44,
        "to": 35,
        "required": True,
        "valid_range": [30, 35],
    }


def test_row_that_cannot_enter_its_range_is_not_found(xplain):
    frame, labels = make_applicants()
    model = LogisticRegression().fit(frame, labels)
    for flag, is_unsolvable in (
        ("--immutable", ~frame.age.between(30, 35)),
        ("--only-up", frame.age > 35),
    ):
        result = xplain("counterfactual", model, frame, "--range", "age=30:35", flag, "age")
        assert [row["status"] == "not_found" for row in result["rows"]] == list(is_unsolvable)


def test_unreachable_goal_stops_within_prediction_budget(xplain):
    frame, _ = make_applicants()
    batch_sizes = []

    def predict_sum(rows):
        batch_sizes.append(len(rows))
        return rows.a + rows.b

    loaded = xplain.prepare_inputs(FunctionModel(predict_sum, frame), frame)
    result = compute(*loaded, CounterfactualOptions(desired="100:200"))
    assert {row.status for row in result.rows} == {"not_found"}
    assert sum(batch_sizes) < 5000 * len(frame)


def test_narrow_range_is_reached_with_one_change(xplain):
    frame, _ = make_applicants()
    model = LinearRegression().fit(frame, frame.a + frame.b)
    result = xplain("counterfactual", model, frame, "--desired", "0.3:0.35", "--rows", "0-39")
    new = apply_counterfactuals(frame, result)
    assert "not_found" not in get_statuses(result)
    assert pd.Series(model.predict(new)).between(0.3, 0.35).all()
    assert result["summary"]["best"]["changes"] < 1.2


def meets_all_conditions(rows):
    return (rows.a > 0.5) & (rows.b > 0.5) & (rows.age > 50)


def test_jointly_necessary_changes_are_found(xplain):
    frame, _ = make_applicants()
    result = xplain(
        "counterfactual", FunctionModel(meets_all_conditions, frame), frame, "--desired", "true"
    )
    new = apply_counterfactuals(frame, result)
    assert "not_found" not in get_statuses(result) and meets_all_conditions(new).all()
    assert not meets_all_conditions(revert_each_change(frame, result)).any()
    assert new.age[frame.age[new.index] <= 50].eq(51).all()
    assert new.a[frame.a[new.index] <= 0.5].max() < 0.53


def test_goal_needing_many_changes_is_reached_on_wide_table(xplain):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 500)).round(1)).add_prefix("x")
    model = LinearRegression().fit(frame, frame.x0)
    model.coef_, model.intercept_ = np.ones(500), 0.0
    result = xplain("counterfactual", model, frame, "--desired", "150:", "--rows", "0")
    assert model.predict(apply_counterfactuals(frame, result))[0] >= 150 - 1e-9
    assert (model.predict(revert_each_change(frame, result)) < 150 + 1e-9).all()
    assert len(list_counterfactuals(result)[0][1]["changes"]) < 60


def is_target_town(rows):
    return rows.town == "t777"


def test_only_useful_category_among_1000_is_found(xplain):
    frame = pd.DataFrame({"town": [f"t{n % 1000}" for n in range(2000)], "size": range(2000)})
    result = xplain("counterfactual", FunctionModel(is_target_town, frame), frame, "--rows", "0-2")
    assert [counterfactual["changes"] for _, counterfactual in list_counterfactuals(result)] == [
        {"town": {"from": f"t{n}", "to": "t777"}} for n in range(3)
    ]


def is_in_interval_or_plateau(rows):
    return rows.x.between(300, 306) | (rows.x >= 600)


def test_robust_region_is_preferred_to_narrow_interval(xplain):
    frame = pd.DataFrame({"x": range(1000)})
    result = xplain(
        "counterfactual", FunctionModel(is_in_interval_or_plateau, frame), frame, "--rows", "0-200"
    )
    assert get_statuses(result) == {"found"}
    assert apply_counterfactuals(frame, result).x.between(600, 603).all()


def is_in_narrow_interval(rows):
    return rows.x.between(300, 306)


def test_fragile_counterfactual_is_not_marked_robust(xplain):
    frame = pd.DataFrame({"x": range(1000)})
    result = xplain(
        "counterfactual", FunctionModel(is_in_narrow_interval, frame), frame, "--rows", "0,290"
    )
    assert [counterfactual["robust"] for _, counterfactual in list_counterfactuals(result)] == [
        False,
        True,
    ]


def has_high_value(rows):
    return (rows.tied > 60) | (rows.free > 65)


def test_plausible_change_outranks_slightly_smaller_one(xplain):
    tied, free = np.meshgrid(np.arange(0, 101, 2), np.arange(0, 101, 2))
    frame = pd.DataFrame({"tied": tied.ravel(), "twin": -tied.ravel(), "free": free.ravel()})
    row = frame.query("tied == 40 and free == 40")
    flags = ["--background", frame, "--count", 2]
    result = xplain("counterfactual", FunctionModel(has_high_value, frame), row, *flags)
    first, second = result["rows"][0]["counterfactuals"]
    assert (list(first["changes"]), list(second["changes"])) == (["free"], ["tied"])
    assert first["distance"] > second["distance"]
    assert (first["typicality"], second["typicality"]) == (1, 0)


def make_career_frame():
    generator = np.random.default_rng(0)
    employed = generator.integers(0, 31, 300)
    frame = pd.DataFrame({"employed": employed, "in_role": generator.integers(0, employed + 1)})
    return frame.assign(courses=generator.integers(0, 101, 300))


def is_experienced_or_trained(rows):
    return (rows.in_role >= 8) | (rows.courses >= 95)


def test_counterfactuals_preserve_ordered_pairs(xplain):
    frame = make_career_frame()
    result = xplain(
        "counterfactual", FunctionModel(is_experienced_or_trained, frame), frame, "--count", 2
    )
    new = apply_counterfactuals(frame, result)
    assert get_statuses(result) == {"found"} and (new.in_role <= new.employed).all()
    assert not any(counterfactual["breaks"] for _, counterfactual in list_counterfactuals(result))


def test_order_violation_is_a_reported_fallback(xplain):
    frame = make_career_frame()
    flags = ["--desired", "true", "--immutable", "employed,courses"]
    result = xplain(
        "counterfactual", FunctionModel(is_experienced_or_trained, frame), frame, *flags
    )
    assert get_statuses(result) == {"found", "already"}
    assert [counterfactual["breaks"] for _, counterfactual in list_counterfactuals(result)] == [
        ["in_role ≤ employed"] if years < 8 else []
        for years in apply_counterfactuals(frame, result).employed
    ]


def predict_isolated_region(rows):
    return 0.5 + (rows.p.between(70, 79) & rows.q.between(20, 29))


def test_isolated_region_without_background_rows_is_found(xplain):
    frame = pd.DataFrame({"p": range(100), "q": range(100)})
    flags = ["--rows", "0,50,99", "--desired", "1:"]
    result = xplain("counterfactual", FunctionModel(predict_isolated_region, frame), frame, *flags)
    assert apply_counterfactuals(frame, result).to_numpy().tolist() == [
        [70, 20],
        [70, 29],
        [79, 29],
    ]


def is_older(rows):
    return rows.age > 36.2


def test_mostly_integer_column_gets_integer_values(xplain):
    frame = pd.DataFrame({"age": [*range(1, 60), 0.1667, 0.75, 28.5]})
    result = xplain("counterfactual", FunctionModel(is_older, frame), frame)
    assert set(apply_counterfactuals(frame, result).age) == {36, 37}


def has_two_high_values(rows):
    return (rows > 0.7).sum(axis=1) >= 2


def test_multiple_counterfactuals_cover_every_column_set(xplain):
    frame = pd.DataFrame(np.random.default_rng(0).random((200, 3)).round(2), columns=list("pqr"))
    frame.loc[0] = 0.2
    flags = ["--rows", "0", "--count", 5]
    result = xplain("counterfactual", FunctionModel(has_two_high_values, frame), frame, *flags)
    assert sorted(
        "".join(counterfactual["changes"]) for _, counterfactual in list_counterfactuals(result)
    ) == [
        "pq",
        "pr",
        "qr",
    ]


def test_dummy_columns_change_together_and_count_once(xplain):
    colors = pd.Series(["red", "green", "blue"] * 50)
    frame = pd.get_dummies(colors, prefix="color", dtype=int).assign(size=range(150))
    model = LogisticRegression().fit(frame, colors == "red")
    result = xplain("counterfactual", model, frame, "--max-changes", 1)
    assert get_statuses(result) == {"found"}
    assert apply_counterfactuals(frame, result).filter(like="color").sum(axis=1).eq(1).all()
    assert list_counterfactuals(result)[1][1]["text"].startswith(
        "If color were red instead of green"
    )
    assert get_statuses(xplain("counterfactual", model, frame, "--immutable", "color")) == {
        "not_found"
    }


def test_group_takes_only_observed_value_combinations(xplain):
    frame, labels = make_applicants()
    model = LogisticRegression().fit(frame, labels)
    result = xplain("counterfactual", model, frame, "--group", "pair=a,b", "--immutable", "age")
    assert get_statuses(result) == {"found"}
    assert len(apply_counterfactuals(frame, result).merge(frame, on=["a", "b"])) == len(frame)
