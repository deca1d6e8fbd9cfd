"""The credit table, and retraining its model."""

import joblib
import pandas as pd
import pytest
from sklearn.base import clone

from tests.helpers.workspace import ROOT


@pytest.fixture(scope="session")
def credit():
    return pd.read_csv(ROOT / "sample_data" / "credit.csv")


@pytest.fixture(scope="session")
def retrain(samples):
    """Fit the sample credit pipeline to other rows."""
    pipeline = joblib.load(samples["credit"][0])
    return lambda rows: clone(pipeline).fit(rows.drop(columns="Status"), rows.Status)
