"""Objectives whose outputs or labels follow conventions of CatBoost's own."""

import numpy as np
import pytest
from catboost import CatBoostRegressor
from sklearn.metrics import root_mean_squared_error

from tests.metrics.factories import POSITIVE, X, compute_concordance

IS_CENSORED = X.index % 4 == 0


def fit_model(loss, labels):
    settings = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    return CatBoostRegressor(10, depth=2, loss_function=loss, **settings).fit(X, labels)


def test_only_the_mean_of_a_mean_and_a_variance_is_scored(xplain):
    model = fit_model("RMSEWithUncertainty", POSITIVE)
    arguments = ["importance", model, X.assign(y=POSITIVE), "--target", "y"]
    expected = -root_mean_squared_error(POSITIVE, model.predict(X)[:, 0])
    assert xplain(*arguments)["baseline"] == pytest.approx(expected)
    assert "variance" in xplain.get_error(*arguments, "--class", 1)


def test_expectile_loss_equals_that_of_the_library(xplain):
    model = fit_model("Expectile:alpha=0.8", POSITIVE)
    result = xplain("importance", model, X.assign(y=POSITIVE), "--target", "y")
    expected = model.get_evals_result()["learn"]["Expectile:alpha=0.8"][-1]
    assert result["baseline"] == pytest.approx(-expected, rel=1e-5)


@pytest.mark.parametrize(("loss", "sign"), [("Cox", -1), ("SurvivalAft", 1)])
def test_survival_models_predict_in_logarithms(xplain, loss, sign):
    labels = X.assign(time=POSITIVE.mask(IS_CENSORED, -POSITIVE))[["time"]]
    if loss == "SurvivalAft":
        labels = labels.assign(time=POSITIVE, upper=POSITIVE.mask(IS_CENSORED, -1))
    model = fit_model(loss, labels)
    result = xplain("importance", model, X.join(labels), "--target", ",".join(labels))
    expected = compute_concordance(
        POSITIVE, POSITIVE.mask(IS_CENSORED, np.inf), sign * model.predict(X)
    )
    assert expected > 0.6
    assert result["baseline"] == pytest.approx(expected)
