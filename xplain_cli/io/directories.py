"""Listing the files of an input directory. `--help` imports this module."""

import os
from collections.abc import Iterator
from pathlib import Path

from xplain_cli.exceptions import InputError


def list_files(directory: Path) -> Iterator[str]:
    """Yield the relative POSIX path of each file, omitting hidden ones and symlink cycles."""

    def raise_unreadable(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. Check its permissions.")

    for parent, subdirectories, files in os.walk(
        directory, onerror=raise_unreadable, followlinks=True
    ):
        resolved = Path(parent).resolve()
        subdirectories[:] = [
            name
            for name in subdirectories
            if not name.startswith(".")
            and not resolved.is_relative_to(Path(parent, name).resolve())
        ]
        relative = Path(parent).relative_to(directory)
        yield from ((relative / name).as_posix() for name in files if not name.startswith("."))
