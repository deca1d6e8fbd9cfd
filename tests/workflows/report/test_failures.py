"""A method that fails, or is not run, leaves the others and no misleading files."""

import json

import pytest

from tests.workflows.report.factories import (
    METHODS,
    find_methods_with_status,
    index_runs,
    make_lending_model,
    read_field,
    read_page,
    read_page_data,
    read_result,
    skip_all_except,
)


def inject_error(monkeypatch, name):
    def raise_error(*arguments):
        raise ZeroDivisionError("<planted>")

    monkeypatch.setattr(f"xplain_cli.methods.{name}", raise_error)


def test_internal_error_exits_3_and_other_methods_finish(xplain, monkeypatch):
    inject_error(monkeypatch, "shap.compute.compute")
    outcome = xplain.run_command(
        "report", *make_lending_model(), "--refused", "no", "--no-plots", "--json"
    )
    report = json.loads(outcome.stdout)
    assert outcome.exit_code == 3 and not report["complete"]
    assert find_methods_with_status(report, "failed") == {"shap"}
    assert find_methods_with_status(report, "done") == set(METHODS) - {"shap"}
    assert "shap failed" in outcome.stderr and "ZeroDivisionError" in outcome.stderr
    assert "This report is incomplete" in read_page(xplain) and "&lt;planted&gt;" in read_page(
        xplain
    )
    assert report["drivers"]["shares"][0]["feature"] == "a"
    assert read_page_data(xplain)["reasons"]


def test_bad_input_to_one_method_exits_2_even_when_quiet(xplain):
    flags = [
        "--immutable",
        "e",
        "--no-plots",
        "--quiet",
        *skip_all_except("counterfactual", "lime"),
    ]
    assert "--immutable" in xplain.get_error("report", *make_lending_model(), *flags)
    assert find_methods_with_status(read_result(xplain, "report"), "done") == {"lime"}


def test_internal_error_takes_precedence_over_input_error(xplain, monkeypatch):
    inject_error(monkeypatch, "shap.compute.compute")
    flags = ["--immutable", "e", *skip_all_except("shap", "counterfactual")]
    outcome = xplain.run_command("report", *make_lending_model(), *flags)
    assert outcome.exit_code == 3 and "--immutable" in outcome.stderr


def test_unknown_refused_class_fails_before_any_method_runs(xplain, monkeypatch):
    inject_error(monkeypatch, "shap.compute.compute")
    assert "--refused" in xplain.get_error("report", *make_lending_model(), "--refused", "maybe")
    assert not list(xplain.out.glob("*"))


def test_methods_that_fail_for_one_cause_share_a_message(xplain):
    model, frame = make_lending_model()
    message = xplain.get_error("report", model, frame[:1], "--refused", "no", "--no-plots")
    assert "shap, reasons failed" in message and "--background" in message
    assert read_field(xplain, "decision") == list(model.predict(frame[:1]))


@pytest.mark.parametrize("part", ["compute.compute", "plot.plot_figures"])
def test_a_failed_method_leaves_no_earlier_files(xplain, monkeypatch, part):
    xplain("importance", *make_lending_model(), plots=True)
    assert len(list(xplain.out.glob("importance*"))) == 2
    (xplain.out / "importance-notes.txt").write_text("mine")
    inject_error(monkeypatch, f"importance.{part}")
    assert (
        xplain.run_command(
            "report", *make_lending_model(), *skip_all_except("importance")
        ).exit_code
        == 3
    )
    assert [path.name for path in xplain.out.glob("importance*")] == ["importance-notes.txt"]
    assert index_runs(read_result(xplain, "report"))["importance"]["files"] == []


def test_skipped_method_removes_files_of_earlier_report(xplain):
    xplain("report", *make_lending_model(), "--refused", "no", *skip_all_except("reasons"))
    assert {path.name for path in xplain.out.glob("reasons*")} == {"reasons.json", "reasons.csv"}
    xplain("report", *make_lending_model(), *skip_all_except("reasons"))
    assert not list(xplain.out.glob("reasons*"))


def test_skipped_method_keeps_files_of_standalone_command(xplain):
    standalone_result = xplain("reasons", *make_lending_model(), "--refused", "no")
    xplain("report", *make_lending_model(), *skip_all_except("reasons"))
    assert read_result(xplain, "reasons") == standalone_result
    assert not read_page_data(xplain)["reasons"]
