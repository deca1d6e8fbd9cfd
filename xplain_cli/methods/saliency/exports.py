"""Array files of `saliency`."""

from collections.abc import Iterator

from xplain_cli.io.results.image_result import export_maps
from xplain_cli.io.results.output_directory import File
from xplain_cli.methods.saliency.result import ImageSaliency, TableSaliency


def export_files(result: ImageSaliency | TableSaliency) -> Iterator[File]:
    """Yield the file of attribution maps."""
    if isinstance(result, ImageSaliency):
        yield export_maps(result)
