"""The interface through which a run reports the files that it reads and would write."""

from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from pathlib import Path

from xplain_cli.api.request import COMMAND_LINE_OPTIONS
from xplain_cli.io.results.output_directory import File
from xplain_cli.options import to_option_key
from xplain_cli.results.result import Result
from xplain_cli.results.summary import Summary
from xplain_cli.workflows.registry import load_presenter

REPORT_MARKER = {"part-of": "report"}
"""The entry in `run.options` of each method's result that a report computed."""


class RunOutput:
    """The output of an API call, which writes no files. The command line overrides the methods."""

    unrecorded_keys: Collection[str] = frozenset(map(to_option_key, COMMAND_LINE_OPTIONS))
    """The options that do not apply, and that `run.options` therefore omits."""
    needs_plot_data = True
    """Whether figures may be plotted from the result."""

    def protect_inputs(self, paths: Iterable[str | Path]) -> None:
        """Raise InputError if an output is one of `paths`: input files that no option names."""

    def start_report(self, is_enabled: Mapping[str, bool]) -> None:
        """Receive the methods of a report, and whether each will run, before any does."""

    def add_method_result(self, result: Result, figures: Iterable[File]) -> list[str]:
        """Consume the `figures` of a report's method, and return the names of all its files."""
        files = chain(figures, load_presenter(result).export(result))
        return [*(name for name, _ in files), f"{result.command}.json"]

    def add_method_failure(self, method: str, error: Exception) -> None:
        """Receive the error of a report's method. The report continues without it."""


def build_summary(result: Result) -> Summary:
    """Return the terminal summary of a `result` of any command."""
    return load_presenter(result).build_summary(result)
