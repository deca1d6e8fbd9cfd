"""Detect a model's capabilities, and verify each on the model's validation rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.matrices import to_dense
from xplain_cli.exceptions import InputError
from xplain_cli.models import empirical_lineage
from xplain_cli.models.adapters import get_library_name
from xplain_cli.models.adapters.base import Adapter, AffineLayer, LinearWeights
from xplain_cli.models.base import BaseModel
from xplain_cli.models.capabilities import Encoding, LinearModel, Margin, TreeModel, infer_link
from xplain_cli.models.pipelines.lineage import trace_output_lineages
from xplain_cli.models.verification import is_close_to
from xplain_cli.trees.forest import Forest, TreeEnsemble, UnsupportedTreeError

_MAX_ENCODING_WIDTH = 2048
_AFFINE_TRANSFORMERS = {"PCA", "IncrementalPCA", "TruncatedSVD", "FactorAnalysis", "FastICA"}
_AFFINE_TRANSFORMERS |= {"LinearDiscriminantAnalysis", "StandardScaler", "RobustScaler"}


def find_source_column_indices(model: BaseModel) -> Ints | None:
    """Return the source column of each transformed column, or None if columns are mixed."""
    if not model.pipeline.steps:
        return np.arange(len(model.columns))
    shape = np.shape(model.transform(model.validation_rows))
    if len(shape) != 2:
        return None
    lineages = trace_output_lineages(model.pipeline, len(model.columns), shape[1])
    return empirical_lineage.find_source_column_indices(lineages, model)


def detect_encoding(model: BaseModel, source_indices: Ints | None) -> Encoding:
    """Return the encoding by the longest prefix of the pipeline that does not mix columns.

    `source_indices` are those of the whole pipeline.
    """
    steps, prefix = model.pipeline.steps, model
    for step_count in range(len(steps), 0, -1):
        if step_count < len(steps):
            prefix = replace(model, pipeline=replace(model.pipeline, steps=steps[:step_count]))
            source_indices = find_source_column_indices(prefix)
        if source_indices is None or len(source_indices) > _MAX_ENCODING_WIDTH:
            continue
        if encoding := _build_prefix_encoding(model, prefix, source_indices, steps[step_count:]):
            return encoding
    return build_identity_encoding(model)


def build_identity_encoding(model: BaseModel) -> Encoding:
    """Return the encoding that changes nothing and runs the whole model."""
    return Encoding(
        encode=np.asarray,
        source_column_indices=np.arange(len(model.columns)),
        predict=model.predict,
        predict_class_indices=model.predict_class_indices,
        predict_margin=partial(_predict_margin, model),
        remaining_steps=model.pipeline.steps,
        is_shortcut=False,
    )


def _build_prefix_encoding(
    model: BaseModel, prefix: BaseModel, source_indices: Ints, remaining_steps: Sequence[Any]
) -> Encoding | None:
    rows = model.validation_rows
    example = prefix.transform(rows)
    if isinstance(example, pd.DataFrame) and any(t.kind not in "biuf" for t in example.dtypes):
        return None

    def encode(feature_matrix: Floats) -> Floats:
        return np.asarray(to_dense(prefix.transform(feature_matrix)), np.float64)

    def to_inputs(encoded: Floats) -> Any:
        inputs: Any = encoded
        if isinstance(example, pd.DataFrame):
            inputs = pd.DataFrame(encoded, columns=example.columns, copy=False)
        elif sparse.issparse(example):  # XGBoost treats absent entries as missing, not as 0
            inputs = type(example)(_to_csr_matrix(encoded))
        return model.apply_steps(remaining_steps, inputs)

    def predict(encoded: Floats) -> Floats:
        return model.predict_from_inputs(to_inputs(encoded))

    def predict_margin(encoded: Floats) -> Floats:
        return model.predict_margin_from_inputs(to_inputs(encoded))

    def predict_class_indices(encoded: Floats, predictions: Floats | None = None) -> Ints:
        return model.predict_class_indices_from_inputs(to_inputs(encoded), predictions)

    encoding = Encoding(
        encode=partial(model.apply_in_chunks, encode),
        source_column_indices=source_indices,
        predict=partial(model.apply_in_chunks, predict),
        predict_class_indices=predict_class_indices,
        predict_margin=partial(model.apply_in_chunks, predict_margin),
        remaining_steps=remaining_steps,
    )
    try:
        is_accurate = is_close_to(encoding.predict(encode(rows)), model.validation_predictions)
    except InputError, ValueError, TypeError:  # the final estimator needs non-numeric inputs
        return None
    return encoding if is_accurate else None


def _to_csr_matrix(dense: Floats) -> Any:
    """Several times faster than scipy's conversion, which goes through the COO format."""
    row_count, width = dense.shape
    flat_indices = np.flatnonzero(dense != 0)
    starts = np.searchsorted(flat_indices, np.arange(row_count + 1) * width)
    return sparse.csr_matrix((dense.take(flat_indices), flat_indices % width, starts), dense.shape)


def _predict_margin(model: BaseModel, feature_matrix: Floats) -> Floats:
    return model.apply_in_chunks(
        lambda rows: model.predict_margin_from_inputs(model.transform(rows)), feature_matrix
    )


def detect_margin(model: BaseModel) -> Margin | None:
    """Return the model's margin, if it has one and its link function is recognized."""
    inputs, adapter = model.transform(model.validation_rows), model.pipeline.final_adapter
    if (margins := adapter.predict_margin(inputs)) is None:
        return None
    unit_and_link = adapter.get_custom_link() or infer_link(
        model.to_margins(margins, inputs), model.validation_predictions, model.unit
    )
    if unit_and_link is None:
        return None
    unit, link = unit_and_link
    return Margin(unit, partial(_predict_margin, model), link)


def read_ensemble(adapter: Adapter) -> TreeEnsemble | None:
    """Convert the estimator's trees. Raise `UnsupportedTreeError` if the conversion fails."""
    try:
        return adapter.read_ensemble()
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise UnsupportedTreeError(f"their format is unfamiliar ({error!r})") from error


def build_tree_model(
    model: BaseModel, ensemble: TreeEnsemble, source_indices: Ints | None, margin: Margin | None
) -> TreeModel:
    """Return `ensemble` as a verified `TreeModel`, or raise `UnsupportedTreeError`."""
    if source_indices is None:
        raise UnsupportedTreeError("the pipeline mixes columns before them")
    if margin is None:
        raise UnsupportedTreeError("the link from their sum to the prediction is unfamiliar")
    from xplain_cli.trees.kernels.predict import predict_forest

    # Keep only the columns that some split uses, since a sparse pipeline may have very many.
    is_used = np.zeros(len(source_indices), dtype=bool)
    for forest in ensemble.forests:
        is_used[forest.column] = True
    used_indices, renumbered = np.flatnonzero(is_used), (np.cumsum(is_used) - 1).astype(np.int32)
    forests = [forest._replace(column=renumbered[forest.column]) for forest in ensemble.forests]
    if len(forests) == 1 and len(model.labels) == 2:
        forests = [forests[0].to_negated(), forests[0]]

    def encode(inputs: Any) -> Floats:
        return np.ascontiguousarray(ensemble.encode_inputs(inputs, used_indices), np.float64)

    def compute_inputs(feature_matrix: Floats) -> Floats:
        return encode(model.transform(feature_matrix))

    scale = max(map(_compute_forest_scale, forests))
    validation_inputs = compute_inputs(model.validation_rows)
    actual = np.column_stack([predict_forest(forest, validation_inputs) for forest in forests])
    if not is_close_to(actual, margin.predict(model.validation_rows), scale):
        raise UnsupportedTreeError("what they add up to differs from the model's own prediction")
    compute_in_chunks = partial(model.apply_in_chunks, compute_inputs)
    return TreeModel(forests, compute_in_chunks, source_indices[used_indices], scale, encode)


def _compute_forest_scale(forest: Forest) -> float:
    leaf_magnitudes = np.where(forest.left < 0, np.abs(forest.value), 0)
    tree_maxima = np.maximum.reduceat(leaf_magnitudes, forest.roots)
    return abs(forest.offset) + float(np.linalg.norm(tree_maxima))


def detect_affine_layer(
    model: BaseModel, encoding: Encoding, linear: LinearModel | None, margin: Margin | None
) -> AffineLayer | None:
    """Return a layer from encoded rows to predictions, if it is accurate in float32."""
    source_indices, adapter = encoding.source_column_indices, model.pipeline.final_adapter
    if linear and (weights := adapter.get_linear_weights()) and weights.missing_value is not None:
        return None  # a missing input is not an affine function of its encoded value
    if linear and margin and np.array_equal(linear.source_column_indices, source_indices):
        layer = AffineLayer(linear.coefficients, linear.intercept, margin.link)
    elif not encoding.remaining_steps and (native := adapter.get_affine_layer(model.output_spec)):
        layer = native._replace(
            link=lambda values: model.to_predictions(native.link(values), values)
        )
    else:
        return None
    inputs = encoding.encode(model.validation_rows)
    if inputs.shape[1] != len(layer.weights) or np.isnan(inputs).any():
        return None
    reduced = layer.reduce(layer.compute_preactivations(inputs).astype(np.float32))
    actual, expected = layer.link(reduced.astype(float)), encoding.predict(inputs)
    if actual.shape != expected.shape:
        return None
    return layer if np.all(np.abs(actual - expected) <= 1e-4 * np.ptp(expected, axis=0)) else None


def build_linear_model(
    model: BaseModel, weights: LinearWeights, source_indices: Ints
) -> LinearModel:
    """Return the final estimator's `weights` with one column per output, not yet verified."""

    def compute_inputs(feature_matrix: Floats) -> Any:
        inputs = model.transform(feature_matrix)
        return zero_missing_inputs(inputs, weights)

    signs = [-1, 1] if weights.coefficients.shape[1] == 1 and len(model.labels) == 2 else [1]
    coefficients, intercept = weights.coefficients * signs, weights.intercept * signs
    return LinearModel(compute_inputs, coefficients, intercept, source_indices)


def zero_missing_inputs(inputs: Any, weights: LinearWeights) -> Any:
    """Return `inputs` as an array or a sparse matrix, with 0 for the values that `weights` skip."""
    if sparse.issparse(inputs):
        if weights.missing_value is not None:
            inputs = inputs.tocsr().astype(float)
            inputs.data = zero_missing_inputs(inputs.data, weights)
        return inputs
    values = np.asarray(inputs, dtype=float)
    if weights.missing_value is None:
        return values
    is_missing = np.isnan(values) | (values.astype(np.float32) == np.float32(weights.missing_value))
    return np.where(is_missing, 0.0, values)


def compose_affine_steps(encoding: Encoding) -> LinearModel | None:
    """Fold affine steps such as PCA into the coefficients of the linear estimator after them."""
    for step in encoding.remaining_steps:
        if get_library_name(step) != "sklearn" or type(step).__name__ not in _AFFINE_TRANSFORMERS:
            return None
    source_indices = encoding.source_column_indices
    width = len(source_indices)
    if width > _MAX_ENCODING_WIDTH:
        return None
    margins = encoding.predict_margin(np.eye(width + 1, width))  # each unit vector, then 0
    return LinearModel(encoding.encode, margins[:-1] - margins[-1], margins[-1], source_indices)


def matches_margin(model: BaseModel, linear: LinearModel, margin: Margin) -> bool:
    """Return whether `linear` reproduces `margin` on the validation rows."""
    if len(linear.coefficients) != len(linear.source_column_indices):
        return False
    actual = linear.compute_inputs(model.validation_rows) @ linear.coefficients + linear.intercept
    return is_close_to(actual, margin.predict(model.validation_rows))
