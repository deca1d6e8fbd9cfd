"""One run reports everything that blocks a file, and --trust-package allows one package."""

import pickle
import sys

import joblib
import numpy as np
import pytest
import skops.io
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from tests.io.models.payloads import FRAME, Call, attach_payload
from xplain_cli.exceptions import InputError
from xplain_cli.io.models.pickles import load_pickle
from xplain_cli.io.models.unpickle_policy import UnpicklePolicy

SOURCE = """
from os import mkdir

def double(X):
    return X * 2

class Settings(dict):
    pass
"""
PACKAGES = ("example_features", "example_settings")


@pytest.fixture
def model(tmp_path, monkeypatch):
    """A pipeline that needs two packages, with arrays between them in the file."""
    site = tmp_path / "site"
    site.mkdir()
    for package in PACKAGES:
        (site / f"{package}.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(site)
    features, settings = map(__import__, PACKAGES)
    pipeline = make_pipeline(FunctionTransformer(features.double), StandardScaler(), Ridge())
    pipeline.fit(FRAME, FRAME.a).settings = settings.Settings(size=1)
    yield pipeline
    for package in PACKAGES:
        sys.modules.pop(package, None)


@pytest.mark.parametrize("dump", [joblib.dump, skops.io.dump], ids=["joblib", "skops"])
@pytest.mark.parametrize("flags", [[], ["--trust"]])
def test_missing_local_modules_are_reported_together_without_install_hint(
    xplain, model, monkeypatch, dump, flags
):
    dump(model, path := xplain.directory / "model")
    monkeypatch.undo()
    for package in PACKAGES:
        del sys.modules[package]
    message = xplain.get_error("shap", path, FRAME, *flags)
    assert "example_features.double" in message
    assert "example_settings.Settings" in message
    assert "--code FILE" in message
    assert "pip" not in message


def test_each_kind_of_blocker_is_listed_with_its_hint(tmp_path):
    names = [("__main__", "Scorer"), ("os", "mkdir"), ("sklearn.svm", "Absent"), ("feats", "f")]
    content = "".join(["(", *(f"c{module}\n{name}\n)R" for module, name in names), "t."])
    with pytest.raises(InputError) as raised:
        load_pickle(content.encode(), UnpicklePolicy(tmp_path))
    header, *lines = str(raised.value).splitlines()
    assert "4 reasons" in header
    for line, expected in zip(
        lines, ["--code FILE", "pass --trust.", "versions", "--trust-package feats"], strict=True
    ):
        assert expected in line


def test_install_hint_names_the_distribution_of_a_known_library(tmp_path, monkeypatch):
    class HideImblearn:
        def find_spec(self, name, *_):
            if name == "imblearn":
                raise ModuleNotFoundError(name=name)

    monkeypatch.setattr(sys, "meta_path", [HideImblearn(), *sys.meta_path])
    for name in [name for name in sys.modules if name.partition(".")[0] == "imblearn"]:
        monkeypatch.delitem(sys.modules, name)
    with pytest.raises(InputError, match=r"pip install imbalanced-learn$"):
        load_pickle(b"cimblearn.pipeline\nPipeline\n.", UnpicklePolicy(tmp_path))


@pytest.mark.parametrize("dump", [joblib.dump, skops.io.dump], ids=["joblib", "skops"])
def test_trust_package_allows_only_the_named_packages(xplain, model, dump):
    dump(model, path := xplain.directory / "model")
    flags = ["--trust-package", "example-features"]
    message = xplain.get_error("shap", path, FRAME, *flags)
    assert "--trust-package example_settings" in message
    assert "example_features" not in message
    result = xplain("shap", path, FRAME, *flags, "--trust-package", "example_settings")
    assert np.allclose([row["prediction"] for row in result["rows"]], model.predict(FRAME))


@pytest.mark.usefixtures("model")
def test_trust_package_does_not_allow_imports_or_similar_names(tmp_path):
    policy = UnpicklePolicy(tmp_path, trusted_packages=("example_features", "example"))
    assert policy.find_global("example_features", "double")(2) == 4
    for module, name in [
        ("example_features", "mkdir"),
        ("example_features", "__builtins__"),
        ("example_features", "double.__globals__"),
        ("example_settings", "double"),
    ]:
        with pytest.raises(InputError, match="refers to"):
            policy.find_global(module, name)
    with pytest.raises(InputError, match="savetxt"):
        load_pickle(
            pickle.dumps(attach_payload(Call(np.savetxt, str(tmp_path / "a"), [1]))), policy
        )
