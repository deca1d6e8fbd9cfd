"""Size limits on tables. Each is checked before the rows are held in memory."""

from xplain_cli.exceptions import InputError

MAX_ROWS = 50_000_000
MAX_VALUES = 1_000_000_000
"""Rows × columns in use, at 8 bytes each."""
MAX_DECOMPRESSED_BYTES = 4_000_000_000
MAX_WORKBOOK_BYTES = 1_000_000_000
MAX_WORKBOOK_CELLS = 50_000_000


def check_table_size(name: str, row_count: int, column_count: int = 1) -> None:
    """Raise if `row_count` rows of `column_count` columns exceed the limits."""
    if row_count > MAX_ROWS:
        raise InputError(
            f"{name} has more than {MAX_ROWS:,} rows, which is the limit. Split it into smaller "
            "files: a table is read whole before rows are selected."
        )
    if row_count * column_count > MAX_VALUES:
        raise InputError(
            f"{name} has {row_count:,} rows of {column_count:,} columns in use, and the limit is "
            f"{MAX_VALUES:,} values. Split it into files of at most "
            f"{MAX_VALUES // column_count:,} rows."
        )


def check_decompressed_size(name: str, byte_count: int) -> None:
    """Raise if `byte_count` decompressed bytes exceed the limit."""
    if byte_count > MAX_DECOMPRESSED_BYTES:
        raise InputError(
            f"{name} decompresses to more than {MAX_DECOMPRESSED_BYTES:,} bytes, which is the "
            "limit. Decompress it first, or split it into smaller files."
        )
