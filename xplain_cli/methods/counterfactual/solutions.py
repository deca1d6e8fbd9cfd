"""Turn changed rows into solutions: verified by the full model, and ranked."""

from typing import NamedTuple

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.methods.counterfactual.candidates import (
    UNCHANGED,
    Candidates,
    hash_changed_domains,
    select_top_per_row,
)
from xplain_cli.methods.counterfactual.goal import Goal
from xplain_cli.methods.counterfactual.plausibility import PlausibilityScorer
from xplain_cli.methods.counterfactual.search_state import COST_PER_CHANGE, SearchState
from xplain_cli.models.model import Model
from xplain_cli.stats.distance import mark_differences

_EXTENSION_FRACTIONS = (0.1, 0.3)
"""The fractions by which numeric changes are extended. The first defines `robust`."""
_FRAGILITY_PENALTIES = (1.0, 0.15)
_ISOLATION_PENALTY = 1.0
_ORDER_VIOLATION_PENALTY = 1e6
"""Larger than any other cost, so that such a solution ranks last."""


class Solutions(NamedTuple):
    """Verified counterfactuals as parallel arrays, with one entry per solution."""

    rows: Ints
    value_indices: Ints
    """Solutions × domains. Where a new value is no candidate value, its domain's first index."""
    feature_matrix: Floats
    predictions: Floats
    decisions: Ints
    robust: Bools
    isolation: Floats
    violates_order: Bools
    cost: Floats
    """The cost of the changes, plus penalties for fragility, isolation and order violations."""

    def take(self, selected: Ints | Bools) -> Solutions:
        return Solutions._make(array[selected] for array in self)

    def concatenate(self, other: Solutions) -> Solutions:
        return Solutions._make(map(np.concatenate, zip(self, other, strict=True)))


def mark_reached(state: SearchState, rows: Ints, feature_matrix: Floats) -> Bools:
    """Return whether the full model puts each changed row at the goal of its entry of `rows`."""
    outcomes = predict_outcomes(state.space.model, state.space.goal, feature_matrix)
    return state.space.goal.assess_predictions(*outcomes, state.target_masks[rows]).reached


def predict_outcomes(model: Model, goal: Goal, feature_matrix: Floats) -> tuple[Floats, Ints]:
    """Return the full model's predictions, and its decisions if `goal` needs them (else zeros)."""
    predictions = (
        model.predict(feature_matrix) if len(feature_matrix) else np.zeros((0, len(model.labels)))
    )
    if goal.needs_decisions and len(feature_matrix):
        return predictions, model.predict_class_indices(feature_matrix, predictions)
    is_per_label = goal.needs_decisions and model.output_spec.is_multi_label
    return predictions, np.zeros(
        predictions.shape if is_per_label else len(feature_matrix), dtype=np.intp
    )


def select_best_solutions(solutions: Solutions, count: int) -> Solutions:
    """Keep each row's `count` cheapest with distinct domains, sorted by row and then by cost."""
    return solutions.take(
        select_top_per_row(
            solutions.rows, solutions.cost, count, hash_changed_domains(solutions.value_indices)
        )
    )


def compute_nearest_costs(
    state: SearchState, rows: Ints, feature_matrix: Floats, plausibility: PlausibilityScorer
) -> Floats:
    """Return the cost that --objective nearest minimizes, for each changed row."""
    originals = state.feature_matrix[rows]
    change_counts = state.space.find_changed_domains(originals, feature_matrix).sum(axis=1)
    distances = plausibility.metric.compute_distances(originals, feature_matrix)
    return COST_PER_CHANGE * change_counts + distances


def verify_rows(
    state: SearchState, rows: Ints, feature_matrix: Floats, plausibility: PlausibilityScorer
) -> Solutions:
    """Return the solutions among changed rows whose values need not be candidate values."""
    space = state.space
    is_changed = space.find_changed_domains(state.feature_matrix[rows], feature_matrix)
    candidates = Candidates(rows, np.where(is_changed, space.domain_starts, UNCHANGED))
    costs = compute_nearest_costs(state, rows, feature_matrix, plausibility)
    return _verify_changes(state, candidates, feature_matrix, costs, plausibility)


def verify_candidates(
    state: SearchState, candidates: Candidates, plausibility: PlausibilityScorer
) -> Solutions:
    """Return the solutions among `candidates`."""
    feature_matrix, costs = state.build_feature_matrix(candidates), state.compute_cost(candidates)
    return _verify_changes(state, candidates, feature_matrix, costs, plausibility)


def _verify_changes(
    state: SearchState,
    candidates: Candidates,
    feature_matrix: Floats,
    costs: Floats,
    plausibility: PlausibilityScorer,
) -> Solutions:
    space, originals = state.space, state.feature_matrix[candidates.rows]
    fractions = _EXTENSION_FRACTIONS[: 1 if space.is_nearest else None]
    variants = [feature_matrix]
    variants += [
        _extend_changes(state, originals, feature_matrix, fraction) for fraction in fractions
    ]
    predictions, decisions = predict_outcomes(space.model, space.goal, np.vstack(variants))
    target_masks = np.tile(state.target_masks[candidates.rows], (len(variants), 1))
    is_valid, *is_valid_extended = np.split(
        space.goal.assess_predictions(predictions, decisions, target_masks).reached, len(variants)
    )
    isolation = plausibility.compute_isolation(feature_matrix, originals)
    violates_order = plausibility.ordered_pairs.find_violations(originals, feature_matrix).any(1)
    costs = costs + _ORDER_VIOLATION_PENALTY * violates_order
    if not space.is_nearest:
        costs += _ISOLATION_PENALTY * isolation
        for is_still_valid, penalty in zip(is_valid_extended, _FRAGILITY_PENALTIES, strict=True):
            costs += penalty * ~is_still_valid
    unextended = slice(len(feature_matrix))
    solutions = Solutions(
        *candidates,
        feature_matrix,
        predictions[unextended],
        decisions[unextended],
        is_valid_extended[0],
        isolation,
        violates_order,
        costs,
    )
    return solutions.take(is_valid)


def _extend_changes(
    state: SearchState, originals: Floats, feature_matrix: Floats, fraction: float
) -> Floats:
    extended = feature_matrix.copy()
    is_changed_column = np.any(mark_differences(feature_matrix, originals), axis=0)
    for domain in state.space.domains:
        if domain.scale and is_changed_column[domain.columns[0]]:
            j, is_integer = domain.columns[0], domain.constraints[0].column.is_integer
            is_changed = np.isfinite(originals[:, j]) & (feature_matrix[:, j] != originals[:, j])
            old, new = originals[is_changed, j], feature_matrix[is_changed, j]
            extended[is_changed, j] = domain.scale.extend_change(old, new, fraction, is_integer)
    return extended
