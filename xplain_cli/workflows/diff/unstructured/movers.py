"""The images or texts whose prediction changed most, with the effects of their parts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from xplain_cli import parallel
from xplain_cli.data.categories import find_category_index
from xplain_cli.data.columns import Floats
from xplain_cli.exceptions import InputError
from xplain_cli.io.results.image_result import MapResult
from xplain_cli.models.output_selection import select_outputs
from xplain_cli.workflows.diff.operands import ModelOperand, Operand
from xplain_cli.workflows.diff.options import DiffOptions
from xplain_cli.workflows.diff.pairing import RowPairing
from xplain_cli.workflows.diff.result import AttributionChange
from xplain_cli.workflows.diff.unstructured.occlusion import (
    REGION_NAMES,
    TextOccluder,
    compute_effects,
    compute_similarity,
    list_grid_regions,
)
from xplain_cli.workflows.diff.unstructured.operands import (
    SavedUnstructuredOperand,
    UnstructuredOperand,
)
from xplain_cli.workflows.diff.unstructured.result import ChangedInput

_MAX_CAUSES = 3
_MAX_OCCLUDED_MOVER_COUNT = 10


class Movers(NamedTuple):
    """The inputs whose prediction changed most, in descending order of the change."""

    entries: list[ChangedInput]
    row_indices: list[int]
    """Each entry's index in the new operand."""
    effect_unit: str | None


def find_model_movers(
    old: ModelOperand, new: ModelOperand, pairing: RowPairing, options: DiffOptions
) -> Movers:
    """Rank the rows by their most changed class, and occlude the first ones in both models."""
    unit = new.model.unit
    if old.model.unit != unit:
        raise InputError(
            f"The old model gives a {old.model.unit} and the new one a {unit}, which cannot be "
            "compared. Pass --movers 0, or for networks --outputs logits."
        )
    new_outputs = select_outputs(new.model, options.class_)
    labels = [new.model.labels[output] for output in new_outputs]
    old_outputs = [old.model.labels.index(label) for label in labels]
    old_scores, new_scores = (
        operand.model.predict(operand.data.rows.feature_matrix[indices])[:, outputs]
        for operand, indices, outputs in (
            (old, pairing.old_indices, old_outputs),
            (new, pairing.new_indices, new_outputs),
        )
    )
    differences = np.abs(new_scores - old_scores)
    pairs = _rank_changes(differences.max(axis=1), options.movers)
    if not pairs:
        return Movers([], [], None)

    def build_entry(rank: int) -> ChangedInput:
        pair, k = pairs[rank], int(differences[pairs[rank]].argmax())
        old_row, new_row = int(pairing.old_indices[pair]), int(pairing.new_indices[pair])
        predictions = float(old_scores[pair, k]), float(new_scores[pair, k])
        entry = _make_entry(old, new, old_row, new_row, labels[k], predictions)
        if not (isinstance(old, UnstructuredOperand) and isinstance(new, UnstructuredOperand)):
            return entry
        if isinstance(new.occluder, TextOccluder):
            entry = structs.replace(entry, text=new.occluder.read_text(new_row))
        if rank >= _MAX_OCCLUDED_MOVER_COUNT:
            return entry
        old_names, old_effects = compute_effects(old.occluder, old_row, old_outputs[k], unit)
        names, new_effects = compute_effects(new.occluder, new_row, new_outputs[k], unit)
        return _add_effects(entry, names, old_effects, new_effects) if names == old_names else entry

    chunks = parallel.map_chunks(
        lambda ranks: list(map(build_entry, range(len(pairs))[ranks])), len(pairs), 1, "Occlusion"
    )
    entries = [entry for chunk in chunks for entry in chunk]
    effect_unit = "log_odds" if unit == "probability" else unit
    has_effects = any(entry.effects for entry in entries)
    return Movers(
        entries, pairing.new_indices[pairs].tolist(), effect_unit if has_effects else None
    )


def find_saved_movers(
    old: SavedUnstructuredOperand,
    new: SavedUnstructuredOperand,
    pairing: RowPairing,
    options: DiffOptions,
) -> Movers:
    """Rank the entries that both results hold for one row and class, and pool their maps."""
    old_entries, new_entries = list(old.result.rows), list(new.result.rows)
    matches = []
    for old_row, new_row in np.c_[pairing.old_indices, pairing.new_indices].tolist():
        old_indices = {old_entries[k].class_: k for k in _list_entry_indices(old, old_row)}
        matches += [
            (old_indices[label], k)
            for k in _list_entry_indices(new, new_row)
            if (label := new_entries[k].class_) in old_indices and _is_selected(label, options)
        ]
    changes = [abs(new_entries[j].prediction - old_entries[i].prediction) for i, j in matches]
    has_maps = _have_aligned_maps(old.result, new.result)
    entries, row_indices = [], []
    for i, j in (matches[k] for k in _rank_changes(np.array(changes), options.movers)):
        old_row, new_row = i // old.entries_per_row, j // new.entries_per_row
        predictions = old_entries[i].prediction, new_entries[j].prediction
        entry = _make_entry(old, new, old_row, new_row, new_entries[j].class_, predictions)
        if has_maps:
            pooled = _pool_map(old.result.values[i]), _pool_map(new.result.values[j])
            entry = _add_effects(entry, REGION_NAMES, *pooled)
        entries.append(entry)
        row_indices.append(new_row)
    return Movers(entries, row_indices, new.result.explains.unit if has_maps else None)


def _rank_changes(changes: Floats, count: int) -> list[int]:
    """Return the indices of the `count` largest positive `changes`."""
    return [k for k in np.argsort(-changes, kind="stable")[:count].tolist() if changes[k] > 0]


def _make_entry(
    old: Operand, new: Operand, old_row: int, new_row: int, label: Any, predictions: Sequence[float]
) -> ChangedInput:
    return ChangedInput(
        id=new.ids[new_row],
        class_=label,
        old_prediction=predictions[0],
        new_prediction=predictions[1],
        old_decision=old.decisions[old_row],
        new_decision=new.decisions[new_row],
    )


def _add_effects(
    entry: ChangedInput, names: Sequence[str], old_effects: Floats, new_effects: Floats
) -> ChangedInput:
    effects = list(
        map(AttributionChange, names, old_effects.tolist(), new_effects.tolist(), strict=True)
    )
    direction = entry.new_prediction - entry.old_prediction
    ranked = sorted(effects, key=lambda effect: (effect.old - effect.new) * direction)
    return structs.replace(
        entry,
        effects=effects,
        causes=[
            effect for effect in ranked[:_MAX_CAUSES] if (effect.new - effect.old) * direction > 0
        ],
        similarity=compute_similarity(old_effects, new_effects),
    )


def _list_entry_indices(operand: SavedUnstructuredOperand, row: int) -> range:
    return range(row * operand.entries_per_row, (row + 1) * operand.entries_per_row)


def _is_selected(label: Any, options: DiffOptions) -> bool:
    return options.class_ in (None, "all") or find_category_index(str(options.class_), [label]) == 0


def _have_aligned_maps(old: Any, new: Any) -> bool:
    """Whether one method made both results' maps from the same part of each file."""
    if not all(isinstance(result, MapResult) and result.has_maps for result in (old, new)):
        return False
    old_key, new_key = (
        (r.command, r.method, r.maps.shape[1:3], r.preprocessing.crop) for r in (old, new)
    )
    return old_key == new_key


def _pool_map(values: Floats) -> Floats:
    """Sum a (height, width, channels) map over each grid cell."""
    return np.array(
        [values[cell].sum(dtype=float) for cell in list_grid_regions(*values.shape[:2])]
    )
