"""Comparing the decisions of two operands on images or text."""

from dataclasses import replace
from typing import Any

import numpy as np

from xplain_cli.exceptions import InputError
from xplain_cli.results.plot_data import PlotData
from xplain_cli.results.result import Explains
from xplain_cli.stats.weights import compute_mean, select_weights
from xplain_cli.workflows.diff.alignment import combine_diagnostics, validate_comparable
from xplain_cli.workflows.diff.compute import compute_decision_shares, count_flips
from xplain_cli.workflows.diff.operands import ModelOperand, Operand
from xplain_cli.workflows.diff.options import DiffOptions
from xplain_cli.workflows.diff.pairing import (
    UNPAIRED_MESSAGE,
    mark_flips,
    pair_rows,
    validate_tolerance,
)
from xplain_cli.workflows.diff.unstructured.movers import (
    Movers,
    find_model_movers,
    find_saved_movers,
)
from xplain_cli.workflows.diff.unstructured.occlusion import ImageOccluder
from xplain_cli.workflows.diff.unstructured.operands import (
    SavedUnstructuredOperand,
    UnstructuredOperand,
    get_input_kind,
)
from xplain_cli.workflows.diff.unstructured.result import AccuracyChange, UnstructuredDiffResult

PLOTTED_MOVER_COUNT = 5
_THUMBNAIL_SIZE = (320, 320)
_DECISIONS_ONLY_NOTE = (
    "Only decisions are compared. For predictions and maps, give two models, or two results of one "
    "command in one unit."
)
_SAVED_CLASS_NOTE = (
    "A saved row holds only the classes that were explained, so rows that flip may be missing from "
    "the movers."
)


def compare_unstructured(
    old: Operand, new: Operand, options: DiffOptions
) -> UnstructuredDiffResult:
    """Compare `old` with `new`, at least one of which is on images or text."""
    validate_input_kinds(old, new)
    # Two saved results may show only a few of many classes, and none in common.
    if old.task != new.task or isinstance(old, ModelOperand) or isinstance(new, ModelOperand):
        validate_comparable(old, new)
    validate_tolerance(options.tolerance, new)
    pairing, diagnostics = pair_rows(old, new), combine_diagnostics(old, new)
    flips = mark_flips(old, new, pairing, options.tolerance) if pairing else None
    movers = Movers([], [], None)
    if pairing is None:
        diagnostics.notes.append(f"Only the decisions' shares are compared. {UNPAIRED_MESSAGE}")
    elif isinstance(old, ModelOperand) and isinstance(new, ModelOperand):
        movers = find_model_movers(old, new, pairing, options) if options.movers else movers
    elif (
        isinstance(old, SavedUnstructuredOperand)
        and isinstance(new, SavedUnstructuredOperand)
        and old.units == new.units
    ):
        movers = find_saved_movers(old, new, pairing, options)
        diagnostics.notes += [_SAVED_CLASS_NOTE] * (new.result.explains.class_ is None)
    else:
        diagnostics.notes.append(_DECISIONS_ONLY_NOTE)
    if isinstance(new, ModelOperand):
        features, unit = [group.name for group in new.data.groups], new.model.unit
    else:
        features, unit = new.result.features, new.result.explains.unit
    input_kind: Any = get_input_kind(new) or get_input_kind(old)
    result = UnstructuredDiffResult(
        features=features,
        explains=Explains(unit),
        input_kind=input_kind,
        old_rows=len(old.ids),
        new_rows=len(new.ids),
        paired_by=pairing.paired_by if pairing else None,
        paired_rows=len(pairing.new_indices) if pairing else 0,
        flip_rate=float(compute_mean(flips.astype(float), pairing.weights))
        if pairing and flips is not None
        else None,
        flips=count_flips(old, new, pairing),
        decisions=compute_decision_shares(old, new),
        accuracy=_compare_accuracy(old, new),
        effect_unit=movers.effect_unit,
        movers=movers.entries,
    )
    result.add_diagnostics(diagnostics)
    if isinstance(new, UnstructuredOperand) and isinstance(new.occluder, ImageOccluder):
        result.plot_data = _collect_thumbnails(new.occluder, movers.row_indices)
    return result


def validate_input_kinds(old: Operand, new: Operand) -> None:
    """Raise if only one operand is on images. A text model may be compared with a table's."""
    old_kind, new_kind = get_input_kind(old), get_input_kind(new)
    if (old_kind == "image") != (new_kind == "image"):
        raise InputError(
            f"The old side takes {old_kind or 'table'}s and the new one {new_kind or 'table'}s. "
            "Compare models of one kind of input."
        )


def _compare_accuracy(old: Operand, new: Operand) -> AccuracyChange | None:
    if not (isinstance(old, ModelOperand) and isinstance(new, ModelOperand)):
        return None
    rows = new.data.rows
    if new.task != "classification" or rows.target is None:
        return None
    indices = np.flatnonzero(~np.isnan(rows.target[:, 0]))
    if not len(indices):
        return None
    labels = np.array(rows.get_target_values(indices, new.model.classes), object)
    old_accuracy, new_accuracy = (
        float(
            compute_mean(
                (np.array(operand.decisions, object)[indices] == labels).astype(float),
                select_weights(rows.weights, indices),
            )
        )
        for operand in (old, new)
    )
    return AccuracyChange(len(indices), old_accuracy, new_accuracy)


def _collect_thumbnails(occluder: ImageOccluder, row_indices: list[int]) -> PlotData:
    """Mover `k` has the array `image-k`: height × width × 3, as uint8."""
    arrays = {}
    for rank, row in enumerate(row_indices[:PLOTTED_MOVER_COUNT]):
        image = occluder.read_image(row).copy()
        image.thumbnail(_THUMBNAIL_SIZE)
        arrays[f"image-{rank}"] = np.asarray(image)
    return replace(PlotData.from_row_count(len(occluder.images)), arrays=arrays)
