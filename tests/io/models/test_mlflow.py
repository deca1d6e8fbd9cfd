"""MLflow model directories, laid out as MLflow 3.19 writes them."""

import importlib
import json
import subprocess
import sys

import pytest
import sklearn
import skops.io
import yaml
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from tests.io.models.payloads import FRAME
from xplain_cli.io.models.input_files import list_model_files
from xplain_cli.io.models.loading import load_model
from xplain_cli.models.options import ModelOptions
from xplain_cli.parallel.task_serialization import serialize_task

ARRAY_MODEL = LinearRegression().fit(FRAME.to_numpy(), FRAME.a + 5 * FRAME.b)
EXPECTED = ARRAY_MODEL.predict(FRAME.to_numpy())


def write_directory(directory, model, names=("a", "b"), **flavor):
    directory.mkdir(exist_ok=True)
    skops.io.dump(model, directory / "model.skops")
    defaults = {
        "code": None,
        "pickled_model": "model.skops",
        "serialization_format": "skops",
        "sklearn_version": sklearn.__version__,
        "skops_trusted_types": None,
    }
    inputs = [{"type": "double", "name": name, "required": True} for name in names]
    manifest = {
        "flavors": {"sklearn": defaults | flavor},
        "signature": {"inputs": json.dumps(inputs), "params": None},
    }
    (directory / "MLmodel").write_text(yaml.safe_dump(manifest))
    return directory


def list_predictions(result):
    return [row["prediction"] for row in result["rows"]]


@pytest.mark.parametrize(
    ("names", "table"),
    [
        (("a", "b"), FRAME[["b", "a"]]),
        ((0, 1), FRAME),
        ((0, 1), FRAME[["b", "a"]].set_axis(["1", "0"], axis=1)),
    ],
    ids=["text", "integers_by_position", "integers_by_name"],
)
def test_signature_names_the_columns(xplain, names, table):
    result = xplain("shap", write_directory(xplain.directory / "model", ARRAY_MODEL, names), table)
    assert list_predictions(result) == pytest.approx(EXPECTED)
    assert result["warnings"] == []


def test_declared_version_is_compared_and_cannot_add_to_the_pip_command(tmp_path):
    write_directory(tmp_path, ARRAY_MODEL, sklearn_version="0.20")
    (warning,) = load_model(tmp_path / "MLmodel", ModelOptions()).warnings
    assert warning.endswith("pip install scikit-learn==0.20")
    write_directory(tmp_path, ARRAY_MODEL, sklearn_version="0.20 other-package")
    assert load_model(tmp_path, ModelOptions()).warnings == []


def test_unsupported_flavor_and_outside_path_are_rejected(xplain):
    directory = write_directory(
        xplain.directory / "model", ARRAY_MODEL, pickled_model="../other.pkl"
    )
    assert "outside the model directory" in xplain.get_error("shap", directory, FRAME)
    (directory / "MLmodel").write_text("flavors:\n  keras: {}\n")
    assert "flavors 'keras'" in xplain.get_error("shap", directory, FRAME)


@pytest.fixture
def log_with_code(tmp_path, monkeypatch):
    """Log a pipeline whose first step, from `code_paths`, multiplies by `factor`."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def log_model(factor):
        code_directory = tmp_path / f"model{factor}" / "code"
        code_directory.mkdir(parents=True)
        (code_directory / "logged_features.py").write_text(
            f"open(__file__ + '.imported', 'w').close()\ndef scale(X): return X * {factor}\n"
        )
        sys.path.insert(0, str(code_directory))
        step = FunctionTransformer(importlib.import_module("logged_features").scale)
        model = make_pipeline(step.fit(FRAME.to_numpy()), ARRAY_MODEL)
        trusted_types = ["logged_features.scale"]
        write_directory(
            code_directory.parent, model, code="code", skops_trusted_types=trusted_types
        )
        del sys.path[0], sys.modules["logged_features"]
        (code_directory / "logged_features.py.imported").unlink()
        return code_directory.parent

    yield log_model
    sys.modules.pop("logged_features", None)


def test_logged_code_runs_only_if_trusted(xplain, log_with_code):
    directory = log_with_code(2)
    message = xplain.get_error("shap", directory, FRAME)
    assert "--trust-package logged_features" in message
    assert "pip" not in message
    assert not list(directory.rglob("*.imported"))
    result = xplain("shap", directory, FRAME, "--trust-package", "logged_features")
    assert list_predictions(result) == pytest.approx(2 * EXPECTED)


def test_two_models_keep_their_own_logged_code_also_in_a_worker(log_with_code):
    directories = [log_with_code(2), log_with_code(3)]
    steps = [load_model(path, ModelOptions(trust=True)).estimator[0].func for path in directories]
    assert [step(1) for step in steps] == [2, 3]
    worker = "import pickle, sys; print([step(1) for step in pickle.load(sys.stdin.buffer)])"
    assert (
        subprocess.check_output([sys.executable, "-c", worker], input=serialize_task(steps)).strip()
        == b"[2, 3]"
    )


def test_input_files_include_artifacts_and_code(tmp_path, log_with_code):
    directory = log_with_code(2)
    scripts = [tmp_path / "train.py", tmp_path / "helpers.py"]
    for script in scripts:
        script.touch()
    names = ["MLmodel", "model.skops", "code/logged_features.py"]
    expected = {*scripts, *(directory / name for name in names)}
    assert expected <= set(list_model_files(directory, ModelOptions(code=scripts[0])))
    assert list_model_files(tmp_path / "absent", ModelOptions()) == []
