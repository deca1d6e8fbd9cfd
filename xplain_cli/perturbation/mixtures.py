"""Predict rows that take each column from any background row, without calls to the model."""

from dataclasses import dataclass

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.models.composite import CompositeModel
from xplain_cli.models.model import Model
from xplain_cli.models.verification import ShortcutMismatch
from xplain_cli.perturbation.cycles import GroupStateEncoder
from xplain_cli.trees.kernels.leaf_masks import LeafValues, count_words
from xplain_cli.trees.kernels.mask_cycles import GroupStates
from xplain_cli.trees.kernels.mask_mixtures import compute_mixture_margins

_MAX_WORDS_PER_TREE = 256
"""Summed over the columns. Beyond this, a library traverses a tree faster."""
_MAX_BACKGROUND_VALUES = 20_000_000
_VERIFIED_ROW_COUNT = 1000


@dataclass(frozen=True)
class MixturePredictor:
    """The background of a `CompositeModel`, as a leaf mask and linear terms for each value."""

    composite: CompositeModel
    leaves: LeafValues
    background: GroupStates

    def compute_margins(self, source_indices: Ints) -> Floats:
        """Return rows × margins, given rows × columns of indices into the background."""
        return compute_mixture_margins(self.leaves, self.background, source_indices)

    def predict_rows(self, source_indices: Ints) -> Floats:
        """Return rows × outputs, given rows × columns of indices into the background."""
        return self.composite.link(self.compute_margins(source_indices))


def should_use_masks(composite: CompositeModel, group_count: int) -> bool:
    """Return whether combining `group_count` leaf masks is faster than traversing the trees."""
    return all(
        count_words(forest) * group_count <= _MAX_WORDS_PER_TREE * len(forest.roots)
        for forest in composite.forests
    )


def build_mixture_predictor(model: Model, background: Floats) -> MixturePredictor | None:
    """Return None if the model has no trees, or if the masks of `background` are too large.

    Raise `ShortcutMismatch` if random mixtures do not get the model's own predictions.
    """
    composite, (row_count, column_count) = model.capabilities.composite, background.shape
    if not (composite and composite.forests):
        return None
    row_width = len(composite.source_column_indices) + column_count * (1 + len(composite.intercept))
    if row_count * row_width > _MAX_BACKGROUND_VALUES or not should_use_masks(
        composite, column_count
    ):
        return None
    encoder = GroupStateEncoder(composite, composite.source_column_indices, column_count)
    if (states := encoder.encode_background(composite.compute_inputs(background))) is None:
        return None
    predictor = MixturePredictor(composite, encoder.leaves, states)
    indices = np.random.default_rng(0).integers(row_count, size=(_VERIFIED_ROW_COUNT, column_count))
    expected = model.predict(np.take_along_axis(background, indices, axis=0))
    margins = predictor.compute_margins(indices)
    if not composite.matches_predictions(margins, expected, model.prediction_scale):
        raise ShortcutMismatch("composite")
    return predictor
