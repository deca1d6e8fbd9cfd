"""Terminal summary of `shap` on images."""

from xplain_cli.io.results.image_result import summarize_maps
from xplain_cli.methods.shap.image.result import ImageShapResult
from xplain_cli.results.summary import Summary, format_count


def summarize_result(result: ImageShapResult) -> Summary:
    """List the first maps with their predictions and peaks."""
    reference = f"the {result.baseline} baseline"
    if result.background_rows:
        reference = format_count(result.background_rows, "background image")
    title = f"{result.method.capitalize()} SHAP"
    return summarize_maps(result, title, [f"Estimated, against {reference}."])
