"""A statistic with its sampling error, in a form that supports paired differences."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from xplain_cli.data.columns import Floats
from xplain_cli.stats.intervals import Z_95, compute_wilson_interval
from xplain_cli.stats.weights import compute_effective_size, fill_weights

type Scale = Literal["linear", "proportion", "log"]

_MAX_LOG_HALF_WIDTH = 50.0


@dataclass(frozen=True)
class Measurement:
    """A statistic whose variance is the sum of the squared `deviations`."""

    value: float
    deviations: Floats
    """Each row's influence on `value`, or each bootstrap replicate's scaled distance from the mean.

    Two measurements on the same rows or resamples have matching entries.
    """
    scale: Scale = "linear"
    """How the interval is built. `proportion` keeps it in [0, 1]; `log`, on one side of `bound`."""
    bound: float = 0.0
    sample_size: float = 1.0
    """The sample size of a `proportion` of exactly 0 or 1, whose `deviations` are all 0."""
    max_distance: float = np.inf
    """On the `log` scale, the statistic's largest possible distance from `bound`."""

    @property
    def standard_error(self) -> float:
        return float(np.sqrt(self.deviations @ self.deviations))

    def subtract_paired(self, other: Measurement) -> Measurement:
        """Return this measurement minus `other`, which was taken on the same rows."""
        return Measurement(self.value - other.value, self.deviations - other.deviations)

    def compute_interval(self) -> tuple[float, float]:
        """Return the bounds of the 95% confidence interval."""
        value, error = self.value, self.standard_error
        if self.scale == "proportion":
            value = min(max(value, 0.0), 1.0)
            unit_variance = value * (1 - value)
            has_variance = min(error, unit_variance) > 1e-12
            size = unit_variance / error**2 if has_variance else self.sample_size
            low, high = compute_wilson_interval(value, size)
            return min(float(low), self.value), max(float(high), self.value)
        half_width = error * self._compute_critical_value(error)
        distance = value - self.bound
        if self.scale == "linear" or distance == 0:
            return value - half_width, value + half_width
        factor = float(np.exp(min(half_width / abs(distance), _MAX_LOG_HALF_WIDTH)))
        far_distance = float(np.clip(distance * factor, -self.max_distance, self.max_distance))
        limits = value, self.bound + far_distance, self.bound + distance / factor
        return min(limits), max(limits)

    def _compute_critical_value(self, error: float) -> float:
        """Student's t, with Satterthwaite's degrees of freedom: few if a few rows dominate."""
        if error == 0:
            return Z_95
        count = len(self.deviations)
        variance_fractions = np.square(self.deviations / error)
        excess = variance_fractions @ variance_fractions - 1 / count
        return float(stdtrit(max(min(2 / max(excess, 1e-12), count - 1), 1), 0.975))


def measure_mean(values: Floats, weights: Floats | None) -> Measurement:
    """Measure the weighted mean of the vector `values`."""
    fractions = fill_weights(weights, len(values))
    fractions = fractions / fractions.sum()
    mean = float(fractions @ values)
    correction = np.sqrt(len(values) / max(len(values) - 1, 1))
    return Measurement(mean, correction * fractions * (values - mean))


def measure_proportion(outcomes: Floats, weights: Floats | None) -> Measurement:
    """Measure the weighted mean of the vector `outcomes`, whose entries are from 0 to 1."""
    size = compute_effective_size(len(outcomes), weights)
    return replace(measure_mean(outcomes, weights), scale="proportion", sample_size=size)


def measure_ratio(numerator: Measurement, denominator: Measurement) -> Measurement:
    """Measure the ratio of two paired measurements by the delta method."""
    ratio = numerator.value / denominator.value
    deviations = (numerator.deviations - ratio * denominator.deviations) / denominator.value
    return Measurement(ratio, deviations)


def average_measurements(measurements: Sequence[Measurement]) -> Measurement:
    """Return the unweighted mean of paired `measurements` that have the same scale."""
    count = len(measurements)
    return replace(
        measurements[0],
        value=sum(entry.value for entry in measurements) / count,
        deviations=np.sum([entry.deviations for entry in measurements], axis=0) / count,
        sample_size=min(entry.sample_size for entry in measurements),
    )
