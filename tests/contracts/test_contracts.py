"""The guarantees that hold for every method, on the cases of `cases.py`."""

import json
import pickle
import tempfile
from functools import cached_property
from pathlib import Path

import joblib
import pytest
import torch

import xplain_cli
from tests.contracts.cases import CASES
from tests.helpers.workspace import get_validator
from xplain_cli.api.messages import translate_flags
from xplain_cli.options import to_option_key
from xplain_cli.plotting.figures import render_png
from xplain_cli.workflows.registry import PRESENTERS

ROW_WISE_NAMES = [name for name, case in CASES.items() if case.is_row_wise]


class Baseline:
    """A case's inputs and its result with one job, which all the tests of that case share."""

    def __init__(self, name, directory):
        self.name, self.case, self.directory = name, CASES[name], directory
        self.options = self.case.options | {"plot_rows": 1}
        self.inputs = self.case.make_inputs(directory)
        if self.case.has_background:
            self.options["background"] = directory / "background.csv"
            self.inputs[-1].to_csv(self.options["background"], index=False)
        self.initial_digests = list(map(hash_input, self.inputs))
        self.result = self.call_function(jobs=1)

    def call_function(self, **options):
        return self.case.function(*self.inputs, **self.options, **options)

    def save_result(self, result):
        """Return the path of the JSON file, in a new directory."""
        return xplain_cli.save_result(result, tempfile.mkdtemp(dir=self.directory), plots=False)[-1]

    def to_document(self, result):
        return json.loads(self.save_result(result).read_bytes())

    @cached_property
    def document(self):
        return self.to_document(self.result)


def hash_input(value):
    if isinstance(value, torch.nn.Module):
        state = {name: tensor.numpy() for name, tensor in value.state_dict().items()}
        gradients = [(tensor.requires_grad, tensor.grad) for tensor in value.parameters()]
        modules = [(module.training, len(module._forward_hooks)) for module in value.modules()]
        value = state, gradients, modules, repr(value)
    return joblib.hash(value)


def normalize_document(document):
    """Drop the record of the run and the names of files, and spell flags as keywords."""
    if isinstance(document, dict):
        return {k: normalize_document(v) for k, v in document.items() if k not in ("run", "files")}
    if isinstance(document, list):
        return list(map(normalize_document, document))
    return translate_flags(document) if isinstance(document, str) else document


def flatten_values(value, path=""):
    """Map the path of each scalar in a JSON value to that scalar, for `pytest.approx`."""
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, item in items for k, v in flatten_values(item, f"{path}/{key}").items()}


@pytest.fixture(scope="module")
def get_baseline(tmp_path_factory):
    baselines = {}

    def get_baseline(name):
        if name not in baselines:
            baselines[name] = Baseline(name, tmp_path_factory.mktemp(name))
        return baselines[name]

    return get_baseline


@pytest.fixture(params=CASES)
def baseline(request, get_baseline):
    return get_baseline(request.param)


def test_every_method_has_a_case():
    assert {name.partition("-")[0] for name in CASES} == set(PRESENTERS)


def test_result_matches_its_schema(baseline):
    assert baseline.result.method_name == baseline.name.partition("-")[0]
    get_validator(baseline.result.command).validate(baseline.document)


def test_inputs_are_not_modified(baseline):
    assert list(map(hash_input, baseline.inputs)) == baseline.initial_digests


def test_result_is_independent_of_jobs(baseline):
    actual = baseline.to_document(baseline.call_function(jobs=3))
    assert normalize_document(actual) == normalize_document(baseline.document)


@pytest.mark.parametrize("name", ROW_WISE_NAMES)
def test_row_is_the_same_alone_and_in_a_batch(get_baseline, name):
    baseline = get_baseline(name)
    (actual,) = baseline.to_document(baseline.call_function(rows=[7]))["rows"]
    (expected,) = (row for row in baseline.document["rows"] if row["id"] == actual["id"])
    # PyTorch's float32 kernels depend on the batch size.
    tolerance = 1e-5 if isinstance(baseline.inputs[0], torch.nn.Module | Path) else 1e-12
    assert flatten_values(actual) == pytest.approx(flatten_values(expected), abs=tolerance)


def test_command_line_gives_the_same_result(baseline, xplain):
    arguments = list(baseline.inputs)
    for index, argument in enumerate(arguments):
        if isinstance(argument, torch.nn.Module):
            torch.save(argument, path := xplain.directory / f"network{index}.pt")
            arguments[index] = path
    for name, value in baseline.options.items():
        arguments += [f"--{to_option_key(name)}", *([] if value is True else [value])]
    actual = xplain(baseline.result.command, *arguments)
    assert normalize_document(actual) == normalize_document(baseline.document)
    recorded = baseline.document["run"]["options"]
    assert recorded | {"jobs": None} == {key: actual["run"]["options"][key] for key in recorded} | {
        "jobs": None
    }
    for name in actual["run"]["files"]:
        assert name in baseline.document["run"]["files"]


def test_result_survives_pickling(baseline):
    content = pickle.dumps(baseline.result)
    assert baseline.to_document(pickle.loads(content)) == baseline.document
    assert b"sklearn." not in content
    assert b"torch." not in content


def test_saved_result_loads_and_plots_without_the_model(baseline):
    loaded = xplain_cli.load_result(baseline.save_result(baseline.result))
    assert type(loaded) is type(baseline.result)
    assert baseline.to_document(loaded) == baseline.document
    figures = xplain_cli.plot_result(loaded)
    assert list(figures) == list(xplain_cli.plot_result(baseline.result))
    first_figure, *_ = figures.values()
    first_figure.set_dpi(20)
    assert render_png(first_figure).startswith(b"\x89PNG")
