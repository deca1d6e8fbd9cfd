"""Validate --exposure and --offset, and apply them to a model and its data."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from xplain_cli.data.columns import Column
from xplain_cli.data.dataset import Dataset, ExplanationData
from xplain_cli.data.groups import FeatureGroup
from xplain_cli.data.names import find_name_index
from xplain_cli.data.options import DataOptions
from xplain_cli.data.selection import make_even_indices, sample_rows
from xplain_cli.exceptions import InputError
from xplain_cli.models.capabilities import Margin
from xplain_cli.models.failure_diagnostics import report_failing_rows
from xplain_cli.models.model import Model
from xplain_cli.models.offsets import Offset, OffsetAdapter, OffsetModel, build_margin_error
from xplain_cli.models.pipelines.decomposition import DecomposedPipeline
from xplain_cli.models.verification import ShortcutMismatch

_DECISION_CHECK_ROWS = 4096


def apply_offsets(
    model: Model, data: ExplanationData, options: DataOptions
) -> tuple[Model, ExplanationData]:
    """Add --exposure and --offset to the model's margin. Without them, nothing changes."""
    names = {
        option: name for option in ("exposure", "offset") if (name := getattr(options, option))
    }
    if not names:
        return model, data
    margin = _get_checked_margin(model, data, [f"--{option}" for option in names])
    column_indices = []
    for option, name in names.items():
        index = find_name_index(name, [column.name for column in data.columns])
        if index is None:
            index, data = len(data.columns), _append_column(data, option, name)
        column_indices.append(index)
    signs = np.array([-1.0, 1.0] if model.classes else [1.0] * len(model.labels))
    default_offset = model.pipeline.final_adapter.compute_default_offset(
        model.transform(model.validation_rows)
    )
    offset = Offset(
        column_indices=column_indices,
        columns=[data.columns[j] for j in column_indices],
        is_exposure=[option == "exposure" for option in names],
        signs=signs,
        constant=-signs * default_offset,
    )
    _check_terms(offset, data, names)
    adapter, background = OffsetAdapter(model, margin, offset), data.background.feature_matrix
    row_indices = make_even_indices(len(background), len(model.validation_rows))
    changes: dict[str, Any] = {
        "pipeline": DecomposedPipeline((), adapter, adapter),
        "columns": data.columns,
        "validation_rows": np.hstack(
            [model.validation_rows, background[row_indices, len(model.columns) :]]
        ),
        "background": background,
        "explained_rows": data.rows.feature_matrix,
    }
    inherited = {field.name: getattr(model, field.name) for field in fields(Model)}
    return OffsetModel(**inherited | changes, estimator_model=model, offset=offset), data


def _get_checked_margin(model: Model, data: ExplanationData, flags: list[str]) -> Margin:
    margin, flag = model.capabilities.margin, flags[0]
    if margin is None or margin.unit in ("probability", "path_length"):
        raise build_margin_error(flag)
    margins: Any = model.pipeline.final_adapter.predict_margin(
        model.transform(model.validation_rows)
    )
    if model.classes and np.size(margins) != len(model.validation_rows):
        raise InputError(
            f"{flag} gives one value per row, and the model has a margin for each of its "
            f"{len(model.classes)} classes. Leave it out."
        )
    if "--exposure" in flags and margin.unit != "log":
        raise InputError(
            "--exposure needs a model with a log link, such as a Poisson, gamma or Tweedie one; "
            f"this model's margin has the unit {margin.unit!r}. To add a column to that margin "
            "as it is, use --offset."
        )
    with report_failing_rows(model, data):
        try:
            rows = data.rows.feature_matrix
            model.capabilities.predict_verified_margins(rows, model.predict(rows))
        except ShortcutMismatch:
            raise build_margin_error(flag) from None
        if model.classes and not _uses_score_decision_rule(model, data.background):
            raise InputError(
                f"{flag} cannot be passed to this model's own decision rule. Give the probability "
                "at which it decides with --threshold."
            )
    return margin


def _uses_score_decision_rule(model: Model, background: Dataset) -> bool:
    """Whether the decision is the class with the largest score, or follows from --threshold."""
    if model.decides_from_scores:
        return True
    if model.has_decision_wrapper:
        return False
    feature_matrix = sample_rows(background, _DECISION_CHECK_ROWS, seed=0).feature_matrix
    scores = model.predict(feature_matrix)
    decisions = model.predict_class_indices(feature_matrix)
    return bool((scores[np.arange(len(scores)), decisions] == scores.max(axis=1)).all())


def _append_column(data: ExplanationData, option: str, name: str) -> ExplanationData:
    """Append the values of the `Dataset` attribute `option` as a column and a group."""
    if name in (group.name for group in data.groups):
        raise InputError(f"--group: the name {name!r} is taken by --{option}. Choose another.")
    background_values = getattr(data.background, option)
    decimals = next(
        (n for n in range(6) if np.array_equal(background_values.round(n), background_values)), 6
    )
    columns = [*data.columns, Column(name, name, decimals=decimals)]

    def extend_dataset(dataset: Dataset) -> Dataset:
        feature_matrix = np.column_stack([dataset.feature_matrix, getattr(dataset, option)])
        return replace(dataset, columns=columns, feature_matrix=feature_matrix)

    background = extend_dataset(data.background)
    return replace(
        data,
        rows=background if data.rows is data.background else extend_dataset(data.rows),
        background=background,
        groups=[*data.groups, FeatureGroup(name, (len(columns) - 1,))],
    )


def _check_terms(offset: Offset, data: ExplanationData, names: dict[str, str]) -> None:
    """An input of the estimator is parsed as the estimator takes it, which may be as text."""
    for (option, name), j in zip(names.items(), offset.column_indices, strict=True):
        for dataset in (data.rows, data.background):
            values = pd.Series(
                data.columns[j].to_model_input(dataset.feature_matrix[:, j]), dtype=object
            )
            if not np.allclose(pd.to_numeric(values, errors="coerce"), getattr(dataset, option)):
                raise InputError(
                    f"--{option} {name!r} is also an input of the model, which does not take it as "
                    "these numbers. Copy it to a column with another name, and pass that."
                )
