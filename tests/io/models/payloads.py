"""Helpers for testing the unpickling policy. A payload touches only a temporary file."""

import io
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import skops.io
from sklearn.linear_model import LinearRegression

from xplain_cli.io.models.pickles import load_pickle
from xplain_cli.io.models.skops_files import load_skops
from xplain_cli.io.models.unpickle_policy import UnpicklePolicy

FRAME = pd.DataFrame({"a": np.arange(1.0, 25), "b": np.arange(24.0) % 3})
FILE_FORMATS = ("pickle0", "pickle2", "pickle5", "joblib", "skops")


class Call:
    """Pickles as a call to `function`, followed by a BUILD instruction if there is a `state`."""

    def __init__(self, function, *arguments, state=None):
        self.reduction = function, arguments, state

    def __reduce__(self):
        return self.reduction


def attach_payload(payload):
    model = LinearRegression().fit(FRAME, FRAME.a)
    model.note = payload
    return model


def save_and_load(value, file_format="pickle5", **policy_settings):
    """Save `value`, and load it under the unpickling policy."""
    policy = UnpicklePolicy(Path("model"), **policy_settings)
    if file_format == "skops":
        return load_skops(skops.io.dumps(value), policy)
    if file_format == "joblib":
        joblib.dump(value, buffer := io.BytesIO())
        return load_pickle(buffer.getvalue(), policy)
    return load_pickle(pickle.dumps(value, int(file_format[-1])), policy)
