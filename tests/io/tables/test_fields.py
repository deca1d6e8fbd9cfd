"""Parsing numbers, categories and dates from text fields."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xplain_cli.data.columns import FeatureSpec, to_frame
from xplain_cli.exceptions import InputError
from xplain_cli.io.tables import delimited

UNTYPED_COLUMNS = {"a": FeatureSpec(), "b": FeatureSpec()}


def make_csv(*fields, separator=",", other="1"):
    return f"a{separator}b\n" + "".join(f'"{field}"{separator}"{other}"\n' for field in fields)


def get_first_column(rows):
    return [row[0] for row in rows]


@pytest.mark.parametrize(
    ("fields", "numbers"),
    [
        (["1,234", "22,000.5"], [1234, 22000.5]),
        (["1.234", "22.000,5"], [1234, 22000.5]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1,234", "12,5"], [1.234, 12.5]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1.234", "12.5"], [1.234, 12.5]),
        (["1 234,5", "1\u00a0234", "1'234"], [1234.5, 1234, 1234]),
        ([" 12 ", "−3", "+4", "1.5E+03", ".5"], [12, -3, 4, 1500, 0.5]),
        (["NA", "", "n/a", "#N/A", "2"], [None, None, None, None, 2]),
        (["TRUE", "false"], [True, False]),
    ],
)
@pytest.mark.parametrize("separator", ",;")
def test_unambiguous_numbers_need_no_option(read_values, fields, numbers, separator):
    assert get_first_column(read_values(make_csv(*fields, separator=separator))) == numbers


@pytest.mark.parametrize(
    ("text", "as_point", "as_comma"),
    [
        (make_csv("7", "1,234"), 1234, 1.234),
        (make_csv("0.5", "1,234"), 1234, 1.234),
        (make_csv("7", "1.234", separator=";"), 1.234, 1234),
        (make_csv("7", "1.234", other="0,5"), 1.234, 1234),
    ],
)
def test_ambiguous_number_requires_decimal_option(read_values, text, as_point, as_comma):
    with pytest.raises(InputError, match=r"line 3, column 'a': '1.234' is ambiguous.*--decimal"):
        read_values(text)
    assert read_values(text, decimal="point")[1][0] == as_point
    assert read_values(text, decimal="comma")[1][0] == as_comma


def test_other_columns_determine_decimal_separator(read_values):
    assert read_values(make_csv("1,234", separator=";", other="0,5")) == [[1.234, 0.5]]
    assert read_values(make_csv("1.234", separator=";", other="0.5")) == [[1.234, 0.5]]


def test_later_block_resolves_fields_of_earlier_block(read_values, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_SIZE", 8)
    assert get_first_column(read_values(make_csv("1.234", "5", "6", "7.000,5"))) == [
        1234,
        5,
        6,
        7000.5,
    ]
    assert get_first_column(read_values(make_csv("1", "2", "3", "x"), UNTYPED_COLUMNS)) == [
        "1",
        "2",
        "3",
        "x",
    ]


@pytest.mark.parametrize("separators", [",.", ".,"])
def test_long_columns_are_read_like_short_ones(read_values, separators):
    fields = ["0.5", "NA", *["1.234", "7"] * 400, "2,000.5"]
    texts = [field.translate(str.maketrans(",.", separators)) for field in fields]
    expected = [0.5, None, *[1.234, 7] * 400, 2000.5]
    assert get_first_column(read_values(make_csv(*texts, separator=";"))) == expected
    assert get_first_column(read_values(make_csv(*texts[:-1], separator=";"))) == expected[:-1]


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1), st.sampled_from([",.", ".,", " ,"]))
def test_amounts_round_trip_in_every_notation(read_values, cents, separators):
    texts = [f"{n / 100:,.2f}".translate(str.maketrans(",.", separators)) for n in cents]
    assert get_first_column(read_values(make_csv(*texts, separator=";"))) == [
        n / 100 for n in cents
    ]


@pytest.mark.parametrize(
    ("field", "hint", "options", "value"),
    [
        ("12 kg", "--strip='kg'", {"strip": ["kg"]}, 12),
        ("$12.5", r"--strip='\$'", {"strip": ["$"]}, 12.5),
        ("?", r"--missing='\?'", {"missing": ["?"]}, None),
    ],
)
def test_non_numeric_field_error_names_location_and_option(
    read_values, field, hint, options, value
):
    with pytest.raises(InputError, match=f"line 3, column 'a'.*{hint}"):
        read_values(make_csv("1", field))
    assert get_first_column(read_values(make_csv("1", field), **options)) == [1, value]


@pytest.mark.parametrize("field", ["1_000", "1,2,3", "1.2.3", "0x10", "(3)", "3-", "1 2", "10²"])
def test_malformed_number_is_rejected(read_values, field):
    with pytest.raises(InputError, match="is not a number") as error_info:
        read_values(make_csv(field))
    assert "--missing" not in str(error_info.value)


def test_a_number_can_be_declared_missing(read_values):
    assert get_first_column(read_values(make_csv("-999", "3"), missing=["-999"])) == [None, 3]


@pytest.mark.parametrize(
    ("categories", "fields", "expected"),
    [
        (("New York", "Köln"), [" new  york ", "KO\u0308LN"], ["New York", "Köln"]),
        (("a", "A"), ["A", " a"], ["A", "a"]),
        ((" x", "y"), ["x"], [" x"]),
        (("none", "low"), ["None", "NA"], ["none", None]),
        (("Na", "K"), ["Na", "NA"], ["Na", None]),
        ((1, 2.5), ["1.0", "2,5", "01"], [1, 2.5, 1]),
        (("1", "2"), ["1.0"], ["1"]),
        ((False, True), ["TRUE", "0"], [True, False]),
        ((2**60, 2**60 + 1), [str(2**60 + 1)], [2**60 + 1]),
    ],
)
def test_fitted_categories_match_after_normalization(read_data, categories, fields, expected):
    data = read_data(make_csv(*fields), {"a": FeatureSpec("category", categories)})
    assert [data.rows.get_row_values(row)["a"] for row in range(len(fields))] == expected
    assert data.warnings == []


def test_unseen_categories_are_counted_and_named(read_data):
    data = read_data(make_csv("a", "y", "z", "z"), {"a": FeatureSpec("category", ("a", "b"))})
    (warning,) = data.warnings
    assert "3 rows have a level of 'a' that the model has never seen: 'z' (2), 'y' (1)." in warning


def test_text_columns_option_preserves_codes(read_values):
    assert get_first_column(
        read_values(make_csv("02134", "NA"), UNTYPED_COLUMNS, text_columns=["a"])
    ) == ["02134", "NA"]


@pytest.mark.parametrize(
    "date_format",
    ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"],
)
@pytest.mark.parametrize("time", ["", " %H:%M", " %I:%M:%S %p"])
def test_dates_are_read_in_the_usual_forms(read_data, date_format, time):
    timestamps = pd.to_datetime(["2024-01-02 15:04", "1969-03-25 00:30"])
    data = read_data(make_csv(*timestamps.strftime(date_format + time), ""), UNTYPED_COLUMNS)
    actual = to_frame(data.rows.feature_matrix, data.columns)["a"]
    assert actual.tolist() == [*(timestamps if time else timestamps.normalize()), pd.NaT]


def test_single_utc_offset_is_kept_and_several_become_utc(read_values):
    one = ["2024-01-02T03:00+02:00"]
    assert get_first_column(read_values(make_csv(*one), UNTYPED_COLUMNS)) == [
        "2024-01-02 03:00:00+02:00"
    ]
    assert get_first_column(
        read_values(make_csv(*one, "2024-01-02T03:00-0130"), UNTYPED_COLUMNS)
    ) == [
        "2024-01-02 01:00:00+00:00",
        "2024-01-02 04:30:00+00:00",
    ]


def test_daylight_saving_zone_is_kept_in_parquet_and_becomes_utc_in_csv(read_data):
    local = pd.to_datetime(["2020-01-01 00:30:00", "2020-07-01 00:30:00", None])
    frame = pd.DataFrame({"a": local.tz_localize("Europe/Paris"), "b": 1})
    for content, hours in [(frame.to_parquet(), [0, 0]), (frame.to_csv(), [23, 22])]:
        data = read_data(content, UNTYPED_COLUMNS)
        actual = to_frame(data.rows.feature_matrix, data.columns)["a"]
        assert actual.tolist() == frame["a"].tolist()
        assert actual.dt.hour[:2].tolist() == hours
