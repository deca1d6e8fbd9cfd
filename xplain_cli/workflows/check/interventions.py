"""Setting a feature to each of its values in every row, for the protected and monotone rules."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from xplain_cli import parallel
from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.groups import FeatureGroup
from xplain_cli.data.selection import make_even_indices
from xplain_cli.models.capabilities import TreeModel
from xplain_cli.models.model import Model
from xplain_cli.perturbation.generic import build_rows_with_values
from xplain_cli.perturbation.predictor import (
    PerturbationPredictor,
    PreparedRows,
    select_perturbation_predictor,
)
from xplain_cli.trees.thresholds import collect_thresholds, find_intervals

_VALUE_BATCH_SIZE = 32
_MAX_BATCH_ELEMENTS = 1_000_000
_MAX_EXHAUSTIVE_CATEGORIES = 5000
_SCREENING_ROW_COUNT = 4


@dataclass(frozen=True)
class Intervention:
    """The rows to check, the values to set in `column_indices`, and a predictor for them."""

    feature_matrix: Floats
    column_indices: list[int]
    values: Floats
    """Values × `column_indices`."""
    predictor: PerturbationPredictor
    replacement_rows: Floats

    @classmethod
    def from_group(
        cls, model: Model, data: ExplanationData, group: FeatureGroup, values: Floats
    ) -> Intervention:
        """Prepare to set `group` to each of `values` in the rows of `data`."""
        feature_matrix, column_indices = data.rows.feature_matrix, list(group.column_indices)
        predictor = select_perturbation_predictor(model, len(feature_matrix), len(values))
        replacement_rows = predictor.encode(
            build_rows_with_values(feature_matrix[0], column_indices, values)
        )
        return cls(feature_matrix, column_indices, values, predictor, replacement_rows)

    def list_value_batches(self) -> list[slice]:
        """Split `values` into the slices that `predict_batch` takes."""
        return parallel.make_slices(len(self.values), _VALUE_BATCH_SIZE)

    def predict_batch(self, prepared_rows: PreparedRows, value_slice: slice) -> Floats:
        """Return values × rows × outputs, for the values in `value_slice`."""
        return prepared_rows.predict_grid(self.column_indices, self.replacement_rows[value_slice])


def collect_candidate_values(data: ExplanationData, group: FeatureGroup) -> Floats:
    """Return the values in both tables and the model's categories: values × group columns.

    They are unique and ascending, with missing last.
    """
    columns = [data.columns[j] for j in group.column_indices]
    value_blocks = [
        data.feature_matrix[:, list(group.column_indices)] for data in (data.rows, data.background)
    ]
    if len(columns) == 1 and columns[0].is_discrete:
        category_count = 2 if columns[0].is_binary else columns[0].fitted_category_count
        value_blocks.append(np.arange(category_count, dtype=float)[:, None])
    elif (
        all(column.is_binary for column in columns)
        and (np.vstack(value_blocks).sum(axis=1) <= 1).all()
    ):
        value_blocks.append(np.eye(len(columns)))  # The tables may not set every dummy.
    unique_values = pd.DataFrame(np.vstack(value_blocks)).drop_duplicates()
    return unique_values.sort_values(list(unique_values.columns)).to_numpy()


def describe_partial_coverage(tried_count: int, value_count: int, is_exhaustive: bool) -> str:
    """Return the clause that counts the values from `select_values`, or "" if they are all."""
    return "" if is_exhaustive else f", with {tried_count:,} of its {value_count:,} values tried"


def select_values(
    model: Model,
    data: ExplanationData,
    group: FeatureGroup,
    values: Floats,
    max_count: int | None,
    default_count: int,
) -> tuple[Floats, bool]:
    """Return the ordered subset of `values` to try, and whether it is equivalent to all.

    `max_count` is --max-values, and `default_count` applies without it.
    """
    count, column_indices = max_count or default_count, list(group.column_indices)
    feature_matrix = data.rows.feature_matrix
    if len(values) > count and model.capabilities.trees:
        values = values[
            _find_split_distinct_values(
                model.capabilities.trees, column_indices, values, feature_matrix[0]
            )
        ]
    is_discrete = all(data.columns[j].is_discrete for j in column_indices)
    if len(values) <= (max_count or (_MAX_EXHAUSTIVE_CATEGORIES if is_discrete else default_count)):
        return values, True
    if is_discrete:
        return values[
            _screen_categories(model, feature_matrix, column_indices, values, count)
        ], False
    grid_indices = np.linspace(0, len(values) - 2, count - 1).round().astype(int)
    return values[[*grid_indices, -1]], False


def _screen_categories(
    model: Model, feature_matrix: Floats, column_indices: list[int], values: Floats, count: int
) -> Ints:
    """Indices of the `count` values with the most extreme predictions in a few rows.

    Values with equal predictions in those rows are ranked after one representative, so that a
    large tie does not displace the values that differ.
    """
    row_indices = np.unique(make_even_indices(len(feature_matrix), _SCREENING_ROW_COUNT))

    def predict_values(value_slice: slice) -> Floats:
        variants = (
            build_rows_with_values(row, column_indices, values[value_slice])
            for row in feature_matrix[row_indices]
        )
        return np.hstack([model.predict(variant) for variant in variants])

    batch_size = max(1, _MAX_BATCH_ELEMENTS // feature_matrix.shape[1])
    predictions = np.vstack(
        parallel.map_in_threads(predict_values, len(values), batch_size, "Screening")
    )
    unique_predictions, inverse = np.unique(predictions, axis=0, return_inverse=True)
    ranks = unique_predictions.argsort(axis=0).argsort(axis=0)
    depths = np.minimum(ranks, len(unique_predictions) - 1 - ranks).min(axis=1)[inverse]
    repeat_numbers = pd.Series(inverse).groupby(inverse).cumcount().to_numpy()
    return np.sort(np.lexsort((depths, repeat_numbers))[:count])


def _find_split_distinct_values(
    trees: TreeModel, column_indices: list[int], values: Floats, row: Floats
) -> Ints:
    """Return the indices of the values that some split separates from the preceding value."""
    input_indices = np.flatnonzero(np.isin(trees.source_column_indices, column_indices))

    def compute_inputs(value_slice: slice) -> Floats:
        return trees.compute_inputs(
            build_rows_with_values(row, column_indices, values[value_slice])
        )[:, input_indices]

    batch_size = max(1, _MAX_BATCH_ELEMENTS // max(len(row), len(trees.source_column_indices)))
    inputs = np.vstack(parallel.map_in_threads(compute_inputs, len(values), batch_size))
    is_distinct = np.arange(len(values)) == 0
    thresholds_by_input = collect_thresholds(trees.forests)
    for j, input_values in zip(input_indices.tolist(), inputs.T, strict=True):
        thresholds = thresholds_by_input.get(j, np.empty(0))
        bins = input_values if thresholds is None else find_intervals(input_values, thresholds)
        is_distinct[1:] |= bins[1:] != bins[:-1]
    return np.flatnonzero(is_distinct)
