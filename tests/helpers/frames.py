"""Small synthetic tables, and a pipeline for the one with mixed types."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def make_normal_frame(row_count=200, names="abc", correlation=0.0):
    """Make standard normal columns, of which the first two have the given `correlation`."""
    values = np.random.default_rng(0).normal(size=(row_count, len(names)))
    if correlation:
        values[:, 1] = correlation * values[:, 0] + np.sqrt(1 - correlation**2) * values[:, 1]
    return pd.DataFrame(values, columns=list(names))


def make_applicants(row_count=200):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.normal(size=(row_count, 2)).round(3), columns=["a", "b"])
    frame["age"] = generator.integers(18, 70, row_count)
    return frame, (frame.a + frame.b + generator.normal(0, 0.5, row_count) > 0).astype(int)


def make_mixed_applicants(row_count=200):
    generator = np.random.default_rng(1)
    frame, _ = make_applicants(row_count)
    frame["city"] = generator.choice(["Oslo", "Lima", "Pune"], row_count)
    frame["flag"] = generator.integers(0, 2, row_count)
    score = frame.a + frame.b + (frame.age - 44) / 20 + (frame.city == "Lima") - frame.flag
    frame.loc[::9, "b"] = np.nan
    frame.loc[::13, "city"] = np.nan
    return frame, score


def make_applicant_pipeline(estimator):
    preprocessor = make_column_transformer(
        (OneHotEncoder(), ["city"]), remainder=make_pipeline(SimpleImputer(), StandardScaler())
    )
    return make_pipeline(preprocessor, estimator)
