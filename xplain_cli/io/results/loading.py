"""Reading a saved result: its JSON, its rows file, and its arrays."""

import codecs
import hashlib
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import msgspec
import numpy as np
from msgspec import UNSET, Raw, inspect

from xplain_cli.exceptions import InputError
from xplain_cli.io.results.plot_data_file import get_plot_data_file_name, read_plot_data
from xplain_cli.io.results.unflattening import restore_nulls, unflatten_columns
from xplain_cli.results.result import Result

_SCHEMA_VERSION = 1


class _ResultHeader(msgspec.Struct):
    command: str
    schema_version: int


def find_saved_result(path: Path) -> Path | None:
    """Return the JSON file if `path` is a saved result or a directory with shap.json, else None."""
    file = path / "shap.json" if path.is_dir() else path
    if not file.is_file():
        return None
    with file.open("rb") as stream:
        prefix = stream.read(200).removeprefix(codecs.BOM_UTF8).lstrip()
    has_header = b'"schema_version"' in prefix or b'"command"' in prefix
    return file if prefix.startswith(b"{") and has_header else None


def list_saved_files(path: Path) -> list[Path]:
    """List the JSON and the rows file of the saved SHAP result at `path`. Empty for a model."""
    file = find_saved_result(path)
    if file is None:
        return []
    candidates = (file.with_name(f"shap.{suffix}") for suffix in ("csv", "jsonl", "parquet"))
    return [file, *filter(Path.is_file, candidates)]


def read_result[T: Result](
    path: Path, get_result_types: Callable[[str], Sequence[type[T]]]
) -> tuple[T, str]:
    """Read the JSON at `path` and its rows file. Return the result and the JSON's SHA-256.

    `get_result_types` maps a command to the types that it can write, and may reject the command.
    """
    with _translate_read_errors(path):
        content = path.read_bytes()
        json = content.removeprefix(codecs.BOM_UTF8)
        header = msgspec.json.decode(json, type=_ResultHeader)
        if header.schema_version != _SCHEMA_VERSION:
            raise InputError(
                f"{path} has schema_version {header.schema_version}, so a later xplain wrote it. "
                "Upgrade xplain to read it."
            )
        result_types = get_result_types(header.command)
        fields = msgspec.json.decode(json, type=dict[str, Raw])
        result_type = max(result_types, key=lambda candidate: _rank_match(candidate, fields))
        if "rows_file" in fields:
            result = _decode_json(msgspec.json.encode(fields | {"rows": []}), result_type)
            rows = _read_rows(path.with_name(Path(str(result.rows_file)).name), result)
            result = msgspec.structs.replace(result, rows=rows, rows_file=UNSET)
        else:
            result = _decode_json(json, result_type)
        return result, hashlib.sha256(content).hexdigest()


def read_arrays(result: Result, directory: Path) -> None:
    """Attach the .npy files and the plot data that `result` lists, if they are in `directory`."""
    for name in result.run.files if result.run else ():
        path = directory / Path(name).name
        with _translate_read_errors(path):
            if path.suffix == ".npy" and path.is_file():
                result.loaded_arrays[name] = np.load(path, allow_pickle=False)
            elif name == get_plot_data_file_name(result.command) and path.is_file():
                result.plot_data = read_plot_data(path)


@contextmanager
def _translate_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(
            f"Cannot read {error.filename or path}: {error.strerror or error}."
        ) from error
    except (
        msgspec.MsgspecError,
        ValueError,
        LookupError,
        EOFError,
        BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(f"{path} is not a complete result ({error}). Save it again.") from error


def _rank_match(result_type: type[Result], fields: dict[str, Raw]) -> int:
    """Return minus the number of required fields of `result_type` that `fields` lacks."""
    required_fields = (field for field in msgspec.structs.fields(result_type) if field.required)
    return -sum(field.encode_name not in fields for field in required_fields)


def _decode_json[T](json: bytes, value_type: type[T]) -> T:
    try:
        return msgspec.json.decode(json, type=value_type)
    except msgspec.ValidationError:  # NaN and infinity are written as null
        value = restore_nulls(msgspec.json.decode(json), inspect.type_info(value_type))
        return msgspec.convert(value, value_type)


def _read_rows(path: Path, result: Result) -> list[Any]:
    row_info = _get_row_type_info(type(result))
    list_type: Any = list[row_info.cls]  # type: ignore[name-defined]
    if path.suffix == ".jsonl":
        lines = filter(None, path.read_bytes().splitlines())
        return _decode_json(b"[%b]" % b",".join(lines), list_type)
    from xplain_cli.io.results.row_files import read_columns

    records = unflatten_columns(read_columns(path), row_info, set(result.features))
    try:
        rows = msgspec.convert(records, list_type)
    except msgspec.ValidationError:
        records = [restore_nulls(record, row_info, fill_absent=True) for record in records]
        rows = msgspec.convert(records, list_type)
    for row in rows:
        row.restore_order()
    return rows


def _get_row_type_info(result_type: type[Result]) -> inspect.StructType:
    field_types = {field.name: field.type for field in msgspec.structs.fields(result_type)}
    rows_info: Any = inspect.type_info(field_types["rows"])
    if isinstance(rows_info, inspect.UnionType):  # optional rows
        rows_info = rows_info.types[0]
    return rows_info.item_type
