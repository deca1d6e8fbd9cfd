"""The runner of `report` on images or text."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from xplain_cli.api.context import RunContext, format_input_name
from xplain_cli.api.networks import prepare_image_model
from xplain_cli.api.output import REPORT_MARKER
from xplain_cli.api.request import reject_inapplicable_options
from xplain_cli.diagnostics import Diagnostics
from xplain_cli.exceptions import InputError, OptionError, suggest_choice
from xplain_cli.io.images.options import ImageOptions
from xplain_cli.io.results.output_directory import File
from xplain_cli.io.text_inputs import read_texts
from xplain_cli.methods.registry import METHODS
from xplain_cli.models.output_selection import select_outputs
from xplain_cli.models.text.adapters import get_text_network, is_text_model
from xplain_cli.results.result import Result
from xplain_cli.workflows.diff.operands import ModelOperand, make_provenance
from xplain_cli.workflows.diff.unstructured.operands import (
    UnstructuredOperand,
    build_image_operand,
    convert_text_operand,
)
from xplain_cli.workflows.report.compute import StepOutcome
from xplain_cli.workflows.report.result import MethodRun
from xplain_cli.workflows.report.unstructured.compute import (
    build_unstructured_result,
    render_unstructured_page,
    run_unstructured_step,
)
from xplain_cli.workflows.report.unstructured.options import UnstructuredReportOptions
from xplain_cli.workflows.report.unstructured.predictions import Predictions
from xplain_cli.workflows.report.unstructured.steps import (
    FEATURED_ROW_COUNT,
    UnstructuredStep,
    plan_image_steps,
    plan_text_steps,
)


def run_image_report(
    context: RunContext,
    images: ImageOptions,
    options: UnstructuredReportOptions,
    *table_options: Any,
) -> Result:
    """Run the report on images. Raise OptionError if one of `table_options` is set."""
    reject_inapplicable_options("images", options, *table_options)
    context.record_options(images, options)
    loaded = context.load_model()
    prepared = prepare_image_model(context, loaded, images, context.request.common)
    prepared.model.output_spec.select_output_indices(options.class_)  # raises for an unknown class
    diagnostics = Diagnostics.from_sources(loaded, prepared.data)
    operand = build_image_operand(prepared, diagnostics, context.options, context.sha256)
    return _run_steps(context, operand, plan_image_steps(prepared, options), options)


def run_text_report(
    context: RunContext, options: UnstructuredReportOptions, report_options: Any
) -> Result | None:
    """Return None unless the model is a classifier whose only input is one text column.

    The options of `reasons` and `counterfactual` are ignored, as neither applies to one column.
    """
    context.record_options(options)
    model, data = context.prepare_inputs(context.load_model())
    if get_text_network(model) and model.task != "classification":
        raise InputError(
            "On a transformer, `xplain report` needs a single-label classifier. Explain this "
            "model's outputs with `xplain shap`, `lime` or `saliency`."
        )
    if not (is_text_model(model) and model.task == "classification"):
        return None
    reject_inapplicable_options("text", options, report_options)
    provenance = make_provenance(context.options, context.sha256, uses_tree_covers=False)
    operand = convert_text_operand(ModelOperand(model, data, provenance))
    if not isinstance(operand, UnstructuredOperand):
        return None
    select_outputs(model, options.class_)  # raises for an unknown class
    read = partial(
        read_texts, context.tables, replace(context.request.common, text=model.columns[0].name)
    )
    return _run_steps(context, operand, plan_text_steps(model, data, read, options), options)


def _run_steps(
    context: RunContext,
    operand: UnstructuredOperand,
    steps: Sequence[UnstructuredStep],
    options: UnstructuredReportOptions,
) -> Result:
    common, skipped = context.request.common, _parse_skipped_commands(options)
    predictions = Predictions.from_operand(operand)
    ranked_rows = predictions.rank_rows(options.seed)
    if common.rows or common.ids:  # every method explains the rows that the user named
        ranked_rows = np.arange(len(ranked_rows))
        min_count = min(len(ranked_rows), FEATURED_ROW_COUNT)
        steps = [replace(step, max_row_count=max(step.max_row_count, min_count)) for step in steps]
    context.output.start_report({step.command: step.command not in skipped for step in steps})
    outcomes = []
    for step in steps:
        if step.command in skipped:
            run = MethodRun(method=step.command, status="not_run", message="--skip names it.")
            outcomes.append(StepOutcome(run))
            continue
        stage_result = partial(_stage_result, context, time.monotonic())
        outcomes.append(run_unstructured_step(step, ranked_rows, stage_result, not common.no_plots))
        if error := outcomes[-1].error:
            context.output.add_method_failure(step.command, error)
    report = build_unstructured_result(operand, predictions, ranked_rows, outcomes)
    names = {name: format_input_name(context.request.inputs[name]) for name in ("model", "data")}
    report.html = render_unstructured_page(report, outcomes, names, context.sha256)
    return context.finish_result(report)


def _stage_result(
    context: RunContext,
    start_time: float,
    step: UnstructuredStep,
    result: Result,
    plot_input: Any,
    figures: Iterable[File],
) -> list[str]:
    """Record the run, with the --ids by which the method's own command would select these rows."""
    ids = list(map(str, getattr(plot_input, "data", plot_input).rows.ids.tolist()))
    options = context.options | step.options.to_dict() | {"ids": ids, "rows": [], "sample": None}
    result.run = context.make_run_record(options | REPORT_MARKER, start_time)
    context.attach_plot_data(result, plot_input)
    return context.output.add_method_result(result, figures)


def _parse_skipped_commands(options: UnstructuredReportOptions) -> set[str]:
    """Any method may be named, so that one config file serves tables too."""
    names = {name.strip() for value in options.skip for name in value.split(",")} - {""}
    for name in sorted(names - METHODS.keys()):
        raise OptionError(f"--skip: there is no method {name!r}. {suggest_choice(name, METHODS)}")
    return names
