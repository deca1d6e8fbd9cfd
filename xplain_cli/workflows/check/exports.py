"""The outcomes as JUnit XML for CI, and as Markdown for a pull request."""

from collections.abc import Iterator

from xplain_cli.io.results.output_directory import File
from xplain_cli.workflows.check.result import CheckResult
from xplain_cli.workflows.check.summary import format_finding, summarize_result
from xplain_cli.workflows.ci_reports import JUnitCase, render_markdown, render_test_suite


def export_files(result: CheckResult) -> Iterator[File]:
    """Yield the name and the content of each report."""
    cases = [
        JUnitCase(outcome.name, None if outcome.passed else "failure", format_finding(outcome))
        for outcome in result.checks
    ]
    yield "check.xml", [render_test_suite("check", cases)]
    yield "check.md", [render_markdown(result, summarize_result(result)).encode()]
