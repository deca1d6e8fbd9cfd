"""The rules of `check` on sensitive groups."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics
from sklearn.tree import DecisionTreeClassifier

from tests.helpers.applicants import FEATURES, fit_classifier, make_applicants
from xplain_cli import check_model

FRAME = make_applicants()
MODEL = fit_classifier(FRAME)
LABELS = ("--refused", "bad", "--target", "label")
LIMITS = ("--min-selection-ratio", 0.8, "--max-odds-difference", 0.2)


def test_proxy_fails_both_rules_and_is_named_in_every_report(xplain):
    flags = ("--sensitive", "sex,region", *LABELS, *LIMITS, "--no-cross", "--no-plots")
    assert xplain.run_command("check", MODEL, FRAME, *flags).exit_code == 1
    failures = {
        case.get("name"): case.find("failure").text
        for case in ElementTree.parse(xplain.out / "check.xml").iterfind(".//testcase[failure]")
    }
    assert list(failures) == ["selection-ratio:sex", "odds-difference:sex"]
    for text in (*failures.values(), (xplain.out / "check.md").read_text()):
        assert "95% interval" in text
        assert "the largest parts are hours +" in text


def test_values_equal_fairlearn_for_columns_and_their_cross():
    limits = {"min_selection_ratio": 0.1, "max_odds_difference": 0.9}
    result = check_model(
        MODEL,
        FRAME,
        sensitive="sex,region",
        refused="bad",
        target="label",
        weight="count",
        **limits,
    )
    arrays = FRAME.label == "good", MODEL.predict(FRAME[FEATURES]) == "good"
    ratio, difference = result.checks[:2]
    options = {"sensitive_features": FRAME.sex, "sample_weight": FRAME["count"]}
    assert ratio.value == pytest.approx(metrics.demographic_parity_ratio(*arrays, **options))
    assert difference.value == pytest.approx(metrics.equalized_odds_difference(*arrays, **options))
    options["sensitive_features"] = FRAME[["sex", "region"]]
    crossed = result.checks[-2]
    assert (crossed.name, crossed.features[0]) == ("selection-ratio:sex × region", "hours")
    assert crossed.value == pytest.approx(metrics.demographic_parity_ratio(*arrays, **options))


def test_limit_applies_to_the_estimate_and_a_group_of_29_rows_is_left_out():
    is_selected = np.r_[np.arange(100) < 24, np.arange(100) < 30, np.zeros(29)]
    frame = pd.DataFrame({"score": is_selected, "group": np.repeat([*"abc"], [100, 100, 29])})
    model = DecisionTreeClassifier().fit(frame[["score"]], is_selected.astype(int))
    options = {"sensitive": "group", "refused": 0}
    (outcome,) = check_model(model, frame, min_selection_ratio=0.8, **options).checks
    assert outcome.passed and outcome.interval.low < 0.8
    assert outcome.excluded_groups == ["c"] and "under 30 rows: 'c'" in outcome.text
    assert not check_model(model, frame, min_selection_ratio=0.801, **options).passed


def test_rule_on_fewer_than_30_rows_exits_2_with_the_count(xplain):
    def get_error(frame, *limit):
        return xplain.get_error("check", MODEL, frame, "--sensitive", "sex", *LABELS, *limit)

    is_female = FRAME.sex == "f"
    few_rows = pd.concat([FRAME[is_female][:29], FRAME[~is_female]])
    assert "29 in 'f'" in get_error(few_rows, *LIMITS[:2])
    few_negatives = FRAME.drop(FRAME.index[is_female & (FRAME.label == "bad")][12:])
    assert "12 in 'f'" in get_error(few_negatives, *LIMITS[2:])


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (("--sensitive", "sex", "--refused", "bad"), "--min-selection-ratio"),
        (LIMITS[:2], "--sensitive"),
        (("--sensitive", "sex", *LIMITS[:2]), "--refused"),
        (("--sensitive", "sex", "--refused", "bad", *LIMITS[2:]), "--target"),
        (("--sensitive", "sex", *LABELS, *LIMITS, "--threshold", 1e-9), "the same decision"),
        (("--sensitive", "sex", *LABELS, *LIMITS, "--threshold", 1 - 1e-9), "selects 0 rows"),
    ],
)
def test_rule_that_cannot_be_evaluated_exits_2(xplain, flags, expected):
    assert expected in xplain.get_error("check", MODEL, FRAME, *flags)
