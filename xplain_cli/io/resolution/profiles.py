"""Reading the statistics that a fitted step or estimator stores about its inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.models.adapters import get_library_name
from xplain_cli.models.adapters.base import Adapter
from xplain_cli.models.onnx import is_onnx_transformer
from xplain_cli.trees.forest import Forest, UnsupportedTreeError

_MIN_ROWS_FOR_SPREAD = 20
_MIN_THRESHOLDS_FOR_RANGE = 10
_NORMAL_INTERQUARTILE_RANGE = 1.349
_TRAINING_ROW_ATTRIBUTES = ("_fit_X", "support_vectors_", "X_train_", "X_fit_", "quantiles_")


class FeatureProfile(Protocol):
    """The training distribution of one input."""

    @property
    def is_specific(self) -> bool:
        """Whether a match is evidence that the column belongs here."""

    def measure_misfit(self, values: Floats) -> float:
        """Score finite `values`: below 0.5 they match, and above 1 they differ beyond noise."""


@dataclass(frozen=True)
class MomentProfile:
    """The mean and standard deviation of an input."""

    mean: float
    standard_deviation: float
    is_specific = True

    def measure_misfit(self, values: Floats) -> float:
        distance = abs(values.mean() - self.mean) / self.standard_deviation
        if len(values) >= _MIN_ROWS_FOR_SPREAD:
            distance += abs(np.log(max(float(values.std()) / self.standard_deviation, 1e-3)))
        return float(distance / (0.5 + 5 / np.sqrt(len(values))))


@dataclass(frozen=True)
class RangeProfile:
    """The minimum and maximum of an input."""

    low: float
    high: float
    is_specific = True

    def measure_misfit(self, values: Floats) -> float:
        width = self.high - self.low
        outside = ((values < self.low - width / 10) | (values > self.high + width / 10)).mean()
        misfit = outside / (0.25 + 0.5 / np.sqrt(len(values)))
        if len(values) >= _MIN_ROWS_FOR_SPREAD:
            # A sample of a long-tailed column may span only a few percent of its range.
            shrinkage = -np.log10(max(float(np.ptp(values)) / width, 1e-6))
            misfit = max(misfit, shrinkage / (1.2 + 5 / np.sqrt(len(values))))
        return float(misfit)


@dataclass(frozen=True)
class SplitProfile:
    """The split thresholds of an input."""

    thresholds: Floats
    """Distinct and sorted. Each lies within the range of the training values."""

    @property
    def is_specific(self) -> bool:
        return len(self.thresholds) >= _MIN_THRESHOLDS_FOR_RANGE

    def measure_misfit(self, values: Floats) -> float:
        misfit, noise = 0.0, 1 / np.sqrt(len(values))
        if self.is_specific:
            misfit = _measure_outlier_fraction(values, self.thresholds) / (0.25 + noise / 2)
        if len(values) >= _MIN_ROWS_FOR_SPREAD and np.ptp(values):
            # Values from 500 to 2,000 are as far from a threshold of 0.1 as from one of 10,000.
            is_far_below = (self.thresholds > 0) & (self.thresholds < values.min() / 10)
            outside = max(_measure_outlier_fraction(self.thresholds, values), is_far_below.mean())
            misfit = max(misfit, outside / (0.3 + 2 * noise))
        return float(misfit)


def _measure_outlier_fraction(values: Floats, reference: Floats) -> float:
    """The fraction of `values` farther from the range of `reference` than that range is wide."""
    low, high = reference.min(), reference.max()
    return float(((values < 2 * low - high) | (values > 2 * high - low)).mean())


def measure_column_misfit(profile: FeatureProfile, column_values: Floats) -> float:
    """Return the misfit of the finite `column_values`, or NaN if there are none."""
    values = column_values[np.isfinite(column_values)]
    return profile.measure_misfit(values) if len(values) else np.nan


def read_profiles(consumer: Any) -> dict[int, FeatureProfile]:
    """Read the profiles by input index from a pipeline step or a final estimator's adapter."""
    if isinstance(consumer, Adapter):
        try:
            ensemble = consumer.read_ensemble()
        except UnsupportedTreeError, AttributeError, LookupError, TypeError, ValueError:
            return {}
        if ensemble is not None:
            return _read_split_profiles(ensemble.forests)
        consumer = consumer.estimator
    if is_onnx_transformer(consumer):
        columns = enumerate(consumer.columns)
        return {index: MomentProfile(*each.moments) for index, each in columns if each.moments}
    if get_library_name(consumer) != "sklearn":
        return {}
    if (bounds := _read_bounds(consumer)) is not None:
        ranges = enumerate(zip(*bounds, strict=True))
        return {index: RangeProfile(low, high) for index, (low, high) in ranges if low < high}
    if (moments := _read_moments(consumer)) is not None:
        pairs = enumerate(zip(*moments, strict=True))
        return {
            index: MomentProfile(mean, standard_deviation)
            for index, (mean, standard_deviation) in pairs
            if standard_deviation > 0
        }
    return {}


def find_numeric_splits(forest: Forest) -> Ints:
    """Return the indices of the nodes that split on a numeric threshold."""
    return np.flatnonzero((forest.left >= 0) & (forest.categories_start < 0))


def _read_split_profiles(forests: Sequence[Forest]) -> dict[int, FeatureProfile]:
    column_parts, threshold_parts = [], []
    for forest in forests:
        nodes = find_numeric_splits(forest)
        # A threshold at the limit of its type only separates the missing values.
        nodes = nodes[np.abs(forest.threshold[nodes]) < 1e30]
        column_parts.append(forest.column[nodes])
        threshold_parts.append(forest.threshold[nodes])
    columns, thresholds = np.concatenate(column_parts), np.concatenate(threshold_parts)
    order = np.argsort(columns, kind="stable")
    indices, starts = np.unique(columns[order], return_index=True)
    parts = np.split(thresholds[order], starts[1:])
    return {
        int(index): SplitProfile(np.unique(part))
        for index, part in zip(indices, parts, strict=False)
    }


def _read_bounds(estimator: Any) -> tuple[Any, Any] | None:
    if hasattr(estimator, "data_min_"):
        return estimator.data_min_, estimator.data_max_
    if hasattr(estimator, "bin_edges_"):
        edges = [bin_edges if len(bin_edges) > 2 else [0, 0] for bin_edges in estimator.bin_edges_]
        return [bin_edges[0] for bin_edges in edges], [bin_edges[-1] for bin_edges in edges]
    return None


def _read_moments(estimator: Any) -> tuple[Any, Any] | None:
    class_name = type(estimator).__name__
    if class_name == "StandardScaler" and estimator.var_ is not None:
        return estimator.mean_, np.sqrt(estimator.var_)
    if class_name == "RobustScaler" and estimator.with_centering and estimator.with_scaling:
        # A scale of exactly 1 stands for an interquartile range of 0.
        scale = np.where(estimator.scale_ == 1, 0, estimator.scale_)
        return estimator.center_, scale / _NORMAL_INTERQUARTILE_RANGE
    if class_name == "GaussianNB":
        mean = estimator.class_prior_ @ estimator.theta_
        variances = estimator.var_ + (estimator.theta_ - mean) ** 2
        return mean, np.sqrt(estimator.class_prior_ @ variances)
    if class_name == "PCA" and estimator.n_components_ == estimator.n_features_in_:
        return estimator.mean_, np.sqrt(estimator.explained_variance_ @ estimator.components_**2)
    for name in _TRAINING_ROW_ATTRIBUTES:
        rows: Any = getattr(estimator, name, None)
        is_dense = isinstance(rows, np.ndarray) and rows.ndim == 2
        if is_dense and rows.dtype.kind == "f" and len(rows) >= _MIN_ROWS_FOR_SPREAD:
            sample = np.ma.masked_invalid(rows[:: -(-len(rows) // 2000)])
            return sample.mean(axis=0).filled(0), sample.std(axis=0).filled(0)
    return None
