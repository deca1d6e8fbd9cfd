"""Terminal summary of `saliency`."""

from xplain_cli.io.results.image_result import summarize_maps
from xplain_cli.methods.saliency.result import ImageSaliency, TableSaliency
from xplain_cli.results.summary import MAX_SUMMARY_ROWS, Summary, format_amount, format_count

TITLES = {
    "gradient": "Gradient",
    "smoothgrad": "SmoothGrad",
    "integrated": "Integrated gradients",
    "occlusion": "Occlusion",
    "gradcam": "Grad-CAM",
    "relevance": "Patch relevance",
}


def get_measured_magnitudes(result: TableSaliency) -> dict[str, float]:
    """Return the mean absolute value of each measured feature, largest first."""
    unmeasured = set(result.unmeasured_features)
    return {name: v for name, v in result.summary.mean_abs.items() if name not in unmeasured}


def summarize_result(result: ImageSaliency | TableSaliency) -> Summary:
    """List the first maps, or the columns with the largest values."""
    title, notes = TITLES[result.method], []
    if result.worst_completeness is not None:
        notes.append(f"Values add up to the change within {result.worst_completeness:.1%}.")
    if isinstance(result, ImageSaliency):
        if len(result.layers) == 1:
            notes.append(f"Layer: {result.layers[0]}.")
        elif result.layers:
            notes.append(f"{len(result.layers)} layers, from {result.layers[0]} on.")
        return summarize_maps(result, title, notes)
    if result.baseline is None:
        notes.append("Slopes are per unit of each column, so they depend on the columns' scales.")
    magnitudes = list(get_measured_magnitudes(result).items())[:MAX_SUMMARY_ROWS]
    return Summary(
        title=(
            f"{title}: {result.explains.format_quantity()}, "
            f"{format_count(len(result.rows), 'explanation')}"
        ),
        header=("Column", "Mean |value|"),
        table=[(name, format_amount(magnitude)) for name, magnitude in magnitudes],
        notes=notes,
    )
