"""Splitting DATA into periods, by --period or --time."""

from datetime import date, datetime

import numpy as np

from xplain_cli.data.column_values import ColumnValues
from xplain_cli.data.columns import SECONDS_PER_DAY, Floats, Ints
from xplain_cli.data.dataset import Dataset
from xplain_cli.exceptions import InputError, OptionError
from xplain_cli.results.summary import format_count
from xplain_cli.workflows.monitor.options import MonitorOptions

_MAX_PERIODS = 2000
_DAYS_FROM_MONDAY_TO_EPOCH = 3


def split_periods(rows: Dataset, options: MonitorOptions) -> dict[str, Ints | slice]:
    """Return the rows of each period by its label, oldest first."""
    if options.time is None:
        return {options.period or datetime.now().astimezone().date().isoformat(): slice(None)}
    times = rows.read_column(options.time, "--time").to_ordered("--time")
    name = times.column.name
    if len(invalid_rows := np.flatnonzero(~np.isfinite(times.values))):
        raise InputError(
            f"--time: {name!r} has no value in {format_count(len(invalid_rows), 'row')}, such as "
            f"row {rows.get_row_id(int(invalid_rows[0]))!r}. Fill in or remove those rows."
        )
    if times.column.kind != "date" and options.every:
        raise OptionError(
            f"--every needs dates such as 2024-01-31, and {name!r} holds numbers. Leave out "
            "--every to make each number a period."
        )
    keys, codes, counts = np.unique(
        _compute_period_keys(times, options.every), return_inverse=True, return_counts=True
    )
    if len(keys) > _MAX_PERIODS:
        raise OptionError(
            f"--time {name!r} gives {len(keys):,} periods, and one run takes at most "
            f"{_MAX_PERIODS:,}. Choose a longer --every, or select fewer rows with --where."
        )
    indices = np.split(np.argsort(codes, kind="stable"), np.cumsum(counts)[:-1])
    labels = (_format_label(key, times, options.every) for key in keys)
    return dict(zip(labels, indices, strict=True))


def _compute_period_keys(times: ColumnValues, every: str | None) -> Floats | Ints:
    """Return each row's number, or the first day of its period in days since 1970."""
    if times.column.kind != "date":
        return times.values
    days = (times.values // SECONDS_PER_DAY).astype(np.int64)
    if every == "week":
        return days - (days + _DAYS_FROM_MONDAY_TO_EPOCH) % 7
    if every == "month":
        return days.astype("M8[D]").astype("M8[M]").astype("M8[D]").astype(np.int64)
    return days


def _format_label(key: float, times: ColumnValues, every: str | None) -> str:
    if times.column.kind != "date":
        return str(int(key) if float(key).is_integer() else float(key))
    first_day: date = np.datetime64(int(key), "D").item()
    if every == "week":
        year, week, _ = first_day.isocalendar()
        return f"{year:04}-W{week:02}"
    return first_day.isoformat()[: 7 if every == "month" else None]
