"""The runner of `report`, which runs the other methods and renders one page of their results."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

from xplain_cli.api.baseline import prepare_baseline_inputs
from xplain_cli.api.context import RunContext, format_input_name
from xplain_cli.api.figure_renderer import FigureRenderer
from xplain_cli.api.output import REPORT_MARKER
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.io.results.output_directory import File
from xplain_cli.methods.counterfactual.options import CounterfactualOptions
from xplain_cli.methods.method import Method
from xplain_cli.methods.reasons.options import ReasonsOptions
from xplain_cli.methods.registry import load_method
from xplain_cli.models.model import Model
from xplain_cli.results.result import Result
from xplain_cli.workflows.diff.options import DiffOptions
from xplain_cli.workflows.registry import PRESENTERS
from xplain_cli.workflows.report.compute import (
    build_report_result,
    collect_results,
    run_steps,
)
from xplain_cli.workflows.report.options import ReportOptions
from xplain_cli.workflows.report.page import ReportInputs, render_page
from xplain_cli.workflows.report.page_data.build import build_page_data
from xplain_cli.workflows.report.plan import ReportConfig, ReportPlan, ReportStep, make_plan

_MIN_WORKER_ROWS, _MAX_WORKER_PLOTTED_ROWS = 1_000, 20


def run_report(
    context: RunContext,
    options: ReportOptions,
    reasons: ReasonsOptions,
    counterfactual: CounterfactualOptions,
) -> Result:
    """Run every applicable method on a table, and set the result's `html` to the page."""
    context.record_options(options, reasons, counterfactual)
    common, inputs = context.request.common, context.request.inputs
    model, data = context.prepare_inputs(context.load_model())
    plan = make_plan(model, data, ReportConfig(common, options, reasons, counterfactual))
    baseline = None
    if options.baseline:
        baseline_inputs = prepare_baseline_inputs(context, context.load_model("baseline"))
        baseline = _Baseline(context, plan, *baseline_inputs)
    context.output.start_report({step.method: not step.skip_reason for step in plan.steps})
    method_loader = baseline.load_method if baseline else load_method
    with closing(FigureRenderer(_should_use_figure_worker(context, plan))) as renderer:
        outcomes = run_steps(model, plan.steps, method_loader, _StepSink(context, renderer))
    for outcome in outcomes:
        if outcome.error:
            context.output.add_method_failure(outcome.run.method, outcome.error)
    result = build_report_result(model, data, plan, outcomes, options.class_)
    baseline_table = (baseline.model, baseline.select_data("diff")) if baseline else None
    page_data = build_page_data(model, plan, result, outcomes, baseline_table)
    page_inputs = ReportInputs(
        format_input_name(inputs["model"]),
        format_input_name(inputs["data"], follows_link=False),
        format_input_name(inputs["baseline"]) if baseline else None,
        context.sha256,
        common,
    )
    result.html = render_page(model, plan, result, outcomes, page_data, page_inputs).decode()
    result.method_results = collect_results(outcomes)
    return context.finish_result(result)


@dataclass(frozen=True)
class _Baseline:
    """The older model of --baseline, and the methods that compare with it."""

    context: RunContext
    plan: ReportPlan
    model: Model
    data: ExplanationData

    def load_method(self, name: str) -> Method:
        if name == "diff":
            return Method(**vars(PRESENTERS[name]()), compute=self._compare_models)
        method = load_method(name)
        if name != "evaluate":
            return method
        baseline_inputs = self.model, self.select_data(name)
        return replace(method, compute=partial(method.compute, baseline_inputs=baseline_inputs))

    def select_data(self, method: str) -> ExplanationData:
        """Return the rows that `method` receives, as the older model reads them."""
        return self.plan.get_step(method).selection.select_same_rows(self.data)

    def _compare_models(self, model: Model, data: ExplanationData, options: DiffOptions) -> Result:
        from xplain_cli.workflows.diff.compute import compare_operands
        from xplain_cli.workflows.diff.operands import ModelOperand

        context = self.context
        old, new = (
            ModelOperand.from_model(*inputs, context.options, context.tables.sha256)
            for inputs in ((self.model, self.select_data("diff")), (model, data))
        )
        return compare_operands(old, new, options)


@dataclass(frozen=True)
class _StepSink:
    """Adds the record of its run to one method's result, and passes it to the run's output."""

    context: RunContext
    renderer: FigureRenderer

    def record_result(self, step: ReportStep, result: Result, start_time: float) -> None:
        options = self.context.request.common.to_dict() | step.selection.data_options.to_dict()
        options |= step.options.to_dict() | REPORT_MARKER
        result.run = self.context.make_run_record(options, start_time)
        self.context.attach_plot_data(result, step.selection.explanation_data)
        self.renderer.submit_result(result)

    def render_figures(self, result: Result) -> Iterable[File]:
        return () if self.context.request.common.no_plots else self.renderer.render_figures(result)

    def stage_result(self, result: Result, figures: Iterable[File]) -> list[str]:
        return self.context.output.add_method_result(result, figures)


def _should_use_figure_worker(context: RunContext, plan: ReportPlan) -> bool:
    """A small table is done before a worker starts. Many rows' figures would stay in memory."""
    data = plan.table_data
    return (
        context.job_count > 1
        and not context.request.common.no_plots
        and len(data.rows) >= _MIN_WORKER_ROWS
        and len(data.plotted_row_indices) <= _MAX_WORKER_PLOTTED_ROWS
    )
