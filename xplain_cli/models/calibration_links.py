"""The formula of a binary CalibratedClassifierCV, which is several times faster than its code.

The score that a calibrator receives depends on its method, on the members and on the version of
scikit-learn. There is a candidate for each score, and the caller keeps one that matches the model.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from xplain_cli.data.columns import Floats
from xplain_cli.models.adapters.base import Link


def list_calibration_links(estimator: Any) -> list[Link]:
    """Return candidates for the `predict_proba` of `estimator`; none if it is no such model."""
    folds = getattr(estimator, "calibrated_classifiers_", ())
    if not folds or len(estimator.classes_) != 2 or estimator.method not in ("sigmoid", "isotonic"):
        return []
    score_functions = []
    if all(hasattr(fold.estimator, "predict_proba") for fold in folds):
        score_functions += [_predict_log_odds, _predict_probability]
    if all(hasattr(fold.estimator, "decision_function") for fold in folds):
        score_functions.append(_predict_decision_score)
    return [partial(_calibrate_scores, folds, function) for function in score_functions]


def _calibrate_scores(
    folds: list[Any], predict_score: Callable[[Any, Floats], Floats], margins: Floats
) -> Floats:
    probabilities = np.zeros((2, len(margins)))
    for fold in folds:
        scores, (calibrator,) = predict_score(fold.estimator, margins), fold.calibrators
        if fold.method == "sigmoid":
            probabilities[1] += expit(-calibrator.a_ * scores - calibrator.b_)
        else:
            probabilities[1] += np.interp(
                scores, calibrator.X_thresholds_, calibrator.y_thresholds_
            )
    probabilities[1] /= len(folds)
    np.subtract(1, probabilities[1], out=probabilities[0])
    return probabilities.T


def _predict_decision_score(member: Any, margins: Floats) -> Floats:
    return member.decision_function(margins)


def _predict_probability(member: Any, margins: Floats) -> Floats:
    return member.predict_proba(margins)[:, 1]


def _predict_log_odds(member: Any, margins: Floats) -> Floats:
    probabilities = _predict_probability(member, margins)
    resolution = np.finfo(probabilities.dtype).eps
    clipped = probabilities.clip(resolution, 1 - resolution)
    return np.log(np.divide(clipped, 1 - clipped, dtype=np.float64))
