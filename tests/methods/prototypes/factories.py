"""A table of mixed types, and a model that takes any table."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder


def make_mixed_frame(count, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "a": random.normal(size=count) + 4 * (random.random(count) < 0.3),
            "b": 1000 * random.lognormal(size=count),
            "flag": random.random(count) < 0.2,
            "kind": random.choice(list("xyz"), count),
            "same": 5,
        }
    )
    frame.loc[::7, "b"] = np.nan
    frame.loc[::11, "kind"] = np.nan
    return frame


def fit_dummy_pipeline(frame):
    text = list(frame.select_dtypes(exclude=["number", "bool"]))
    encode = make_column_transformer((OneHotEncoder(), text), remainder="passthrough")
    return make_pipeline(encode, DummyRegressor()).fit(frame, np.zeros(len(frame)))
