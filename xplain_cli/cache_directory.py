"""A cache directory for when the home directory and the installation are read-only."""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path


def get_private_cache_directory() -> Path | None:
    """Return a persistent temporary directory that only this user can access, or None.

    Compiled kernels are executable code, so a directory that another user created is never used.
    """
    if os.name != "posix":
        return None
    with suppress(OSError):
        directory = Path(tempfile.gettempdir(), f"xplain-{os.getuid()}")
        directory.mkdir(mode=0o700, exist_ok=True)
        status = directory.lstat()
        if stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid():
            return None if status.st_mode & 0o077 else directory
    return None


def configure_matplotlib_cache() -> None:
    """Set MPLCONFIGDIR if the home directory is read-only, or fonts are scanned on every run."""
    home_is_writable = os.access(os.path.expanduser("~"), os.W_OK | os.X_OK)  # noqa: PTH111
    if not home_is_writable and (directory := get_private_cache_directory()):
        os.environ.setdefault("MPLCONFIGDIR", str(directory / "matplotlib"))
