"""Background rows that reach a target, as value indices that other rows can copy."""

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.methods.counterfactual.candidates import UNCHANGED
from xplain_cli.methods.counterfactual.search_space import SearchSpace

_EXAMPLE_COUNT = 64


class ExampleRows:
    """Maps a target mask to examples × domains of value indices, with caching."""

    def __init__(
        self, space: SearchSpace, feature_matrix: Floats, predictions: Floats, decisions: Ints
    ) -> None:
        """`feature_matrix` must be shuffled, so that any prefix is a random sample."""
        self._space = space
        self._feature_matrix = feature_matrix
        self._outcomes = (predictions, decisions)
        self._cache: dict[bytes, Ints] = {}

    def __call__(self, target_mask: Bools) -> Ints:
        key = target_mask.tobytes()
        if key not in self._cache:
            assessment = self._space.goal.assess_predictions(
                *self._outcomes, np.tile(target_mask, (len(self._feature_matrix), 1))
            )
            shortfall = np.where(assessment.reached, -np.inf, -assessment.progress)
            selected = np.argsort(shortfall, kind="stable")[:_EXAMPLE_COUNT]
            self._cache[key] = self._find_nearest_value_indices(self._feature_matrix[selected])
        return self._cache[key]

    def _find_nearest_value_indices(self, feature_matrix: Floats) -> Ints:
        value_indices = np.full((len(feature_matrix), len(self._space.domains)), UNCHANGED)
        for domain_index, domain in enumerate(self._space.domains):
            values = feature_matrix[:, domain.columns]
            spans = np.ptp(domain.candidate_values, axis=0)
            distances = np.abs(values[:, None] - domain.candidate_values) / np.where(
                spans > 0, spans, 1
            )
            is_finite = np.isfinite(values).all(axis=1)
            nearest = distances[is_finite].sum(axis=2).argmin(axis=1)
            value_indices[is_finite, domain_index] = (
                self._space.domain_starts[domain_index] + nearest
            )
        return value_indices
