"""Combine the heuristic search and the search on trees, as each --objective requires."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.methods.counterfactual.constraints import FeatureConstraint
from xplain_cli.methods.counterfactual.examples import ExampleRows
from xplain_cli.methods.counterfactual.heuristic_solutions import search_heuristically
from xplain_cli.methods.counterfactual.minimization import drop_redundant_domains, minimize_changes
from xplain_cli.methods.counterfactual.plausibility import PlausibilityScorer
from xplain_cli.methods.counterfactual.search_space import SearchSpace
from xplain_cli.methods.counterfactual.search_state import SearchState, ValueBounds
from xplain_cli.methods.counterfactual.solutions import (
    Solutions,
    compute_nearest_costs,
    select_best_solutions,
    verify_rows,
)
from xplain_cli.perturbation.directions import DirectionFinder

if TYPE_CHECKING:
    from xplain_cli.methods.counterfactual.range_scan import RangeScanner
    from xplain_cli.methods.counterfactual.tree_space import TreeSpace

_OPPOSED_DIRECTION_PENALTY = 1e3
"""Larger than any cost except that of violating an order."""
_COST_TOLERANCE = 1e-9


@dataclass(frozen=True)
class SearchPlan:
    """The search configuration that all chunks share."""

    space: SearchSpace
    constraints: Sequence[FeatureConstraint]
    examples: ExampleRows
    plausibility: PlausibilityScorer
    solution_count: int
    searched_fraction: float
    """The fraction of background rows that are not already at the goal."""
    trees: TreeSpace | None
    range_scanner: RangeScanner | None
    """For a function of trees that `trees` cannot search."""
    directions: DirectionFinder | None = None
    """None under --objective nearest."""


class SearchOutcome(NamedTuple):
    """The solutions of a chunk of rows, and what the search has proved about each row."""

    solutions: Solutions
    """Sorted by row, and then best first."""
    is_optimal: Bools
    """For each solution, whether it is proved that none costs less under --objective nearest."""
    is_infeasible: Bools
    """For each row of the chunk, whether it is proved that it has no solution."""


def find_solutions(plan: SearchPlan, state: SearchState, rows: Ints) -> SearchOutcome:
    """Return up to `plan.solution_count` verified solutions for each of `rows`."""
    search = _search_nearest if plan.space.is_nearest else _search_robust
    solutions, min_costs = search(plan, state, rows)
    if plan.directions:
        solutions = _prefer_improving_directions(plan, plan.directions, state, solutions)
    solutions = select_best_solutions(solutions, plan.solution_count)
    costs = compute_nearest_costs(
        state, solutions.rows, solutions.feature_matrix, plan.plausibility
    )
    is_infeasible = np.isinf(min_costs)
    is_infeasible[solutions.rows] = False
    is_optimal = np.abs(costs - min_costs[solutions.rows]) <= _COST_TOLERANCE
    return SearchOutcome(solutions, is_optimal, is_infeasible)


def _search_nearest(plan: SearchPlan, state: SearchState, rows: Ints) -> tuple[Solutions, Floats]:
    """Search the trees, and heuristically where that is unfinished. Also return `min_costs`."""
    if plan.trees and len(rows):
        exact, min_costs, is_unfinished = _search_trees(plan, state, rows)
        if not len(rows := rows[is_unfinished[rows]]):
            return exact, min_costs
        solutions = exact.concatenate(_search_heuristically(plan, state, rows))
    else:
        solutions = _search_heuristically(plan, state, rows)
        min_costs = np.zeros(len(state.feature_matrix))
    is_approximate = np.isin(solutions.rows, rows)
    approximate = solutions.take(is_approximate)
    minimized = minimize_changes(state, approximate, plan.plausibility)
    # A value on the goal's boundary can fail verification. The row then keeps its first solutions.
    is_retained = ~is_approximate | ~np.isin(solutions.rows, minimized.rows)
    return solutions.take(is_retained).concatenate(minimized), min_costs


def _search_robust(plan: SearchPlan, state: SearchState, rows: Ints) -> tuple[Solutions, Floats]:
    """Search heuristically, and then the trees for unsolved rows. Also return `min_costs`."""
    solutions = _search_heuristically(plan, state, rows)
    unsolved_rows = np.setdiff1d(rows, solutions.rows[~solutions.violates_order])
    if not (plan.trees and len(unsolved_rows)):
        return solutions, np.zeros(len(state.feature_matrix))
    exact, min_costs, is_unfinished = _search_trees(plan, state, unsolved_rows)
    if is_unfinished[exact.rows].any():
        reduced = drop_redundant_domains(state, exact.rows, exact.feature_matrix)
        exact = verify_rows(state, exact.rows, reduced, plan.plausibility)
    is_new = ~exact.violates_order | ~np.isin(exact.rows, solutions.rows)
    return solutions.concatenate(exact.take(is_new)), min_costs


def _search_heuristically(plan: SearchPlan, state: SearchState, rows: Ints) -> Solutions:
    return search_heuristically(state, rows, plan.solution_count, plan.examples, plan.plausibility)


def _search_trees(
    plan: SearchPlan, state: SearchState, rows: Ints
) -> tuple[Solutions, Floats, Bools]:
    from xplain_cli.methods.counterfactual.tree_solutions import search_trees

    assert plan.trees
    return search_trees(plan.trees, state, rows, plan.solution_count, plan.plausibility)


def _prefer_improving_directions(
    plan: SearchPlan, finder: DirectionFinder, state: SearchState, solutions: Solutions
) -> Solutions:
    """Penalize moving a column against its improving direction, and search again without that."""
    originals = state.feature_matrix
    improvements = plan.space.goal.select_improvements(state.target_masks)
    # A change that --range requires has no choice of direction.
    is_free = np.column_stack(
        [
            np.isfinite(values) & ~(constraint.is_immutable | constraint.is_out_of_range(values))
            for constraint, values in zip(plan.constraints, originals.T, strict=True)
        ]
    )
    is_changed = np.zeros(originals.shape, dtype=bool)
    np.logical_or.at(
        is_changed, solutions.rows, solutions.feature_matrix != originals[solutions.rows]
    )
    directions = finder.find_directions(originals, is_free & is_changed, *improvements)

    def mark_opposed(solutions: Solutions) -> Bools:
        old = originals[solutions.rows]
        new = solutions.feature_matrix
        signs = directions[solutions.rows]
        return ((signs > 0) & (new < old) | (signs < 0) & (new > old)).any(axis=1)

    rows = np.unique(solutions.rows[mark_opposed(solutions)])
    if not len(rows):
        return solutions
    directions[rows] += finder.find_directions(
        originals[rows], (is_free & ~is_changed)[rows], *(array[rows] for array in improvements)
    )
    bounds = ValueBounds(
        np.where(directions > 0, originals, -np.inf), np.where(directions < 0, originals, np.inf)
    )
    consistent, _ = _search_robust(plan, state.restrict_values(bounds), rows)
    solutions = solutions.concatenate(consistent.take(~consistent.violates_order))
    penalties = _OPPOSED_DIRECTION_PENALTY * mark_opposed(solutions)
    return solutions._replace(cost=solutions.cost + penalties)
