"""Array files of `lime` on images."""

from collections.abc import Iterator
from typing import Any

from xplain_cli.io.results.image_result import export_array, export_maps, iter_entries
from xplain_cli.io.results.output_directory import File
from xplain_cli.methods.lime.image.result import ImageLimeResult
from xplain_cli.results.result import ChunkedRows


def export_files(result: ImageLimeResult) -> Iterator[File]:
    """Yield the files of attribution maps and superpixel indices."""
    yield export_maps(result)
    segments: Iterator[Any]
    if isinstance(result.rows, ChunkedRows):
        segments = (entry.extra_fields["segments"] for entry in iter_entries(result))
    else:
        segments = iter(result.get_loaded_array(result.segments.file))
    yield export_array(result.segments.file, result.segments.shape, segments, "<i2")
