"""The page's data, against the models' own predictions and the methods' files."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeClassifier

from tests.workflows.report.factories import (
    ParsedPage,
    make_lending_model,
    make_numeric_frame,
    read_field,
    read_page,
    read_page_data,
    read_page_text,
    read_result,
    skip_all_except,
)
from xplain_cli.workflows.report import plan
from xplain_cli.workflows.report.row_limits import RowLimits


@pytest.mark.parametrize("flags", [(), ("--reference", "cutoff")])
def test_contributions_use_the_reference_of_the_reasons(xplain, flags):
    training = make_numeric_frame(300)
    training = training.join(
        pd.get_dummies(np.digitize(training.pop("d"), [-1, 1]), "d", dtype=int)
    )
    is_good = training.a * training.b + training.c + training.d_2 > 0
    model = GradientBoostingClassifier(n_estimators=10, random_state=0).fit(training, is_good * 1)
    frame = training[training.a > -0.3]  # unlike the tree covers
    xplain("report", model, frame, "--refused", 0, *flags, *skip_all_except("shap", "reasons"))
    page = read_page_data(xplain)
    names = [feature["field"]["name"] for feature in page["features"]]
    values = dict(zip(names, page["contributions"]["layers"][0]["values"], strict=True))
    assert names == ["a", "b", "c", "d"] and page["reasons"]
    for row in read_result(xplain, "reasons")["rows"]:
        for reason in row["reasons"]:
            assert -values[reason["feature"]][row["id"]] == pytest.approx(
                reason["effect"], abs=1e-4
            )


def test_every_column_has_a_curve_and_its_interaction(xplain):
    frame = make_numeric_frame(400, "abcdefgh")
    model = GradientBoostingClassifier(n_estimators=30, random_state=0)
    model.fit(frame, (frame.a > 0) & (frame.h > 0))
    xplain("report", model, frame, *skip_all_except("shap", "effects"))
    page = read_page_data(xplain)
    assert len(read_result(xplain, "effects")["curves"]) == 6
    assert page["contributions"]["layers"][0]["partners"][0] == 7
    for name, feature in zip(frame, page["features"], strict=True):
        (curve,) = feature["curves"]
        expected = model.predict_proba(frame.assign(**{name: curve["grid"][-1]}))[:, 1].mean()
        assert curve["mean"][-1] == pytest.approx(expected, abs=1e-5)


def test_threshold_is_stated_and_distances_are_measured_from_it(xplain):
    model, frame = make_lending_model()
    xplain("report", model, frame, "--threshold", 0.7, *skip_all_except())
    assert "yes if the probability of class yes is at least 70%" in read_page_text(xplain)
    expected = np.abs(model.predict_proba(frame)[:, 1] - 0.7)
    assert read_field(xplain, "distance") == pytest.approx(expected, abs=1e-5)


def test_every_row_gets_an_anchor_that_applies_to_it(xplain, monkeypatch):
    monkeypatch.setattr(plan, "_MAX_ANCHOR_ROWS", 15)
    frame = make_numeric_frame()
    model = LinearRegression().fit(frame, 2 * frame.a - frame.b + 0.001)
    xplain("report", model, frame, "--refused", "0:", *skip_all_except("anchors"))
    anchors = read_page_data(xplain)["anchors"]
    rules = [anchors["rules"][index] for index in anchors["indices"]]
    texts = [" and ".join(rule["conditions"]) for rule in rules]
    confirmed_count = sum(rule["isFound"] for rule in rules)
    assert min(anchors["indices"]) == 0 and confirmed_count > 0.9 * len(frame)
    assert f"{confirmed_count} of the {len(frame)} rows on this page" in read_page_text(xplain)
    for row, (rule, text, score) in enumerate(zip(rules, texts, model.predict(frame), strict=True)):
        assert frame.eval(text.replace("≤", "<=").replace("≥", ">="))[row]
        assert rule["outcome"] == f"a prediction {'≥' if score >= 0 else '<'} 0"
    for entry in read_result(xplain, "anchors")["rows"]:
        assert entry["status"] != "found" or texts[entry["id"]] == entry["text"]


def test_slices_groups_and_baseline_select_their_rows_in_a_sampled_table(xplain, monkeypatch):
    monkeypatch.setattr(plan, "choose_row_limits", lambda _: RowLimits(100, 100, 100))
    model, baseline, frame = (
        make_lending_model()[0],
        make_lending_model()[0],
        make_numeric_frame(900),
    )
    baseline.intercept_ += 1
    is_yes = (model.predict(frame) == "yes") ^ (frame.c > 0.7)
    table = frame.assign(y=np.where(is_yes, "yes", "no"), sex=np.where(frame.a > 0, "f", "m"))
    flags = ["--target", "y", "--refused", "no", "--sensitive", "sex", "--baseline", baseline]
    report = xplain(
        "report", model, table, *flags, *skip_all_except("evaluate", "fairness", "diff")
    )
    page = read_page_data(xplain)
    sample = table.loc[list(map(int, page["ids"]))]
    slice_text = next(field["name"] for field in page["fields"] if field["key"] == "slice:1")
    assert slice_text.startswith("c > 0.")
    expected = np.where(sample.eval(slice_text.replace("≤", "<=")), "yes", "no")
    assert read_field(xplain, "slice:1") == list(expected)
    assert read_field(xplain, "group:sex") == list(sample.sex)
    assert read_field(xplain, "error") == list(np.where(sample.c > 0.7, "wrong", "correct"))
    assert read_field(xplain, "baseline") == list(baseline.predict(sample[list(frame)]))
    flip_rate = read_field(xplain, "changed").count("yes") / 100
    assert read_result(xplain, "diff")["flip_rate"] == pytest.approx(flip_rate)
    assert read_result(xplain, "evaluate")["differences"]
    assert {"evaluate", "fairness", "diff"} == {entry["method"] for entry in report["findings"]}
    assert f"decides {np.mean(frame.c <= 0.7):.0%} of the rows correctly" in read_page_text(xplain)


def test_overview_states_constraints_and_names_no_flag(xplain):
    model, frame = make_lending_model()
    flags = ["--immutable", "a,c", "--only-down", "b", "--refused", "no"]
    xplain(
        "report", model, frame.assign(d=1), *flags, *skip_all_except("importance", "counterfactual")
    )
    overview = re.search(r"<main>.*<section data-view=.columns", read_page(xplain), re.DOTALL)[0]
    text = ParsedPage(overview).text
    assert "Advice never changes a and c; only lowers b." in text and "--" not in text


@pytest.mark.parametrize("flags", [("--baseline-threshold", 0.5), ("--bins", "a=0")])
def test_a_dependent_option_alone_is_rejected(xplain, flags):
    assert flags[0] in xplain.get_error("report", *make_lending_model(), *flags)


def test_an_accepted_row_is_reversed_through_the_fewest_columns(xplain):
    frame = make_numeric_frame()
    model = DecisionTreeClassifier(random_state=0).fit(frame, 1 * ((frame.a > 0) | (frame.b > 0)))
    xplain("report", model, frame, "--refused", 0, *skip_all_except("counterfactual"))
    texts = [text for (text,) in read_page_data(xplain)["changes"]]
    needs_both = model.predict(frame.assign(a=-1)) & model.predict(frame.assign(b=-1))
    assert any(needs_both) and [text.count(" instead of ") for text in texts] == list(
        needs_both + 1
    )
    for text, decision in zip(texts, model.predict(frame), strict=True):
        assert text.endswith(f"would be {1 - decision} (probability 100%).")


def test_an_anchor_that_the_advice_satisfies_is_marked(xplain):
    model, frame = make_lending_model()
    xplain("report", model, frame, *skip_all_except("counterfactual", "anchors"))
    anchors, expected = read_page_data(xplain)["anchors"], []
    for row, entry in enumerate(read_result(xplain, "counterfactual")["rows"]):
        changes = entry["counterfactuals"][0]["changes"]
        changed = frame.assign(**{name: change["to"] for name, change in changes.items()})
        text = " and ".join(anchors["rules"][anchors["indices"][row]]["conditions"])
        expected += [row] * int(changed.eval(text.replace("≤", "<="))[row])
    assert anchors["exceptionRows"] == expected and 0 < len(expected) < len(frame) / 2
