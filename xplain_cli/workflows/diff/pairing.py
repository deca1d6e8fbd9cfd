"""Pairing the rows of two operands, and finding the pairs whose decisions differ."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.exceptions import InputError
from xplain_cli.stats.weights import select_weights
from xplain_cli.workflows.diff.operands import ModelOperand, Operand

UNPAIRED_MESSAGE = (
    "Rows are paired only where both sides have the same --id column, with no id twice, or the "
    "very same data file."
)


@dataclass(frozen=True)
class RowPairing:
    """The row indices of each pair in the old and in the new operand."""

    paired_by: Literal["id", "position"]
    old_indices: Ints
    new_indices: Ints
    weights: Floats | None
    """Each pair's positive weight, from the new operand or else from the old one."""


def pair_rows(old: Operand, new: Operand) -> RowPairing | None:
    """Pair the rows by id or by position. Return None if no rows can be paired."""
    old_provenance, new_provenance = old.provenance, new.provenance
    same_id_column = (
        old_provenance.id_column and old_provenance.id_column == new_provenance.id_column
    )
    if (indices := _match_rows(old, new)) is None:
        return None
    old_indices, new_indices = indices
    weights = select_weights(new.weights, new_indices)
    if weights is None:
        weights = select_weights(old.weights, old_indices)
    if weights is not None:
        is_used = weights > 0
        old_indices, new_indices = old_indices[is_used], new_indices[is_used]
        weights = weights[is_used]
    if not len(new_indices):
        return None
    return RowPairing("id" if same_id_column else "position", old_indices, new_indices, weights)


def _match_rows(old: Operand, new: Operand) -> tuple[Ints, Ints] | None:
    old_provenance, new_provenance = old.provenance, new.provenance
    is_same_data = (
        old_provenance.data_sha256 is not None
        and old_provenance.data_sha256 == new_provenance.data_sha256
    )
    are_models = isinstance(old, ModelOperand) and isinstance(new, ModelOperand)
    has_same_rows = are_models or (
        is_same_data and old_provenance.has_all_rows and new_provenance.has_all_rows
    )
    if has_same_rows and len(old.ids) == len(new.ids):
        return np.arange(len(old.ids)), np.arange(len(new.ids))
    if old_provenance.id_column != new_provenance.id_column or not (
        old_provenance.id_column or is_same_data
    ):
        return None
    old_ids, new_ids = pd.Index(old.ids), pd.Index(new.ids)
    if not (old_ids.is_unique and new_ids.is_unique):
        return None
    old_indices = old_ids.get_indexer(new_ids)
    new_indices = np.flatnonzero(old_indices >= 0)
    return old_indices[new_indices], new_indices


def get_decision_labels(operand: Operand) -> list[Any]:
    """Return one scalar per row. A multi-label decision becomes a text such as `[0, 1, 1]`."""
    if operand.task != "multi-label classification":
        return operand.decisions
    return [str([int(label) for label in decision]) for decision in operand.decisions]


def validate_tolerance(tolerance: float | None, operand: Operand) -> None:
    """Raise if --tolerance is given for an operand that is not a regressor."""
    if tolerance is not None and operand.task != "regression":
        raise InputError(
            "--tolerance is for regressors. This model makes decisions, and only a different "
            "decision is a flip. Leave it out."
        )


def mark_flips(
    old: Operand, new: Operand, pairing: RowPairing, tolerance: float | None
) -> Bools | None:
    """Return whether each pair's decision flips, or None for a regressor without `tolerance`."""
    if new.task != "regression":
        old_labels, new_labels = (
            np.array(get_decision_labels(operand), dtype=object) for operand in (old, new)
        )
        return old_labels[pairing.old_indices] != new_labels[pairing.new_indices]
    if tolerance is None:
        return None
    differences = (
        np.array(new.decisions)[pairing.new_indices] - np.array(old.decisions)[pairing.old_indices]
    )
    return (np.abs(differences) > tolerance).reshape(len(differences), -1).any(axis=1)
