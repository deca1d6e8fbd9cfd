"""From tables to `ExplanationData`: open them, parse the model's columns, and select the rows."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from xplain_cli.data.column_values import ColumnValues
from xplain_cli.data.columns import Column, FeatureSpec, Floats, InputSignature, Label
from xplain_cli.data.dataset import Dataset, ExplanationData
from xplain_cli.data.groups import parse_groups, resolve_names
from xplain_cli.data.names import get_display_names
from xplain_cli.data.options import DataOptions
from xplain_cli.data.selection import (
    describe_conditions,
    reset_zero_weights,
    select_plotted_rows,
    select_requested_rows,
)
from xplain_cli.diagnostics import Resolution
from xplain_cli.exceptions import InputError, format_list
from xplain_cli.io.tables.auxiliary import (
    AuxiliaryOption,
    locate_auxiliary_columns,
    read_auxiliary_column,
)
from xplain_cli.io.tables.column_source import TableColumnSource
from xplain_cli.io.tables.file_source import STANDARD_INPUT
from xplain_cli.io.tables.labels import read_ids, read_target
from xplain_cli.io.tables.layout import ColumnLayout, locate_background_columns, locate_data_columns
from xplain_cli.io.tables.parsing import ColumnAmbiguities, ModelFeature, TableParser, TimeParsing
from xplain_cli.io.tables.scanning import TableScan
from xplain_cli.io.tables.sources import TableInput, TableSource, open_source, to_path


@dataclass(frozen=True)
class TableSources:
    """DATA and the background, opened once and parsed for any number of models."""

    data: TableSource
    background: TableSource | None
    requires_data_target: bool = True
    """If false, DATA may lack the --target column, as the background always may."""
    keeps_case: bool = False
    """Whether a category of DATA is unseen if the background writes it in another case."""
    parse_cache: dict[str, ParsedTables] = field(default_factory=dict, compare=False)
    """The last result of `parse_tables`, by its arguments. A retrained model usually reuses it."""

    @property
    def sha256(self) -> dict[str, str]:
        """The digest of each table, by its role."""
        digests = {"data": self.data.sha256}
        return digests | ({"background": self.background.sha256} if self.background else {})


def read_tables(
    data: TableInput, options: DataOptions, background: TableInput | None = None
) -> TableSources:
    """Open DATA and the background. `background` takes precedence over `options.background`."""
    background = options.background if background is None else background
    if background is None and options.background_sheet is not None:
        raise InputError("--background-sheet needs --background FILE.")
    if to_path(data) == to_path(background) == STANDARD_INPUT:
        raise InputError("Standard input can hold one table. Give DATA or --background as a file.")
    data_source = open_source(data, "data", options.sheet)
    if background is None:
        return TableSources(data_source, None)
    return TableSources(
        data_source,
        open_source(background, "background", options.background_sheet, "--background-sheet"),
    )


@dataclass(frozen=True)
class _ScannedTable:
    scan: TableScan
    ids: NDArray[Any]
    target_indices: Sequence[int]
    auxiliary: dict[AuxiliaryOption, Floats]
    column_cache: dict[int, ColumnValues] = field(default_factory=dict)

    def make_column_source(
        self, columns: Sequence[Column], options: DataOptions
    ) -> TableColumnSource:
        return TableColumnSource(self.scan, columns, options, self.column_cache)


@dataclass(frozen=True)
class ParsedTables:
    """The tables in one model's columns. Targets are parsed later, once the classes are known."""

    columns: Sequence[Column]
    tables: Sequence[_ScannedTable]
    """The background, if one is given, and then DATA."""
    warnings: list[str]
    notes: list[str]
    resolutions: list[Resolution]
    ambiguities: ColumnAmbiguities

    @property
    def data(self) -> Floats:
        """The feature matrix of DATA, rows × columns."""
        return self.tables[-1].scan.feature_matrix

    @property
    def background(self) -> Floats:
        """The feature matrix of the background, which is DATA by default."""
        return self.tables[0].scan.feature_matrix


def parse_tables(
    sources: TableSources,
    signature: InputSignature,
    options: DataOptions,
    time_parsing: TimeParsing = "dates",
) -> ParsedTables:
    """Parse the columns that `signature` needs from each table. The last result is cached."""
    # Unlike ==, repr distinguishes the category 1 from True.
    cache_key = repr((signature, options, time_parsing))
    if cache_key not in sources.parse_cache:
        sources.parse_cache.clear()
        sources.parse_cache[cache_key] = _parse_uncached(sources, signature, options, time_parsing)
    return sources.parse_cache[cache_key]


def make_explanation_data(
    parsed: ParsedTables, classes: Sequence[Label] | None, options: DataOptions
) -> ExplanationData:
    """Parse the targets and select the rows to explain.

    `classes` is empty for a regressor. If it is None, they are unknown and no targets are parsed.
    """

    def make_dataset(table: _ScannedTable) -> Dataset:
        target = None
        if classes is not None and table.target_indices:
            targets = [read_target(table.scan, j, classes, options) for j in table.target_indices]
            target = np.column_stack(targets) if len(targets) > 1 else targets[0][:, None]
        return Dataset(
            parsed.columns,
            table.scan.feature_matrix,
            table.ids,
            target,
            weights=table.auxiliary.get("weight"),
            exposure=table.auxiliary.get("exposure"),
            offset=table.auxiliary.get("offset"),
            source=table.make_column_source(parsed.columns, options),
            # Without --id, the ids are the row indices.
            source_indices=table.ids if table.ids.dtype.kind == "i" else np.arange(len(table.ids)),
        )

    datasets = [make_dataset(table) for table in parsed.tables]
    rows = select_requested_rows(datasets[-1], options, datasets[-1].source)
    rows, weight_notes = reset_zero_weights(rows)
    notes = [*parsed.notes, *describe_conditions(options), *weight_notes]
    # Parsing the targets may have added a resolution of their number format.
    table_resolutions = (table.scan.table.resolutions for table in parsed.tables)
    return ExplanationData(
        rows=rows,
        background=datasets[0],
        has_explicit_background=len(datasets) > 1,
        groups=parse_groups(options.group, parsed.columns),
        plotted_row_indices=select_plotted_rows(len(rows), options),
        warnings=[*parsed.warnings],
        notes=notes,
        resolutions=_merge_unique([parsed.resolutions, *table_resolutions]),
        target_transform=options.target_transform,
    )


def _parse_uncached(
    sources: TableSources,
    signature: InputSignature,
    options: DataOptions,
    time_parsing: TimeParsing,
) -> ParsedTables:
    resolutions = []
    if signature.names is None and options.columns:
        signature = replace(signature, names=_parse_column_names(signature, options))
        column_order = format_list(signature.names or ())
        resolutions.append(Resolution("column_order", column_order, "--columns"))
    data, keys = locate_data_columns(sources.data, signature, options, sources.requires_data_target)
    if signature.names is None or not (data.table.has_names or resolutions):
        resolutions.append(Resolution("column_order", format_list(keys), "the order in DATA"))
    layouts = [data]
    if sources.background is not None:
        background = locate_background_columns(sources.background, keys, signature, data, options)
        layouts.insert(0, background)
    has_weights = any("weight" in layout.auxiliary_indices for layout in layouts)
    if options.weight is not None and not has_weights:
        locate_auxiliary_columns(data.table, options, weight_required=True)  # raises

    parser = TableParser(
        _make_model_inputs(keys, data, signature, options),
        options,
        time_parsing,
        sources.keeps_case,
    )
    for layout in layouts:
        id_indices = [] if layout.id_index is None else [layout.id_index]
        raw_indices = [*id_indices, *layout.target_indices, *layout.auxiliary_indices.values()]
        parser.scan_table(layout.table, layout.input_indices, raw_indices)
    columns = parser.finalize_columns()

    scanned_tables = []
    for layout, scan in zip(layouts, parser.scans, strict=True):
        _reject_totals_row(scan, columns)
        auxiliary = {
            option: read_auxiliary_column(scan, column_index, option, options)
            for option, column_index in layout.auxiliary_indices.items()
        }
        ids, duplicate_id_notes = read_ids(scan, layout.id_index)
        if layout is data:
            parser.notes += duplicate_id_notes
        if options.weight is not None and "weight" not in auxiliary:
            parser.notes.append(
                f"{scan.table.name} has no column {options.weight!r}: its rows have equal weights."
            )
        scanned_tables.append(_ScannedTable(scan, ids, layout.target_indices, auxiliary))
    pa.default_memory_pool().release_unused()
    tables = [layout.table for layout in layouts]
    return ParsedTables(
        columns,
        scanned_tables,
        _merge_unique([*(table.warnings for table in tables), parser.warnings]),
        _merge_unique([*(table.notes for table in tables), parser.notes]),
        _merge_unique([resolutions, *(table.resolutions for table in tables)]),
        parser.ambiguities,
    )


def _merge_unique[T](lists: Iterable[list[T]]) -> list[T]:
    return list(dict.fromkeys(entry for entries in lists for entry in entries))


def _parse_column_names(signature: InputSignature, options: DataOptions) -> tuple[str, ...]:
    names = tuple(name.strip() for text in options.columns for name in text.split(","))
    input_count = len(names) if signature.inputs is None else len(signature.inputs)
    if not len(names) == len(set(names)) == input_count:
        raise InputError(
            f"--columns must name the model's {input_count} columns once each; got "
            f"{format_list(names)}."
        )
    return names


def _make_model_inputs(
    keys: Sequence[Hashable], data: ColumnLayout, signature: InputSignature, options: DataOptions
) -> list[ModelFeature]:
    """Combine each input's specification with --number-columns and --text-columns."""
    header_names = [data.table.names[j] for j in data.input_indices]
    names = get_display_names([str(key) for key in keys], header_names)
    specs = [signature.get_feature_spec(j, key) for j, key in enumerate(keys)]
    text_indices = resolve_names(options.text_columns, names, "--text-columns")
    for j in resolve_names(options.number_columns, names, "--number-columns"):
        if j in text_indices:
            raise InputError(f"--number-columns and --text-columns both name {names[j]!r}.")
        if specs[j].kind is None:
            specs[j] = FeatureSpec("number")
    for j in text_indices:
        if specs[j].kind == "number":
            raise InputError(
                f"--text-columns: the model takes {names[j]!r} as numbers. Leave it out."
            )
        if specs[j].kind is None:
            specs[j] = FeatureSpec("category", missing_value="")
    return [ModelFeature(*fields) for fields in zip(names, keys, specs, strict=True)]


def _reject_totals_row(scan: TableScan, columns: Sequence[Column]) -> None:
    """Raise if the last row has a label such as `Total` and holds the sum of a column."""
    matrix = scan.feature_matrix
    if scan.table.totals_label is None or len(matrix) < 3:
        return
    numeric_columns = (matrix[:, j] for j, column in enumerate(columns) if column.kind == "number")
    if any(
        values[-1] and np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-3)
        for values in numeric_columns
    ):
        raise InputError(
            f"{scan.table.format_row_location(len(matrix) - 1)} ({scan.table.totals_label!r}) is "
            "the sum of the rows above it. Remove it."
        )
