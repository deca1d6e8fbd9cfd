"""Terminal summary of `lime` on images."""

from xplain_cli.io.results.image_result import summarize_maps
from xplain_cli.methods.lime.image.result import ImageLimeResult
from xplain_cli.results.summary import Summary


def summarize_result(result: ImageLimeResult) -> Summary:
    """List the first maps with their predictions and peaks."""
    note = f"{result.samples:,} samples an image; the poorest fit has r2 {result.lowest_r2:.2f}."
    return summarize_maps(result, "LIME on superpixels", [note])
