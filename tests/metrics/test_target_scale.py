"""--target-transform, and predictions that are on another scale than --target."""

from functools import partial

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.metrics import mean_poisson_deviance, root_mean_squared_error
from xgboost import XGBRegressor

from tests.helpers.frames import make_normal_frame
from tests.helpers.importance import get_importances
from xplain_cli.exceptions import InputError
from xplain_cli.metrics.target_scale import validate_target_scale

X = make_normal_frame(600)
GENERATOR = np.random.default_rng(1)
NOISE = GENERATOR.normal(size=len(X))
SALES = np.exp(4 + X.a + 0.5 * NOISE).round()
SKEWED = np.exp(0.5 * X.a + 2 * NOISE)
COUNTS = GENERATOR.poisson(np.exp(1 + 0.5 * X.a))
RARE_EVENTS = GENERATOR.poisson(0.02 * np.exp(0.5 * X.a))
EXPOSURE = GENERATOR.uniform(1, 9, len(X))
CLAIMS = GENERATOR.poisson(0.1 * EXPOSURE * np.exp(0.5 * X.a))
make_lightgbm = partial(LGBMRegressor, n_estimators=20, num_leaves=4, verbose=-1, n_jobs=1)


def validate_scale(xplain, model, labels, **options):
    validate_target_scale(*xplain.prepare_inputs(model, X.assign(y=labels), target="y", **options))


def test_log_scale_mismatch_is_an_error_only_in_commands_that_use_labels(xplain):
    model, table = make_lightgbm().fit(X, np.log1p(SALES)), X.assign(sales=SALES)
    arguments = [model, table, "--target", "sales"]
    for command in ("importance", "prototypes", "similar", "report"):
        assert "--target-transform" in xplain.get_error(command, *arguments)
    assert not xplain("effects", *arguments)["warnings"]
    assert not xplain("importance", *arguments, "--method", "native")["warnings"]
    for transform, labels in (("log1p", np.log1p(SALES)), ("log", np.log(SALES)), ("none", SALES)):
        result = xplain("importance", *arguments, "--target-transform", transform)
        assert result["baseline"] == pytest.approx(
            -root_mean_squared_error(labels, model.predict(X))
        )
        assert ("target_transform", transform) in [
            (entry["subject"], entry["value"]) for entry in result["resolutions"]
        ]
    prototype = xplain("prototypes", *arguments, "--target-transform", "log1p")["prototypes"][0]
    assert prototype["target"] == pytest.approx(np.log1p(SALES[prototype["id"]]))


@pytest.mark.parametrize(
    ("model", "fitted_labels", "labels"),
    [
        (LinearRegression(), np.log1p(COUNTS), COUNTS),
        (LinearRegression(), np.log1p(SALES * (X.b > 0.3)), SALES * (X.b > 0.3)),
        (LinearRegression(), np.log(SALES / 5000), SALES / 5000),
        (LinearRegression(), np.log10(SALES), SALES),
        (DummyRegressor(), np.log(SALES), SALES),
        (make_lightgbm(objective="quantile", alpha=0.9), np.log(SALES), SALES),
        (LinearRegression(), SALES / 1000, SALES),
        (LinearRegression(), X.a, 150 + 30 * X.a),
        (make_lightgbm(), SALES, np.log(SALES)),
    ],
    ids=[
        "small counts",
        "mostly zero",
        "below one",
        "base ten",
        "constant",
        "quantile",
        "thousands",
        "standardized",
        "target in logarithms",
    ],
)
def test_different_scales_are_refused(xplain, model, fitted_labels, labels):
    with pytest.raises(InputError, match="--target-transform none"):
        validate_scale(xplain, model.fit(X, fitted_labels), labels)


@pytest.mark.parametrize(
    ("model", "fitted_labels", "labels"),
    [
        (DummyRegressor(), NOISE, NOISE),
        (DummyRegressor(), SALES, SALES),
        (DummyRegressor(strategy="median"), SKEWED, SKEWED),
        (LinearRegression(), -SALES[::-1] + 200, SALES),
        (make_lightgbm(objective="quantile", alpha=0.02), SALES, SALES),
        (make_lightgbm(objective="quantile", alpha=0.99), SKEWED, SKEWED),
        (make_lightgbm(objective="l1"), SKEWED, SKEWED),
        (TransformedTargetRegressor(func=np.log, inverse_func=np.exp), SKEWED, SKEWED),
        (LinearRegression(), SALES, 3 * SALES),
        (LinearRegression(), COUNTS / 2, 1.5 * COUNTS),
        (LinearRegression(), X.a, X.a + NOISE + 5),
        (PoissonRegressor(alpha=0), COUNTS, 1.5 * COUNTS),
        (PoissonRegressor(alpha=0), RARE_EVENTS, RARE_EVENTS * (X.index < 200)),
        (PoissonRegressor(alpha=0), RARE_EVENTS, 0 * RARE_EVENTS),
        (XGBRegressor(objective="count:poisson", n_jobs=1), CLAIMS[::-1] > 1, CLAIMS > 1),
    ],
    ids=[
        "constant around zero",
        "constant",
        "median",
        "poor",
        "low quantile",
        "high quantile",
        "absolute error",
        "geometric mean",
        "tripled",
        "small counts tripled",
        "shifted",
        "more events",
        "fewer rare events",
        "no events",
        "overfitted",
    ],
)
def test_poor_models_quantiles_and_drift_are_scored_as_they_are(
    xplain, model, fitted_labels, labels
):
    table = X.assign(y=1.0 * labels)
    result = xplain(
        "importance", model.fit(X, fitted_labels), table, "--target", "y", "--repeats", 1
    )
    assert (result["warnings"], result["resolutions"]) == ([], [])


def test_count_model_without_exposure_is_rejected(xplain):
    model = XGBRegressor(objective="count:poisson", n_estimators=20, max_depth=2, n_jobs=1)
    model.fit(X, CLAIMS, base_margin=np.log(EXPOSURE))
    arguments = ["importance", model, X.assign(y=CLAIMS, years=EXPOSURE), "--target", "y"]
    assert "--exposure" in xplain.get_error(*arguments)
    result = xplain(*arguments, "--exposure", "years")
    expected = mean_poisson_deviance(CLAIMS, model.predict(X, base_margin=np.log(EXPOSURE)))
    assert result["baseline"] == pytest.approx(-expected, rel=1e-5)
    assert set(
        get_importances(xplain(*arguments, "--exposure", "years", "--method", "native"))
    ) == {*X}


def test_labeled_background_shows_that_a_different_mean_is_drift(xplain):
    model = PoissonRegressor(alpha=0).fit(X, COUNTS)
    arguments = ["importance", model, X.assign(y=2 * COUNTS), "--target", "y", "--repeats", 1]
    assert "--exposure" in xplain.get_error(*arguments)
    assert xplain(*arguments, "--background", X.assign(y=COUNTS))["warnings"] == []


def test_transform_is_refused_outside_its_domain(xplain):
    with pytest.raises(InputError, match=r"above 0; got 0 in row .* pass log1p"):
        validate_scale(xplain, LinearRegression().fit(X, COUNTS), COUNTS, target_transform="log")
    with pytest.raises(InputError, match="applies to regressors"):
        validate_scale(
            xplain, LogisticRegression().fit(X, X.a > 0), X.a > 0, target_transform="log"
        )


@pytest.mark.parametrize(
    ("transform", "name"), [(np.sqrt, "square root"), (np.log2, "base-2 logarithm")]
)
def test_other_transform_of_the_labels_is_refused(xplain, transform, name):
    model = LinearRegression().fit(X, transform(SALES))
    with pytest.raises(InputError, match=name):
        validate_scale(xplain, model, SALES)
    validate_scale(xplain, model, transform(SALES))
    validate_scale(xplain, model, SALES, target_transform="none")


def test_transform_that_the_predictions_contradict_is_refused(xplain):
    model = TransformedTargetRegressor(LinearRegression(), func=np.log1p, inverse_func=np.expm1)
    with pytest.raises(InputError, match="Leave out --target-transform log1p"):
        validate_scale(xplain, model.fit(X, SALES), SALES, target_transform="log1p")
    log_model = LinearRegression().fit(X, np.log1p(SALES))
    for drift_factor in (0.2, 1, 100):
        validate_scale(xplain, log_model, drift_factor * SALES, target_transform="log1p")


def test_exposure_that_the_labels_contradict_is_refused(xplain):
    rates = CLAIMS / EXPOSURE
    model = PoissonRegressor(alpha=0).fit(X, rates, sample_weight=EXPOSURE)
    table = X.assign(claims=CLAIMS, rate=rates, years=EXPOSURE, months=12 * EXPOSURE)
    xplain("importance", model, table, "--target", "claims", "--exposure", "years")
    for target, exposure in (("claims", "months"), ("rate", "years")):
        flags = ["--target", target, "--exposure", exposure]
        assert "under --exposure" in xplain.get_error("importance", model, table, *flags)
