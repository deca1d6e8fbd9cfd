"""The part files of a Parquet dataset, as Spark, Dask, Athena and pandas write them.

`--help` imports this module, so it imports no numerical library.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from xplain_cli.exceptions import InputError, format_list
from xplain_cli.io.directories import list_files

_TRANSACTION_LOG = re.compile(r"_delta_log/|metadata/.*\.metadata\.json$")
# As in Spark, a leading underscore marks metadata, except in a partition's `key=value`.
_METADATA = re.compile(r"(^|/)_[^/=]*(/|$)")
_DATA_SUFFIX = re.compile(r"\.(parquet|parq|pq|csv|tsv|jsonl|ndjson|xlsx)(\.\w+)?$", re.IGNORECASE)
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class ParquetPart:
    """One file of a Parquet directory."""

    path: Path
    partition: dict[str, str | None]
    """The values that the part's `key=value` directories give to all of its rows."""


def is_parquet(first_bytes: bytes) -> bool:
    """Return whether a file that starts with `first_bytes` is a Parquet file."""
    # A CSV's first column may be called PAR1; Parquet goes on with a byte that is not text.
    return first_bytes[:5] in (b"PAR1\x15", b"PAR1\x19")


def has_parts(directory: Path) -> bool:
    """Return whether `directory` contains any Parquet file."""
    try:
        return any(_is_parquet_file(directory / name) for name in list_files(directory))
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error


def list_parts(directory: Path) -> list[ParquetPart]:
    """List the parts in the natural order of their paths, with part 2 before part 10."""
    names = sorted(list_files(directory), key=_get_sort_key)
    if any(map(_TRANSACTION_LOG.match, names)) or (directory / ".hoodie").is_dir():
        raise InputError(
            f"{directory} is a Delta Lake, Iceberg or Hudi table, whose files include deleted "
            "rows. Export its current version as plain Parquet."
        )
    parts, other_tables = [], []
    for name in names:
        if _METADATA.search(name):
            continue
        if _is_parquet_file(directory / name):
            parts.append(ParquetPart(directory / name, _parse_partition(name)))
        elif _DATA_SUFFIX.search(name):
            other_tables.append(name)
    if other_tables:
        raise InputError(
            f"{directory} holds tables that do not read as Parquet: {format_list(other_tables)}. A "
            "directory must hold the Parquet parts of one table; otherwise give one file."
        )
    if not parts:
        raise InputError(
            f"{directory} holds no Parquet files. Give a table, a directory of Parquet parts or, "
            "to a command that takes images, a directory of images."
        )
    return parts


def is_table_name(name: str) -> bool:
    """Whether `list_parts` reads or refuses a table file with the relative POSIX path `name`."""
    return bool(_DATA_SUFFIX.search(name)) and not _METADATA.search(name)


def _is_parquet_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return is_parquet(file.read(5))


def _get_sort_key(name: str) -> tuple[list[str | int], str]:
    tokens = re.split(r"([0-9]+)", name)
    return [int(token) if index % 2 else token for index, token in enumerate(tokens)], name


def _parse_partition(name: str) -> dict[str, str | None]:
    pairs = (segment.split("=", 1) for segment in name.split("/")[:-1] if "=" in segment)
    return {
        unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, value in pairs
    }
