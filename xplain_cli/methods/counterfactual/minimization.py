"""Reduce the changes of solutions for --objective nearest, at each column's full precision."""

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.methods.counterfactual.candidates import select_top_per_row
from xplain_cli.methods.counterfactual.plausibility import PlausibilityScorer
from xplain_cli.methods.counterfactual.search_state import SearchState
from xplain_cli.methods.counterfactual.solutions import (
    Solutions,
    compute_nearest_costs,
    mark_reached,
    verify_rows,
)

_MAX_MINIMIZED_CHANGES = 4
_EXTENSION_FRACTIONS = (0.01, 0.04, 0.15, 0.4, 1.0)
"""How far a change is extended toward its column's bound, so that the other changes can shrink."""
_SECTION_COUNT = 4


def minimize_changes(
    state: SearchState, solutions: Solutions, plausibility: PlausibilityScorer
) -> Solutions:
    """Return the cheapest verified variant of each solution."""
    parents, feature_matrix, extended_domains = _extend_single_changes(state, solutions)
    rows = solutions.rows[parents]
    feature_matrix = drop_redundant_domains(state, rows, feature_matrix)
    is_movable = _mark_numeric_changes(state, rows, feature_matrix)
    is_extended = np.arange(is_movable.shape[1]) == extended_domains[:, None]
    order = np.argsort(np.where(is_movable, is_extended, 2), axis=1, kind="stable")
    for domain_indices in order.T[:_MAX_MINIMIZED_CHANGES]:
        selected = np.flatnonzero(is_movable[np.arange(len(rows)), domain_indices])
        feature_matrix[selected] = _shrink_changes(
            state, rows[selected], feature_matrix[selected], domain_indices[selected]
        )
    feature_matrix = drop_redundant_domains(state, rows, feature_matrix)
    costs = compute_nearest_costs(state, rows, feature_matrix, plausibility)
    violations = plausibility.ordered_pairs.find_violations(
        state.feature_matrix[rows], feature_matrix
    )
    is_allowed = solutions.violates_order[parents] | ~violations.any(axis=1)
    best = np.flatnonzero(is_allowed)[select_top_per_row(parents[is_allowed], costs[is_allowed])]
    return verify_rows(state, rows[best], feature_matrix[best], plausibility)


def drop_redundant_domains(state: SearchState, rows: Ints, feature_matrix: Floats) -> Floats:
    """Return the changed `rows` with changes reverted, one at a time, until each is necessary."""
    space = state.space
    originals = state.feature_matrix[rows]
    feature_matrix = feature_matrix.copy()
    is_optional, active = ~state.find_required_domains(rows), np.arange(len(rows))
    while len(active):
        is_changed = space.find_changed_domains(originals[active], feature_matrix[active])
        positions, domain_indices = np.nonzero(is_changed & is_optional[active])
        parents = active[positions]
        is_reverted = space.domain_of_column == domain_indices[:, None]
        variants = np.where(is_reverted, originals[parents], feature_matrix[parents])
        redundant = np.flatnonzero(mark_reached(state, rows[parents], variants))
        active, first_indices = np.unique(parents[redundant], return_index=True)
        feature_matrix[active] = variants[redundant[first_indices]]
    return feature_matrix


def _mark_numeric_changes(state: SearchState, rows: Ints, feature_matrix: Floats) -> Bools:
    """Return rows × domains: the changes from one finite number to another."""
    space, originals = state.space, state.feature_matrix[rows]
    is_finite = np.isfinite(originals[:, [domain.columns[0] for domain in space.domains]])
    return space.find_changed_domains(originals, feature_matrix) & space.is_numeric & is_finite


def _extend_single_changes(state: SearchState, solutions: Solutions) -> tuple[Ints, Floats, Ints]:
    """Return the solutions, and the valid variants with one of several changes extended.

    For each, also return its solution's index and the extended domain, or -1.
    """
    is_movable = _mark_numeric_changes(state, solutions.rows, solutions.feature_matrix)
    change_counts = is_movable.sum(axis=1, keepdims=True)
    is_movable &= (change_counts > 1) & (change_counts <= _MAX_MINIMIZED_CHANGES)
    parents, domain_indices = np.repeat(np.nonzero(is_movable), len(_EXTENSION_FRACTIONS), axis=1)
    fractions = np.resize(_EXTENSION_FRACTIONS, len(parents))
    rows, variants = solutions.rows[parents], solutions.feature_matrix[parents]
    starts, indices = _find_lattice_indices(state, rows, variants, domain_indices)
    counts = [domain.lattice.count if domain.scale else 0 for domain in state.space.domains]
    ends = np.where(indices > starts, np.array(counts)[domain_indices] - 1, 0)
    steps = np.sign(ends - indices) * np.ceil(np.abs(ends - indices) * fractions).astype(np.int64)
    variants = _write_lattice_values(state, rows, variants, domain_indices, indices + steps)
    # A change that is already at its bound keeps one variant, in which it is the last to shrink.
    is_valid = ((steps != 0) | (fractions == 1)) & mark_reached(state, rows, variants)
    return (
        np.r_[: len(solutions.rows), parents[is_valid]],
        np.vstack([solutions.feature_matrix, variants[is_valid]]),
        np.r_[np.full(len(solutions.rows), -1), domain_indices[is_valid]],
    )


def _shrink_changes(
    state: SearchState, rows: Ints, feature_matrix: Floats, domain_indices: Ints
) -> Floats:
    """Move one change of each row toward its original value, as far as the goal holds."""
    inner, outer = _find_lattice_indices(state, rows, feature_matrix, domain_indices)
    feature_matrix, sections = feature_matrix.copy(), np.arange(_SECTION_COUNT + 1)
    while len(active := np.flatnonzero(np.abs(outer - inner) > 1)):
        gaps = (outer - inner)[active, None]
        offsets = -(-np.abs(gaps) * sections // _SECTION_COUNT)  # rounded up, so never `inner`
        probes = (inner[active, None] + np.sign(gaps) * offsets).astype(np.intp, copy=False)
        parents = active.repeat(_SECTION_COUNT - 1)
        variants = _write_lattice_values(
            state,
            rows[parents],
            feature_matrix[parents],
            domain_indices[parents],
            probes[:, 1:-1].ravel(),
        )
        is_valid = mark_reached(state, rows[parents], variants).reshape(len(active), -1)
        is_valid |= probes[:, 1:-1] == outer[active, None]
        nearest = np.column_stack([is_valid, np.ones(len(active), bool)]).argmax(axis=1)
        each, moved = np.arange(len(active)), np.flatnonzero(is_valid.any(axis=1))
        feature_matrix[active[moved]] = variants[moved * (_SECTION_COUNT - 1) + nearest[moved]]
        inner[active], outer[active] = probes[each, nearest], probes[each, nearest + 1]
    return feature_matrix


def _find_lattice_indices(
    state: SearchState, rows: Ints, feature_matrix: Floats, domain_indices: Ints
) -> tuple[Ints, Ints]:
    """Return the lattice indices of each change's original value and of its new value.

    The first is the nearest index, perhaps outside the lattice, that the change has not entered.
    """
    starts, indices = np.zeros((2, len(rows)), np.int64)
    for domain_index in np.unique(domain_indices).tolist():
        domain, selected = state.space.domains[domain_index], domain_indices == domain_index
        old = state.feature_matrix[rows[selected], domain.columns[0]]
        new = feature_matrix[selected, domain.columns[0]]
        nearest, signs = domain.lattice.find_nearest_indices(old), np.where(new > old, 1, -1)
        is_entered = signs * (domain.lattice.get_values(nearest) - old) > 0
        starts[selected] = nearest - signs * is_entered
        indices[selected] = domain.lattice.find_nearest_indices(new)
    return starts, indices


def _write_lattice_values(
    state: SearchState, rows: Ints, feature_matrix: Floats, domain_indices: Ints, indices: Ints
) -> Floats:
    """Set one domain in each row of `feature_matrix`, in place, with any --step applied."""
    for domain_index in np.unique(domain_indices).tolist():
        domain, selected = state.space.domains[domain_index], domain_indices == domain_index
        old = state.feature_matrix[rows[selected], domain.columns[0]]
        new = domain.round_values(old, domain.lattice.get_values(indices[selected]), *domain.bounds)
        feature_matrix[selected, domain.columns[0]] = new
    return feature_matrix
