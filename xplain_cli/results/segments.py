"""The fields and the summary text that the results of --by share."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from xplain_cli.data.segments import Segmentation
from xplain_cli.results.summary import format_count

_MAX_DESCRIBED_SEGMENTS = 8


class Segment(Struct, kw_only=True):
    """The fields that every entry of `segments` has."""

    segment: str
    """The category, or a range such as `25 < Age ≤ 40`, or `missing`."""
    condition: str
    """The segment with its column's name, as in `Home = rent`."""
    row_count: int


def list_segment_fields(segmentation: Segmentation | None) -> list[dict[str, Any]]:
    """Return the keywords for the fields of `Segment`, for each segment."""
    if segmentation is None:
        return []
    entries = zip(
        segmentation.labels, segmentation.conditions, segmentation.row_counts.tolist(), strict=True
    )
    return [
        {"segment": label, "condition": condition, "row_count": row_count}
        for label, condition, row_count in entries
    ]


def select_largest_segments[T: Segment](segments: Sequence[T], max_count: int) -> list[T]:
    """Return the `max_count` segments with the most rows, in their original order."""
    order = sorted(range(len(segments)), key=lambda index: -segments[index].row_count)
    return [segments[index] for index in sorted(order[:max_count])]


def format_selection_suffix(selected_count: int, total_count: int) -> str:
    """Return the sentence to append to a subtitle if a figure omits segments, or else ""."""
    is_complete = selected_count == total_count
    return "" if is_complete else f" The {selected_count} largest of {total_count} segments."


def describe_segments[T: Segment](segments: Sequence[T], describe: Callable[[T], str]) -> list[str]:
    """Return a summary note for each of the largest segments, with the text from `describe`."""
    selected = select_largest_segments(segments, _MAX_DESCRIBED_SEGMENTS)
    notes = [
        f"{segment.condition} ({format_count(segment.row_count, 'row')}): {describe(segment)}."
        for segment in selected
    ]
    if omitted_count := len(segments) - len(selected):
        notes.append(f"segments[] has {format_count(omitted_count, 'smaller segment')} too.")
    return notes
