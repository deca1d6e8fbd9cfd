"""The unpickling policy rejects what could run code, and allows what ordinary models are made of.

Every payload here is harmless: at most it makes a file in the test's own directory.
"""

import os
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import cloudpickle
import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from tests.io.models.payloads import FRAME, Call, attach_payload
from xplain_cli.exceptions import InputError
from xplain_cli.io.models.allowed_globals import is_allowed_global
from xplain_cli.io.models.pickles import _is_compatible_bytecode, load_pickle
from xplain_cli.io.models.unpickle_policy import UnpicklePolicy
from xplain_cli.io.models.user_code import load_code

# `lambda x: x * 2`, by the Python that compiled it.
BYTECODE = {
    (3, 11): "97007c0064017a0500005300",
    (3, 14): "800056005e022c05000000000000000000002300",
    (3, 15): "8000000055005d022a05000000000000000000002100",
}
SCRIPT = """
import pickle
from dataclasses import dataclass
from pathlib import Path

from weights import Weight

EXTRA = []
EXTRA.append(100)


@dataclass
class Scorer:
    weight: Weight

    def predict(self, X):
        return X["a"] * self.weight.size + EXTRA[0]


X = Path(__file__).with_name("trained").touch()
Path(__file__).with_name("model.pkl").write_bytes(pickle.dumps(Scorer(Weight())))

if __name__ == "__main__":
    import skops.io

    skops.io.dump(Scorer(Weight()), Path(__file__).with_name("model.skops"))
"""


PAYLOADS = {
    "open": lambda marker: Call(open, str(marker), "w"),
    "mkdir": lambda marker: Call(os.mkdir, str(marker)),
    "exec": lambda marker: Call(exec, f"open({str(marker)!r}, 'w').close()"),
    "method": lambda marker: Call(Path.touch, marker),
    "bound method": lambda marker: Call(marker.touch),
    "numpy": lambda marker: Call(np.savetxt, str(marker), [1]),
    "pandas": lambda marker: Call(pd.DataFrame.to_csv, FRAME, str(marker)),
    "joblib": lambda marker: Call(joblib.dump, 1, str(marker)),
    "nested pickle": lambda marker: Call(pickle.loads, pickle.dumps(Call(os.mkdir, str(marker)))),
    "object array": lambda marker: np.array([Call(os.mkdir, str(marker))]),
}


@pytest.mark.parametrize("kind", PAYLOADS)
def test_payload_runs_only_if_trusted(xplain, kind):
    marker, path = xplain.directory / "marker", xplain.directory / "model.bin"
    joblib.dump(attach_payload(PAYLOADS[kind](marker)), path, compress=3)
    message = xplain.get_error("shap", path, FRAME)
    assert "refers to" in message
    assert "--trust" in message
    assert not marker.exists()
    xplain("shap", path, FRAME, "--trust")
    assert marker.exists()


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_policy_applies_to_every_protocol(xplain, protocol):
    marker, path = xplain.directory / "marker", xplain.directory / "model.bin"
    path.write_bytes(pickle.dumps(attach_payload({1, 2}), protocol))
    assert len(xplain("shap", path, FRAME)["rows"]) == len(FRAME)
    path.write_bytes(pickle.dumps(attach_payload(PAYLOADS["mkdir"](marker)), protocol))
    assert "mkdir" in xplain.get_error("shap", path, FRAME)
    assert not marker.exists()


@pytest.mark.parametrize(
    "dotted_name",
    [
        "builtins.getattr",
        "builtins.eval",
        "builtins.type",
        "operator.methodcaller",
        "operator.attrgetter",
        "numpy.load",
        "numpy.memmap",
        "numpy.fromfile",
        "numpy.testing._private.utils.runstring",
        "pandas.read_pickle",
        "pandas.eval",
        "pandas.core.computation.eval.eval",
        "scipy.io.savemat",
        "scipy.sparse.save_npz",
        "joblib.memory.Memory",
        "joblib.numpy_pickle_compat.NDArrayWrapper",
        "sklearn.datasets._base.get_data_home",
        "sklearn.tree._export.export_graphviz",
        "sklearn.metrics.pairwise.Parallel",
        "sklearn.metrics.pairwise.np",
        "sklearn.utils._testing.check_output",
        "xgboost.core.DMatrix",
        "sklearn.metrics._scorer._cached_call",
        "sklearn.metrics._scorer.make_scorer",
        "sklearn.model_selection._split._build_repr",
    ],
)
def test_unsafe_global_of_allowed_package_is_rejected(dotted_name):
    assert not is_allowed_global(*dotted_name.rsplit(".", 1))


def test_rejected_module_is_not_imported(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text(f"open({str(tmp_path / 'marker')!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=r"planted\.Thing"):
        load_pickle(b"cplanted\nThing\n.", UnpicklePolicy(tmp_path))
    assert not (tmp_path / "marker").exists()


def test_allowed_class_cannot_be_modified(tmp_path):
    sets_attribute = (
        b"\x80\x02csklearn.linear_model._base\nLinearRegression\nN}Vmarker\nK\x01s\x86b."
    )
    with pytest.raises(InputError, match="would alter 'LinearRegression'"):
        load_pickle(sets_attribute, UnpicklePolicy(tmp_path))
    assert not hasattr(LinearRegression, "marker")


@pytest.fixture(scope="module")
def project_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("project")
    (directory / "weights.py").write_text("class Weight:\n    size = 3\n")
    (directory / "train.py").write_text(SCRIPT)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(directory)
        runpy.run_path(str(directory / "train.py"), run_name="__main__")
    del sys.modules["weights"]
    (directory / "trained").unlink()
    return directory


@pytest.mark.parametrize("file", ["model.pkl", "model.skops"])
def test_code_supplies_script_class_without_training(xplain, project_directory, file):
    message = xplain.get_error("shap", project_directory / file, FRAME)
    assert "'Scorer' from its training script" in message
    assert "--code FILE" in message
    result = xplain(
        "shap", project_directory / file, FRAME, "--code", project_directory / "train.py"
    )
    assert [row["prediction"] for row in result["rows"]] == list(FRAME.a * 3 + 100)
    assert not (project_directory / "trained").exists()


def test_code_does_not_disable_policy(xplain, project_directory):
    model = attach_payload(PAYLOADS["mkdir"](xplain.directory / "marker"))
    assert "--trust" in xplain.get_error(
        "shap", model, FRAME, "--code", project_directory / "train.py"
    )


def test_code_that_lacks_the_class_or_fails_is_reported(xplain, project_directory):
    code = xplain.directory / "other.py"
    for text, cause in [("A = 1", "does not define it"), ("class A(B): pass", "NameError")]:
        code.write_text(text)
        assert cause in xplain.get_error(
            "shap", project_directory / "model.pkl", FRAME, "--code", code
        )


def test_code_in_a_package_needs_no_packages_that_only_training_used(tmp_path):
    package = tmp_path / "scoring_project"
    package.mkdir()
    (package / "__init__.py").write_text("SIZE = 3\n")
    (package / "pipeline.py").write_text(
        "import os\nimport absent_tracker\nfrom . import SIZE\n\nclass Pipeline:\n    size = SIZE\n"
    )
    policy = UnpicklePolicy(tmp_path, code_module=load_code(package / "pipeline.py"))
    assert policy.find_global("scoring_project.pipeline", "Pipeline").size == 3
    assert policy.find_global("sklearn.pipeline", "Pipeline").__module__ == "sklearn.pipeline"
    with pytest.raises(InputError):
        policy.find_global("__main__", "os.mkdir")


@pytest.mark.parametrize(
    "name", ["__builtins__", "mkdir", "os", "Scorer.__class__", "subprocess.run"]
)
def test_code_does_not_allow_what_it_imports(tmp_path, name):
    (tmp_path / "train.py").write_text(
        "import os, subprocess\nfrom os import mkdir\nclass Scorer: pass"
    )
    policy = UnpicklePolicy(tmp_path, code_module=load_code(tmp_path / "train.py"))
    assert policy.find_global("__main__", "Scorer").__name__ == "Scorer"
    with pytest.raises(InputError, match="refers to"):
        policy.find_global("__main__", name)


def test_code_allows_defined_but_not_inherited_methods(tmp_path):
    (tmp_path / "train.py").write_text(
        "import pandas\nclass Table(pandas.DataFrame):\n    def count_rows(self): return len(self)"
    )
    policy = UnpicklePolicy(tmp_path, code_module=load_code(tmp_path / "train.py"))
    get_method, table = policy.find_global("builtins", "getattr"), policy.code_module.Table(FRAME)
    assert get_method(table, "count_rows")() == len(FRAME)
    with pytest.raises(InputError, match="to_csv"):
        get_method(table, "to_csv")


def test_classes_from_code_reach_a_worker_that_lacks_the_file(project_directory):
    code = load_code(project_directory / "train.py")
    content = cloudpickle.dumps(code.Scorer(code.Weight()))
    worker = "import pickle, sys; print(pickle.load(sys.stdin.buffer).predict({'a': 2}))"
    assert subprocess.check_output([sys.executable, "-c", worker], input=content).strip() == b"106"


def test_lambda_needs_trust_and_the_python_that_compiled_it(tmp_path):
    function = lambda rows: rows.real.real + abs(rows)  # noqa: E731
    content = cloudpickle.dumps(function)
    with pytest.raises(InputError, match=r"such as a lambda.*--trust"):
        load_pickle(content, UnpicklePolicy(tmp_path))
    trusting_policy = UnpicklePolicy(tmp_path, trust=True)
    assert load_pickle(content, trusting_policy)(2) == 4
    # Another Python gives instructions other numbers of cache entries.
    bytecode = function.__code__.co_code
    foreign = content.replace(bytecode, bytecode.replace(b"\0\0\0\0", b"\0\0", 1) + b"\0\0")
    with pytest.raises(InputError, match="another version of Python"):
        load_pickle(foreign, trusting_policy)


@pytest.mark.parametrize("version", BYTECODE)
def test_bytecode_of_each_other_python_is_rejected(version):
    arguments = (*[None] * 6, bytes.fromhex(BYTECODE[version]), *[None] * 11)
    assert _is_compatible_bytecode(arguments) == (version == sys.version_info[:2])
