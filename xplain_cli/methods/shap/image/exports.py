"""Array files of `shap` on images."""

from collections.abc import Iterator

from xplain_cli.io.results.image_result import export_maps
from xplain_cli.io.results.output_directory import File
from xplain_cli.methods.shap.image.result import ImageShapResult


def export_files(result: ImageShapResult) -> Iterator[File]:
    """Yield the file of attribution maps."""
    yield export_maps(result)
