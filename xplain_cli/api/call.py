"""One call of a public function, which leaves the caller's process as it found it."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from xplain_cli.api.commands import COMMANDS
from xplain_cli.api.keywords import build_request
from xplain_cli.api.messages import translate_diagnostics, translate_errors
from xplain_cli.console import hide_warnings
from xplain_cli.exceptions import OptionError


class _WarningSuppressor:
    """Ignores the warnings of libraries while any call is running; a result lists xplain's own.

    The filters belong to the process. If each thread saved and restored them, overlapping calls
    could restore them out of order and leave every warning ignored.
    """

    def __init__(self) -> None:
        self._lock, self._call_count, self._saved_filters = threading.Lock(), 0, ExitStack()

    @contextmanager
    def suppress_warnings(self) -> Iterator[None]:
        with self._lock:
            if not self._call_count:
                self._saved_filters.enter_context(hide_warnings())
            self._call_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._call_count -= 1
                if not self._call_count:
                    self._saved_filters.close()


_SUPPRESSOR = _WarningSuppressor()


def call_command(name: str, keywords: Mapping[str, Any], **arguments: Any) -> Any:
    """Run the command `name` in memory, and return its self-contained result."""
    command, keywords = COMMANDS[name], dict(keywords)
    if not isinstance(progress := keywords.pop("progress", False), bool):
        raise OptionError(f"progress= must be True or False; got {progress!r}.", "progress")
    with translate_errors(), _SUPPRESSOR.suppress_warnings():
        request = build_request(command, arguments, keywords)
        from xplain_cli.api.context import RunContext
        from xplain_cli.api.output import RunOutput
        from xplain_cli.api.progress import display_progress
        from xplain_cli.api.results import detach_result

        context = RunContext(request, RunOutput())
        with display_progress(progress) as callback, context.open_execution_scope(callback):
            result = command.compute_result(context)
            detach_result(result)
    translate_diagnostics(result)
    return result
