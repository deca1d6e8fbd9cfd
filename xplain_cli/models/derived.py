"""Trees and linear models after a pipeline that derives some inputs from a few columns each."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.models import capability_detection as detection
from xplain_cli.models.adapters import get_library_name
from xplain_cli.models.base import BaseModel
from xplain_cli.models.capabilities import LinearModel, Margin, TreeModel
from xplain_cli.models.empirical_lineage import find_source_column_sets
from xplain_cli.models.pipelines.lineage import trace_output_lineages
from xplain_cli.trees.columns import extract_columns
from xplain_cli.trees.forest import UnsupportedTreeError

MAX_SOURCE_COLUMNS = 4
_MAX_LINEAR_INPUTS = 2048


@dataclass(frozen=True)
class DerivedModel:
    """A margin whose inputs, such as ratios, may each depend on several columns."""

    structure: TreeModel | LinearModel
    """Its `source_column_indices` are meaningless."""
    source_columns: Sequence[frozenset[int]]
    """For each input of `structure`, the columns of the feature matrix that it depends on."""
    compute_selected_inputs: Callable[[Floats, list[int]], Floats]
    """Maps a feature matrix to the inputs at the given indices, each of several columns.

    It skips the parts of the pipeline that none of those inputs needs.
    """


def detect_derived_model(model: BaseModel, margin: Margin) -> DerivedModel | None:
    """Return the verified structure of `model`, unless an input depends on too many columns."""
    shape = np.shape(model.transform(model.validation_rows))
    parts = _read_structure(model, margin, shape[1]) if len(shape) == 2 else None
    if parts is None:
        return None
    structure, encode_inputs = parts
    input_indices = structure.source_column_indices
    source_columns = find_source_column_sets(
        trace_output_lineages(model.pipeline, len(model.columns), shape[1]),
        input_indices,
        MAX_SOURCE_COLUMNS,
        model,
    )
    if source_columns is None:
        return None

    is_derived = np.array([len(columns) > 1 for columns in source_columns], dtype=bool)
    pruned = _skip_unneeded_branches(model, input_indices[is_derived])

    def compute_selected_inputs(feature_matrix: Floats, indices: list[int]) -> Floats:
        return encode_inputs(pruned.transform(feature_matrix), input_indices[indices])

    return DerivedModel(structure, source_columns, compute_selected_inputs)


def _read_structure(
    model: BaseModel, margin: Margin, width: int
) -> tuple[TreeModel | LinearModel, Callable[[Any, Ints], Floats]] | None:
    """Read the final estimator as if each of its `width` inputs were a column of its own.

    Also return a function that extracts some of those inputs, like `TreeEnsemble.encode_inputs`.
    """
    adapter = model.pipeline.final_adapter
    input_indices: Ints = np.arange(width)
    try:
        if ensemble := detection.read_ensemble(adapter):
            trees = detection.build_tree_model(model, ensemble, input_indices, margin)
            return trees, ensemble.encode_inputs
    except UnsupportedTreeError:
        return None
    if width > _MAX_LINEAR_INPUTS or (weights := adapter.get_linear_weights()) is None:
        return None
    linear = detection.build_linear_model(model, weights, input_indices)

    def encode_inputs(inputs: Any, indices: Ints) -> Floats:
        return detection.zero_missing_inputs(extract_columns(inputs, indices), weights)

    return (linear, encode_inputs) if detection.matches_margin(model, linear, margin) else None


def _skip_unneeded_branches(model: BaseModel, output_indices: Ints) -> BaseModel:
    """Replace with zeros each branch of a final ColumnTransformer without any `output_indices`.

    Encoding categories often takes most of a pipeline's time.
    """
    *first_steps, last_step = model.pipeline.steps
    if (get_library_name(last_step), type(last_step).__name__) != ("sklearn", "ColumnTransformer"):
        return model
    if isinstance(model.transform(model.validation_rows), pd.DataFrame):
        return model  # zeros lack the names and dtypes
    from sklearn.preprocessing import FunctionTransformer

    pruned_step = copy.copy(last_step)
    pruned_step.transformers_ = []
    for name, transformer, columns in last_step.transformers_:
        outputs = last_step.output_indices_[name]
        is_needed = ((outputs.start <= output_indices) & (output_indices < outputs.stop)).any()
        if not is_needed and outputs.stop > outputs.start:
            width = outputs.stop - outputs.start
            transformer = FunctionTransformer(partial(_make_zeros, width, last_step.sparse_output_))
        pruned_step.transformers_.append((name, transformer, columns))
    return replace(model, pipeline=replace(model.pipeline, steps=[*first_steps, pruned_step]))


def _make_zeros(width: int, is_sparse: bool, inputs: Any) -> Any:
    """A ColumnTransformer with sparse output fails unless one of its branches is sparse."""
    shape = np.shape(inputs)[0], width
    return sparse.csr_matrix(shape) if is_sparse else np.zeros(shape, order="F")
