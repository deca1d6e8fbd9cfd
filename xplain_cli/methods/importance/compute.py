"""Compute feature importances with the selected method."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from xplain_cli import parallel
from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import Dataset, ExplanationData
from xplain_cli.data.groups import map_columns_to_groups
from xplain_cli.data.segments import Segmentation, segment_rows
from xplain_cli.data.selection import sample_rows
from xplain_cli.exceptions import InputError, format_list
from xplain_cli.methods.importance.options import ImportanceOptions
from xplain_cli.methods.importance.permutation import (
    compute_score_drops,
    sample_replacement_indices,
    validate_repeats,
)
from xplain_cli.methods.importance.ranking import rank_importances
from xplain_cli.methods.importance.result import (
    LINEAR_TERM_STD,
    PREDICTION_CHANGE,
    ImportanceResult,
    ImportanceSegment,
)
from xplain_cli.metrics.losses import compute_absolute_errors
from xplain_cli.metrics.metric import Metric, insert_overall_mean, make_mean_metric
from xplain_cli.metrics.selection import CONCORDANCE, make_metric, select_default_metric_name
from xplain_cli.metrics.targets import align_targets, select_labeled_rows, select_scored_outputs
from xplain_cli.models.capabilities import LinearModel
from xplain_cli.models.model import Model
from xplain_cli.models.output_selection import select_outputs
from xplain_cli.results.result import Explains
from xplain_cli.results.segments import list_segment_fields
from xplain_cli.results.summary import format_count
from xplain_cli.shapley.dispatch import get_attribution_unit, select_explainer
from xplain_cli.shapley.explainer import ShapleyConfig
from xplain_cli.stats.association import find_correlated_pairs
from xplain_cli.stats.segment_means import SegmentAverager
from xplain_cli.stats.weighted_rows import simplify_weights
from xplain_cli.stats.weights import compute_std

_MAX_LINEAR_TERM_ROWS = 100_000
_MAX_DUMMY_NOTES = 3


def compute(model: Model, data: ExplanationData, options: ImportanceOptions) -> ImportanceResult:
    """Rank the feature groups by importance, and list strongly correlated pairs."""
    if options.metric and options.method != "permutation":
        raise InputError(f"--metric does not apply to --method {options.method}. Leave it out.")
    if options.by and options.method == "native":
        raise InputError(
            "--by does not apply to --method native, which does not depend on the rows. "
            "Use --method permutation or --method shap."
        )
    data, outputs = simplify_weights(data), select_outputs(model, options.class_)
    segmentation = segment_rows(data.rows, options.by, options.bins)
    if options.method == "permutation":
        result = _compute_permutation_importance(model, data, options, outputs, segmentation)
    elif options.method == "shap":
        result = _compute_shap_importance(model, data, options, outputs, segmentation)
    else:
        result = _compute_native_importance(model, data, options, outputs)
    result.by = segmentation.name if segmentation else None
    unmeasured = set(result.unmeasured_features)
    rankings: list[ImportanceResult | ImportanceSegment] = [result, *result.segments]
    for ranking in rankings:
        ranking.importances = [e for e in ranking.importances if e.feature not in unmeasured]
        ranking.by_class = [e for e in ranking.by_class if e.feature not in unmeasured]
    result.correlated = find_correlated_pairs(data.background, data.groups)
    return result


def _compute_permutation_importance(
    model: Model,
    data: ExplanationData,
    options: ImportanceOptions,
    outputs: list[int],
    segmentation: Segmentation | None,
) -> ImportanceResult:
    data.validate_background(2, "Permutation importance")
    validate_repeats(options.repeats, len(data.rows), len(model.labels))
    if data.rows.target is None or options.metric == PREDICTION_CHANGE:
        data = replace(data, rows=replace(data.rows, target=None))
    else:
        if options.metric != CONCORDANCE:  # it depends only on the order of the labels
            data = align_targets(model, data)
        outputs = select_scored_outputs(model, outputs)

    def permute_columns(rows: Dataset, metric: Metric) -> dict[str, Any]:
        indices = sample_replacement_indices(
            len(rows), data.background, options.repeats, options.seed
        )
        baseline, drops = compute_score_drops(model, data, rows, metric, indices)
        ranking = rank_importances(model, data, outputs, drops.mean(axis=1), drops.std(axis=1))
        return {**ranking, "baseline": None if rows.target is None else baseline}

    rows, metric = _select_metric(model, data.rows, options.metric, outputs)
    result = _build_result(model, data, options, outputs, permute_columns(rows, metric))
    result.metric, result.repeats, result.row_count = metric.name, options.repeats, len(rows)
    result.unmeasured_features = data.find_unmeasured_features()
    if unlabeled_count := len(data.rows) - len(rows):
        result.notes.append(
            f"Left out for lack of a target: {format_count(unlabeled_count, 'row')}."
        )
    result.notes += _describe_ungrouped_dummies(data)
    segment_indices = segmentation.list_row_indices() if segmentation else []
    for fields, indices in zip(list_segment_fields(segmentation), segment_indices, strict=True):
        try:
            rows, metric = _select_metric(
                model, data.rows.select_rows(indices), result.metric, outputs
            )
        except InputError:
            result.segments.append(ImportanceSegment(**fields))
            continue
        fields["row_count"] = len(rows)
        result.segments.append(ImportanceSegment(**fields, **permute_columns(rows, metric)))
    if undefined := [segment.condition for segment in result.segments if not segment.importances]:
        result.notes.append(
            f"{result.metric} is undefined in {format_list(undefined)}, as with no labels or only "
            "one class, so these segments have no importances."
        )
    return result


def _select_metric(
    model: Model, rows: Dataset, name: str | None, outputs: list[int]
) -> tuple[Dataset, Metric]:
    """Return those of `rows` that can be scored, and the metric `name` or the default one."""
    if rows.target is None:
        return rows, _make_change_metric(name, outputs, rows)
    rows = select_labeled_rows(model, rows, outputs)
    name = name or select_default_metric_name(model, outputs, rows)
    return rows, make_metric(name, model, outputs, rows)


def _make_change_metric(name: str | None, outputs: list[int], rows: Dataset) -> Metric:
    """Make a metric of the negated mean absolute difference from unpermuted predictions."""
    if name not in (None, PREDICTION_CHANGE):
        raise InputError(
            f"--metric {name} compares predictions with true labels. Name their column with "
            "--target, or leave --metric out."
        )

    def compute_changes(variants: Floats, unshuffled: Floats) -> Floats:
        return compute_absolute_errors(variants[..., outputs], unshuffled[:, outputs])

    return make_mean_metric(PREDICTION_CHANGE, compute_changes, rows, insert_overall_mean)


def _describe_ungrouped_dummies(data: ExplanationData) -> list[str]:
    joined_groups = data.merge_dummy_groups().groups
    dummy_names = [
        [data.columns[j].name for j in group.column_indices]
        for group in joined_groups
        if group not in data.groups
    ]
    return [
        f"{format_list(names)} look like dummies of one category, and each was shuffled alone. "
        "For the category's own importance, name them in --group NAME=A,B."
        for names in dummy_names[:_MAX_DUMMY_NOTES]
    ]


def _compute_shap_importance(
    model: Model,
    data: ExplanationData,
    options: ImportanceOptions,
    outputs: list[int],
    segmentation: Segmentation | None,
) -> ImportanceResult:
    config = ShapleyConfig(
        outputs=outputs, seed=options.seed, use_background=data.has_explicit_background
    )
    explainer, feature_matrix = select_explainer(model, data, config), data.rows.feature_matrix
    averager = SegmentAverager(data.rows, segmentation)

    def sum_moments(row_slice: slice) -> Floats:
        values = explainer.explain(feature_matrix[row_slice]).values.transpose(0, 2, 1)
        magnitudes = insert_overall_mean(np.abs(values, dtype=float))
        moments = (magnitudes, magnitudes**2, insert_overall_mean(values))
        return np.array([averager.reduce_chunk(moment, row_slice) for moment in moments])

    chunks = parallel.map_chunks(
        sum_moments, len(feature_matrix), explainer.rows_per_chunk, "SHAP values"
    )
    means, mean_squares, signed_means = sum(chunks, np.zeros(()))
    stds = np.sqrt(np.maximum(mean_squares - means**2, 0))
    if len(outputs) > 1:
        signed_means[..., 0] = np.nan  # the classes cancel each other
    ranking, *segment_rankings = (
        rank_importances(model, data, outputs, *arrays)
        for arrays in zip(means, stds, signed_means, strict=True)
    )
    unit = get_attribution_unit(model, explainer)
    result = _build_result(model, data, options, outputs, ranking, unit)
    result.segments = [
        ImportanceSegment(**(fields | entry))
        for fields, entry in zip(list_segment_fields(segmentation), segment_rankings, strict=True)
    ]
    result.metric, result.row_count = "mean_abs_shap", len(feature_matrix)
    result.reference = explainer.reference
    result.unmeasured_features = explainer.unmeasured_features
    result.add_diagnostics(explainer)
    return result


def _compute_native_importance(
    model: Model, data: ExplanationData, options: ImportanceOptions, outputs: list[int]
) -> ImportanceResult:
    if (linear := model.capabilities.linear) and (margin := model.capabilities.margin):
        data.validate_background(2, "A linear model's importance")
        stds = insert_overall_mean(_compute_linear_term_stds(linear, data)[:, outputs])
        ranking = rank_importances(model, data, outputs, stds, None)
        result = _build_result(model, data, options, outputs, ranking, margin.unit)
        result.metric, result.unmeasured_features = LINEAR_TERM_STD, data.find_unmeasured_features()
        return result
    estimator = model.without_offset
    scores = estimator.capabilities.get_native_importances()
    source_column_indices = estimator.capabilities.source_column_indices
    if scores is None or source_column_indices is None or len(scores) != len(source_column_indices):
        cause = (
            "its pipeline mixes the columns" if source_column_indices is None else "it keeps none"
        )
        raise InputError(
            f"The model has no native importances for the file's columns: {cause}. "
            "Use --method permutation or --method shap."
        )
    totals = np.bincount(
        map_columns_to_groups(data.groups)[source_column_indices], scores, len(data.groups)
    )
    scored_outputs = select_outputs(model, None)
    fractions = totals[:, None] / (totals.sum() or 1)
    ranking = rank_importances(model, data, scored_outputs, fractions, None)
    result = _build_result(model, data, options, scored_outputs, ranking)
    result.metric = "share_of_native_importance"
    # The library has no score for --exposure or --offset, which are no inputs of its estimator.
    offset_names = {column.name for column in data.columns[len(estimator.columns) :]}
    result.importances = [
        entry for entry in result.importances if entry.feature not in offset_names
    ]
    if options.class_ is not None and len(outputs) < len(scored_outputs):
        result.notes.append("Native importances cover all classes together, despite --class.")
    return result


def _compute_linear_term_stds(linear: LinearModel, data: ExplanationData) -> Floats:
    """Compute the standard deviation of each group's linear term, with shape (groups, outputs).

    For one numeric column, this is |coefficient| times the column's standard deviation.
    """
    sample = sample_rows(data.background, _MAX_LINEAR_TERM_ROWS, 0)
    inputs = linear.compute_inputs(sample.feature_matrix)
    inputs = inputs.tocsc() if sparse.issparse(inputs) else inputs
    group_indices = map_columns_to_groups(data.groups)[linear.source_column_indices]
    inputs_by_group = [
        np.flatnonzero(group_indices == group_index) for group_index in range(len(data.groups))
    ]
    return np.array(
        [
            compute_std(
                inputs[:, input_indices] @ linear.coefficients[input_indices], sample.weights
            )
            for input_indices in inputs_by_group
        ]
    )


def _build_result(
    model: Model,
    data: ExplanationData,
    options: ImportanceOptions,
    outputs: Sequence[int],
    ranking: dict[str, Any],
    unit: str | None = None,
) -> ImportanceResult:
    """`ranking` holds the fields from `rank_importances`. The caller sets `metric`."""
    return ImportanceResult(
        features=[group.name for group in data.groups],
        explains=Explains.from_model(model, outputs, unit),
        method=options.method,
        metric="",
        **ranking,
    )
