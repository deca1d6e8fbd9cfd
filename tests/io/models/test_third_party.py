"""Pipelines of category_encoders, feature-engine and skrub load and are explained with no flag."""

import category_encoders
import numpy as np
import pandas as pd
import polars as pl
import pytest
import skrub
from feature_engine import creation, discretisation, encoding, imputation, outliers, selection
from feature_engine.timeseries.forecasting import WindowFeatures
from feature_engine.wrappers import SklearnTransformerWrapper
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skrub import selectors

from tests.io.models.payloads import save_and_load
from xplain_cli.exceptions import InputError
from xplain_cli.io.models.allowed_globals import is_allowed_global

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "a": RNG.uniform(1, 2, 30).round(2),
        "b": RNG.uniform(1, 2, 30).round(2),
        "city": RNG.choice(["New York", "Paris", "Rome"], 30),
    }
)
TARGET = (FRAME.a + (FRAME.city == "Rome") > 1.6).astype(int)
DATED_FRAME = FRAME.assign(day=pd.date_range("2024", periods=30))
CITIES = pd.DataFrame({"city": ["New York", "Paris", "Rome"], "size": [8.0, 2.0, 3.0]})
ENCODER_NAMES = [name for name in category_encoders.__all__ if name.endswith("Encoder")]


@pytest.mark.parametrize(
    "steps",
    [
        [category_encoders.TargetEncoder()],
        [
            imputation.MeanMedianImputer(),
            creation.MathFeatures(["a", "b"], ["sum", "max"]),
            outliers.Winsorizer(),
            encoding.RareLabelEncoder(n_categories=1),
            encoding.MeanEncoder(),
        ],
        [skrub.TableVectorizer()],
    ],
    ids=["category_encoders", "feature_engine", "skrub"],
)
def test_pipeline_is_explained_without_a_flag(xplain, steps):
    model = make_pipeline(*steps, Ridge()).fit(FRAME, TARGET)
    result = xplain("shap", model, FRAME[:3], "--background", FRAME)
    predictions = [row["prediction"] for row in result["rows"]]
    assert predictions == pytest.approx(model.predict(FRAME[:3]))
    assert result["warnings"] == []


def assert_same_transform(transformer, frame):
    expected = transformer.fit(frame, TARGET).transform(frame)
    assert save_and_load(transformer, "joblib").transform(frame).equals(expected)


@pytest.mark.parametrize("name", ENCODER_NAMES)
def test_category_encoder_loads(name):
    settings = {"max_process": 1} if name == "HashingEncoder" else {}
    assert_same_transform(getattr(category_encoders, name)(**settings), FRAME)


@pytest.mark.parametrize(
    "transformer",
    [
        creation.MathFeatures(["a", "b"], np.mean),
        creation.RelativeFeatures(["a"], ["b"], ["div"]),
        discretisation.EqualFrequencyDiscretiser(q=2),
        discretisation.DecisionTreeDiscretiser(
            cv=2, regression=False, param_grid={"max_depth": [1]}
        ),
        encoding.OneHotEncoder(),
        imputation.RandomSampleImputer(random_state=0),
        selection.DropCorrelatedFeatures(),
        SklearnTransformerWrapper(StandardScaler()),
        WindowFeatures(functions=["mean", "std"]),
        skrub.Cleaner(),
        skrub.ApplyToCols(StandardScaler(), selectors.numeric() & ~selectors.glob("b*")),
        skrub.ApplyToCols(
            skrub.MinHashEncoder(n_components=2), selectors.string() | selectors.regex("c")
        ),
        skrub.ApplyToCols(skrub.GapEncoder(n_components=2, max_iter=1), "city"),
        skrub.ApplyToCols(skrub.StringEncoder(n_components=2), "city"),
        skrub.ApplyToCols(skrub.DatetimeEncoder(periodic_encoding="spline"), "day"),
        skrub.Joiner(CITIES, key="city", suffix="_city"),
        skrub.AggJoiner(CITIES, "mean", key="city"),
        skrub.tabular_pipeline(Ridge())[:2],
    ],
    ids=lambda transformer: type(transformer).__name__,
)
def test_transformer_loads(transformer):
    expected = transformer.fit(DATED_FRAME, TARGET).transform(DATED_FRAME)
    actual = save_and_load(transformer, "joblib").transform(DATED_FRAME)
    pd.testing.assert_frame_equal(pd.DataFrame(actual), pd.DataFrame(expected))


def test_skrub_fitted_on_polars_loads():
    assert_same_transform(skrub.TableVectorizer(), pl.from_pandas(DATED_FRAME))


def test_hashing_encoder_starts_no_processes():
    assert save_and_load(category_encoders.HashingEncoder(max_process=100)).max_process == 1


@pytest.mark.parametrize(
    ("value", "subject"),
    [
        (creation.MathFeatures(["a", "b"], ["sum", "to_clipboard"]), "MathFeatures.func"),
        (category_encoders.HashingEncoder(hash_method="__dir__"), "HashingEncoder.hash_method"),
        ("{0.__class__}".format, "str.format"),
    ],
    ids=range(3),
)
def test_stored_method_name_or_format_string_is_rejected(value, subject):
    with pytest.raises(InputError, match=subject):
        save_and_load(value)


@pytest.mark.parametrize(
    "dotted_name",
    [
        "skrub._data_ops._estimator.SkrubLearner",
        "skrub._data_ops._utils._CloudPickle",
        "skrub._llm_encoder.TextEncoder",
        "skrub._utils.import_optional_dependency",
        "category_encoders.glmm.smf",
        "feature_engine.datasets.titanic.load_titanic",
        "polars.lazyframe.frame.LazyFrame",
    ],
)
def test_class_that_runs_or_downloads_code_is_not_allowed(dotted_name):
    assert not is_allowed_global(*dotted_name.rsplit(".", 1))
