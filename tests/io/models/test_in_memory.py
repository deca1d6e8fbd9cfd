"""In-memory models load like their files, and preparing or explaining them changes nothing."""

import pickle

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from torch import nn

from tests.helpers.frames import make_normal_frame
from xplain_cli.exceptions import InputError
from xplain_cli.io.models.loading import load_model
from xplain_cli.models.options import ModelOptions

FRAME = make_normal_frame(60)
LABELS = (FRAME.a + FRAME.b > 0).astype(int)


def test_bundle_loads_like_its_file(tmp_path):
    scaler = StandardScaler().fit(FRAME)
    model = LogisticRegression().fit(scaler.transform(FRAME), LABELS)
    bundle = {"model": model, "scaler": scaler, "threshold": 0.8, "features": list(FRAME)}
    (path := tmp_path / "model.pkl").write_bytes(pickle.dumps(bundle))
    expected, actual = (load_model(source, ModelOptions()) for source in (str(path), bundle))
    assert (len(expected.sha256), actual.sha256) == (64, None)
    assert actual.feature_names == expected.feature_names == ("a", "b", "c")
    assert actual.bundle_metadata == expected.bundle_metadata
    np.testing.assert_array_equal(
        actual.estimator.predict_proba(FRAME), expected.estimator.predict_proba(FRAME)
    )


@pytest.mark.parametrize("source", [None, FRAME, {"auc": 0.8}], ids=["none", "frame", "dict"])
def test_object_without_predict_is_rejected(source):
    with pytest.raises(InputError, match="nothing with a predict method"):
        load_model(source, ModelOptions())


@pytest.mark.parametrize("is_checkpoint", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_module_keeps_its_mode_dtype_and_gradients(dtype, is_checkpoint):
    module = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 1))
    module.to(dtype)
    source = {"model": module, "threshold": 0.3} if is_checkpoint else module
    loaded_model = load_model(source, ModelOptions())
    actual = loaded_model.estimator.predict(FRAME.to_numpy())
    assert loaded_model.bundle_metadata.scalars == ({"threshold": 0.3} if is_checkpoint else {})
    assert all(layer.training for layer in module.modules())
    assert all(weight.requires_grad and weight.dtype == dtype for weight in module.parameters())
    assert module[1].running_mean.dtype == dtype
    expected = module.float().eval()(torch.tensor(FRAME.to_numpy(np.float32))).detach()
    np.testing.assert_allclose(actual, expected, atol=1e-6)
