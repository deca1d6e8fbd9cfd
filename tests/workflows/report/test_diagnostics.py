"""Weights, notes, resolutions and unmeasured features in a report."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multioutput import MultiOutputClassifier
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

from tests.workflows.report.factories import (
    find_methods_with_status,
    index_runs,
    make_lending_model,
    make_numeric_frame,
    read_field,
    read_page_data,
    read_page_text,
    read_result,
    skip_all_except,
)
from xplain_cli.api import context
from xplain_cli.diagnostics import Resolution
from xplain_cli.workflows.report import plan
from xplain_cli.workflows.report.row_limits import RowLimits


def test_integer_weights_give_the_findings_of_repeated_rows(xplain):
    model, frame = make_lending_model()
    frame["w"] = np.where(frame.a > 0, 3, np.arange(len(frame)) % 2)
    repeated = frame.loc[frame.index.repeat(frame.w)]
    expected = xplain("report", model, repeated, *skip_all_except("shap"))["drivers"]["shares"]
    actual = xplain("report", model, frame, "--weight", "w", *skip_all_except("shap"))["drivers"][
        "shares"
    ]
    assert actual == [entry | {"share": pytest.approx(entry["share"])} for entry in expected]
    fraction = np.mean(model.predict(repeated.drop(columns="w")) == "yes")
    assert f"yes {fraction:.0%}" in read_page_text(xplain)


def test_samples_omit_rows_of_weight_zero(xplain, monkeypatch):
    monkeypatch.setattr(plan, "choose_row_limits", lambda _: RowLimits(10, 10, 30))
    model, frame = make_lending_model()
    frame["w"] = (frame.index % 5 == 0).astype(int)
    xplain("report", model, frame, "--weight", "w", *skip_all_except("shap", "importance"))
    assert [int(row_id) % 5 for row_id in read_page_data(xplain)["ids"]] == [0] * 10
    assert read_result(xplain, "importance")["row_count"] == 30


def test_a_constant_column_is_not_measured_rather_than_unimportant(xplain):
    model, frame = make_lending_model()
    report = xplain("report", model, frame.assign(b=1), *skip_all_except("shap", "importance"))
    assert report["unmeasured_features"] == ["b"]
    assert [entry["feature"] for entry in report["drivers"]["shares"]] == ["a", "c", "d"]
    text = read_page_text(xplain)
    assert "c and d made no difference" in text and "Not measured: 'b'" in text
    assert {entry["verdict"] for entry in report["trust"]} == {"caution"}


def test_a_constant_column_keeps_its_share_where_tree_covers_measure_it(xplain):
    frame = make_numeric_frame()
    model = DecisionTreeRegressor(max_depth=3).fit(frame, 5 * frame.b + frame.a)
    report = xplain("report", model, frame.assign(b=2), *skip_all_except("shap", "importance"))
    assert report["drivers"]["shares"][0]["feature"] == "b"
    assert "This applies to Importance." in read_page_text(xplain)


def test_a_poor_surrogate_prints_nothing_under_quiet(xplain):
    frame = make_numeric_frame()
    model = DecisionTreeRegressor().fit(frame, np.sin(50 * frame.a * frame.b))
    outcome = xplain.run_command(
        "report", model, frame, "--quiet", "--no-plots", *skip_all_except("surrogate")
    )
    assert outcome.output == "" and read_result(xplain, "report")["trust"][0]["verdict"] == "poor"


def test_notes_and_resolutions_are_on_the_page_and_quiet_prints_neither(xplain, monkeypatch):
    def bind_with_resolution(*arguments):
        model, data = bind(*arguments)
        model.diagnostics.resolutions.append(Resolution("column_order", "<b>by name", "the header"))
        return model, data

    bind = context.prepare_inputs
    monkeypatch.setattr(context, "prepare_inputs", bind_with_resolution)
    flags = ["--rows", 0, "--quiet", "--no-plots", *skip_all_except("importance", "effects")]
    assert xplain.run_command("report", *make_lending_model(), *flags).output == ""
    report, text = read_result(xplain, "report"), read_page_text(xplain)
    (note,) = report["notes"]
    assert text.count(note) == 1 and "<b>by name" in text
    assert [entry["subject"] for entry in report["resolutions"]] == ["column_order"]


def test_every_method_gets_the_exposure(xplain):
    frame = make_numeric_frame()
    exposure = np.exp(frame.pop("d") / 2)
    counts = np.random.default_rng(0).poisson(exposure * np.exp(frame.a))
    model = XGBRegressor(objective="count:poisson", n_estimators=10, max_depth=2)
    model.fit(frame, counts, base_margin=np.log(exposure))
    flags = ["--exposure", "e", "--target", "y", "--refused", "2:", "--desired", ":2"]
    report = xplain("report", model, frame.assign(e=exposure, y=counts), *flags)
    assert find_methods_with_status(report, "not_run") == {"fairness", "diff"}
    expected = model.predict(frame, base_margin=np.log(exposure))
    assert read_field(xplain, "prediction") == pytest.approx(expected, rel=0.01)
    similar_rows = read_result(xplain, "similar")["rows"]
    assert [row["prediction"] for row in similar_rows] == pytest.approx(expected, rel=1e-4)


def test_a_target_on_another_scale_needs_its_transform(xplain):
    frame = make_numeric_frame()
    model = LinearRegression().fit(frame, 6 + frame.a)
    arguments = [model, frame.assign(y=np.exp(6 + frame.a)), "--target", "y"]
    arguments += skip_all_except("importance", "similar")
    assert "--target-transform" in xplain.get_error("report", *arguments)
    assert not xplain.out.exists()
    xplain("report", *arguments, "--target-transform", "log")
    neighbor = read_result(xplain, "similar")["rows"][0]["same"][0]
    assert neighbor["target"] == pytest.approx(neighbor["prediction"])
    assert read_result(xplain, "importance")["importances"][0]["feature"] == "a"


def test_a_multi_quantile_model_is_scored_against_one_target(xplain):
    frame = make_numeric_frame()
    quantiles = {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.5, 0.9]}
    model = XGBRegressor(n_estimators=10, max_depth=2, **quantiles).fit(frame, 3 * frame.b)
    report = xplain("report", model, frame.assign(y=3 * frame.b), "--target", "y")
    assert report["complete"] and index_runs(report)["importance"]["status"] == "done"
    assert read_result(xplain, "importance")["importances"][0]["feature"] == "b"


def test_a_multi_label_decision_lists_the_labels(xplain):
    frame = make_numeric_frame()
    model = MultiOutputClassifier(LogisticRegression()).fit(frame, frame[["a", "b"]] > 0)
    assert xplain("report", model, frame)["complete"]
    texts = {(0, 0): "no label", (1, 0): "label 0", (0, 1): "label 1", (1, 1): "labels 0 + 1"}
    expected = [texts[tuple(labels)] for labels in model.predict(frame)]
    assert read_field(xplain, "decision") == expected
