"""The search for the conjunction of up to three conditions with the highest excess loss.

A slice's score is its squared z-score: the square of its weighted sum of standardized excess
losses, over its sum of squared weights. Every pair of decile ranges is scored from joint
histograms. The best pairs then get a third condition, and each condition is refined on finer bins.
"""

from collections.abc import Sequence
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.methods.evaluate.binning import BinnedColumn

type Conjunction = dict[int, Bools]
"""By column index, the mask of the fine bins that pass."""

_MAX_PAIRED_COLUMNS = 24
"""The columns with the best single conditions. Any column can be a slice's last condition."""
_BEAM_WIDTH = 4
_CONDITION_PENALTY = 10.0
"""The score that a further condition must add at unit variance: about the most that chance does."""
_TERM_PENALTY = 5.0
"""The same for a range's second bound, and for each category after the first."""


class Candidate(NamedTuple):
    """A conjunction of conditions, with the score by which the search ranks it."""

    score: float
    """After the penalties."""
    conjunction: Conjunction


class SliceSearch:
    """Searches fixed rows for any number of excess vectors. `weights` has a mean square of 1."""

    def __init__(
        self, columns: Sequence[BinnedColumn], weights: Floats | None, min_row_count: int
    ) -> None:
        self._columns, self._weights, self._min_row_count = columns, weights, min_row_count
        self._row_count = len(columns[0].codes)
        self._squared_weights = None if weights is None else np.square(weights)
        self._pair_scales: dict[tuple[int, int], Floats] = {}
        self._weighted_excess: Floats = np.zeros(0)
        self._variance = 1.0

    def find_best_slice(self, excess: Floats) -> Candidate:
        """`excess` has an entry for each row, in standard deviations."""
        self._weighted_excess = excess if self._weights is None else excess * self._weights
        self._variance = 1.0
        singles = self._list_extensions({})
        paired_columns = [next(iter(single.conjunction)) for single in singles]
        pairs = [
            self._find_best_pair(*pair)
            for pair in combinations(sorted(paired_columns[:_MAX_PAIRED_COLUMNS]), 2)
        ]
        beam = [singles[0], *sorted(pairs, key=_get_sort_key)[:_BEAM_WIDTH]]
        # A loss varies most where it is high, and so does the gain of a spurious condition.
        rows = self.select_rows(min(beam, key=_get_sort_key).conjunction)
        self._variance = max(float(excess[rows].var()), 1.0) if len(rows) else 1.0
        extended = [
            extension
            for candidate in beam
            for extension in self._list_extensions(candidate.conjunction)[:1]
        ]
        finalists = [*beam[:2], *sorted(extended, key=_get_sort_key)[:2]]
        return min(map(self._refine_conditions, finalists), key=_get_sort_key)

    def select_rows(self, conjunction: Conjunction) -> Ints:
        """Return the indices of the rows that satisfy `conjunction`."""
        mask = np.ones(self._row_count, dtype=bool)
        for index, passing_bins in conjunction.items():
            mask &= passing_bins.take(self._columns[index].codes)
        return np.flatnonzero(mask)

    def _list_extensions(
        self, conjunction: Conjunction, column_indices: Sequence[int] | None = None
    ) -> list[Candidate]:
        """Add the best condition on each column that `conjunction` lacks, and sort by score."""
        rows = self.select_rows(conjunction) if conjunction else slice(None)
        excess = self._weighted_excess[rows]
        squared_weights = None if self._squared_weights is None else self._squared_weights[rows]
        penalty = sum(self._compute_penalty(*item) for item in conjunction.items())
        candidates = []
        for index in column_indices or range(len(self._columns)):
            if index in conjunction:
                continue
            column = self._columns[index]
            codes = column.codes[rows].astype(np.intp)
            counts = np.bincount(codes, minlength=column.bin_count)
            sizes: Floats = counts.astype(float)
            if squared_weights is not None:
                sizes = np.bincount(codes, squared_weights, column.bin_count)
            histogram = np.array(
                [np.bincount(codes, excess, column.bin_count), sizes, counts], float
            )
            score, passing_bins = self._find_best_condition(column, histogram)
            candidates.append(Candidate(score - penalty, conjunction | {index: passing_bins}))
        return sorted(candidates, key=_get_sort_key)

    def _find_best_condition(self, column: BinnedColumn, histogram: Floats) -> tuple[float, Bools]:
        """`histogram` is (excess, squared weights, rows) × bins."""
        if column.is_ordered:
            order = np.arange(column.bin_count)
            starts, stops, term_counts = _list_ranges(column.bin_count)
        else:  # the best set of categories is a prefix of their order by mean excess
            order = np.argsort(-histogram[0, 1:] / np.maximum(histogram[1, 1:], 1e-300)) + 1
            stops = np.arange(1, len(order) + 1)
            starts, term_counts = np.zeros_like(stops), stops
        cumulative = np.zeros((3, len(order) + 1))
        np.cumsum(histogram[:, order], axis=1, out=cumulative[:, 1:])
        sums, sizes, counts = cumulative.take(stops, axis=1) - cumulative.take(starts, axis=1)
        scores = np.square(np.maximum(sums, 0) * self._compute_scales(sizes, counts))
        scores -= self._variance * _TERM_PENALTY * (term_counts - 1)
        best = scores.argmax()
        passing_bins = np.zeros(column.bin_count, dtype=bool)
        passing_bins[order[starts[best] : stops[best]]] = True
        return float(scores[best]), passing_bins

    def _find_best_pair(self, first_index: int, second_index: int) -> Candidate:
        first, second = self._columns[first_index], self._columns[second_index]
        shape = first.coarse_conditions.shape[1], second.coarse_conditions.shape[1]
        codes = (first.coarse_codes * np.int16(shape[1]) + second.coarse_codes).astype(np.intp)

        def sum_by_condition(values: Floats | None) -> Floats:
            histogram = np.bincount(codes, values, shape[0] * shape[1]).reshape(shape)
            return first.coarse_conditions @ histogram @ second.coarse_conditions.T

        if (key := (first_index, second_index)) not in self._pair_scales:
            counts = sum_by_condition(None)
            sizes = counts if self._weights is None else sum_by_condition(self._squared_weights)
            self._pair_scales[key] = self._compute_scales(sizes, counts)
        z_scores = sum_by_condition(self._weighted_excess) * self._pair_scales[key]
        first_best, second_best = np.unravel_index(z_scores.argmax(), z_scores.shape)
        conjunction = {
            first_index: first.coarse_conditions[first_best, first.coarse_bins] > 0,
            second_index: second.coarse_conditions[second_best, second.coarse_bins] > 0,
        }
        score = max(float(z_scores[first_best, second_best]), 0) ** 2
        return Candidate(score - _CONDITION_PENALTY, conjunction)

    def _refine_conditions(self, candidate: Candidate) -> Candidate:
        """Optimize each condition in turn, given the others."""
        for index in list(candidate.conjunction):
            others = {key: bins for key, bins in candidate.conjunction.items() if key != index}
            [candidate] = self._list_extensions(others, [index])
        return candidate

    def _compute_scales(self, sizes: Floats, counts: Floats) -> Floats:
        """The factors that convert sums to z-scores, and 0 for a slice with too few rows."""
        return (counts >= self._min_row_count) / np.sqrt(np.maximum(sizes, 1e-12))

    def _compute_penalty(self, column_index: int, passing_bins: Bools) -> float:
        if self._columns[column_index].is_ordered:
            term_count = 1 if passing_bins[[0, -2, -1]].any() else 2
        else:
            term_count = int(passing_bins.sum())
        return self._variance * (_CONDITION_PENALTY + _TERM_PENALTY * (term_count - 1))


@cache
def _list_ranges(bin_count: int) -> tuple[Ints, Ints, Ints]:
    """Return the start, stop and number of bounds of each range, and then of the missing bin."""
    starts, stops = np.triu_indices(bin_count, 1)
    bound_counts = 1 + ((starts > 0) & (stops < bin_count - 1))
    return np.append(starts, bin_count - 1), np.append(stops, bin_count), np.append(bound_counts, 1)


def _get_sort_key(candidate: Candidate) -> float:
    return -candidate.score
