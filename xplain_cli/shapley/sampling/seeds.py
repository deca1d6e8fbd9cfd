"""Random generators that depend on a row's values, not on its index or its batch."""

import hashlib

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.shapley.game import Game


class RowSeeder:
    """Derives each row's generator from `seed` and a hash of the row."""

    def __init__(self, game: Game, data: ExplanationData, seed: int) -> None:
        self._seed = seed
        self._background_categories = {
            index: np.unique(game.background[:, index])
            for index, column in enumerate(data.columns)
            if column.kind == "category"
        }

    def create_generators(self, feature_matrix: Floats) -> list[np.random.Generator]:
        """Return a generator for each row of `feature_matrix`, shape (rows, columns)."""
        canonical = np.where(np.isnan(feature_matrix), np.nan, feature_matrix + 0.0)
        for column, categories in self._background_categories.items():
            # The codes of other categories depend on which rows are explained.
            canonical[~np.isin(canonical[:, column], categories), column] = np.nan
        digests = (hashlib.sha256(row.tobytes()).digest()[:8] for row in canonical)
        return [np.random.default_rng([self._seed, int.from_bytes(digest)]) for digest in digests]
