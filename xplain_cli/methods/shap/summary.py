"""The terminal summary of the `shap` command."""

from xplain_cli.methods.shap.result import ShapResult, ShapSegment
from xplain_cli.results.segments import describe_segments
from xplain_cli.results.summary import Summary, format_amount, format_count

_MAX_TABLE_ROWS, _MAX_SEGMENT_FEATURES = 10, 3


def summarize_result(result: ShapResult) -> Summary:
    """List the features with the largest mean absolute values, and describe the algorithm."""
    magnitudes = result.summary.mean_abs
    total = sum(magnitudes.values()) or 1.0
    background_text = "the trees' own node covers"
    if result.reference == "background":
        background_text = format_count(result.background_rows or 0, "background row")
    quality = "Exact" if result.exact else "Approximate"
    notes = [f"{quality} ({result.method}), against {background_text}."]
    if result.method == "sampling":
        precision_text = "Every row reached the precision"
        if result.imprecise_rows:
            precision_text = (
                f"{format_count(result.imprecise_rows, 'row')} fell short of the precision"
            )
        notes.append(f"{precision_text}; rows[].errors has the standard errors.")
    if result.summary.by_class:
        notes.append(f"Averaged over {describe_outputs(result)}; summary.by_class has each.")
    if result.summary.pairs and result.summary.pairs[0].mean_abs > 1e-6 * total:
        strongest = result.summary.pairs[0]
        pair = " with ".join(strongest.features)
        notes.append(f"Strongest interaction: {pair} ({format_amount(strongest.mean_abs)}).")
    elif result.summary.pairs:
        notes.append("No two columns interact.")
    notes += describe_segments(result.segments, _describe_segment)
    return Summary(
        title=(
            f"SHAP values: {result.explains.format_quantity()}, "
            f"{format_count(len(result.rows), 'explanation')}"
        ),
        header=("Column", "Mean |SHAP|", "Share"),
        table=[
            (name, "not measured", "")
            if name in result.unmeasured_features
            else (name, format_amount(magnitude), f"{magnitude / total:.1%}")
            for name, magnitude in list(magnitudes.items())[:_MAX_TABLE_ROWS]
        ],
        notes=notes,
    )


def describe_outputs(result: ShapResult) -> str:
    """Name the outputs that the summary averages over, such as "the 3 classes"."""
    noun = result.explains.get_output_noun(plural=True)
    return f"the {len(result.summary.by_class or ())} {noun}"


def describe_averaged_quantity(result: ShapResult) -> str:
    """Name the unit of `summary.mean_abs`."""
    if not result.summary.by_class:
        return result.explains.format_quantity()
    return f"{result.explains.format_quantity()}, averaged over {describe_outputs(result)}"


def _describe_segment(segment: ShapSegment) -> str:
    means = segment.summary.mean
    entries = sorted((means or segment.summary.mean_abs).items(), key=lambda item: -abs(item[1]))
    texts = [
        f"{name} {format_amount(value, signed=bool(means))}"
        for name, value in entries[:_MAX_SEGMENT_FEATURES]
    ]
    return f"largest mean {'SHAP' if means else '|SHAP|'} {', '.join(texts)}"
