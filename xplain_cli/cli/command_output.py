"""The files of a run from the command line, which are staged and then committed together."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from xplain_cli.api.output import REPORT_MARKER, RunOutput
from xplain_cli.api.request import CommonOptions
from xplain_cli.api.results import stage_result
from xplain_cli.cli.collisions import CollisionGuard
from xplain_cli.cli.exit_codes import VIOLATION, report_error
from xplain_cli.cli.invocation import Invocation
from xplain_cli.cli.signals import defer_stop_signals
from xplain_cli.console import print_stderr
from xplain_cli.exceptions import InputError
from xplain_cli.io.results.external_file import ExternalFile
from xplain_cli.io.results.output_directory import File, OutputDirectory, StagedFiles, WrittenResult
from xplain_cli.results.result import Result


class CommandOutput(RunOutput):
    """A report's methods are staged as they finish, under the names that their commands use."""

    unrecorded_keys = ()

    def __init__(self, invocation: Invocation, common: CommonOptions) -> None:
        """Raise InputError if an output would replace an input."""
        self._invocation, self._common = invocation, common
        self.needs_plot_data = not common.no_plots
        self._guard = CollisionGuard(invocation, common)
        self._guard.validate_commands([invocation.command])
        self.directory = OutputDirectory(
            common.out,
            invocation.command,
            self._guard.validate_paths,
            commit_guard=defer_stop_signals,
        )
        self._is_enabled: Mapping[str, bool] = {}
        self._staged: dict[str, StagedFiles] = {}
        self._failures: dict[tuple[type, str], tuple[Exception, list[str]]] = {}
        """An error, and the methods of the report that failed with it, by type and message."""
        self._written: WrittenResult | None = None

    def protect_inputs(self, paths: Iterable[str | Path]) -> None:
        self._guard.add_inputs(paths)
        self._guard.validate_commands([self._invocation.command])

    def start_report(self, is_enabled: Mapping[str, bool]) -> None:
        self._is_enabled = is_enabled
        self._guard.validate_commands(self._list_replaced_methods())

    def add_method_result(self, result: Result, figures: Iterable[File]) -> list[str]:
        staged = stage_result(self.directory, result, self._common.format, False, figures)
        self._staged[result.command] = staged
        return list(staged.names)

    def add_method_failure(self, method: str, error: Exception) -> None:
        self._failures.setdefault((type(error), str(error)), (error, []))[1].append(method)

    def write_result(self, result: Result) -> WrittenResult:
        """Commit the files of `result` and of a report's methods: all of them or none."""
        common = self._common
        # This trims malloc's arenas, which keep the buffers of each finished worker thread.
        pa.system_memory_pool().release_unused()
        staged_result = stage_result(self.directory, result, common.format, not common.no_plots)
        # An entry without files removes the earlier result of a failed or skipped method.
        staged = [
            self._staged.get(name, StagedFiles(name)) for name in self._list_replaced_methods()
        ]
        external_files = self._list_external_files(result)
        self._written = self.directory.commit_files([*staged, staged_result], external_files)
        return self._written

    def write_failure(self, error: BaseException) -> None:
        """Called when `error` ends the run. By default the earlier result stays."""

    def close(self, finished: bool, keep_chunks: bool) -> None:
        self.directory.close(finished=finished, keep_chunks=keep_chunks)
        if self._written:
            self._written.json.close()

    def report_outcome(self, result: Any) -> int:
        """Print the errors of a report's methods, and return the highest exit code among them."""
        exit_codes = [0]
        for error, methods in self._failures.values():
            print_stderr(f"xplain: the report is incomplete, because {', '.join(methods)} failed:")
            exit_codes.append(report_error(error))
        return max(exit_codes)

    def _list_external_files(self, result: Result) -> list[ExternalFile]:
        return []

    def _list_replaced_methods(self) -> list[str]:
        """A skipped method keeps a result that its own command wrote."""
        return [
            method
            for method, is_enabled in self._is_enabled.items()
            if is_enabled or _is_from_report(self._common.out / f"{method}.json")
        ]


class VerdictOutput(CommandOutput):
    """`check` and `monitor` also write --junit, and never leave an earlier pass after an error."""

    def write_failure(self, error: BaseException) -> None:
        """Write errors are ignored, so that `error` is the one that is reported.

        --out and --junit are written separately, because one of them may be what failed.
        """
        from xplain_cli.api.verdicts import render_failure_reports

        command = self._invocation.command
        files = render_failure_reports(command, error)
        with suppress(InputError):
            replacements = [(name, [content]) for name, content in files.items()]
            self.directory.remove_result(command, replacements)
        for file in self._list_junit_files(files[f"{command}.xml"]):
            with suppress(InputError):
                file.write()

    def report_outcome(self, result: Any) -> int:
        """Print the alerts of a quiet `monitor`, since cron mails output and not exit codes."""
        if self._common.quiet and result.command == "monitor":
            for alert in result.current_alerts:
                print_stderr(f"xplain: alert: {alert.period}: {alert.text}")
        return 0 if result.passed else VIOLATION

    def _list_external_files(self, result: Result) -> list[ExternalFile]:
        from xplain_cli.api.verdicts import render_junit_report

        return self._list_junit_files(render_junit_report(result))

    def _list_junit_files(self, content: bytes) -> list[ExternalFile]:
        path = self._invocation.values["junit"]
        return [ExternalFile(path, "--junit", content)] if path else []


class _RunOptions(msgspec.Struct):
    options: dict[str, Any]


class _ResultHeader(msgspec.Struct):
    run: _RunOptions


def _is_from_report(path: Path) -> bool:
    try:
        options = msgspec.json.decode(path.read_bytes(), type=_ResultHeader).run.options
    except OSError, msgspec.DecodeError:
        return False
    return REPORT_MARKER.items() <= options.items()
