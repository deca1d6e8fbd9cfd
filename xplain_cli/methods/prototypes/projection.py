"""Project embedded rows onto their first two principal components."""

import numpy as np
from scipy.linalg import eigh

from xplain_cli.data.columns import Floats
from xplain_cli.methods.prototypes.embedding import MISMATCH_SQUARED_DISTANCE, Embedding
from xplain_cli.methods.prototypes.result import ProjectionAxis

_MAX_CATEGORIES = 12
_MAX_AXIS_FEATURES = 3
_MAX_Z_SCORE = 3.0
"""Coordinates are clipped to this, so that outliers do not dominate the components."""


class PcaProjection:
    """A two-component PCA of `sample`, with categories one-hot encoded."""

    def __init__(self, sample: Embedding, names: list[str]) -> None:
        self._categories = [
            np.argsort(-np.bincount(codes), kind="stable")[:_MAX_CATEGORIES]
            for codes in sample.codes
        ]
        coordinates = self._encode_rows(sample)
        self._center = coordinates.mean(axis=0)
        centered = coordinates - self._center
        dimension_count = centered.shape[1]
        variances, components = eigh(
            centered.T @ centered, subset_by_index=(dimension_count - 2, dimension_count - 1)
        )
        components = components[:, ::-1]
        self._components = components * np.sign(components[np.abs(components).argmax(0), [0, 1]])

        repeats = [1] * len(sample.coordinates) + [
            len(categories) for categories in self._categories
        ]
        group_indices = np.repeat(sample.group_indices, repeats)
        variance_fractions = variances[::-1].clip(min=0) / ((centered**2).sum() or 1.0)
        first, second = (
            ProjectionAxis(
                float(fraction),
                _select_leading_features(
                    np.bincount(group_indices, component[:-1] ** 2) * fraction, names
                ),
            )
            for fraction, component in zip(variance_fractions, self._components.T, strict=True)
        )
        self.axes = (first, second)

    def project_rows(self, embedding: Embedding) -> Floats:
        """Return the map coordinates, with shape (rows, 2)."""
        return ((self._encode_rows(embedding) - self._center) @ self._components).round(3)

    def _encode_rows(self, embedding: Embedding) -> Floats:
        """Return shape (rows, dimensions), padded with a zero column to give at least two."""
        pairs = zip(embedding.codes, self._categories, strict=True)
        indicators = (
            (codes == categories[:, None]) * (MISMATCH_SQUARED_DISTANCE / 2) ** 0.5
            for codes, categories in pairs
        )
        return np.vstack(
            [
                embedding.coordinates.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE),
                *indicators,
                np.zeros(len(embedding)),
            ]
        ).T


def _select_leading_features(contributions: Floats, names: list[str]) -> list[str]:
    order = np.argsort(-contributions, kind="stable")[:_MAX_AXIS_FEATURES]
    return [names[j] for j in order if contributions[j] > max(1e-9, contributions.max() / 4)]
