"""What the brute-force and the indexed neighbor search share."""

from typing import NamedTuple

import numpy as np

from xplain_cli.data.columns import Bools, Floats

NO_NEIGHBOR = np.iinfo(np.int64).max
"""The rank of an empty slot in a list of neighbors."""


class NeighborFilter(NamedTuple):
    """Restricts the neighbors. Two rows match if all their keys differ by at most `tolerance`."""

    query_keys: Floats
    """Queries × keys."""
    reference_keys: Floats
    """Reference rows × keys."""
    tolerance: Floats
    requires_match: bool
    """Whether a neighbor must match its query, or must not match it."""

    def compute_mask(self, queries: slice) -> Bools:
        """Return a mask of `queries` × reference rows that may be neighbors."""
        is_close = np.abs(self.query_keys[queries, None] - self.reference_keys) <= self.tolerance
        return np.all(is_close, axis=2) == self.requires_match
