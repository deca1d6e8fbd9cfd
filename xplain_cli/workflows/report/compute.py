"""Execution of a report's steps, isolated so that one failure does not stop the others."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

from msgspec import structs

from xplain_cli.data.dataset import ExplanationData
from xplain_cli.exceptions import OutputError
from xplain_cli.io.results.output_directory import File
from xplain_cli.io.results.system_errors import is_out_of_space
from xplain_cli.methods.counterfactual.result import CounterfactualResult
from xplain_cli.methods.fallback import describe_failure
from xplain_cli.methods.method import Method
from xplain_cli.models.model import Model
from xplain_cli.models.output_selection import select_outputs
from xplain_cli.results.result import Explains, Result
from xplain_cli.results.summary import Summary
from xplain_cli.workflows.report.findings import build_findings, find_drivers
from xplain_cli.workflows.report.plan import ReportPlan, ReportStep
from xplain_cli.workflows.report.privacy import remove_row_ids
from xplain_cli.workflows.report.result import MethodRun, ReportResult
from xplain_cli.workflows.report.supplements import compute_supplement
from xplain_cli.workflows.report.trust import assess_results
from xplain_cli.workflows.report.validation_findings import build_validation_findings

_ROW_FIGURE_PREFIXES = ("row-", "waterfall-", "force-")


class ResultSink(Protocol):
    """The destination of each method's result."""

    def record_result(self, step: ReportStep, result: Result, start_time: float) -> None:
        """Add the record of its run and its plot data to `result`."""

    def render_figures(self, result: Result) -> Iterable[File]:
        """Return the PNG files of `result`, or none under --no-plots."""

    def stage_result(self, result: Result, figures: Iterable[File]) -> list[str]:
        """Stage `result` and `figures` for the report's commit, and return all the file names."""


@dataclass(frozen=True)
class StepOutcome:
    """The status of one step and, if it succeeded, its result."""

    run: MethodRun
    result: Result | None = None
    summary: Summary | None = None
    figures: Sequence[File] = ()
    """The global figures, which the page embeds."""
    error: Exception | None = None
    supplement: Any = None
    """What the page needs beyond `result`, from `compute_supplement`."""


def run_steps(
    model: Model,
    steps: Sequence[ReportStep],
    method_loader: Callable[[str], Method],
    sink: ResultSink,
) -> list[StepOutcome]:
    """Compute every method, and then stage their files. A failure is recorded in its outcome."""
    outcomes: list[StepOutcome] = []
    for step in steps:
        compute = partial(_compute_step, model, step, method_loader, outcomes, sink)
        outcomes.append(capture_failure(step.method, compute))
    # In reverse, because the sink may already be rendering figures from the first result onward.
    for index, outcome in reversed(list(enumerate(outcomes))):
        if outcome.result:
            stage = partial(_stage_outcome, outcome, sink)
            outcomes[index] = capture_failure(outcome.run.method, stage)
    return outcomes


def capture_failure(method: str, run: Callable[[], StepOutcome]) -> StepOutcome:
    """Call `run`, and return any exception as a failed outcome of `method`.

    A write error is raised instead: it aborts the report and leaves the earlier one intact.
    """
    try:
        return run()
    except Exception as error:
        if isinstance(error, OutputError) or is_out_of_space(error):
            raise
        failed = MethodRun(method=method, status="failed", message=describe_failure(error))
        return StepOutcome(failed, error=error)


def _compute_step(
    model: Model,
    step: ReportStep,
    method_loader: Callable[[str], Method],
    earlier_outcomes: Sequence[StepOutcome],
    sink: ResultSink,
) -> StepOutcome:
    if step.skip_reason:
        return StepOutcome(
            MethodRun(method=step.method, status="not_run", message=step.skip_reason)
        )
    start_time, data = time.monotonic(), step.selection.explanation_data
    method = method_loader(step.method)
    result = method.run(model, data, step.options)
    if step.selection.is_anonymous:
        remove_row_ids(result)
    if isinstance(result, CounterfactualResult):
        result.rows = list(result.rows)  # the figures, the JSON and the page all read them
    sink.record_result(step, result, start_time)  # its figures may render during the supplement
    supplement = compute_supplement(model, step, result, collect_results(earlier_outcomes))
    run = MethodRun(
        method=step.method, status="done", rows=len(data.rows), source=step.selection.source
    )
    return StepOutcome(run, result, method.build_summary(result), supplement=supplement)


def _stage_outcome(outcome: StepOutcome, sink: ResultSink) -> StepOutcome:
    assert outcome.result is not None
    global_figures: list[File] = []
    figures = _collect_global_figures(
        outcome.run.method, sink.render_figures(outcome.result), global_figures
    )
    run = structs.replace(outcome.run, files=sink.stage_result(outcome.result, figures))
    return replace(outcome, run=run, figures=global_figures)


def _collect_global_figures(
    method: str, figures: Iterable[File], global_figures: list[File]
) -> Iterator[File]:
    """Yield all `figures`. Per-row ones are not collected, so --plot-rows costs no memory."""
    row_prefixes = tuple(f"{method}-{prefix}" for prefix in _ROW_FIGURE_PREFIXES)
    for figure in figures:
        if not figure[0].startswith(row_prefixes):
            global_figures.append(figure)
        yield figure


def collect_results(outcomes: Sequence[StepOutcome]) -> dict[str, Any]:
    """Return the results of the successful steps by method name."""
    return {outcome.run.method: outcome.result for outcome in outcomes if outcome.result}


def collect_supplements(outcomes: Sequence[StepOutcome]) -> dict[str, Any]:
    """Return the supplements of the successful steps by method name."""
    return {outcome.run.method: outcome.supplement for outcome in outcomes if outcome.supplement}


def build_report_result(
    model: Model,
    data: ExplanationData,
    plan: ReportPlan,
    outcomes: Sequence[StepOutcome],
    class_: str | None,
) -> ReportResult:
    """Combine the `outcomes` into drivers, findings, trust assessments and diagnostics."""
    results = collect_results(outcomes)
    unmeasured = (name for result in results.values() for name in result.unmeasured_features)
    drivers = find_drivers(results, plan.table_is_representative)
    report = ReportResult(
        features=[group.name for group in data.groups],
        explains=Explains.from_model(model, select_outputs(model, class_)),
        unmeasured_features=list(dict.fromkeys(unmeasured)),
        complete=not any(outcome.error for outcome in outcomes),
        row_count=len(data.rows),
        table_rows=len(plan.table_data.rows),
        drivers=drivers,
        findings=[*build_findings(results, drivers), *build_validation_findings(results)],
        trust=assess_results(results),
        methods=[outcome.run for outcome in outcomes],
    )
    report.add_diagnostics(data, model.diagnostics, *results.values())
    if surrogate := results.get("surrogate"):
        # A poor fit is normal for a method that the user did not ask for, and `trust` states it.
        report.warnings = [text for text in report.warnings if text != surrogate.fidelity.verdict]
    return report
