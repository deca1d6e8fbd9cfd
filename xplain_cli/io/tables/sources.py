"""Opening a table argument: a file, a directory or an in-memory table."""

from os import PathLike
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from xplain_cli.exceptions import InputError
from xplain_cli.io.tables.file_source import FileSource
from xplain_cli.io.tables.memory import MemorySource


class ArrowStream(Protocol):
    """A table with the Arrow C stream interface, such as a polars frame or a pyarrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


type TableInput = str | PathLike[str] | pd.DataFrame | np.ndarray | ArrowStream
type TableSource = FileSource | MemorySource


def open_source(
    table: TableInput, name: str = "data", sheet: str | None = None, sheet_flag: str = "--sheet"
) -> TableSource:
    """Open one table. Messages call a file by its path, and an in-memory table `name`.

    `sheet` selects a sheet or an archive member, and `sheet_flag` is the option that gave it.
    """
    if (path := to_path(table)) is not None:
        return FileSource(path, sheet, sheet_flag)
    if sheet is not None:
        raise InputError(
            f"{sheet_flag} applies to a workbook or a zip archive, and {name} is an in-memory "
            "table. Leave it out."
        )
    return MemorySource(table, name)


def to_path(table: TableInput | None) -> Path | None:
    """Return the path that `table` names, or None for an in-memory table."""
    return Path(table) if isinstance(table, str | PathLike) else None
