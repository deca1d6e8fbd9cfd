"""The terminal summary of the `report` command."""

from collections.abc import Sequence
from pathlib import Path

from xplain_cli.results.summary import Summary, format_count
from xplain_cli.workflows.report.result import ReportResult

PAGE_FILE_NAME = "report.html"


def summarize_result(result: ReportResult) -> Summary:
    """List each method's status, row count and trust verdict, followed by the findings."""
    notes = [
        f"{run.method} was not run. {run.message}"
        for run in result.methods
        if run.status == "not_run"
    ]
    if any(
        run.source == "data" and 0 < (run.rows or 0) < result.row_count for run in result.methods
    ):
        notes.append("Methods with fewer rows took a random sample. --sample sets its size.")
    rows = format_count(result.row_count, "row")
    return build_report_summary(result, f"{result.explains.format_quantity()}, {rows}", notes)


def build_report_summary(result: ReportResult, subject: str, notes: Sequence[str] = ()) -> Summary:
    """Build the summary of any report. `notes` follow its findings."""
    verdicts = {entry.method: entry.verdict for entry in result.trust}
    table = [
        (
            run.method,
            run.status.replace("_", " "),
            f"{run.rows:,}" if run.rows else "",
            verdicts.get(run.method, ""),
        )
        for run in result.methods
    ]
    page = Path(result.run.options.get("out", "") if result.run else "", PAGE_FILE_NAME)
    findings = [finding.text for finding in result.findings]
    return Summary(
        title=f"Report: {subject}",
        header=("Method", "Status", "Rows", "Trust"),
        table=table,
        notes=[*findings, *notes, f"Open {page} in a browser."],
    )
