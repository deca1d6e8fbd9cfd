"""The terminal summary of `report` on images or text."""

from xplain_cli.results.summary import Summary, format_count
from xplain_cli.workflows.report.summary import build_report_summary
from xplain_cli.workflows.report.unstructured.result import UnstructuredReportResult


def summarize_result(result: UnstructuredReportResult) -> Summary:
    """List each method's status, row count and trust verdict, followed by the findings."""
    return build_report_summary(result, format_count(result.row_count, result.input_kind))
