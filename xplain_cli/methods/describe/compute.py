"""Describe a model's structure and parameters, with or without data."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from xplain_cli.data.columns import Column, to_json_scalar
from xplain_cli.data.dataset import MIN_DEFAULT_BACKGROUND_ROWS, Dataset, ExplanationData
from xplain_cli.exceptions import InputError
from xplain_cli.io.models.loading import LoadedModel
from xplain_cli.io.resolution.transformer import resolve_transformer_without_data
from xplain_cli.methods.describe.coefficients import extract_coefficients
from xplain_cli.methods.describe.options import DescribeOptions
from xplain_cli.methods.describe.result import (
    DescribeResult,
    EnsembleSize,
    InputColumn,
    PathRow,
    TreeDescription,
)
from xplain_cli.methods.describe.shapes import describe_shapes
from xplain_cli.methods.describe.splits import extract_tree, measure_coverage
from xplain_cli.methods.describe.synthetic_data import (
    infer_columns,
    prepare_model_with_synthetic_data,
)
from xplain_cli.models import introspection
from xplain_cli.models.adapters import is_network
from xplain_cli.models.model import Model
from xplain_cli.models.output_selection import (
    predict_explained_rows,
    select_outputs,
)
from xplain_cli.models.pipelines.decomposition import (
    DecomposedPipeline,
    decompose_pipeline,
)
from xplain_cli.models.pipelines.lineage import infer_signature
from xplain_cli.models.text.adapters import TextAdapter
from xplain_cli.models.verification import is_close_to
from xplain_cli.results.result import ChunkedRows, Explains
from xplain_cli.results.rules import (
    Branch,
    Node,
    get_node_path,
    predict_tree,
    serialize_tree,
    traverse_tree,
)
from xplain_cli.stats.weighted_rows import simplify_weights
from xplain_cli.trees.forest import UnsupportedTreeError

_ROWS_PER_CHUNK = 10_000
_MIN_SCALE_ROWS = 10


def compute(model: Model, data: ExplanationData, options: DescribeOptions) -> DescribeResult:
    """Describe the estimator, using `data` for the scales of terms and for decision paths."""
    has_offset, model = bool(model.offset_columns), model.without_offset
    result = _describe_model(model, options)
    if has_offset:
        data = _select_leading_columns(data, len(model.columns))
        result.notes.append("This describes the estimator alone, without --exposure or --offset.")
    _add_model_parameters(result, model, data, options)
    return result


def _select_leading_columns(data: ExplanationData, column_count: int) -> ExplanationData:
    rows, background = (
        replace(
            dataset,
            columns=dataset.columns[:column_count],
            feature_matrix=dataset.feature_matrix[:, :column_count],
        )
        for dataset in (data.rows, data.background)
    )
    groups = [group for group in data.groups if max(group.column_indices) < column_count]
    return replace(data, rows=rows, background=background, groups=groups)


def compute_without_data(loaded_model: LoadedModel, options: DescribeOptions) -> DescribeResult:
    """Describe the estimator alone, evaluating it on synthetic rows where it accepts them."""
    loaded_model = resolve_transformer_without_data(loaded_model)
    pipeline = decompose_pipeline(loaded_model.estimator)
    signature = infer_signature(pipeline)
    columns = infer_columns(signature, loaded_model.feature_names)
    untyped_columns = [
        j
        for j, column in enumerate(columns)
        if not column.categories and signature.get_feature_spec(j, column.key).kind is None
    ]
    model = prepare_model_with_synthetic_data(
        loaded_model.estimator, pipeline, columns, has_names=bool(signature.names)
    )
    result = (
        _describe_model(model, options)
        if model
        else _describe_structure(loaded_model.estimator, pipeline, columns)
    )
    # A custom step that expects text or dates can accept numbers and give wrong results.
    if model and not (untyped_columns and introspection.has_custom_steps(pipeline)):
        _add_model_parameters(result, model, None, options)
    elif not (result.coefficients or result.input_kind) and (
        model is None or _is_interpretable(model, result)
    ):
        result.notes.append(
            "This model cannot be evaluated on synthetic rows. Give DATA to learn more."
        )
    for j in untyped_columns:
        result.columns[j].kind = None
    if columns and not (signature.names or loaded_model.feature_names):
        result.notes.append(
            "The model stores no column names, so they are called x0, x1 and so on."
        )
    result.add_diagnostics(loaded_model, *[model.diagnostics] if model else [])
    return result


def _describe_structure(
    estimator: Any, pipeline: DecomposedPipeline, columns: Sequence[Column]
) -> DescribeResult:
    """Describe the steps, columns and classes without running the model."""
    if isinstance(estimator, TextAdapter):
        estimator = estimator.estimator
        pipeline = decompose_pipeline(estimator)
    steps = list(introspection.iter_steps(estimator))
    classes, input_kind = introspection.get_declared_classes(pipeline), None
    final_estimator = pipeline.final_adapter.estimator
    if is_network(final_estimator):
        network, final_estimator = final_estimator, final_estimator.module
        classes = list(network.classes) if network.declared_outputs != "values" else []
        input_kind = "image" if network.image_processor else "text" if network.tokenizer else None
    return DescribeResult(
        features=[column.name for column in columns],
        explains=Explains("unknown"),
        model=type(final_estimator).__name__,
        input_kind=input_kind,
        task="classification" if classes else None,
        classes=classes,
        explained=[],
        columns=[
            InputColumn(
                column.name,
                column.kind,
                list(map(to_json_scalar, column.categories[: column.fitted_category_count])),
            )
            for column in columns
        ],
        steps=steps,
        libraries=introspection.get_installed_versions(steps),
        size=_compute_ensemble_size(pipeline),
        coefficients=pipeline.final_adapter.read_coefficients(_get_input_names(pipeline, columns)),
    )


def _describe_model(model: Model, options: DescribeOptions) -> DescribeResult:
    outputs = select_outputs(model, options.class_)
    result = _describe_structure(model.loaded_object, model.pipeline, model.columns)
    result.explains = Explains.from_model(model, outputs)
    result.explained = [model.labels[k] for k in outputs]
    result.task, result.classes = model.task, list(model.classes)
    result.multi_label = model.output_spec.is_multi_label
    tables = model.pipeline.final_adapter.read_term_tables()
    if tables and (margin := model.capabilities.margin):
        input_names = _get_input_names(model.pipeline, model.columns)
        result.additive = describe_shapes(tables, input_names, model.labels, outputs, margin.unit)
        result.explains.unit = margin.unit
        if model.pipeline.steps:
            result.notes.append("Shape functions are of the columns that the pipeline outputs.")
    return result


def _get_input_names(pipeline: DecomposedPipeline, columns: Sequence[Column]) -> list[str]:
    """Name the final estimator's inputs, which are the table's columns if no step precedes it."""
    if not pipeline.steps:
        return [column.name for column in columns]
    adapter = pipeline.final_adapter
    default_names = (f"x{j}" for j in range(adapter.get_feature_count() or 0))
    return list(map(str, adapter.get_feature_names() or default_names))


def _is_interpretable(model: Model, result: DescribeResult) -> bool:
    return bool(model.capabilities.get_linear_weights() or (result.size and result.size.trees == 1))


def _add_model_parameters(
    result: DescribeResult, model: Model, data: ExplanationData | None, options: DescribeOptions
) -> None:
    """Add a linear model's coefficients or a single tree's rules to `result`."""
    pipeline, unit = introspection.unwrap_log_target(model.pipeline) or (model.pipeline, None)
    if unit and pipeline.final_adapter.get_linear_weights():
        model = replace(model, pipeline=pipeline)
        margin = model.capabilities.margin
        if margin is None or margin.unit != "value":  # it has its own link function
            return
    if not _is_interpretable(model, result) or model.capabilities.margin is None:
        return
    scale_rows = _select_scale_rows(data) if data else None
    try:
        if result.size:
            _add_tree(result, model, data, options)
        elif linear := extract_coefficients(
            model, select_outputs(model, options.class_), scale_rows
        ):
            result.linear = linear
            result.explains.unit = linear.unit = unit or linear.unit
            if data and scale_rows:
                result.unmeasured_features = data.find_unmeasured_features()
    except InputError as error:
        model.diagnostics.warnings.append(
            f"The model's own weights or splits were not read. {error}"
        )


def _select_scale_rows(data: ExplanationData) -> Dataset | None:
    """Return the background if it has enough rows to estimate standard deviations."""
    background = simplify_weights(data).background
    min_rows = _MIN_SCALE_ROWS if data.has_explicit_background else MIN_DEFAULT_BACKGROUND_ROWS
    return background if len(background) >= min_rows else None


def _add_tree(
    result: DescribeResult, model: Model, data: ExplanationData | None, options: DescribeOptions
) -> None:
    has_covers = model.pipeline.final_adapter.has_tree_covers
    if not (has_covers or data):
        model.diagnostics.notes.append("The tree stores no training counts. Give DATA for rules.")
        return
    observed_rows = model.background
    if data and data.has_explicit_background:
        observed_rows = np.vstack([data.rows.feature_matrix, observed_rows])
    ensemble, root = model.capabilities.read_ensemble(), None
    if ensemble and model.capabilities.source_column_indices is not None:
        root = extract_tree(model, ensemble, observed_rows)
    if root is None or not is_close_to(
        predict_tree(root, observed_rows), model.predict(observed_rows)
    ):
        model.diagnostics.notes.append(
            "The tree's splits cannot be restated in the table's columns, as happens when a step "
            "mixes columns. Use `xplain surrogate`."
        )
        return
    outputs = select_outputs(model, options.class_)
    if data and not has_covers:
        measure_coverage(root, data.background)
    has_missing = np.asarray(np.isnan(observed_rows).any(axis=0))
    result.tree = TreeDescription(*serialize_tree(root, model.columns, has_missing, outputs))
    result.tree.coverage_of = "training" if has_covers else "background"
    _add_decisions(model, root, result.tree)
    if data:
        result.rows = _compute_decision_paths(
            model, data.rows, root, result.tree.nodes, options.class_
        )


def _add_decisions(model: Model, root: Branch, tree: TreeDescription) -> None:
    if model.unit != "probability" or not model.classes:
        return
    if not model.decides_from_scores:
        return  # the decision cannot be derived from the scores alone
    branches = [branch for branch, _, _ in traverse_tree(root, model.validation_rows[:0])]
    probabilities = np.array([branches[rule.node].prediction for rule in tree.rules])
    for rule, k in zip(
        tree.rules,
        model.predict_class_indices_from_inputs(None, probabilities).tolist(),
        strict=True,
    ):
        rule.decision = tree.nodes[rule.node].decision = model.classes[k]


def _compute_ensemble_size(pipeline: DecomposedPipeline) -> EnsembleSize | None:
    try:
        ensemble = pipeline.final_adapter.read_ensemble()
    except UnsupportedTreeError, AttributeError, LookupError, TypeError, ValueError:
        return None
    if ensemble is None:
        return None
    # The classes of a random forest share its trees; a booster grows some for each.
    distinct_forests = {id(forest.left): forest for forest in ensemble.forests}.values()
    leaf_count = sum(int((forest.left < 0).sum()) for forest in distinct_forests)
    return EnsembleSize(sum(len(forest.roots) for forest in distinct_forests), leaf_count)


def _compute_decision_paths(
    model: Model, rows: Dataset, root: Branch, nodes: list[Node], class_: str | None
) -> ChunkedRows[PathRow]:
    leaves = np.empty(len(rows), dtype=np.intp)
    for node_index, (branch, _, row_indices) in enumerate(traverse_tree(root, rows.feature_matrix)):
        if branch.condition is None:
            leaves[row_indices] = node_index
    predictions, decisions, listed_outputs = predict_explained_rows(
        model, class_, rows.feature_matrix
    )

    @cache
    def get_path(leaf: int) -> list[str]:
        return [nodes[node_index].condition for node_index in get_node_path(nodes, leaf)[1:]]

    def build_rows(start: int) -> list[PathRow]:
        return [
            PathRow(
                id=rows.get_row_id(i),
                class_=model.labels[k],
                decision=decisions[i],
                prediction=float(predictions[i, k]),
                node=int(leaves[i]),
                path=get_path(int(leaves[i])),
            )
            for i in range(start, min(start + _ROWS_PER_CHUNK, len(rows)))
            for k in listed_outputs[i].tolist()
        ]

    return ChunkedRows(range(0, len(rows), _ROWS_PER_CHUNK), build_rows, listed_outputs.size)
