"""The error handling that surrounds every computation on a model."""

from collections.abc import Callable

from xplain_cli.data.dataset import ExplanationData
from xplain_cli.exceptions import InputError
from xplain_cli.io.results.system_errors import MEMORY_ADVICE
from xplain_cli.models.failure_diagnostics import report_failing_rows
from xplain_cli.models.model import Model
from xplain_cli.models.verification import Shortcut, ShortcutMismatch


def run_with_fallback[T](model: Model, data: ExplanationData, compute: Callable[[], T]) -> T:
    """Call `compute`, restarting without any shortcut that disagrees with the model.

    If the model raises an exception, the error names the rows that cause it.
    """
    disabled_shortcuts: set[Shortcut] = set()
    with report_failing_rows(model, data):
        while True:
            try:
                return compute()
            except ShortcutMismatch as mismatch:
                if mismatch.shortcut in disabled_shortcuts:
                    raise
                disabled_shortcuts.add(mismatch.shortcut)
                model.capabilities.drop_shortcut(mismatch.shortcut)


def describe_failure(error: BaseException) -> str:
    """Describe `error` for a file that is written in place of a result."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, KeyboardInterrupt):
        return "The run was stopped."
    if isinstance(error, MemoryError):
        return f"Out of memory. {MEMORY_ADVICE}"
    return f"A fault in xplain ({type(error).__name__}: {error}). Please report it."
