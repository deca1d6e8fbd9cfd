"""The model determines how a table is parsed, and errors name the values that it rejects."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from tests.helpers.frames import make_normal_frame

NORMAL = make_normal_frame(200, "ab")
LINEAR = LinearRegression().fit(NORMAL, 10 * NORMAL.a)


def get_predictions(result):
    return [row["prediction"] for row in result["rows"]]


def write_csv(xplain, text):
    (xplain.directory / "typed.csv").write_text(text, encoding="utf-8")
    return xplain.directory / "typed.csv"


def fit_one_hot_model(frame, target):
    encode = make_column_transformer((OneHotEncoder(), ["c"]), remainder="passthrough")
    return make_pipeline(encode, LinearRegression()).fit(frame, target)


class MonthModel:
    feature_names_in_ = ("day", "a")

    def predict(self, rows):
        return rows["day"].dt.month + rows["a"]


class TextMonthModel(MonthModel):
    def predict(self, rows):
        return rows["day"].str[3:5].astype(float) + rows["a"]


class LogarithmModel:
    feature_names_in_ = ("a", "b")

    def predict(self, rows):
        return np.log(rows["a"].to_numpy(dtype=float))


def test_columns_are_matched_by_name(xplain):
    result = xplain("shap", LINEAR, NORMAL[["b", "a"]])
    assert result["features"] == ["a", "b"]
    assert result["summary"]["mean_abs"]["a"] > 1e6 * result["summary"]["mean_abs"]["b"]


def test_model_without_names_takes_columns_by_position(xplain):
    model = LinearRegression().fit(NORMAL.to_numpy(), 10 * NORMAL.a)
    frame = NORMAL.assign(y=0, key=range(200))[["key", "a", "y", "b"]]
    result = xplain("shap", model, frame, "--target", "y", "--id", "key")
    assert get_predictions(result) == pytest.approx(10 * NORMAL.a, abs=1e-4)
    assert (result["warnings"], result["resolutions"][0]["value"]) == ([], "'a', 'b'")
    assert "takes 2 columns" in xplain.get_error("shap", model, frame, "--id", "key")


@pytest.mark.parametrize(
    "categories", [("NA", "EU", "US"), ("None", "Low", "High"), ("02134", "10001", "94105")]
)
def test_categories_that_resemble_missing_or_numbers_are_preserved(xplain, categories):
    frame = pd.DataFrame({"c": categories * 100})
    model = fit_one_hot_model(frame, 100 * (frame.c == categories[0]))
    result = xplain("shap", model, frame, "--rows", "0-2")
    assert get_predictions(result) == pytest.approx([100, 0, 0], abs=1e-4)


def test_trailing_separator_does_not_shift_columns(xplain):
    result = xplain("shap", LINEAR, write_csv(xplain, "a,b\n" + "30,500,\n40,600,\n" * 10))
    assert get_predictions(result) == pytest.approx([300, 400] * 10)


@pytest.mark.parametrize(
    "model",
    [LGBMRegressor(verbose=-1), HistGradientBoostingRegressor(categorical_features="from_dtype")],
)
def test_categories_keep_the_codes_they_had_in_training(xplain, model):
    frame = pd.DataFrame({"c": pd.Categorical(["a", "b", "c"] * 100)})
    model.fit(frame, [0, 10, 5] * 100)
    result = xplain("shap", model, pd.DataFrame({"c": ["b", "c"]}))
    assert get_predictions(result) == pytest.approx([10, 5], abs=0.01)


def test_a_name_that_lightgbm_stored_with_underscores_is_printed_with_spaces(xplain):
    frame = NORMAL.rename(columns={"a": "loan amount"})
    model = LGBMRegressor(n_estimators=3, verbose=-1).fit(frame, NORMAL.a)
    assert xplain("shap", model, frame)["features"] == ["loan amount", "b"]


@pytest.mark.parametrize(
    ("labels", "expected_labels"), [([1, 2], "1, 2"), (["no", "yes"], "'no', 'yes'")]
)
def test_labels_outside_model_classes_are_rejected(xplain, labels, expected_labels):
    model = LogisticRegression().fit(NORMAL, (NORMAL.a > 0).astype(int))
    message = xplain.get_error("shap", model, NORMAL.assign(y=labels * 100), "--target", "y")
    assert f"labels ({expected_labels}) do not match the model's classes (0, 1)" in message


def test_bad_input_leaves_the_earlier_result_untouched(xplain):
    xplain("shap", LINEAR, NORMAL)
    before = (xplain.out / "shap.json").read_bytes()
    assert "Cannot read" in xplain.get_error("shap", LINEAR, xplain.directory / "absent.csv")
    assert "needs: 'b'" in xplain.get_error("shap", LINEAR, NORMAL[["a"]])
    assert "line 2, column 'b'" in xplain.get_error("shap", LINEAR, NORMAL.assign(b="x"))
    assert "is empty" in xplain.get_error("shap", LINEAR, write_csv(xplain, ""))
    assert "Did you mean 'a'?" in xplain.get_error("shap", LINEAR, NORMAL, "--id", "aa")
    assert (xplain.out / "shap.json").read_bytes() == before


def test_the_background_may_be_saved_differently_from_the_data(xplain):
    background = write_csv(xplain, "Reference rows\nB;A\n1,5;0,5\n2;1,5\n")
    result = xplain("shap", LINEAR, NORMAL.head(1), "--background", background)
    assert result["rows"][0]["base_value"] == pytest.approx(10)


def test_a_model_that_takes_dates_gets_dates_once_their_order_is_known(xplain):
    path = write_csv(xplain, "day,a\n" + "01/01/2024,0\n03/04/2024,0\n" * 10)
    message = xplain.get_error("shap", MonthModel(), path)
    assert "line 3, column 'day': '03/04/2024'" in message
    for order, month in (("day-first", 4), ("month-first", 3)):
        assert f"--date-order {order}" in message
        result = xplain("shap", MonthModel(), path, "--date-order", order)
        assert get_predictions(result) == [1, month] * 10


@pytest.mark.parametrize("field", ["soon", "31/02/2024", "01/25/2024"])
def test_invalid_date_error_names_the_field(xplain, field):
    path = write_csv(xplain, f"day,a\n25/01/2024,0\n26/01/2024,0\n{field},0\n")
    assert f"line 4, column 'day': '{field}' is not a date" in xplain.get_error(
        "shap", MonthModel(), path
    )


def test_a_model_that_takes_dates_as_text_gets_the_text(xplain):
    path = write_csv(xplain, "day,a\n" + "01/01/2024,0\n03/04/2024,0\n" * 10)
    assert get_predictions(xplain("shap", TextMonthModel(), path)) == [1, 4] * 10


def test_dates_can_be_encoder_categories(xplain):
    frame = pd.DataFrame({"c": pd.to_datetime(["2024-01-01", "2024-02-01"] * 10)})
    result = xplain("shap", fit_one_hot_model(frame, [1, 2] * 10), frame, "--rows", "0,1")
    assert get_predictions(result) == pytest.approx([1, 2])


def test_rejected_missing_values_are_named(xplain):
    frame = NORMAL.assign(b=NORMAL.b.mask(NORMAL.index.isin([3, 150])))
    assert "'b' is missing, as it is in rows 3, 150." in xplain.get_error("shap", LINEAR, frame)
    message = xplain.get_error("shap", LINEAR, NORMAL, "--background", frame)
    assert "rows 3, 150 of the background" in message
    assert len(xplain("shap", LINEAR, frame, "--background", NORMAL, "--rows", "0-2")["rows"]) == 3


def test_rejected_categories_are_named(xplain):
    frame = pd.DataFrame({"c": ["x", "y"] * 500, "a": 1.0})
    model = fit_one_hot_model(frame, frame.c == "x")
    frame.loc[333, "c"] = "z"
    message = xplain.get_error("shap", model, frame)
    expected = "categories of 'c' that it has never seen: 'z', in row 333. It knows 'x', 'y'."
    assert expected in message


@pytest.mark.parametrize("row", [0, 333])
def test_predictions_that_are_not_finite_name_their_rows(xplain, row):
    frame = pd.DataFrame({"id": [f"r{k}" for k in range(1000)], "a": 2.0, "b": range(1000)})
    frame.loc[[row, 777], "a"] = [-1, 0]
    message = xplain.get_error("shap", LogarithmModel(), frame, "--id", "id")
    assert "NaN or infinite" in message
    assert f"rows 'r{row}', 'r777'" in message


def test_invalid_number_is_named_for_model_without_declared_types(xplain):
    message = xplain.get_error(
        "shap", LogarithmModel(), write_csv(xplain, "a,b\n1,1\n2,1\n3 kg,1\n")
    )
    assert "line 4, column 'a': '3 kg' is not a number" in message


@pytest.mark.parametrize("rows", [1, 6])
def test_custom_text_model_error_suggests_text_option(xplain, rows):
    frame = pd.DataFrame({"review": ["good one", "bad one"] * 3})
    steps = FunctionTransformer(list), TfidfVectorizer(), LogisticRegression()
    model = make_pipeline(*steps).fit(frame["review"].tolist(), [1, 0] * 3)
    assert "--text COLUMN" in xplain.get_error("shap", model, frame[:rows], "--trust")


def test_missing_dummy_columns_error_names_their_source(xplain):
    frame = pd.DataFrame({"home": ["own", "rent"] * 3})
    model = LogisticRegression().fit(pd.get_dummies(frame), [1, 0] * 3)
    assert "dummies of 'home'" in xplain.get_error("shap", model, frame)


def test_empty_text_and_missing_are_distinguished_if_model_has_both(xplain):
    frame = pd.DataFrame({"note": pd.Series(["", np.nan, "a"] * 7, dtype=object), "n": 1})
    model = make_pipeline(OneHotEncoder(), LinearRegression()).fit(frame, [1, 2, 3] * 7)

    def predict_rounded(table, *flags):
        rows = xplain("shap", model, table, *flags)["rows"][:3]
        return [round(row["prediction"]) for row in rows]

    assert "could be either" in xplain.get_error("shap", model, frame)
    assert predict_rounded(frame.fillna("NA")) == [1, 2, 3]
    assert predict_rounded(frame, "--missing", "") == [2, 2, 3]
    assert predict_rounded(frame, "--missing", "NA") == [1, 1, 3]
