"""The files of `monitor` beside its JSON and figures: JUnit XML, Markdown and the page."""

from collections.abc import Iterator

from xplain_cli.io.results.output_directory import File
from xplain_cli.workflows.ci_reports import JUnitCase, render_markdown, render_test_suite
from xplain_cli.workflows.monitor.page import render_page
from xplain_cli.workflows.monitor.result import Alert, MonitorResult
from xplain_cli.workflows.monitor.summary import format_alert, summarize_result

_PERIOD_CASES = ("row_count", "predictions", "performance")


def export_files(result: MonitorResult) -> Iterator[File]:
    """Yield the name and the content of each file."""
    yield "monitor.xml", [render_test_suite("monitor", _list_cases(result))]
    yield "monitor.md", [render_markdown(result, summarize_result(result)).encode()]
    yield "monitor.html", [render_page(result)]


def _list_cases(result: MonitorResult) -> list[JUnitCase]:
    """The names are the same in every run, so that CI can follow each case over time."""
    latest = result.periods[-1]
    names = [*_PERIOD_CASES, *(f"column:{column.feature}" for column in latest.columns)]
    cases = {name: JUnitCase(name, None, "No alert.") for name in names}
    for shift in latest.shifts:
        name = _get_case_name(shift)
        cases[name] = JUnitCase(name, None, format_alert(shift, result))
    for alert in result.current_alerts:
        name = _get_case_name(alert)
        cases[name] = JUnitCase(name, "failure", format_alert(alert, result))
    return list(cases.values())


def _get_case_name(alert: Alert) -> str:
    return alert.kind if alert.feature is None else f"column:{alert.feature}"
