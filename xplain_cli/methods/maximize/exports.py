"""Array files of `maximize`."""

from collections.abc import Iterator

from xplain_cli.io.results.image_result import export_array
from xplain_cli.io.results.output_directory import File
from xplain_cli.methods.maximize.result import MaximizeResult


def export_files(result: MaximizeResult) -> Iterator[File]:
    """Yield the file of optimized inputs."""
    yield export_array(result.file, result.inputs.shape, iter(result.inputs))
