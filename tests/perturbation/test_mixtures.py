"""Mixtures of background rows, against the model's own predictions."""

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression

from tests.helpers.frames import make_applicant_pipeline, make_mixed_applicants
from xplain_cli.perturbation.mixtures import build_mixture_predictor


def test_mixtures_of_trees_and_linear_terms_match_the_model(xplain):
    frame, score = make_mixed_applicants(150)
    members = [
        ("trees", GradientBoostingClassifier(n_estimators=7, random_state=0)),
        ("linear", LogisticRegression(max_iter=2000)),
    ]
    estimator = make_applicant_pipeline(VotingClassifier(members, voting="soft"))
    estimator.fit(frame, np.digitize(score, np.quantile(score, [0.3, 0.6])))
    model, data = xplain.prepare_inputs(estimator, frame)
    background = data.background.feature_matrix
    indices = np.random.default_rng(1).integers(150, size=(37, background.shape[1]))
    expected = model.predict(np.take_along_axis(background, indices, axis=0))
    actual = build_mixture_predictor(model, background).predict_rows(indices)
    assert actual == pytest.approx(expected, abs=1e-6)
