"""Standard output and error, which may be closed, full, ASCII, or a pipe without a reader."""

import errno
import os
import sys
from collections.abc import Iterable
from typing import IO, Any

from xplain_cli.exceptions import InputError


def write_stream(blocks: Iterable[Any], stream: IO[Any]) -> None:
    """Write `blocks` until the reader closes the pipe: `| head` is not an error."""
    try:
        stream.writelines(blocks)
        stream.flush()
    except OSError as error:
        if not is_broken_pipe(error):
            raise InputError(
                f"Cannot write to standard output: {error.strerror}. Send it elsewhere."
            ) from error


def is_broken_pipe(error: BaseException | None) -> bool:
    """Whether a write failed because the reader closed the pipe. Windows reports that as EINVAL."""
    is_einval = isinstance(error, OSError) and error.errno == errno.EINVAL
    return isinstance(error, BrokenPipeError) or (is_einval and sys.platform == "win32")


def redirect_native_stdout() -> None:
    """Reserve standard output for xplain: what a model's C code prints goes to standard error."""
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:  # closed, so the next file would get its descriptor
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            setattr(sys, name, os.fdopen(descriptor, "w" if descriptor else "r"))
    encoding = sys.stdout.encoding
    sys.stdout = os.fdopen(os.dup(1), "w", encoding=encoding, errors="backslashreplace")
    os.dup2(2, 1)


def flush_streams() -> None:
    """Discard text that cannot be flushed, over which Python would exit with code 120."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            discard_output(stream.fileno())


def discard_output(*descriptors: int) -> None:
    """Redirect the file `descriptors` to the null device."""
    null_descriptor = os.open(os.devnull, os.O_WRONLY)
    for descriptor in descriptors:
        os.dup2(null_descriptor, descriptor)
