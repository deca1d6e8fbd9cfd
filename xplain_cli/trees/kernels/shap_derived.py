"""Interventional tree SHAP where a split's input may depend on several feature groups.

The background rows that go left at a split are a bitset. For a derived input there is one bitset
for each mixed state of its groups, which is rebuilt for each explained row. See docs/tree-shap.md.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import uint32

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.jit import define_kernel
from xplain_cli.trees.forest import Forest
from xplain_cli.trees.kernels.bitset_traversal import (
    MAX_INPUT_GROUPS,
    MAX_PATH_GROUPS,
    OUT_OF_MEMORY,
    SplitBitsets,
    allocate_buffers,
    compute_coalition_weights,
    traverse_forest,
)
from xplain_cli.trees.kernels.leaf_masks import allocate_masks
from xplain_cli.trees.kernels.path_statistics import compute_path_statistics
from xplain_cli.trees.kernels.predict import is_left_branch
from xplain_cli.trees.kernels.simd import VECTOR_WIDTH
from xplain_cli.trees.thresholds import collect_thresholds, find_intervals

_MAX_BITSET_BYTES = 2**28
_INITIAL_CAPACITY = 1024
_VECTORS_PER_PASS_OVERHEAD = 12


class MixedInput(NamedTuple):
    """A derived input in one mixed state, for a chunk of explained rows."""

    table_rows: slice
    """The bitsets that it determines."""
    intervals: Ints
    """Shape (distinct explained rows, distinct background rows), from `find_intervals`."""
    row_codes: Ints
    background_codes: Ints


class DerivedTreeShap:
    """`input_groups` has the groups of each input; `background` has shape (rows, inputs)."""

    def __init__(
        self,
        forests: Sequence[Forest],
        input_groups: Sequence[tuple[int, ...]],
        group_count: int,
        background: Floats,
    ) -> None:
        self._group_count, self._background_count = group_count, len(background)
        self._word_count = -(-len(background) // (32 * VECTOR_WIDTH)) * VECTOR_WIDTH
        self._thresholds = {
            index: thresholds
            for index, thresholds in collect_thresholds(forests).items()
            if len(input_groups[index]) > 1 and thresholds is not None
        }
        # A state's table has a row for each threshold without the NaNs, and one with them.
        group_counts = np.array([len(groups) for groups in input_groups])
        self._strides = np.zeros(len(input_groups), np.int64)
        self._strides[list(self._thresholds)] = [2 * len(t) for t in self._thresholds.values()]
        table_sizes = self._strides * (2**group_counts - 2)
        self._table_starts = np.cumsum(table_sizes) - table_sizes
        self._table_size = table_sizes.sum()
        padded_groups = np.full((len(input_groups), MAX_INPUT_GROUPS), -1)
        padded_groups[np.arange(MAX_INPUT_GROUPS) < group_counts[:, None]] = np.concatenate(
            input_groups
        )
        columns = np.ascontiguousarray(background.T)
        self._forests = [
            (forest, self._build_split_bitsets(forest, padded_groups, columns))
            for forest in forests
        ]
        self._shapley_weights = compute_coalition_weights() / len(background)

    @staticmethod
    def supports(
        forests: Sequence[Forest], input_groups: Sequence[tuple[int, ...]], background_count: int
    ) -> bool:
        """Whether paths and bitsets are within the limits, and derived inputs are numeric."""
        if not 0 < max(map(len, input_groups), default=0) <= MAX_INPUT_GROUPS:
            return False
        is_derived = np.array([len(groups) > 1 for groups in input_groups])
        derived_groups = {group for groups in input_groups if len(groups) > 1 for group in groups}
        first_groups = np.array([groups[0] for groups in input_groups])
        bitset_count = 0
        for forest in forests:
            is_split = forest.left >= 0
            path_groups = compute_path_statistics(forest, first_groups)[1].group_count.max()
            is_categorical = is_derived[forest.column[forest.categories_start >= 0]].any()
            if is_categorical or path_groups + len(derived_groups) > MAX_PATH_GROUPS:
                return False
            state_counts = 2 ** np.array([len(groups) for groups in input_groups]) - 2
            bitset_count += (1 + 2 * state_counts[forest.column[is_split]]).sum()
        return bitset_count * background_count / 8 <= _MAX_BITSET_BYTES

    def _build_split_bitsets(
        self, forest: Forest, input_groups: Ints, columns: Floats
    ) -> SplitBitsets:
        is_split = forest.left >= 0
        left_rows = allocate_masks(int(is_split.sum()), self._word_count)
        _mark_left_rows(forest, np.flatnonzero(is_split), columns, left_rows)
        table_rows = self._table_starts[forest.column]
        for index, thresholds in self._thresholds.items():
            splits = is_split & (forest.column == index)
            table_rows[splits] += np.searchsorted(thresholds, forest.threshold[splits])
            table_rows[splits] += len(thresholds) * forest.missing_left[splits]
        return SplitBitsets(
            input_groups, left_rows, np.cumsum(is_split) - 1, table_rows, self._strides
        )

    def bin_mixed_input(
        self, index: int, present_bits: int, values: Floats, row_codes: Ints, background_codes: Ints
    ) -> MixedInput:
        """Convert the `values` of the input `index`, in the shape of `MixedInput.intervals`."""
        start = self._table_starts[index] + (present_bits - 1) * self._strides[index]
        intervals = find_intervals(values, self._thresholds.get(index, np.zeros(0)))
        table_rows = slice(start, start + self._strides[index])
        return MixedInput(table_rows, intervals, row_codes, background_codes)

    def compute_values(
        self, inputs: Floats, mixed_inputs: Sequence[MixedInput], max_operations: float
    ) -> Floats:
        """Return shape (rows, forests, groups), with NaN where `max_operations` is exceeded."""
        values = np.zeros((len(inputs), len(self._forests), self._group_count))
        table = allocate_masks(self._table_size, self._word_count)
        buffers = allocate_buffers(_INITIAL_CAPACITY, self._word_count, self._background_count)
        max_passes = max_operations / (self._word_count / VECTOR_WIDTH + _VECTORS_PER_PASS_OVERHEAD)
        for row, row_inputs in enumerate(inputs):
            for table_rows, intervals, row_codes, background_codes in mixed_inputs:
                _fill_table(intervals[row_codes[row]], background_codes, table[table_rows])
            for (forest, splits), out in zip(self._forests, values[row], strict=True):
                arguments = (forest, splits, table, row_inputs, self._shapley_weights, max_passes)
                while (pass_count := traverse_forest(*arguments, buffers, out)) == OUT_OF_MEMORY:
                    out[:], capacity = 0, 4 * len(buffers.bitsets)
                    if max_passes < np.inf and 4 * capacity * self._word_count > _MAX_BITSET_BYTES:
                        break
                    buffers = allocate_buffers(capacity, self._word_count, self._background_count)
                if not 0 <= pass_count <= max_passes:
                    out[:] = np.nan
        return values


@define_kernel(_nrt=False)
def _mark_left_rows(forest: Forest, splits: Ints, columns: Floats, bitsets: Ints) -> None:
    for index in range(len(splits)):
        values = columns[forest.column[splits[index]]]
        for row in range(len(values)):
            is_left = is_left_branch(forest, splits[index], values[row])
            bitsets[index, row >> 5] |= uint32(is_left) << (row & 31)


@define_kernel(_nrt=False)
def _fill_table(intervals: Ints, background_codes: Ints, table: Ints) -> None:
    """Fill `table` with the rows that go left at each threshold, without and then with NaNs."""
    threshold_count, word_count = len(table) // 2, table.shape[1]
    if threshold_count == 0:
        return
    for index in range(len(table)):
        for word in range(word_count):
            table[index, word] = 0
    for row in range(len(background_codes)):
        interval = intervals[background_codes[row]]
        if interval < threshold_count:
            table[threshold_count if interval < 0 else interval, row >> 5] |= 1 << (row & 31)
    missing = table[threshold_count]
    for index in range(1, threshold_count):
        previous = table[index - 1]
        current = table[index]
        with_missing = table[threshold_count + index]
        for word in range(word_count):
            current[word] |= previous[word]
            with_missing[word] = current[word] | missing[word]
    for word in range(word_count):
        missing[word] |= table[0, word]
