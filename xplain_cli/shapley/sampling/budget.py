"""When a row's sampling stops: at the requested precision, or at the limit of draws."""

import numpy as np

from xplain_cli.data.columns import Bools, Floats
from xplain_cli.shapley.sampling.estimate import ShapleyEstimate

_MAX_STORED_CONTRIBUTIONS = 20_000_000
# Differences below this fraction of a prediction are attributed to the model's float32 rounding.
_RELATIVE_ROUNDING_ERROR = 1e-7


def compute_max_draws(player_count: int, values_per_player: int, budget_factor: float) -> int:
    """Return a row's limit of draws, each of which stores `values_per_player` contributions."""
    # A draw costs two predictions per player, so the budget in predictions grows with width.
    max_draws = budget_factor * np.clip(2**20 // player_count, 4096, 32768)
    return int(min(max_draws, _MAX_STORED_CONTRIBUTIONS // (player_count * values_per_player)))


def compute_error_ratios(
    estimates: list[ShapleyEstimate], is_inactive: Bools, precision: float, magnitudes: Floats
) -> tuple[Floats, Floats]:
    """Compare the estimate of each output with `precision`. `magnitudes` are the outputs' sizes.

    Returns the values and errors, shape (2, outputs, players), with no error where `is_inactive`;
    and each output's largest error as a multiple of the permitted one. If the estimates are of
    several rows, every array has an axis of rows, which follows that of the outputs.
    """
    values, errors = values_and_errors = np.stack(
        [(estimate.values, estimate.errors) for estimate in estimates], axis=1
    )
    errors[:, is_inactive] = 0
    tolerance = np.maximum(
        precision * np.abs(values).max(axis=-1), _RELATIVE_ROUNDING_ERROR * magnitudes
    )
    return values_and_errors, errors.max(axis=-1) / (tolerance + np.finfo(np.float32).tiny)
