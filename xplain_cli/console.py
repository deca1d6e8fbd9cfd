"""Messages on standard error, whose text may come from a user's files."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_CONTROL_CHARACTER = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_control_characters(text: str) -> str:
    """Replace control characters by escapes, so that a label cannot send terminal commands."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def print_stderr(message: str) -> None:
    """Print a line on standard error. A write error is ignored, so that it cannot stop a job."""
    with suppress(OSError):
        print(escape_control_characters(message), file=sys.stderr, flush=True)


@contextmanager
def hide_warnings() -> Iterator[None]:
    """Hide Python warnings on every thread, and restore the filters and the hook on exit."""
    with warnings.catch_warnings(action="ignore"):
        # The filter alone is not enough. scikit-learn's ensembles clear and rebuild the filters of
        # the whole process as they predict, so concurrent threads can leave them empty.
        warnings.showwarning = lambda *arguments, **keywords: None
        yield
