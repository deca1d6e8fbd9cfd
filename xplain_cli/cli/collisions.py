"""No output may replace or delete an input.

Files are compared by device and inode, so links, relative paths and the case of a name on a
case-insensitive file system make no difference.
"""

import os
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from xplain_cli.api.request import CommonOptions
from xplain_cli.cli.invocation import Invocation
from xplain_cli.cli.output_paths import list_output_paths
from xplain_cli.exceptions import InputError
from xplain_cli.io.directories import list_files
from xplain_cli.io.images.options import is_image
from xplain_cli.io.models.input_files import list_model_files
from xplain_cli.io.tables.file_source import STANDARD_INPUT
from xplain_cli.io.tables.parquet_parts import has_parts, is_table_name, list_parts
from xplain_cli.options import to_option_key

type _FileId = tuple[int, int]

_MODEL_OR_RESULT = ("old", "new", "baseline")
_MODEL = ("model", "generator", *_MODEL_OR_RESULT)


class CollisionGuard:
    """Raises InputError if a path that a run would write or remove is one of its inputs."""

    def __init__(self, invocation: Invocation, common: CommonOptions) -> None:
        self._invocation, self._common = invocation, common
        self._indirect_inputs: list[Path] = []

    def add_inputs(self, paths: Iterable[str | Path]) -> None:
        """Protect files that an input names, such as the images in a table of paths."""
        self._indirect_inputs += map(Path, paths)

    def validate_commands(self, commands: Iterable[str]) -> None:
        """Check, before any work, every path that `commands` can write or remove."""
        values, external_paths = self._invocation.values, self._invocation.output_file_paths
        paths = [path for command in commands for path in list_output_paths(command, values)]
        self.validate_paths([*paths, *external_paths.values()])
        self._validate_data_directories(paths)
        for name, external_path in external_paths.items():
            # --junit may name check.xml, which has the same content.
            for path in (path for path in paths if path.suffix != ".xml"):
                if os.path.realpath(path) == os.path.realpath(external_path):
                    raise InputError(
                        f"--{to_option_key(name)} {external_path} is also a file that this "
                        "command writes to --out. Choose another path."
                    )

    def validate_paths(self, output_paths: Sequence[Path]) -> None:
        """Raise InputError if one of `output_paths` is the same file as an input."""
        outputs = {file_id: path for path in output_paths if (file_id := _get_file_id(path))}
        if not outputs:
            return
        flags = {
            path: to_option_key(name) for name, path in self._invocation.output_file_paths.items()
        }
        for input_path in self._list_input_files():
            if (file_id := _get_input_file_id(input_path)) in outputs:
                output_path = outputs[file_id]
                name = "on standard input" if input_path == STANDARD_INPUT else input_path
                raise InputError(
                    f"The input {name} is the same file as {output_path}, which this run would "
                    f"replace or delete. Choose another --{flags.get(output_path, 'out')}, or "
                    "move the input."
                )

    def _validate_data_directories(self, output_paths: Sequence[Path]) -> None:
        """Reject an --out whose files a later run would read as part of a data directory."""
        values = self._invocation.values
        output_directory = Path(os.path.realpath(values["out"]))
        for parameter, directory in self._invocation.input_paths.items():
            root = Path(os.path.realpath(directory))
            if parameter in _MODEL or not (root.is_dir() and output_directory.is_relative_to(root)):
                continue
            relative = output_directory.relative_to(root)
            if any(part.startswith(".") for part in relative.parts):
                continue  # list_files omits hidden directories
            if has_parts(root):
                names = ((relative / path.name).as_posix() for path in output_paths)
                file_kind = "tables" if any(map(is_table_name, names)) else None
            else:
                has_images = any(map(is_image, list_files(root)))
                file_kind = "figures" if has_images and not values["no_plots"] else None
            if file_kind:
                raise InputError(
                    f"--out {values['out']} is inside the input directory {directory}, so a later "
                    f"run would read this run's {file_kind} as data. Choose an --out outside it."
                )

    def _list_input_files(self) -> Iterator[Path]:
        for name, path in self._invocation.input_paths.items():
            yield path
            # The reader reports an unreadable input, with a better message.
            with suppress(OSError, InputError):
                yield from self._list_dependent_files(name, path)
        yield from self._indirect_inputs

    def _list_dependent_files(self, parameter: str, path: Path) -> Iterable[Path]:
        """The other files that are read when `path` is opened as the value of `parameter`."""
        if parameter in _MODEL_OR_RESULT:
            from xplain_cli.io.results.loading import list_saved_files

            if saved_files := list_saved_files(path):
                return saved_files
        if parameter in _MODEL:
            return list_model_files(path, self._common)
        if not path.is_dir():
            return ()
        if has_parts(path):
            return (part.path for part in list_parts(path))
        return (path / name for name in list_files(path) if is_image(name))


def _get_input_file_id(path: Path) -> _FileId | None:
    if path != STANDARD_INPUT:
        return _get_file_id(path)
    try:
        return _get_file_id(sys.stdin.fileno())
    except OSError:  # the stream has no file descriptor
        return None


def _get_file_id(file: Path | int) -> _FileId | None:
    """The device and inode of a regular file; None for anything else."""
    try:
        status = os.stat(file)  # noqa: PTH116 - `file` may be a descriptor
    except OSError, ValueError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
