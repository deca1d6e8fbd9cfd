"""Refine a grid on which a periodic effect would alias, such as seasons across 14 years."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import Dataset
from xplain_cli.methods.effects.grids import TAIL_FRACTION, GridAxis
from xplain_cli.models.model import Model
from xplain_cli.perturbation.generic import build_rows_with_values
from xplain_cli.perturbation.predictor import PreparedRows, select_perturbation_predictor
from xplain_cli.stats.association import subsample_rows
from xplain_cli.stats.weights import compute_quantiles, select_finite, select_weights

_SAMPLE_ROW_COUNT, _VALIDATION_POINTS = 8, 128
_GRID_SIZES = (50, 100, 200, 400, 1000)
_MIN_VARIATION_RATIO = 1.5
"""The curve's total variation on the validation points, divided by that on the grid."""
_MIN_RELATIVE_ERROR = {"number": 0.3, "date": 0.1}
"""The grid's interpolation error, divided by the standard deviation of the predictions."""
_MIN_PERIODIC_FRACTION = 0.4
_CYCLE_COUNTS = np.arange(7, 1000, 0.25)
_TREND_DEGREE = 6
_MAX_REMAINING_ERROR = 0.05
"""The fraction of the first grid's squared interpolation error that a refined one may keep."""
_ROUNDING_ERROR = 1e-5


class GridRefiner:
    """Compares a grid with irregularly spaced points, on the mean curve of a few rows."""

    def __init__(self, model: Model, dataset: Dataset, outputs: list[int]) -> None:
        self._model, self._data, self._outputs = model, dataset, outputs
        self._sample_rows = subsample_rows(
            dataset.feature_matrix, _SAMPLE_ROW_COUNT, dataset.weights
        )
        self._predictor = select_perturbation_predictor(
            model, len(self._sample_rows), _VALIDATION_POINTS
        )

    def refine_axis(self, axis: GridAxis, max_size: int) -> GridAxis:
        """Return a finer grid if `axis` misses periodic or large oscillations, else `axis`."""
        if axis.scale == "category" or len(axis.points) < 2:
            return axis
        values, positions = self._compute_candidates(axis)
        if len(values) <= len(axis.points):
            return axis
        grid = axis.points[:, 0]
        validation_points = _select_points(values, positions, _VALIDATION_POINTS, jitter=True)
        grid_curve, expected = np.split(
            self._predict_curve(axis, np.concatenate([grid, validation_points])), [len(grid)]
        )

        def compute_error(points: Floats, curve: Floats) -> float:
            actual = np.column_stack([np.interp(validation_points, points, y) for y in curve.T])
            return float(np.square(actual - expected).mean())

        error = compute_error(grid, grid_curve)
        if not self._is_aliased(axis, grid_curve, validation_points, expected, np.sqrt(error)):
            return axis
        tails = grid[(grid < values[0]) | (grid > values[-1])]
        for size in (size for size in _GRID_SIZES if size <= max_size):
            points = np.union1d(_select_points(values, positions, size - len(tails)), tails)
            remaining_error = compute_error(points, self._predict_curve(axis, points))
            if remaining_error <= _MAX_REMAINING_ERROR * error:
                return replace(axis, points=points[:, None])
        # At irregular points a cycle that is too fast appears as a band, never as a slower cycle.
        points = _select_points(values, positions, max_size - len(tails), jitter=True)
        return replace(axis, points=np.union1d(points, tails)[:, None], undersampled=True)

    def _compute_candidates(self, axis: GridAxis) -> tuple[Floats, Floats]:
        """The distinct values between the tails, and their positions from 0 to 1.

        A position is the mean of the value's quantile and its linear position, so that both dense
        and sparse ranges get points.
        """
        column_values = self._data.feature_matrix[:, axis.columns[0]]
        finite_values, weights = select_finite(column_values, self._data.weights)
        low, high = compute_quantiles(finite_values, [TAIL_FRACTION, 1 - TAIL_FRACTION], weights)
        is_inside = (low <= column_values) & (column_values <= high)
        values, indices = np.unique(column_values[is_inside], return_inverse=True)
        weights = select_weights(self._data.weights, is_inside)
        scales = (values, np.cumsum(np.bincount(indices, weights)))
        return values, np.mean([(x - x[0]) / (np.ptp(x) or 1) for x in scales], axis=0)

    def _predict_curve(self, axis: GridAxis, points: Floats) -> Floats:
        """Predict the sample rows' mean curve, with shape (points, outputs)."""
        rows = self._predictor.encode(
            build_rows_with_values(self._sample_rows[0], axis.columns, points[:, None])
        )
        predictions = self._prepared_rows.predict_grid(axis.columns, rows)
        return predictions[..., self._outputs].mean(axis=1)

    @cached_property
    def _prepared_rows(self) -> PreparedRows:
        return self._predictor.prepare_rows(self._sample_rows)

    def _is_aliased(
        self, axis: GridAxis, grid_curve: Floats, points: Floats, curve: Floats, error: float
    ) -> bool:
        """Detect aliasing, as distinct from the small irregular steps of a tree ensemble."""
        variation, grid_variation = (np.abs(np.diff(y, axis=0)).sum() for y in (curve, grid_curve))
        if variation < _MIN_VARIATION_RATIO * grid_variation:
            return False
        if error <= _ROUNDING_ERROR * np.abs(curve).max():
            return False
        return (
            error > _MIN_RELATIVE_ERROR[axis.scale] * self._prediction_std
            or _compute_periodic_fraction(points, curve) > _MIN_PERIODIC_FRACTION
        )

    @cached_property
    def _prediction_std(self) -> float:
        rows = subsample_rows(self._data.feature_matrix, _VALIDATION_POINTS, self._data.weights)
        return float(np.sqrt(self._model.predict(rows)[:, self._outputs].var(axis=0).mean()))


def _select_points(values: Floats, positions: Floats, count: int, jitter: bool = False) -> Floats:
    """At most `count` of `values`, evenly spaced in `positions` and including both ends."""
    if len(values) <= count:
        return values
    levels = np.linspace(0, 1, count)
    if jitter:
        levels[1:-1] += np.random.default_rng(0).uniform(-0.5, 0.5, count - 2) / (count - 1)
    indices = np.interp(levels, positions, np.arange(len(values))).round().astype(np.intp)
    return values[np.unique(indices)]


def _compute_periodic_fraction(points: Floats, curve: Floats) -> float:
    """The fraction of the detrended curve's variance that its strongest sinusoid explains."""
    trend_basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(points)), _TREND_DEGREE)
    residuals = curve - trend_basis @ np.linalg.lstsq(trend_basis, curve)[0]
    phases = 2 * np.pi * np.outer(_CYCLE_COUNTS, (points - points[0]) / np.ptp(points))
    phases = phases.astype(np.float32)
    powers = sum(np.square(wave(phases) @ residuals).sum(axis=1) for wave in (np.cos, np.sin))
    return float(2 * np.max(powers) / (len(points) * np.square(residuals).sum() or 1))
