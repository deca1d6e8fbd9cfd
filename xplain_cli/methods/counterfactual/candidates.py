"""Candidate counterfactuals as arrays of value indices.

The candidate values of all domains are numbered consecutively by *value index*. A candidate is a
row and, for each domain, a value index or `UNCHANGED`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.perturbation.sparse import (
    SparseChanges,
)

UNCHANGED = -1


class Candidates(NamedTuple):
    """Row indices, and candidates × domains of value indices."""

    rows: Ints
    value_indices: Ints

    @classmethod
    def concatenate(cls, batches: Sequence[Candidates]) -> Candidates:
        return cls(*(np.concatenate(arrays) for arrays in zip(*batches, strict=True)))

    def take(self, selected: Ints | Bools | slice) -> Candidates:
        return Candidates(self.rows[selected], self.value_indices[selected])

    def apply_moves(self, domain_indices: Ints, value_indices: Ints) -> Candidates:
        """Return a copy in which each candidate has one value index replaced."""
        updated_indices = self.value_indices.copy()
        updated_indices[np.arange(len(updated_indices)), domain_indices] = value_indices
        return Candidates(self.rows, updated_indices)

    def to_sparse_changes(
        self, selected: Ints, domain_indices: Ints, value_indices: Ints
    ) -> SparseChanges:
        """Return `take(selected).apply_moves(...)` in sparse form, without materializing it."""
        parents, parent_indices = np.unique(selected, return_inverse=True)
        # The shift maps UNCHANGED to 0, which the sparse matrix omits.
        parent_changes = sparse.csr_matrix(self.value_indices[parents] - UNCHANGED)
        inherited = parent_changes[parent_indices].tocoo()
        is_retained = inherited.col != domain_indices[inherited.row]
        moves = np.flatnonzero(value_indices != UNCHANGED)
        # Each column is one change: (variant, domain, value index).
        old_changes = np.array([inherited.row, inherited.col, inherited.data + UNCHANGED])
        new_changes = np.array([moves, domain_indices[moves], value_indices[moves]])
        changes = np.hstack([old_changes[:, is_retained], new_changes])
        order = np.argsort(changes[0], kind="stable")
        return SparseChanges(self.rows[selected], *changes[:, order])


def select_top_per_row(
    rows: Ints, order_by: Floats, count: int = 1, distinct_keys: Ints | None = None
) -> Ints:
    """Return the indices of each row's `count` lowest entries of `order_by`, in ascending order.

    At most one entry is selected for each row and value of `distinct_keys`.
    """
    order = _sort_within_rows(rows, order_by)
    if distinct_keys is not None:
        sorted_rows, keys = rows[order], distinct_keys[order]
        key_order = _sort_within_rows(sorted_rows, keys)
        is_first = np.ones(len(order), dtype=bool)
        is_first[key_order[1:]] = (np.diff(sorted_rows) != 0) | (np.diff(keys[key_order]) != 0)
        order = order[is_first]
    return order[rank_within_groups(rows[order]) < count]


def _sort_within_rows(rows: Ints, values: Floats | Ints) -> Ints:
    """Return the stable order by `rows` and then by `values`, in which NaN counts as infinity.

    Complex numbers sort in that order, and unlike `np.lexsort` gain from nearly sorted `rows`.
    """
    keys = rows.astype(complex)
    keys.imag = np.fmin(values, np.inf)
    return np.argsort(keys, kind="stable")


def rank_within_groups(sorted_keys: Ints) -> Ints:
    """Number the entries of each run of equal `sorted_keys` from 0."""
    positions = np.arange(len(sorted_keys))
    is_start = np.ones(len(sorted_keys), dtype=bool)
    is_start[1:] = sorted_keys[1:] != sorted_keys[:-1]
    return positions - np.maximum.accumulate(positions * is_start)


def hash_changed_domains(value_indices: Ints) -> Ints:
    """Return a hash of each candidate's set of changed domains."""
    domain_hashes = np.random.default_rng(0).integers(2**62, size=value_indices.shape[1])
    return (value_indices != UNCHANGED) @ domain_hashes
