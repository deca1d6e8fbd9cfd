"""Models whose own code decides what a column's type is, and what form its rows take."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from tests.helpers.estimators import CREDIT, predict_saved_model, prepare_saved_model
from xplain_cli.exceptions import InputError

AGES = np.arange(20, 80)
RATES = {"90210": 10, "02134": 5}


class Formula:
    """A custom model: FORMULAS[name] of the column `code`, plus `age`."""

    feature_names_in_ = ("code", "age")

    def __init__(self, name):
        self.name = name

    def predict(self, rows):
        return (FORMULAS[self.name](rows["code"]) + rows["age"] / 10).to_numpy(dtype=float)


FORMULAS = {
    "text lookup": lambda code: code.map(RATES).fillna(0),
    "padded lookup": lambda code: (code == "02134") * 5,
    "strict lookup": lambda code: code.map(RATES | {"10001": 0}),
    "prefix": lambda code: code.str[:2].astype(int),
    "cast lookup": lambda code: code.astype(str).map(RATES).fillna(0),
    "number lookup": lambda code: code.map({90210: 10, 2134: 5}).fillna(0),
    "cast number lookup": lambda code: code.astype(str).map({"90210": 10, "2134": 5}).fillna(0),
    "arithmetic": lambda code: code // 1000,
    "cast": lambda code: code.astype(float),
    "unused": lambda code: 0,
    "first digit": lambda code: code.astype(str).str[0].astype(int),
    "coerce": lambda code: pd.to_numeric(code, errors="coerce").fillna(0),
    "date lookup": lambda code: (code == "2024-01-31") * 5,
    "month": lambda code: pd.to_datetime(code).dt.month,
    "hour": lambda code: code.dt.hour,
    "instant": lambda code: code.dt.tz_convert("Asia/Tokyo").dt.hour,
    "duration": lambda code: code.dt.total_seconds().fillna(0) / 3600,
}


def make_table(codes):
    return pd.DataFrame({"code": np.resize(np.array(codes, dtype=object), len(AGES)), "age": AGES})


@pytest.mark.parametrize("codes", [["90210", "10001"], ["90210", "02134", "10001"]])
@pytest.mark.parametrize("name", ["text lookup", "strict lookup", "prefix", "cast lookup"])
def test_codes_reach_model_as_text(xplain, name, codes):
    model, table = Formula(name), make_table(codes)
    np.testing.assert_allclose(predict_saved_model(xplain, model, table), model.predict(table))


@pytest.mark.parametrize(
    "name", ["number lookup", "cast number lookup", "arithmetic", "cast", "unused"]
)
def test_codes_reach_model_as_numbers(xplain, name):
    model, table = Formula(name), make_table(["90210", "02134", "10001"])
    np.testing.assert_allclose(
        predict_saved_model(xplain, model, table), model.predict(table.astype(int))
    )


@pytest.mark.parametrize("name", ["text lookup", "padded lookup"])
def test_removed_leading_zeros_are_restored(xplain, name):
    model, table = Formula(name), make_table(["90210", "02134", "10001"])
    np.testing.assert_allclose(
        predict_saved_model(xplain, model, table.astype(int)), model.predict(table)
    )


def test_leading_zeros_without_evidence_are_resolved_by_option(xplain):
    model, table = Formula("first digit"), make_table(["90210", "02134", "03301"])
    with pytest.raises(InputError, match=r"line 3.*'02134'.*--number-columns.*--text-columns"):
        predict_saved_model(xplain, model, table)
    as_text = predict_saved_model(xplain, model, table, text_columns=["code"])
    np.testing.assert_allclose(as_text, model.predict(table))
    as_numbers = predict_saved_model(xplain, model, table, number_columns=["code"])
    np.testing.assert_allclose(as_numbers, model.predict(table.astype(int)))


@pytest.mark.parametrize("name", ["coerce", "text lookup", "unused"])
def test_mostly_numeric_column_stays_text_for_model_that_accepts_text(xplain, name):
    model, table = Formula(name), make_table(["90210", "10001", "94105", "other"])
    np.testing.assert_allclose(predict_saved_model(xplain, model, table), model.predict(table))


def test_non_numeric_value_is_rejected_for_numeric_model(xplain):
    model, table = Formula("number lookup"), make_table(["90210", "10001", "94105", "?"])
    with pytest.raises(InputError, match=r"line 5, column 'code': '\?' is not a number"):
        predict_saved_model(xplain, model, table)
    expected = model.predict(table.apply(pd.to_numeric, errors="coerce"))
    np.testing.assert_allclose(predict_saved_model(xplain, model, table, missing=["?"]), expected)


@pytest.mark.parametrize(
    ("name", "codes"),
    [("date lookup", ["2024-01-31", "2024-02-29"]), ("month", ["20240131", "20240229"])],
)
def test_dates_reach_model_as_text_where_only_text_has_effect(xplain, name, codes):
    model, table = Formula(name), make_table(codes)
    np.testing.assert_allclose(predict_saved_model(xplain, model, table), model.predict(table))


class DateFormula:
    feature_names_in_ = ("opened",)

    def __init__(self, name):
        self.name = name

    def predict(self, rows):
        return FORMULAS[self.name](rows["opened"]).to_numpy(dtype=float)


def test_spreadsheet_day_numbers_are_rejected_only_by_model_of_dates(xplain):
    table = pd.DataFrame({"opened": 45_000 + 9 * AGES})
    with pytest.raises(InputError, match="day numbers"):
        predict_saved_model(xplain, DateFormula("month"), table)
    assert (
        predict_saved_model(xplain, DateFormula("arithmetic"), table).tolist()
        == (table.opened // 1000).tolist()
    )


def test_several_utc_offsets_need_zone_only_if_model_reads_clock(xplain):
    local = pd.date_range("2020-01-01 00:30", periods=len(AGES), freq="5D", tz="Europe/Paris")
    table = pd.DataFrame({"code": local, "age": AGES})
    model = Formula("instant")
    np.testing.assert_allclose(predict_saved_model(xplain, model, table), model.predict(table))
    model = Formula("hour")
    with pytest.raises(InputError, match="--time-zone UTC"):
        predict_saved_model(xplain, model, table)
    for zone in ("Europe/Paris", "UTC"):
        expected = model.predict(table.assign(code=local.tz_convert(zone)))
        np.testing.assert_allclose(
            predict_saved_model(xplain, model, table, time_zone=zone), expected
        )
    with pytest.raises(InputError, match="IANA name"):
        predict_saved_model(xplain, model, table, time_zone="Paris")


def test_durations_reach_model_as_timedeltas(xplain):
    durations = pd.Series(pd.to_timedelta(AGES * 3701 - 100_000, unit="s")).mask(AGES == 30)
    model, table = Formula("duration"), pd.DataFrame({"code": durations, "age": AGES})
    rows = xplain("shap", model, table)["rows"]
    assert [row["prediction"] for row in rows] == pytest.approx(model.predict(table), abs=1e-4)


@pytest.mark.parametrize("is_bundle", [False, True])
def test_dict_vectorizer_receives_records(xplain, is_bundle):
    table = CREDIT[["Job", "Age", "Records", "Amount"]][:200]
    records = table.fillna("other").to_dict("records")
    vectorizer, forest = DictVectorizer(), RandomForestRegressor(3, max_depth=3, random_state=0)
    pipeline = make_pipeline(vectorizer, forest).fit(records, CREDIT.Price[:200])
    saved = (vectorizer, forest) if is_bundle else pipeline
    result = xplain("shap", saved, table.fillna("other"))
    assert (result["method"], sorted(result["features"])) == ("tree", sorted(table))
    assert [row["prediction"] for row in result["rows"]] == pytest.approx(pipeline.predict(records))


def add_polars_ratio(frame):
    ratio = (pl.col("Amount") / pl.col("Price")).alias("ratio")
    return frame.with_columns(ratio, (pl.col("Records") == "yes").cast(pl.Float64))


def test_polars_pipeline_receives_polars_frame(xplain):
    table = CREDIT[["Amount", "Price", "Records"]][:60]
    pipeline = make_pipeline(FunctionTransformer(add_polars_ratio), Ridge())
    expected = pipeline.fit(pl.from_pandas(table), AGES).predict(pl.from_pandas(table))
    rows = xplain("shap", pipeline, table)["rows"]
    assert [row["prediction"] for row in rows] == pytest.approx(expected)


def test_text_pipeline_accepts_column_that_contains_its_terms(xplain):
    table = pd.DataFrame({"city": "Paris", "review": ["good one", "bad one", None] * 10, "n": 3})
    texts = table.review.fillna("")
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, [1, 0, 0] * 10)
    expected = pipeline.predict_proba(texts)[:, 1]
    result = xplain("shap", pipeline, table, "--unit", "probability")
    assert result["features"] == ["review"]
    assert [row["prediction"] for row in result["rows"]] == pytest.approx(expected)
    two_texts = table.assign(title="bad one")
    with pytest.raises(InputError, match="--text 'review', or --text 'title'"):
        prepare_saved_model(xplain, pipeline, two_texts)
    np.testing.assert_allclose(
        predict_saved_model(xplain, pipeline, two_texts, columns=["review"]), expected
    )
