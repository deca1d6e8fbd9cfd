"""Compute the metrics, breakdowns, error slices and loss attribution of a model."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.segments import Segmentation, segment_rows
from xplain_cli.diagnostics import Diagnostics
from xplain_cli.exceptions import InputError, OptionError
from xplain_cli.methods.evaluate import breakdowns
from xplain_cli.methods.evaluate.evaluation import (
    MIN_RELIABLE_ROWS,
    Evaluation,
    count_supporting_rows,
)
from xplain_cli.methods.evaluate.options import EvaluateOptions
from xplain_cli.methods.evaluate.result import EvaluateResult, EvaluationSegment, Loss
from xplain_cli.methods.evaluate.slices import MIN_SEARCHABLE_ROWS, find_error_slices
from xplain_cli.metrics.calibration import calibrate_scored_rows
from xplain_cli.metrics.defaults import list_default_metric_names
from xplain_cli.metrics.estimates import describe_inversion, measure_metric, to_estimate
from xplain_cli.metrics.metric import UndefinedMetricError
from xplain_cli.metrics.scored_rows import ScoredRows
from xplain_cli.models.model import Model
from xplain_cli.models.output_selection import select_outputs
from xplain_cli.results.estimate import Estimate
from xplain_cli.results.result import Explains
from xplain_cli.results.segments import list_segment_fields
from xplain_cli.results.summary import format_count
from xplain_cli.stats.measurement import measure_mean


def compute(
    model: Model,
    data: ExplanationData,
    options: EvaluateOptions,
    baseline_inputs: tuple[Model, ExplanationData] | None = None,
) -> EvaluateResult:
    """Evaluate `model` on the labeled rows of `data`, and compare it with the baseline, if any."""
    requested_names = [name.strip() for entry in options.metric for name in entry.split(",")]
    if options.baseline_threshold is not None and baseline_inputs is None:
        raise OptionError("--baseline-threshold needs --baseline.")
    new = Evaluation.from_model(model, data, select_outputs(model, options.class_), requested_names)
    scored = new.scored
    if len(scored) < 2:
        raise InputError("An interval needs at least 2 rows with a label; got 1.")
    segmentation = segment_rows(scored.rows, options.by, options.bins)
    old = new.evaluate_baseline(*baseline_inputs, requested_names) if baseline_inputs else None
    old_scored = new.align_baseline(old) if old else None
    result = EvaluateResult(
        features=[group.name for group in data.groups],
        explains=Explains.from_model(model, scored.outputs),
        row_count=len(scored),
        metrics={},
        calibration=calibrate_scored_rows(scored),
        confusion=breakdowns.compute_confusion(scored),
        thresholds=breakdowns.count_by_threshold(scored),
        residuals=breakdowns.summarize_residuals(scored),
    )
    _add_metrics(result, scored, old_scored, requested_names, options.seed)
    _add_diagnostics(result, new)
    if segmentation:
        result.by = segmentation.name
        result.segments = _evaluate_segments(
            segmentation, scored, old_scored, list(result.metrics), options.seed
        )
    if options.max_slices:
        _add_slices(result, new, old, options)
    if new.loss:
        mean = measure_mean(new.loss.compute_losses(scored), scored.weights)
        result.loss = Loss(name=new.loss.name, mean=to_estimate(replace(mean, scale="log")))
    if options.attribution_samples != 0:
        _add_loss_attribution(result, new, options)
    if old:
        _add_baseline_diagnostics(result, new, old)
    return result


def _add_metrics(
    result: EvaluateResult,
    scored: ScoredRows,
    baseline: ScoredRows | None,
    requested_names: Sequence[str],
    seed: int,
) -> None:
    """A requested metric must be defined. A default one that is not is left out, with a note."""
    for name in dict.fromkeys(requested_names or list_default_metric_names(scored)):
        try:
            measurement = measure_metric(name, scored, seed)
            result.metrics[name] = to_estimate(measurement)
            if baseline:
                baseline_measurement = measure_metric(name, baseline, seed)
                result.baseline_metrics[name] = to_estimate(baseline_measurement)
                result.differences[name] = to_estimate(
                    measurement.subtract_paired(baseline_measurement)
                )
        except UndefinedMetricError as error:
            subject = "the baseline" if name in result.metrics else "this model"
            message = f"The metric {name} cannot score {subject} on these rows ({error.cause})."
            if requested_names:
                raise InputError(f"{message} Choose another with --metric.") from error
            result.notes.append(message)
    if not result.metrics or (baseline and not result.differences):
        raise InputError(f"{result.notes[0]} Choose another with --metric.")


def _add_diagnostics(result: EvaluateResult, evaluation: Evaluation) -> None:
    scored = evaluation.scored
    if unlabeled_count := len(evaluation.data.rows) - len(scored):
        result.notes.append(
            f"Left out for lack of a target: {format_count(unlabeled_count, 'row')}."
        )
    count, subject = count_supporting_rows(scored)
    if count < MIN_RELIABLE_ROWS:
        result.notes.append(
            f"The intervals are rough: they need {MIN_RELIABLE_ROWS} {subject}; got {count}."
        )
    if inversion := describe_inversion(scored):
        result.warnings.append(inversion)


def _add_baseline_diagnostics(result: EvaluateResult, new: Evaluation, old: Evaluation) -> None:
    """Add the diagnostics that only the baseline has, marked as its own."""
    shared, baseline = (
        Diagnostics.from_sources(entry.data, entry.scored.model.diagnostics) for entry in (new, old)
    )
    for name in ("warnings", "notes"):
        texts = [text for text in getattr(baseline, name) if text not in getattr(shared, name)]
        getattr(result, name).extend(f"Baseline: {text}" for text in texts)
    result.resolutions += [
        replace(resolution, subject=f"baseline_{resolution.subject}")
        for resolution in baseline.resolutions
        if resolution not in shared.resolutions
    ]


def _evaluate_segments(
    segmentation: Segmentation,
    scored: ScoredRows,
    baseline: ScoredRows | None,
    metric_names: Sequence[str],
    seed: int,
) -> list[EvaluationSegment]:
    segments = []
    for fields, indices in zip(
        list_segment_fields(segmentation), segmentation.list_row_indices(), strict=True
    ):
        rows = scored.select_rows(indices)
        baseline_rows = baseline.select_rows(indices) if baseline else None
        metrics: dict[str, Estimate] = {}
        differences: dict[str, Estimate] = {}
        for name in metric_names if len(rows) > 1 else ():
            with suppress(UndefinedMetricError):
                measurement = measure_metric(name, rows, seed)
                metrics[name] = to_estimate(measurement)
                if baseline_rows:
                    old = measure_metric(name, baseline_rows, seed)
                    differences[name] = to_estimate(measurement.subtract_paired(old))
        calibration = calibrate_scored_rows(rows)
        segments.append(
            EvaluationSegment(
                **fields,
                is_small=count_supporting_rows(rows)[0] < MIN_RELIABLE_ROWS,
                metrics=metrics,
                differences=differences,
                calibration_error=calibration.error if calibration else None,
            )
        )
    return segments


def _add_slices(
    result: EvaluateResult, new: Evaluation, old: Evaluation | None, options: EvaluateOptions
) -> None:
    columns = new.list_slice_columns(old, options.slice_columns)
    if (shared_loss := new.compute_row_losses(old)) is None:
        result.notes.append("No error slices: the model's objective has no loss of single rows.")
    elif len(new.scored) < MIN_SEARCHABLE_ROWS:
        result.notes.append(
            f"No error slices: the search needs {MIN_SEARCHABLE_ROWS} labeled rows."
        )
    else:
        loss, row_losses = shared_loss
        result.slice_reference, result.slice_loss = "baseline" if old else "all_rows", loss.name
        result.slices = find_error_slices(columns, row_losses, options.max_slices, options.seed)


def _add_loss_attribution(
    result: EvaluateResult, new: Evaluation, options: EvaluateOptions
) -> None:
    if reason := new.find_attribution_error(new.loss):
        result.notes.append(f"No loss attribution: {reason}.")
        return
    assert new.loss is not None and result.loss is not None
    sage = new.attribute_loss(new.loss, options.attribution_samples, options.seed)
    result.loss.constant_mean = sage.constant_loss
    result.unmeasured_features = new.data.find_unmeasured_features()
    for name, estimate in sage.values.items():
        if name not in result.unmeasured_features:
            result.loss_attribution[name] = estimate.value
            result.loss_attribution_intervals[name] = estimate
