"""The plausibility of a row, measured by its distance to the background."""

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.methods.counterfactual.ordered_pairs import OrderedPairs
from xplain_cli.stats.distance import DistanceMetric, mark_differences
from xplain_cli.stats.neighbors import NeighborSearch

_CALIBRATION_ROW_COUNT = 400
_QUERIES_PER_ROW = 3


class PlausibilityScorer:
    """Scores rows by nearest-neighbor distance and by violations of ordered column pairs."""

    def __init__(self, data: ExplanationData, background: Floats, is_numba_loaded: bool) -> None:
        """`background` must be shuffled, so that any prefix is a random sample."""
        self.metric = DistanceMetric(data.columns, data.groups, data.background.feature_matrix)
        self.ordered_pairs = OrderedPairs(data.columns, background)
        self._unique_rows = background[
            list({row.tobytes(): n for n, row in enumerate(background)}.values())
        ]
        query_count = _CALIBRATION_ROW_COUNT + _QUERIES_PER_ROW * len(data.rows)
        self._neighbors = NeighborSearch(
            self.metric, self._unique_rows, query_count, is_numba_loaded=is_numba_loaded
        )
        sample = background[:_CALIBRATION_ROW_COUNT]
        self._background_isolation = np.sort(self.compute_isolation(sample, sample))

    def compute_isolation(self, feature_matrix: Floats, originals: Floats) -> Floats:
        """Return each row's distance to the nearest background row other than its original."""
        nearest, second_nearest = self._unique_rows[
            self._neighbors.find_nearest(feature_matrix, 2).T
        ]
        is_other = mark_differences(nearest, originals).any(axis=1, keepdims=True)
        return self.metric.compute_distances(
            feature_matrix, np.where(is_other, nearest, second_nearest)
        )

    def compute_typicality(self, isolation: Floats) -> Floats:
        """Return the fraction of background rows whose isolation is at least each given value."""
        return 1 - np.searchsorted(self._background_isolation, isolation - 1e-9) / len(
            self._background_isolation
        )
