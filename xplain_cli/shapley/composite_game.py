"""The game of a `CompositeModel`, whose mixed rows are predicted from leaf masks."""

from dataclasses import dataclass

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.selection import make_even_indices
from xplain_cli.models.composite import CompositeModel
from xplain_cli.models.model import Model
from xplain_cli.models.verification import ShortcutMismatch
from xplain_cli.perturbation.cycles import GroupStateEncoder
from xplain_cli.shapley.game import Game
from xplain_cli.trees.kernels.leaf_masks import count_words
from xplain_cli.trees.kernels.mask_cycles import GroupStates

MIXED_ROWS_PER_CALL = 2**16
_MAX_WORDS_PER_TREE = 64
"""Beyond this, a library traverses a tree faster than its masks are combined."""
_MAX_BACKGROUND_VALUES = 50_000_000
_VERIFIED_BACKGROUND_ROWS = 1000


@dataclass(frozen=True)
class CompositeGame:
    """The background of a `Game` in the terms of `composite`, the capability of `model`."""

    model: Model
    composite: CompositeModel
    outputs: list[int]
    encoder: GroupStateEncoder
    background: GroupStates
    weights: Floats

    def compute_verified_inputs(self, feature_matrix: Floats) -> tuple[Floats, Floats]:
        """Return the inputs and the model's predictions, or raise `ShortcutMismatch`."""
        inputs, predictions = (
            self.composite.compute_inputs(feature_matrix),
            self.model.predict(feature_matrix),
        )
        margins = self.composite.compute_margins(inputs)
        if not self.composite.matches_predictions(
            margins, predictions, self.model.prediction_scale
        ):
            raise ShortcutMismatch("composite")
        return inputs, predictions


def build_composite_game(
    model: Model, composite: CompositeModel, game: Game, input_groups: Ints, outputs: list[int]
) -> tuple[CompositeGame, Floats] | None:
    """Return the game and its background's inputs, or None if their masks are too large."""
    row_width = len(input_groups) + game.player_count * (1 + len(composite.intercept))
    if len(game.background) * row_width > _MAX_BACKGROUND_VALUES or any(
        count_words(forest) > _MAX_WORDS_PER_TREE * len(forest.roots)
        for forest in composite.forests
    ):
        return None
    inputs = composite.compute_inputs(game.background)
    encoder = GroupStateEncoder(composite, input_groups, game.player_count)
    if (background := encoder.encode_background(inputs)) is None:
        return None
    composite_game = CompositeGame(model, composite, outputs, encoder, background, game.weights)
    sample_indices = make_even_indices(len(inputs), _VERIFIED_BACKGROUND_ROWS)
    composite_game.compute_verified_inputs(game.background[sample_indices])
    return composite_game, inputs
