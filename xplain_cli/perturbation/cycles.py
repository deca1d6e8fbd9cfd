"""Describe the rows of a `CompositeModel` by leaf masks and linear terms, for mixing two rows."""

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.factorize import factorize_rows, view_rows_as_bytes
from xplain_cli.models.composite import CompositeModel
from xplain_cli.trees.kernels.leaf_masks import LeafLayout, LeafValues, allocate_masks
from xplain_cli.trees.kernels.mask_cycles import GroupStates
from xplain_cli.trees.thresholds import collect_thresholds, find_intervals

_MAX_MASK_WORDS = 2**25


class GroupStateEncoder:
    """Converts the inputs of `composite`. `input_groups` is the group index of each input."""

    def __init__(self, composite: CompositeModel, input_groups: Ints, group_count: int) -> None:
        self._composite = composite
        self._input_groups, self._group_count = input_groups, group_count
        self._layout = LeafLayout(composite.forests, input_groups, group_count)
        offsets = np.r_[[forest.offset for forest in composite.forests], composite.intercept]
        self.leaves = LeafValues(self._layout.values, self._layout.word_starts, offsets)

    def encode_rows(self, inputs: Floats, background: GroupStates) -> GroupStates:
        """Give each of a few rows its own masks. `inputs` has shape (rows, inputs)."""
        indices = np.arange(len(inputs) * self._group_count)
        masks = self._layout.compute_masks(inputs, *np.divmod(indices, self._group_count))
        keys, sorted_keys = view_rows_as_bytes(masks), view_rows_as_bytes(background.masks)
        codes = np.searchsorted(sorted_keys, keys).clip(max=len(sorted_keys) - 1)
        codes[(background.masks[codes] != masks).any(axis=1)] = -1
        shape = (len(inputs), self._group_count)
        return GroupStates(
            masks, indices.reshape(shape), codes.reshape(shape), self.compute_terms(inputs)
        )

    def encode_background(self, inputs: Floats) -> GroupStates | None:
        """Share a mask among the values that no split separates. None if they are too many."""
        mask_indices: Ints = np.empty((len(inputs), self._group_count), np.int64)
        thresholds = collect_thresholds(self._composite.forests)
        row_indices, group_indices, mask_count = [], [], 0
        for group in range(self._group_count):
            intervals: list[Floats | Ints] = [np.zeros(len(inputs))]
            for index in np.flatnonzero(self._input_groups == group).tolist():
                if index in thresholds:
                    values, bounds = inputs[:, index], thresholds[index]
                    intervals.append(values if bounds is None else find_intervals(values, bounds))
            first_indices, codes = factorize_rows(np.column_stack(intervals))
            mask_indices[:, group] = mask_count + codes
            mask_count += len(first_indices)
            row_indices.append(first_indices)
            group_indices.append(np.full(len(first_indices), group))
        if mask_count * self._layout.word_count > _MAX_MASK_WORDS:
            return None
        masks = self._layout.compute_masks(
            inputs, *map(np.concatenate, (row_indices, group_indices))
        )
        first_indices, codes = factorize_rows(masks)
        sorted_masks = masks.take(
            first_indices, 0, allocate_masks(len(first_indices), masks.shape[1])
        )
        mask_indices = codes[mask_indices]
        return GroupStates(sorted_masks, mask_indices, mask_indices, self.compute_terms(inputs))

    def compute_terms(self, inputs: Floats) -> Floats:
        """Return each group's term of each linear margin, shape (rows, groups, linear margins)."""
        coefficients = self._composite.coefficients
        terms = np.zeros((len(inputs), self._group_count, coefficients.shape[1]))
        # Unlike a matrix product, this rounds a value's term the same way in every row.
        for index, input_coefficients in enumerate(coefficients):
            terms[:, self._input_groups[index]] += inputs[:, index, None] * input_coefficients
        return terms
