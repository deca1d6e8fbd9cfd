"""Nearest neighbors of mixtures of two rows.

A squared Euclidean or a Manhattan distance is a sum over columns, so replacing a feature group adds
one float32 vector to the distances from all training rows. A mixture whose neighbors float32 cannot
determine gets the prediction NaN.
"""

from typing import NamedTuple

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.jit import define_inner_kernel, define_kernel

PADDING_DISTANCE = 1e37
_MAX_NORM = 1e30
_ROUNDING_ERROR = 5e-7
"""A generous bound on the relative error of one float32 operation on distances."""
_MAX_BISECTION_STEPS = 64
_MAX_SURPLUS_LANES = 3


class NeighborTable(NamedTuple):
    """The training rows, padded to blocks of `lane_count` rows."""

    columns: Floats
    """Float32, shape (encoded columns, padded rows), relative to `center`."""
    center: Floats
    padding: Floats
    """Float32, shape (padded rows,): `PADDING_DISTANCE` after the last training row, else 0."""
    rows: Floats
    """Float64, shape (training rows, encoded columns)."""
    targets: Floats
    lane_count: int
    neighbor_count: int
    is_euclidean: bool
    weighs_by_distance: bool


@define_kernel()
def predict_mixtures(
    table: NeighborTable,
    row: Floats,
    input_groups: Ints,
    masks: Bools,
    background_rows: Floats,
    background_indices: Ints,
    predictions: Floats,
) -> None:
    """Fill `predictions`, shape (2, masks, outputs), for `masks` and for their complements.

    A mask takes the groups that it sets from `row`. `background_indices` must be sorted.
    """
    size, group_count = len(table.padding), masks.shape[1]
    changes = np.empty((group_count, size), np.float32)
    distances, row_distances = np.empty((2, size), np.float32), np.empty(size, np.float32)
    differs, is_present = np.empty(group_count, np.bool_), np.empty(group_count, np.bool_)
    minima = np.empty(table.lane_count, np.float32)
    lanes, candidates = np.empty(table.lane_count + 1, np.intp), np.empty(size + 1, np.intp)
    _add_scaled(row_distances, table.padding, 1, True)
    for column in range(len(row)):
        _add_column_terms(table, column, row[column], 1, row_distances)
    operation_count, magnitude = 0, 0.0
    for index in range(len(masks)):
        other = background_rows[background_indices[index]]
        if index == 0 or background_indices[index] != background_indices[index - 1]:
            magnitude = _compute_changes(table, row, other, input_groups, changes, differs)
            _add_scaled(distances[0], row_distances, 1, True)
            _add_scaled(distances[1], row_distances, 1, True)
            operation_count = 4 * len(row)
            for group in range(group_count):
                is_present[group] = True
                if differs[group]:
                    _add_scaled(distances[1], changes[group], 1, False)
        for group in range(group_count):
            if differs[group] and is_present[group] != masks[index, group]:
                _move_change(distances, changes[group], 1 if is_present[group] else 0)
                is_present[group] = masks[index, group]
                operation_count += 1
        error = _ROUNDING_ERROR * np.sqrt(operation_count)
        for side in range(2):
            is_determined = magnitude < _MAX_NORM and _select_neighbors(
                table, distances[side], error, magnitude, minima, lanes, candidates
            )
            prediction = predictions[side, index]
            total_weight = 0.0 if is_determined else np.nan
            for output in range(len(prediction)):
                prediction[output] = 0.0
            for neighbor in candidates[: table.neighbor_count if is_determined else 0]:
                weight = 1.0
                if table.weighs_by_distance:
                    first, second = (row, other) if side == 0 else (other, row)
                    weight = _compute_weight(
                        table,
                        neighbor,
                        first,
                        second,
                        input_groups,
                        masks[index],
                        error * magnitude,
                    )
                total_weight += weight
                for output in range(len(prediction)):
                    prediction[output] += weight * table.targets[neighbor, output]
            for output in range(len(prediction)):
                prediction[output] /= total_weight


@define_inner_kernel
def _add_scaled(target: Floats, source: Floats, scale: int, overwrites: bool) -> None:
    for index in range(len(target)):
        value = np.float32(scale) * source[index]
        target[index] = value if overwrites else target[index] + value


@define_inner_kernel
def _move_change(distances: Floats, change: Floats, from_side: int) -> None:
    """Move a background value from the mixture `from_side` to its complement."""
    source, target = distances[from_side], distances[1 - from_side]
    for index in range(len(change)):
        source[index] -= change[index]
        target[index] += change[index]


@define_inner_kernel
def _add_column_terms(
    table: NeighborTable, column: int, value: float, sign: int, distances: Floats
) -> None:
    centered, values = np.float32(value - table.center[column]), table.columns[column]
    for index in range(len(values)):
        difference = abs(centered - values[index])
        term = difference * difference if table.is_euclidean else difference
        distances[index] += np.float32(sign) * term


@define_inner_kernel
def _compute_changes(
    table: NeighborTable,
    row: Floats,
    other: Floats,
    input_groups: Ints,
    changes: Floats,
    differs: Bools,
) -> float:
    """Compute what taking each group from `other` adds to the distances from `row`.

    Return the sum of both rows' distances from the center, which bounds the terms that cancel.
    """
    for group in range(len(differs)):
        differs[group] = False
    magnitude = 0.0
    for column in range(len(row)):
        for value in (row[column], other[column]):
            offset = abs(value - table.center[column])
            magnitude += offset * offset if table.is_euclidean else offset
        if row[column] != other[column]:
            change = changes[input_groups[column]]
            if not differs[input_groups[column]]:
                differs[input_groups[column]] = True
                _add_scaled(change, table.padding, 0, True)
            _add_column_terms(table, column, other[column], 1, change)
            _add_column_terms(table, column, row[column], -1, change)
    return magnitude


@define_inner_kernel
def _select_neighbors(
    table: NeighborTable,
    distances: Floats,
    error: float,
    magnitude: float,
    minima: Floats,
    lanes: Ints,
    candidates: Ints,
) -> bool:
    """Put the nearest rows first in `candidates`. Return False if the next one is as near.

    A lane is every `lane_count`-th row. If k + 1 lanes have their minimum within a radius, so do
    the k + 1 nearest rows, and only those lanes need to be searched.
    """
    lane_count, neighbor_count = table.lane_count, table.neighbor_count
    _add_scaled(minima, distances, 1, True)
    for start in range(lane_count, len(distances), lane_count):
        block = distances[start : start + lane_count]
        for lane in range(lane_count):
            minima[lane] = block[lane] if block[lane] < minima[lane] else minima[lane]
    radius = _find_radius(minima, neighbor_count + 1, error * magnitude)
    selected_count = candidate_count = 0
    for lane in range(lane_count):
        lanes[np.uintp(selected_count)] = lane
        selected_count += minima[lane] <= radius
    for start in range(0, len(distances), lane_count):
        for lane in lanes[:selected_count]:
            candidates[np.uintp(candidate_count)] = start + lane
            candidate_count += distances[np.uintp(start + lane)] <= radius
    if not neighbor_count < candidate_count <= 2 * neighbor_count + 32:
        return False
    largest = next_largest = np.float32(0)
    for count in range(candidate_count, neighbor_count - 1, -1):
        next_largest, largest, farthest = largest, np.float32(-np.inf), 0
        for index in range(count):
            distance = distances[np.uintp(candidates[index])]
            farthest = index if distance > largest else farthest
            largest = distance if distance > largest else largest
        candidates[farthest], candidates[count - 1] = candidates[count - 1], candidates[farthest]
    return bool(next_largest - largest > error * (next_largest + magnitude))


@define_inner_kernel
def _find_radius(minima: Floats, min_count: int, min_radius: float) -> np.float32:
    """Bisect for a radius that holds `min_count` of the `minima`, or a few more."""
    low, high = np.float32(0), np.float32(np.inf)
    radius = np.float32(max(minima[0], min_radius))
    for _ in range(_MAX_BISECTION_STEPS):
        count = np.int32(0)
        for lane in range(len(minima)):
            count = np.int32(count + (minima[lane] <= radius))
        low, high = (radius, high) if count < min_count else (low, radius)
        if min_count <= count <= min_count + _MAX_SURPLUS_LANES:
            break
        radius = min(np.float32(0.5) * (low + high), np.float32(2) * low if low else high)
    return min(high, np.float32(_MAX_NORM))


@define_inner_kernel
def _compute_weight(
    table: NeighborTable,
    neighbor: int,
    first: Floats,
    second: Floats,
    input_groups: Ints,
    mask: Bools,
    min_distance: float,
) -> float:
    """Return the inverse distance in float64, or NaN if the estimator may round it to 0."""
    distance = 0.0
    for column in range(len(first)):
        value = first[column] if mask[input_groups[column]] else second[column]
        difference = abs(value - table.rows[neighbor, column])
        distance += difference * difference if table.is_euclidean else difference
    if distance <= min_distance:
        return np.nan
    return 1 / np.sqrt(distance) if table.is_euclidean else 1 / distance
