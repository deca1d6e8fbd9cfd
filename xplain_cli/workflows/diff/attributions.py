"""One operand's SHAP values as arrays, from a computed or a loaded result."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from msgspec import UNSET
from scipy.special import ndtr

from xplain_cli.data.columns import Floats, Label
from xplain_cli.methods.shap.compute import ShapChunk
from xplain_cli.methods.shap.result import ShapResult
from xplain_cli.results.result import ChunkedRows, rank_by_magnitude
from xplain_cli.stats.weights import compute_mean, fill_weights


@dataclass(frozen=True)
class Attributions:
    """SHAP values in `unit`, for each of the explained class `labels` and each feature."""

    unit: str
    labels: list[Label | None]
    features: list[str]
    mean_abs: Floats
    """Labels × features: mean absolute values."""
    values: Floats
    """Rows × labels × features. NaN for a class that a saved row lacks."""
    predictions: Floats
    weights: Floats | None
    mean_abs_errors: Floats
    """Labels × features: the error bound of `mean_abs` where the values are estimates."""
    unmeasured_features: list[str]

    @classmethod
    def from_result(cls, result: ShapResult, weights: Floats | None) -> Attributions:
        """Stack the rows of `result`. `weights` has one entry per explained row."""
        if isinstance(result.rows, ChunkedRows):
            values, errors, predictions = _stack_chunks(result.rows.chunks)
        else:
            values, errors, predictions = _stack_saved_rows(result)
        by_class = result.summary.by_class or {"": result.summary.mean_abs}
        mean_abs = np.array(
            [[by_feature[name] for name in result.features] for by_feature in by_class.values()]
        )
        mean_abs_errors = np.zeros_like(mean_abs)
        if errors is not None:
            mean_abs_errors = _compute_mean_abs_errors(
                values, errors, weights, result.method == "tree"
            )
        return cls(
            unit=result.explains.unit,
            labels=get_result_labels(result),
            features=result.features,
            mean_abs=mean_abs,
            values=values,
            predictions=predictions,
            weights=weights,
            mean_abs_errors=mean_abs_errors,
            unmeasured_features=result.unmeasured_features,
        )

    def select_labels(self, labels: Sequence[Label | None]) -> Attributions:
        """Return the attributions of `labels` alone."""
        if list(labels) == self.labels:
            return self
        label_indices = [self.labels.index(label) for label in labels]
        return replace(
            self,
            labels=list(labels),
            mean_abs=self.mean_abs[label_indices],
            mean_abs_errors=self.mean_abs_errors[label_indices],
            values=self.values[:, label_indices],
            predictions=self.predictions[:, label_indices],
        )

    @cached_property
    def shares(self) -> dict[str, float]:
        """Each feature's fraction of `mean_abs` summed over the labels, largest first."""
        mean_abs = self.mean_abs.sum(axis=0)
        return rank_by_magnitude(self.features, mean_abs / (mean_abs.sum() or 1))

    @cached_property
    def share_bounds(self) -> dict[str, tuple[float, float]]:
        """Each share's lower and upper bound, given `mean_abs_errors`."""
        mean_abs, errors = self.mean_abs.sum(axis=0), self.mean_abs_errors.sum(axis=0)
        if not errors.any():
            return {name: (share, share) for name, share in self.shares.items()}
        lows, highs = np.maximum(mean_abs - errors, 0), mean_abs + errors
        with np.errstate(invalid="ignore"):
            lower_bounds = np.nan_to_num(lows / (lows + highs.sum() - highs)).tolist()
            upper_bounds = np.nan_to_num(highs / (highs + lows.sum() - lows)).tolist()
        return dict(zip(self.features, zip(lower_bounds, upper_bounds, strict=True), strict=True))

    def get_feature_values(self, name: str) -> Floats:
        """Return rows × labels for the feature `name`, or zeros if this operand lacks it."""
        if name not in self.features:
            return np.zeros_like(self.predictions)
        return self.values[:, :, self.features.index(name)].astype(float)

    def get_row_values(self, row: int, label_index: int) -> dict[str, float]:
        """Return one row's values for one label, by feature name."""
        return dict(zip(self.features, self.values[row, label_index].tolist(), strict=True))


def get_result_labels(result: ShapResult) -> list[Label | None]:
    """Return the explained labels. `by_class` lists them as text, and the rows give their type."""
    if not result.summary.by_class:
        return [result.explains.class_]
    is_text = isinstance(result.rows[0].class_, str)
    return [text if is_text else json.loads(text.lower()) for text in result.summary.by_class]


def _stack_chunks(chunks: Sequence[ShapChunk]) -> tuple[Floats, Floats | None, Floats]:
    """Return values, errors and predictions. Chunks are loaded one at a time, to save memory."""
    last = chunks[len(chunks) - 1]
    example = last.attribution.values
    values = np.empty((last.row_slice.stop, *example.shape[1:]), example.dtype)
    errors = None if last.attribution.errors is None else np.empty_like(values)
    predictions = np.empty(values.shape[:2])
    for chunk in chunks:
        values[chunk.row_slice] = chunk.attribution.values
        predictions[chunk.row_slice] = chunk.predictions
        if errors is not None:
            errors[chunk.row_slice] = chunk.attribution.errors
    return values, errors, predictions


def _stack_saved_rows(result: ShapResult) -> tuple[Floats, Floats | None, Floats]:
    labels, row_count = get_result_labels(result), result.count_input_rows()
    entries_per_row = len(result.rows) // row_count
    values = np.full((row_count, len(labels), len(result.features)), np.nan)
    errors = None if result.exact else np.full_like(values, np.nan)
    predictions = np.full(values.shape[:2], np.nan)
    for entry_index, row in enumerate(result.rows):
        index = entry_index // entries_per_row, labels.index(row.class_)
        values[index] = [row.values[name] for name in result.features]
        predictions[index] = row.prediction
        if errors is not None and row.errors is not UNSET:
            errors[index] = [row.errors[name] for name in result.features]
    return values, errors, predictions


def _compute_mean_abs_errors(
    values: Floats, errors: Floats, weights: Floats | None, is_correlated: bool
) -> Floats:
    """Two standard errors of the mean absolute value, plus the bias that noise adds to it.

    Errors are correlated, and do not average out, where all rows use one background sample.
    """
    errors = np.nan_to_num(errors).astype(float)
    fractions = fill_weights(weights, len(values))
    fractions = (fractions / fractions.sum())[:, None, None]
    standard_errors = np.linalg.norm(fractions * errors, ord=1 if is_correlated else 2, axis=0)
    z_scores = np.abs(np.nan_to_num(values)) / np.where(errors > 0, errors, np.inf)
    # E|X| - |E X| of a normal X, in standard deviations.
    bias = np.sqrt(2 / np.pi) * np.exp(-(z_scores**2) / 2) - 2 * z_scores * ndtr(-z_scores)
    return 2 * standard_errors + compute_mean(bias * errors, weights)
