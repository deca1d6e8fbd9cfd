"""Predict mixtures of two rows with a nearest-neighbor model, without building them."""

from dataclasses import dataclass
from math import ceil, sqrt

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.models.neighbors import NeighborModel
from xplain_cli.models.verification import ShortcutMismatch, match_rows
from xplain_cli.perturbation.masked import RowMasker
from xplain_cli.perturbation.neighbor_kernel import (
    PADDING_DISTANCE,
    NeighborTable,
    predict_mixtures,
)

_LANE_MULTIPLE = 64
_MASKS_PER_CALL = 2**15


def build_neighbor_table(model: NeighborModel, outputs: list[int]) -> NeighborTable:
    """Arrange the training rows for the kernel, with the targets of `outputs`."""
    row_count, selected_count = len(model.training_rows), model.neighbor_count + 1
    # This balances the search among the lanes against the search within the selected ones.
    min_lane_count = max(4 * selected_count, sqrt(row_count * selected_count / 2))
    lane_count = min(row_count, _LANE_MULTIPLE * ceil(min_lane_count / _LANE_MULTIPLE))
    padding_widths = (0, -row_count % lane_count)
    center = np.median(model.training_rows, axis=0)
    columns = np.pad((model.training_rows - center).T, ((0, 0), padding_widths))
    return NeighborTable(
        columns=np.ascontiguousarray(columns, np.float32),
        center=center,
        padding=np.pad(
            np.zeros(row_count, np.float32), padding_widths, constant_values=PADDING_DISTANCE
        ),
        rows=model.training_rows,
        targets=np.ascontiguousarray(model.targets[:, outputs]),
        lane_count=lane_count,
        neighbor_count=model.neighbor_count,
        is_euclidean=model.is_euclidean,
        weighs_by_distance=model.weighs_by_distance,
    )


@dataclass(frozen=True)
class NeighborMasker(RowMasker):
    """Calls the estimator only where neighbors tie, so that it breaks the tie in its own way."""

    table: NeighborTable

    @property
    def batch_size(self) -> int:
        return max(1, _MASKS_PER_CALL // self.group_count)

    def predict_masks(
        self, masks: Bools, background_rows: Floats, background_indices: Ints
    ) -> tuple[Floats, Floats]:
        pairs = self._predict_untied_masks(masks, background_rows, background_indices)
        tied_indices = np.flatnonzero(np.isnan(pairs).any(axis=(0, 2)))
        for start in range(0, len(tied_indices), self.rows_per_call):
            indices = tied_indices[start : start + self.rows_per_call]
            pairs[:, indices] = super().predict_masks(
                masks[indices], background_rows, background_indices[indices]
            )
        return pairs[0], pairs[1]

    def verify_mixtures(self, background_rows: Floats) -> None:
        """Raise ShortcutMismatch unless a mixture with each background row matches the model."""
        indices = np.arange(len(background_rows))
        # The first mask is the whole row, and each later one omits other groups.
        masks = (np.arange(self.group_count) & indices[:, None]) == 0
        actual = self._predict_untied_masks(masks, background_rows, indices)
        expected = np.stack(super().predict_masks(masks, background_rows, indices))
        actual = np.where(np.isnan(actual), expected, actual)
        if not match_rows(actual, expected, np.abs(expected).max()):
            raise ShortcutMismatch("neighbors")

    def _predict_untied_masks(
        self, masks: Bools, background_rows: Floats, background_indices: Ints
    ) -> Floats:
        """Like `predict_masks`, with shape (2, masks, outputs), and NaN where neighbors tie."""
        pairs = np.empty((2, len(masks), self.table.targets.shape[1]))
        arrays = self.row, self.input_groups, masks, background_rows, background_indices
        predict_mixtures(self.table, *map(np.ascontiguousarray, arrays), pairs)
        return pairs
