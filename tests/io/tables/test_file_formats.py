"""Every file format gives the rows of the clean CSV."""

import io
import json
import sys
import tracemalloc
import zipfile
from compression import bz2, gzip, lzma, zstd
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from tests.helpers.estimators import get_records
from xplain_cli.api.request import CommonOptions
from xplain_cli.data.columns import FeatureSpec, InputSignature
from xplain_cli.data.options import DataOptions
from xplain_cli.exceptions import InputError
from xplain_cli.io.tables import limits
from xplain_cli.io.tables.file_source import STANDARD_INPUT, FileSource
from xplain_cli.io.tables.loading import make_explanation_data, parse_tables, read_tables
from xplain_cli.io.tables.readers import open_table

FRAME = pd.DataFrame(
    {
        "id": ["007", "008", "x", "y"],
        "region": ["EU", "EU", "NA", "São Paulo/SP"],
        "count": [800, 2, -3, 2**40],
        "ratio": [2, 1.125, np.nan, 3.375],
        "noise": [0.5, 1e-9, 12.25, -7.0],
        "active": [True, False, True, True],
        "opened": pd.to_datetime(["2024-01-02", "2024-03-04", None, "1999-12-31"]),
    }
)
COLUMNS = {
    "region": FeatureSpec("category", ("EU", "NA", "São Paulo/SP")),
    "count": FeatureSpec("number"),
    "ratio": FeatureSpec("number"),
    "noise": FeatureSpec("number"),
    "active": FeatureSpec(),
    "opened": FeatureSpec(),
}
SIGNATURE = InputSignature(tuple(COLUMNS), tuple(COLUMNS.values()))
CSV = FRAME.to_csv(index=False).encode()
JSON_LINES = FRAME.to_json(orient="records", lines=True, date_format="iso").encode()
SMALL_CSV = "a,b\n1,2\n"
SMALL_ROWS = [["a", "b"], [1, 2]]


def make_zip(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def make_workbook(hidden=(), **sheets):
    workbook, content = openpyxl.Workbook(), io.BytesIO()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
    workbook.save(content)
    return content.getvalue()


def replace_in_sheet(workbook, old, new):
    with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    sheet = members["xl/worksheets/sheet1.xml"].replace(b" />", b"/>").replace(b"<v></v>", b"<v/>")
    assert old in sheet
    return make_zip(members | {"xl/worksheets/sheet1.xml": sheet.replace(old, new)})


def write_excel(frame):
    content = io.BytesIO()
    frame.to_excel(content, index=False)
    return content.getvalue()


def load_data(path, signature=SIGNATURE, **options):
    common_options = CommonOptions(**options)
    return make_explanation_data(
        parse_tables(read_tables(path, common_options), signature, common_options),
        (),
        common_options,
    )


@pytest.fixture(scope="module")
def expected(read_data):
    return get_records(read_data(CSV, SIGNATURE, id="id").rows)


WRITERS = {
    "gzip": lambda: gzip.compress(CSV),
    "bz2": lambda: bz2.compress(CSV),
    "xz": lambda: lzma.compress(CSV),
    "zstd": lambda: zstd.compress(CSV),
    "zstd frames": lambda: zstd.compress(CSV[:30]) + zstd.compress(CSV[30:]),
    "zip": lambda: make_zip({"export": CSV}),
    "zip with other files": lambda: make_zip(
        {"d/": "", "d/t.csv": CSV, "README.txt": "Notes", "__MACOSX/d/._t.csv": b"\0"}
    ),
    "json lines": lambda: JSON_LINES,
    "json lines, windows": lambda: b"\xef\xbb\xbf" + JSON_LINES.replace(b"\n", b"\r\n\r\n"),
    "zstd json lines": lambda: zstd.compress(JSON_LINES),
    "xlsx": lambda: write_excel(FRAME),
    "zip of xlsx": lambda: make_zip({"t.xlsx": write_excel(FRAME)}),
    "gzip parquet": lambda: gzip.compress(FRAME.to_parquet()),
}


@pytest.mark.parametrize("file_format", WRITERS)
def test_format_matches_csv_as_data_background_and_stdin(
    tmp_path, monkeypatch, expected, file_format
):
    content, path = WRITERS[file_format](), tmp_path / "table"
    path.write_bytes(content)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    data = load_data(STANDARD_INPUT, id="id", background=path)
    assert get_records(data.rows) == get_records(data.background) == expected
    assert get_records(load_data(path, id="id").rows) == expected
    assert data.warnings == []


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, zstd.compress])
def test_truncated_stream_is_rejected(read_data, compress):
    with pytest.raises(InputError, match="damaged or cut short"):
        read_data(compress(CSV)[:-6], SIGNATURE)


@pytest.mark.parametrize("name", ["BZh9", "PK", "PAR1", "{a}", '{"a"}'])
def test_csv_that_starts_like_another_format_is_read(read_values, name):
    assert read_values(f"{name},a,b\n0,1,2\n") == [[1, 2]]


def test_parquet_parts_are_read_in_numeric_order_with_their_own_types(tmp_path):
    for index in range(12):
        frame = pd.DataFrame({"a": [index if index < 5 else index + 0.5], "b": [index]})
        frame[["a", "b"] if index % 2 else ["b", "a"]].to_parquet(tmp_path / f"part.{index}")
    for name in ("_SUCCESS", ".part.0.crc", "README.md", "manifest.json"):
        (tmp_path / name).write_text("x")
    rows = load_data(tmp_path, InputSignature(("a", "b"), (FeatureSpec("number"),) * 2)).rows
    assert rows.feature_matrix.tolist() == [[i if i < 5 else i + 0.5, i] for i in range(12)]


@pytest.mark.parametrize("keys", [["region"], ["id"], ["region", "active"]])
def test_partition_keys_are_columns(tmp_path, expected, keys):
    FRAME.to_parquet(tmp_path, partition_cols=keys)
    data = load_data(tmp_path, id="id", background=tmp_path)
    assert dict(get_records(data.rows)) == dict(get_records(data.background)) == dict(expected)
    assert open_table(FileSource(tmp_path), [], DataOptions()).names == list(FRAME)


def test_null_partition_is_missing_and_unrecorded_position_is_reported(tmp_path):
    parquet.write_to_dataset(pa.table({"a": [1, None], "b": [3, 4]}), tmp_path, ["a"])
    rows = load_data(tmp_path, InputSignature(("a", "b"), (FeatureSpec("number"),) * 2)).rows
    assert [rows.get_row_values(row) for row in range(2)] == [{"a": 1, "b": 3}, {"a": None, "b": 4}]
    table = open_table(FileSource(tmp_path), [], DataOptions())
    assert [table.names[index] for index in table.unordered_columns] == ["a"]


def test_directory_digest_covers_partition_values(tmp_path):
    FRAME.to_parquet(tmp_path, partition_cols=["id"])
    before = FileSource(tmp_path).sha256
    (tmp_path / "id=x").rename(tmp_path / "id=xx")
    assert FileSource(tmp_path).sha256 != before


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("1.parquet", FRAME.drop(columns="count").to_parquet(), "1.parquet lacks .*'count'"),
        ("1.parquet", b"", "do not read as Parquet: '1.parquet'"),
        ("1.parquet", FRAME.to_parquet()[:-9], "1.parquet does not read as Parquet"),
        ("more.csv", CSV, "do not read as Parquet: 'more.csv'"),
        ("_delta_log/0.json", b"{}", "deleted rows"),
    ],
    ids=["column", "empty", "truncated", "csv", "delta"],
)
def test_inconsistent_directory_is_rejected(tmp_path, name, content, message):
    FRAME.to_parquet(tmp_path / "0.parquet")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_data(tmp_path)


def test_shap_reads_parquet_directory(xplain, samples):
    model, path = samples["penguins"]
    frame, directory = pd.read_csv(path), xplain.directory / "parts"
    directory.mkdir()
    frame[:100].to_parquet(directory / "0.parquet")
    frame[100:].to_parquet(directory / "1.parquet")
    expected_rows = xplain("shap", model, path, "--rows", "98-101")["rows"]
    assert xplain("shap", model, directory, "--rows", "98-101")["rows"] == expected_rows


def test_json_lines_with_omitted_keys_nan_and_nested_extras(read_values):
    lines = ['{"b": 1, "tags": [1]}'] * 1200 + ['{"a": NaN, "b": "NA"}', '{"a": 1.125, "b": "2"}']
    assert read_values("\n".join(lines))[-3:] == [[None, 1], [None, None], [1.125, 2]]


def test_json_lines_keep_long_integer_ids(read_data):
    ids = [2**53 + 1, 2**70]
    content = "\n".join(json.dumps({"id": value, "a": 1, "b": 2}) for value in ids)
    assert read_data(content, id="id").rows.ids.tolist() == list(map(str, ids))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"a": 1, "b"', "line 3 is not a JSON object"),
        ("[1, 2]", "line 3 is not a JSON object"),
        ('{"a": {"x": 1}, "b": 2}', "line 3: 'a' holds a list or an object"),
        ('{"a": "oops", "b": 2}', "line 3, column 'a': 'oops'"),
        ('{"a": "1.000", "b": 2}', "line 3, column 'a': '1.000' is ambiguous"),
    ],
)
def test_json_lines_error_names_the_line(read_data, line, message):
    with pytest.raises(InputError, match=message):
        read_data('{"a": 800, "b": 2}\n\n' + line)


@given(st.lists(st.none() | st.just("NA") | st.integers(-(10**7), 10**7), min_size=1))
def test_stored_numbers_are_never_ambiguous(read_values, thousandths):
    numbers = [n / 1000 if isinstance(n, int) else n for n in thousandths]
    content = "\n".join(json.dumps({"a": a, "b": 1}) for a in [2, *numbers])
    expected_rows = [[None if a == "NA" else a, 1] for a in [2, *numbers]]
    assert read_values(content) == read_values(content, missing=["?"]) == expected_rows


def test_sheet_with_title_margins_and_side_notes(read_values):
    rows = [["Applicants"], [], [None, "a", "b\n", None, "Check"], [None, 1, "NA"], [None, 3, 4.5]]
    assert read_values(make_workbook(data=[*rows, [], [None] * 9 + ["note"]])) == [
        [1, None],
        [3, 4.5],
    ]


def test_sheet_is_read_past_its_declared_dimension(read_values):
    workbook = make_workbook(data=[*SMALL_ROWS, [3, 4]])
    assert read_values(replace_in_sheet(workbook, b'"A1:B3"', b'"A1:A2"')) == [[1, 2], [3, 4]]


def test_formula_is_read_as_its_saved_result(read_values):
    workbook = make_workbook(data=[["a", "b", "c"], [1, "=A2*2", "=1"]])
    with pytest.raises(InputError, match="row 2, column 'b' is a formula with no saved result"):
        read_values(workbook)
    assert read_values(replace_in_sheet(workbook, b"A2*2</f><v/>", b"A2*2</f><v>2</v>")) == [[1, 2]]
    empty_result = replace_in_sheet(workbook, b'<c r="B2">', b'<c r="B2" t="str">')
    assert read_values(empty_result) == [[1, None]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[], ["#DIV/0!", 2]], "row 4, column 'a': '#DIV/0!'"),
        ([["1.000", 2]], "row 3, column 'a': '1.000' is ambiguous"),
        ([[datetime(2024, 5, 1), 2]], "row 3, column 'a': '2024-05-01' is not a number"),
    ],
)
def test_sheet_error_names_the_cell(read_data, rows, message):
    with pytest.raises(InputError, match=message):
        read_data(make_workbook(data=SMALL_ROWS + rows))


def test_totals_row_in_sheet_is_rejected(read_data):
    rows = [["id", "a", "b"], ["x", 1, 2], ["y", 3, 4], ["Total", 4, 6]]
    with pytest.raises(InputError, match=r"row 4 .*is the sum of the rows above"):
        read_data(make_workbook(data=rows))


def test_column_names_select_the_sheet_or_member(read_data):
    legend = [["column", "meaning"], ["a", "age"], ["b", "income"]]
    workbook = make_workbook(["old"], legend=legend, empty=[], data=SMALL_ROWS, old=SMALL_ROWS)
    archive = make_zip({"legend.csv": "column,meaning\na,age\n", "data": "", "t.csv": SMALL_CSV})
    for content, name in ((workbook, "data"), (archive, "t.csv")):
        data = read_data(content)
        assert data.rows.feature_matrix.tolist() == [[1, 2]]
        assert [r.value for r in data.resolutions if r.subject == "sheet"] == [name]


@pytest.mark.parametrize("container", ["workbook", "zip"])
def test_several_candidate_tables_need_sheet_option(tmp_path, container):
    path, signature = tmp_path / "tables", InputSignature(("a", "b"), (FeatureSpec("number"),) * 2)
    if container == "zip":
        path.write_bytes(make_zip({"train": SMALL_CSV, "test": "a,b\n3,4\n"}))
    else:
        path.write_bytes(make_workbook(train=SMALL_ROWS, test=[["a", "b"], [3, 4]]))
    with pytest.raises(InputError, match=r"'train', 'test'. Select one with --sheet"):
        load_data(path, signature)
    with pytest.raises(InputError, match="Select one with --background-sheet"):
        load_data(path, signature, sheet="test", background=path)
    with pytest.raises(InputError, match="Did you mean 'test'"):
        load_data(path, signature, sheet="tests")
    data = load_data(path, signature, sheet="test", background=path, background_sheet="train")
    assert (data.rows.feature_matrix.tolist(), data.background.feature_matrix.tolist()) == (
        [[3, 4]],
        [[1, 2]],
    )


def test_unreadable_member_is_still_a_candidate(read_data):
    with pytest.raises(InputError, match="several possible tables"):
        read_data(make_zip({"new.csv": "a,b,c\n1,2,Köln\n".encode("cp1252"), "old.csv": SMALL_CSV}))


def test_sheet_option_is_rejected_for_csv(read_data):
    with pytest.raises(InputError, match="--sheet applies to a workbook or a zip archive"):
        read_data(SMALL_CSV, sheet="data")


def test_row_limit_is_enforced_before_rows_are_held(read_data):
    content = gzip.compress(b"a,b\n") + gzip.compress(b"1,2\n" * 2_000_000) * 100
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="more than 50,000,000 rows") as error_info:
            read_data(content)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 20_000_000
    assert "--sample" not in str(error_info.value)


@pytest.mark.parametrize("file_format", ["gzip", "zip", "json lines", "xlsx", "gzip parquet"])
def test_value_limit_counts_columns_in_use(read_data, monkeypatch, file_format):
    monkeypatch.setattr(limits, "MAX_VALUES", 10)
    content = WRITERS[file_format]()
    assert len(read_data(content, ["count", "noise"]).rows) == 4
    with pytest.raises(InputError, match="of 6 columns in use, and the limit is 10 values"):
        read_data(content, SIGNATURE)


@pytest.mark.parametrize(
    ("limit", "file_format"),
    [
        *(("MAX_DECOMPRESSED_BYTES", name) for name in ("xz", "zip", "gzip parquet")),
        ("MAX_WORKBOOK_BYTES", "xlsx"),
        ("MAX_WORKBOOK_CELLS", "xlsx"),
    ],
)
def test_decompressed_size_limit_spares_plain_files(read_data, monkeypatch, limit, file_format):
    monkeypatch.setattr(limits, limit, 20)
    with pytest.raises(InputError, match=r"more than 20 (bytes|cells), which is the limit"):
        read_data(WRITERS[file_format](), SIGNATURE)
    assert len(read_data(CSV, SIGNATURE).rows) == 4
