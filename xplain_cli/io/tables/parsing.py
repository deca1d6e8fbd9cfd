"""Parsing tables into feature matrices, with each column in the type that the model expects."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC
from typing import Literal, cast

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.categories import MISSING_TOKENS, CategoryEncoder
from xplain_cli.data.columns import DURATION_DTYPE, Column, FeatureSpec, Floats
from xplain_cli.data.options import DataOptions
from xplain_cli.exceptions import InputError
from xplain_cli.io.tables.dates import (
    is_date,
    load_time_zone,
    parse_dates,
    parse_durations,
    select_time_zone,
    to_local_seconds,
)
from xplain_cli.io.tables.numbers import NumberReader
from xplain_cli.io.tables.scanning import ColumnReader, TableScan, TextReader, iter_blocks
from xplain_cli.io.tables.separators import resolve_separators
from xplain_cli.io.tables.table_file import TableFile
from xplain_cli.io.tables.unseen_categories import report_unseen_categories

_DATE_NAME = re.compile(r"date|day|time|birth|since|(ed|_at|_on|_dt)$", re.IGNORECASE)
_MAX_DECIMALS = 6

type TimeParsing = Literal["dates", "dates and durations", "none"]
"""Which texts are parsed as times, in columns whose type the model does not declare."""


@dataclass(frozen=True)
class ModelFeature:
    """One of the model's inputs."""

    name: str
    key: Hashable
    spec: FeatureSpec


@dataclass
class ColumnAmbiguities:
    """Columns that could be parsed in another way, by index. `io.resolution` resolves them."""

    zero_padded: dict[int, str] = field(default_factory=dict)
    """Parsed as numbers. Holds the location of a field like 02134."""
    mostly_numeric: dict[int, str] = field(default_factory=dict)
    """Parsed as text. Holds the error for the first field that is not a number."""
    serial_dates: dict[int, str] = field(default_factory=dict)
    """Parsed as numbers. Holds the error for a model that takes dates."""
    utc_offsets: dict[int, list[float]] = field(default_factory=dict)
    """Converted to UTC. Holds the different UTC offsets in the tables, in seconds."""
    date_errors: list[str] = field(default_factory=list)
    """The errors that apply if the model takes dates rather than their text."""


class TableParser:
    """Parses the model's inputs from each table. The first table is the background."""

    def __init__(
        self,
        inputs: Sequence[ModelFeature],
        options: DataOptions,
        time_parsing: TimeParsing,
        keeps_case: bool = False,
    ) -> None:
        """With `keeps_case`, a category whose case differs from the background's is unseen."""
        self.keeps_case = keeps_case
        self.inputs, self.options, self.time_parsing = list(inputs), options, time_parsing
        self.scans: list[TableScan] = []
        self.ambiguities = ColumnAmbiguities()
        self.warnings: list[str] = []
        self.notes: list[str] = []

    def scan_table(
        self, table: TableFile, input_indices: Sequence[int], raw_indices: Sequence[int]
    ) -> None:
        """Read the inputs at `input_indices`, and keep the columns at `raw_indices` unparsed."""
        pairs = zip(self.inputs, input_indices, strict=True)
        readers = [
            self._make_reader(table, column_index, model_input.spec)
            for model_input, column_index in pairs
        ]
        self.scans.append(TableScan(table, readers, raw_indices))

    def finalize_columns(self) -> list[Column]:
        """Determine each column's kind, and finish encoding it in every scan's feature matrix."""
        self._drop_unmatched_hints()
        self._rescan_non_numeric_columns()
        for scan in self.scans:
            self._resolve_number_formats(scan)
        matrix, number_indices = self.scans[0].feature_matrix, self.scans[0].number_readers
        inferred = parallel.iter_in_threads(
            lambda j: infer_precision(matrix[:, j]), number_indices, len(matrix)
        )
        precisions = dict(zip(number_indices, inferred, strict=True))
        return [
            self._build_number_column(j, *precisions[j])
            if j in precisions
            else self._build_text_column(j)
            for j in range(len(self.inputs))
        ]

    def _make_reader(self, table: TableFile, column_index: int, spec: FeatureSpec) -> ColumnReader:
        if spec.categories or spec.kind in ("category", "date"):
            keeps_nulls = table.distinguishes_nulls and _has_empty_and_missing_categories(spec)
            return TextReader(table, column_index, "<NA>" if keeps_nulls else "")
        required = spec.kind == "number"
        return NumberReader(table, column_index, self.options, required, allow_infinity=True)

    def _get_text_readers(self, j: int) -> list[TextReader]:
        return [cast(TextReader, scan.readers[j]) for scan in self.scans]

    def _get_number_readers(self, j: int) -> list[NumberReader]:
        return [cast(NumberReader, scan.readers[j]) for scan in self.scans]

    def _drop_unmatched_hints(self) -> None:
        """Rescan the columns that contain none of their hinted categories."""
        unmatched_indices = []
        for j, model_input in enumerate(self.inputs):
            if model_input.spec.kind is None and model_input.spec.categories:
                # A custom step may be what turns the file's `Paris` into the hinted `paris`.
                encoder = CategoryEncoder(model_input.spec)
                should_normalize = model_input.spec.dtype == "category"
                texts = [text for reader in self._get_text_readers(j) for text in reader.texts]
                is_empty = not should_normalize and all(
                    text.strip() in MISSING_TOKENS for text in texts
                )
                if not is_empty and all(
                    encoder.find_code(text, should_normalize) is None for text in texts
                ):
                    self.inputs[j] = replace(model_input, spec=FeatureSpec())
                    unmatched_indices.append(j)
        for scan in self.scans:
            scan.rescan_columns(
                {
                    j: self._make_reader(scan.table, scan.readers[j].column_index, FeatureSpec())
                    for j in unmatched_indices
                }
            )

    def _rescan_non_numeric_columns(self) -> None:
        errors_by_index = {
            j: reader.format_error(reader.first_invalid)
            for scan in self.scans
            for j, reader in scan.number_readers.items()
            if reader.first_invalid
        }
        for scan in self.scans:
            scan.rescan_columns(
                {j: TextReader(scan.table, scan.readers[j].column_index) for j in errors_by_index}
            )
        for j, error_message in errors_by_index.items():
            texts = [text for reader in self._get_text_readers(j) for text in reader.texts[:200]]
            numeric_texts = [
                text for text in texts if text.strip(" $€£-+")[:1].isdigit() and not is_date(text)
            ]
            if 2 * len(numeric_texts) > len(texts):
                self.ambiguities.mostly_numeric[j] = error_message

    def _resolve_number_formats(self, scan: TableScan) -> None:
        table_separators = scan.decimal_separators
        for j, reader in scan.number_readers.items():
            background_values = (
                None if scan is self.scans[0] else self.scans[0].feature_matrix[:, j]
            )
            resolve_separators(
                reader, scan.feature_matrix[:, j], table_separators, background_values
            )

    def _build_number_column(self, j: int, decimals: int, is_binary: bool) -> Column:
        model_input, readers = self.inputs[j], self._get_number_readers(j)
        is_boolean = is_binary and readers[0].has_booleans
        dtype = None
        if model_input.spec.kind is None and decimals == 0:
            dtype = "bool" if is_boolean else "int64"
        if model_input.spec.kind is None and _is_serial_date_column(
            model_input.name, self.scans[-1].feature_matrix[:, j]
        ):
            self.ambiguities.serial_dates[j] = (
                f"{model_input.name!r} looks like a spreadsheet's day numbers. If the model takes "
                "dates, save them as in 2024-01-31."
            )
        if padded_location := next(
            (
                reader.format_location(reader.first_zero_padded)
                for reader in readers
                if reader.first_zero_padded
            ),
            None,
        ):
            self.ambiguities.zero_padded[j] = padded_location
        return Column(
            model_input.name,
            model_input.key,
            dtype=dtype,
            decimals=decimals,
            is_binary=is_binary,
            is_boolean=is_boolean,
        )

    def _build_text_column(self, j: int) -> Column:
        spec = self.inputs[j].spec
        may_be_time = self.time_parsing != "none" and spec.kind is None and not spec.categories
        column = self._build_date_column(j) if may_be_time or spec.kind == "date" else None
        if column is None and may_be_time and self.time_parsing == "dates and durations":
            column = self._build_duration_column(j)
        return column or self._build_category_column(j)

    def _build_duration_column(self, j: int) -> Column | None:
        model_input, readers = self.inputs[j], self._get_text_readers(j)
        missing_tokens = {*MISSING_TOKENS, *self.options.missing}
        parsed_by_table = [parse_durations(reader.texts, missing_tokens) for reader in readers]
        if any(days is None for days in parsed_by_table):
            return None
        for scan, reader, days in zip(self.scans, readers, parsed_by_table, strict=True):
            reader.translate_codes(scan.feature_matrix[:, j], cast(Floats, days))
        self.notes.append(f"{model_input.name!r} is a duration, and results give it in days.")
        decimals, _ = infer_precision(self.scans[0].feature_matrix[:, j])
        return Column(model_input.name, model_input.key, dtype=DURATION_DTYPE, decimals=decimals)

    def _build_date_column(self, j: int) -> Column | None:
        model_input, readers = self.inputs[j], self._get_text_readers(j)
        missing_tokens = {*MISSING_TOKENS, *self.options.missing}
        sample_texts = [
            text
            for reader in readers
            for text in reader.texts[:200]
            if text.strip() not in missing_tokens
        ]
        if 2 * sum(map(is_date, sample_texts)) < max(len(sample_texts), 1):
            return None
        parsed_by_table = [
            parse_dates(reader.texts, missing_tokens, self.options.date_order) for reader in readers
        ]
        order_errors = []
        for scan, reader, dates in zip(self.scans, readers, parsed_by_table, strict=True):
            problem_index = (
                dates.invalid_indices[0] if dates.invalid_indices else dates.ambiguous_index
            )
            if problem_index is None:
                continue
            example = reader.find_example(problem_index, scan.feature_matrix[:, j])
            location = example.format_location(scan.table, reader.column_index)
            if dates.invalid_indices:
                self.ambiguities.date_errors.append(
                    f"{location} is not a date like the others. Correct the value, or pass "
                    f"--missing={example.text.strip()[:60]!r} if it means that the date is "
                    f"missing, or --text-columns {model_input.name!r} if the model takes text."
                )
            else:
                order_errors.append(
                    f"{location} may have the day or the month first. Pass --date-order day-first "
                    "or --date-order month-first."
                )
        self.ambiguities.date_errors += order_errors
        zone_name = next(
            filter(None, (reader.table.get_time_zone(reader.column_index) for reader in readers)),
            None,
        )
        zone = select_time_zone(parsed_by_table, zone_name)
        offsets = np.unique(np.concatenate([dates.offsets for dates in parsed_by_table]))
        if zone is not None and self.options.time_zone is not None:
            zone = load_time_zone(self.options.time_zone)
        elif zone == UTC and np.nan_to_num(offsets).any():
            self.ambiguities.utc_offsets[j] = offsets[~np.isnan(offsets)].tolist()
        for scan, reader, dates in zip(self.scans, readers, parsed_by_table, strict=True):
            reader.translate_codes(scan.feature_matrix[:, j], to_local_seconds(dates, zone))
        decimals, _ = infer_precision(self.scans[0].feature_matrix[:, j])
        return Column(model_input.name, model_input.key, "date", decimals=decimals, time_zone=zone)

    def _build_category_column(self, j: int) -> Column:
        model_input, spec = self.inputs[j], self.inputs[j].spec
        encoder = CategoryEncoder(spec, self.options.missing, self.options.fill_missing)
        for scan, reader in zip(self.scans, self._get_text_readers(j), strict=True):
            texts = reader.texts
            # A space after every separator is padding, unless the training data had it too.
            if scan.table.names[reader.column_index][:1] == " " and str(model_input.key)[:1] != " ":
                texts = [text.removeprefix(" ") for text in texts]
            background_texts = self._get_text_readers(j)[0].texts
            recased = encoder.find_recased_texts(texts, background_texts) if self.keeps_case else ()
            category_codes = encoder.encode_texts(texts, recased)
            if (
                _has_empty_and_missing_categories(spec)
                and not scan.table.distinguishes_nulls
                and "" in texts
                and not (self.options.missing or np.isnan(category_codes).any())
            ):
                raise InputError(
                    f"{scan.table.name}: the model has both empty text and missing as categories "
                    f"of {model_input.name!r}, so an empty field could be either. Write the "
                    "missing ones as NA, or pass --missing '' if all are missing, or --missing NA "
                    "if none is."
                )
            reader.translate_codes(scan.feature_matrix[:, j], category_codes)
            if (
                encoder.fitted_category_count
                and (category_codes >= encoder.fitted_category_count).any()
            ):
                codes = scan.feature_matrix[:, j]
                unseen = report_unseen_categories(
                    scan.table.name,
                    model_input.name,
                    encoder.categories,
                    codes[codes >= encoder.fitted_category_count],
                    len(codes),
                )
                (self.warnings if unseen.needs_attention else self.notes).append(unseen.text)
        is_filled = (
            self.options.fill_missing and spec.kind is None and not encoder.fitted_category_count
        )
        return Column(
            model_input.name,
            model_input.key,
            "category",
            tuple(encoder.categories),
            encoder.fitted_category_count,
            spec.dtype,
            self.options.fill_missing if is_filled else spec.missing_value,
        )


def _has_empty_and_missing_categories(spec: FeatureSpec) -> bool:
    return spec.has_missing_category and "" in spec.categories


def _is_serial_date_column(name: str, values: Floats) -> bool:
    """Return whether a column named like a date has only the serial days of 1955 to 2064."""
    if not _DATE_NAME.search(name):
        return False
    return bool(np.any(values > 0) and not np.any((values < 20_000) | (values > 60_000)))


@np.errstate(over="ignore", invalid="ignore")
def infer_precision(values: Floats) -> tuple[int, bool]:
    """Return the number of decimal places in use, and whether every value is 0 or 1.

    The decimal places are limited to six significant digits of the mean magnitude.
    """
    decimals, is_binary, magnitude_sum, count = 0, True, 0.0, 0
    for block in iter_blocks(values):
        numbers = block.copy()
        numbers = numbers if np.isfinite(numbers.sum()) else numbers[np.isfinite(numbers)]
        magnitude_sum, count = magnitude_sum + float(np.abs(numbers).sum()), count + len(numbers)
        is_binary = is_binary and bool(((numbers == 0) | (numbers == 1)).all())
        while decimals < 20 and not all(
            np.array_equal(subset.round(decimals), subset) for subset in (numbers[:100], numbers)
        ):
            decimals += 1
    mean_magnitude = magnitude_sum / max(count, 1)
    max_decimals = _MAX_DECIMALS + (int(-np.log10(mean_magnitude)) if 0 < mean_magnitude < 1 else 0)
    return (
        max_decimals if decimals == 20 else min(decimals, max_decimals)
    ), is_binary and count > 0
