"""A nearest-neighbor estimator as plain arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.data.matrices import to_dense
from xplain_cli.models.adapters import get_library_name
from xplain_cli.models.base import BaseModel
from xplain_cli.models.capabilities import Encoding

_MAX_TRAINING_VALUES = 2**24
_MAX_INDEXED_ROWS = 50_000
"""Above this, the estimator's own k-d tree or ball tree is faster than a scan."""
_MIN_ROWS_PER_NEIGHBOR = 4
_MAX_MAGNITUDE = 1e14
"""Squared distances must not overflow float32."""


@dataclass(frozen=True)
class NeighborModel:
    """The prediction is a mean of the `targets` of the nearest `training_rows`."""

    training_rows: Floats
    """Shape (training rows, encoded columns)."""
    targets: Floats
    """Shape (training rows, outputs). A class is one-hot encoded."""
    neighbor_count: int
    is_euclidean: bool
    """If false, the distance is the Manhattan distance."""
    weighs_by_distance: bool
    """Whether a neighbor's weight is the inverse of its distance, rather than 1."""


def detect_neighbor_model(model: BaseModel, encoding: Encoding) -> NeighborModel | None:
    """Return the final estimator, if it takes encoded rows and its distance is a sum over columns.

    The result is not verified.
    """
    estimator = model.final_estimator
    if encoding.remaining_steps or not _supports_estimator(estimator, model.unit):
        return None
    labels = np.asarray(estimator._y)
    targets = labels[:, None] == np.arange(len(model.classes)) if model.classes else labels
    return NeighborModel(
        training_rows=np.ascontiguousarray(to_dense(estimator._fit_X), np.float64),
        targets=targets.reshape(len(labels), -1).astype(np.float64),
        neighbor_count=estimator.n_neighbors,
        is_euclidean=estimator.effective_metric_ == "euclidean",
        weighs_by_distance=estimator.weights == "distance",
    )


def _supports_estimator(estimator: Any, unit: str) -> bool:
    expected_name = {"probability": "KNeighborsClassifier", "value": "KNeighborsRegressor"}.get(
        unit
    )
    if get_library_name(estimator) != "sklearn" or type(estimator).__name__ != expected_name:
        return False
    row_count, column_count = estimator._fit_X.shape
    return (
        estimator.effective_metric_ in ("euclidean", "manhattan")
        and estimator.weights in ("uniform", "distance", None)
        and not getattr(estimator, "outputs_2d_", False)
        and row_count >= _MIN_ROWS_PER_NEIGHBOR * estimator.n_neighbors
        and row_count * column_count <= _MAX_TRAINING_VALUES
        and abs(estimator._fit_X).max() <= _MAX_MAGNITUDE
        and (estimator._fit_method == "brute" or row_count <= _MAX_INDEXED_ROWS)
    )
