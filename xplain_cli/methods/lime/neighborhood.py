"""The neighborhood that all rows share: sampled from the background and predicted once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.exceptions import InputError
from xplain_cli.methods.lime.discretizer import GroupDiscretizer
from xplain_cli.models.model import Model
from xplain_cli.perturbation.batches import build_batch_predictor

_MAX_VALUES = 400_000_000
_VALUES_PER_OUTPUT = 6
"""Each output's predictions, fitted values and residuals, and a copy of each."""


@dataclass(frozen=True)
class Neighborhood:
    """Samples, of shape (samples, columns), and predictions, of shape (samples, outputs)."""

    discretizers: Sequence[GroupDiscretizer]
    feature_matrix: Floats
    bins: Ints
    """Shape (groups, samples)."""
    predictions: Floats
    predict: Callable[[Floats], Floats]
    """The source of `predictions`. It rounds further samples in the same way."""

    def __len__(self) -> int:
        return len(self.feature_matrix)


def sample_neighborhood(
    model: Model, discretizers: Sequence[GroupDiscretizer], sample_count: int, seed: int
) -> Neighborhood:
    """Sample a Latin hypercube: groups are independent, and bins are filled proportionally."""
    values_per_sample = len(model.columns) + _VALUES_PER_OUTPUT * len(model.labels)
    if sample_count * values_per_sample > _MAX_VALUES:
        raise InputError(
            f"{sample_count:,} samples of {len(model.columns):,} columns and {len(model.labels):,} "
            "outputs would take too much memory. "
            f"Set --samples to {_MAX_VALUES // values_per_sample:,} or fewer."
        )
    generator = np.random.default_rng(seed)
    feature_matrix = np.empty((sample_count, len(model.columns)), order="F")
    bins = np.empty((len(discretizers), sample_count), dtype=np.int32)
    for j, discretizer in enumerate(discretizers):
        # Sample in order and shuffle afterward, because sorted lookups are faster.
        sampled_bins, values = discretizer.sample_bins(
            (np.arange(sample_count) + generator.random(sample_count)) / sample_count
        )
        order = generator.permutation(sample_count)
        bins[j] = sampled_bins.take(order)
        feature_matrix.T[discretizer.columns] = values.T.take(order, axis=1)
    predict = build_batch_predictor(model)
    return Neighborhood(discretizers, feature_matrix, bins, predict(feature_matrix), predict)
