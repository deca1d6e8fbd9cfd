"""A tree model prepared for exact search: its cells, its splits, and the goal's interval."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.methods.counterfactual.score_intervals import GoalTranslator, ScoreInterval
from xplain_cli.methods.counterfactual.search_space import SearchSpace
from xplain_cli.methods.counterfactual.tree_cells import build_cells, list_domain_inputs
from xplain_cli.models.capabilities import TreeModel
from xplain_cli.models.offsets import OffsetModel
from xplain_cli.models.verification import ShortcutMismatch, match_rows
from xplain_cli.parallel import make_slices
from xplain_cli.trees.kernels import cell_splits
from xplain_cli.trees.kernels.cell_profile import compute_profiles
from xplain_cli.trees.kernels.predict import predict_forest

_MAX_NODE_COUNT = 10_000_000
_PROFILE_VALUES_PER_BATCH = 200_000


class TreeRows(NamedTuple):
    """Rows as the kernels take them, with their goals."""

    inputs: Floats
    offsets: Floats
    """Rows × searched outputs: everything in the margin but the leaves."""
    outputs: Ints
    necessary: Floats
    """Rows × (low, high), as in `ScoreInterval`."""
    sufficient: Floats

    def take(self, selected: Ints | slice) -> TreeRows:
        return TreeRows._make(array[selected] for array in self)


class TreeSpace:
    """What all rows share in a search on trees. Its *features* are the domains of `space`."""

    def __init__(self, space: SearchSpace, trees: TreeModel, translator: GoalTranslator) -> None:
        model = space.model
        self._model, self._translator = model, translator
        self._offset = model.offset if isinstance(model, OffsetModel) else None
        self._trees = trees = model.append_terms(trees) if isinstance(model, OffsetModel) else trees
        self.has_rivals = translator.has_rivals
        self.forest, self.tree_outputs = cell_splits.concatenate_forests(
            [trees.forests[output] for output in translator.outputs]
        )
        source_indices = trees.source_column_indices
        self.cells = build_cells(space, self.forest, source_indices, trees.compute_inputs)
        self.splits = cell_splits.build_cell_splits(
            self.forest,
            cell_splits.group_splits_by_input(self.forest, len(source_indices)),
            list_domain_inputs(space, source_indices),
            [cells.inputs for cells in self.cells],
        )
        self.is_complete = all(cells.is_complete for cells in self.cells)

    def get_cell_slice(self, domain_index: int) -> slice:
        return slice(*self.splits.cell_starts[domain_index : domain_index + 2])

    def prepare_rows(
        self, feature_matrix: Floats, predictions: Floats, target_masks: Bools
    ) -> TreeRows:
        """Encode rows, after checking that the trees reproduce the model's own `predictions`."""
        model, trees, margin = self._model, self._trees, self._model.capabilities.margin
        assert margin is not None
        inputs = trees.compute_inputs(feature_matrix)
        shifts: Floats = np.zeros(predictions.shape)
        if offset := self._offset:
            shifts = offset.add_to(shifts, inputs[:, -len(offset.columns) :])
        margins = shifts + np.column_stack([predict_forest(f, inputs) for f in trees.forests])
        if not match_rows(margin.link(margins), predictions, model.prediction_scale):
            expected = model.capabilities.predict_verified_margins(feature_matrix, predictions)
            if not match_rows(margins, expected, trees.scale):
                raise ShortcutMismatch("trees")
        shifts += [forest.offset for forest in trees.forests]
        intervals = ScoreInterval._make(
            map(np.array, zip(*map(self._translator.get_interval, target_masks), strict=True))
        )
        offsets = np.ascontiguousarray(shifts[:, self._translator.outputs] + intervals.tie_breaks)
        return TreeRows(inputs, offsets, *map(np.asarray, intervals[:3]))

    def iter_profiles(
        self, rows: TreeRows, domains: Ints
    ) -> Iterator[tuple[slice, Floats, Floats]]:
        """Yield batches of `rows`, their scores, and rows × cells of scores after one change.

        `domains` names the domain to change in each row, or `ALL_FEATURES`.
        """
        width = self.splits.cell_starts[-1] * rows.offsets.shape[1]
        for batch in make_slices(len(domains), max(1, _PROFILE_VALUES_PER_BATCH // width)):
            sums, profiles = compute_profiles(
                self.forest, self.splits, self.tree_outputs, rows.inputs[batch], domains[batch]
            )
            scores = self._compute_scores(sums[:, :, None], rows.take(batch))[:, 0]
            yield batch, scores, self._compute_scores(profiles, rows.take(batch))

    def _compute_scores(self, sums: Floats, rows: TreeRows) -> Floats:
        """Map rows × outputs × cells of `sums`, which it overwrites, to rows × cells of scores."""
        sums += rows.offsets[:, :, None]
        targets = (np.arange(len(sums)), rows.outputs)
        scores = sums[targets]
        if self.has_rivals:
            sums[targets] = -np.inf
            scores -= sums.max(axis=1)
        return scores


def build_tree_space(space: SearchSpace, trees: TreeModel, decisions: Ints) -> TreeSpace | None:
    """Return None if the goal is no interval of margins, or the trees exceed `_MAX_NODE_COUNT`.

    `decisions` are those of the background.
    """
    translator = GoalTranslator(space.model, trees, space.goal, decisions)
    node_count = sum(len(trees.forests[output].left) for output in translator.outputs)
    if not translator.is_supported or node_count > _MAX_NODE_COUNT:
        return None
    return TreeSpace(space, trees, translator)
