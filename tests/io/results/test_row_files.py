"""A rows file has the same rows as the JSON, and no spreadsheet formulas."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from tests.helpers.process import make_linear_case
from xplain_cli.io.results import row_files
from xplain_cli.io.results.spreadsheet import encode_csv
from xplain_cli.results.result import ChunkedRows

PER_ROW_COMMANDS = [
    ["shap"],
    ["lime", "--top", 3],
    ["counterfactual"],
    ["reasons", "--refused", "bad"],
]


def flatten_value(value, name=None):
    if not isinstance(value, dict | list):
        return {} if value is None else {name: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    children = [
        flatten_value(item, key if name is None else f"{name}.{key}") for key, item in items
    ]
    return {key: item for child in children for key, item in child.items()}


def parse_csv(content):
    return list(csv.reader(io.StringIO(content.decode(), newline="")))


def write_and_read(format, chunks, features=()):
    stream = io.BytesIO()
    row_files.write_rows(stream, format, ChunkedRows(chunks, list, sum(map(len, chunks))), features)
    return parquet.read_table(stream) if format == "parquet" else parse_csv(stream.getvalue())


@pytest.mark.parametrize("arguments", PER_ROW_COMMANDS, ids=lambda arguments: arguments[0])
def test_every_format_contains_the_rows_of_the_json(xplain, short_credit_sample, arguments):
    command, *options = arguments

    def run_and_read(format):
        result = xplain(command, *short_credit_sample, "--sample", 25, *options, "--format", format)
        if format == "json":
            return result["rows"]
        assert "rows" not in result
        assert result["rows_file"] in result["run"]["files"]
        return (xplain.out / result["rows_file"]).read_bytes()

    rows = run_and_read("json")
    flat = [flatten_value(row) for row in rows]
    assert rows
    assert [json.loads(record) for record in run_and_read("jsonl").splitlines()] == rows
    table = parquet.read_table(io.BytesIO(run_and_read("parquet")))
    texts = {column.name for column in table.schema if column.type == "string"}
    typed = [{k: str(v) if k in texts else v for k, v in row.items()} for row in flat]
    assert list(map(flatten_value, table.to_pylist())) == typed
    assert texts & {"id", "prediction", "decision"} == {"decision"}
    header, *records = parse_csv(run_and_read("csv"))
    nonempty_fields = [
        {k: field for k, field in zip(header, record, strict=True) if field} for record in records
    ]
    parsed = [
        {k: v if k in texts else json.loads(v) for k, v in row.items()} for row in nonempty_fields
    ]
    assert parsed == [{k: v for k, v in row.items() if v != ""} for row in typed]


def test_a_commands_own_csv_keeps_its_name(xplain, samples):
    options = ["--sample", 25, "--refused", "bad", "--format", "csv"]
    assert xplain("reasons", *samples["credit"], *options)["rows_file"] == "reasons-rows.csv"
    assert "reason_1" in pd.read_csv(xplain.out / "reasons.csv")


def test_a_command_without_rows_ignores_the_format(xplain):
    result = xplain("surrogate", *make_linear_case(rows=300), "--format", "parquet")
    assert "rows_file" not in result
    assert not list(xplain.out.glob("*.parquet"))


def test_ids_stay_as_written_and_numbers_stay_numbers(xplain):
    model, frame = make_linear_case(rows=3)
    flags = ["--id", "k", "--format", "parquet", "--background", frame]
    xplain("shap", model, frame.assign(k=["007", "08", "9"]), *flags)
    table = pd.read_parquet(xplain.out / "shap.parquet")
    assert list(table["id"]) == ["007", "08", "9"]
    np.testing.assert_allclose(table["values.b"], 2 * (frame["b"] - frame["b"].mean()))


def test_columns_and_types_first_seen_late_are_kept():
    first, second = {"id": 0, "to": {"a": 1}, "n": 1}, {"id": 1, "to": {"a": "x", "b": 2}, "n": 1.5}
    assert write_and_read("parquet", [[first], [], [second]]).to_pydict() == {
        "id": [0, 1],
        "to.a": ["1", "x"],
        "to.b": [None, 2],
        "n": [1.0, 1.5],
    }
    assert write_and_read("csv", [[first], [second]]) == [
        ["id", "to.a", "to.b", "n"],
        ["0", "1", "", "1"],
        ["1", "x", "2", "1.5"],
    ]


def test_a_field_by_feature_has_every_features_column_in_the_models_order():
    table = write_and_read("parquet", [[{"weights": {"c": 1.0, "a": 2.0}}]], ["a", "b", "c"])
    assert table.column_names == ["weights.a", "weights.b", "weights.c"]


def test_names_with_dots_do_not_collide():
    table = write_and_read("parquet", [[{"x": {"a.b": {"c": 1}, "a": {"b.c": 2}}}]])
    assert table.to_pydict() == {"x.a.b.c": [1], "x.a.b.c (2)": [2]}


def test_nan_is_missing_in_every_format():
    chunks = [[{"id": 0, "x": np.nan}, {"id": 1, "x": np.float32(0.5)}, {"id": 2, "x": np.inf}]]
    assert write_and_read("parquet", chunks)["x"].to_pylist() == [None, 0.5, None]
    assert [record[1] for record in write_and_read("csv", chunks)] == ["x", "", "0.5", ""]


def test_integers_that_overflow_int64_are_written():
    chunks = [[{"x": 1}], [{"x": int(1e20)}]]
    assert write_and_read("parquet", chunks)["x"].to_pylist() == [1, 1e20]
    assert [float(x) for (x,) in write_and_read("csv", chunks)[1:]] == [1, 1e20]


def test_rows_whose_keys_come_in_another_order_keep_their_values():
    table = write_and_read("parquet", [[{"w": {"a": 1, "b": 2}}, {"w": {"b": 3, "a": 4}}]])
    assert table.to_pydict() == {"w.a": [1, 4], "w.b": [2, 3]}


def test_no_rows_still_make_a_readable_file():
    assert write_and_read("parquet", []).num_rows == 0
    assert write_and_read("csv", []) == [["id"]]


def test_parquet_is_written_in_groups_of_bounded_size(monkeypatch):
    monkeypatch.setattr(row_files, "_ROW_GROUP_BYTES", 1600)
    table = write_and_read("parquet", [[{"x": 100 * n + k} for k in range(100)] for n in range(7)])
    assert table["x"].to_pylist() == list(range(700))
    assert table["x"].num_chunks == 4


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+2", "@SUM(A1)", "\t=1", "\r=1", " =1", "＝1"])
def test_formula_text_is_escaped(text):
    assert parse_csv(b"".join(encode_csv([text], [[text]]))) == [[f"'{text}"]] * 2
    assert write_and_read("csv", [[{text: text}]]) == [[f"'{text}"]] * 2


@given(st.floats(allow_nan=False, allow_infinity=False) | st.integers())
def test_numbers_stay_numbers_even_when_they_come_as_text(number):
    _, record = parse_csv(b"".join(encode_csv(["a", "b"], [[number, str(number)]])))
    assert record == [str(number)] * 2


def test_formula_in_an_id_is_escaped(xplain):
    model, frame = make_linear_case(rows=2)
    flags = ["--id", "k", "--format", "csv", "--background", frame]
    xplain("shap", model, frame.assign(k=["=1+1", "-7"]), *flags)
    ids = [record[0] for record in parse_csv((xplain.out / "shap.csv").read_bytes())]
    assert ids == ["id", "'=1+1", "-7"]
