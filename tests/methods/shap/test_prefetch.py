"""Rows that are predicted while the explainer is prepared give the same result as the others."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import xplain_cli
from xplain_cli.methods.shap import compute


@pytest.mark.parametrize("jobs", [1, 3])
def test_predictions_match_the_model_inside_and_past_the_prefetched_rows(monkeypatch, jobs):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 2)), columns=["a", "b"])
    model = LogisticRegression().fit(frame, (frame.a > frame.b).astype(int))
    build_explainer = compute._build_explainer
    monkeypatch.setattr(
        compute,
        "_build_explainer",
        lambda *values: replace(build_explainer(*values), rows_per_chunk=90),
    )
    monkeypatch.setattr(compute, "_PREFETCH_CHUNK_SIZE", 64)
    monkeypatch.setattr(compute, "_MAX_PREFETCHED_VALUES", 2 * 300)
    rows = xplain_cli.compute_shap_values(model, frame, jobs=jobs).rows
    np.testing.assert_allclose([row.prediction for row in rows], model.decision_function(frame))
    assert [row.decision for row in rows] == model.predict(frame).tolist()
