"""The numeric columns named by --weight, --exposure and --offset."""

from typing import Literal

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.data.names import locate_columns, locate_option_column
from xplain_cli.data.options import DataOptions
from xplain_cli.exceptions import InputError
from xplain_cli.io.tables.numbers import (
    NumberReader,
)
from xplain_cli.io.tables.scanning import TableScan
from xplain_cli.io.tables.table_file import TableFile

type AuxiliaryOption = Literal["weight", "exposure", "offset"]

_OPTIONS: tuple[AuxiliaryOption, ...] = ("weight", "exposure", "offset")


def get_auxiliary_names(options: DataOptions) -> dict[AuxiliaryOption, str]:
    """Return the column name that each of the three options gives, if it is set."""
    return {option: name for option in _OPTIONS if (name := getattr(options, option)) is not None}


def locate_auxiliary_columns(
    table: TableFile, options: DataOptions, weight_required: bool
) -> dict[AuxiliaryOption, int]:
    """Return the column index for each option that is set.

    Unless `weight_required`, a table may lack the --weight column, and then has equal weights.
    """
    names = get_auxiliary_names(options)
    if "weight" in names and not weight_required:
        (weight_index,) = locate_columns([names["weight"]], table.names, table.name)
        if weight_index is None:
            del names["weight"]
    return {
        option: locate_option_column(name, table.names, table.name, f"--{option}")
        for option, name in names.items()
    }


def read_auxiliary_column(
    scan: TableScan, column_index: int, option: AuxiliaryOption, options: DataOptions
) -> Floats:
    """Read one value per row, and check it against the domain of `option`."""
    values = scan.read_raw_numbers(NumberReader(scan.table, column_index, options, required=True))
    domain, in_domain = {
        "weight": ("a finite number of at least 0", values >= 0),
        "exposure": ("a finite number above 0", values > 0),
        "offset": ("a finite number", True),
    }[option]
    if len(invalid_rows := np.flatnonzero(~(np.isfinite(values) & in_domain))):
        row = int(invalid_rows[0])
        actual = "a missing value" if np.isnan(values[row]) else f"{values[row]:g}"
        raise InputError(
            f"{scan.table.format_field_location(row, column_index)}: --{option} must be {domain}; "
            f"got {actual}."
        )
    if option == "weight" and not values.any():
        raise InputError(f"{scan.table.name}: --weight {options.weight!r} is 0 in every row.")
    return values
