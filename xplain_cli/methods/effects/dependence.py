"""Brute-force partial dependence, and Friedman's H² statistic."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import Dataset
from xplain_cli.data.factorize import find_unique_rows
from xplain_cli.methods.effects.grids import GridAxis
from xplain_cli.models.model import Model
from xplain_cli.perturbation.generic import build_rows_with_values
from xplain_cli.perturbation.predictor import PerturbationPredictor, select_perturbation_predictor
from xplain_cli.stats.weighted_rows import get_total_weight
from xplain_cli.stats.weights import compute_std

_POINT_BATCH_SIZE = 124
_H2_MAX_POINTS, _H2_MAX_PREDICTIONS = 2000, 500_000


@dataclass(frozen=True)
class Sweep:
    """Column indices, and the values to assign to them, with shape (points, columns)."""

    columns: list[int]
    points: Floats


@dataclass(frozen=True)
class SweepChunk:
    """The predictions for a slice of the rows."""

    row_slice: slice
    curves: list[Floats]
    """Per sweep, shape (points, rows, outputs), or their weighted sum as (points, 1, outputs)."""
    predictions: Floats | None = None
    decisions: list[Any] | None = None


def predict_sweeps(
    model: Model,
    dataset: Dataset,
    sweeps: Sequence[Sweep],
    outputs: list[int],
    label: str,
    keep_rows: bool = False,
) -> Sequence[SweepChunk]:
    """Predict every row at every point of `sweeps`. Sum over rows unless `keep_rows` is set."""
    feature_matrix = dataset.feature_matrix
    predictor = select_perturbation_predictor(
        model, len(feature_matrix), sum(len(sweep.points) for sweep in sweeps)
    )
    replacement_rows = encode_sweeps(predictor, feature_matrix[0], sweeps)
    process_chunk = partial(
        _predict_chunk, model, predictor, dataset, sweeps, replacement_rows, outputs, keep_rows
    )
    return parallel.map_chunks(process_chunk, len(feature_matrix), predictor.rows_per_chunk, label)


def encode_sweeps(
    predictor: PerturbationPredictor, template: Floats, sweeps: Sequence[Sweep]
) -> list[Floats]:
    """Encode each sweep's points as replacement rows, filling other columns from `template`."""
    rows = [build_rows_with_values(template, sweep.columns, sweep.points) for sweep in sweeps]
    encoded = predictor.encode(np.vstack([*rows, template]))
    return np.split(encoded, np.cumsum([len(sweep_rows) for sweep_rows in rows]))[:-1]


def average_curves(chunks: Sequence[SweepChunk], dataset: Dataset) -> list[Floats]:
    """Average over the rows, giving shape (points, outputs) for each sweep."""
    sums = [
        [
            curves[:, 0]
            if chunk.predictions is None
            else _sum_rows(curves, dataset, chunk.row_slice)
            for curves in chunk.curves
        ]
        for chunk in chunks
    ]
    return [
        np.sum(blocks, axis=0) / get_total_weight(dataset) for blocks in zip(*sums, strict=True)
    ]


def compute_partial_dependence(
    model: Model, dataset: Dataset, sweeps: Sequence[Sweep], outputs: list[int], label: str
) -> list[Floats]:
    """Compute the weighted mean prediction, with shape (points, outputs) for each sweep."""
    return average_curves(predict_sweeps(model, dataset, sweeps, outputs, label), dataset)


def _sum_rows(predictions: Floats, dataset: Dataset, row_slice: slice) -> Floats:
    """Compute the weighted sum over axis 1 of `predictions`, of shape (points, rows, outputs)."""
    return (
        predictions.sum(axis=1)
        if dataset.weights is None
        else dataset.weights[row_slice] @ predictions
    )


def combine_sweeps(first: Sweep, second: Sweep) -> Sweep:
    """Return the Cartesian product of two sweeps, with `second` varying fastest."""
    first_points = np.repeat(first.points, len(second.points), axis=0)
    second_points = np.tile(second.points, (len(first.points), 1))
    return Sweep(first.columns + second.columns, np.hstack([first_points, second_points]))


def compute_h_statistic(
    model: Model, dataset: Dataset, first: GridAxis, second: GridAxis, outputs: list[int], seed: int
) -> tuple[Floats, Floats]:
    """Compute H² and the interaction's standard deviation, each with shape (outputs,).

    This needs rows² predictions, so a large dataset is sampled. The choice of evaluation points
    dominates the error, so more rows are used as points than are averaged over.
    """
    evaluated_rows = dataset.select_rows(
        np.random.default_rng(seed).permutation(len(dataset))[:_H2_MAX_POINTS]
    )
    averaged_rows = evaluated_rows.select_rows(slice(_H2_MAX_PREDICTIONS // len(evaluated_rows)))
    subsets = [first.columns + second.columns, first.columns, second.columns]
    factorizations = [
        find_unique_rows(evaluated_rows.feature_matrix[:, columns]) for columns in subsets
    ]
    sweeps = [
        Sweep(columns, factorization[0])
        for columns, factorization in zip(subsets, factorizations, strict=True)
    ]
    means = compute_partial_dependence(model, averaged_rows, sweeps, outputs, "Friedman's H²")
    joint, first_effect, second_effect = (
        mean[factorization[1]] for mean, factorization in zip(means, factorizations, strict=True)
    )
    residual, total = (
        compute_std(x, evaluated_rows.weights) ** 2
        for x in (joint - first_effect - second_effect, joint)
    )
    # Without a joint effect, the ratio would consist of float32 rounding errors.
    has_effect = total > np.square(1e-7 * np.abs(joint).max(axis=0))
    return np.divide(residual, total, np.zeros_like(total), where=has_effect), np.sqrt(residual)


def _predict_chunk(
    model: Model,
    predictor: PerturbationPredictor,
    dataset: Dataset,
    sweeps: Sequence[Sweep],
    replacement_rows: Sequence[Floats],
    outputs: list[int],
    keep_rows: bool,
    row_slice: slice,
) -> SweepChunk:
    feature_matrix = dataset.feature_matrix
    prepared_rows = predictor.prepare_rows(feature_matrix[row_slice])
    curves: list[Floats] = []
    for sweep, points in zip(sweeps, replacement_rows, strict=True):
        blocks: list[Floats] = [
            np.empty((0, len(feature_matrix[row_slice]) if keep_rows else 1, len(outputs)))
        ]
        for start in range(0, len(points), _POINT_BATCH_SIZE):
            block = prepared_rows.predict_grid(
                sweep.columns, points[start : start + _POINT_BATCH_SIZE]
            )
            blocks.append(
                (block if keep_rows else _sum_rows(block, dataset, row_slice)[:, None])[
                    ..., outputs
                ]
            )
        curves.append(np.concatenate(blocks))
    if not keep_rows:
        return SweepChunk(row_slice, curves)
    predictions = model.predict(feature_matrix[row_slice])
    return SweepChunk(
        row_slice,
        curves,
        predictions[:, outputs],
        model.predict_decisions(feature_matrix[row_slice], predictions),
    )
