"""Ranking of each row's features by their SHAP values toward refusal."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.models.model import Model

_MIN_RELATIVE_EFFECT = 1e-4
"""A fraction of the row's largest value, just above the rounding error of float32 sums."""
_Z_SCORE = 2


@dataclass(frozen=True)
class ReasonRanking:
    """Arrays have shape (rows, reasons), with the strongest reason first."""

    group_indices: Ints
    """-1 after a row's last reason."""
    effects: Floats
    near_ties: Bools


def mark_eligible_features(model: Model, names: Sequence[str]) -> Bools:
    """Mark the `names` that can be reasons: all but pure --exposure and --offset columns."""
    offset_names = {column.name for column in model.columns[len(model.without_offset.columns) :]}
    return np.array([name not in offset_names for name in names])


def rank_reasons(
    effects: Floats, errors: Floats | None, top: int, tie: float, code_groups: Sequence[list[int]]
) -> ReasonRanking:
    """Select each row's `top` largest positive effects, and mark near-ties.

    `effects` and their standard `errors` have shape (rows, feature groups); effects are positive
    toward refusal. Of the feature groups in each of `code_groups`, only the strongest is kept.
    """
    errors = np.zeros_like(effects) if errors is None else errors
    # An effect within the noise may have either sign, so it is discarded.
    min_effect = _MIN_RELATIVE_EFFECT * np.abs(effects).max(axis=1, keepdims=True, initial=0)
    adverse_effects = np.where(effects > np.maximum(min_effect, _Z_SCORE * errors), effects, 0)
    for group_indices in code_groups:
        strongest = adverse_effects[:, group_indices].argmax(axis=1)
        adverse_effects[:, group_indices] *= strongest[:, None] == np.arange(len(group_indices))
    order = np.argsort(-adverse_effects, axis=1, kind="stable")[:, : top + 1]
    ranked_effects = np.take_along_axis(adverse_effects, order, 1)
    errors = np.take_along_axis(errors, order, 1)
    uncertainty = _Z_SCORE * np.hypot(errors[:, :-1], errors[:, 1:])
    differences = ranked_effects[:, :-1] - ranked_effects[:, 1:]
    is_tied_with_next = (ranked_effects[:, 1:] > 0) & (
        differences <= np.maximum(tie * ranked_effects[:, :-1], uncertainty)
    )
    near_ties = np.pad(is_tied_with_next, ((0, 0), (0, 1))) | np.pad(
        is_tied_with_next, ((0, 0), (1, 0))
    )
    return ReasonRanking(
        np.where(ranked_effects > 0, order, -1)[:, :top],
        ranked_effects[:, :top],
        near_ties[:, :top],
    )
