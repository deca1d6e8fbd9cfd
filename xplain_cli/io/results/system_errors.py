"""Failures of the machine rather than of the input: memory and disk space."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from xplain_cli.exceptions import OutputError

MEMORY_ADVICE = (
    "The model and the input files are loaded whole, however few rows are selected. Split DATA, "
    "use a smaller --background, lower --jobs or a count option that you raised, or provide more "
    "memory."
)


def is_out_of_space(error: BaseException) -> bool:
    """Whether `error` reports a full disk, an exceeded quota or the file size limit."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def translate_write_errors(path: Path, option_name: str) -> Iterator[None]:
    """Raise OutputError for an OSError while writing to `path`, which `option_name` selects."""
    try:
        yield
    except OSError as error:
        hint = "Free some space there, or choose" if is_out_of_space(error) else "Choose"
        raise OutputError(
            f"Cannot write to {error.filename2 or path}: {error.strerror or error}. "
            f"{hint} another path with {option_name}."
        ) from error
