"""Exit codes, and the messages that go with them."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from xplain_cli.cli.streams import is_broken_pipe
from xplain_cli.console import print_stderr
from xplain_cli.exceptions import InputError
from xplain_cli.io.results.system_errors import MEMORY_ADVICE, is_out_of_space

VIOLATION, BAD_INPUT, INTERNAL_ERROR, INTERRUPTED = 1, 2, 3, 130


class Violation(SystemExit):
    """The only source of exit code 1. Typer and rich use that code for their own errors."""


class Stopped(KeyboardInterrupt):
    """Raised by a signal, and handled like Ctrl-C."""

    def __init__(self, signal_number: int) -> None:
        self.code = 128 + signal_number


@contextmanager
def map_exit_codes() -> Iterator[None]:
    """Convert errors to exit codes. Python and Typer would exit 1, which means a failed check."""
    try:
        yield
    except typer.Exit as exit_request:
        if exit_request.exit_code == VIOLATION:
            raise Violation(VIOLATION) from None
        raise
    except BaseException as error:
        raise typer.Exit(report_error(error)) from None


def report_error(error: BaseException) -> int:
    """Print the message for `error`, and return its exit code."""
    if isinstance(error, KeyboardInterrupt):
        print_stderr(
            "xplain: stopped. Run it again with --resume to continue from the finished chunks."
        )
        return getattr(error, "code", INTERRUPTED)
    if isinstance(error, InputError):
        print_stderr(f"xplain: {error}")
    elif isinstance(error, MemoryError):
        print_stderr(f"xplain: out of memory. {MEMORY_ADVICE}")
    elif isinstance(error, OSError) and is_out_of_space(error):
        print_stderr(
            f"xplain: {error.strerror}. Make room on the disk, then run again with --resume."
        )
    else:
        print_stderr("".join(traceback.format_exception(error)).rstrip())
        print_stderr("xplain: this is a fault in xplain. Please report it.")
        return INTERNAL_ERROR
    return BAD_INPUT


def get_exit_code(exit_request: SystemExit) -> int:
    """Map Typer's exit code, which is 1 after an abort or a broken pipe, to xplain's."""
    if not isinstance(exit_request.code, int):
        return INTERNAL_ERROR if exit_request.code else 0
    if isinstance(exit_request, Violation) or exit_request.code != VIOLATION:
        return exit_request.code
    return 0 if is_broken_pipe(exit_request.__context__) else BAD_INPUT
