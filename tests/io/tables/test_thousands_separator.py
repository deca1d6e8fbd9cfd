"""Whether the point in a field like 1.000 is a decimal or a thousands separator."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xplain_cli.exceptions import InputError
from xplain_cli.io.tables import delimited

AMOUNTS = ["800", "1.000", "12.500"]


def make_csv(fields, separator=",", other="1"):
    return f"a{separator}b\n" + "".join(f"{cell}{separator}{other}\n" for cell in fields)


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(
    ("fields", "other"),
    [(AMOUNTS, "1"), (AMOUNTS, "0.5"), (["0", "1.000"], "1"), (["800", "NA", "1.234"], "1")],
)
def test_integers_beside_three_decimals_are_ambiguous(read_data, separator, fields, other):
    with pytest.raises(InputError, match=r"column 'a': '1\.\d{3}' is ambiguous.*--decimal"):
        read_data(make_csv(fields, separator, other))


@pytest.mark.parametrize(
    ("decimal", "expected"), [("comma", [800, 1000, 12500]), ("point", [800, 1, 12.5])]
)
def test_decimal_option_resolves_ambiguity(read_data, decimal, expected):
    data = read_data(make_csv(AMOUNTS, "\t"), decimal=decimal)
    assert data.rows.feature_matrix[:, 0].tolist() == expected
    assert [r.evidence for r in data.resolutions if r.subject == "number_format"] == ["--decimal"]


@pytest.mark.parametrize("separators", [".,", ",."])
def test_other_columns_decimal_mark_confirms_thousands(read_data, separators):
    text = make_csv(AMOUNTS, "\t", "0,5").translate(str.maketrans(".,", separators))
    assert read_data(text).rows.feature_matrix.tolist() == [[800, 0.5], [1000, 0.5], [12500, 0.5]]


@pytest.mark.parametrize("fields", [["800"] * 900 + ["1.000"], ["1.000"] * 900 + ["800"]])
def test_ambiguity_is_found_across_blocks(read_data, monkeypatch, fields):
    monkeypatch.setattr(delimited, "_BLOCK_SIZE", 4000)
    with pytest.raises(InputError, match="is ambiguous"):
        read_data(make_csv(fields))


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize(
    ("fields", "other"),
    [
        (["1.000", "12.500", "800.000", "NaN"], "1"),
        (["2", "1.125", "0.5"], "1"),
        (["2", "1.125"], "0.5"),
        (["0", "1.250"], "0.5"),
        (["800", "1.000", "0.125"], "1"),
        (["800", *["1.125"] * 600, "1234.567"], "1"),
    ],
)
def test_ordinary_decimals_need_no_option(read_data, separator, fields, other):
    actual = read_data(make_csv(fields, separator, other)).rows.feature_matrix[:, 0]
    np.testing.assert_array_equal(actual, list(map(float, fields)))


@given(st.lists(st.integers(0, 10**7), min_size=1), st.sampled_from(",;\t"))
def test_grouped_integers_are_never_misread(read_data, integers, separator):
    amounts = [800, *integers]
    text = make_csv([f"{amount:,}".replace(",", ".") for amount in amounts], separator)
    try:
        data = read_data(text)
    except InputError as error:
        assert "is ambiguous" in str(error)
        data = read_data(text, decimal="comma")
    assert data.rows.feature_matrix[:, 0].tolist() == amounts


@pytest.mark.parametrize(
    ("background", "fields", "expected"),
    [
        (["100", "5000"], AMOUNTS, [800, 1000, 12500]),
        (["0.5", "3"], ["2", "1.125"], [2, 1.125]),
        (["2", "3000"], ["1.234"], [1.234]),
        (["1", "5000"], AMOUNTS, None),
        (["500", "5000"], ["1.000", "2.500"], None),
    ],
)
def test_background_range_is_evidence(read_data, tmp_path, background, fields, expected):
    path = tmp_path / "background.csv"
    path.write_text(make_csv(background))
    if expected is None:
        with pytest.raises(InputError, match="is ambiguous"):
            read_data(make_csv(fields), background=path)
    else:
        assert (
            read_data(make_csv(fields), background=path).rows.feature_matrix[:, 0].tolist()
            == expected
        )


@pytest.mark.parametrize("option", ["target", "weight", "exposure", "offset"])
def test_target_and_auxiliary_columns_follow_the_same_rule(read_data, option):
    with pytest.raises(InputError, match=r"column 'a': '1\.000' is ambiguous"):
        read_data(make_csv(AMOUNTS), "b", **{option: "a"})
    rows = read_data(make_csv(AMOUNTS), "b", decimal="comma", **{option: "a"}).rows
    actual = getattr(rows, "weights" if option == "weight" else option)
    assert actual.ravel().tolist() == [800, 1000, 12500]
