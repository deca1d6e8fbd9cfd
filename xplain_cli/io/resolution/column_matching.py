"""Matching columns to the statistics that a model stores, to detect a wrong column order."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from xplain_cli.data.categories import find_category_index
from xplain_cli.data.columns import Column, Floats
from xplain_cli.data.selection import sample_evenly
from xplain_cli.io.resolution.profiles import FeatureProfile, measure_column_misfit, read_profiles
from xplain_cli.io.resolution.trials import InputCandidate
from xplain_cli.models.pipelines.lineage import find_consumers

_SAMPLE_ROWS = 2000
_MIN_ROWS_FOR_UNPROFILED = 100
_MAX_COMPARED_INPUTS, _MAX_COMPARED_COLUMNS = 32, 500
_MAX_NARROW_COLUMNS = 16
_MATCH_THRESHOLD, _MISMATCH_THRESHOLD = 0.5, 1.0


def find_misordered_columns(candidate: InputCandidate) -> dict[int, int]:
    """Map each input whose column contradicts the model's statistics to a column that matches.

    Drift also departs from the statistics, but no other order corrects it, so the result is empty.
    """
    columns, parsed = candidate.model.columns, candidate.parsed
    rows = sample_evenly(max(parsed.background, parsed.data, key=len), _SAMPLE_ROWS)
    numeric_matches = _match_numeric_columns(columns, _read_column_profiles(candidate), rows)
    return _match_categorical_columns(columns, rows) | numeric_matches


def _match_numeric_columns(
    columns: Sequence[Column], profiles: dict[int, FeatureProfile], rows: Floats
) -> dict[int, int]:
    """Reassign the mismatched numeric inputs, unless chance or drift explains the matches."""

    def count_matches(input_index: int, column_indices: Sequence[int]) -> int:
        measure_misfit = partial(measure_column_misfit, profiles[input_index])
        return sum(measure_misfit(rows[:, index]) < _MATCH_THRESHOLD for index in column_indices)

    misfits = {index: measure_column_misfit(profiles[index], rows[:, index]) for index in profiles}
    mismatched = [index for index, misfit in misfits.items() if misfit > _MISMATCH_THRESHOLD]
    if not mismatched:
        return {}
    compared = mismatched[:: -(-len(mismatched) // _MAX_COMPARED_INPUTS)]
    unmatched = [index for index, misfit in misfits.items() if misfit > _MATCH_THRESHOLD]
    movable = list(unmatched)
    if len(rows) >= _MIN_ROWS_FOR_UNPROFILED:
        for index, column in enumerate(columns):
            is_unconfirmed = index not in profiles or (
                not profiles[index].is_specific and misfits[index] <= _MATCH_THRESHOLD
            )
            if column.kind == "number" and is_unconfirmed:
                movable.append(index)
    matches = _assign_columns(columns, profiles, rows, compared, movable[:_MAX_COMPARED_COLUMNS])
    is_exchange = len(matches) > 1 or any(index not in profiles for index in matches.values())
    is_wide = len(columns) > _MAX_NARROW_COLUMNS
    if not is_exchange or len(matches) < (0.85 if is_wide else 0.66) * len(compared):
        return {}
    # Matches also arise by chance in a segment, where the remaining columns depart as well.
    is_widespread = 4 * len(mismatched) >= len(profiles)
    remaining = [index for index in unmatched if index not in matches]
    if is_wide:
        # A match shows nothing where most columns are alike, as pixels are.
        sampled = range(0, len(columns), -(-len(columns) // _MAX_COMPARED_INPUTS))
        if all(count_matches(index, sampled) > max(2, len(sampled) / 5) for index in matches):
            return {}
    else:
        remaining = [index for index in remaining if not count_matches(index, unmatched)]
    is_same_population = 5 * len(remaining) <= len(profiles)
    return matches if is_widespread or is_same_population else {}


def _assign_columns(
    columns: Sequence[Column],
    profiles: dict[int, FeatureProfile],
    rows: Floats,
    input_indices: Sequence[int],
    column_indices: Sequence[int],
) -> dict[int, int]:
    """Assign columns to inputs at the minimum total misfit, and return the pairs that match."""
    from scipy.optimize import linear_sum_assignment

    def measure_cost(input_index: int, column_index: int) -> float:
        # In a segment of the population, a binary column may have another's training rate.
        if columns[input_index].is_binary and columns[column_index].is_binary:
            return np.nan
        return measure_column_misfit(profiles[input_index], rows[:, column_index])

    misfits = [[measure_cost(i, j) for j in column_indices] for i in input_indices]
    costs = np.fmin(misfits, _MISMATCH_THRESHOLD)
    return {
        input_indices[i]: column_indices[j]
        for i, j in zip(*linear_sum_assignment(costs), strict=True)
        if costs[i, j] < _MATCH_THRESHOLD
    }


def _read_column_profiles(candidate: InputCandidate) -> dict[int, FeatureProfile]:
    """Read each numeric column's profile from the first consumer that stores one."""
    columns = candidate.model.columns
    profiles: dict[int, FeatureProfile] = {}
    for consumer, column_indices in find_consumers(candidate.plan.pipeline, len(columns)):
        pending = {
            index: source
            for index, source in column_indices.items()
            if columns[source].kind == "number" and source not in profiles
        }
        stored = read_profiles(consumer) if pending else {}
        profiles |= {source: stored[index] for index, source in pending.items() if index in stored}
    return profiles


def _match_categorical_columns(columns: Sequence[Column], rows: Floats) -> dict[int, int]:
    """Map each encoded column with only unseen categories to one that has its fitted ones."""
    fitted, first_unseen = {}, {}
    for index, column in enumerate(columns):
        count = column.fitted_category_count
        if len(column.categories) > count > 0 and not (rows[:, index] < count).any():
            fitted[index], first_unseen[index] = column.categories[:count], column.categories[count]
    return {
        input_index: column_index
        for input_index, categories in fitted.items()
        for column_index, category in first_unseen.items()
        if find_category_index(str(category), categories) is not None
    }
