"""Models that store no column names, or only numbers for names."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, RobustScaler, StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier, XGBRegressor

from tests.helpers.estimators import (
    CREDIT,
    DIABETES,
    PROGRESSION,
    get_evidence,
    predict_saved_model,
    prepare_saved_model,
)
from xplain_cli.exceptions import InputError

REVERSED = DIABETES[DIABETES.columns[::-1]]
AMOUNTS = CREDIT.select_dtypes("number").dropna()
NORMAL = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 3)))


def make_models(frame, target):
    models = [
        make_pipeline(StandardScaler(), Ridge()),
        make_pipeline(MinMaxScaler(), Ridge()),
        make_pipeline(RobustScaler(), Ridge()),
        RandomForestRegressor(3, max_depth=6, random_state=0),
        XGBRegressor(n_estimators=3, max_depth=3, n_jobs=1),
        KNeighborsRegressor(),
    ]
    return [model.fit(frame.to_numpy(), target) for model in models]


DIABETES_MODELS = make_models(DIABETES, PROGRESSION)
CREDIT_MODELS = make_models(AMOUNTS, CREDIT.Status[AMOUNTS.index] == "good")


@pytest.mark.parametrize("model", DIABETES_MODELS)
def test_order_that_contradicts_statistics_is_rejected(xplain, model):
    expected = model.predict(DIABETES.to_numpy())
    np.testing.assert_allclose(predict_saved_model(xplain, model, DIABETES), expected)
    with pytest.raises(InputError, match=r"contradict the order 's6', 's5'.*--columns"):
        predict_saved_model(xplain, model, REVERSED)
    for table, options in [
        (REVERSED, {"columns": [",".join(DIABETES)]}),
        (REVERSED, {"background": DIABETES}),
        (DIABETES, {"background": REVERSED}),
    ]:
        np.testing.assert_allclose(predict_saved_model(xplain, model, table, **options), expected)


def test_message_suggests_training_order(xplain):
    message = xplain.get_error("shap", DIABETES_MODELS[0], REVERSED)
    assert f"closest fit is {', '.join(map(repr, DIABETES))}." in message


def test_single_row_in_wrong_order_is_rejected(xplain):
    with pytest.raises(InputError, match="contradict"):
        predict_saved_model(xplain, DIABETES_MODELS[0], REVERSED[:1])


def test_swap_of_two_similar_columns_is_rejected(xplain):
    exchanged = AMOUNTS[[*AMOUNTS.columns[:-2], "Price", "Amount"]]
    with pytest.raises(InputError, match="contradict"):
        predict_saved_model(xplain, CREDIT_MODELS[0], exchanged)


@settings(max_examples=25, derandomize=True, suppress_health_check=list(HealthCheck), deadline=None)
@given(
    st.sampled_from(CREDIT_MODELS),
    st.sampled_from([1, 3, 20, 150]),
    st.sampled_from([None, *AMOUNTS.columns]),
    st.sampled_from([1, 3, 100]),
    st.integers(0, 1000),
)
def test_samples_segments_and_drift_keep_file_order(xplain, model, row_count, key, factor, seed):
    segment = AMOUNTS if key is None else AMOUNTS.sort_values(key, ascending=seed % 2 == 0)[:400]
    table = segment.sample(row_count, random_state=seed).assign(Income=lambda t: t.Income * factor)
    prepared_model, data = xplain.prepare_inputs(model, table)
    np.testing.assert_allclose(
        prepared_model.predict(data.rows.feature_matrix)[:, 0], model.predict(table.values)
    )


@pytest.mark.parametrize("model", [SVC(), XGBClassifier(n_estimators=3, n_jobs=1)])
def test_single_class_of_images_keeps_file_order(xplain, model):
    pixels, digits = load_digits(n_class=4, return_X_y=True, as_frame=True)
    model.fit(pixels.to_numpy(), digits)
    for table in (pixels[digits == 0][:21], pixels[digits == 1]):
        prepared_model, _ = xplain.prepare_inputs(model, table)
        assert [column.name for column in prepared_model.columns] == list(pixels)


def test_background_order_decides_without_statistics(xplain):
    model = Ridge().fit(DIABETES.to_numpy(), PROGRESSION)
    expected = model.predict(DIABETES.to_numpy())
    for table in (REVERSED, REVERSED.assign(extra=1)):
        np.testing.assert_allclose(
            predict_saved_model(xplain, model, table, background=DIABETES), expected
        )


def test_target_outranks_background_order(xplain):
    model = Ridge().fit(DIABETES.to_numpy(), PROGRESSION)
    table = DIABETES.assign(y=PROGRESSION)
    prepared_model, _ = prepare_saved_model(xplain, model, table, background=REVERSED, target="y")
    assert [column.name for column in prepared_model.columns] == list(DIABETES)
    assert "--target" in get_evidence(prepared_model, "column_order")


def test_swapped_categorical_columns_are_rejected(xplain):
    table = CREDIT[["Records", "Job", "Age"]].dropna()
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), [0, 1]))
    model = make_pipeline(encoder, Ridge()).fit(table.to_numpy(), table.Age)
    with pytest.raises(InputError, match="closest fit is 'Records', 'Job', 'Age'"):
        predict_saved_model(xplain, model, table[["Job", "Records", "Age"]])


def test_text_in_position_of_number_names_columns_option(xplain):
    with pytest.raises(InputError, match=r"is not a number.*--columns A,B"):
        predict_saved_model(xplain, DIABETES_MODELS[0], DIABETES.assign(age="old"))


@pytest.mark.parametrize(
    "model", [XGBRegressor(n_estimators=3, n_jobs=1), LGBMRegressor(n_estimators=3, verbose=-1)]
)
def test_stored_numbered_names_match_header_or_position(xplain, model):
    expected = model.fit(NORMAL, NORMAL[0]).predict(NORMAL)
    for table in (NORMAL[[2, 0, 1]], NORMAL.set_axis(list("abc"), axis=1)):
        np.testing.assert_allclose(predict_saved_model(xplain, model, table), expected)


def test_numbered_header_is_ambiguous_for_model_without_names(xplain):
    model = Ridge().fit(NORMAL, NORMAL[0])
    expected, table = model.predict(NORMAL), NORMAL[[2, 0, 1]]
    np.testing.assert_allclose(predict_saved_model(xplain, model, NORMAL), expected)
    with pytest.raises(InputError, match=r"--columns '2,0,1'.*--columns '0,1,2'"):
        predict_saved_model(xplain, model, table)
    np.testing.assert_allclose(
        predict_saved_model(xplain, model, table, columns=["0,1,2"]), expected
    )
    np.testing.assert_allclose(
        predict_saved_model(xplain, model, table.assign(y=NORMAL[0]), target="y"), expected
    )


def test_columns_option_must_name_every_input_once(xplain):
    with pytest.raises(InputError, match="10 columns once each; got 'age', 'sex'"):
        predict_saved_model(xplain, DIABETES_MODELS[0], DIABETES, columns=["age,sex"])
