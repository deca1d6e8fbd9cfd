"""A run's hidden directory inside the output directory, for checkpoints and staged files.

A run holds the lock of its staging directory until it exits, so a free lock marks an abandoned
directory. The caller must hold the output directory's lock to create, list or remove these.
"""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

_MAX_RESUMABLE_RUNS = 2  # so that a run with a mistyped option does not delete the previous chunks


class StagingDirectory:
    """The hidden directory of one run, and the removal of those that killed runs left."""

    def __init__(self, parent: Path, command: str) -> None:
        self._parent, self._prefix = parent, f".xplain-{command}-"
        resumable = [path for path in self._list_abandoned_paths() if _has_chunks(path)]
        self._resumable_paths = resumable[-_MAX_RESUMABLE_RUNS:]
        for path in self._list_abandoned_paths():
            _remove_directory(path / "files" if path in self._resumable_paths else path)
        self._path = Path(tempfile.mkdtemp(prefix=self._prefix, dir=parent))
        self._lock = FileLock(self._path / "lock")
        self._lock.acquire()
        self.files = self._path / "files"
        self.files.mkdir()

    @property
    def follows_unfinished_run(self) -> bool:
        return bool(self._resumable_paths)

    def get_checkpoint_path(self, key: str, resume: bool) -> Path:
        """Return the checkpoint file for `key`. With `resume`, take over an abandoned run's."""
        name = f"{key}.chunks"
        candidates = [
            path / name
            for path in self._resumable_paths
            if resume and _is_exclusive_file(path / name)
        ]
        if candidates:
            max(candidates, key=lambda path: path.stat().st_size).replace(self._path / name)
        return self._path / name

    def close(self, keep_chunks: bool) -> None:
        self._lock.release()
        _remove_directory(self.files if keep_chunks and _has_chunks(self._path) else self._path)

    def remove_abandoned_runs(self) -> None:
        for path in self._resumable_paths:
            _remove_directory(path)

    def _list_abandoned_paths(self) -> list[Path]:
        """List abandoned directories, oldest first. Skip those that are locked or inaccessible."""
        entries = []
        for path in self._parent.glob(f"{self._prefix}*"):
            with suppress(OSError):
                if path.is_dir() and not path.is_symlink():
                    with FileLock(path / "lock", timeout=0):
                        modification_times = [
                            chunks.lstat().st_mtime for chunks in path.glob("*.chunks")
                        ]
                        entries.append((max(modification_times, default=0), path))
        return [path for _, path in sorted(entries)]


def _has_chunks(directory: Path) -> bool:
    return any(
        _is_exclusive_file(path) and path.stat().st_size for path in directory.glob("*.chunks")
    )


def _is_exclusive_file(path: Path) -> bool:
    """Whether `path` is a regular file with no links, so that writing it changes no other file."""
    return path.is_file() and not path.is_symlink() and path.stat().st_nlink == 1


def _remove_directory(directory: Path) -> None:
    shutil.rmtree(directory, ignore_errors=True)
