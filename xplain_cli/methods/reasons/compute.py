"""Computation of the reasons for each refused row, and of their frequencies."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.dataset import Dataset, ExplanationData
from xplain_cli.data.groups import FeatureGroup, map_columns_to_groups
from xplain_cli.exceptions import format_list
from xplain_cli.methods.reasons.codes import ReasonTemplate, read_codes
from xplain_cli.methods.reasons.formatting import ReasonFormatter, ReasonsChunk
from xplain_cli.methods.reasons.options import ReasonsOptions
from xplain_cli.methods.reasons.ranking import mark_eligible_features, rank_reasons
from xplain_cli.methods.reasons.reference_rows import (
    select_near_threshold_rows,
    validate_accepted_rows,
)
from xplain_cli.methods.reasons.result import Frequency, ReasonsResult, ReasonsSummary
from xplain_cli.models.adverse_outcome import AdverseOutcome, resolve_adverse_outcome
from xplain_cli.models.model import Model
from xplain_cli.perturbation.directions import DirectionFinder
from xplain_cli.perturbation.sensitivity import find_hidden_groups
from xplain_cli.results.result import ChunkedRows, Explains
from xplain_cli.results.summary import format_count
from xplain_cli.shapley.dispatch import get_attribution_unit, select_explainer
from xplain_cli.shapley.explainer import Explainer, ShapleyConfig, validate_background
from xplain_cli.stats.weights import fill_weights


def compute(model: Model, data: ExplanationData, options: ReasonsOptions) -> ReasonsResult:
    """Rank the features of each refused row in `data.rows` by SHAP value toward refusal."""
    outcome = resolve_adverse_outcome(model, options.refused, options.class_)
    data = replace(data, background=data.background.drop_zero_weight_rows())
    validate_background(data)
    # Explained separately, an unset dummy would name a category that the row does not have.
    data = data.merge_dummy_groups()
    templates = read_codes(options.codes, data.groups, data.columns) if options.codes else {}
    predictions = model.predict(data.rows.feature_matrix)
    refused_indices = np.flatnonzero(
        outcome.is_refused(model, data.rows.feature_matrix, predictions)
    )
    if len(refused_indices) and not data.has_explicit_background:
        validate_accepted_rows(model, data.background, outcome)
    hidden_groups = find_hidden_groups(model, data)
    explainer = _build_explainer(model, data, outcome, options, hidden_groups)
    direction_finder = DirectionFinder.from_model(model, data, len(refused_indices), options.top)
    names = [group.name for group in data.groups]
    is_eligible = mark_eligible_features(model, names)
    unit = get_attribution_unit(model, explainer)
    code_groups = _group_by_code(templates)
    group_of_column = map_columns_to_groups(data.groups)

    def explain_chunk(row_slice: slice) -> ReasonsChunk:
        row_indices = refused_indices[row_slice]
        feature_matrix = data.rows.feature_matrix[row_indices]
        attribution = explainer.explain(feature_matrix)
        errors = None if attribution.errors is None else attribution.errors[:, 0]
        effects = (
            outcome.get_effect_sign(unit) * attribution.values[:, 0].astype(float) * is_eligible
        )
        ranking = rank_reasons(effects, errors, options.top, options.tie, code_groups)
        decisions = [outcome.label] * len(row_indices)
        if outcome.class_index is None:
            decisions = model.predict_decisions(feature_matrix, predictions[row_indices])
        is_listed = (ranking.group_indices[:, :, None] == group_of_column).any(axis=1)
        directions = direction_finder.find_directions(
            feature_matrix, is_listed, outcome.output, -outcome.direction
        )
        return ReasonsChunk(row_indices, predictions[row_indices], decisions, ranking, directions)

    # The explainer's chunks are balanced for all rows, not for the refused ones.
    chunk_size = parallel.compute_balanced_chunk_size(
        len(refused_indices), explainer.rows_per_chunk
    )
    chunks = parallel.map_chunks(explain_chunk, len(refused_indices), chunk_size, "Reasons")
    formatter = ReasonFormatter(data, templates, outcome, model.labels[outcome.output])
    summary = _build_summary(chunks, names, data.rows, len(refused_indices))
    features_without_template = (
        formatter.find_features_without_template(chunks) if options.codes else []
    )
    result = ReasonsResult(
        features=names,
        explains=Explains.from_model(model, [outcome.output], unit),
        warnings=_build_warnings(summary, features_without_template),
        refused=outcome.label,
        prediction_unit=model.unit,
        top=min(options.top, len(names)),
        method=explainer.method,
        exact=explainer.exact,
        reference=explainer.reference,
        reference_group=options.reference,
        background_rows=explainer.background_row_count,
        summary=summary,
        rows=ChunkedRows(chunks, formatter.build_rows, len(refused_indices)),
    )
    _report_constant_groups(result, data, hidden_groups)
    result.add_diagnostics(explainer)
    return result


def _build_explainer(
    model: Model,
    data: ExplanationData,
    outcome: AdverseOutcome,
    options: ReasonsOptions,
    hidden_groups: Sequence[FeatureGroup],
) -> Explainer:
    """Build the explainer. Trees use their covers if the default background hides a feature."""
    config = ShapleyConfig(outputs=[outcome.output], seed=options.seed)
    if options.reference == "cutoff":
        near_threshold_rows = select_near_threshold_rows(model, data.background, outcome)
        data = replace(data, background=near_threshold_rows, has_explicit_background=True)
    elif hidden_groups:
        config = replace(config, use_background=False)
    return select_explainer(model, data, config)


def _report_constant_groups(
    result: ReasonsResult, data: ExplanationData, hidden_groups: Sequence[FeatureGroup]
) -> None:
    hidden_names = format_list(group.name for group in hidden_groups)
    if result.reference == "tree_covers":
        result.notes.append(
            f"DATA is constant or empty in {hidden_names}, so rows are compared with the training "
            "rows, through the tree covers."
        )
        return
    result.unmeasured_features = data.find_unmeasured_features()
    if hidden_groups:
        result.warnings.append(
            f"DATA is constant or empty in {hidden_names}, so that is not measured and no row can "
            "list it as a reason. Pass --background FILE with typical rows."
        )


def _group_by_code(templates: dict[int, ReasonTemplate]) -> list[list[int]]:
    """Return the lists of feature group indices that share a code."""
    by_code = defaultdict(list)
    for group_index, template in sorted(templates.items()):
        if template.code is not None:
            by_code[str(template.code)].append(group_index)
    return [group_indices for group_indices in by_code.values() if len(group_indices) > 1]


def _build_summary(
    chunks: Sequence[ReasonsChunk], names: list[str], rows: Dataset, refused_count: int
) -> ReasonsSummary:
    # Bin 0 counts the group index -1, which means no reason.
    bin_count = len(names) + 1
    listed_counts, first_counts = np.zeros((2, bin_count), dtype=int)
    listed_weights, first_weights = np.zeros((2, bin_count))
    weights = fill_weights(rows.weights, len(rows))
    tied_count = 0
    for chunk in chunks:
        bins, row_weights = chunk.ranking.group_indices + 1, weights[chunk.row_indices]
        listed_counts += np.bincount(bins.ravel(), minlength=bin_count)
        first_counts += np.bincount(bins[:, 0], minlength=bin_count)
        listed_weights += np.bincount(bins.ravel(), row_weights.repeat(bins.shape[1]), bin_count)
        first_weights += np.bincount(bins[:, 0], row_weights, bin_count)
        tied_count += int(chunk.ranking.near_ties.any(axis=1).sum())
    total = first_weights.sum() or 1
    fields = (listed_counts, first_counts, listed_weights / total, first_weights / total)
    frequencies = map(Frequency, names, *(values[1:].tolist() for values in fields), strict=True)
    return ReasonsSummary(
        rows_checked=len(rows),
        rows_refused=refused_count,
        rows_with_near_ties=tied_count,
        rows_without_reasons=int(first_counts[0]),
        frequencies=sorted(
            (item for item in frequencies if item.rows),
            key=lambda item: (-item.share, -item.first_share),
        ),
    )


def _build_warnings(summary: ReasonsSummary, features_without_template: list[str]) -> list[str]:
    warnings = []
    if summary.rows_without_reasons:
        warnings.append(
            f"Nothing counts against {format_count(summary.rows_without_reasons, 'refused row')} "
            "when compared with the reference rows, which are no better. Use --reference cutoff, "
            "or a --background with accepted rows."
        )
    if features_without_template:
        warnings.append(
            "--codes gives no wording that fits some reasons about "
            f"{format_list(features_without_template)}, so those are in xplain's own words. Add "
            "`text`, and `missing` for absent values."
        )
    return warnings
