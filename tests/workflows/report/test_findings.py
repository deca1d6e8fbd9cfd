"""The report's findings, for models with known behavior."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

from tests.workflows.report.factories import (
    make_lending_model,
    make_numeric_frame,
    read_field,
    read_page_data,
    skip_all_except,
)
from xplain_cli.workflows.report.findings import format_percent


def join_findings(report):
    return " ".join(finding["text"] for finding in report["findings"])


def get_verdicts(report):
    return {entry["method"]: entry["verdict"] for entry in report["trust"]}


def test_drivers_and_their_directions_are_those_of_the_weights(xplain):
    model, frame = make_lending_model()
    report = xplain("report", model, frame, *skip_all_except("shap", "effects"))
    magnitudes = ((frame - frame.mean()) * model.coef_).abs().mean()
    shares = {entry["feature"]: entry["share"] for entry in report["drivers"]["shares"]}
    assert shares == pytest.approx(dict(magnitudes / magnitudes.sum()), abs=1e-6)
    text = join_findings(report)
    assert f"by a ({shares['a']:.0%}) and b ({shares['b']:.0%})," in text
    assert re.search(r"As a goes [^%]* class yes rises", text)
    assert re.search(r"As b goes [^%]* class yes falls", text)
    assert "c and d made no difference" in text and "As c" not in text
    assert "give the answer away" not in text


def test_dominant_feature_is_reported_as_possible_leakage(xplain):
    frame = make_numeric_frame()
    model = LinearRegression().fit(frame, 20 * frame.c + frame.a)
    assert "c outweighs all other columns" in join_findings(
        xplain("report", model, frame, *skip_all_except("shap"))
    )


def test_non_monotonic_curve_has_no_direction(xplain):
    frame = make_numeric_frame(400)
    model = DecisionTreeRegressor().fit(frame, (frame.a.abs() < 0.5) * 10 + (frame.a > 0))
    text = join_findings(xplain("report", model, frame, *skip_all_except("effects")))
    assert 0 < float(re.search(r"highest when a is (\S+) \(11\)", text)[1]) < 0.5
    assert "rises" not in text


def test_a_constant_model_has_no_drivers(xplain):
    frame = make_numeric_frame()
    report = xplain(
        "report", DummyRegressor().fit(frame, frame.a), frame, *skip_all_except("shap", "effects")
    )
    assert join_findings(report) == "No column has a measurable influence on these rows."


def test_surrogate_and_lime_verdicts_follow_fidelity(xplain):
    frame = make_numeric_frame(600)

    def compute_verdicts(target):
        model = DecisionTreeRegressor(random_state=0).fit(frame, target)
        return get_verdicts(xplain("report", model, frame, *skip_all_except("surrogate", "lime")))

    assert compute_verdicts(frame.a > frame.a.quantile(0.75))["surrogate"] == "sound"
    assert compute_verdicts(np.sin(50 * frame.a * frame.b)) == {"surrogate": "poor", "lime": "poor"}


def test_correlation_and_unconstrained_changes_give_caution_verdict(xplain):
    model, frame = make_lending_model()
    methods = skip_all_except("importance", "effects", "counterfactual")
    independent = xplain("report", model, frame, "--immutable", "b", *methods)
    correlated = xplain("report", model, frame.assign(c=frame.a), *methods)
    assert list(get_verdicts(independent).values()) == ["sound"] * 3
    assert list(get_verdicts(correlated).values()) == ["caution"] * 3


def test_table_rows_stay_aligned_with_duplicate_ids(xplain):
    model, frame = make_lending_model()
    flags = ["--id", "id", "--refused", "no", *skip_all_except("shap", "reasons", "counterfactual")]
    report = xplain("report", model, frame.assign(id=["x", "y", "z"] * 50), *flags)
    decisions, effects = model.predict(frame), (frame - frame.mean()) * model.coef_
    assert f"{(decisions == 'no').sum()} of 150 rows are refused" in join_findings(report)
    page = read_page_data(xplain)
    assert read_field(xplain, "decision") == list(decisions)
    assert list(map(int, page["reasons"])) == list(np.flatnonzero(decisions == "no"))
    values = np.transpose(page["contributions"]["layers"][0]["values"])
    assert values == pytest.approx(effects.to_numpy(), abs=1e-4)
    for decision, (text,) in zip(decisions, page["changes"], strict=True):
        assert f"would be {'yes' if decision == 'no' else 'no'}" in text


@given(st.integers(1, 10**6), st.integers(1, 10**6))
def test_proper_fraction_is_not_rounded_to_0_or_100_percent(some, others):
    assert format_percent(some / (some + others)) not in ("0%", "100%")
