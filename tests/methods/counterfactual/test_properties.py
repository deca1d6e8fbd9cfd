"""For any model and constraints, counterfactuals are valid, minimal and within bounds."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from tests.helpers.frames import make_applicant_pipeline, make_mixed_applicants
from tests.methods.counterfactual.assertions import (
    apply_counterfactuals,
    list_counterfactuals,
    revert_each_change,
)

FRAME, SCORE = make_mixed_applicants()
ESTIMATORS = {
    "forest": RandomForestClassifier(4, max_depth=5, random_state=0),
    "booster": HistGradientBoostingClassifier(max_iter=6, learning_rate=0.4),
    "logistic": LogisticRegression(),
    "svm": LinearSVC(dual=False),
}
NUMBERS = st.sets(st.sampled_from(["a", "b", "age", "flag"]), max_size=2)
RANGES = [("age", 30, 35), ("age", 20, 60), ("a", -0.55, 1.2345), ("b", -9, 0.5), ("flag", 0, 0)]


@cache
def fit_model(name, classes):
    labels = pd.qcut(SCORE, classes, labels=["low", "high", "top"][:classes]).astype(str)
    return make_applicant_pipeline(clone(ESTIMATORS[name])).fit(FRAME, labels)


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    name=st.sampled_from(list(ESTIMATORS)),
    classes=st.sampled_from([2, 3]),
    immutable=st.sets(st.sampled_from(list(FRAME)), max_size=2),
    up=NUMBERS,
    down=NUMBERS,
    ranges=st.lists(st.sampled_from(RANGES), max_size=2, unique_by=lambda entry: entry[0]),
    steps=st.sampled_from([{}, {}, {"age": 5}, {"a": 0.1, "b": 0.25}]),
    max_changes=st.sampled_from([1, 2, 5]),
    count=st.sampled_from([1, 3]),
    seed=st.integers(0, 99),
)
def test_counterfactuals_are_valid_minimal_and_satisfy_constraints(
    xplain, name, classes, immutable, up, down, ranges, steps, max_changes, count, seed
):
    model = fit_model(name, classes)
    flags = [f"--immutable={column}" for column in sorted(immutable)]
    flags += [f"--only-up={column}" for column in sorted(up)]
    flags += [f"--only-down={column}" for column in sorted(down)]
    flags += [f"--range={column}={low}:{high}" for column, low, high in ranges]
    flags += [f"--step={column}={step}" for column, step in steps.items()]
    flags += ["--max-changes", max_changes, "--count", count, "--sample", 25, "--seed", seed]
    result = xplain("counterfactual", model, FRAME, "--desired", "high", *flags)

    for row, decision in zip(
        result["rows"], model.predict(FRAME.loc[get_row_ids(result)]), strict=True
    ):
        assert (row["status"] == "already") == (decision == "high")
        assert (row["status"] == "found") == bool(row["counterfactuals"])
        changed_sets = {
            frozenset(counterfactual["changes"]) for counterfactual in row["counterfactuals"]
        }
        assert len(changed_sets) == len(row["counterfactuals"]) <= count
    if not list_counterfactuals(result):
        return
    new, reverted = apply_counterfactuals(FRAME, result), revert_each_change(FRAME, result)
    assert (model.predict(new) == "high").all()
    assert reverted.empty or (model.predict(reverted) != "high").all()
    for column, low, high in ranges:
        assert new[column].dropna().between(low, high).all()
    for row, counterfactual in list_counterfactuals(result):
        assert 1 <= len(counterfactual["changes"]) <= max_changes
        assert not immutable & set(counterfactual["changes"])
        for column, change in counterfactual["changes"].items():
            old, to, observed = change["from"], change["to"], FRAME[column].dropna()
            original = FRAME.loc[row["id"], column]
            assert old == (None if pd.isna(original) else original) != to
            assert (
                to in set(observed) if column == "city" else observed.min() <= to <= observed.max()
            )
            assert isinstance(to, int) or column not in ("age", "flag")
            assert column not in ("a", "b") or to == round(to, 3)
            assert column not in up or to > old
            assert column not in down or to < old
            if column in steps:
                step_count = (to - (old or 0)) / steps[column]
                assert step_count == pytest.approx(np.round(step_count))


def get_row_ids(result):
    return [row["id"] for row in result["rows"]]


def test_counterfactuals_do_not_depend_on_batch_or_jobs(xplain):
    frame = FRAME.assign(key=[f"k{n}" for n in FRAME.index])
    model = fit_model("forest", 3)

    def compute_rows(data, *flags):
        common_flags = ["--background", frame, "--id", "key", "--count", 2, *flags]
        return {
            row["id"]: row for row in xplain("counterfactual", model, data, *common_flags)["rows"]
        }

    expected = compute_rows(frame, "--jobs", 1)
    assert all(row["status"] == "found" for row in expected.values())
    assert compute_rows(pd.concat([frame.iloc[::-1]] * 6), "--jobs", 2) == expected
    assert compute_rows(frame.iloc[[9]]) == {"k9": expected["k9"]}
