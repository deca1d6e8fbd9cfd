"""Deciding whether the separator in a field like 1,234 is a decimal or a thousands separator."""

from collections.abc import Sequence

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.diagnostics import Resolution
from xplain_cli.exceptions import InputError
from xplain_cli.io.tables.numbers import NumberReader, SeparatorEvidence

_DECIMAL_SEPARATORS = {"point": ".", "comma": ","}
_REFERENCE_RANGE_FACTOR = 10


def resolve_separators(
    reader: NumberReader,
    values: Floats,
    table_separators: set[str],
    background_values: Floats | None = None,
) -> None:
    """Resolve fields like 1,234, and rescale them in `values` if they have thousands separators.

    `table_separators` are the decimal separators found anywhere in the table. `background_values`
    are the resolved values of the same column in the background.
    """
    for separator, evidence in reader.evidence.items():
        if evidence.example and _is_thousands_separator(
            reader, separator, values, table_separators, background_values
        ):
            for start, row_mask in evidence.ambiguous_masks:
                chunk = values[start : start + len(row_mask)]
                chunk[row_mask] = np.round(chunk[row_mask] * 1000)


def collect_decimal_separators(readers: Sequence[NumberReader]) -> set[str]:
    """Return the decimal separators that any of `readers` has found."""
    return {
        separator
        for reader in readers
        for separator, evidence in reader.evidence.items()
        if evidence.is_decimal
    }


def _is_thousands_separator(
    reader: NumberReader,
    separator: str,
    values: Floats,
    table_separators: set[str],
    background_values: Floats | None,
) -> bool:
    evidence = reader.evidence[separator]
    assert evidence.example is not None
    if evidence.is_decimal != evidence.is_thousands:
        return evidence.is_thousands
    factors = _find_plausible_factors(evidence, values, background_values)
    is_decimal = _is_decimal_by_format(reader, separator, table_separators)
    if is_decimal and factors != [1000] and reader.options.decimal is None:
        return False
    text = evidence.example.text.strip()
    alternatives = {
        name: text.replace(separator, "." if decimal_separator == separator else "")
        for name, decimal_separator in _DECIMAL_SEPARATORS.items()
    }
    if reader.options.decimal:
        is_thousands, cause = _DECIMAL_SEPARATORS[reader.options.decimal] != separator, "--decimal"
    elif (
        _has_mixed_padding(reader, separator)
        and table_separators
        and separator not in table_separators
        and factors != [1]
    ):
        is_thousands, cause = True, "the decimal mark of other columns"
    elif len(factors) == 1 and not is_decimal:
        is_thousands, cause = factors == [1000], "the column's range in --background"
    else:
        raise InputError(
            f"{reader.format_location(evidence.example)} is ambiguous. Pass --decimal point to "
            f"read it as {alternatives['point']}, or --decimal comma to read it as "
            f"{alternatives['comma']}."
        )
    role = "thousands separator" if is_thousands else "decimal mark"
    column_name = reader.table.names[reader.column_index].strip()
    reader.table.resolutions.append(
        Resolution("number_format", f"{separator!r} is the {role} in {column_name!r}", cause)
    )
    return is_thousands


def _has_mixed_padding(reader: NumberReader, separator: str) -> bool:
    """Return whether the column has both 800 and 1.000, which no decimal formatter writes."""
    return reader.has_nonzero_integer and reader.evidence[separator].has_trailing_zero


def _is_decimal_by_format(reader: NumberReader, separator: str, table_separators: set[str]) -> bool:
    """Return whether the table's format implies that `separator` is decimal in 1.234."""
    if _has_mixed_padding(reader, separator):
        return False
    if table_separators:
        return table_separators == {separator}
    return separator == "." and reader.table.separator != ";" and not reader.has_integer


def _find_plausible_factors(
    evidence: SeparatorEvidence, values: Floats, background_values: Floats | None
) -> list[int]:
    """Return those of 1 and 1000 that put the median ambiguous value near the background range."""
    if background_values is None or not len(
        magnitudes := np.abs(background_values[np.abs(background_values) > 0])
    ):
        return [1, 1000]
    ambiguous_values = [
        values[start : start + len(row_mask)][row_mask]
        for start, row_mask in evidence.ambiguous_masks
    ]
    median = np.median(np.abs(np.concatenate(ambiguous_values)))
    low = magnitudes.min() / _REFERENCE_RANGE_FACTOR
    high = magnitudes.max() * _REFERENCE_RANGE_FACTOR
    return [factor for factor in (1, 1000) if low <= median * factor <= high]
