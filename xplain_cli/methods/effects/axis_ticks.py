"""Positions, ticks and labels for a feature's values on a plot axis."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from matplotlib.dates import AutoDateLocator, num2date
from matplotlib.ticker import MaxNLocator

from xplain_cli.data.columns import Floats, Value, format_number
from xplain_cli.methods.effects.result import Scale
from xplain_cli.plotting import fonts

_MAX_LABEL_LENGTH = 29
_MAX_DATE_TICKS = 7
_DATE_UNITS = ("Y", "M", "D", "m", "s", "ms", "us")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UTC_OFFSET_PATTERN = re.compile(r"[+-]\d\d:\d\d$")


def convert_to_numbers(values: Sequence[Value], scale: Scale) -> Floats:
    """Convert grid values to floats; dates become seconds since 1970 in local time."""
    if scale == "date":
        return np.array(_strip_utc_offsets(values), dtype="datetime64[us]").astype(float) / 1e6
    return np.array(values, dtype=float)


def format_point_labels(values: Sequence[Value], scale: Scale) -> list[str]:
    """Format distinct single-line labels. None values must be last, and become "missing"."""
    present = [value for value in values if value is not None]
    texts = [str(value) for value in present]
    if scale == "date":
        texts = _select_unique_labels(
            [[time[:end] for time in _strip_utc_offsets(present)] for end in (10, 16, None)]
        )
    elif scale == "number":
        numbers = convert_to_numbers(present, scale)
        texts = _select_unique_labels(
            [[format_number(n, digits) for n in numbers] for digits in (4, 6, 10)]
        )
    shortened = [
        fonts.truncate_text(fonts.to_renderable(text), _MAX_LABEL_LENGTH) for text in texts
    ]
    if len(set(shortened)) < len(texts):
        shortened = [f"{text} ({n})" for n, text in enumerate(shortened, 1)]
    return shortened + ["missing"] * (len(values) - len(present))


def _select_unique_labels(candidates: list[list[str]]) -> list[str]:
    """Return the first candidate list without duplicates, or else the last."""
    return next((texts for texts in candidates if len(set(texts)) == len(texts)), candidates[-1])


def _strip_utc_offsets(values: Sequence[Value]) -> list[str]:
    return [_UTC_OFFSET_PATTERN.sub("", str(value)) for value in values]


def get_rotation_properties(labels: Sequence[str], max_characters: float) -> dict[str, Any]:
    """Return text properties that rotate `labels` if they exceed `max_characters` in total."""
    max_length = max((len(line) for label in labels for line in label.split("\n")), default=0)
    if (max_length + 1) * len(labels) <= max_characters:
        return {}
    return {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}


@dataclass(frozen=True)
class AxisTicks:
    """The layout of one feature's grid on an axis."""

    positions: Floats
    """Of the plotted grid points, then of each extra label, such as "missing"."""
    ticks: list[float]
    labels: list[str]
    limits: tuple[float, float]
    bar_width: float
    """The width of one category's density bar."""


def make_categorical_ticks(
    categories: Sequence[Value], scale: Scale, extra_labels: Sequence[str]
) -> AxisTicks:
    """Space `categories` evenly, followed by `extra_labels`."""
    positions = np.arange(len(categories) + len(extra_labels), dtype=float)
    positions[len(categories) :] += 0.25
    labels = [*format_point_labels(categories, scale), *extra_labels]
    return AxisTicks(
        positions, positions.tolist(), labels, (-0.6, positions.max(initial=0) + 0.6), 0.7
    )


def make_numeric_ticks(
    grid: Sequence[Value], scale: Scale, extra_labels: Sequence[str]
) -> AxisTicks:
    """Choose round or calendar ticks for `grid`, followed by `extra_labels`."""
    positions = convert_to_numbers(grid, scale)
    low, high = positions[0], positions[-1]
    span = high - low
    last_tick_limit = high - 0.03 * span * bool(extra_labels)
    if scale == "date":
        ticks, labels = _select_calendar_ticks(low, last_tick_limit)
    else:
        is_integer = all(isinstance(value, int) for value in grid)
        has_long_labels = len(f"{max(-low, high):,.0f}") > 5 or span < 0.01
        candidate_ticks = MaxNLocator(
            3 if has_long_labels else 5,
            steps=[1, 2, 2.5, 5, 10] if has_long_labels else [1, 2, 5, 10],
            integer=is_integer,
        ).tick_values(low, high)
        ticks = [tick for tick in candidate_ticks if low - 0.03 * span <= tick <= last_tick_limit]
        labels = [format_number(round(tick, 12), 10) for tick in ticks]
    extra_ticks = high + 0.18 * span * np.arange(1, len(extra_labels) + 1)
    positions = np.append(positions, extra_ticks)
    limits = (low - 0.04 * span, positions[-1] + (0.08 if extra_labels else 0.04) * span)
    return AxisTicks(
        positions, [*ticks, *extra_ticks], [*labels, *extra_labels], limits, 0.06 * span
    )


def _select_calendar_ticks(low: float, high: float) -> tuple[list[float], list[str]]:
    """Choose ticks at calendar boundaries between two times in seconds since 1970."""
    locator = AutoDateLocator(tz=UTC, minticks=2, maxticks=_MAX_DATE_TICKS)
    start, end = (_EPOCH + timedelta(seconds=seconds) for seconds in (low, high))
    ticks = [
        (time - _EPOCH).total_seconds() for time in num2date(locator.tick_values(start, end), UTC)
    ]
    ticks = [tick for tick in ticks if low <= tick <= high]
    ticks = ticks[:: 1 + (len(ticks) - 1) // _MAX_DATE_TICKS] if ticks else [low]
    times = np.round(np.array(ticks) * 1e6).astype("datetime64[us]")
    unit = next(u for u in _DATE_UNITS if (times.astype(f"datetime64[{u}]") == times).all())
    return ticks, [str(time).replace("T", "\n") for time in times.astype(f"datetime64[{unit}]")]
