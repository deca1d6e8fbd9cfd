"""Model files of every format predict what the model did before it was saved."""

import json
import pickle
import re
import zipfile
from compression import zstd

import joblib
import lightgbm
import numpy as np
import pytest
import sklearn
import skops.io
import xgboost
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.io.models.round_trips import FRAME, Y, assert_same_decisions
from xplain_cli.io.models.versions import VersionMismatch, describe_mismatches

LINEAR = LinearRegression().fit(FRAME, Y)
SCALER = StandardScaler().fit(FRAME)
SCALED = LinearRegression().fit(SCALER.transform(FRAME), Y)


@pytest.mark.parametrize("compress", [0, "zlib", "gzip", "bz2", "xz", "lzma"])
def test_joblib_compression_is_detected_from_content(xplain, compress):
    joblib.dump(LINEAR, xplain.directory / "model.txt", compress=compress)
    result = assert_same_decisions(xplain, xplain.directory / "model.txt", LINEAR.predict(FRAME))
    assert result["warnings"] == []


def test_zstd_pickle_loads(xplain):
    (xplain.directory / "model").write_bytes(zstd.compress(pickle.dumps(LINEAR)))
    assert_same_decisions(xplain, xplain.directory / "model", LINEAR.predict(FRAME))


@pytest.mark.parametrize(
    "model", [RandomForestClassifier(3), xgboost.XGBClassifier(n_estimators=3)]
)
def test_skops_files_load(xplain, model):
    skops.io.dump(model.fit(FRAME, (Y > 5).astype(int)), xplain.directory / "model")
    result = assert_same_decisions(xplain, xplain.directory / "model", model.predict(FRAME))
    assert result["warnings"] == []


def test_policy_applies_to_skops_files(xplain):
    skops.io.dump({"model": LINEAR, "hook": np.savetxt}, xplain.directory / "model")
    assert re.search(
        "savetxt.*--trust", xplain.get_error("shap", xplain.directory / "model", FRAME)
    )


@pytest.mark.parametrize("suffix", ["json", "ubj"])
def test_xgboost_file_keeps_iteration_range(xplain, suffix):
    model = xgboost.XGBRegressor(early_stopping_rounds=10)
    model.fit(FRAME[:60], Y[:60], eval_set=[(FRAME[60:], Y[60:])], verbose=False)
    path, booster = xplain.directory / f"model.{suffix}", model.get_booster()
    assert not np.allclose(model.predict(FRAME), booster.inplace_predict(FRAME))
    model.save_model(path)
    assert_same_decisions(xplain, path, model.predict(FRAME))
    booster.save_model(path)
    assert_same_decisions(xplain, path, booster.inplace_predict(FRAME))


def test_lightgbm_file_loads_with_crlf_and_fails_if_truncated(xplain):
    model, path = lightgbm.LGBMRegressor(n_estimators=5, verbose=-1), xplain.directory / "model.txt"
    text = model.fit(FRAME, Y).booster_.model_to_string().encode()
    for content in (text, text.replace(b"\n", b"\r\n")):
        path.write_bytes(content)
        assert_same_decisions(xplain, path, model.predict(FRAME))
    path.write_bytes(text[:900])
    assert "truncated" in xplain.get_error("shap", path, FRAME)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer.*git lfs pull"),
        (b"", "not a model"),
        (b"hello", "not a model"),
        (b'{"a": 1}', "not a model"),
        (pickle.dumps(LINEAR)[:-40], "does not open as a model"),
        (pickle.dumps({"score": 1, "features": ["a"]}), "keys are 'score', 'features'"),
        (pickle.dumps(SCALER), "holds a StandardScaler"),
        (pickle.dumps(LinearRegression()), "is not fitted"),
    ],
    ids=range(8),
)
def test_invalid_model_file_is_reported(xplain, content, message):
    (xplain.directory / "model.pkl").write_bytes(content)
    assert re.search(message, xplain.get_error("shap", xplain.directory / "model.pkl", FRAME))


def test_invalid_model_path_is_reported(xplain):
    assert "MODEL first" in xplain.get_error("shap", FRAME, LINEAR)
    assert "Cannot read" in xplain.get_error("shap", xplain.directory / "absent.pkl", FRAME)
    assert "no MLmodel" in xplain.get_error("shap", xplain.directory, FRAME)
    with zipfile.ZipFile(xplain.directory / "model.zip", "w") as archive:
        archive.writestr("notes.txt", "")
    assert "zip archive" in xplain.get_error("shap", xplain.directory / "model.zip", FRAME)


@pytest.mark.parametrize("dump", [pickle.dump, joblib.dump])
@pytest.mark.parametrize("order", [1, -1])
def test_scaler_dumped_before_or_after_the_model_is_applied(xplain, dump, order):
    with (path := xplain.directory / "model.pkl").open("wb") as file:
        for part in [SCALED, SCALER][::order]:
            dump(part, file)
    assert_same_decisions(xplain, path, SCALED.predict(SCALER.transform(FRAME)))


@pytest.fixture
def save_with_version(xplain, monkeypatch):
    def save_model(model, version="1.3.2"):
        with monkeypatch.context() as patch:
            patch.setattr(sklearn.base, "__version__", version)
            return xplain.save_input(model)

    return save_model


def assert_both_versions(message):
    assert (
        f"with scikit-learn 1.3.2, but this environment has scikit-learn {sklearn.__version__}"
        in message
    )
    assert "pip install scikit-learn==1.3.2" in message


def test_version_mismatch_adds_warning(xplain, save_with_version):
    result = assert_same_decisions(xplain, save_with_version(LINEAR), LINEAR.predict(FRAME))
    assert_both_versions(result["warnings"][0])


def test_patch_release_mismatch_prints_nothing_under_quiet(xplain, save_with_version):
    version = re.match(r"\d+\.\d+", sklearn.__version__)[0] + ".99"
    outcome = xplain.run_command(
        "shap", save_with_version(LINEAR, version), FRAME, "--quiet", "--no-plots"
    )
    assert (outcome.exit_code, outcome.output) == (0, "")
    assert any(
        version in note for note in json.loads((xplain.out / "shap.json").read_text())["notes"]
    )


@pytest.mark.parametrize(
    ("package", "saved", "installed", "is_warning"),
    [
        ("scikit-learn", "1.8.0", "1.10.0", False),
        ("scikit-learn", "1.11.1", "1.11.0", False),
        ("scikit-learn", "1.3.2", "1.10.0", True),
        ("scikit-learn", "1.10.0", "1.11.0", True),
        ("scikit-learn", "1.9.0", "1.8.0", True),
        ("xgboost", "2.1.4", "3.5.1", False),
        ("xgboost", "3.5.1", "3.2.0", True),
    ],
)
def test_mismatch_warns_only_where_compatibility_is_unknown(package, saved, installed, is_warning):
    warnings, notes = describe_mismatches([VersionMismatch(package, saved, installed)])
    assert (len(warnings), len(notes)) == ((1, 0) if is_warning else (0, 1))


def test_version_mismatch_with_invalid_probabilities_is_rejected(xplain, save_with_version):
    forest = RandomForestClassifier(3).fit(FRAME, Y > 5)
    for tree in forest.estimators_:  # leaves held counts, not fractions, before scikit-learn 1.4
        tree.tree_.value[:] *= tree.tree_.weighted_n_node_samples[:, None, None]
    message = xplain.get_error("shap", save_with_version(make_pipeline(SCALER, forest)), FRAME)
    assert "probabilities are not valid" in message
    assert_both_versions(message)


def test_load_and_prediction_errors_report_version_mismatch(xplain, save_with_version):
    path = xplain.directory / save_with_version(make_pipeline(SCALER, SCALED))
    content = path.read_bytes()
    for old, new in [(b"LinearRegression", b"LinearRegressiom"), (b"with_mean", b"with_mode")]:
        path.write_bytes(content.replace(old, new))
        assert_both_versions(xplain.get_error("shap", path, FRAME))


def test_dart_model_from_a_newer_xgboost_is_rejected(xplain):
    model = xgboost.XGBRegressor(n_estimators=3, booster="dart", rate_drop=0.5).fit(FRAME, Y)
    saved = json.loads(model.get_booster().save_raw("json")) | {"version": [99, 1, 0]}
    (xplain.directory / "model.json").write_text(json.dumps(saved))
    message = xplain.get_error("shap", xplain.directory / "model.json", FRAME)
    assert re.search(
        rf"wrong predictions.* {xgboost.__version__}.*install xgboost\S*==99.1.0", message
    )
