"""Rules on how many decisions flip when only a protected feature changes."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.groups import FeatureGroup, merge_dummy_groups, resolve_names
from xplain_cli.exceptions import InputError
from xplain_cli.models.model import Model
from xplain_cli.stats.weights import compute_mean
from xplain_cli.workflows.check.coverage import (
    PROXIES_UNTESTED_MESSAGE,
    find_column_gaps,
    find_row_count_gaps,
)
from xplain_cli.workflows.check.interventions import (
    Intervention,
    collect_candidate_values,
    describe_partial_coverage,
    select_values,
)
from xplain_cli.workflows.check.options import CheckOptions
from xplain_cli.workflows.check.outcomes import (
    Rule,
    RuleEvaluation,
    format_percent,
    select_example_ids,
)
from xplain_cli.workflows.check.result import CheckOutcome
from xplain_cli.workflows.diff.operands import ModelOperand

_MAX_NUMERIC_VALUES = 500
_MAX_BATCH_ELEMENTS = 2_000_000
_BATCHES_PER_BLOCK = 16
_SCORE_TOLERANCE = 1e-4


def make_protected_rules(new: ModelOperand, options: CheckOptions) -> Iterator[Rule]:
    """Yield a rule for each feature of --protected."""
    data = new.data
    if options.protected and new.task == "regression" and options.tolerance is None:
        raise InputError(
            "--protected counts flipped decisions, and a regressor makes none. Pass --tolerance, "
            "the largest allowed change of a prediction."
        )
    for group in _resolve_protected_groups(data, options):
        data.validate_background(1, "--protected")
        values = collect_candidate_values(data, group)
        if len(values) < 2:
            raise InputError(
                f"--protected: {group.name!r} has one value in these rows, so there is no other "
                "to try. Pass a --background that has others."
            )
        yield partial(_evaluate_protected_group, new, options, group, values)


def _resolve_protected_groups(data: ExplanationData, options: CheckOptions) -> list[FeatureGroup]:
    """A dummy selects all dummies of its variable, since setting it alone gives impossible rows."""
    singleton_groups = [FeatureGroup(column.name, (j,)) for j, column in enumerate(data.columns)]
    merged_groups = merge_dummy_groups(
        singleton_groups, data.columns, data.background.feature_matrix
    )
    by_name = {group.name: group for group in (*merged_groups, *data.groups)}
    by_name |= {
        data.columns[j].name: group for group in merged_groups for j in group.column_indices
    }
    try:
        indices = resolve_names(options.protected, list(by_name), "--protected")
    except InputError as error:
        raise InputError(f"{error} {PROXIES_UNTESTED_MESSAGE}") from None
    groups = list(by_name.values())
    return list(dict.fromkeys(groups[index] for index in indices))


def _evaluate_protected_group(
    new: ModelOperand, options: CheckOptions, group: FeatureGroup, candidate_values: Floats
) -> RuleEvaluation:
    model, data = new.model, new.data
    values, is_exhaustive = select_values(
        model, data, group, candidate_values, options.max_values, _MAX_NUMERIC_VALUES
    )
    intervention = Intervention.from_group(model, data, group, values)
    find_flips = partial(_find_decision_flips, model, intervention)
    if options.tolerance is not None:
        find_flips = partial(_find_regression_flips, intervention, options.tolerance)
    elif model.output_spec.label_threshold is not None:
        find_flips = partial(_find_label_flips, intervention, model.output_spec.label_threshold)
    chunk_size = intervention.predictor.rows_per_chunk
    flips = np.concatenate(
        list(parallel.map_chunks(find_flips, len(data.rows), chunk_size, "Protected"))
    )
    limit = options.max_flip_rate or 0.0
    rate = float(compute_mean(flips.astype(float), new.weights))
    coverage_text = describe_partial_coverage(len(values), len(candidate_values), is_exhaustive)
    outcome = CheckOutcome(
        name=f"protected:{group.name}",
        passed=rate <= limit,
        value=rate,
        limit=limit,
        feature=group.name,
        text=f"Altering only {group.name} flips {format_percent(rate)} of "
        f"decisions{coverage_text}; the limit is {format_percent(limit)}.",
        examples=select_example_ids(data.rows.ids.tolist(), flips),
    )

    def find_gaps() -> Iterator[str]:
        yield from find_row_count_gaps(new, len(flips), "were checked")
        yield from find_column_gaps(model, data, group, values, has_effect=bool(flips.any()))

    return RuleEvaluation(outcome, find_gaps())


def _find_label_flips(intervention: Intervention, threshold: float, row_slice: slice) -> Bools:
    prepared_rows = intervention.predictor.prepare_rows(intervention.feature_matrix[row_slice])
    labels = prepared_rows.predictions > threshold
    changes = (
        (intervention.predict_batch(prepared_rows, value_slice) > threshold) != labels
        for value_slice in intervention.list_value_batches()
    )
    return np.any([changed.any(axis=(0, 2)) for changed in changes], axis=0)


def _find_regression_flips(intervention: Intervention, tolerance: float, row_slice: slice) -> Bools:
    prepared_rows = intervention.predictor.prepare_rows(intervention.feature_matrix[row_slice])
    differences = (
        np.abs(intervention.predict_batch(prepared_rows, value_slice) - prepared_rows.predictions)
        for value_slice in intervention.list_value_batches()
    )
    return np.any([(difference > tolerance).any(axis=(0, 2)) for difference in differences], axis=0)


def _find_decision_flips(model: Model, intervention: Intervention, row_slice: slice) -> Bools:
    """Mark the rows that flip. Scores screen the perturbations, and the model decides the rest."""
    feature_matrix = intervention.feature_matrix[row_slice]
    decisions = model.predict_class_indices(feature_matrix)
    flips = np.zeros(len(feature_matrix), dtype=bool)
    uses_scores = model.task == "classification" and model.decides_from_scores
    prepared_rows = intervention.predictor.prepare_rows(feature_matrix) if uses_scores else None
    batch_size = max(1, _MAX_BATCH_ELEMENTS // feature_matrix.shape[1])
    batches = intervention.list_value_batches()
    for block_start in range(0, len(batches), _BATCHES_PER_BLOCK):
        block = batches[block_start : block_start + _BATCHES_PER_BLOCK]
        values = intervention.values[block[0].start : block[-1].stop]
        is_candidate = np.tile(~flips, (len(values), 1))
        if prepared_rows:
            scores = (
                intervention.predict_batch(prepared_rows, value_slice) for value_slice in block
            )
            is_candidate &= np.vstack(
                [_mark_possible_flips(model, batch_scores, decisions) for batch_scores in scores]
            )
        # One flip is enough, so each row's candidates are tried in geometrically growing rounds.
        candidate_ranks, max_rank = np.cumsum(is_candidate, axis=0, dtype=np.int16), 1
        while is_candidate.any():
            pairs = np.argwhere(is_candidate & (candidate_ranks <= max_rank))
            for start in range(0, len(pairs), batch_size):
                value_indices, rows = pairs[start : start + batch_size].T
                perturbed_rows = feature_matrix[rows]
                perturbed_rows[:, intervention.column_indices] = values[value_indices]
                flips[rows[model.predict_class_indices(perturbed_rows) != decisions[rows]]] = True
            is_candidate &= (candidate_ranks > max_rank) & ~flips
            max_rank *= 4
    return flips


def _mark_possible_flips(model: Model, scores: Floats, decisions: Ints) -> Bools:
    """Return values × rows: whether scores within the rounding tolerance could flip the row."""
    adjusted_scores = scores + _SCORE_TOLERANCE * (1 - 2 * np.eye(scores.shape[2])[decisions])
    adjusted_decisions = model.predict_class_indices_from_inputs(
        None, adjusted_scores.reshape(-1, scores.shape[2])
    )
    return adjusted_decisions.reshape(scores.shape[:2]) != decisions
