"""Predict a function of trees at both ends of every cell of a column, to find valid ranges.

The trees' margins are constant within a cell, however narrow, and only a linear member's margin
varies. So the goal holds between two adjacent scanned values if it holds at both.
"""

import numpy as np

from xplain_cli.data.columns import Bools, Floats
from xplain_cli.methods.counterfactual.search_space import SearchSpace
from xplain_cli.methods.counterfactual.solutions import predict_outcomes
from xplain_cli.methods.counterfactual.tree_cells import build_cells
from xplain_cli.models.composite import CompositeModel
from xplain_cli.parallel import make_slices
from xplain_cli.perturbation.composite import CompositePredictor, CompositeRows
from xplain_cli.trees.kernels.cell_splits import concatenate_forests

_VALUES_PER_BATCH = 2_000_000


class RangeScanner:
    """The values to scan in each numeric domain: its candidate values and its cells' ends."""

    def __init__(self, space: SearchSpace, composite: CompositeModel) -> None:
        forest, _ = concatenate_forests(composite.forests)
        cells = build_cells(
            space, forest, composite.source_column_indices, composite.compute_inputs
        )
        self._space = space
        self.values = {
            d: np.unique(np.r_[domain.candidate_values[:, 0], cells[d].lows, cells[d].highs])
            for d, domain in enumerate(space.domains)
            if domain.scale
        }
        row_count = max(map(len, self.values.values()), default=1)
        table = np.tile(space.model.background[0], (row_count, 1))
        for domain_index, values in self.values.items():
            table[: len(values), space.domains[domain_index].columns[0]] = values
        self._predictor = CompositePredictor(space.model, composite)
        self._encoded_table = composite.compute_inputs(table)

    def prepare_rows(self, feature_matrix: Floats) -> CompositeRows:
        """Return the verified rows whose columns `mark_valid` replaces."""
        return self._predictor.prepare_rows(feature_matrix)

    def mark_valid(
        self, rows: CompositeRows, feature_matrix: Floats, target_masks: Bools, domain_index: int
    ) -> Bools:
        """Return rows × `values[domain_index]`: whether each row reaches its goal at each value."""
        space, values = self._space, self.values[domain_index]
        model, goal, (j,) = space.model, space.goal, space.domains[domain_index].columns
        is_valid = np.empty((len(values), len(feature_matrix)), dtype=bool)
        for batch in make_slices(len(values), max(_VALUES_PER_BATCH // feature_matrix.size, 1)):
            size = len(values[batch])
            if model.decides_from_scores or not goal.needs_decisions:
                predictions = np.concatenate(rows.predict_grid([j], self._encoded_table[batch]))
                decisions = space.predict_class_indices(None, predictions)
            else:
                variants = np.tile(feature_matrix, (size, 1))
                variants[:, j] = values[batch].repeat(len(feature_matrix))
                predictions, decisions = predict_outcomes(model, goal, variants)
            masks = np.tile(target_masks, (size, 1))
            is_reached = goal.assess_predictions(predictions, decisions, masks).reached
            is_valid[batch] = is_reached.reshape(size, -1)
        return is_valid.T
