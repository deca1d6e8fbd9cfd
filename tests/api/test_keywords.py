"""Keywords take Python values, and are validated like flags."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import xplain_cli
from tests.helpers.process import make_linear_case
from xplain_cli.api.commands import COMMANDS
from xplain_cli.api.keywords import build_request
from xplain_cli.api.messages import translate_flags
from xplain_cli.methods.shap.options import ShapOptions


@pytest.mark.parametrize(
    ("command", "name", "value", "expected"),
    [
        ("shap", "rows", [0, 5], ["0", "5"]),
        ("shap", "rows", range(2, 6), ["2-5"]),
        ("shap", "rows", range(0, 6, 3), ["0", "3"]),
        ("shap", "rows", np.array([3, 1]), ["3", "1"]),
        ("shap", "rows", 0, ["0"]),
        ("shap", "ids", pd.Series(["a,b", "c"]), ["a,b", "c"]),
        ("shap", "class_", 0, "0"),
        ("shap", "class_", np.True_, "True"),
        ("shap", "seed", np.int64(3), 3),
        ("shap", "precision", 1, 1.0),
        ("shap", "precision", None, 0.02),
        ("shap", "group", {"size": ["a", "b"]}, ["size=a,b"]),
        ("shap", "target", ["time", "event"], "time,event"),
        ("shap", "code", "steps.py", Path("steps.py")),
        ("shap", "size", (32, 48), "32x48"),
        ("shap", "mean", np.array([0.5, 0.25, 0.5]), "0.5,0.25,0.5"),
        ("shap", "baseline", "blur", "blur"),
        ("check", "baseline", "old.pkl", Path("old.pkl")),
        ("counterfactual", "immutable", "Age", ["Age"]),
        ("counterfactual", "immutable", {"b", "a"}, ["a", "b"]),
        ("counterfactual", "desired", (100, None), "100:"),
        ("counterfactual", "range", {"Age": (None, 60), "Debt": "0:5"}, ["Age=:60", "Debt=0:5"]),
        ("counterfactual", "step", {"Age": 5}, ["Age=5"]),
        ("effects", "pair", ("a", "b"), ["a,b"]),
        ("effects", "pair", [("a", "b"), ("a", "c")], ["a,b", "a,c"]),
        ("effects", "pair", ["a,b", "a,c"], ["a,b", "a,c"]),
    ],
)
def test_python_value_is_converted(command, name, value, expected):
    request = build_request(COMMANDS[command], {}, {name: value})
    owner = next(options for options in request.options_by_type.values() if hasattr(options, name))
    actual = getattr(owner, name)
    assert (actual, type(actual)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("name", "value", "expected_message"),
    [
        ("sed", 1, "Unknown keyword 'sed'. Did you mean 'seed'?"),
        ("class", 1, "Did you mean 'class_'?"),
        ("random_state", 1, "Did you mean 'seed'?"),
        ("out", "directory", "save_result"),
        ("seed", -1, "seed= must be at least 0; got -1."),
        ("seed", 1.5, "seed= must be an integer; got 1.5."),
        ("seed", True, "seed= must be an integer"),
        ("jobs", 10**9, "jobs= must be at most 1,024"),
        ("threshold", float("nan"), "threshold= must be a number; got nan."),
        ("threshold", "0.5", "threshold= must be a number"),
        ("unit", "odds", "unit= must be one of 'auto', 'probability', 'prediction'"),
        ("interactions", "no", "interactions= must be True or False"),
        ("progress", "yes", "progress= must be True or False"),
        ("rows", [], "at least one row"),
        ("rows", np.array([True, False]), "not a Boolean mask"),
        ("rows", slice(3), "rows= must be a string or a number"),
        ("rows", [99], "rows="),
        ("target", pd.Series([0, 1]), "target= must be the name of a column"),
        ("columns", {"a": 1}, "columns= must be a list"),
        ("code", 3, "code= must be a path"),
        ("samples", 50, "samples= does not apply to tables"),
    ],
)
def test_invalid_keyword_raises_an_error_that_names_it(name, value, expected_message):
    with pytest.raises(xplain_cli.InputError) as caught:
        xplain_cli.compute_shap_values(*make_linear_case(), **{name: value})
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, xplain_cli.XplainError)
    assert expected_message in str(error)
    assert "--" not in str(error)
    assert error.parameter == name


def test_options_class_validates_without_the_api_or_typer():
    with pytest.raises(xplain_cli.OptionError, match=r"--precision must be at most 1; got 2\."):
        ShapOptions(precision=2)


def test_one_error_names_the_flag_or_the_keyword(xplain):
    model, frame = make_linear_case()
    with pytest.raises(xplain_cli.InputError, match="background=") as caught:
        xplain_cli.compute_shap_values(model, frame[:1])
    message = xplain.get_error("shap", model, frame[:1])
    assert "--background" in message
    assert translate_flags(message) == f"xplain: {caught.value}\n"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Pass --background FILE.", "Pass background=FILE."),
        ("--rows and --ids both choose rows.", "rows= and ids= both choose rows."),
        ("Use --engine lime, or --class 0.", "Use engine='lime', or class_=0."),
        ("Pass --trust if --only-up is set.", "Pass trust=True if only_up= is set."),
        ("Pass --fill-missing '--rows'.", "Pass fill_missing='--rows'."),
        ("Pass --missing=-999 or --strip='kg'.", "Pass missing=-999 or strip='kg'."),
        ("The model's --id is not the row's.", "The model's id= is not the row's."),
        ("""No column "it's --seed" or '--seed'.""", None),
        ("Run `xplain shap --unit prediction`.", None),
        ("Cannot read runs/--seed or a--seed or --seed.csv.", None),
        ("Run pip install --upgrade shap, then --resume.", None),
    ],
)
def test_only_known_unquoted_flags_are_rewritten(message, expected):
    assert translate_flags(message) == (expected or message)
