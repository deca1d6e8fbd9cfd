"""Selecting the rows to explain with --rows, --ids, --where and --sample."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from xplain_cli.data.column_values import ColumnSource
from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.dataset import BaseDataset
from xplain_cli.data.options import DataOptions
from xplain_cli.data.row_filter import match_conditions
from xplain_cli.exceptions import OptionError, format_list


def select_requested_rows[T: BaseDataset](
    data: T, options: DataOptions, source: ColumnSource | None = None
) -> T:
    """Apply --rows or --ids, then --where, and then --sample.

    `data` holds every row of the table `source`, which is None for images.
    """
    if options.rows and options.ids:
        raise OptionError("--rows and --ids both select rows. Give only one of them.")
    indices = None
    if options.rows:
        indices = _parse_row_indices(options.rows, len(data))
    if options.ids:
        indices = _find_rows_by_id(options.ids, data)
    if options.where:
        indices = _filter_indices(indices, options, source)
    data = data if indices is None else data.select_rows(indices)
    return data if options.sample is None else sample_rows(data, options.sample, options.seed)


def describe_conditions(options: DataOptions) -> list[str]:
    """Return a note that states the conditions of --where, if there are any."""
    conditions = " and ".join(map(repr, options.where))
    return [f"Only the rows with {conditions} are selected."] if conditions else []


def reset_zero_weights[T: BaseDataset](rows: T) -> tuple[T, list[str]]:
    """Return `rows` and the notes for the user. If every weight is 0, the weights become None."""
    if rows.weights is None or rows.weights.any():
        return rows, []
    note = "--weight is 0 in every selected row, so these rows get equal weights."
    return replace(cast(Any, rows), weights=None), [note]


def sample_rows[T: BaseDataset](data: T, count: int, seed: int) -> T:
    """Sample at most `count` rows without replacement, and keep their order."""
    if count >= len(data):
        return data
    return data.select_rows(
        np.sort(np.random.default_rng(seed).choice(len(data), count, replace=False))
    )


def make_even_indices(length: int, count: int) -> Ints:
    """Return `count` evenly spaced indices of `range(length)`. They repeat if `count > length`."""
    return np.linspace(0, length - 1, count).astype(np.intp)


def sample_evenly(rows: Floats, max_count: int) -> Floats:
    """Select at most `max_count` evenly spaced rows, without repeats."""
    return rows[make_even_indices(len(rows), min(len(rows), max_count))]


def select_plotted_rows(row_count: int, options: DataOptions) -> range:
    """Return the indices, among `row_count` explained rows, of those that get their own figure."""
    default_count = 20 if options.rows or options.ids else 3
    return range(min(row_count, default_count if options.plot_rows is None else options.plot_rows))


def _filter_indices(
    indices: Ints | None, options: DataOptions, source: ColumnSource | None
) -> Ints:
    """Keep those of `indices`, or of all rows, that satisfy --where."""
    if source is None:
        raise OptionError("--where does not apply to images. Select them with --rows or --ids.")
    is_match = match_conditions(options.where, source)
    if indices is None:
        return np.flatnonzero(is_match)
    if not is_match[indices].any():
        flag = "--rows" if options.rows else "--ids"
        raise OptionError(f"--where matches none of the rows that {flag} selects.")
    return indices[is_match[indices]]


def _parse_row_indices(specs: Sequence[str], row_count: int) -> Ints:
    indices: list[int] = []
    for range_text in ",".join(specs).split(","):
        bounds = re.fullmatch(r"\s*(\d+)\s*(?:-\s*(\d+)\s*)?", range_text)
        if not bounds or int(bounds[2] or bounds[1]) < int(bounds[1]):
            raise OptionError(
                f"--rows: cannot read {range_text!r}. Write positions as in 0,5,10-19."
            )
        first, last = int(bounds[1]), int(bounds[2] or bounds[1])
        if last >= row_count:
            raise OptionError(f"--rows: there is no row {last}. Choose from 0 to {row_count - 1}.")
        indices.extend(range(first, last + 1))
    return np.array(list(dict.fromkeys(indices)))


def _find_rows_by_id(specs: Sequence[str], data: BaseDataset) -> Ints:
    rows_by_id: dict[str, list[int]] = {}
    candidate_ids = {name for spec in specs for name in (spec, *spec.split(","))}
    for row, name in enumerate(map(str, data.ids)):
        if name in candidate_ids:
            rows_by_id.setdefault(name, []).append(row)
    requested_ids = [
        name for spec in specs for name in ([spec] if spec in rows_by_id else spec.split(","))
    ]
    if missing_ids := [name for name in requested_ids if name not in rows_by_id]:
        raise OptionError(
            f"--ids: no row has the id {format_list(missing_ids)}. Check them, and that --id names "
            "their column."
        )
    return np.array([row for name in dict.fromkeys(requested_ids) for row in rows_by_id[name]])
