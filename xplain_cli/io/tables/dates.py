"""Parsing dates, times and durations from text."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from xplain_cli.data.columns import SECONDS_PER_DAY, Floats
from xplain_cli.exceptions import InputError

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(?:(?P<iso>\d{4}[-/.]\d\d?[-/.]\d\d?)"
    r"|(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.](?P<year>\d{4})"
    rf"|(?P<worded>\d\d?\.?[ -]{_MONTH}[ -]\d{{4}}|{_MONTH} \d\d?,? \d{{4}}))"
    r"(?:(?:T|,? )(?P<time>\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?)"
    r" ?(?P<zone>Z|UTC|[-+]\d\d(?::?\d\d)?)?)?",
    re.IGNORECASE | re.ASCII,
)
_DURATION = re.compile(
    r"-?\d+ days?(,? [-+]?\d+:\d\d:\d\d(\.\d+)?)?|-?\d+:\d\d:\d\d(\.\d+)?|-?P[\dT][\d.DTHMS]+"
)


@dataclass(frozen=True)
class ParsedDates:
    """The unique texts of one table's column, parsed as dates."""

    seconds: Floats
    """Seconds since 1970 in local time, without the UTC offset applied."""
    offsets: Floats
    """The UTC offset in seconds, or NaN where the text has none."""
    invalid_indices: list[int]
    """Indices of the texts that are neither a date nor missing."""
    ambiguous_index: int | None
    """The index of a text whose day and month could be in either order, if that is unresolved."""


def is_date(text: str) -> bool:
    """Return whether `text` has the form of a date, with or without a time."""
    return _DATE.fullmatch(text.strip()) is not None


def parse_dates(
    texts: Sequence[str], missing_tokens: Collection[str], order: str | None
) -> ParsedDates:
    """Parse `texts`. `order` is --date-order, and applies only if no text determines the order."""
    inferred_order, ambiguous_index = _infer_date_order(texts)
    order = inferred_order or order
    timestamps, offsets = [], np.full(len(texts), np.nan)
    for index, text in enumerate(texts):
        match = _DATE.fullmatch(text.strip())
        timestamps.append(
            match and f"{_format_date_part(match, order)} {match['time'] or ''}".strip()
        )
        if match and match["zone"]:
            offsets[index] = _parse_utc_offset(match["zone"])
    iso_texts = pd.Series(timestamps, dtype=object)
    seconds = _parse_timestamps(iso_texts, "ISO8601")
    is_non_iso = np.isnan(seconds) & iso_texts.notna().to_numpy()
    # pandas would otherwise swap an invalid month with the day.
    is_non_iso &= ~iso_texts.str.match(r"\d{4}\D(1[3-9]|[2-9]\d)", na=False).to_numpy(dtype=bool)
    seconds[is_non_iso] = _parse_timestamps(iso_texts[is_non_iso], "mixed")
    invalid_indices = [
        index
        for index in np.flatnonzero(np.isnan(seconds)).tolist()
        if texts[index].strip() not in missing_tokens
    ]
    return ParsedDates(seconds, offsets, invalid_indices, None if order else ambiguous_index)


def parse_durations(texts: Sequence[str], missing_tokens: Collection[str]) -> Floats | None:
    """Parse texts such as `3 days 04:00:00` as days. None unless all are durations or missing."""
    stripped = [None if text.strip() in missing_tokens else text.strip() for text in texts]
    if not all(text is None or _DURATION.fullmatch(text) for text in stripped):
        return None
    durations = pd.to_timedelta(pd.Series(stripped, dtype=object), errors="coerce")
    if durations.isna().sum() > stripped.count(None):
        return None
    return durations.to_numpy("timedelta64[us]") / np.timedelta64(SECONDS_PER_DAY, "s")


def load_time_zone(name: str) -> tzinfo:
    """Load the time zone that --time-zone names."""
    try:
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise InputError(
            f"--time-zone must be UTC or an IANA name such as Europe/Paris; got {name!r}."
        ) from error


def select_time_zone(dates_by_table: Sequence[ParsedDates], name: str | None) -> tzinfo | None:
    """Return the IANA zone `name`, or else the only UTC offset, or UTC if there are several."""
    if name and "/" in name:
        return ZoneInfo(name)
    offsets = {
        offset
        for dates in dates_by_table
        for offset in np.unique(dates.offsets)
        if offset == offset
    }
    if len(offsets) > 1:
        return UTC
    return timezone(timedelta(seconds=offsets.pop())) if offsets else None


def to_local_seconds(dates: ParsedDates, zone: tzinfo | None) -> Floats:
    """Return seconds since 1970 in the local time of `zone`. Times without an offset are kept."""
    utc_times = pd.DatetimeIndex(np.floor(dates.seconds - dates.offsets).astype("datetime64[s]"))
    shifts = utc_times.tz_localize(UTC).tz_convert(zone).tz_localize(None) - utc_times
    return dates.seconds + np.nan_to_num(shifts.total_seconds().to_numpy() - dates.offsets)


def _infer_date_order(texts: Sequence[str]) -> tuple[str | None, int | None]:
    """Return the order that a date such as 31/01/2024 implies, and the first ambiguous index."""
    inferred_order, ambiguous_index = None, None
    for index, text in enumerate(texts):
        if (match := _DATE.fullmatch(text.strip())) and match["first"]:
            first, second = int(match["first"]), int(match["second"])
            if max(first, second) > 12:
                inferred_order = inferred_order or ("day-first" if first > 12 else "month-first")
            elif first != second and ambiguous_index is None:
                ambiguous_index = index
    return inferred_order, ambiguous_index


def _format_date_part(match: re.Match[str], order: str | None) -> str:
    if not match["first"]:
        return match["iso"] or match["worded"]
    month, day = ("first", "second") if order == "month-first" else ("second", "first")
    return f"{match['year']}-{match[month]:0>2}-{match[day]:0>2}"


def _parse_utc_offset(zone: str) -> int:
    digits = zone[1:].replace(":", "")
    if not digits.isdigit():
        return 0
    return int(f"{zone[0]}1") * (int(digits[:2]) % 24 * 3600 + int(digits[2:] or 0) * 60)


def _parse_timestamps(timestamps: pd.Series, date_format: str) -> Floats:
    parsed = pd.to_datetime(timestamps, format=date_format, errors="coerce").to_numpy(
        "datetime64[us]"
    )
    return (parsed - np.datetime64(0, "us")) / np.timedelta64(1, "s")
