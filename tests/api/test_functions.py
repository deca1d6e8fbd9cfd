"""The public functions: their signatures, their inputs and their documentation."""

import inspect
import re
import shutil
import sys

import numpy as np
import pytest

import xplain_cli
from tests.helpers.process import make_linear_case, run_process
from tests.helpers.workspace import ROOT
from tests.workflows.report.factories import make_lending_model
from xplain_cli.methods.method import Method


def test_importing_the_functions_loads_no_numerical_library():
    script = "import sys, xplain_cli\nxplain_cli.build_report, xplain_cli.InputError\n"
    script += "print(*{'numpy', 'pandas', 'joblib', 'typer'} & sys.modules.keys())"
    process = run_process(program=[sys.executable, "-c", script])
    assert (process.stdout, process.stderr) == ("\n", "")


def test_every_exported_name_exists():
    assert all(hasattr(xplain_cli, name) for name in xplain_cli.__all__)
    assert not hasattr(xplain_cli, "compute_nothing")


def test_help_lists_the_keywords_with_their_defaults():
    signature = inspect.signature(xplain_cli.find_counterfactuals)
    assert list(signature.parameters)[:3] == ["model", "data", "desired"]
    assert "count: int = 1" in str(signature)
    assert "out" not in signature.parameters
    assert "    immutable: " in xplain_cli.find_counterfactuals.__doc__


def test_paths_and_objects_give_the_same_values(xplain):
    model, frame = make_linear_case()
    expected = xplain_cli.compute_shap_values(model, frame[:3], background=frame)
    model_path, data_path, background_path = map(xplain.save_input, (model, frame[:3], frame))
    actual = xplain_cli.compute_shap_values(model_path, data_path, background=background_path)
    np.testing.assert_array_equal(actual.values, expected.values)
    np.testing.assert_allclose(actual.values, (frame[:3] - frame.mean()) * [1, 2])
    assert set(actual.run.sha256) == {"model", "data", "background"}
    assert expected.run.options["background"] == "<DataFrame>"


def test_baseline_is_a_model_or_a_result():
    old, frame = make_lending_model()
    new, _ = make_lending_model()
    new.coef_ = np.array([[-1.0, 0.0, 2.0, 0.0]])
    for baseline in (old, xplain_cli.compute_shap_values(old, frame)):
        rules = {"baseline": baseline, "max_flip_rate": 0.1, "max_share_shift": 0.1}
        assert xplain_cli.check_model(old, frame, **rules).passed
        assert not any(check.passed for check in xplain_cli.check_model(new, frame, **rules).checks)


def test_two_results_are_compared_without_data():
    model, frame = make_lending_model()
    result = xplain_cli.compute_shap_values(model, frame)
    assert xplain_cli.compare_models(result, result).command == "diff"
    with pytest.raises(xplain_cli.InputError, match=r"a SHAP result.*; got DescribeResult"):
        xplain_cli.compare_models(result, xplain_cli.describe_model(model))


def test_report_records_a_failed_method_and_keeps_the_others(monkeypatch):
    def run_or_raise(method, model, data, options):
        if type(options).__name__ != "ShapOptions":
            raise xplain_cli.InputError("Lower --repeats.")
        return run_method(method, model, data, options)

    run_method = Method.run
    monkeypatch.setattr(Method, "run", run_or_raise)
    report = xplain_cli.build_report(*make_lending_model(), no_plots=True)
    assert not report.complete
    assert list(report.method_results) == ["shap"]
    assert "Lower repeats=." in [method.message for method in report.methods]
    assert "<title>Model report: LogisticRegression</title>" in report.html


def test_examples_on_the_python_page_run(samples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "sample_data", "sample_data")
    shutil.copytree(samples["credit"][0].parent, "sample_models")
    page = (ROOT / "docs" / "python.md").read_text("utf-8")
    namespace = {}
    for block in re.findall(r"^```python\n(.*?)^```", page, re.M | re.S):
        exec(block, namespace)
    assert "result" in namespace
    assert all(name in page for name in xplain_cli.__all__ if name != "__version__")
