"""Detecting that a regressor's predictions and --target are on different scales."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import Dataset, ExplanationData
from xplain_cli.data.selection import sample_rows
from xplain_cli.exceptions import InputError
from xplain_cli.metrics.losses import (
    compute_pinball_losses,
    compute_squared_errors,
    compute_tweedie_deviances,
)
from xplain_cli.models.model import Model
from xplain_cli.stats.weights import (
    compute_effective_size,
    compute_mean,
    compute_quantiles,
    compute_std,
    select_weights,
)

TRANSFORMS: dict[str, Callable[[Floats], Floats]] = {"log1p": np.log1p, "log": np.log}
_EXCLUSIVE_MINIMUMS = {"log1p": -1, "log": 0}
_UNSUPPORTED_TRANSFORMS: dict[str, Callable[[Floats], Floats]] = {
    "square root": np.sqrt,
    "cube root": np.cbrt,
    "base-10 logarithm": np.log10,
    "base-2 logarithm": np.log2,
}
"""Detected, although --target-transform has no value for them."""
_MIN_UNSUPPORTED_MEAN_RATIO = 2
"""Near 1, a root of the labels is indistinguishable from an underfitted model."""
_MIN_CONTRADICTING_LOSS_RATIO = 10
"""--target-transform is contradicted only if its loss is over this multiple of a constant's."""

_MIN_ROWS, _MAX_ROWS = 5, 2000
_MIN_Z_SCORE = 3
_DRIFT_FACTORS = (1.5, 2, 3, 4)
"""Labels that exceed the predictions by such a factor may come from drift."""
_MAX_LOSS_RATIO = 2
"""A transform is plausible only if its loss is at most this multiple of a constant's."""
_MAX_RELATIVE_BIAS, _MAX_SLOPE_ERROR = 0.05, 0.2
_MAX_MAGNITUDE_RATIO, _MIN_RANGE_SEPARATION = 10, 2
_MAX_POISSON_MEAN_RATIOS, _MAX_TWEEDIE_MEAN_RATIOS = (1.75, 4), (4, 10)
"""Between the mean label and the mean prediction: of a sound model, and of an overfitted one."""
_MAX_RESCALED_DEVIANCE_RATIO = 1.1
_MAX_SPARSE_FRACTION = 0.15
"""A booster that overfits rarer events than this can underpredict them sevenfold."""
_SCALE_FREE_OBJECTIVES = ("cox", "aft", "ranking")


@dataclass(frozen=True)
class _Comparison:
    """One output's predictions and labels, in a sample of rows."""

    predictions: Floats
    labels: Floats
    weights: Floats | None
    quantile_level: float | None

    def compute_mean(self, values: Floats) -> float:
        return float(compute_mean(values, self.weights))

    def is_mean_positive(self, values: Floats) -> bool:
        """Whether the mean of `values` exceeds 0 by more than sampling error."""
        effective_size = compute_effective_size(len(values), self.weights)
        standard_error = compute_std(values, self.weights) / np.sqrt(effective_size)
        return bool(self.compute_mean(values) > _MIN_Z_SCORE * standard_error)

    def describe_means(self) -> str:
        return (
            f"The mean prediction is {self.compute_mean(self.predictions):.3g} and the mean of "
            f"--target is {self.compute_mean(self.labels):.3g}"
        )


def validate_target_scale(model: Model, data: ExplanationData) -> None:
    """Raise for an invalid --target-transform or an evident mismatch of scales."""
    # A default background is all of DATA, so the outcome does not depend on the selected rows.
    datasets = [data.rows, data.background] if data.has_explicit_background else [data.background]
    datasets = [dataset for dataset in datasets if dataset.target is not None]
    if not datasets or data.target_transform == "none":
        return
    is_regressor = not model.output_spec.has_decisions
    if data.target_transform is not None:
        if not is_regressor:
            raise InputError(
                f"--target-transform {data.target_transform} applies to regressors, and this "
                "model predicts classes. Leave it out."
            )
        for dataset in datasets:
            _validate_domain(dataset, data.target_transform)
    if not is_regressor or model.objective.kind in _SCALE_FREE_OBJECTIVES:
        return
    comparisons = [_make_comparisons(model, dataset) for dataset in datasets]
    for output in sorted(set().union(*comparisons)):
        output_comparisons = [by_output[output] for by_output in comparisons if output in by_output]
        if data.target_transform is None:
            _validate_output_scale(model, output_comparisons, data.rows)
        elif all(
            _is_transform_contradicted(entry, data.target_transform) for entry in output_comparisons
        ):
            raise InputError(
                f"{output_comparisons[0].describe_means()}: the predictions match the labels, not "
                f"their logarithm. Leave out --target-transform {data.target_transform}."
            )


def _validate_domain(data: Dataset, transform: str) -> None:
    assert data.target is not None
    minimum = _EXCLUSIVE_MINIMUMS[transform]
    if len(invalid_indices := np.argwhere(data.target <= minimum)):
        row, column = invalid_indices[0].tolist()
        raise InputError(
            f"--target-transform {transform} needs --target above {minimum}; got "
            f"{data.target[row, column]:g} in row {data.get_row_id(row)}."
            + " If the model predicts log(1 + target), pass log1p."
            * (transform == "log")
        )


def _make_comparisons(model: Model, data: Dataset) -> dict[int, _Comparison]:
    """By output, for those that have enough labels."""
    assert data.target is not None
    is_used = np.isfinite(data.target).any(axis=1) & (data.weights is None or data.weights > 0)
    if is_used.sum() < _MIN_ROWS:
        return {}
    data = sample_rows(
        data if is_used.all() else data.select_rows(np.flatnonzero(is_used)), _MAX_ROWS, 0
    )
    assert data.target is not None
    objective = model.objective
    predictions = model.predict(data.feature_matrix)
    if objective.kind == "mean_variance":
        predictions = predictions[:, :1]
    if data.target.shape[1] not in (predictions.shape[1], 1 if objective.levels else None):
        return {}  # only --class says which output the labels belong to
    comparisons = {}
    for output, labels in enumerate(np.broadcast_to(data.target, predictions.shape).T):
        if (is_labeled := np.isfinite(labels)).sum() >= _MIN_ROWS:
            comparisons[output] = _Comparison(
                predictions[is_labeled, output],
                labels[is_labeled],
                select_weights(data.weights, is_labeled),
                objective.levels[output % len(objective.levels)] if objective.levels else None,
            )
    return comparisons


def _validate_output_scale(model: Model, comparisons: list[_Comparison], rows: Dataset) -> None:
    """A mismatch of means must hold in every table, since in only one it may be drift."""
    power = model.objective.power
    if power is not None and all(_has_different_mean(entry, power == 1) for entry in comparisons):
        if rows.exposure is not None or rows.offset is not None:
            flag = "--offset" if rows.exposure is None else "--exposure"
            raise InputError(
                f"{comparisons[0].describe_means()} under {flag}. Check that the model was trained "
                "with this column, in this unit, and that --target is a total, not a rate. To "
                "compare them as they are, pass --target-transform none."
            )
        raise InputError(
            f"{comparisons[0].describe_means()}. If the model was trained with an exposure or "
            "offset (base_margin, init_score, baseline), or on rates, name that column with "
            "--exposure or --offset. If it predicts a logarithm, pass --target-transform log or "
            "log1p. To compare them as they are, pass --target-transform none."
        )
    for comparison in comparisons:
        if any(_is_transform_plausible(comparison, name) for name in TRANSFORMS):
            raise InputError(
                f"{comparison.describe_means()}: the predictions match its logarithm. Pass "
                "--target-transform log or log1p, as in training, or --target-transform none to "
                "compare them as they are."
            )
        if name := _find_unsupported_transform(comparison):
            raise InputError(
                f"{comparison.describe_means()}: the predictions match its {name}. Pass a "
                "--target column transformed as in training, or --target-transform none to "
                "compare them as they are."
            )
    if all(map(_has_different_magnitude, comparisons)):
        raise InputError(
            f"{comparisons[0].describe_means()}, so they are on different scales. If the model "
            "predicts a logarithm, pass --target-transform log or log1p; if it needs an exposure "
            "or offset, --exposure or --offset. Otherwise name a column in the model's unit, or "
            "pass --target-transform none to compare them as they are."
        )


def _has_different_mean(comparison: _Comparison, is_poisson: bool) -> bool:
    """Whether the mean label and the mean prediction differ by more than a poor fit explains."""
    predictions, labels = comparison.predictions, comparison.labels
    if predictions.min() <= 0 or labels.min() < 0 or not labels.any():
        return False
    label_mean = comparison.compute_mean(labels)
    ratio = label_mean / comparison.compute_mean(predictions)
    # With few nonzero labels, the sample variance underestimates the error of their mean.
    exceeds_counting_error = (ratio - 1) ** 2 * np.count_nonzero(labels) / ratio > _MIN_Z_SCORE**2
    if not exceeds_counting_error:
        return False
    if not comparison.is_mean_positive(np.sign(ratio - 1) * (labels - predictions)):
        return False
    # An overfitted booster underpredicts new rows too, but rescaling does not repair it.
    rescaled_deviance, constant_deviance = (
        comparison.compute_mean(compute_tweedie_deviances(1, values, labels))
        for values in (ratio * predictions, np.full(len(labels), label_mean))
    )
    is_overfitted = rescaled_deviance > _MAX_RESCALED_DEVIANCE_RATIO * constant_deviance
    is_sparse = np.count_nonzero(labels) < _MAX_SPARSE_FRACTION * len(labels)
    has_stable_mean = is_poisson and not (is_overfitted and is_sparse)
    max_ratios = _MAX_POISSON_MEAN_RATIOS if has_stable_mean else _MAX_TWEEDIE_MEAN_RATIOS
    return max(ratio, 1 / ratio) > max_ratios[is_overfitted]


def _is_transform_plausible(comparison: _Comparison, name: str) -> bool:
    """Whether the predictions fit the transformed labels, and drift does not explain that.

    Both hypotheses are scored on the transformed scale, where the untransformed hypothesis
    transforms the predictions too. That favors neither a poor model nor a quantile.
    """
    predictions = comparison.predictions
    labels = comparison.labels
    quantile_level = comparison.quantile_level
    if labels.min() <= _EXCLUSIVE_MINIMUMS[name]:
        return False
    transform = TRANSFORMS[name]
    transformed_labels = transform(labels)
    if quantile_level is None:
        compute_losses = compute_squared_errors
        constant = compute_mean(transformed_labels, comparison.weights)
    else:
        compute_losses = partial(compute_pinball_losses, quantile_level)
        constant = compute_quantiles(transformed_labels, quantile_level, comparison.weights)
    losses = compute_losses(predictions, transformed_labels)
    constant_losses = compute_losses(constant, transformed_labels)
    if comparison.compute_mean(losses - _MAX_LOSS_RATIO * constant_losses) >= 0:
        return False

    def is_better_than_untransformed(factor: float) -> bool:
        untransformed_predictions = transform(np.maximum(factor * predictions, labels.min()))
        untransformed_losses = compute_losses(untransformed_predictions, transformed_labels)
        return comparison.is_mean_positive(untransformed_losses - losses)

    return is_better_than_untransformed(1) and (
        all(map(is_better_than_untransformed, _DRIFT_FACTORS))
        or (quantile_level is None and _is_calibrated(comparison, transformed_labels))
    )


def _find_unsupported_transform(comparison: _Comparison) -> str | None:
    """The name of a function of the labels for which the predictions are calibrated."""
    labels = comparison.labels
    excess = labels - _MIN_UNSUPPORTED_MEAN_RATIO * comparison.predictions
    if comparison.quantile_level is not None or labels.min() < 0:
        return None
    if not comparison.is_mean_positive(excess):
        return None
    for name, transform in _UNSUPPORTED_TRANSFORMS.items():
        with np.errstate(divide="ignore"):
            transformed_labels = transform(labels)
        if np.isfinite(transformed_labels).all() and _is_calibrated(comparison, transformed_labels):
            return name
    return None


def _is_transform_contradicted(comparison: _Comparison, name: str) -> bool:
    """Whether the predictions fit the plain labels, and are far from the transformed ones."""
    transform, predictions, labels = TRANSFORMS[name], comparison.predictions, comparison.labels
    transformed_labels = transform(labels)
    loss, untransformed_loss, constant_loss = (
        comparison.compute_mean((values - transformed_labels) ** 2)
        for values in (
            predictions,
            transform(np.maximum(predictions, labels.min())),
            comparison.compute_mean(transformed_labels),
        )
    )
    return (
        loss > _MIN_CONTRADICTING_LOSS_RATIO * constant_loss
        and untransformed_loss < _MAX_LOSS_RATIO * constant_loss
    )


def _is_calibrated(comparison: _Comparison, labels: Floats) -> bool:
    """Whether the regression of `labels` on the predictions is close to the identity."""
    predictions, residuals = comparison.predictions, labels - comparison.predictions
    centered = predictions - comparison.compute_mean(predictions)
    bias, covariance, variance = map(
        comparison.compute_mean, (residuals, residuals * centered, centered**2)
    )
    return (
        abs(bias) <= _MAX_RELATIVE_BIAS * comparison.compute_mean(np.abs(labels))
        and abs(covariance) < _MAX_SLOPE_ERROR * variance
    )


def _has_different_magnitude(comparison: _Comparison) -> bool:
    """Whether nearly all of one lies far beyond nearly all of the other.

    A poor model, a median of a skewed target and a rare event leave the two ranges overlapping.
    """
    predictions, labels, weights = comparison.predictions, comparison.labels, comparison.weights
    if comparison.quantile_level is not None or np.median(np.abs(labels)) == 0:
        return False
    for larger, smaller in ((labels, predictions), (predictions, labels)):
        larger_mean = comparison.compute_mean(larger)
        low = compute_quantiles(np.sign(larger_mean) * larger, 0.1, weights)
        high = compute_quantiles(np.abs(smaller), 0.9, weights)
        smaller_mean = comparison.compute_mean(np.abs(smaller))
        if (
            abs(larger_mean) > _MAX_MAGNITUDE_RATIO * smaller_mean
            and low > _MIN_RANGE_SEPARATION * high
        ):
            return True
    return False
