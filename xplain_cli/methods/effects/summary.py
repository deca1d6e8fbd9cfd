"""Terminal summary of `effects`."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

from xplain_cli.data.columns import format_value
from xplain_cli.methods.effects.result import Curve, EffectsResult, EffectsSegment
from xplain_cli.results.segments import describe_segments
from xplain_cli.results.summary import Summary, format_amount, format_count

KIND_TITLES = {
    "pdp": "Partial dependence",
    "ice": "Individual conditional expectation",
    "ale": "Accumulated local effects",
}
_MAX_TABLE_ROWS, _MAX_PAIRS, _MAX_SEGMENT_FEATURES = 12, 6, 3


def summarize_result(result: EffectsResult) -> Summary:
    """Tabulate the extremes of each feature's curve."""
    kind = result.curves[0].kind
    has_several_outputs = len({curve.class_ for curve in result.curves}) > 1
    noun = result.explains.get_output_noun()
    output_header = [noun.capitalize()] * has_several_outputs
    notes = [
        f"{' with '.join(pair.features)}{f', {noun} {pair.class_}' * has_several_outputs}: H² = "
        f"{pair.h2:.2f}; the interaction's standard deviation is "
        f"{format_amount(pair.interaction_std)}."
        for pair in result.pairs[:_MAX_PAIRS]
    ]
    if result.correlated and kind != "ale":
        strongest = result.correlated[0]
        notes.append(
            f"{' and '.join(strongest.features)} are strongly correlated "
            f"({strongest.strength:.2f}), so changing one alone makes unlikely rows. "
            "--kind ale avoids that."
        )
    curves = _select_largest_range_curves(result.curves)
    if has_several_outputs:
        notes.append("For each column, the class that it moves most.")
    if len(curves) > _MAX_TABLE_ROWS:
        notes.append(f"The first {_MAX_TABLE_ROWS} of {len(curves):,} columns.")
    notes += describe_segments(result.segments, _describe_segment)
    column_count = 3 + has_several_outputs + any(curve.missing for curve in curves)
    return Summary(
        title=f"{KIND_TITLES[kind]}: {result.explains.format_quantity()}, "
        f"{format_count(result.row_count, 'row')}",
        header=("Column", *output_header, "Lowest", "Highest", "If missing")[:column_count],
        table=[
            (curve.feature, *[str(curve.class_)] * has_several_outputs, *_format_extremes(curve))[
                :column_count
            ]
            for curve in curves[:_MAX_TABLE_ROWS]
        ],
        notes=notes,
    )


def _describe_segment(segment: EffectsSegment) -> str:
    curves = sorted(_select_largest_range_curves(segment.curves), key=Curve.compute_range)
    texts = [f"{curve.feature} {format_amount(curve.compute_range())}" for curve in curves[::-1]]
    return f"largest ranges {', '.join(texts[:_MAX_SEGMENT_FEATURES])}"


def _select_largest_range_curves(curves: Sequence[Curve]) -> list[Curve]:
    return [
        max(feature_curves, key=Curve.compute_range)
        for _, feature_curves in groupby(curves, key=lambda curve: curve.feature)
    ]


def _format_extremes(curve: Curve) -> tuple[str, str, str]:
    def format_effect(value: float) -> str:
        return format_amount(value, signed=curve.kind == "ale")

    points = [
        (mean, point if curve.scale == "category" else format_value(point))
        for mean, point in zip(curve.mean, curve.grid, strict=True)
    ] + [(entry.mean, entry.value) for entry in curve.infinities]
    missing = format_effect(curve.missing.mean) if curve.missing else ""
    if not points:
        return "", "", missing
    lowest, highest = (select(points, key=itemgetter(0)) for select in (min, max))
    return (
        f"{format_effect(lowest[0])} at {lowest[1]}",
        f"{format_effect(highest[0])} at {highest[1]}",
        missing,
    )
