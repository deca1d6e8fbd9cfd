"""The Gower-style distance between rows of mixed types.

A numeric feature contributes its difference as a fraction of the background's range. A different
category, or a value that is missing in only one row, contributes 1. Each infinity is a category of
its own. A feature group has the weight of one feature.
"""

from collections.abc import Sequence

import numpy as np

from xplain_cli.data.columns import Bools, Column, Floats, Ints
from xplain_cli.data.groups import FeatureGroup

_MISSING_COORDINATE = -2.0
_POSITIVE_INFINITY, _NEGATIVE_INFINITY = -4.0, -6.0
_MAX_SCALED_VALUE = 1e6


def mark_differences(first: Floats, second: Floats) -> Bools:
    """Return a mask of the unequal elements, with NaN equal to NaN."""
    return (first != second) & ~(np.isnan(first) & np.isnan(second))


class DistanceMetric:
    """The distance between rows of a feature matrix, scaled by the ranges in `background`."""

    def __init__(
        self,
        columns: Sequence[Column],
        groups: Sequence[FeatureGroup],
        background: Floats,
        weights: Floats | None = None,
    ) -> None:
        """`weights` has one entry for each group; by default they are all 1."""
        is_finite = np.isfinite(background)
        low = background.min(axis=0, where=is_finite, initial=np.inf)
        span = background.max(axis=0, where=is_finite, initial=-np.inf) - low
        is_discrete = np.array([column.is_discrete for column in columns])
        self._is_scaled, self._is_discrete = ~is_discrete & (span > 0), is_discrete
        self._low, self._span = np.where(is_finite.any(axis=0), low, 0), np.where(span > 0, span, 1)
        # The binary columns of a group form one axis, whose categories are their patterns.
        self._dummy_patterns: dict[int, tuple[list[int], Ints]] = {}
        axes: list[tuple[int, ...]] = []
        for group in groups:
            members = list(group.column_indices)
            if group.is_dummy_encoded(columns):
                patterns = np.unique(_hash_patterns(background[:, members]))
                self._dummy_patterns[members[0]] = (members, patterns)
            axes.append(
                group.column_indices[:1]
                if members[0] in self._dummy_patterns
                else group.column_indices
            )
        axis_counts = np.array([len(members) for members in axes])
        self._axis_columns = np.concatenate(axes)
        self._group_starts = np.cumsum(axis_counts) - axis_counts
        self.axis_weights = np.repeat(
            (1.0 if weights is None else weights) / axis_counts, axis_counts
        )

    def compute_group_distances(self, first: Floats, second: Floats) -> Floats:
        """Return rows × groups: each group's term of the distance between corresponding rows."""
        coordinates, overshoot = self.compute_coordinates(first)
        other_coordinates, other_overshoot = self.compute_coordinates(second)
        differences = np.minimum(np.abs(coordinates - other_coordinates), 1) + np.abs(
            overshoot - other_overshoot
        )
        return np.add.reduceat(differences * self.axis_weights, self._group_starts, axis=1)

    def compute_distances(self, first: Floats, second: Floats) -> Floats:
        """Return the distance between each row of `first` and the same row of `second`."""
        return self.compute_group_distances(first, second).sum(axis=1)

    def compute_coordinates(self, feature_matrix: Floats) -> tuple[Floats, Floats]:
        """Return the coordinates and the overshoot of the background's range, each rows × axes.

        The distance on an axis is the difference of the coordinates, capped at 1. An overshoot adds
        equally to the distance from every background row, so it does not affect which is nearest.
        """
        scaled_values = np.clip(
            (feature_matrix - self._low) / self._span, -_MAX_SCALED_VALUE, _MAX_SCALED_VALUE
        )
        codes = np.where(self._is_discrete, feature_matrix, feature_matrix != self._low)
        coordinates = np.where(self._is_scaled, np.clip(scaled_values, 0, 1), codes)
        overshoot = np.where(
            self._is_scaled & np.isfinite(feature_matrix), scaled_values - coordinates, 0
        )
        coordinates[np.isnan(feature_matrix)] = _MISSING_COORDINATE
        coordinates[feature_matrix == np.inf] = _POSITIVE_INFINITY
        coordinates[feature_matrix == -np.inf] = _NEGATIVE_INFINITY
        for axis, (members, patterns) in self._dummy_patterns.items():
            keys = _hash_patterns(feature_matrix[:, members])
            coordinates[:, axis] = np.where(
                np.isin(keys, patterns), np.searchsorted(patterns, keys), _MISSING_COORDINATE
            )
        return coordinates[:, self._axis_columns], overshoot[:, self._axis_columns]


def _hash_patterns(binary_values: Floats) -> Ints:
    multipliers = np.random.default_rng(0).integers(2**62, size=binary_values.shape[1])
    return np.where(np.isnan(binary_values), 2, binary_values != 0) @ multipliers
