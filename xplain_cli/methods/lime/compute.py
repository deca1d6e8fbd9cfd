"""Compute LIME explanations of tabular rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby
from typing import Any

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.data.dataset import Dataset, ExplanationData
from xplain_cli.methods.lime.decision import DecisionRule, estimate_decision_rule
from xplain_cli.methods.lime.discretizer import GroupDiscretizer, discretize_rows
from xplain_cli.methods.lime.engine import LimeEngine, LocalModels
from xplain_cli.methods.lime.neighborhood import Neighborhood, sample_neighborhood
from xplain_cli.methods.lime.options import LimeOptions
from xplain_cli.methods.lime.result import MIN_R2, LimeResult, LimeRow, LimeSummary, PlottedRow
from xplain_cli.methods.lime.shared_engine import SharedNeighborhoodEngine
from xplain_cli.models.model import Model
from xplain_cli.models.output_selection import select_outputs, select_row_outputs
from xplain_cli.results.result import ChunkedRows, Explains, rank_by_magnitude

_DEFAULT_SAMPLE_COUNTS = {"auto": 20_000, "lime": 5_000}
_MIN_BACKGROUND_ROWS = 5
_BINNING_BATCH_SIZE = 500_000


@dataclass(frozen=True)
class LimeChunk:
    """The local models of a slice of the rows, for every fitted output."""

    row_slice: slice
    fits: LocalModels
    bins: Ints
    """The row's bin for each term of `fits`."""
    predictions: Floats
    """Shape (rows, all outputs of the model)."""
    decisions: list[Any]
    reaches_decision: Bools | None
    listed_outputs: Ints
    """Shape (rows, entries per row): indices of the fitted outputs that get a result entry."""


def compute(model: Model, data: ExplanationData, options: LimeOptions) -> LimeResult:
    """Fit a local linear model for each row and explained output."""
    requested_outputs = select_outputs(model, options.class_)
    data.validate_background(_MIN_BACKGROUND_ROWS, "LIME")
    data = replace(data, background=data.background.drop_zero_weight_rows())
    data = data.merge_dummy_groups()
    discretizers = _fit_discretizers(data)
    sample_count = options.samples or _DEFAULT_SAMPLE_COUNTS[options.engine]
    # With more than two classes, the local decision needs a local model of each class.
    outputs = list(range(len(model.classes))) if len(model.classes) > 2 else requested_outputs
    neighborhood = sample_neighborhood(model, discretizers, sample_count, options.seed)
    decision_rule = (
        estimate_decision_rule(model, neighborhood, outputs[0]) if len(model.classes) == 2 else None
    )
    engine = _create_engine(model, data, neighborhood, outputs, options)

    process_chunk = partial(
        _explain_chunk,
        model,
        engine,
        discretizers,
        data.rows.feature_matrix,
        outputs,
        options.class_,
        decision_rule,
    )
    chunks = parallel.map_chunks(process_chunk, len(data.rows), engine.rows_per_chunk, "LIME")
    names = [discretizer.name for discretizer in discretizers]

    entry_count = len(data.rows) * chunks[0].listed_outputs.shape[1]
    output_indices = {
        str(model.labels[output]): outputs.index(output) for output in requested_outputs
    }
    summary = _summarize_chunks(chunks, names, output_indices, data.rows.weights)
    return LimeResult(
        features=names,
        explains=Explains.from_model(model, requested_outputs),
        notes=_describe_poor_fits(summary, entry_count),
        unmeasured_features=data.find_unmeasured_features(),
        engine=options.engine,
        samples=sample_count,
        background_rows=len(data.background),
        groups={
            discretizer.name: [bins.column.name for bins in discretizer.column_bins]
            for discretizer in discretizers
            if len(discretizer.column_bins) > 1
        },
        outputs=list(model.labels),
        pictured=_list_plotted_rows(data, chunks, engine.rows_per_chunk),
        summary=summary,
        rows=ChunkedRows(
            chunks,
            partial(_build_lime_rows, data.rows, discretizers, model.labels, outputs),
            entry_count,
        ),
    )


def _fit_discretizers(data: ExplanationData) -> list[GroupDiscretizer]:
    groups = data.groups
    background = data.background.feature_matrix
    weights = data.background.weights

    def fit_chunk(group_slice: slice) -> list[GroupDiscretizer]:
        return [
            GroupDiscretizer(group, data.columns, background, weights)
            for group in groups[group_slice]
        ]

    chunk_size = max(1, _BINNING_BATCH_SIZE // len(background))
    return list(
        chain.from_iterable(parallel.map_in_threads(fit_chunk, len(groups), chunk_size, "Binning"))
    )


def _create_engine(
    model: Model,
    data: ExplanationData,
    neighborhood: Neighborhood,
    outputs: list[int],
    options: LimeOptions,
) -> LimeEngine:
    if options.engine == "lime":
        from xplain_cli.methods.lime.lime_backend import LimePackageEngine

        return LimePackageEngine(
            model,
            neighborhood.discretizers,
            data.background,
            outputs,
            len(neighborhood),
            options.top,
            options.seed,
        )
    engine = SharedNeighborhoodEngine(model, neighborhood, outputs, options.top, options.seed)
    engine.rare_bins.precompute_differences(data.rows.feature_matrix)
    return engine


def _explain_chunk(
    model: Model,
    engine: LimeEngine,
    discretizers: Sequence[GroupDiscretizer],
    all_rows: Floats,
    outputs: list[int],
    class_: str | None,
    decision_rule: DecisionRule | None,
    row_slice: slice,
) -> LimeChunk:
    feature_matrix = all_rows[row_slice]
    bins, predictions = discretize_rows(discretizers, feature_matrix), model.predict(feature_matrix)
    fits, reaches_decision = engine.fit(feature_matrix, bins), None
    if model.classes:
        local_predictions = fits.local_predictions
        class_indices = model.predict_class_indices(feature_matrix, predictions)
        if decision_rule:
            reaches_decision = decision_rule.check_decisions(
                local_predictions[:, 0], predictions, class_indices
            )
        else:
            reaches_decision = local_predictions.argmax(axis=1) == class_indices
    return LimeChunk(
        row_slice=row_slice,
        fits=fits,
        bins=np.take_along_axis(bins[:, None], fits.group_indices, axis=2).astype(np.int32),
        predictions=predictions,
        decisions=model.predict_decisions(feature_matrix, predictions),
        reaches_decision=reaches_decision,
        listed_outputs=np.searchsorted(
            outputs, select_row_outputs(model, class_, feature_matrix, predictions)
        ),
    )


def _build_lime_rows(
    dataset: Dataset,
    discretizers: Sequence[GroupDiscretizer],
    labels: Sequence[Any],
    outputs: list[int],
    chunk: LimeChunk,
) -> list[LimeRow]:
    ids = dataset.ids[chunk.row_slice].tolist()
    feature_matrix = dataset.feature_matrix[chunk.row_slice]
    fits = chunk.fits
    indices = (
        np.repeat(np.arange(len(ids)), chunk.listed_outputs.shape[1]),
        chunk.listed_outputs.ravel(),
    )
    reaches_decision = (
        [None] * len(ids) if chunk.reaches_decision is None else chunk.reaches_decision.tolist()
    )
    arrays: list[Any] = [chunk.predictions[:, outputs], fits.local_predictions, fits.intercepts]
    arrays += [fits.r2, fits.group_indices, chunk.bins, fits.weights, fits.errors]
    entries = []
    for (
        row,
        output,
        prediction,
        local_prediction,
        intercept,
        r2,
        group_indices,
        bins,
        weights,
        errors,
    ) in zip(
        *(axis_indices.tolist() for axis_indices in indices),
        *(array[indices].tolist() for array in arrays),
        strict=True,
    ):
        names, values = [discretizers[j].name for j in group_indices], feature_matrix[row]
        conditions = [
            discretizers[j].format_condition(bin_index, values)
            for j, bin_index in zip(group_indices, bins, strict=True)
        ]
        entries.append(
            LimeRow(
                id=ids[row],
                class_=labels[outputs[output]],
                decision=chunk.decisions[row],
                prediction=prediction,
                local_prediction=local_prediction,
                intercept=intercept,
                r2=r2,
                reaches_decision=reaches_decision[row],
                trusted=r2 >= MIN_R2 and reaches_decision[row] is not False,
                weights=dict(zip(names, weights, strict=True)),
                errors=dict(zip(names, errors, strict=True)),
                conditions=dict(zip(names, conditions, strict=True)),
            )
        )
    return entries


def _summarize_chunks(
    chunks: Sequence[LimeChunk],
    names: list[str],
    output_indices: dict[str, int],
    weights: Floats | None,
) -> LimeSummary:
    """Aggregate the rows. `output_indices` maps each explained class to its fitted output."""
    mean_magnitudes = np.zeros((len(output_indices), len(names)))
    r2_chunks = []
    mismatch_chunks = []
    for chunk in chunks:
        row_weights = 1.0 if weights is None else weights[chunk.row_slice, None] / weights.mean()
        for totals, output in zip(mean_magnitudes, output_indices.values(), strict=True):
            magnitudes = row_weights * np.abs(chunk.fits.weights[:, output])
            np.add.at(totals, chunk.fits.group_indices[:, output], magnitudes)
        r2_chunks.append(np.take_along_axis(chunk.fits.r2, chunk.listed_outputs, axis=1))
        if chunk.reaches_decision is not None:
            mismatch_chunks.append(~chunk.reaches_decision.repeat(chunk.listed_outputs.shape[1]))
    r2 = np.concatenate(r2_chunks)
    mean_magnitudes /= len(r2)
    is_poor = r2.ravel() < MIN_R2
    is_mismatch = np.concatenate(mismatch_chunks) if mismatch_chunks else False
    by_class = {
        label: rank_by_magnitude(names, totals)
        for label, totals in zip(output_indices, mean_magnitudes, strict=True)
    }
    return LimeSummary(
        mean_abs=rank_by_magnitude(names, mean_magnitudes.mean(axis=0)),
        median_r2=float(np.median(r2)),
        poor_fits=int(is_poor.sum()),
        missed_decisions=int(np.sum(is_mismatch)) if mismatch_chunks else None,
        untrusted=int((is_poor | is_mismatch).sum()),
        by_class=by_class if len(output_indices) > 1 else None,
    )


def _describe_poor_fits(summary: LimeSummary, entry_count: int) -> list[str]:
    if not summary.untrusted:
        return []
    return [
        f"The local fit is poor (R² below {MIN_R2}) or misses the decision in "
        f"{summary.untrusted:,} of {entry_count:,} explanations. They have trusted: false; "
        "`xplain shap` needs no such fit."
    ]


def _list_plotted_rows(
    data: ExplanationData, chunks: Sequence[LimeChunk], rows_per_chunk: int
) -> list[PlottedRow]:
    plotted_rows = []
    for chunk_index, indices in groupby(data.plotted_row_indices, lambda i: i // rows_per_chunk):
        predictions = chunks[chunk_index].predictions  # may be read from a checkpoint
        plotted_rows += [
            PlottedRow(data.rows.get_row_id(index), predictions[index % rows_per_chunk].tolist())
            for index in indices
        ]
    return plotted_rows
