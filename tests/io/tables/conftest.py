"""Fixtures that read a table without a model."""

import pytest

from xplain_cli.api.request import CommonOptions
from xplain_cli.data.columns import FeatureSpec, InputSignature
from xplain_cli.io.tables.loading import make_explanation_data, parse_tables, read_tables


@pytest.fixture(scope="session")
def read_data(tmp_path_factory):
    """Reads text or bytes for a model with these columns. A bare name is a number column."""
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read_data(content, columns="ab", **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        if not isinstance(columns, dict | InputSignature):
            columns = dict.fromkeys(columns, FeatureSpec("number"))
        if isinstance(columns, dict):
            columns = InputSignature(tuple(columns), tuple(columns.values()))
        common_options = CommonOptions(**options)
        return make_explanation_data(
            parse_tables(read_tables(path, common_options), columns, common_options),
            (),
            common_options,
        )

    return read_data


@pytest.fixture(scope="session")
def read_values(read_data):
    """Like `read_data`, but returns each row's decoded values."""

    def read_values(*arguments, **options):
        rows = read_data(*arguments, **options).rows
        return [list(rows.get_row_values(row).values()) for row in range(len(rows))]

    return read_values
