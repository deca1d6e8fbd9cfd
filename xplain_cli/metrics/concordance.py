"""Harrell's concordance index, for exact, right-censored and interval-censored labels."""

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.jit import define_kernel
from xplain_cli.stats.weights import fill_weights


class Concordance:
    """Among pairs of rows whose labels are known to differ, the fraction ordered correctly.

    Each label lies between its `lower` and `upper` bound. A tie in the scores counts as half, and
    a pair's weight is the product of its rows' weights.
    """

    def __init__(self, lower: Floats, upper: Floats, weights: Floats | None) -> None:
        _, ranks = np.unique(np.concatenate([lower, upper]), return_inverse=True)
        # A censored label exceeds its lower bound, and so also an exact label at that bound.
        lower_keys = 2 * ranks[: len(lower)] + (upper > lower)
        upper_keys = 2 * ranks[len(lower) :]
        self._weights = fill_weights(weights, len(lower)).astype(float)
        self._by_lower, self._by_upper = np.argsort(lower_keys), np.argsort(upper_keys)
        self._smaller_counts = np.searchsorted(
            upper_keys[self._by_upper], lower_keys[self._by_lower]
        )
        cumulative_weights = np.append(0.0, np.cumsum(self._weights[self._by_upper]))
        self.pair_weight = float(
            self._weights[self._by_lower] @ cumulative_weights[self._smaller_counts]
        )
        """The total weight of the comparable pairs. The index is undefined if this is 0."""

    def compute_index(self, scores: Floats) -> float:
        """A higher score predicts a higher label."""
        _, score_ranks = np.unique(scores, return_inverse=True)
        concordant_weight = _sum_concordant_weights(
            score_ranks, self._weights, self._by_lower, self._by_upper, self._smaller_counts
        )
        return float(concordant_weight / self.pair_weight)


@define_kernel()
def _sum_concordant_weights(
    score_ranks: Ints, weights: Floats, by_lower: Ints, by_upper: Ints, smaller_counts: Ints
) -> float:
    """A Fenwick tree over `score_ranks` holds the rows whose labels are below the current row's."""
    tree, weight_at_rank = np.zeros(len(weights) + 1), np.zeros(len(weights))
    total, inserted_count = 0.0, 0
    for index in range(len(by_lower)):
        while inserted_count < smaller_counts[index]:
            smaller_row = by_upper[inserted_count]
            weight_at_rank[score_ranks[smaller_row]] += weights[smaller_row]
            node = score_ranks[smaller_row] + 1
            while node < len(tree):
                tree[node] += weights[smaller_row]
                node += node & -node
            inserted_count += 1
        row = by_lower[index]
        node = score_ranks[row]
        concordant_weight = weight_at_rank[node] / 2
        while node > 0:
            concordant_weight += tree[node]
            node -= node & -node
        total += weights[row] * concordant_weight
    return total
