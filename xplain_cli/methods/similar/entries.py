"""Convert neighbor indices to result rows."""

from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from msgspec import UNSET, structs

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.methods.similar.result import Difference, Neighbor, SimilarRow
from xplain_cli.models.model import Model
from xplain_cli.stats.distance import DistanceMetric, mark_differences


class Outcomes(NamedTuple):
    """Predictions, with shape (rows, outputs), and the decisions that follow from them."""

    predictions: Floats
    decisions: Ints | None
    """Class indices; shape (rows, labels) for a multi-label model; None for a regressor."""

    def get_keys(self, compared_outputs: list[int]) -> Floats:
        """Return the values that match between rows with the same outcome, as (rows, keys)."""
        outcomes = self.predictions if self.decisions is None else self.decisions
        keys = outcomes[:, None] if outcomes.ndim == 1 else outcomes[:, compared_outputs]
        return np.ascontiguousarray(keys, dtype=float)

    def get_labels(self, model: Model, rows: Ints | slice) -> list[Any]:
        """Return the decisions of `rows` as they appear in results."""
        if self.decisions is None:
            return model.predict_decisions(np.zeros(0), self.predictions[rows])
        if model.output_spec.is_multi_label:
            return self.decisions[rows].tolist()
        return list(map(model.classes.__getitem__, self.decisions[rows].tolist()))


@dataclass(frozen=True)
class NeighborChunk:
    """The search results for a slice of the rows."""

    row_slice: slice
    outcomes: Outcomes
    listed_outputs: Ints
    """Shape (rows, entries per row): the outputs that get a result entry."""
    same_indices: Ints
    """Shape (rows, count): background indices, padded with -1."""
    other_indices: Ints
    nearest_distances: Floats
    """Shape (rows, 2): to the nearest row of the same and of another outcome; inf if none."""
    separation: Floats
    """Per group, the weighted sum of the distance to the other outcome minus that to the same."""


def build_similar_rows(
    model: Model,
    data: ExplanationData,
    metric: DistanceMetric,
    background_outcomes: Outcomes,
    top: int,
    chunk: NeighborChunk,
) -> list[SimilarRow]:
    """Build the result entries of one chunk, each with at most `top` differences per neighbor."""
    padded_indices = np.hstack([chunk.same_indices, chunk.other_indices])
    feature_matrix = data.rows.feature_matrix[chunk.row_slice]
    rows, ranks = np.nonzero(padded_indices >= 0)
    neighbor_indices = padded_indices[rows, ranks]
    neighbors = [
        Neighbor(other_id, distance, decision, 0.0, differing, differences, target)
        for other_id, decision, target, distance, differing, differences in zip(
            data.background.ids[neighbor_indices].tolist(),
            background_outcomes.get_labels(model, neighbor_indices),
            _get_targets(model, data, neighbor_indices),
            *_compare_pairs(data, metric, feature_matrix, rows, neighbor_indices, top),
            strict=True,
        )
    ]
    predictions = background_outcomes.predictions[
        neighbor_indices[:, None], chunk.listed_outputs[rows]
    ].tolist()
    starts = np.searchsorted(rows, np.arange(len(feature_matrix) + 1)).tolist()
    same_counts = (chunk.same_indices >= 0).sum(axis=1)
    decisions = chunk.outcomes.get_labels(model, slice(None))
    similar_rows = []
    for row, row_id in enumerate(data.rows.ids[chunk.row_slice].tolist()):
        for entry_index, output in enumerate(chunk.listed_outputs[row].tolist()):
            row_neighbors = [
                structs.replace(neighbors[n], prediction=predictions[n][entry_index])
                for n in range(starts[row], starts[row + 1])
            ]
            similar_rows.append(
                SimilarRow(
                    id=row_id,
                    class_=model.labels[output],
                    decision=decisions[row],
                    prediction=float(chunk.outcomes.predictions[row, output]),
                    same=row_neighbors[: same_counts[row]],
                    other=row_neighbors[same_counts[row] :],
                )
            )
    return similar_rows


def decode_group_values(
    data: ExplanationData, feature_matrix: Floats, mask: Bools | None = None
) -> np.ndarray:
    """Decode values to their original types, as an object array of shape (rows, groups).

    Entries outside `mask` are None. A group of several columns is formatted as a string.
    """
    values = np.empty((len(feature_matrix), len(data.groups)), dtype=object)
    mask = np.ones(values.shape, dtype=bool) if mask is None else mask
    for group_index in np.flatnonzero(mask.any(axis=0)).tolist():
        group, rows = data.groups[group_index], np.flatnonzero(mask[:, group_index])
        if len(group.column_indices) > 1:
            values[rows, group_index] = [
                group.format_value(row, data.columns) for row in feature_matrix[rows]
            ]
        else:
            distinct, inverse = np.unique(
                feature_matrix[rows, group.column_indices[0]], return_inverse=True
            )
            decoded = map(data.columns[group.column_indices[0]].decode_value, distinct.tolist())
            values[rows, group_index] = np.array(list(decoded), dtype=object)[inverse]
    return values


def _compare_pairs(
    data: ExplanationData,
    metric: DistanceMetric,
    feature_matrix: Floats,
    rows: Ints,
    neighbor_indices: Ints,
    top: int,
) -> tuple[list[float], list[int], list[dict[str, Difference]]]:
    """Return each pair's distance, number of differing groups and `top` largest differences."""
    neighbor_values = data.background.feature_matrix[neighbor_indices]
    group_distances = metric.compute_group_distances(feature_matrix[rows], neighbor_values)
    is_different = mark_differences(feature_matrix[rows], neighbor_values)
    differing = np.column_stack(
        [is_different[:, group.column_indices].any(axis=1) for group in data.groups]
    )
    order = np.argsort(np.where(differing, -group_distances, 1), axis=1, kind="stable")[:, :top]
    names = np.array([group.name for group in data.groups], dtype=object)[order]
    is_listed = np.zeros_like(differing)
    np.put_along_axis(is_listed, order, True, axis=1)
    values = (
        decode_group_values(data, matrix, is_listed)
        for matrix in (feature_matrix[rows], neighbor_values)
    )
    tables = (*values, group_distances, differing)
    pair_fields = zip(
        names.tolist(),
        *(np.take_along_axis(table, order, 1).tolist() for table in tables),
        strict=True,
    )
    differences = [
        dict(compress(zip(keys, map(Difference, *fields, strict=True), strict=True), is_kept))
        for keys, *fields, is_kept in pair_fields
    ]
    return group_distances.sum(axis=1).tolist(), differing.sum(axis=1).tolist(), differences


def _get_targets(model: Model, data: ExplanationData, neighbor_indices: Ints) -> list[Any]:
    if data.background.target is None:
        return [UNSET] * len(neighbor_indices)
    return data.background.get_target_values(neighbor_indices, model.classes)
