"""Checking that two operands are comparable, and aligning their units and classes."""

from dataclasses import replace
from typing import Any

import numpy as np

from xplain_cli.data.categories import find_category_index
from xplain_cli.exceptions import InputError, format_list
from xplain_cli.results.summary import format_count
from xplain_cli.workflows.diff.attributions import (
    Attributions,
)
from xplain_cli.workflows.diff.operands import Diagnostics, ModelOperand, Operand, ResultOperand
from xplain_cli.workflows.diff.options import FlipOptions


def validate_comparable(old: Operand, new: Operand) -> None:
    """Raise unless the operands have the same task, the same outputs and compatible classes."""
    if old.task != new.task:
        raise InputError(
            f"The old side does {old.task} and the new one {new.task}. Compare models of one task."
        )
    old_count, new_count = (np.size(operand.decisions[0]) for operand in (old, new))
    if old_count != new_count:
        raise InputError(
            f"The old side has {format_count(old_count, 'output')} and the new one {new_count}. "
            "Compare models trained on the same targets."
        )
    if old.task != "classification":
        if (
            isinstance(old, ModelOperand)
            and isinstance(new, ModelOperand)
            and old.model.labels != new.model.labels
        ):
            raise InputError(
                f"The old side's outputs ({format_list(old.model.labels)}) are not the new one's "
                f"({format_list(new.model.labels)}). Compare models with the same outputs in the "
                "same order."
            )
        return
    old_classes, new_classes = _get_known_classes(old), _get_known_classes(new)
    for operand, classes, other_classes in (
        (old, old_classes, new_classes),
        (new, new_classes, old_classes),
    ):
        if (
            isinstance(operand, ModelOperand) and not other_classes <= classes
        ) or not classes & other_classes:
            raise InputError(
                f"The old side's classes ({format_list(sorted(old_classes, key=str))}) are not the "
                f"new one's ({format_list(sorted(new_classes, key=str))}). Compare models trained "
                "on the same labels."
            )


def align_attributions(
    old: Operand, new: Operand, options: FlipOptions
) -> tuple[Attributions, Attributions]:
    """Return the attributions of both operands, in one unit and for the same classes."""
    is_multi_class = (
        new.task == "classification" and len(_get_known_classes(old) | _get_known_classes(new)) > 2
    )
    old_units, new_units = (_list_units(operand, is_multi_class) for operand in (old, new))
    unit = next((unit for unit in old_units if unit in new_units), None)
    if unit is None:
        raise InputError(
            f"The old side is in {old.units[0]} and the new one in {new.units[0]}, and a saved "
            "result cannot be converted. Save results with `xplain shap --unit prediction`."
        )
    old_attributions = old.get_attributions(unit, options)
    new_attributions = new.get_attributions(unit, options)
    labels = [label for label in new_attributions.labels if label in old_attributions.labels]
    if options.class_ is not None and options.class_ != "all":
        label_index = find_category_index(options.class_, labels)
        labels = [] if label_index is None else [labels[label_index]]
    if not labels:
        raise InputError(
            f"The old side explains {format_list(old_attributions.labels)} and the new one "
            f"{format_list(new_attributions.labels)}. Choose a class that both have with --class."
        )
    return old_attributions.select_labels(labels), new_attributions.select_labels(labels)


def combine_diagnostics(old: Operand, new: Operand) -> Diagnostics:
    """Merge both operands' diagnostics, and prefix those that only the old one has."""
    old_diagnostics, new_diagnostics = old.diagnostics, new.diagnostics

    def combine_texts(old_texts: list[str], new_texts: list[str]) -> list[str]:
        return [*new_texts, *(f"Old side: {text}" for text in old_texts if text not in new_texts)]

    old_resolutions = [
        replace(resolution, subject=f"old_{resolution.subject}")
        for resolution in old_diagnostics.resolutions
        if resolution not in new_diagnostics.resolutions
    ]
    return Diagnostics(
        combine_texts(old_diagnostics.warnings, new_diagnostics.warnings),
        combine_texts(old_diagnostics.notes, new_diagnostics.notes),
        [*new_diagnostics.resolutions, *old_resolutions],
    )


def _list_units(operand: Operand, is_multi_class: bool) -> list[str]:
    """Release 0.1.0 stored the margins of a multi-class model under the unit `log_odds`."""
    if is_multi_class and isinstance(operand, ResultOperand) and operand.units == ["log_odds"]:
        return ["margin", "log_odds"]
    return operand.units


def _get_known_classes(operand: Operand) -> set[Any]:
    if isinstance(operand, ModelOperand):
        return set(operand.model.classes)
    return operand.known_classes
