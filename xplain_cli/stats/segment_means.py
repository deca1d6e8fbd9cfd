"""Weighted means over all rows and over each segment, accumulated a chunk at a time."""

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import Dataset
from xplain_cli.data.segments import Segmentation


class SegmentAverager:
    """Averages over `rows`. A segment whose weights are all 0 gets equal weights."""

    def __init__(self, rows: Dataset, segmentation: Segmentation | None) -> None:
        weights = np.broadcast_to(1.0, len(rows)) if rows.weights is None else rows.weights
        self._weights, self._total_weight = weights, weights.sum()
        self.row_count, self._segmentation = len(rows), segmentation
        if segmentation is not None:
            codes = segmentation.codes
            weights = np.where(np.bincount(codes, weights)[codes] > 0, weights, 1.0)
            self._segment_fractions = weights / np.bincount(codes, weights)[codes]

    def reduce_chunk(self, values: Floats, row_slice: slice) -> Floats:
        """Reduce `values`, shape (rows of `row_slice`, ...), to shape (1 + segments, ...).

        The sum over all chunks is the overall mean, followed by the mean of each segment.
        """
        overall = np.tensordot(self._weights[row_slice] / self._total_weight, values, 1)[None]
        if self._segmentation is None:
            return overall
        is_member = self._segmentation.codes[row_slice] == np.c_[: len(self._segmentation)]
        fractions = is_member * self._segment_fractions[row_slice]
        return np.concatenate([overall, np.tensordot(fractions, values, 1)])
