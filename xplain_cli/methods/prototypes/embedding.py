"""Embed rows of mixed types so that all features contribute about equally to a distance.

Between two random rows, a standardized number adds 2 to the squared distance on average, as does a
category mismatch. A missing number is imputed with the mean, and an indicator coordinate adds 1 to
its squared distance from every non-missing number.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.dataset import Dataset
from xplain_cli.data.factorize import compute_row_codes
from xplain_cli.data.groups import FeatureGroup
from xplain_cli.parallel import make_slices
from xplain_cli.stats.weights import (
    compute_mean,
    compute_std,
    resample_indices,
    select_finite,
    select_weights,
)

MISMATCH_SQUARED_DISTANCE = 2.0
_MAX_Z_SCORE = 1e6
_ROWS_PER_BLOCK = 16_384


@dataclass(frozen=True)
class Embedding:
    """Rows as numeric coordinates and category codes. Rows are on the last axis."""

    coordinates: Floats
    """Shape (coordinates, rows)."""
    codes: Ints
    """Shape (categorical features, rows)."""
    group_indices: Ints
    """The feature group of each coordinate, then of each categorical feature."""
    weights: Floats | None
    """A positive weight for each row, or None for equal weights."""

    def __len__(self) -> int:
        return self.coordinates.shape[1]

    def select_rows(self, rows: Ints | slice) -> Embedding:
        weights = select_weights(self.weights, rows)
        return Embedding(
            self.coordinates[:, rows], self.codes[:, rows], self.group_indices, weights
        )

    def compute_squared_distances(self, row: int) -> Floats:
        """Compute squared distances from `row` to all rows; exactly 0 for its duplicates."""
        squared_distances = np.empty(len(self))
        for row_slice in make_slices(len(self), _ROWS_PER_BLOCK):
            differences = self.coordinates[:, row_slice] - self.coordinates[:, [row]]
            mismatch_counts = (self.codes[:, row_slice] != self.codes[:, [row]]).sum(
                axis=0, dtype=np.float32
            )
            squared_distances[row_slice] = (
                np.einsum("ij,ij->j", differences, differences)
                + MISMATCH_SQUARED_DISTANCE * mismatch_counts
            )
        return squared_distances

    def compute_group_distances(self, row: int, others: Embedding) -> Floats:
        """Compute each group's contribution to the mean squared distance from `row` to `others`."""
        numeric_distances = ((others.coordinates - self.coordinates[:, [row]]) ** 2).mean(axis=1)
        categorical_distances = MISMATCH_SQUARED_DISTANCE * (
            others.codes != self.codes[:, [row]]
        ).mean(axis=1)
        return np.bincount(
            self.group_indices, np.r_[numeric_distances, categorical_distances]
        ).astype(float)

    def sample_indices(self, count: int, seed: int) -> Ints:
        """Sample at most `count` rows, independently of their order.

        Weighted rows are sampled with replacement, so that the sample has equal weights.
        """
        generator = np.random.default_rng(seed)
        indices: Ints = generator.choice(len(self), min(count, len(self)), replace=False)
        keys = np.zeros(len(self))
        for values in (*self.coordinates, *self.codes):
            keys += values * np.float64(generator.uniform(1, 2))
        order = np.argsort(keys)
        if self.weights is not None:
            indices = resample_indices(self.weights[order], count, generator)
        return order[indices]


def embed_rows(rows: Dataset, background: Dataset, groups: Sequence[FeatureGroup]) -> Embedding:
    """Embed `rows`, standardized by `background`. A group has the weight of one column."""
    feature_matrix, columns = rows.feature_matrix, rows.columns
    coordinates: list[Floats] = []
    codes: list[Ints] = []
    coordinate_groups: list[int] = []
    code_groups: list[int] = []
    for group_index, group in enumerate(groups):
        discrete = [j for j in group.column_indices if columns[j].is_discrete]
        continuous = [j for j in group.column_indices if j not in discrete]
        for j in continuous:
            values = feature_matrix[:, j].copy()  # copy once: strided reads are slow
            background_values = (
                values if rows is background else background.feature_matrix[:, j].copy()
            )
            column_coordinates = _standardize_column(
                values, background_values, background.weights, len(continuous) ** -0.5
            )
            coordinates += column_coordinates
            coordinate_groups += [group_index] * len(column_coordinates)
        if discrete:
            codes.append(_encode_combinations(feature_matrix[:, discrete]))
            code_groups.append(group_index)
    # Use the narrowest dtype, because codes are compared in the innermost loop.
    code_type = np.min_scalar_type(
        max((int(group_codes.max()) for group_codes in codes), default=0)
    )
    return Embedding(
        np.array(coordinates, dtype=np.float32).reshape(-1, len(feature_matrix)),
        np.array(codes, dtype=code_type).reshape(-1, len(feature_matrix)),
        np.array(coordinate_groups + code_groups),
        rows.weights,
    )


def _standardize_column(
    values: Floats, background: Floats, weights: Floats | None, factor: float
) -> list[Floats]:
    finite_values, weights = select_finite(background, weights)
    finite_values = finite_values if len(finite_values) else np.zeros(1)
    center, scale = finite_values[0], max(abs(finite_values[0]), 1.0)
    if finite_values.min() < finite_values.max():
        center, scale = compute_mean(finite_values, weights), compute_std(finite_values, weights)
    is_missing = np.isnan(values)
    z_scores = np.where(is_missing, 0.0, (values - center) / scale).clip(
        -_MAX_Z_SCORE, _MAX_Z_SCORE
    )
    coordinates = [z_scores, is_missing] if is_missing.any() else [z_scores]
    return [(factor * coordinate).astype(np.float32) for coordinate in coordinates]


def _encode_combinations(feature_matrix: Floats) -> Ints:
    """Assign a code to each distinct row, treating missing as a category."""
    codes = compute_row_codes(feature_matrix)
    return codes.astype(np.min_scalar_type(codes.max()))
