"""For each numeric change, the interval around its new value in which the goal still holds.

The solution's other changes stay as they are. On trees the interval is exact, and a function of
trees is predicted at the ends of every cell. Other models are predicted at the column's candidate
values, outward from the new value until the goal fails.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.methods.counterfactual.candidates import UNCHANGED, Candidates
from xplain_cli.methods.counterfactual.search_state import SearchState
from xplain_cli.methods.counterfactual.solutions import Solutions

if TYPE_CHECKING:
    from xplain_cli.methods.counterfactual.range_scan import RangeScanner
    from xplain_cli.methods.counterfactual.tree_space import TreeSpace

_PROBE_OFFSETS = np.r_[2, 3, 4, 6, 9, 13, 19, 28, 42, 64:1024:32]
"""In candidate values from the new value. Gaps are most likely near the goal's boundary."""


class ValidRanges(NamedTuple):
    """One entry for each numeric change."""

    solution_indices: Ints
    columns: Ints
    lows: Floats
    highs: Floats


def find_valid_ranges(
    state: SearchState, solutions: Solutions, trees: TreeSpace | None, scanner: RangeScanner | None
) -> ValidRanges:
    """Return the valid range of every change to a numeric domain, within the domain's bounds."""
    space = state.space
    is_changed = space.find_changed_domains(
        state.feature_matrix[solutions.rows], solutions.feature_matrix
    )
    indices, domain_indices = np.nonzero(is_changed & space.is_numeric)
    columns = np.array([domain.columns[0] for domain in space.domains])[domain_indices]
    values = solutions.feature_matrix[indices, columns]
    if not len(indices):
        return ValidRanges(indices, columns, values, values)
    changes = solutions.take(indices)
    if trees:
        lows, highs = _read_tree_ranges(trees, state, changes, domain_indices, values)
    elif scanner:
        lows, highs = _scan_ranges(scanner, state, changes, domain_indices, values)
    else:
        lows, highs = _probe_ranges(state, changes, domain_indices, columns)
    lows, highs = np.minimum(lows, values), np.maximum(highs, values)
    for domain_index in np.unique(domain_indices).tolist():
        domain, selected = space.domains[domain_index], domain_indices == domain_index
        if step := domain.constraints[0].step:  # round inward to steps from the new value
            new = values[selected]
            for ends in (lows, highs):
                low, high = np.sort([new, ends[selected]], axis=0)
                is_short = high - low < step * (1 - 1e-9)
                rounded = domain.round_values(new, ends[selected], low, high)
                ends[selected] = np.where(is_short, new, rounded)
    return ValidRanges(indices, columns, lows, highs)


def _read_tree_ranges(
    trees: TreeSpace, state: SearchState, changes: Solutions, domain_indices: Ints, values: Floats
) -> tuple[Floats, Floats]:
    rows = trees.prepare_rows(
        changes.feature_matrix, changes.predictions, state.target_masks[changes.rows]
    )
    lows, highs = np.empty((2, len(values)))
    for batch, own_scores, scores in trees.iter_profiles(rows, domain_indices):
        # The model has confirmed the solution's own score, even if it is on the goal's boundary.
        tolerances = 1e-12 * (1 + np.abs(own_scores))
        min_scores = np.minimum(rows.sufficient[batch, 0], own_scores - tolerances)[:, None]
        max_scores = np.maximum(rows.sufficient[batch, 1], own_scores + tolerances)[:, None]
        for domain_index in np.unique(domain_indices[batch]).tolist():
            cells = trees.cells[domain_index]
            selected = np.flatnonzero(domain_indices[batch] == domain_index)
            cell_scores = scores[selected, trees.get_cell_slice(domain_index)]
            fails = (cell_scores < min_scores[selected]) | (cell_scores > max_scores[selected])
            indices = batch.start + selected
            lows[indices], highs[indices] = _find_valid_runs(
                fails, cells.lows, cells.highs, values[indices]
            )
    return lows, highs


def _scan_ranges(
    scanner: RangeScanner,
    state: SearchState,
    changes: Solutions,
    domain_indices: Ints,
    values: Floats,
) -> tuple[Floats, Floats]:
    rows, target_masks = scanner.prepare_rows(changes.feature_matrix), state.target_masks
    lows, highs = np.empty((2, len(values)))
    for domain_index in np.unique(domain_indices).tolist():
        selected, grid = (
            np.flatnonzero(domain_indices == domain_index),
            scanner.values[domain_index],
        )
        is_valid = scanner.mark_valid(
            rows.select_rows(selected),
            changes.feature_matrix[selected],
            target_masks[changes.rows[selected]],
            domain_index,
        )
        lows[selected], highs[selected] = _find_valid_runs(~is_valid, grid, grid, values[selected])
    return lows, highs


def _find_valid_runs(
    fails: Bools, lows: Floats, highs: Floats, values: Floats
) -> tuple[Floats, Floats]:
    """Return the ends of the run of valid intervals around each of `values`.

    `fails` is values × intervals, and the ascending intervals span `lows` to `highs`.
    """
    new, positions = values[:, None], np.arange(len(lows))
    first = np.where(fails & (lows <= new), positions, -1).max(axis=1) + 1
    end = np.where(fails & (highs >= new), positions, len(positions)).min(axis=1)
    return np.r_[lows, np.inf][first], np.r_[-np.inf, highs][end]


def _probe_ranges(
    state: SearchState, changes: Solutions, domain_indices: Ints, columns: Ints
) -> tuple[Floats, Floats]:
    """Probe both *sides* of each change. Offset k is the k-th candidate value on that side."""
    space, change_count = state.space, len(columns)
    grid = np.concatenate([domain.candidate_values[:, 0] for domain in space.domains])
    values = changes.feature_matrix[np.arange(change_count), columns]
    origins, limits = np.empty((2, 2, change_count), np.intp)
    for domain_index in np.unique(domain_indices).tolist():
        selected, bounds = domain_indices == domain_index, space.get_value_slice(domain_index)
        below = np.searchsorted(grid[bounds], values[selected], "left")
        above = np.searchsorted(grid[bounds], values[selected], "right")
        origins[:, selected] = bounds.start + below, bounds.start + above - 1
        limits[:, selected] = below, space.domain_sizes[domain_index] - above
    origins, limits, signs = origins.ravel(), limits.ravel(), np.repeat([-1, 1], change_count)
    last_valid, first_invalid = np.zeros_like(limits), limits + 1
    changed_state = state.replace_rows(
        changes.feature_matrix, changes.predictions, state.target_masks[changes.rows]
    )
    unchanged = Candidates(np.arange(change_count), np.full_like(changes.value_indices, UNCHANGED))

    def probe_offsets(offsets: Ints) -> None:
        """`offsets` is sides × probes. Those outside the undecided interval are skipped."""
        sides, slots = np.nonzero(
            (offsets > last_valid[:, None]) & (offsets < first_invalid[:, None])
        )
        offsets, parents = offsets[sides, slots], sides % change_count
        value_indices = origins[sides] + signs[sides] * offsets
        moves = (domain_indices[parents], value_indices)
        is_valid = changed_state.assess_moves(unchanged, parents, *moves).reached
        np.minimum.at(first_invalid, sides[~is_valid], offsets[~is_valid])
        is_connected = offsets < first_invalid[sides]
        np.maximum.at(last_valid, sides[is_connected], offsets[is_connected])

    probe_offsets(np.ones((len(limits), 1), np.intp))
    if not space.is_nearest:
        probe_offsets(np.column_stack([np.tile(_PROBE_OFFSETS, (len(limits), 1)), limits]))
    probe_offsets(last_valid[:, None] + np.arange(1, (first_invalid - last_valid).max()))
    ends = grid[np.where(last_valid > 0, origins + signs * last_valid, 0)]
    lows, highs = np.split(np.where(last_valid > 0, ends, np.tile(values, 2)), 2)
    return lows, highs
