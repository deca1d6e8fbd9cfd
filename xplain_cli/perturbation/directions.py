"""Whether a higher or a lower value of a column would improve a row.

Reasons are worded by this direction, and counterfactuals prefer to follow it.
"""

from dataclasses import dataclass

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.selection import sample_rows
from xplain_cli.models.model import Model
from xplain_cli.perturbation.predictor import (
    PerturbationPredictor,
    PreparedRows,
    select_perturbation_predictor,
)
from xplain_cli.stats.weights import compute_quantiles, select_finite

_GRID_QUANTILES = np.linspace(0, 1, 11)
_MAX_GRID_ROWS = 5000
_CHUNKS_PER_PREPARATION = 4
"""Each column is evaluated on only some of the rows, so several chunks are prepared together."""
_MIN_GAIN_RATIO = 3
_RELATIVE_TOLERANCE = 1e-12


@dataclass(frozen=True)
class DirectionFinder:
    """Sets one column of a row to the background's deciles, and compares higher with lower."""

    predictor: PerturbationPredictor
    grids: dict[int, Floats]
    """The distinct finite deciles of each number or date column."""
    encoded_grids: Floats
    """Encoded rows that hold every column's grid, starting from the first row."""

    @classmethod
    def from_model(
        cls,
        model: Model,
        data: ExplanationData,
        row_count: int,
        columns_per_row: int,
        force_shortcuts: bool = False,
    ) -> DirectionFinder:
        """Prepare to evaluate `columns_per_row` columns for each of `row_count` rows."""
        sample = sample_rows(data.background, _MAX_GRID_ROWS, seed=0)
        grids, weights = {}, sample.weights
        for column_index, values in enumerate(sample.feature_matrix.T):
            if data.columns[column_index].is_discrete:
                continue
            finite_values, finite_weights = select_finite(values, weights)
            if len(finite_values):
                grids[column_index] = np.unique(
                    compute_quantiles(finite_values, _GRID_QUANTILES, finite_weights)
                )
        variant_count = min(columns_per_row, len(grids)) * len(_GRID_QUANTILES)
        predictor = select_perturbation_predictor(
            model, max(row_count, 1), variant_count, len(_GRID_QUANTILES), force_shortcuts
        )
        grid_rows = np.tile(data.background.feature_matrix[0], (len(_GRID_QUANTILES), 1))
        for column_index, grid in grids.items():
            grid_rows[: len(grid), column_index] = grid
        return cls(predictor, grids, predictor.encode(grid_rows))

    def find_directions(
        self, feature_matrix: Floats, is_requested: Bools, outputs: Ints | int, signs: Ints | int
    ) -> Ints:
        """Return shape (rows, columns): 1 if higher values improve a row, -1 if lower ones do.

        A row improves when its entry of `signs` times its prediction at `outputs` increases. Only
        the entries of `is_requested`, shape (rows, columns), are evaluated; others get 0.
        """
        directions = np.zeros(feature_matrix.shape, np.int8)
        row_outputs, row_signs = (np.broadcast_to(a, len(directions)) for a in (outputs, signs))
        batch_size = _CHUNKS_PER_PREPARATION * self.predictor.rows_per_chunk
        for batch in parallel.make_slices(len(feature_matrix), batch_size):
            prepared_rows = None
            for j in np.flatnonzero(is_requested[batch].any(axis=0)).tolist():
                if j not in self.grids:
                    continue
                prepared_rows = prepared_rows or self.predictor.prepare_rows(feature_matrix[batch])
                requested = np.flatnonzero(is_requested[batch, j])
                for chunk in parallel.make_slices(len(requested), self.predictor.rows_per_chunk):
                    subset = prepared_rows.select_rows(requested[chunk])
                    rows = batch.start + requested[chunk]
                    directions[rows, j] = self._compare_sides(
                        subset, feature_matrix[rows, j], j, row_outputs[rows], row_signs[rows]
                    )
        return directions

    def _compare_sides(
        self,
        prepared_rows: PreparedRows,
        values: Floats,
        column_index: int,
        outputs: Ints,
        signs: Ints,
    ) -> Ints:
        grid, rows = self.grids[column_index][:, None], np.arange(len(values))
        original = prepared_rows.predictions[rows, outputs]
        perturbed = prepared_rows.predict_grid([column_index], self.encoded_grids[: len(grid)])
        improvements = signs * (perturbed[:, rows, outputs] - original)
        higher, lower = (
            (improvements * is_on_side).sum(axis=0) / np.maximum(is_on_side.sum(axis=0), 1)
            for is_on_side in (grid > values, grid < values)
        )
        tolerance = _RELATIVE_TOLERANCE * np.abs(original)
        prefers_higher = higher > np.maximum(tolerance, _MIN_GAIN_RATIO * lower)
        prefers_lower = lower > np.maximum(tolerance, _MIN_GAIN_RATIO * higher)
        return prefers_higher.astype(np.int8) - prefers_lower
