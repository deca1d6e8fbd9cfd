"""The strength of association between numeric and categorical columns."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from xplain_cli.data.columns import Column, Floats, Ints
from xplain_cli.data.dataset import Dataset
from xplain_cli.data.groups import FeatureGroup, map_columns_to_groups
from xplain_cli.stats.weights import compute_effective_size, resample_indices

_MIN_STRENGTH = 0.7
_MIN_ROWS, _MAX_ROWS = 20, 2000
_MAX_CATEGORIES, _MAX_PAIRS_PER_COLUMN = 12, 10
_COLUMN_BATCH_SIZE = 128


class CorrelatedPair(Struct):
    features: tuple[str, str]
    strength: float
    """From 0 to 1: |Spearman's ρ|, the correlation ratio of ranks, or Cramér's V."""


def find_correlated_pairs(data: Dataset, groups: Sequence[FeatureGroup]) -> list[CorrelatedPair]:
    """Return the strongly associated pairs of columns in different groups, strongest first.

    Only each column's strongest pairs are listed, because in a spectrum or an image all are strong.
    """
    if compute_effective_size(len(data), data.weights) < _MIN_ROWS:
        return []
    columns = data.columns
    matrix, source_column_indices = standardize_features(
        subsample_rows(data.feature_matrix, _MAX_ROWS, data.weights), columns
    )
    # Resampling repeats rows, which leaves fewer independent ones.
    sample_size = min(len(matrix), compute_effective_size(len(data), data.weights))
    starts = np.searchsorted(source_column_indices, np.arange(len(columns) + 1))
    group_indices = map_columns_to_groups(groups)
    degrees_of_freedom = np.add.reduceat(np.square(matrix).mean(axis=0), starts[:-1])
    strength_by_pair: dict[tuple[int, int], float] = {}
    for start in range(0, len(columns), _COLUMN_BATCH_SIZE):
        block = slice(start, start + _COLUMN_BATCH_SIZE)
        strength = _compute_strengths(matrix, starts, degrees_of_freedom, block, sample_size)
        strength *= group_indices[block, None] != group_indices
        top_indices = np.argsort(-strength, axis=1, kind="stable")[:, :_MAX_PAIRS_PER_COLUMN]
        for i, (strengths, other_indices) in enumerate(
            zip(strength, top_indices.tolist(), strict=True), start
        ):
            for j in other_indices:
                if strengths[j] >= _MIN_STRENGTH:
                    strength_by_pair[min(i, j), max(i, j)] = float(strengths[j])
    pairs = [
        CorrelatedPair((columns[i].name, columns[j].name), strength_by_pair[i, j])
        for i, j in sorted(strength_by_pair)
    ]
    return sorted(pairs, key=lambda pair: -pair.strength)


def _compute_strengths(
    matrix: Floats, starts: Ints, degrees_of_freedom: Floats, block: slice, sample_size: float
) -> Floats:
    """Return the associations of `block` × all columns, corrected for the degrees of freedom."""
    edges = starts[block.start : block.stop + 1]
    squares = np.square(matrix[:, edges[0] : edges[-1]].T @ matrix / len(matrix))
    sums = np.add.reduceat(np.add.reduceat(squares, edges[:-1] - edges[0]), starts[:-1], axis=1)
    null_expectation = np.outer(degrees_of_freedom[block], degrees_of_freedom) / (sample_size - 1)
    max_excess = np.maximum(
        np.minimum.outer(degrees_of_freedom[block], degrees_of_freedom) - null_expectation, 0.5
    )
    return np.sqrt(np.clip((sums - null_expectation) / max_excess, 0, 1))


def standardize_features(feature_matrix: Floats, columns: Sequence[Column]) -> tuple[Floats, Ints]:
    """Return standardized ranks and category indicators, and the source column index of each."""
    blocks = [
        _standardize_indicators(feature_matrix[:, j])
        if column.kind == "category"
        else _standardize_ranks(feature_matrix[:, j])
        for j, column in enumerate(columns)
    ]
    return np.hstack(blocks), np.repeat(
        np.arange(len(blocks)), [block.shape[1] for block in blocks]
    )


def subsample_rows(
    feature_matrix: Floats, max_row_count: int, weights: Floats | None = None
) -> Floats:
    """Return a fixed random sample of at most `max_row_count` rows, in no particular order.

    With `weights`, exactly that many rows are sampled in proportion to them, with repetition.
    """
    if weights is not None:
        return feature_matrix[resample_indices(weights, max_row_count, np.random.default_rng(0))]
    if len(feature_matrix) <= max_row_count:
        return feature_matrix
    return feature_matrix[
        np.random.default_rng(0).choice(len(feature_matrix), max_row_count, replace=False)
    ]


def _standardize_ranks(values: Floats) -> Floats:
    is_present, ranks = ~np.isnan(values), np.zeros(len(values))
    _, inverse, counts = np.unique(values[is_present], return_inverse=True, return_counts=True)
    ranks[is_present] = (np.cumsum(counts) - counts / 2)[inverse] - is_present.sum() / 2
    return (ranks / (ranks.std() or 1.0))[:, None]


def _standardize_indicators(values: Floats) -> Floats:
    """Return rows × categories. Rare categories are merged, and missing is a category."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    frequency_ranks = np.argsort(np.argsort(-counts, kind="stable"))
    codes = np.minimum(frequency_ranks[inverse], _MAX_CATEGORIES)
    indicators = codes[:, None] == np.arange(codes.max() + 1)
    fractions = indicators.mean(axis=0)
    return (indicators - fractions) / np.sqrt(fractions)
