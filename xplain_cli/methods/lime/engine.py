"""The interface of LIME engines, and the local models that they return."""

from dataclasses import dataclass
from typing import Protocol

from xplain_cli.data.columns import Floats, Ints


@dataclass(frozen=True)
class LocalModels:
    """Arrays of shape (rows, outputs) or (rows, outputs, terms), with the largest term first."""

    group_indices: Ints
    weights: Floats
    errors: Floats
    intercepts: Floats
    r2: Floats

    @property
    def local_predictions(self) -> Floats:
        """The intercept plus all weights, since a row satisfies each of its own conditions."""
        return self.intercepts + self.weights.sum(axis=2)


class LimeEngine(Protocol):
    """Fits the local models of a chunk of rows."""

    rows_per_chunk: int

    def fit(self, rows: Floats, bins: Ints) -> LocalModels: ...
