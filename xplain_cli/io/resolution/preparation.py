"""Preparing a loaded model and its tables for the explanation methods."""

import operator
from dataclasses import replace

import numpy as np

from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.groups import resolve_columns
from xplain_cli.data.options import DataOptions
from xplain_cli.diagnostics import Resolution
from xplain_cli.exceptions import InputError
from xplain_cli.io.models.loading import LoadedModel
from xplain_cli.io.resolution.category_inference import infer_category_strings
from xplain_cli.io.resolution.column_order import resolve_column_order
from xplain_cli.io.resolution.missing_categories import resolve_missing_categories
from xplain_cli.io.resolution.row_dependence import check_row_independence
from xplain_cli.io.resolution.text_column import check_text_column, resolve_text_column
from xplain_cli.io.resolution.threshold import resolve_threshold
from xplain_cli.io.resolution.time_zone import resolve_time_zones
from xplain_cli.io.resolution.training_setup import apply_training_setup, confirm_training_setup
from xplain_cli.io.resolution.transformer import resolve_transformer
from xplain_cli.io.resolution.trials import InputCandidate, make_plan, report_version_mismatches
from xplain_cli.io.resolution.unseen_categories import report_categories_absent_from_background
from xplain_cli.io.resolution.zeros import resolve_zeros
from xplain_cli.io.tables.loading import TableSources, make_explanation_data
from xplain_cli.models.model import Model
from xplain_cli.models.offset_options import apply_offsets
from xplain_cli.models.onnx import is_onnx_model
from xplain_cli.models.options import ModelOptions
from xplain_cli.models.pipelines.decomposition import decompose_pipeline


def prepare_inputs(
    loaded_model: LoadedModel,
    tables: TableSources,
    model_options: ModelOptions,
    data_options: DataOptions,
) -> tuple[Model, ExplanationData]:
    """Parse `tables` as the model takes them, resolving each ambiguity in turn.

    Raises InputError if the model cannot predict the rows, and AmbiguityError if an option must
    decide.
    """
    with report_version_mismatches(loaded_model):
        adapter = decompose_pipeline(loaded_model.estimator).final_adapter
    requested_options = data_options
    data_options = apply_training_setup(adapter, tables, requested_options)
    if data_options.after_step is None:
        model, data = _prepare_table_inputs(loaded_model, tables, model_options, data_options)
    else:
        from xplain_cli.io.resolution.after_step import apply_after_step

        table_options = replace(data_options, group=())
        model, data = _prepare_table_inputs(loaded_model, tables, model_options, table_options)
        model, data = apply_after_step(model, data, data_options.after_step, data_options.group)
    confirm_training_setup(adapter, model, data, requested_options)
    model.explained_rows = data.rows.feature_matrix
    return apply_offsets(model, data, data_options)


def _prepare_table_inputs(
    loaded_model: LoadedModel,
    tables: TableSources,
    model_options: ModelOptions,
    data_options: DataOptions,
) -> tuple[Model, ExplanationData]:
    plan = resolve_text_column(make_plan(loaded_model, tables, data_options), model_options)
    candidate = resolve_transformer(resolve_column_order(plan))
    candidate = resolve_missing_categories(
        _apply_inferred_category_strings(candidate, data_options)
    )
    candidate = resolve_zeros(candidate)
    resolve_time_zones(candidate)
    report_categories_absent_from_background(candidate)
    model = candidate.model
    if plan.is_opaque or is_onnx_model(loaded_model.estimator):
        check_row_independence(model)
    with report_version_mismatches(loaded_model):
        _check_probabilities(model, require_unit_sum=bool(loaded_model.version_mismatches))
    resolve_threshold(model, loaded_model.bundle_metadata.scalars, model_options)
    data = _build_labeled_data(candidate, data_options)
    check_text_column(model, data, data_options, model_options)
    if data.rows.target is not None:
        model.pipeline.final_adapter.check_target(data.rows.target)
    return model, data


def _apply_inferred_category_strings(
    candidate: InputCandidate, options: DataOptions
) -> InputCandidate:
    model = candidate.model
    text_column_indices = resolve_columns(options.text_columns, model.columns, "--text-columns")
    columns = list(model.columns)
    for column_index, column in enumerate(columns):
        is_free_text = candidate.plan.signature.get_feature_spec(
            column_index, column.key
        ).is_free_text
        if (
            column.missing_value == ""
            and not (column.fitted_category_count or is_free_text)
            and column_index not in text_column_indices
        ):
            columns[column_index] = infer_category_strings(
                replace(model, columns=columns), column_index
            )
    if all(map(operator.is_, columns, model.columns, strict=True)):
        return candidate  # whose model keeps its cached predictions
    return replace(candidate, model=replace(model, columns=columns))


def _build_labeled_data(candidate: InputCandidate, options: DataOptions) -> ExplanationData:
    """Build the data, reading --target as the bundle's encoder labels or the model's classes."""
    model, class_names = candidate.model, candidate.plan.loaded_model.bundle_metadata.class_names
    parsed = replace(candidate.parsed, columns=model.columns)
    if class_names:
        meanings = ", ".join(f"{code} is {name}" for code, name in enumerate(class_names))
        model.diagnostics.notes.append(f"Classes appear as the model's codes: {meanings}.")
    if not class_names or options.target is None:
        return make_explanation_data(parsed, model.classes, options)
    try:
        data = make_explanation_data(parsed, class_names, options)
    except InputError:
        return make_explanation_data(parsed, model.classes, options)
    evidence = "they are the classes of the bundle's LabelEncoder"
    model.diagnostics.resolutions.append(Resolution("target_labels", "encoded", evidence))
    return data


def _check_probabilities(model: Model, require_unit_sum: bool) -> None:
    if model.task != "classification" or model.unit != "probability":
        return
    probabilities = model.validation_predictions
    sums = probabilities.sum(axis=1)
    worst_sum = sums[np.abs(sums - 1).argmax()]
    if probabilities.shape[1] != len(model.classes):
        raise InputError(
            f"The model has {len(model.classes)} classes but gives {probabilities.shape[1]} "
            "probabilities for a row. Make its predict_proba and its classes_ agree."
        )
    has_wrong_sum = model.output_spec.is_normalized and abs(worst_sum - 1) > 1e-3
    if (
        probabilities.min() < -1e-6
        or probabilities.max() > 1 + 1e-6
        or (require_unit_sum and has_wrong_sum)
    ):
        raise InputError(
            "The model's probabilities are not valid: they range from "
            f"{probabilities.min():.3g} to {probabilities.max():.3g}, and a row's sum to "
            f"{worst_sum:.3g}. Check its predict_proba."
        )
    if has_wrong_sum:
        model.diagnostics.notes.append(
            f"The model's probabilities do not sum to 1: a row's is {worst_sum:.3g}."
        )
