"""An in-memory table gives the rows of its file, and is not modified."""

import csv
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.helpers.estimators import get_records
from xplain_cli.data.columns import FeatureSpec, InputSignature
from xplain_cli.data.options import DataOptions
from xplain_cli.exceptions import InputError
from xplain_cli.io.tables import memory
from xplain_cli.io.tables.loading import make_explanation_data, parse_tables, read_tables
from xplain_cli.io.tables.sources import open_source

NUMBER = FeatureSpec("number")
NAMED = InputSignature(("a", "b"), (NUMBER, NUMBER))
UNNAMED = InputSignature(None, (NUMBER, NUMBER))
NUMBERS = pd.DataFrame({"a": [1.0, 2.5, 3.0], "b": [4, 5, 6]})
DAYS = pd.to_datetime(["2024-01-02", None, "2024-07-04"])
COLUMNS = {
    "float": [1.125, np.nan, 800],
    "float32": np.array([0.5, 1.25, np.nan], np.float32),
    "integer": [1, 2, 2**40],
    "boolean": [True, False, True],
    "nullable integer": pd.array([1, None, 3], "Int64"),
    "nullable float": pd.array([1.5, None, 3], "Float64"),
    "nullable boolean": pd.array([True, None, False], "boolean"),
    "string": pd.array(["x", None, "Köln"], "string"),
    "python string": pd.array(["x", None, "Köln"], "string[python]"),
    "arrow string": pd.array(["x", None, "y"], pd.ArrowDtype(pa.string())),
    "object strings": np.array(["x", np.nan, None], object),
    "object numbers": np.array([np.int64(1), 1.125, pd.NA], object),
    "object booleans": np.array([True, np.nan, False], object),
    "mixed": np.array(["x", 1, 2.5], object),
    "decimal": [Decimal("1.50"), None, Decimal(2)],
    "all missing": [None] * 3,
    "categorical": pd.Categorical(["y", None, "x"], ["unused", "x", "y"]),
    "integer categorical": pd.Categorical([2, None, 1]),
    "interval categorical": pd.cut([1, 7, 99], [0, 5, 10]),
    "period": pd.PeriodIndex(["2024Q1", None, "2024Q3"], freq="Q"),
    "sparse": pd.arrays.SparseArray([0.0, 1.5, np.nan]),
    "datetime": DAYS,
    "utc datetime": DAYS.tz_localize("UTC"),
    "object dates": [date(2024, 1, 2), datetime(2024, 1, 2, 3, 4), None],
    "duration": pd.to_timedelta(["1 days", None, "2 days 03:00:00"]),
}


def load_data(table, signature=NAMED, background=None, **settings):
    options = DataOptions(**settings)
    parsed = parse_tables(read_tables(table, options, background), signature, options)
    return make_explanation_data(parsed, (), options)


@pytest.mark.parametrize("dtype", COLUMNS)
def test_frame_matches_its_csv_and_is_not_modified(tmp_path, monkeypatch, dtype):
    monkeypatch.setattr(memory, "_ROWS_PER_CHUNK", 2)
    frame = pd.DataFrame({"a": COLUMNS[dtype], "b": 0.5})
    original, signature = frame.copy(), InputSignature(("a", "b"), (FeatureSpec(), NUMBER))
    frame.to_csv(tmp_path / "table.csv", index=False)
    expected = get_records(load_data(tmp_path / "table.csv", signature).rows)
    actual = load_data(frame, signature, background=frame)
    assert get_records(actual.rows) == get_records(actual.background) == expected
    assert open_source(frame).sha256 == open_source(original).sha256
    pd.testing.assert_frame_equal(frame, original)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table, pa.record_batch])
def test_frames_and_arrow_tables_match_parquet(tmp_path, convert):
    dtypes = ["float", "nullable integer", "boolean", "string", "categorical", "duration"]
    frame = pd.DataFrame({dtype: COLUMNS[dtype] for dtype in dtypes})
    frame["local time"] = DAYS.tz_localize("Europe/Paris")
    signature = InputSignature(tuple(frame), None)
    frame["unused"] = [[1], [2], []]
    frame.to_parquet(tmp_path / "table")
    expected = load_data(tmp_path / "table", signature)
    actual = load_data(convert(frame), signature)
    assert repr(actual.columns) == repr(expected.columns)
    assert get_records(actual.rows) == get_records(expected.rows)
    assert len(open_source(convert(frame)).sha256) == 64


@pytest.mark.parametrize("signature", [NAMED, UNNAMED])
def test_named_index_is_a_column_only_when_requested(signature):
    frame = NUMBERS.set_axis(pd.MultiIndex.from_arrays([[7, 8, 9], list("xyz")], names=["k", None]))
    rows = load_data(frame, signature, id="k").rows
    assert rows.ids.tolist() == ["7", "8", "9"]
    assert rows.feature_matrix.tolist() == NUMBERS.to_numpy().tolist()
    assert load_data(frame, signature).rows.ids.tolist() == [0, 1, 2]


def test_empty_text_is_not_missing_if_the_model_has_both_categories():
    spec = FeatureSpec("category", ("", "x"), has_missing_category=True)
    for texts in (["", None, "x"], ["", "x"]):
        rows = load_data(pd.DataFrame({"a": texts}), InputSignature(("a",), (spec,))).rows
        assert [values["a"] for _, values in get_records(rows)] == texts


def test_integer_column_labels_are_matched_as_text():
    signature = InputSignature((5, 3), (NUMBER, NUMBER))
    data = load_data(pd.DataFrame({3: [1], 5: [2]}), signature)
    assert data.rows.get_row_values(0) == {"5": 2, "3": 1}
    assert [column.key for column in data.columns] == [5, 3]


@pytest.mark.parametrize("signature", [NAMED, UNNAMED])
def test_array_columns_are_taken_by_position(signature):
    array = NUMBERS.to_numpy()
    for table, background in ((array, array), (array, NUMBERS), (NUMBERS, array)):
        data = load_data(table, signature, background)
        assert data.rows.feature_matrix.tolist() == array.tolist()
        assert data.background.feature_matrix.tolist() == array.tolist()
        assert not np.shares_memory(data.rows.feature_matrix, array)
    labeled = np.column_stack([[7, 8, 9], array])
    for background in (labeled, array):
        data = load_data(labeled, signature, background, target="0")
        assert data.rows.target.ravel().tolist() == [7, 8, 9]
        assert data.background.feature_matrix.tolist() == array.tolist()
        assert (data.background.target is None) == (background is array)


def test_digest_depends_on_content_and_not_on_memory_layout():
    frame = NUMBERS.assign(c=["ab", "c", None])
    variants = [
        frame,
        frame[::-1],
        frame.assign(c=["a", "bc", None]),
        frame.assign(c=["ab", None, "c"]),
        frame.assign(a=[1.0, 2.5, np.nan]),
        frame.rename(columns={"c": "d"}),
        frame.rename_axis("key"),
    ]
    assert len({open_source(variant).sha256 for variant in variants}) == len(variants)
    sliced = pa.concat_tables([pa.table(frame)] * 2).slice(3)
    for table in (sliced, pl.from_pandas(frame), frame.astype({"c": "category"})):
        assert open_source(table).sha256 == open_source(frame).sha256


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (NUMBERS.assign(b=[1, "x", 3]), "data, row 1, column 'b': 'x' is not a number"),
        (NUMBERS.assign(b=[[1], [2], [3]]), "column 'b' must hold one number.*got list"),
        (pa.table({"a": [1], "b": [[1]]}), "column 'b' must hold one number.*got list"),
        (NUMBERS[["a"]], "data lacks columns that the model needs: 'b'"),
        (NUMBERS[["a", "b", "a"]], "more than one column called 'a'"),
        (NUMBERS[:0], "no rows"),
        (np.zeros((2, 3)), "takes 2 columns, and the array data has 3"),
        (np.zeros(2), r"got shape \(2,\)"),
        (NUMBERS.a, "must be a path.*got Series"),
        (pl.from_pandas(NUMBERS).lazy(), "got LazyFrame"),
        ([[1, 2]], "got list"),
    ],
)
def test_invalid_table_is_rejected(table, message):
    with pytest.raises(InputError, match=message):
        load_data(table)


def test_sheet_option_is_rejected_for_a_frame():
    with pytest.raises(InputError, match="--background-sheet applies to a workbook"):
        load_data(NUMBERS, background=NUMBERS, background_sheet="train")


def test_csv_field_size_limit_is_restored(tmp_path):
    limit, long_text = csv.field_size_limit(), "x" * 200_000
    (tmp_path / "table.csv").write_text(f'id,a,b\n"{long_text}\n",1,2\n')
    assert load_data(tmp_path / "table.csv", id="id").rows.ids.tolist() == [f"{long_text}\n"]
    assert csv.field_size_limit() == limit < len(long_text)
