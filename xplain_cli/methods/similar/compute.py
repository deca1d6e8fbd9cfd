"""Find each row's nearest background rows, by outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.exceptions import InputError
from xplain_cli.methods.similar.entries import NeighborChunk, Outcomes, build_similar_rows
from xplain_cli.methods.similar.options import SimilarOptions
from xplain_cli.methods.similar.result import SimilarResult, SimilarSummary
from xplain_cli.metrics.targets import align_targets
from xplain_cli.models.model import Model
from xplain_cli.models.output_selection import select_outputs, select_row_outputs
from xplain_cli.results.result import ChunkedRows, Explains, rank_by_magnitude
from xplain_cli.stats.distance import DistanceMetric, mark_differences
from xplain_cli.stats.neighbor_filter import NeighborFilter
from xplain_cli.stats.neighbors import NeighborSearch
from xplain_cli.stats.weights import (
    compute_quantiles,
    compute_std,
    fill_weights,
    scale_rows,
    select_weights,
)

_VALUES_PER_CHUNK = 600_000


@dataclass(frozen=True)
class BackgroundIndex:
    """The background's distance metric, nearest-neighbor index and outcomes."""

    metric: DistanceMetric
    neighbor_index: NeighborSearch
    outcomes: Outcomes
    compared_outputs: list[int]
    """Indices of the outputs that are compared to decide whether two outcomes are the same."""
    tolerance: Floats


def compute(model: Model, data: ExplanationData, options: SimilarOptions) -> SimilarResult:
    """Find the nearest neighbors of each row with the same outcome and with a different one."""
    data = align_targets(model, data)
    data = replace(data, background=data.background.drop_zero_weight_rows())
    data.validate_background(2, "Finding similar rows")
    if options.tolerance is not None and _has_discrete_outcome(model):
        raise InputError("--tolerance applies only to regressors. Omit it for this model.")
    background, outputs = data.background.feature_matrix, select_outputs(model, options.class_)
    data = data.merge_dummy_groups()
    weights: Floats = np.ones(len(data.groups))
    if options.distance == "model":
        from xplain_cli.methods.similar.feature_weights import compute_feature_weights

        weights = compute_feature_weights(model, data, outputs, options.seed)
    background_index = _build_background_index(model, data, weights, outputs, options.tolerance)
    chunk_size = int(
        np.clip(_VALUES_PER_CHUNK // (2 * options.count * len(data.columns)), 16, 4096)
    )
    process_chunk = partial(_find_neighbors, model, data, background_index, options)
    chunks = parallel.map_chunks(process_chunk, len(data.rows), chunk_size, "Similar rows")
    names = [group.name for group in data.groups]
    row_weights = fill_weights(data.rows.weights, len(data.rows))
    summary, warnings = _summarize_chunks(chunks, names, row_weights), []
    if summary.other_distance is None:
        warnings.append(
            "No background row has another outcome than the rows explained. "
            "Pass a more varied --background."
        )
    expand = partial(
        build_similar_rows,
        model,
        data,
        background_index.metric,
        background_index.outcomes,
        options.top,
    )
    return SimilarResult(
        features=names,
        explains=Explains.from_model(model, outputs),
        warnings=warnings,
        unmeasured_features=data.find_unmeasured_features(),
        distance=options.distance,
        weights=dict(zip(names, weights.tolist(), strict=True)),
        tolerance=None if _has_discrete_outcome(model) else background_index.tolerance.tolist(),
        background_rows=len(background),
        summary=summary,
        rows=ChunkedRows(chunks, expand, len(data.rows) * chunks[0].listed_outputs.shape[1]),
    )


def _has_discrete_outcome(model: Model) -> bool:
    return bool(model.classes) or model.output_spec.is_multi_label


def _predict_outcomes(model: Model, feature_matrix: Floats) -> Outcomes:
    predictions = model.predict(feature_matrix)
    decisions = (
        model.predict_class_indices(feature_matrix, predictions)
        if _has_discrete_outcome(model)
        else None
    )
    return Outcomes(predictions, decisions)


def _build_background_index(
    model: Model,
    data: ExplanationData,
    weights: Floats,
    outputs: list[int],
    tolerance: float | None,
) -> BackgroundIndex:
    feature_matrix = data.background.feature_matrix
    outcomes = _predict_outcomes(model, feature_matrix)
    metric = DistanceMetric(data.columns, data.groups, feature_matrix, weights)
    tolerances = compute_std(outcomes.predictions[:, outputs], data.background.weights) / 2
    if tolerance is not None:
        tolerances[:] = tolerance
    strata = outcomes.decisions if model.classes else None
    neighbors = NeighborSearch(metric, feature_matrix, 2 * len(data.rows), strata)
    return BackgroundIndex(metric, neighbors, outcomes, outputs, tolerances)


def _find_neighbors(
    model: Model,
    data: ExplanationData,
    background_index: BackgroundIndex,
    options: SimilarOptions,
    row_slice: slice,
) -> NeighborChunk:
    feature_matrix, background = data.rows.feature_matrix[row_slice], data.background.feature_matrix
    row_outcomes = _predict_outcomes(model, feature_matrix)
    background_outcomes = background_index.outcomes

    keys = (
        row_outcomes.get_keys(background_index.compared_outputs),
        background_outcomes.get_keys(background_index.compared_outputs),
    )
    tolerance = (
        np.zeros(keys[0].shape[1]) if _has_discrete_outcome(model) else background_index.tolerance
    )
    same = background_index.neighbor_index.find_nearest(
        feature_matrix, options.count + 1, NeighborFilter(*keys, tolerance, True)
    )
    other = background_index.neighbor_index.find_nearest(
        feature_matrix, options.count, NeighborFilter(*keys, tolerance, False)
    )
    same = _exclude_query_row(data, row_slice, same)
    group_distances = [
        background_index.metric.compute_group_distances(feature_matrix, background[indices[:, 0]])
        for indices in (same, other)
    ]
    nearest = np.column_stack([distances.sum(axis=1) for distances in group_distances])
    has_neighbor = np.column_stack([same[:, 0], other[:, 0]]) >= 0
    weighted_differences = scale_rows(
        group_distances[1] - group_distances[0], select_weights(data.rows.weights, row_slice)
    )
    return NeighborChunk(
        row_slice=row_slice,
        outcomes=row_outcomes,
        listed_outputs=select_row_outputs(
            model, options.class_, feature_matrix, row_outcomes.predictions
        ),
        same_indices=same,
        other_indices=other,
        nearest_distances=np.where(has_neighbor, nearest, np.inf),
        separation=weighted_differences[has_neighbor.all(axis=1)].sum(axis=0),
    )


def _exclude_query_row(data: ExplanationData, row_slice: slice, neighbor_indices: Ints) -> Ints:
    """Remove one neighbor of each row: the row itself if it is present, else the farthest."""
    ids, background = data.rows.ids[row_slice], data.background
    is_query_row = np.zeros(neighbor_indices.shape, dtype=bool)
    # Integer ids are row positions, which do not identify a row across two files.
    if ids.dtype.kind not in "iu" or not data.has_explicit_background:
        is_query_row = (background.ids[neighbor_indices].astype(object) == ids[:, None]) & (
            neighbor_indices >= 0
        )
        is_query_row &= ~mark_differences(
            background.feature_matrix[neighbor_indices], data.rows.feature_matrix[row_slice, None]
        ).any(axis=2)
    is_query_row[:, -1] = True
    is_kept = np.arange(neighbor_indices.shape[1]) != is_query_row.argmax(axis=1)[:, None]
    return neighbor_indices[is_kept].reshape(len(neighbor_indices), -1)


def _summarize_chunks(
    chunks: Sequence[NeighborChunk], names: list[str], weights: Floats
) -> SimilarSummary:
    nearest, separations = zip(
        *((chunk.nearest_distances, chunk.separation) for chunk in chunks), strict=True
    )
    same, other = np.concatenate(nearest).T
    means = np.sum(separations, axis=0) / (weights[np.isfinite(same + other)].sum() or 1)
    return SimilarSummary(
        same_distance=_compute_median(same, weights),
        other_distance=_compute_median(other, weights),
        nearer_to_other=int(((other < same) & (weights > 0)).sum()),
        separating=rank_by_magnitude(names, means),
    )


def _compute_median(distances: Floats, weights: Floats) -> float | None:
    """Compute the weighted median of the finite distances.

    If two values split the weight equally, return their mean.
    """
    is_used = np.isfinite(distances) & (weights > 0)
    if not is_used.any():
        return None
    lower, negated_upper = (
        compute_quantiles(sign * distances[is_used], 0.5, weights[is_used]) for sign in (1, -1)
    )
    return float(lower - negated_upper) / 2
