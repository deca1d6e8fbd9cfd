"""Which methods a report runs, on which rows, and what it writes."""

import numpy as np
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from tests.helpers.workspace import Workspace
from tests.workflows.report.factories import (
    METHODS,
    OPTIONAL_METHODS,
    find_methods_with_status,
    index_runs,
    make_lending_model,
    make_numeric_frame,
    read_field,
    read_page_data,
    read_result,
    skip_all_except,
)
from xplain_cli.api import context
from xplain_cli.workflows.report import plan
from xplain_cli.workflows.report.row_limits import RowLimits, choose_row_limits

FRAME = make_numeric_frame()
MODEL_CASES = {
    "regressor": (LinearRegression(), FRAME.a, {"reasons", "counterfactual"}),
    "two outputs": (
        LinearRegression(),
        FRAME[["a", "b"]],
        {"reasons", "counterfactual", "anchors"},
    ),
    "black box": (KNeighborsRegressor(), FRAME.a, {"reasons", "counterfactual"}),
    "three classes": (DecisionTreeClassifier(), np.digitize(FRAME.a, [-0.5, 0.5]), {"reasons"}),
    "no probabilities": (LinearSVC(), FRAME.a > 0, {"reasons"}),
    "anomaly detector": (IsolationForest(n_estimators=10, random_state=0), None, set()),
}


@pytest.mark.parametrize("kind", MODEL_CASES)
def test_default_report_runs_methods_without_required_options(xplain, kind):
    estimator, target, skipped_methods = MODEL_CASES[kind]
    report = xplain("report", estimator.fit(FRAME, target), FRAME)
    assert find_methods_with_status(report, "done") == set(METHODS) - skipped_methods
    assert (
        report["complete"]
        and report["findings"]
        and len(read_page_data(xplain)["ids"]) == len(FRAME)
    )
    for method in skipped_methods:
        flag = {"reasons": "--refused", "counterfactual": "--desired", "anchors": "--class"}[method]
        assert flag in index_runs(report)[method]["message"]
    assert {path.stem for path in xplain.out.glob("*.json")} == {
        *METHODS,
        "report",
    } - skipped_methods
    assert not list(xplain.out.glob("*.png"))


def test_each_result_equals_standalone_command_with_recorded_options(xplain, tmp_path):
    model, frame = make_lending_model()[0], make_numeric_frame(600)
    xplain("report", model, frame, "--refused", "no", "--immutable", "b", "--seed", 3)
    alone = Workspace(tmp_path / "alone")
    alone.directory.mkdir()
    flags = {
        "lime": ["--sample", 500],
        "similar": ["--sample", 500],
        "describe": ["--sample", 500],
        "anchors": ["--sample", 100],
        "reasons": ["--refused", "no"],
        "counterfactual": ["--desired", "yes", "--immutable", "b"],
    }
    for method in METHODS:
        actual = read_result(xplain, method)
        standalone = alone(
            method, model, frame, "--seed", 3, "--plot-rows", 1, *flags.get(method, [])
        )
        recorded, expected = (result.pop("run")["options"] for result in (actual, standalone))
        assert actual == standalone | ({"column_profiles": []} if method == "shap" else {})
        assert recorded | {"out": ""} == expected | {"out": "", "part-of": "report"}


def test_the_model_and_the_data_are_opened_once(xplain, monkeypatch):
    opened = []
    for name in ("load_model", "read_tables"):
        real = getattr(context, name)
        monkeypatch.setattr(context, name, lambda *a, real=real: opened.append(a[0]) or real(*a))
    xplain("report", *make_lending_model(), *skip_all_except("shap", "importance"))
    assert len(opened) == 2


def test_binary_desired_class_implies_refused_class(xplain):
    xplain(
        "report",
        *make_lending_model(),
        "--desired",
        "yes",
        "--class",
        "yes",
        *skip_all_except("reasons"),
    )
    assert read_result(xplain, "reasons")["refused"] == "no"


def test_a_regressor_given_directions_gets_reasons_and_counterfactuals(xplain):
    flags = ["--refused", "1:", "--desired", ":0", *skip_all_except("reasons", "counterfactual")]
    xplain("report", LinearRegression().fit(FRAME, FRAME.a + 0.001), FRAME, *flags)
    page = read_page_data(xplain)
    assert list(map(int, page["reasons"])) == list(np.flatnonzero(FRAME.a >= 1))
    assert read_field(xplain, "decision") == list(np.where(FRAME.a >= 1, "1 or more", "under 1"))
    outcomes = [float(text.split()[-1].rstrip(".")) for (text,) in page["changes"]]
    assert np.where(FRAME.a >= 0, np.less_equal(outcomes, 0), np.greater_equal(outcomes, 1)).all()


def test_large_file_is_sampled_with_notice(xplain):
    model, frame = make_lending_model()[0], make_numeric_frame(6000)
    report = xplain("report", model, frame, *skip_all_except("shap", "similar"))
    assert (report["row_count"], report["table_rows"]) == (6000, 5000)
    assert (
        index_runs(report)["similar"]["rows"] == len(read_result(xplain, "similar")["rows"]) == 500
    )
    assert max(map(int, read_page_data(xplain)["ids"])) > 5900
    assert "a random 5,000 of the 6,000 rows" in (xplain.out / "report.html").read_text("utf-8")


@pytest.mark.parametrize("flags", [("--sample", 5500), ("--rows", "0-5499")])
def test_rows_that_the_user_chose_are_all_in_the_table(xplain, flags):
    xplain(
        "report",
        make_lending_model()[0],
        make_numeric_frame(6000),
        *flags,
        *skip_all_except("shap"),
    )
    assert len(read_page_data(xplain)["ids"]) == 5500


def test_wide_models_and_black_boxes_get_fewer_rows(xplain):
    def get_table_limit(estimator, width):
        frame = make_numeric_frame(20, [f"x{j}" for j in range(width)])
        return choose_row_limits(
            xplain.prepare_inputs(estimator.fit(frame, frame.x0), frame)[0]
        ).table

    assert get_table_limit(LinearRegression(), 4) > get_table_limit(LinearRegression(), 500) >= 100
    log_target = TransformedTargetRegressor(
        LinearRegression(), func=np.arcsinh, inverse_func=np.sinh
    )
    assert get_table_limit(log_target, 4) == 1000
    assert (
        200
        >= get_table_limit(KNeighborsRegressor(), 4)
        > get_table_limit(KNeighborsRegressor(), 500)
        >= 10
    )


def test_small_table_takes_drivers_from_importance(xplain, monkeypatch):
    monkeypatch.setattr(plan, "choose_row_limits", lambda _: RowLimits(10, 10, 500))
    report = xplain("report", *make_lending_model(), *skip_all_except("shap", "importance"))
    assert (report["table_rows"], report["drivers"]["method"]) == (10, "importance")


@pytest.mark.parametrize("with_background", [False, True])
def test_global_methods_use_background_for_single_row(xplain, with_background):
    model, frame = make_lending_model()
    frame.loc[0, ["a", "b"]] = 0, 3
    arguments = [frame[:1], "--background", frame] if with_background else [frame, "--rows", 0]
    report = xplain("report", model, *arguments)
    assert next(iter(read_result(xplain, "shap")["summary"]["mean_abs"])) == "b"
    assert report["drivers"]["shares"][0]["feature"] == "a"
    effects = index_runs(report)["effects"]
    assert (effects["rows"], effects["source"], len(read_page_data(xplain)["ids"])) == (
        150,
        "background",
        1,
    )


def test_surrogate_is_skipped_with_too_few_rows(xplain):
    model, frame = make_lending_model()
    report = xplain("report", model, frame[:12], "--background", frame[:12], "--refused", "no")
    assert find_methods_with_status(report, "not_run") == {"surrogate", *OPTIONAL_METHODS}


def test_every_class_can_be_explained_at_once(xplain):
    model = LogisticRegression().fit(FRAME, np.digitize(FRAME.a, [-0.5, 0.5]))
    xplain("report", model, FRAME, "--class", "all", "--refused", 0, "--format", "csv")
    page = read_page_data(xplain)
    assert [layer["output"] for layer in page["contributions"]["layers"]] == [0, 1, 2]
    scores = np.transpose([output["scores"] for output in page["outputs"]])
    assert scores == pytest.approx(model.predict_proba(FRAME), abs=1e-5)


def test_invalid_names_fail_before_any_output(xplain):
    assert "Did you mean 'lime'" in xplain.get_error(
        "report", *make_lending_model(), "--skip", "lim"
    )
    assert "no class 'maybe'" in xplain.get_error(
        "report", *make_lending_model(), "--class", "maybe"
    )
    assert not list(xplain.out.glob("*.json"))
