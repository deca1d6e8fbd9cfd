"""First- and second-order accumulated local effects (Apley and Zhu 2020).

A row is perturbed only to its adjacent grid points, which avoids extrapolation.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import product

import numpy as np
from scipy.ndimage import distance_transform_edt, map_coordinates

from xplain_cli import parallel
from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.dataset import Dataset
from xplain_cli.methods.effects.dependence import Sweep, combine_sweeps, encode_sweeps
from xplain_cli.methods.effects.grids import GridAxis
from xplain_cli.models.model import Model
from xplain_cli.perturbation.predictor import (
    PerturbationPredictor,
    PreparedRows,
    select_perturbation_predictor,
)
from xplain_cli.stats.association import standardize_features, subsample_rows
from xplain_cli.stats.weights import compute_mean, fill_weights

_ORDERING_SAMPLE_SIZE = 5000


@dataclass(frozen=True)
class _AleTerm:
    """A main effect (one axis) or an interaction (two axes)."""

    axes: Sequence[GridAxis]
    positions: Floats
    """Shape (axes, rows): each row's fractional index into the grid."""
    weights: Floats

    @property
    def sweep(self) -> Sweep:
        if len(self.axes) == 1:
            return Sweep(self.axes[0].columns, self.axes[0].evaluated_points)
        return reduce(combine_sweeps, (Sweep(axis.columns, axis.points) for axis in self.axes))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.points) for axis in self.axes)

    def iter_intervals(self, row_slice: slice) -> Iterator[tuple[Ints, Ints]]:
        """Yield row indices and their intervals, with shape (axes, rows).

        Interval k spans grid points k and k + 1. A number belongs to the interval that contains it,
        and a category to the intervals on both sides.
        """
        positions = self.positions[:, row_slice]
        choices = [
            [position - 1, position]
            if axis.scale == "category"
            else [np.maximum(np.ceil(position) - 1, 0)]
            for axis, position in zip(self.axes, positions, strict=True)
        ]
        for intervals in map(np.array, product(*choices)):
            is_inside = (intervals >= 0) & (intervals < np.array(self.shape)[:, None] - 1)
            if len(rows := np.flatnonzero(is_inside.all(axis=0))):
                yield rows, intervals[:, rows].astype(np.intp)


def compute_ale(
    model: Model, dataset: Dataset, term_axes: Sequence[Sequence[GridAxis]], outputs: list[int]
) -> list[Floats]:
    """Compute a centered ALE for each entry of `term_axes`.

    Its shape is (evaluated points, outputs) for one axis, and (points, points, outputs) for two.
    """
    feature_matrix = dataset.feature_matrix
    weights = fill_weights(dataset.weights, len(dataset))
    terms = [
        _AleTerm(axes, np.array([axis.compute_positions(feature_matrix) for axis in axes]), weights)
        for axes in term_axes
    ]
    predictor = select_perturbation_predictor(
        model, len(feature_matrix), sum(2 ** len(axes) for axes in term_axes), 2
    )
    replacement_rows = encode_sweeps(predictor, feature_matrix[0], [term.sweep for term in terms])
    process_chunk = partial(
        _evaluate_chunk, predictor, feature_matrix, terms, replacement_rows, outputs
    )
    chunks = parallel.map_chunks(
        process_chunk, len(feature_matrix), predictor.rows_per_chunk, "Local effects"
    )
    totals = [np.sum(chunk_totals, axis=0) for chunk_totals in zip(*chunks, strict=True)]
    return [_accumulate_differences(term, total) for term, total in zip(terms, totals, strict=True)]


def order_categories_by_similarity(axis: GridAxis, dataset: Dataset) -> GridAxis:
    """Order categories by the first principal component of their means in the other columns."""
    other_columns = [j for j in range(len(dataset.columns)) if j not in axis.columns]
    if axis.scale != "category" or len(axis.points) < 3 or not other_columns:
        return axis
    feature_matrix = subsample_rows(dataset.feature_matrix, _ORDERING_SAMPLE_SIZE, dataset.weights)
    matrix, _ = standardize_features(
        feature_matrix[:, other_columns], [axis.all_columns[j] for j in other_columns]
    )
    is_member = axis.compute_positions(feature_matrix) == np.arange(len(axis.points))[:, None]
    counts = np.maximum(is_member.sum(axis=1, keepdims=True), 1)
    category_means = is_member @ matrix / counts
    scores = (
        category_means @ np.linalg.svd(category_means * np.sqrt(counts), full_matrices=False)[2][0]
    )
    order = np.argsort(scores, kind="stable")
    return replace(axis, points=axis.points[order if order[0] < order[-1] else order[::-1]])


def _evaluate_chunk(
    predictor: PerturbationPredictor,
    feature_matrix: Floats,
    terms: Sequence[_AleTerm],
    replacement_rows: Sequence[Floats],
    outputs: list[int],
    row_slice: slice,
) -> list[Floats]:
    prepared_rows = predictor.prepare_rows(feature_matrix[row_slice])
    return [
        _sum_differences(prepared_rows, term, points, outputs, row_slice)
        for term, points in zip(terms, replacement_rows, strict=True)
    ]


def _sum_differences(
    prepared_rows: PreparedRows,
    term: _AleTerm,
    replacement_rows: Floats,
    outputs: list[int],
    row_slice: slice,
) -> Floats:
    """Sum weighted finite differences, with shape (grid points + 1, outputs + 1).

    The last row is for replacing the value with missing, and the last column holds the total
    weights.
    """
    columns = [j for axis in term.axes for j in axis.columns]
    positions, weights = term.positions[:, row_slice], term.weights[row_slice]
    totals = np.zeros((np.prod(term.shape) + 1, len(outputs) + 1))
    corners = np.array(list(product((0, 1), repeat=len(term.axes))))
    signs = (-1.0) ** (len(term.axes) - corners.sum(axis=1))
    for rows, intervals in term.iter_intervals(row_slice):
        replacement_indices = np.zeros((len(corners), positions.shape[1]), dtype=np.intp)
        replacement_indices[:, rows] = [
            np.ravel_multi_index(intervals + corner[:, None], term.shape) for corner in corners
        ]
        predictions = prepared_rows.predict_replacements(
            columns, replacement_rows, replacement_indices
        )[:, rows][..., outputs]
        differences = np.column_stack([np.tensordot(signs, predictions, 1), np.ones(len(rows))])
        np.add.at(totals, replacement_indices[0, rows], differences * weights[rows, None])
    if len(replacement_rows) > np.prod(term.shape):
        changes = (
            prepared_rows.predict_grid(columns, replacement_rows[-1:])[0]
            - prepared_rows.predictions
        )
        is_present = ~np.isnan(positions[0])
        totals[-1] = [
            *weights[is_present] @ changes[is_present][:, outputs],
            weights[is_present].sum(),
        ]
    return totals


def _accumulate_differences(term: _AleTerm, totals: Floats) -> Floats:
    counts = totals[:, -1:]
    means = totals[:, :-1] / np.where(counts > 0, counts, 1)
    effect = np.zeros((*term.shape, means.shape[1]))
    intervals = (slice(-1),) * len(term.axes)
    is_empty = counts[:-1].reshape(term.shape)[intervals] == 0
    if not is_empty.all():
        local_effects = means[:-1].reshape(effect.shape)[intervals]
        if len(term.axes) == 1:
            effect[1:] = local_effects.cumsum(axis=0)
        else:
            nearest = distance_transform_edt(is_empty, return_distances=False, return_indices=True)
            effect[1:, 1:] = local_effects[tuple(nearest)].cumsum(axis=0).cumsum(axis=1)
            effect -= _compute_main_effect(term, effect, 0) + _compute_main_effect(term, effect, 1)
        has_position = ~np.isnan(term.positions).any(axis=0)
        effect -= compute_mean(
            _interpolate_effect(effect, term.positions[:, has_position]), term.weights[has_position]
        )
    if len(term.axes) == 1 and term.axes[0].missing_fraction:
        return np.vstack([effect, means[-1:]])
    return effect


def _compute_main_effect(term: _AleTerm, surface: Floats, axis_index: int) -> Floats:
    """Compute the first-order ALE of `surface`, shaped to broadcast against it."""
    has_position = ~np.isnan(term.positions).any(axis=0)
    positions, weights = term.positions[:, has_position], term.weights[has_position]
    increments = np.diff(surface, axis=axis_index)
    sums = np.zeros((term.shape[axis_index], surface.shape[2]))
    counts = np.zeros(term.shape[axis_index])
    for rows, (intervals,) in _AleTerm(
        [term.axes[axis_index]], positions[[axis_index]], weights
    ).iter_intervals(slice(None)):
        coordinates = positions[:, rows]
        coordinates[axis_index] = intervals
        np.add.at(
            sums, intervals + 1, _interpolate_effect(increments, coordinates) * weights[rows, None]
        )
        np.add.at(counts, intervals + 1, weights[rows])
    return np.expand_dims(
        (sums / np.where(counts > 0, counts, 1)[:, None]).cumsum(axis=0), 1 - axis_index
    )


def _interpolate_effect(effect: Floats, positions: Floats) -> Floats:
    """Interpolate `effect` linearly at `positions`, giving shape (rows, outputs)."""
    surfaces = np.moveaxis(effect, -1, 0)
    return np.column_stack(
        [map_coordinates(surface, positions, order=1, mode="nearest") for surface in surfaces]
    )
