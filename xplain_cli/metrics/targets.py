"""The --target columns in the form in which they are compared with predictions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import Dataset, ExplanationData
from xplain_cli.diagnostics import Resolution
from xplain_cli.exceptions import InputError
from xplain_cli.metrics.target_scale import TRANSFORMS, validate_target_scale
from xplain_cli.models.model import Model


def align_targets(model: Model, data: ExplanationData) -> ExplanationData:
    """Put the labels on the scale of the predictions, or raise if they evidently differ.

    Only commands that use labels call this. The resolution is recorded on `model`.
    """
    if data.rows.target is None and data.background.target is None:
        return data
    validate_target_scale(model, data)
    if (transform := data.target_transform) is None:
        return data
    resolutions = model.diagnostics.resolutions
    if not any(entry.subject == "target_transform" for entry in resolutions):  # as from a formula
        resolutions.append(Resolution("target_transform", transform, "--target-transform"))
    if transform == "none":
        return data

    def transform_target(dataset: Dataset) -> Dataset:
        if dataset.target is None:
            return dataset
        return replace(dataset, target=TRANSFORMS[transform](dataset.target))

    background = transform_target(data.background)
    rows = background if data.rows is data.background else transform_target(data.rows)
    return replace(data, rows=rows, background=background)


def is_survival_model(model: Model) -> bool:
    """Return whether the model's objective is Cox or accelerated failure time."""
    return model.objective.kind in ("cox", "aft")


def select_scored_outputs(model: Model, outputs: list[int]) -> list[int]:
    """Those of `outputs` that predict a label. A predicted variance does not."""
    if model.objective.kind != "mean_variance":
        return outputs
    if 0 not in outputs:
        raise InputError(
            f"--class {outputs[0]} is the model's predicted variance, which has no label. "
            "Pass --class 0, or leave out --target."
        )
    return [0]


def select_labeled_rows(model: Model, rows: Dataset, outputs: Sequence[int]) -> Dataset:
    """The rows that have a label.

    A regressor's target gets a column for each of `outputs`. A survival model's gets a lower and
    an upper bound, unless every time is exact.
    """
    assert rows.target is not None
    if is_survival_model(model) and rows.target.shape[1] <= 2:
        target = _compute_time_bounds(rows.target)
        is_labeled = np.isfinite(target[:, 0])
        if np.array_equal(*target[is_labeled].T):
            target = target[:, :1]
    else:
        target = _select_target_columns(model, rows.target, outputs)
        is_labeled = np.isfinite(target).all(axis=1)
    if not is_labeled.any():
        raise InputError("The --target column is empty in every row. Leave the option out.")
    rows = replace(rows, target=target)
    return rows if is_labeled.all() else rows.select_rows(np.flatnonzero(is_labeled))


def _select_target_columns(model: Model, target: Floats, outputs: Sequence[int]) -> Floats:
    if np.isinf(target).any():
        raise InputError(
            "--target must be finite, except for a survival time's upper bound. Correct the "
            "infinite labels, or pass --missing=inf if they are missing."
        )
    expected_count = len(outputs) if model.task == "regression" else 1
    if model.task == "regression" and target.shape[1] == len(model.labels):
        target = target[:, outputs]
    elif target.shape[1] == 1 and model.objective.levels:
        target = np.repeat(target, expected_count, axis=1)
    if target.shape[1] != expected_count:
        raise InputError(
            f"--target must name {expected_count} of the columns; got {target.shape[1]}. Name one "
            "for each output, in order, or choose an output with --class."
        )
    return target


def _compute_time_bounds(target: Floats) -> Floats:
    """One column is a time, negated if right-censored. Two are a lower and an upper bound."""
    if target.shape[1] == 1:
        times = target[:, 0]
        return np.column_stack([np.abs(times), np.where(times > 0, times, np.inf)])
    # CatBoost writes an infinite upper bound as -1.
    lower, upper = target[:, 0], np.where(target[:, 1] >= 0, target[:, 1], np.inf)
    if len(invalid_rows := np.flatnonzero(upper < lower)):
        row = invalid_rows[0]
        raise InputError(
            "Two --target columns of a survival model are the lower and the upper bound of a time; "
            f"got {lower[row]:g} and {upper[row]:g}. For a time and an event flag, give one column "
            "in which censored times are negative."
        )
    return np.column_stack([lower, upper])
