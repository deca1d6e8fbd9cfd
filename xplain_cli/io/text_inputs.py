"""Reading a text column for the methods that run a transformer's layers."""

from dataclasses import replace

import numpy as np

from xplain_cli.data.arrays import ArrayExplanationData
from xplain_cli.data.columns import InputSignature
from xplain_cli.data.options import DataOptions
from xplain_cli.data.selection import select_plotted_rows
from xplain_cli.io.network_inputs import build_table_data
from xplain_cli.io.resolution.text_column import select_text_column
from xplain_cli.io.tables.loading import TableSources, parse_tables
from xplain_cli.models.text.adapters import TEXT_FEATURE_SPEC


def read_texts(tables: TableSources, options: DataOptions) -> ArrayExplanationData:
    """Read a table's text column, with labels that need not be the model's classes.

    The `items` of the datasets are strings, of shape (rows,).
    """
    name, resolution = select_text_column(tables.data, options)
    parsed = parse_tables(tables, InputSignature((name,), (TEXT_FEATURE_SPEC,)), options)
    (column,) = parsed.columns
    data = build_table_data(
        tables,
        parsed,
        options,
        lambda codes: np.array([column.decode_value(code) or "" for code in codes[:, 0]], object),
    )
    return replace(
        data,
        plotted_row_indices=select_plotted_rows(len(data.rows), options),
        resolutions=[resolution, *data.resolutions],
    )
