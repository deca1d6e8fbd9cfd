"""Predict mixtures of two encoded rows, selected by masks over feature groups.

A mask takes the groups that it sets from `row`, and the others from a background row. The maskers
predict each mask together with its complement.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.models.adapters.base import AffineLayer
from xplain_cli.parallel import make_slices
from xplain_cli.perturbation.affine_update import expand_at_row

_TERMS_PER_CALL = 2**20
_PREACTIVATIONS_PER_BLOCK = 2**16
_MAX_FLOAT32_MAGNITUDE = 256
"""As a multiple of a typical pre-activation. A larger term is summed in float64."""


def select_bitwise(mask: Bools, rows: Floats, background_rows: Floats) -> Floats:
    """Compute `np.where(mask, rows, background_rows)` without branching, which is faster."""
    background_bits = background_rows.view(np.int64)
    selected = (rows.view(np.int64) ^ background_bits) * mask
    selected ^= background_bits
    return selected.view(np.float64)


@dataclass(frozen=True)
class RowMasker:
    """Builds each masked row and calls the model."""

    row: Floats
    input_groups: Ints
    """The feature group index of each input."""
    group_count: int
    predict: Callable[[Floats], Floats]
    rows_per_call: int

    @property
    def batch_size(self) -> int:
        """The number of background rows to pass per call, at one mask per group for each."""
        return max(1, self.rows_per_call // (2 * self.group_count))

    def predict_prefixes(
        self, ranks: Ints, background_rows: Floats, background_indices: Ints, lengths: Ints
    ) -> tuple[Floats, Floats]:
        """Like `predict_masks`, for the masks `ranks[background_indices] < lengths[:, None]`.

        `ranks`, shape (background rows, groups), is a permutation for each background row.
        """
        masks = ranks[background_indices] < lengths[:, None]
        return self.predict_masks(masks, background_rows, background_indices)

    def predict_masks(
        self, masks: Bools, background_rows: Floats, background_indices: Ints
    ) -> tuple[Floats, Floats]:
        """Return the predictions of `masks` and of their complements, each (masks, outputs).

        `masks` has shape (masks, groups). `background_indices`, which must be sorted, selects the
        background row of each.
        """
        # `select_bitwise` in place, since allocating its temporaries would cost as much as a model.
        row_bits, background_bits = self.row.view(np.int64), background_rows.view(np.int64)
        masked = np.empty((2, len(masks), len(row_bits)), dtype=np.int64)
        background_bits.take(background_indices, axis=0, out=masked[0], mode="clip")
        changes = np.bitwise_xor(masked[0], row_bits, out=masked[1])
        changes *= masks.take(self.input_groups, axis=1)
        masked[0] ^= changes
        changes ^= row_bits
        predictions = self.predict(masked.view(np.float64).reshape(-1, len(row_bits)))
        return predictions[: len(masks)], predictions[len(masks) :]


@dataclass(frozen=True)
class AffineMasker:
    """A `RowMasker` that builds no rows: each replaced group adds a term to the pre-activations.

    A one-hot encoded column then costs one term whatever its width, and float32 suffices.
    """

    row: Floats
    input_groups: Ints
    group_count: int
    layer: AffineLayer
    typical_preactivation: float
    """The typical magnitude of a row's largest pre-activation."""

    @property
    def batch_size(self) -> int:
        terms_per_group = max(len(self.layer.offset), 2 * self.group_count)
        return max(1, _TERMS_PER_CALL // (self.group_count * terms_per_group))

    def predict_prefixes(
        self, ranks: Ints, background_rows: Floats, background_indices: Ints, lengths: Ints
    ) -> tuple[Floats, Floats]:
        row_count, max_length = len(background_rows), int(lengths.max())
        sums = self._accumulate_terms(ranks, background_rows, max_length + 1)
        pair_totals = sums[0] + sums[max_length + 1]
        block_size, reduced = max(1, _PREACTIVATIONS_PER_BLOCK // pair_totals.size), []
        for start in range(1, max_length + 1, block_size):
            complements = sums[start : min(start + block_size, max_length + 1)]
            reduced.append(self._reduce_pair(pair_totals, complements))
        pair_indices = (lengths - 1) * row_count + background_indices
        return self._apply_link(np.concatenate(reduced)[pair_indices])

    def predict_complements(self, ranks: Ints, background_rows: Floats) -> Floats:
        """Return (groups + 1, background rows, outputs): `row` with each prefix replaced."""
        sums = self._accumulate_terms(ranks, background_rows, self.group_count)
        flat = sums.reshape(-1, sums.shape[2])
        blocks = make_slices(len(flat), max(1, _PREACTIVATIONS_PER_BLOCK // flat.shape[1]))
        reduced = np.concatenate([self.layer.reduce(flat[block]) for block in blocks])
        return self.layer.link(reduced.astype(float)).reshape(*sums.shape[:2], -1)

    def _accumulate_terms(self, ranks: Ints, background_rows: Floats, max_length: int) -> Floats:
        """Return (groups + 1, background rows, units), valid up to the index `max_length`.

        Index k has the pre-activations of `row` with the groups of rank below k replaced.
        """
        row_count = len(background_rows)
        term_indices = (ranks + 1) * row_count + np.arange(row_count)[:, None]
        sums = self._compute_terms(background_rows, term_indices, stride=1)
        sums = sums.reshape(self.group_count + 1, row_count, -1)
        for previous, current in pairwise(sums[: max_length + 1]):
            current += previous
        return sums

    def predict_masks(
        self, masks: Bools, background_rows: Floats, background_indices: Ints
    ) -> tuple[Floats, Floats]:
        row_count, term_count = len(background_rows), self.group_count + 1
        unit_count = len(self.layer.offset)
        # Consecutive copies of a background row share their terms.
        is_first = np.r_[True, (background_rows[1:] != background_rows[:-1]).any(axis=1)]
        codes = np.cumsum(is_first) - 1
        term_indices = np.arange(is_first.sum() * term_count).reshape(-1, term_count)
        terms = self._compute_terms(background_rows[is_first], term_indices[:, 1:], term_count)
        terms = terms.reshape(-1, term_count, unit_count)
        # The masks of each background row form one matrix, padded to the largest.
        starts = np.searchsorted(background_indices, np.arange(row_count))
        slots = np.arange(len(masks)) - starts[background_indices]
        selectors = np.ones((row_count, slots.max() + 1, term_count), dtype=bool)
        selectors[background_indices, slots, 1:] = masks
        pair_totals = (terms[:, 0] + terms.sum(axis=1))[:, None]
        block_size = max(1, _PREACTIVATIONS_PER_BLOCK // (selectors.shape[1] * unit_count))
        reduced = []
        for block in make_slices(row_count, block_size):
            complements = selectors[block].astype(terms.dtype) @ terms[codes[block]]
            reduced.append(self._reduce_pair(pair_totals[codes[block]], complements))
        pair_indices = background_indices * selectors.shape[1] + slots
        return self._apply_link(np.concatenate(reduced)[pair_indices])

    def _reduce_pair(self, pair_totals: Floats, complements: Floats) -> Floats:
        """Reduce masks and their `complements` to shape (masks, 2, reduced columns).

        Their pre-activations sum to `pair_totals`, which are those of the two unmixed rows.
        """
        pair = [
            self.layer.reduce(preactivations.reshape(-1, complements.shape[-1]))
            for preactivations in (pair_totals - complements, complements)
        ]
        return np.stack(pair, axis=1)

    def _apply_link(self, pairs: Floats) -> tuple[Floats, Floats]:
        predictions = self.layer.link(pairs.reshape(2 * len(pairs), -1).astype(float))
        return predictions[0::2], predictions[1::2]

    def _compute_terms(self, background_rows: Floats, term_indices: Ints, stride: int) -> Floats:
        """Return shape (terms, units): what replacing each group adds to the pre-activations.

        A group's term is at `term_indices[background row, group]`. The pre-activations of `row`
        itself are at `background row * stride`.
        """
        row_count, input_count = background_rows.shape
        row_indices, inputs = np.divmod(np.flatnonzero(background_rows != self.row), input_count)
        shifts = background_rows[row_indices, inputs] - self.row[inputs]
        shift_terms = term_indices[row_indices, self.input_groups[inputs]]
        # The entries of a sparse matrix whose columns match the rows of `expand_at_row`.
        entries = [
            (shifts, shift_terms, inputs),
            (np.ones(row_count), np.arange(row_count) * stride, np.full(row_count, input_count)),
        ]
        if self.layer.squared_norm_weights is not None:
            entries.append((shifts**2, shift_terms, np.full(len(shifts), input_count + 1)))
        values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        coefficients, float32_coefficients, magnitudes = self._coefficients
        # In float32, subtracting a much larger term causes catastrophic cancellation.
        limit = _MAX_FLOAT32_MAGNITUDE * self.typical_preactivation
        needs_float64 = (np.abs(values) * magnitudes[columns]).max() > limit
        coefficients = coefficients if needs_float64 else float32_coefficients
        shape = term_indices.size + row_count, len(coefficients)
        matrix = sparse.csr_matrix((values.astype(coefficients.dtype), (rows, columns)), shape)
        return matrix @ coefficients

    @cached_property
    def _coefficients(self) -> tuple[Floats, Floats, Floats]:
        """`expand_at_row` in float64 and in float32, and the largest magnitude in each row."""
        coefficients = expand_at_row(self.layer, self.row)
        return coefficients, coefficients.astype(np.float32), np.abs(coefficients).max(axis=1)
