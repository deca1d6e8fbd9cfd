"""Every CSV dialect gives the same rows."""

import csv
import gzip
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xplain_cli import parallel
from xplain_cli.data.columns import FeatureSpec, InputSignature
from xplain_cli.exceptions import InputError
from xplain_cli.io.tables import delimited

ROWS = [[30, 500.5], [40, 600], [50, -7]]
CLEAN = "age,income\n30,500.5\n40,600\n50,-7\n"
NAMES = ["age", "income"]
UNNAMED_SIGNATURE = InputSignature(None, (FeatureSpec("number"),) * 2)
DIALECTS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("500.5", '"500,5"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "title": "Applicants, spring\n\n" + CLEAN.replace(",", ";"),
    "padded title": "Applicants,\n,\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty lines": CLEAN.replace("\n", "\n\n"),
    "line of spaces": CLEAN.replace("\n40", "\n  \n40"),
    "rows of separators": CLEAN.replace("\n40", "\n,\n40") + ",\n,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on rows": "age,income\n30,500.5,\n40,600,\n50,-7,\n",
    "trailing separator on one row": CLEAN.replace("600", "600,,"),
    "trailing separator on the header": CLEAN.replace("income", "income,"),
    "saved index": ",age,income\n0,30,500.5\n1,40,600\n2,50,-7\n",
    "index saved twice": ",Unnamed: 0,age,income\n0,0,30,500.5\n1,1,40,600\n2,2,50,-7\n",
    "spaces after separators": CLEAN.replace(",", ", "),
    "all quoted": '"age","income"\n"30","500.5"\n"40","600"\n"50","-7"\n',
    "names in capitals": CLEAN.upper(),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}


@pytest.mark.parametrize("columns", [NAMES, UNNAMED_SIGNATURE], ids=["named", "nameless"])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_dialect_gives_rows_of_clean_file(read_values, dialect, columns):
    assert read_values(DIALECTS[dialect], columns) == ROWS


def test_header_matching_ignores_case_spaces_and_order(read_data):
    rows = read_data("note, INCOME ,Age\nx,500,30\n", NAMES).rows
    assert rows.get_row_values(0) == {"age": 30, "income": 500}


def test_names_that_differ_only_in_case_keep_their_own_columns(read_values):
    assert read_values("A,a\n1,2\n", "aA") == [[2, 1]]
    with pytest.raises(InputError, match="lacks columns that the model needs: 'A'"):
        read_values("a,b\n1,2\n", "aA")


def test_a_repeated_name_matters_only_if_the_model_needs_it(read_values):
    assert read_values("x,a,x,b\n0,1,0,2\n") == [[1, 2]]
    with pytest.raises(InputError, match=r"more than one column called 'a' \(columns 1, 3\)"):
        read_values("a,b,a\n1,2,3\n")


def test_names_generated_by_pandas_are_matched(read_values):
    text = ",a,a\n1,2,3\n"
    assert read_values(text, list(pd.read_csv(io.StringIO(text)).columns)) == [[1, 2, 3]]


def test_a_file_without_a_header_does_not_lose_its_first_row(read_values):
    with pytest.raises(InputError, match="--header-line 0"):
        read_values("30,500\n40,600\n", UNNAMED_SIGNATURE)
    assert read_values("30,500\n40,600\n", UNNAMED_SIGNATURE, header_line=0) == [
        [30, 500],
        [40, 600],
    ]
    assert read_values("0,1\n40,600\n", UNNAMED_SIGNATURE) == [[40, 600]]


def test_options_override_separator_and_header_detection(read_values):
    assert read_values("a:b\nx\na:b\n1:2\n", separator=":", header_line=3) == [[1, 2]]


def test_a_missing_value_in_a_table_of_one_column_keeps_its_row(read_values):
    assert read_values('a\n1\n""\n\n3\n', "a") == [[1], [None], [3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("a,b\n,\n", "header but no rows"),
        ("a,c\n1,2\n", "needs: 'b'. Its other columns are 'c'"),
        ("a,b\n1,2\n3\n", "line 3 has 1 field, "),
        ("a,b\n1,2\n\n3,4,5\n6,7\n", "line 4 has 3 fields"),
        ("a,b\nx,1,2\ny,3,4\n", "line 2 has 3 fields"),
        ('a,b,c\n1,2,"x\n3,4,y\n', "line 2: a quote"),
        ('a,b,c\n1,2,"x\n3,4,"y\n5,6,z\n', "line 2: a quote"),
        ('a,b,c\n1,2,z\n3,4,"y\n', "line 3: a quote"),
        ('a,b,c\n1,2,z\n3,4,"y', "line 3: a quote"),
        ('Title\n\na,b,c\n1,2,"two\nlines"\n\n3,oops,z\n', "line 7, column 'b': 'oops'"),
        ("Title\na,b\n\n1,2\n,\n3,oops\n", "line 6, column 'b': 'oops'"),
        ("id,a,b\nx,1,2\ny,3,4\nTotal,4,6\n", "line 4 .*is the sum of the rows above"),
        ('[\n  {\n    "a": 1,\n    "b": 2\n  }\n]', "JSON"),
        ("<!DOCTYPE html>\n<p>Not found</p>\n", "web page"),
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
        ("a,b,c\n1,2,Köln\n".encode("cp1252"), "--encoding"),
        ("a,b\n1,2\n".encode("utf-16"), "--encoding"),
        ("a,b\n1,2\n".encode("utf-16-le"), "--encoding"),
        (b"PAR1\x15 and no more", "does not read as Parquet"),
    ],
)
def test_malformed_file_error_names_the_location(read_data, text, message):
    with pytest.raises(InputError, match=message):
        read_data(text)


def test_row_named_total_is_kept_unless_it_is_a_sum(read_values):
    assert len(read_values("id,a,b\nShell,1,2\nEni,3,4\nTotal,9,9\n")) == 3


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_other_encodings_are_read_when_named(read_values, encoding):
    columns = {"Größe": FeatureSpec("category", ("Köln",))}
    assert read_values("Größe\nKöln\n".encode(encoding), columns, encoding=encoding) == [["Köln"]]


def test_column_count_and_line_length_limits(read_data):
    with pytest.raises(InputError, match="50,002 columns, and the limit is 50,000"):
        read_data("a,b" + ",c" * 50_000 + "\n")
    for start in ("", "a,b\n" + "1,2\n" * 200):
        with pytest.raises(InputError, match="more than 4,000,000 characters"):
            read_data(gzip.compress((start + "1" * 4_000_001).encode(), 1))


def test_ids_are_kept_as_written_and_repeats_are_reported(read_data):
    data = read_data("id,a,b\n007,1,2\nNA,3,4\n007,5,6\n", id="id", ids=["007"])
    assert data.background.ids.tolist() == ["007", "NA", "007"]
    assert data.rows.feature_matrix[:, 0].tolist() == [1, 5]
    assert "1 of the rows repeat an earlier one, such as that of row 0" in data.notes[0]


@given(
    st.lists(
        st.tuples(st.floats(allow_infinity=False), st.text('ab,;"\n é', max_size=6)), min_size=1
    ),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(1, 60),
)
def test_csv_writer_output_round_trips_at_any_block_size(
    read_data, rows, separator, line_terminator, block_size
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=line_terminator)
    writer.writerows([("a", "id"), *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_BLOCK_SIZE", block_size)
        actual = read_data(text.getvalue(), "a", id="id", decimal="point").rows
    np.testing.assert_array_equal(actual.feature_matrix[:, 0], [number for number, _ in rows])
    assert actual.ids.tolist() == [name for _, name in rows]


def test_threads_read_blocks_that_end_inside_a_quoted_field(read_data, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_SIZE", 200)
    monkeypatch.setattr(parallel, "_MIN_THREADED_ROWS", 1)
    ids = [f"row{chr(10) * (n % 7 * 9)}{n}" for n in range(300)]
    text = pd.DataFrame({"a": range(300), "b": np.arange(300) / 4, "id": ids}).to_csv(index=False)
    last_line = text.count("\n") + 1
    with parallel.use_execution(parallel.ExecutionConfig(3)):
        actual = read_data(text, id="id").rows
        with pytest.raises(InputError, match=f"line {last_line} has 2 fields"):
            read_data(text + "1,2\n", id="id")
    assert actual.feature_matrix.tolist() == [[n, n / 4] for n in range(300)]
    assert actual.ids.tolist() == ids


def test_parquet_and_standard_input_explain_like_the_csv(xplain, samples):
    model, path = samples["penguins"]
    expected = xplain("shap", model, path)["rows"]
    frame = pd.read_csv(path).astype({"island": "category"}).set_axis(range(1000, 1344))
    frame.assign(nested=[[1]] * len(frame)).to_parquet(xplain.directory / "table")
    assert xplain("shap", model, xplain.directory / "table")["rows"] == expected

    command = [sys.executable, "-m", "xplain_cli", "shap", model, "-", "--no-plots", "--json"]
    piped = subprocess.run(
        [*command, "--out", xplain.out], input=gzip.compress(path.read_bytes()), capture_output=True
    )
    assert piped.returncode == 0, piped.stderr
    assert json.loads(piped.stdout)["rows"] == expected
