"""Run the counterfactual search over chunks of rows and assemble the result."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.methods.counterfactual.constraints import parse_constraints
from xplain_cli.methods.counterfactual.domains import build_domains
from xplain_cli.methods.counterfactual.entries import (
    CounterfactualChunk,
    build_result_rows,
    compute_summary,
)
from xplain_cli.methods.counterfactual.examples import ExampleRows
from xplain_cli.methods.counterfactual.goal import Goal
from xplain_cli.methods.counterfactual.goal_selection import build_goal
from xplain_cli.methods.counterfactual.objectives import SearchPlan, find_solutions
from xplain_cli.methods.counterfactual.options import CounterfactualOptions
from xplain_cli.methods.counterfactual.plausibility import PlausibilityScorer
from xplain_cli.methods.counterfactual.result import CounterfactualResult
from xplain_cli.methods.counterfactual.search_space import SearchSpace
from xplain_cli.methods.counterfactual.search_state import SearchState
from xplain_cli.methods.counterfactual.solutions import predict_outcomes
from xplain_cli.methods.counterfactual.valid_ranges import find_valid_ranges
from xplain_cli.methods.counterfactual.weighting import resample_background
from xplain_cli.models.model import Model
from xplain_cli.perturbation.directions import DirectionFinder
from xplain_cli.results.result import ChunkedRows, Explains

_MAX_BACKGROUND_ROWS = 5000
_MAX_BACKGROUND_VALUES = 500_000
_MIN_RECOMMENDED_BACKGROUND_ROWS = 30
_CHANGED_COLUMNS_PER_ROW = 2
_COSTS_PER_CHUNK = 3_000_000
_MIN_CHUNK_SIZE, _MIN_SPARSE_CHUNK_SIZE, _MAX_CHUNK_SIZE = 16, 64, 512
_MAX_MASK_CHUNK_SIZE = 1280
"""Leaf masks leave the fixed cost of calling a pipeline as the largest part of a small chunk."""
_MIN_SEARCHED_FRACTION = 0.25


def compute(
    model: Model, data: ExplanationData, options: CounterfactualOptions, include_ranges: bool = True
) -> CounterfactualResult:
    """Find up to `options.count` counterfactuals for each row of `data.rows`.

    Without `include_ranges`, no change has a `valid_range`.
    """
    data.validate_background(2, "A search for counterfactuals")
    background_row_count = len(data.background.drop_zero_weight_rows())
    weighted_data = replace(data, background=data.background.drop_zero_weight_rows())
    data = replace(data, background=resample_background(data.background, options.seed))
    data = data.merge_dummy_groups()
    plan = _build_search_plan(model, data, options)
    if options.objective == "robust":
        directions = DirectionFinder.from_model(
            model,
            weighted_data,
            len(data.rows),
            _CHANGED_COLUMNS_PER_ROW,
            force_shortcuts=bool(plan.trees or plan.space.composite),
        )
        plan = replace(plan, directions=directions)
    chunk_size = parallel.compute_balanced_chunk_size(len(data.rows), _select_chunk_size(plan))
    search_chunk = partial(_search_chunk, plan, data.rows.feature_matrix, include_ranges)
    chunks = parallel.map_chunks(search_chunk, len(data.rows), chunk_size, "Counterfactuals")
    goal, notes = plan.space.goal, []
    if background_row_count < _MIN_RECOMMENDED_BACKGROUND_ROWS:
        notes.append(
            f"Answers stay within the values of only {background_row_count} reference rows. "
            "Pass --background FILE with more, such as the training data."
        )
    constant_groups = [data.groups[index] for index in data.find_unmeasured_groups()]
    return CounterfactualResult(
        features=[column.name for column in data.columns],
        explains=Explains.from_model(
            model, [] if goal.output_index is None else [goal.output_index]
        ),
        notes=notes,
        unmeasured_features=[
            group.name
            for group in constant_groups
            if not all(plan.constraints[index].is_immutable for index in group.column_indices)
        ],
        goal=goal.text,
        objective=options.objective,
        summary=compute_summary(chunks, data, plan.constraints),
        rows=ChunkedRows(
            chunks, partial(build_result_rows, plan.space, plan.constraints, data), len(data.rows)
        ),
    )


def _select_chunk_size(plan: SearchPlan) -> int:
    """Return a row count for which the searched rows' costs fit in `_COSTS_PER_CHUNK`."""
    min_size = _MIN_SPARSE_CHUNK_SIZE if plan.space.sparse_predictor else _MIN_CHUNK_SIZE
    max_size = _MAX_MASK_CHUNK_SIZE if plan.space.mask_predictor else _MAX_CHUNK_SIZE
    size = np.clip(_COSTS_PER_CHUNK // len(plan.space.domain_of_value), min_size, max_size)
    return int(size / max(plan.searched_fraction, _MIN_SEARCHED_FRACTION))


def _build_search_plan(
    model: Model, data: ExplanationData, options: CounterfactualOptions
) -> SearchPlan:
    background = data.background.feature_matrix
    constraints = parse_constraints(options, data, model.offset_columns)
    max_row_count = min(_MAX_BACKGROUND_ROWS, _MAX_BACKGROUND_VALUES // len(constraints))
    background_sample = background[
        np.random.default_rng(options.seed).permutation(len(background))[:max_row_count]
    ]
    predictions = model.predict(background_sample)
    is_classifier = bool(model.classes) or model.output_spec.is_multi_label
    decisions = (
        model.predict_class_indices(background_sample, predictions)
        if is_classifier
        else np.zeros(0, np.intp)
    )
    goal = build_goal(model, options, predictions, decisions)
    domains = build_domains(data.groups, constraints, background)
    space = SearchSpace(model, goal, domains, options.max_changes, options.objective == "nearest")
    target_masks = goal.compute_target_masks(predictions, decisions)
    is_reached = goal.assess_predictions(predictions, decisions, target_masks).reached
    tree_space = range_scanner = None
    if trees := model.without_offset.capabilities.trees:
        from xplain_cli.methods.counterfactual.tree_space import build_tree_space

        tree_space = build_tree_space(space, trees, decisions)
    if not tree_space and (composite := model.capabilities.composite) and composite.forests:
        from xplain_cli.methods.counterfactual.range_scan import RangeScanner

        range_scanner = RangeScanner(space, composite)
    return SearchPlan(
        space=space,
        constraints=constraints,
        examples=ExampleRows(space, background_sample, predictions, decisions),
        plausibility=PlausibilityScorer(data, background_sample, bool(trees or space.composite)),
        solution_count=options.count,
        searched_fraction=1 - float(is_reached.mean()),
        trees=tree_space,
        range_scanner=range_scanner,
    )


def _search_chunk(
    plan: SearchPlan, all_rows: Floats, include_ranges: bool, row_slice: slice
) -> CounterfactualChunk:
    model = plan.space.model
    goal = plan.space.goal
    plausibility = plan.plausibility
    feature_matrix = all_rows[row_slice]
    predictions, decisions = predict_outcomes(model, goal, feature_matrix)
    target_masks = goal.compute_target_masks(predictions, decisions)
    is_already_reached = goal.assess_predictions(predictions, decisions, target_masks).reached
    is_searched = ~is_already_reached
    for j in np.flatnonzero(plan.space.domain_of_column < 0).tolist():
        is_searched &= ~plan.constraints[j].is_out_of_range(
            feature_matrix[:, j]
        )  # violates --range, immutable
    # One row is always prepared, because a model cannot transform an empty table.
    prepared_rows = np.flatnonzero(is_searched) if is_searched.any() else np.zeros(1, np.intp)
    state = SearchState.from_rows(
        plan.space,
        feature_matrix[prepared_rows],
        predictions[prepared_rows],
        target_masks[prepared_rows],
    )
    outcome = find_solutions(plan, state, np.flatnonzero(is_searched[prepared_rows]))
    ranged_solutions = outcome.solutions.take(np.full(len(outcome.solutions.rows), include_ranges))
    valid_ranges = find_valid_ranges(state, ranged_solutions, plan.trees, plan.range_scanner)
    solutions = outcome.solutions._replace(rows=prepared_rows[outcome.solutions.rows])
    is_infeasible = ~(is_searched | is_already_reached)
    is_infeasible[prepared_rows] |= outcome.is_infeasible
    solved_rows, typicality = np.unique(solutions.rows), np.full(len(feature_matrix), np.nan)
    typicality[solved_rows] = plausibility.compute_typicality(
        plausibility.compute_isolation(feature_matrix[solved_rows], feature_matrix[solved_rows])
    )
    output_indices = goal.select_outputs(target_masks, decisions)
    return CounterfactualChunk(
        row_slice=row_slice,
        target_masks=target_masks,
        is_already_reached=is_already_reached,
        output_indices=output_indices,
        predictions=predictions[np.arange(len(feature_matrix)), output_indices],
        decisions=_get_decision_labels(model, goal, feature_matrix, predictions, decisions),
        typicality=typicality,
        solutions=solutions,
        solution_decisions=_get_decision_labels(
            model, goal, solutions.feature_matrix, solutions.predictions, solutions.decisions
        ),
        solution_distances=plausibility.metric.compute_distances(
            feature_matrix[solutions.rows], solutions.feature_matrix
        ),
        solution_violations=plausibility.ordered_pairs.describe_violations(
            feature_matrix[solutions.rows], solutions.feature_matrix
        ),
        solution_typicality=plausibility.compute_typicality(solutions.isolation),
        solution_ranges=valid_ranges,
        is_optimal=outcome.is_optimal,
        is_infeasible=is_infeasible,
    )


def _get_decision_labels(
    model: Model, goal: Goal, feature_matrix: Floats, predictions: Floats, decisions: Ints
) -> list[Any]:
    """Convert class indices to the `decision` values of the result rows."""
    if goal.needs_decisions and model.output_spec.is_multi_label:
        return decisions.tolist()
    if goal.needs_decisions or not len(feature_matrix):
        return [model.classes[index] for index in decisions.tolist()]
    return model.predict_decisions(feature_matrix, predictions)
