"""Missing and unseen categories, and infinity."""

import category_encoders
import numpy as np
import pandas as pd
import pytest
import skrub
from lightgbm import LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from tests.helpers.estimators import predict_saved_model, prepare_saved_model
from tests.helpers.frames import make_normal_frame
from xplain_cli.exceptions import InputError

TRAIN = pd.DataFrame({"city": ["Oslo", "Lima", "Pune"] * 100, "n": np.arange(300.0)})
Y = np.resize([1.0, 5.0, 9.0], 300)
INCOMPLETE = TRAIN.assign(city=TRAIN.city.mask(TRAIN.city == "Pune"))


def fit_encoded(table, *steps):
    encoder = make_pipeline(*steps, OneHotEncoder(handle_unknown="ignore"))
    return make_pipeline(make_column_transformer((encoder, ["city"])), Ridge()).fit(table, Y)


def replace_cities(count):
    return TRAIN.assign(city=TRAIN.city.mask(TRAIN.index < count, "Graz"))


def test_fitted_fill_category_raises_ambiguity_error(xplain):
    model = fit_encoded(INCOMPLETE.fillna("Unknown"))
    with pytest.raises(InputError, match="--fill-missing 'Unknown'"):
        predict_saved_model(xplain, model, INCOMPLETE)
    for text in ("Unknown", ""):
        expected = model.predict(INCOMPLETE.fillna(text))
        np.testing.assert_allclose(
            predict_saved_model(xplain, model, INCOMPLETE, fill_missing=text), expected
        )


def test_missing_values_are_unambiguous_with_imputer_or_explicit_category(xplain):
    train = INCOMPLETE.fillna("Unknown")
    mixed = train.assign(city=train.city.mask(train.index < 10))
    for model, table in [
        (fit_encoded(train, SimpleImputer(strategy="most_frequent")), INCOMPLETE),
        (fit_encoded(mixed), INCOMPLETE),
        (fit_encoded(train), mixed),
    ]:
        np.testing.assert_allclose(predict_saved_model(xplain, model, table), model.predict(table))


@pytest.mark.parametrize(
    "encoder",
    [
        category_encoders.TargetEncoder(),
        category_encoders.OrdinalEncoder(),
        category_encoders.CatBoostEncoder(),
        make_column_transformer((category_encoders.BinaryEncoder(), ["city"])),
        skrub.TableVectorizer(),
    ],
)
def test_unseen_categories_are_counted_from_encoder(xplain, encoder):
    pipeline = make_pipeline(encoder, Ridge()).fit(TRAIN, Y)
    model, data = prepare_saved_model(xplain, pipeline, replace_cities(193))
    assert "193 rows have a level of 'city' that the model has never" in data.warnings[0]
    assert "'Graz' (193)" in data.warnings[0]
    expected = pipeline.predict(replace_cities(193))
    np.testing.assert_allclose(model.predict(data.rows.feature_matrix)[:, 0], expected, rtol=1e-5)
    _, data = prepare_saved_model(xplain, pipeline, replace_cities(4))
    assert (data.warnings, "'Graz' (4)" in data.notes[0]) == ([], True)


def test_empty_category_column_keeps_its_type_behind_custom_step(xplain):
    model = make_pipeline(FunctionTransformer(pd.DataFrame.copy), fit_encoded(TRAIN)).fit(TRAIN, Y)
    table = TRAIN.assign(city=pd.Series(np.nan, index=TRAIN.index, dtype=object))
    np.testing.assert_allclose(predict_saved_model(xplain, model, table), model.predict(table))


class CityRate:
    feature_names_in_ = ("city", "batch")

    def predict(self, rows):
        return (rows["city"] == "Oslo").to_numpy(dtype=float)


def test_unseen_categories_are_counted_from_background(xplain):
    background = TRAIN.assign(batch="monday")
    for count in (193, 4):
        table = replace_cities(count).assign(batch="tuesday")
        model, _ = prepare_saved_model(xplain, CityRate(), table, background=background)
        (message,) = model.diagnostics.warnings + model.diagnostics.notes
        assert f"of 'city' that the background lacks: 'Graz' ({count})" in message
        assert len(model.diagnostics.warnings) == (count == 193)


def test_infinity_reaches_model_that_accepts_it(xplain):
    table = make_normal_frame(120, "ab")
    table.loc[:29, "a"], table.loc[30:59, "a"] = np.inf, np.nan
    target = 20.0 * np.isinf(table.a) - 20.0 * table.a.isna()
    model = LGBMRegressor(n_estimators=20, verbose=-1).fit(table, target)
    rows = xplain("shap", model, table)["rows"]
    assert [row["prediction"] for row in rows] == pytest.approx(model.predict(table), abs=1e-4)
    assert rows[0]["prediction"] > 15
    prepared_model, data = prepare_saved_model(xplain, model, table)
    assert (
        data.rows.get_row_values(0)["a"] == prepared_model.columns[0].format_value(np.inf) == "inf"
    )


def test_infinity_is_named_where_model_rejects_it(xplain):
    model = Ridge().fit(TRAIN[["n"]], Y)
    message = xplain.get_error("shap", model, TRAIN.replace({7.0: -np.inf}))
    assert "'n' is infinite, as it is in row 7. " in message
    assert "--missing=-inf" in message
