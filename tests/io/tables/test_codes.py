"""A --codes table is read like any other, and names in options are matched like a header's."""

import pytest

from xplain_cli.data.columns import Column
from xplain_cli.data.groups import FeatureGroup, resolve_names
from xplain_cli.exceptions import InputError
from xplain_cli.methods.reasons.codes import ReasonTemplate, read_codes


def read_codes_text(directory, content):
    (path := directory / "codes.csv").write_bytes(content.encode())
    names = ["Income", "Años"]
    groups = [FeatureGroup(name, (j,)) for j, name in enumerate(names)]
    return read_codes(path, groups, [Column(name, name) for name in names])


@pytest.mark.parametrize(
    "content",
    [
        'feature,code,text\nIncome,07,"Low, sadly"\nAños,,NA\n',
        "\ufeffCodes\r\n\r\nFeature;Code ;Text\r\nincome;07;Low, sadly\r\nAños;;NA\r\n;;\r\n",
        "text\tnotes\tfeature\tcode\n Low, sadly \tx\tIncome\t07\n  \nNA\t\tAn\u0303os\t",
    ],
)
def test_codes_table_is_read_in_any_dialect(tmp_path, content):
    assert read_codes_text(tmp_path, content) == {
        0: ReasonTemplate("07", "Low, sadly"),
        1: ReasonTemplate(text="NA"),
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("feature,codes\nIncome,1\n", "Did you mean 'code'"),
        ("feature,code\nIncome,1\nincome,2\n", "'income' twice"),
        ("name,code\nIncome,1\n", "lacks `feature`"),
        ("feature,text\nIncome,Low, sadly\nAños,Few\n", "line 2 has 3 fields"),
    ],
)
def test_invalid_codes_table_is_rejected(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_codes_text(tmp_path, content)


def test_option_names_ignore_case_and_spaces_unless_ambiguous():
    names = ["loan amount", "age", "AGE"]
    assert resolve_names(["Loan_Amount,AGE"], names, "--immutable") == [0, 2]
    with pytest.raises(InputError, match="no column 'Age'"):
        resolve_names(["Age"], names, "--immutable")
