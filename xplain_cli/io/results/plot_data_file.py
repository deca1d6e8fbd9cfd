"""The file in which `save_result` stores a result's PlotData.

It is a NumPy .npz archive of numeric arrays, one of which holds JSON metadata. It is written and
read without pickle, so opening one runs no code.
"""

import io
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from xplain_cli.data.columns import Column, ColumnKind, Floats, Label, to_json_scalar
from xplain_cli.data.dataset import Dataset
from xplain_cli.data.groups import FeatureGroup
from xplain_cli.exceptions import InputError
from xplain_cli.io.results.output_directory import File, make_file_name
from xplain_cli.results.plot_data import PlotData

_FORMAT_VERSION = 1
_METHOD_ARRAY_PREFIX = "arrays."


class _StoredColumn(msgspec.Struct):
    """The attributes of a Column that determine how its values are displayed."""

    name: str
    kind: ColumnKind
    categories: list[Label | None]
    """Null for a category that no stored row has."""
    decimals: int
    is_binary: bool
    is_boolean: bool
    time_zone: str | None


class _Version(msgspec.Struct):
    format_version: int


class _Metadata(_Version):
    row_count: int
    plotted_row_indices: list[int]
    required_row_indices: list[int]
    columns: list[_StoredColumn]
    groups: list[tuple[str, tuple[int, ...]]]


def get_plot_data_file_name(command: str) -> str:
    """Return the name of the .npz file for a result of `command`."""
    return make_file_name(command, "plot-data", "npz")


def export_plot_data(command: str, plot_data: PlotData) -> File:
    """Encode `plot_data`, with the feature values of only its required rows and its background."""
    rows, background = plot_data.rows, plot_data.background
    row_values = rows.feature_matrix[list(plot_data.required_row_indices)]
    matrices = [row_values, background.feature_matrix] if len(background) else [row_values]
    metadata = _Metadata(
        _FORMAT_VERSION,
        len(rows),
        list(plot_data.plotted_row_indices),
        list(plot_data.required_row_indices),
        [
            _encode_column(column, [matrix[:, index] for matrix in matrices])
            for index, column in enumerate(rows.columns)
        ],
        [(group.name, tuple(map(int, group.column_indices))) for group in plot_data.groups],
    )
    arrays: dict[str, Any] = {
        "metadata": np.frombuffer(msgspec.json.encode(metadata), np.uint8),
        "rows": row_values,
        "row_weights": rows.weights,
        "background": background.feature_matrix,
        "background_weights": background.weights,
    }
    arrays |= {_METHOD_ARRAY_PREFIX + name: array for name, array in plot_data.arrays.items()}
    arrays = {name: array for name, array in arrays.items() if array is not None}
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    return get_plot_data_file_name(command), [buffer.getvalue()]


def read_plot_data(path: Path) -> PlotData:
    """Read the file that `export_plot_data` encoded. Rows that it omitted are NaN."""
    with path.open("rb") as stream:
        arrays = dict(np.lib.npyio.NpzFile(stream, allow_pickle=False))
    json = arrays["metadata"].tobytes()
    if (version := msgspec.json.decode(json, type=_Version).format_version) != _FORMAT_VERSION:
        raise InputError(f"{path} has format_version {version}. Upgrade xplain to read it.")
    metadata = msgspec.json.decode(json, type=_Metadata)
    columns = list(map(_decode_column, metadata.columns))
    feature_matrix = np.full((metadata.row_count, len(columns)), np.nan)
    feature_matrix[metadata.required_row_indices] = arrays["rows"]

    def build_dataset(matrix: Floats, weights_name: str) -> Dataset:
        return Dataset(columns, matrix, np.arange(len(matrix)), weights=arrays.get(weights_name))

    return replace(
        PlotData.from_row_count(0),
        rows=build_dataset(feature_matrix, "row_weights"),
        background=build_dataset(arrays["background"], "background_weights"),
        groups=[FeatureGroup(*group) for group in metadata.groups],
        plotted_row_indices=metadata.plotted_row_indices,
        required_row_indices=metadata.required_row_indices,
        is_loaded=True,
        arrays={
            name.removeprefix(_METHOD_ARRAY_PREFIX): array
            for name, array in arrays.items()
            if name.startswith(_METHOD_ARRAY_PREFIX)
        },
    )


def _encode_column(column: Column, stored_values: Sequence[Floats]) -> _StoredColumn:
    stored_codes = set(
        np.unique(np.concatenate(stored_values)).tolist() if column.categories else ()
    )
    return _StoredColumn(
        name=column.name,
        kind=column.kind,
        categories=[
            to_json_scalar(category) if code in stored_codes else None
            for code, category in enumerate(column.categories)
        ],
        decimals=int(column.decimals),
        is_binary=bool(column.is_binary),
        is_boolean=bool(column.is_boolean),
        time_zone=None if column.time_zone is None else str(column.time_zone),
    )


def _decode_column(stored: _StoredColumn) -> Column:
    time_zone = pd.DatetimeTZDtype(tz=stored.time_zone).tz if stored.time_zone else None
    attributes: dict[str, Any] = {"categories": tuple(stored.categories), "time_zone": time_zone}
    return Column(key=stored.name, **msgspec.structs.asdict(stored) | attributes)
