"""Predictions that depend on other rows are rejected; random and rounded ones are not."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from tests.helpers.estimators import CREDIT, prepare_saved_model
from xplain_cli.exceptions import InputError

TABLE = CREDIT[["Income", "Job", "Age"]][:400]
NOISE = np.random.default_rng(0)
DEPENDENT = {
    "group median": lambda t: t.Income.fillna(0) / t.groupby("Job").Age.transform("median"),
    "batch imputation": lambda t: t.Income.fillna(t.Income.mean()),
    "maximum": lambda t: t.Age / t.Age.max(),
    "rank": lambda t: t.Age.rank(pct=True),
    "previous row": lambda t: t.Age.diff(),
    "category codes": lambda t: t.Job.factorize()[0] + 0 * t.Age,
    "sorted category codes": lambda t: t.Job.astype("category").cat.codes + 0 * t.Age,
    "noisy centering": lambda t: t.Age - t.Age.mean() + NOISE.normal(0, 0.1, len(t)),
}
INDEPENDENT = {
    "noise": lambda t: t.Age + NOISE.normal(0, 5, len(t)),
    "rare noise": lambda t: t.Age + 50 * (NOISE.random(len(t)) < 0.01),
    "seeded noise": lambda t: t.Age + np.random.default_rng(0).normal(0, 5, len(t)),
    "rounding": lambda t: (t.Age.astype("float32") - t.Age.mean()) + t.Age.mean(),
}


class Formula:
    feature_names_in_ = tuple(TABLE)

    def __init__(self, name):
        self.name = name

    def predict(self, rows):
        return (DEPENDENT | INDEPENDENT)[self.name](rows).fillna(0).to_numpy(dtype=float)


def normalize_by_job_median(frame):
    ratio = frame.Income / frame.groupby("Job").Income.transform("median")
    return frame.assign(Income=ratio)[["Income", "Age"]].fillna(1)


def test_pipeline_with_batch_statistic_is_rejected(xplain):
    pipeline = make_pipeline(FunctionTransformer(normalize_by_job_median), LogisticRegression())
    pipeline.fit(TABLE, CREDIT.Status[:400])
    for options in ([], ["--rows", "129"]):
        assert "depends on the other rows" in xplain.get_error("shap", pipeline, TABLE, *options)


@pytest.mark.parametrize("name", DEPENDENT)
def test_dependence_on_other_rows_is_rejected(xplain, name):
    with pytest.raises(InputError, match="depends on the other rows"):
        prepare_saved_model(xplain, Formula(name), TABLE)


@pytest.mark.parametrize("name", INDEPENDENT)
def test_noise_is_not_dependence(xplain, name):
    model, _ = prepare_saved_model(xplain, Formula(name), TABLE)
    assert model.diagnostics.warnings == []
    assert [column.kind for column in model.columns] == ["number", "category", "number"]
    if name != "rare noise":
        assert any("random" in note for note in model.diagnostics.notes) == (name == "noise")
