"""Compare a shortcut's predictions with the model's own, on every row that it is used for.

A mismatch raises `ShortcutMismatch`. `methods.fallback.run_with_fallback` then drops that shortcut
and restarts the work.
"""

from typing import Literal

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.models.base import BaseModel

type Shortcut = Literal[
    "margin",
    "trees",
    "native_shap",
    "linear",
    "weighted_ensemble",
    "affine_layer",
    "encoding",
    "composite",
    "derived",
    "term_tables",
    "neighbors",
]

FLOAT32_SUM_TOLERANCE = 2e-5


class ShortcutMismatch(Exception):
    """On some row, the shortcut in `args[0]` differs from the model's own prediction."""

    @property
    def shortcut(self) -> Shortcut:
        return self.args[0]


def match_rows(actual: Floats, expected: Floats, scale: Floats | float) -> bool:
    """Whether each row agrees up to the rounding of a float32 sum of terms of size `scale`.

    Each row has its own tolerance, so that one extreme row cannot hide the others' errors.
    """
    magnitudes = np.maximum(np.abs(expected), scale)
    return bool((np.abs(actual - expected) <= FLOAT32_SUM_TOLERANCE * magnitudes).all())


def verify_shortcut(
    model: BaseModel, shortcut: Shortcut, actual: Floats, predictions: Floats
) -> None:
    """Raise `ShortcutMismatch` unless `actual` matches the model's own `predictions`."""
    if not match_rows(actual, predictions, model.prediction_scale):
        raise ShortcutMismatch(shortcut)


def is_close_to(actual: Floats, expected: Floats, scale: float = 1e-30) -> bool:
    """Return whether the arrays agree up to the rounding of a float32 sum over many trees."""
    if actual.shape != expected.shape:
        return False
    return match_rows(actual, expected, max(np.abs(expected).max(), scale))
