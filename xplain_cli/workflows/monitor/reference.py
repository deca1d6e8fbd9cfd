"""The measures of the reference, with which every period is compared."""

from dataclasses import dataclass

import numpy as np

from xplain_cli.data.columns import Floats, Label
from xplain_cli.data.dataset import Dataset
from xplain_cli.data.selection import sample_evenly, sample_rows
from xplain_cli.models.model import Model
from xplain_cli.results.estimate import Estimate
from xplain_cli.stats.distribution import Distribution
from xplain_cli.stats.weights import compute_effective_size, compute_mean, compute_std
from xplain_cli.workflows.monitor.measures import ROUNDING_TOLERANCE
from xplain_cli.workflows.monitor.monitored_rows import MonitoredRows
from xplain_cli.workflows.monitor.performance import PerformanceEstimator, measure_metrics

_MAX_PREDICTED_ROWS = 50_000
_CHECKSUM_ROWS, _CHECKSUM_LENGTH = 256, 4


@dataclass(frozen=True)
class Reference:
    """The statistics of --background, and of the model's predictions for it."""

    distributions: list[Distribution]
    """Of each column, over all rows."""
    size: float
    """The effective number of the rows that were predicted."""
    prediction_means: Floats
    """One for each monitored output, like `prediction_stds`."""
    prediction_stds: Floats
    decision_rates: dict[Label, float]
    metrics: dict[str, Estimate]
    performance_estimator: PerformanceEstimator | None
    model_checksum: list[float]

    @property
    def prediction_scale(self) -> float:
        """The unit of impacts. A model that is constant on the reference has no spread to use."""
        magnitude = float(np.abs(self.prediction_means).mean()) or 1.0
        spread = float(self.prediction_stds.mean())
        return spread if spread > ROUNDING_TOLERANCE * magnitude else magnitude


def measure_reference(model: Model, outputs: list[int], rows: Dataset, seed: int) -> Reference:
    """Measure the reference's `rows`, which all have a positive weight."""
    sample = sample_rows(rows, _MAX_PREDICTED_ROWS, seed)
    predicted = MonitoredRows.from_rows(model, outputs, sample)
    scored = predicted.select_labeled()
    return Reference(
        [Distribution.from_values(values, rows.weights) for values in rows.feature_matrix.T],
        compute_effective_size(len(sample), sample.weights),
        compute_mean(predicted.monitored_predictions, sample.weights),
        compute_std(predicted.monitored_predictions, sample.weights),
        predicted.compute_decision_rates(),
        measure_metrics(scored, seed),
        PerformanceEstimator.from_reference(scored),
        _compute_model_checksum(model, rows),
    )


def _compute_model_checksum(model: Model, rows: Dataset) -> list[float]:
    """Sums can be compared with a tolerance for rounding, which a digest cannot."""
    predictions = model.predict(sample_evenly(rows.feature_matrix, _CHECKSUM_ROWS)).ravel()
    frequencies = np.arange(_CHECKSUM_LENGTH)[:, None]
    coefficients = np.cos(frequencies * np.arange(len(predictions)) ** 2.0)
    return (coefficients @ predictions / len(predictions)).tolist()
