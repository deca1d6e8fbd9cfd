"""The cheapest counterfactual of a tree model, under the cost of `--objective nearest`.

One change is searched through each cell's score, and two by branch and bound on every pair of
domains. Three or more, which cost at least 0.75, are searched within a smaller budget.
"""

from typing import NamedTuple

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.methods.counterfactual.search_state import COST_PER_CHANGE, SearchState
from xplain_cli.methods.counterfactual.tree_space import TreeRows, TreeSpace
from xplain_cli.trees.kernels.cell_profile import ALL_FEATURES
from xplain_cli.trees.kernels.cell_search import (
    NO_CELL,
    SearchProblem,
    Workspace,
    search_feature_sets,
)

_PAIR_BUDGET = 200_000_000
"""Steps for one row, each about one visit to a node. Counting steps keeps results reproducible."""
_GENERAL_BUDGET = 3_000_000


class TreeAnswers(NamedTuple):
    """One entry for each searched row."""

    feature_matrix: Floats
    """The cheapest changed row that was found, or else the original."""
    costs: Floats
    """Infinite where none was found."""
    min_costs: Floats
    """No counterfactual costs less. Infinite where none exists."""


def find_cheapest_changes(
    trees: TreeSpace, state: SearchState, rows: Ints, excluded_sets: Bools, is_strict: bool
) -> TreeAnswers:
    """Search `rows`. No answer changes all domains of a set in `excluded_sets`.

    `excluded_sets` is rows × sets × domains. If `is_strict`, answers that are within the model's
    rounding error of the goal's boundary are rejected, and `min_costs` disregards them.
    """
    space, originals = state.space, state.feature_matrix[rows]
    tree_rows = trees.prepare_rows(originals, state.predictions[rows], state.target_masks[rows])
    intervals = tree_rows.sufficient if is_strict else tree_rows.necessary
    must_change = state.find_required_domains(rows)
    workspace = Workspace.allocate(trees.forest, trees.splits, tree_rows.offsets.shape[1])
    answers = TreeAnswers(originals.copy(), np.empty(len(rows)), np.empty(len(rows)))
    for batch, _, scores in trees.iter_profiles(tree_rows, np.full(len(rows), ALL_FEATURES)):
        values, costs = _compute_cell_costs(trees, state, rows[batch])
        shortfalls = np.maximum(intervals[batch, :1] - scores, scores - intervals[batch, 1:])
        is_allowed = _mark_single_changes(must_change[batch], excluded_sets[batch])
        best_cells, best_costs = _select_single_changes(trees, costs, shortfalls, is_allowed)
        min_costs = best_costs.copy()
        is_open = (best_costs > 2 * COST_PER_CHANGE) & (space.max_changes > 1)
        for n in np.flatnonzero(is_open).tolist():
            row = batch.start + n
            problem = _build_problem(
                trees, tree_rows, row, intervals[row], costs[n], must_change[row],
                excluded_sets[row], space.max_changes,
            )  # fmt: skip
            best_costs[n], min_costs[n] = _search_multiple_changes(
                trees, problem, shortfalls[n], workspace, best_costs[n], best_cells[n]
            )
        answers.costs[batch], answers.min_costs[batch] = best_costs, min_costs
        for d, domain in enumerate(space.domains):
            moved = np.flatnonzero(best_cells[:, d] != NO_CELL)
            cells = best_cells[moved, d] - trees.splits.cell_starts[d]
            new = values[d][moved, cells, None] if domain.scale else domain.candidate_values[cells]
            answers.feature_matrix[np.ix_(batch.start + moved, domain.columns)] = new
    return answers


def _build_problem(
    trees: TreeSpace,
    rows: TreeRows,
    row: int,
    interval: Floats,
    costs: Floats,
    must_change: Bools,
    excluded_sets: Bools,
    max_changes: int,
) -> SearchProblem:
    return SearchProblem(
        inputs=rows.inputs[row],
        offsets=rows.offsets[row],
        output=int(rows.outputs[row]),
        has_rivals=trees.has_rivals,
        low=float(interval[0]),
        high=float(interval[1]),
        costs=costs,
        must_change=must_change,
        excluded_sets=np.ascontiguousarray(excluded_sets),
        max_changes=max_changes,
    )


def _compute_cell_costs(
    trees: TreeSpace, state: SearchState, rows: Ints
) -> tuple[dict[int, Floats], Floats]:
    """Return each numeric domain's rows × cells of nearest values, and rows × cells of costs."""
    originals, values = state.feature_matrix[rows], {}
    costs = np.empty((len(rows), trees.splits.cell_starts[-1]))
    for d, (domain, cells) in enumerate(zip(state.space.domains, trees.cells, strict=True)):
        if domain.scale:
            j = domain.columns[0]
            old = originals[:, j, None]
            new = np.where(np.isnan(old), domain.scale.median, old).clip(cells.lows, cells.highs)
            # The median that fills a missing value may have too many decimals.
            if len(missing := np.flatnonzero(np.isnan(old))):
                indices = domain.lattice.find_nearest_indices(new[missing])
                new[missing] = domain.lattice.get_values(indices)
            values[d] = new = domain.round_values(old, new, cells.lows, cells.highs)
            if state.bounds:
                values[d] = np.where(state.bounds.mark_violations(rows, j, new), old, new)
        distances = domain.compute_distances(originals, values.get(d))
        np.add(distances, COST_PER_CHANGE, out=costs[:, trees.get_cell_slice(d)])
    return values, costs


def _mark_single_changes(must_change: Bools, excluded_sets: Bools) -> Bools:
    """Return rows × domains: whether a row may change that domain and no other."""
    is_singleton = excluded_sets & (excluded_sets.sum(axis=2, keepdims=True) == 1)
    covers_required = must_change.sum(axis=1, keepdims=True) == must_change
    return covers_required & ~is_singleton.any(axis=1)


def _select_single_changes(
    trees: TreeSpace, costs: Floats, shortfalls: Floats, is_allowed: Bools
) -> tuple[Ints, Floats]:
    """Return rows × domains of cells, and the cost, of each row's cheapest single change."""
    starts, each = trees.splits.cell_starts, np.arange(len(costs))
    is_valid = (shortfalls <= 0) & np.repeat(is_allowed, np.diff(starts), axis=1)
    valid_costs = np.where(is_valid, costs, np.inf)
    best_costs = valid_costs.min(axis=1)
    # Among equal costs, such as those of categories, prefer the cell farthest inside the goal.
    cells = np.where(valid_costs == best_costs[:, None], shortfalls, np.inf).argmin(axis=1)
    best_cells = np.full(is_allowed.shape, NO_CELL)
    best_cells[each, np.searchsorted(starts, cells, "right") - 1] = np.where(
        np.isfinite(best_costs), cells, NO_CELL
    )
    return best_cells, best_costs


def _search_multiple_changes(
    trees: TreeSpace,
    problem: SearchProblem,
    shortfalls: Floats,
    workspace: Workspace,
    best_cost: float,
    best_cells: Ints,
) -> tuple[float, float]:
    """Improve `best_cells` in place. Return their cost, and a lower bound on any answer's cost."""
    starts = trees.splits.cell_starts[:-1]
    # The most promising domains come first, because an early answer eliminates most other boxes.
    min_shortfalls = np.minimum.reduceat(
        np.where(problem.costs < np.inf, shortfalls, np.inf), starts
    )
    domains = np.argsort(min_shortfalls, kind="stable")
    domains = domains[np.minimum.reduceat(problem.costs, starts)[domains] < best_cost]
    pairs = domains[np.argwhere(np.tri(len(domains), k=-1, dtype=bool))]
    stages = [(np.ascontiguousarray(pairs), False, _PAIR_BUDGET, 2 * COST_PER_CHANGE)]
    if problem.max_changes > 2:
        stages.append((domains[None], True, _GENERAL_BUDGET, 3 * COST_PER_CHANGE))
    for feature_sets, can_stay, budget, min_cost in stages:
        if best_cost <= min_cost:
            break
        best_cost, is_finished = search_feature_sets(
            trees.forest, trees.splits, trees.tree_outputs, problem, feature_sets, can_stay,
            budget, workspace, best_cost, best_cells,
        )  # fmt: skip
        if not is_finished:
            return best_cost, min_cost
    return best_cost, best_cost
