"""Counting a sample by bin, and selecting the columns of a wide table that are worth a search."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import xlogy

from xplain_cli import parallel
from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.jit import define_kernel
from xplain_cli.methods.anchors.binning import ColumnBins
from xplain_cli.methods.anchors.rules import Rule

_MAX_NEW_COLUMNS = 32
_CONDITIONING_COLUMN_COUNT = 3
_MAX_SENSITIVE_COLUMNS, _PROBE_COUNT = 8, 32
_MAX_VALUES_PER_CALL = 2_000_000


def compute_offsets(bins: Sequence[ColumnBins]) -> Ints:
    """Return each column's first bin in a histogram, followed by the number of bins."""
    return np.cumsum([0, *(column_bins.count for column_bins in bins)])


def compute_histogram(offsets: Ints, codes: Ints, is_hit: Bools) -> Ints:
    """Return bins × (errors, hits) of the sample rows × columns of `codes`."""
    histogram = np.zeros((offsets[-1], 2), np.intp)
    _add_rows(offsets, np.ascontiguousarray(codes), is_hit, histogram)
    return histogram


def find_sensitive_columns(
    predict_decisions: Callable[[Floats], Ints], sample: Floats, decisions: Ints
) -> list[int]:
    """Return the columns of a wide table whose change alone most often changes a decision.

    `sample` has shuffled rows × columns. No count by bin reveals the two columns of an XOR.
    """
    if (column_count := sample.shape[1]) <= _MAX_NEW_COLUMNS:
        return []
    rows = sample[:_PROBE_COUNT]
    replacements = np.roll(rows, 1, axis=0)

    def count_flips(column_slice: slice) -> Ints:
        is_changed = np.arange(column_count)[column_slice, None, None] == np.arange(column_count)
        variants = np.where(is_changed, replacements, rows).reshape(-1, column_count)
        changed_decisions = predict_decisions(variants).reshape(-1, len(rows))
        return (changed_decisions != decisions[: len(rows)]).sum(axis=1)

    chunk_size = max(_MAX_VALUES_PER_CALL // rows.size, 1)
    flip_counts = np.concatenate(parallel.map_in_threads(count_flips, column_count, chunk_size))
    leading = np.argsort(-flip_counts, kind="stable")[:_MAX_SENSITIVE_COLUMNS]
    return leading[flip_counts[leading] > 0].tolist()


def select_columns(
    bins: Sequence[ColumnBins],
    base: Rule,
    sensitive_columns: Sequence[int],
    codes: Ints,
    is_hit: Bools,
) -> Ints:
    """Return the ascending indices of `base`'s, the sensitive and the most informative columns.

    A column's information about `is_hit` is the largest in the whole sample and on either side of
    the best few thresholds, which reveals a column that matters only through an interaction.
    """
    if len(bins) <= (count := len(base) + _MAX_NEW_COLUMNS):
        return np.arange(len(bins))
    offsets, row_counts = compute_offsets(bins), np.arange(len(codes) + 1)
    entropy_terms = xlogy(row_counts, row_counts)
    histogram = compute_histogram(offsets, codes, is_hit)
    scores, best_codes = np.zeros(len(bins)), np.zeros(len(bins), np.intp)
    _raise_scores(histogram, offsets, entropy_terms, scores, best_codes)
    leading = np.argsort(-scores, kind="stable")[:_CONDITIONING_COLUMN_COUNT]
    for is_below in (codes[:, leading] <= best_codes[leading]).T:
        rows = np.flatnonzero(is_below if is_below.mean() < 0.5 else ~is_below)
        smaller_side = compute_histogram(offsets, codes[rows], is_hit[rows])
        for side in (smaller_side, histogram - smaller_side):
            _raise_scores(side, offsets, entropy_terms, scores, best_codes)
    scores[[j for j, _, _ in base]] = np.inf
    return np.unique([*np.argsort(-scores, kind="stable")[:count], *sensitive_columns])


@define_kernel(_nrt=False)
def _add_rows(offsets: Ints, codes: Ints, is_hit: Bools, histogram: Ints) -> None:
    for i in range(len(codes)):
        for j in range(codes.shape[1]):
            histogram[np.uint64(offsets[j] + codes[i, j]), np.uint64(is_hit[i])] += 1


@define_kernel(_nrt=False)
def _raise_scores(
    histogram: Ints, offsets: Ints, terms: Floats, scores: Floats, best_codes: Ints
) -> None:
    """Raise each column's score to the log-likelihood ratio of its best bin or threshold.

    `terms` is, by count, the count times its logarithm. `best_codes` gets each raising bin's code.
    """
    total_errors, total_hits = histogram[: offsets[1], 0].sum(), histogram[: offsets[1], 1].sum()
    entropy = terms[total_errors + total_hits] - terms[total_errors] - terms[total_hits]
    for j in range(len(scores)):
        errors_so_far = hits_so_far = 0
        for index in range(offsets[j], offsets[j + 1]):
            own_counts = histogram[index, 0], histogram[index, 1]
            errors_so_far, hits_so_far = errors_so_far + own_counts[0], hits_so_far + own_counts[1]
            for errors, hits in (own_counts, (errors_so_far, hits_so_far)):
                information = entropy
                for part in ((errors, hits), (total_errors - errors, total_hits - hits)):
                    information -= terms[part[0] + part[1]] - terms[part[0]] - terms[part[1]]
                if information > scores[j]:
                    scores[j], best_codes[j] = information, index - offsets[j]
