"""Computation of SHAP values in chunks, and of their summary."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xplain_cli import parallel
from xplain_cli.data.columns import Floats, Ints, Value
from xplain_cli.data.dataset import Dataset, ExplanationData
from xplain_cli.data.segments import segment_rows
from xplain_cli.exceptions import InputError
from xplain_cli.methods.shap import validation
from xplain_cli.methods.shap.aggregation import build_summaries
from xplain_cli.methods.shap.options import ShapOptions
from xplain_cli.methods.shap.result import ShapResult, ShapRow, ShapSegment
from xplain_cli.models.model import Model
from xplain_cli.models.output_selection import select_outputs, select_row_outputs
from xplain_cli.results.columnar import ColumnarBatch, to_column
from xplain_cli.results.result import ChunkedRows, Explains
from xplain_cli.results.segments import list_segment_fields
from xplain_cli.shapley.dispatch import get_attribution_unit, select_explainer
from xplain_cli.shapley.explainer import Attribution, Explainer, ShapleyConfig
from xplain_cli.stats.segment_means import SegmentAverager

_PREFETCH_CHUNK_SIZE, _MAX_PREFETCHED_VALUES = 8192, 2**18


@dataclass(frozen=True)
class ShapChunk:
    """The results of consecutive rows, for every output that the summary covers."""

    row_slice: slice
    attribution: Attribution
    base_values: Floats
    """Shape (outputs,)."""
    predictions: Floats
    """Shape (rows, outputs), in the unit of the attribution."""
    decisions: NDArray[Any]
    """Shape (rows,)."""
    row_output_indices: Ints
    """Shape (rows, entries per row): indices of the outputs that `ShapResult.rows` lists."""


def compute(model: Model, data: ExplanationData, options: ShapOptions) -> ShapResult:
    """Compute the SHAP values of `data.rows`, one for each feature group and selected output."""
    if options.unit == "probability" and model.unit != "probability":
        raise InputError(
            f"--unit probability requires a classifier with predict_proba; this model outputs a "
            f"{model.unit.replace('_', ' ')}. Omit --unit."
        )
    outputs = select_outputs(model, options.class_)
    names = [group.name for group in data.groups]
    dependence = validation.resolve_dependence_features(options, names)
    if options.interactions:
        validation.validate_interaction_size(len(data.rows), len(outputs), len(names))
    segmentation = segment_rows(data.rows, options.by, options.bins)
    feature_matrix = data.rows.feature_matrix
    # Preparing an explainer mostly holds the GIL, so other threads meanwhile predict the rows.
    with parallel.prefetch_chunks(
        lambda row_slice: model.predict(feature_matrix[row_slice]),
        _count_prefetched_rows(model, len(feature_matrix)),
        _PREFETCH_CHUNK_SIZE,
    ) as prefetched:
        explainer = _build_explainer(model, data, options, outputs)
    leading_predictions = np.vstack(prefetched or [np.empty((0, 0))])
    explain_chunk = partial(
        _explain_chunk,
        model,
        explainer,
        feature_matrix,
        leading_predictions,
        outputs,
        options.class_,
    )
    chunks = parallel.map_chunks(
        explain_chunk, len(data.rows), explainer.rows_per_chunk, "SHAP values"
    )
    imprecise_count = 0
    if not explainer.exact:
        imprecise_count = sum(
            validation.count_imprecise_rows(chunk.attribution, options.precision)
            for chunk in chunks
        )
    labels = [model.labels[output] for output in outputs]
    summary, *segment_summaries = build_summaries(
        ((chunk.row_slice, chunk.attribution) for chunk in chunks),
        SegmentAverager(data.rows, segmentation),
        names,
        labels,
    )
    included_rows = replace(data.rows, source=None) if options.include_values else None
    build_rows = partial(
        _build_rows, data.rows.ids, data.rows.weights, included_rows, names, labels
    )
    entry_count = len(data.rows) * chunks[0].row_output_indices.shape[1]
    return ShapResult(
        features=names,
        explains=Explains.from_model(model, outputs, get_attribution_unit(model, explainer)),
        warnings=validation.build_precision_warnings(imprecise_count, options.precision),
        notes=[*explainer.notes],
        unmeasured_features=explainer.unmeasured_features,
        imprecise_rows=imprecise_count,
        dependence=dependence,
        method=explainer.method,
        exact=explainer.exact,
        reference=explainer.reference,
        background_rows=explainer.background_row_count,
        summary=summary,
        by=segmentation.name if segmentation else None,
        segments=[
            ShapSegment(**fields, summary=entry)
            for fields, entry in zip(
                list_segment_fields(segmentation), segment_summaries, strict=True
            )
        ],
        rows=ChunkedRows(chunks, build_rows, entry_count, is_self_contained=True),
    )


def _count_prefetched_rows(model: Model, row_count: int) -> int:
    """Return 0 for a model without a margin, whose explainer makes its own predictions."""
    if row_count < _PREFETCH_CHUNK_SIZE or model.capabilities.margin is None:
        return 0
    return min(row_count, _MAX_PREFETCHED_VALUES // len(model.labels))


def _build_explainer(
    model: Model, data: ExplanationData, options: ShapOptions, outputs: list[int]
) -> Explainer:
    config = ShapleyConfig(
        outputs=outputs,
        seed=options.seed,
        explain_prediction=options.unit != "auto",
        use_background=data.has_explicit_background,
        interactions=options.interactions,
        precision=options.precision,
        use_shap_backend=options.engine == "shap",
    )
    return select_explainer(model, data, config)


def _explain_chunk(
    model: Model,
    explainer: Explainer,
    all_features: Floats,
    leading_predictions: Floats,
    outputs: list[int],
    class_: str | None,
    row_slice: slice,
) -> ShapChunk:
    feature_matrix = all_features[row_slice]
    is_prefetched = row_slice.stop <= len(leading_predictions)
    attribution = explainer.explain(
        feature_matrix, predictions=leading_predictions[row_slice] if is_prefetched else None
    )
    predictions, explained_outputs = attribution.predictions, attribution.explained_outputs
    assert predictions is not None and explained_outputs is not None
    return ShapChunk(
        row_slice=row_slice,
        attribution=replace(attribution, predictions=None, explained_outputs=None),
        base_values=explainer.base_values,
        predictions=explained_outputs[:, outputs],
        decisions=to_column(model.predict_decisions(feature_matrix, predictions)),
        row_output_indices=np.searchsorted(
            outputs, select_row_outputs(model, class_, feature_matrix, predictions)
        ),
    )


def _build_rows(
    all_ids: NDArray[Any],
    weights: Floats | None,
    included_rows: Dataset | None,
    names: list[str],
    labels: list[Any],
    chunk: ShapChunk,
) -> ColumnarBatch[ShapRow]:
    """Expand `chunk` to one `ShapRow` for each of its rows and listed output.

    `included_rows` holds the feature values of all rows, if --include-values is given.
    """
    row_count, entries_per_row = chunk.row_output_indices.shape
    row_indices = np.repeat(np.arange(row_count), entries_per_row)
    output_indices = chunk.row_output_indices.ravel()
    indices, attribution = (row_indices, output_indices), chunk.attribution
    columns: dict[str, Any] = {
        "id": all_ids[chunk.row_slice][row_indices],
        "class_": to_column(labels)[output_indices],
        "decision": chunk.decisions[row_indices],
        "prediction": chunk.predictions[indices],
        "base_value": chunk.base_values[output_indices],
        "values": attribution.values[indices],
    }
    if weights is not None:
        columns["weight"] = weights[chunk.row_slice][row_indices]
    if attribution.errors is not None:
        columns["errors"] = attribution.errors[indices]
    if attribution.interactions is not None:
        columns["interactions"] = attribution.interactions[indices]
    if included_rows is not None:
        columns["feature_values"] = _decode_rows(included_rows, chunk.row_slice.start + row_indices)
    return ColumnarBatch(ShapRow, columns, names)


def _decode_rows(rows: Dataset, row_indices: Ints) -> list[dict[str, Value]]:
    """Decode the feature values of `row_indices`, converting each distinct value once."""
    decoded_columns = []
    for column, values in zip(rows.columns, rows.feature_matrix[row_indices].T, strict=True):
        distinct, codes = np.unique(values, return_inverse=True)
        decoded = np.array(list(map(column.decode_value, distinct.tolist())), object)
        decoded_columns.append(decoded[codes].tolist())
    names = [column.name for column in rows.columns]
    return [dict(zip(names, row, strict=True)) for row in zip(*decoded_columns, strict=True)]
