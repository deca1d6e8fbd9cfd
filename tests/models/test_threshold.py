"""The estimate of a decision threshold, against the threshold that the estimator applies."""

import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

from tests.helpers.frames import make_applicants
from xplain_cli.models.threshold import estimate_threshold


@pytest.mark.parametrize(("class_index", "expected"), [(1, 0.8), (0, 0.2)])
@pytest.mark.parametrize("is_internal", [True, False])
def test_interval_contains_threshold(xplain, is_internal, class_index, expected):
    frame, labels = make_applicants()
    estimator, options = LogisticRegression(), {"threshold": 0.8}
    if is_internal:
        estimator, options = FixedThresholdClassifier(estimator, threshold=0.8), {}
    model, data = xplain.prepare_inputs(estimator.fit(frame, labels), frame, **options)
    rows = data.rows.feature_matrix
    negative_count = (model.predict_class_indices(rows) != class_index).sum()
    scores = model.predict(rows)[:, class_index]
    lower, upper, default = estimate_threshold(model, class_index, scores, negative_count)
    assert lower - 1e-12 <= expected <= upper + 1e-12
    assert upper - lower <= (0.05 if is_internal else 0)
    assert default == 0.5
