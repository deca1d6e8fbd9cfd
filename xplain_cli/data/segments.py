"""Splitting rows into labeled segments by the values of columns, for --by and --bins."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from xplain_cli.data.column_values import ColumnValues, parse_ordered_value
from xplain_cli.data.columns import Column, Floats, Ints, to_json_scalar
from xplain_cli.data.dataset import Dataset
from xplain_cli.exceptions import OptionError, format_list

MAX_SEGMENTS = 100
MAX_UNBINNED_VALUES = 8
"""A number column with at most this many distinct values gets a segment for each."""
_QUARTILES = (0.25, 0.5, 0.75)


@dataclass(frozen=True)
class Segmentation:
    """A partition of rows into non-empty segments, in ascending order with missing last."""

    name: str
    """The column's name, or the crossed names, as in `Home × Age`."""
    labels: Sequence[str]
    """Each segment's short name, as in `rent`, `25 < Age ≤ 40` or `missing`. They are unique."""
    conditions: Sequence[str]
    """Each segment's name on its own, as in `Home = rent` or `Home is missing`."""
    codes: Ints
    """The index in `labels` of each row's segment."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def row_counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self))

    def list_row_indices(self) -> list[Ints]:
        """Return the ascending row indices of each segment."""
        return np.split(np.argsort(self.codes, kind="stable"), np.cumsum(self.row_counts)[:-1])


def segment_rows(rows: Dataset, by: Sequence[str], bins: Sequence[str]) -> Segmentation | None:
    """Cross the columns that --by names. Return None if it names none."""
    segmentations = segment_columns(rows, by, bins, "--by")
    if not segmentations:
        return None
    crossed = cross_segmentations(segmentations)
    _check_segment_count(crossed.name, len(crossed), "--by", MAX_SEGMENTS)
    return crossed


def segment_columns(
    rows: Dataset,
    names: Sequence[str],
    bins: Sequence[str],
    flag: str,
    max_count: int = MAX_SEGMENTS,
) -> list[Segmentation]:
    """Segment `rows` by each column in `names`, the values of the option `flag`.

    `bins` are the values of --bins. An entry for a column that is not in `names` is an error.
    """
    columns = rows.read_columns(names, flag)
    bounds_by_name = parse_bins(rows, bins)
    if unused_names := bounds_by_name.keys() - {values.column.name for values in columns}:
        raise OptionError(
            f"--bins applies to the columns of {flag}, which does not name "
            f"{format_list(sorted(unused_names))}."
        )
    return [
        segment_column(
            values, flag, bounds_by_name.get(values.column.name), rows.weights, max_count
        )
        for values in columns
    ]


def parse_bins(rows: Dataset, bins: Sequence[str]) -> Mapping[str, Floats]:
    """Parse each `COLUMN=25,40,62` into the column's name and its encoded, ascending bounds."""
    bounds_by_name: dict[str, Floats] = {}
    for spec in bins:
        name, _, bounds_text = spec.rpartition("=")
        if not name.strip() or not bounds_text.strip():
            raise OptionError(f"--bins must have the form COLUMN=25,40,62; got {spec!r}.")
        column = rows.read_column(name, "--bins").to_ordered("--bins").column
        bounds = np.array(
            [parse_ordered_value(text, column, "--bins") for text in bounds_text.split(",")]
        )
        if not np.isfinite(bounds).all() or (np.diff(bounds) <= 0).any():
            raise OptionError(f"--bins must list finite bounds in ascending order; got {spec!r}.")
        if column.name in bounds_by_name:
            raise OptionError(f"--bins names {column.name!r} more than once.")
        bounds_by_name[column.name] = bounds
    return bounds_by_name


def segment_column(
    values: ColumnValues,
    flag: str,
    bounds: Floats | None = None,
    weights: Floats | None = None,
    max_count: int = MAX_SEGMENTS,
) -> Segmentation:
    """Segment by category, or at `bounds`, which default to the quartiles under `weights`.

    A value that equals a bound belongs to the segment below it.
    """
    if bounds is not None:
        values = values.to_ordered("--bins")
    column, is_present = values.column, ~np.isnan(values.values)
    present = values.values[is_present]
    distinct = np.unique(present)
    if bounds is None and (column.kind == "category" or len(distinct) <= MAX_UNBINNED_VALUES):
        _check_segment_count(column.name, len(distinct), flag, max_count)
        order = _order_values(column, distinct)
        present_codes = np.argsort(order)[distinct.searchsorted(present)]
        labels = [_format_bound(column, value) for value in distinct[order]]
        conditions = [f"{column.name} = {label}" for label in labels]
    else:
        if bounds is None:
            bounds = _find_quartiles(present, None if weights is None else weights[is_present])
        present_codes = bounds.searchsorted(present)
        labels = conditions = _format_intervals(column, bounds)
    codes = np.full(len(is_present), len(labels))
    codes[is_present] = present_codes
    is_used = np.bincount(codes, minlength=len(labels) + 1) > 0
    _check_segment_count(column.name, int(is_used.sum()), flag, max_count)
    missing_label = "(missing value)" if "missing" in labels else "missing"
    return Segmentation(
        column.name,
        list(itertools.compress([*labels, missing_label], is_used)),
        list(itertools.compress([*conditions, f"{column.name} is missing"], is_used)),
        (np.cumsum(is_used) - 1)[codes],
    )


def cross_segmentations(segmentations: Sequence[Segmentation]) -> Segmentation:
    """Return the combinations of segments that occur, labeled as in `rent × Age ≤ 25`."""
    crossed = segmentations[0]
    for other in segmentations[1:]:
        pair_codes, codes = np.unique(crossed.codes * len(other) + other.codes, return_inverse=True)
        pairs = [divmod(pair_code, len(other)) for pair_code in pair_codes.tolist()]
        crossed = Segmentation(
            f"{crossed.name} × {other.name}",
            [f"{crossed.labels[i]} × {other.labels[j]}" for i, j in pairs],
            [f"{crossed.conditions[i]} and {other.conditions[j]}" for i, j in pairs],
            codes,
        )
    return crossed


def _check_segment_count(name: str, count: int, flag: str, max_count: int) -> None:
    if count > max_count:
        raise OptionError(
            f"{flag}: {name!r} gives {count:,} segments, and the limit is {max_count:,}. Name a "
            "column with fewer values, or select some of them with --where."
        )


def _order_values(column: Column, distinct: Floats) -> Ints:
    """Sort categories by their label, so that the order does not depend on the model."""
    if column.kind != "category":
        return np.arange(len(distinct))
    labels = [to_json_scalar(column.categories[int(code)]) for code in distinct]
    keys = [(isinstance(label, str), label) for label in labels]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), dtype=np.intp)


def _find_quartiles(values: Floats, weights: Floats | None) -> Floats:
    """Return the distinct quartiles that leave a value above them. Each is one of `values`."""
    weights = weights if weights is not None and weights.any() else None
    quartiles = np.quantile(values, _QUARTILES, weights=weights, method="inverted_cdf")
    largest = values.max()
    # If the largest value is a quartile, it gets its own segment.
    return np.unique(np.minimum(quartiles, values[values < largest].max()))


def _format_intervals(column: Column, bounds: Floats) -> list[str]:
    texts = [_format_bound(column, bound) for bound in bounds]
    inner = [f"{low} < {column.name} ≤ {high}" for low, high in itertools.pairwise(texts)]
    return [f"{column.name} ≤ {texts[0]}", *inner, f"{column.name} > {texts[-1]}"]


def _format_bound(column: Column, value: float) -> str:
    """Format a value without rounding, so that the text selects the same rows in --where."""
    decoded = column.decode_value(value)
    is_number = column.kind == "number" and isinstance(decoded, float)
    return str(decoded).removesuffix(".0") if is_number else str(decoded)
