"""The CI reports of the commands that give a verdict: `check` and `monitor`."""

from xplain_cli.methods.fallback import describe_failure
from xplain_cli.results.result import Result
from xplain_cli.workflows.ci_reports import render_error_reports
from xplain_cli.workflows.registry import load_presenter


def render_junit_report(result: Result) -> bytes:
    """Render the content of the result's `COMMAND.xml`."""
    files = load_presenter(result).export(result)
    return next(b"".join(blocks) for name, blocks in files if name.endswith(".xml"))


def render_failure_reports(command: str, error: BaseException) -> dict[str, bytes]:
    """Render, by file name, the reports of a `command` that `error` ended before its verdict."""
    return render_error_reports(command, describe_failure(error))
