"""Renaming staged files into place atomically: all of them, or none."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import mkdtemp
from typing import BinaryIO


class Transaction:
    """File replacements and removals that are rolled back if `open_transaction` raises."""

    def __init__(self, rollback: ExitStack, staging_directory: Path) -> None:
        self._rollback = rollback
        self._backup_directory = Path(mkdtemp(dir=staging_directory))

    def remove_files(self, paths: Iterable[Path]) -> None:
        for path in filter(Path.is_file, paths):
            backup = path.replace(self._backup_directory / path.name)
            self._rollback.callback(backup.replace, path)

    def replace_file(self, path: Path, staged_path: Path) -> None:
        if not os.path.lexists(path):
            staged_path.replace(path)
            self._rollback.callback(path.unlink)
            return
        backup = self._backup_directory / path.name
        try:
            # A hard link keeps `path` readable throughout, and defers freeing a large file.
            os.link(path, backup, follow_symlinks=False)
        except OSError:  # FAT and many network file systems have no hard links
            self.remove_files([path])
            staged_path.replace(path)
        else:
            staged_path.replace(path)
            self._rollback.callback(backup.replace, path)


@contextmanager
def open_transaction() -> Iterator[ExitStack]:
    """Yield the rollback stack for one or more Transactions."""
    with ExitStack() as rollback:
        yield rollback
        rollback.pop_all()


@contextmanager
def create_synced_file(path: Path) -> Iterator[BinaryIO]:
    """Open `path` for writing, and sync it, so that a full disk raises before any rename."""
    with path.open("wb") as stream:
        yield stream
        stream.flush()
        os.fsync(stream.fileno())
