"""Running a report's steps on images or text, so that one failure does not stop the others."""

from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from xplain_cli.data.columns import Ints
from xplain_cli.io.results.output_directory import File
from xplain_cli.methods.registry import load_method
from xplain_cli.results.result import Explains, Result
from xplain_cli.workflows.diff.unstructured.operands import UnstructuredOperand
from xplain_cli.workflows.pages.rendering import render_html
from xplain_cli.workflows.report.compute import StepOutcome, capture_failure, collect_results
from xplain_cli.workflows.report.result import MethodRun
from xplain_cli.workflows.report.unstructured.findings import assess_results, build_findings
from xplain_cli.workflows.report.unstructured.predictions import Predictions
from xplain_cli.workflows.report.unstructured.result import UnstructuredReportResult
from xplain_cli.workflows.report.unstructured.steps import FEATURED_ROW_COUNT, UnstructuredStep

type ResultStager = Callable[[UnstructuredStep, Result, Any, Iterable[File]], list[str]]
"""Takes a step, its result, the figures' input and the figures, and returns all the file names."""


def run_unstructured_step(
    step: UnstructuredStep, ranked_rows: Ints, stage_result: ResultStager, with_figures: bool
) -> StepOutcome:
    """Explain the first of `ranked_rows`. The outcome records any error but a write error."""
    rows = ranked_rows[: step.max_row_count]

    def run_step() -> StepOutcome:
        result, plot_input = step.run(rows)
        method = load_method(result.method_name)
        figures = list(method.render_figures(result, plot_input)) if with_figures else []
        files = stage_result(step, result, plot_input, figures)
        run = MethodRun(method=step.command, status="done", rows=len(rows), files=files)
        return StepOutcome(run, result, method.build_summary(result), figures)

    return capture_failure(step.command, run_step)


def build_unstructured_result(
    operand: UnstructuredOperand,
    predictions: Predictions,
    ranked_rows: Ints,
    outcomes: Sequence[StepOutcome],
) -> UnstructuredReportResult:
    """Combine the `predictions` and the `outcomes` into findings, trust and diagnostics."""
    results = collect_results(outcomes)
    featured_rows = predictions.describe_rows(ranked_rows[:FEATURED_ROW_COUNT])
    report = UnstructuredReportResult(
        features=[group.name for group in operand.data.groups],
        explains=Explains(operand.model.unit),
        input_kind=operand.input_kind,
        complete=not any(outcome.error for outcome in outcomes),
        row_count=len(predictions.ids),
        table_rows=len(featured_rows),
        drivers=None,
        findings=[],
        trust=list(assess_results(results)),
        methods=[outcome.run for outcome in outcomes],
        decisions=predictions.count_decisions(),
        accuracy=predictions.estimate_accuracy(),
        confusions=predictions.count_confusions(),
        featured_rows=featured_rows,
    )
    report.findings = list(build_findings(report, results))
    report.add_diagnostics(operand.diagnostics, *results.values())
    report.method_results = results
    return report


def render_unstructured_page(
    report: UnstructuredReportResult,
    outcomes: Sequence[StepOutcome],
    input_names: Mapping[str, str],
    sha256: Mapping[str, str],
) -> str:
    """Render report.html. `input_names` has the names of the `model` and the `data`."""
    variables = {"report": report, "outcomes": outcomes, "inputs": input_names, "sha256": sha256}
    filters = {"encode_base64": lambda parts: b64encode(b"".join(parts)).decode()}
    package = "xplain_cli.workflows.report.unstructured"
    return render_html(package, "unstructured", filters, variables).decode()
