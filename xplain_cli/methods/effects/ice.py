"""Individual conditional expectation curves, stored as arrays until written or plotted."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xplain_cli.data.columns import Floats, Ints, Label
from xplain_cli.data.dataset import Dataset
from xplain_cli.data.selection import make_even_indices
from xplain_cli.methods.effects.dependence import SweepChunk
from xplain_cli.methods.effects.grids import GridAxis
from xplain_cli.methods.effects.result import EffectsResult, IceRow
from xplain_cli.results.result import ChunkedRows
from xplain_cli.stats.weights import resample_indices


def make_ice_rows(
    chunks: Sequence[SweepChunk],
    rows: Dataset,
    axes: Sequence[GridAxis],
    labels: Sequence[Label | None],
) -> ChunkedRows[IceRow]:
    """Return a lazy sequence with one entry per row and output."""
    expand = partial(_build_ice_rows, rows.ids, axes, labels)
    return ChunkedRows(chunks, expand, len(rows) * len(labels), is_self_contained=True)


def sample_ice_curves(result: EffectsResult, max_rows: int, weights: Floats | None) -> list[Floats]:
    """Sample at most `max_rows` rows, giving shape (rows, evaluated points) for each curve."""
    if weights is None:
        row_indices = np.unique(make_even_indices(result.row_count, max_rows))
    else:
        row_indices = np.unique(resample_indices(weights, max_rows, np.random.default_rng(0)))
    if not isinstance(result.rows, ChunkedRows):
        return _stack_ice_curves(result, row_indices)
    by_chunk = []
    for chunk in result.rows.chunks:
        chunk_indices = row_indices[
            (chunk.row_slice.start <= row_indices) & (row_indices < chunk.row_slice.stop)
        ]
        by_chunk.append(
            [curves[:, chunk_indices - chunk.row_slice.start] for curves in chunk.curves]
        )
    return [curves for blocks in zip(*by_chunk, strict=True) for curves in np.hstack(blocks).T]


def _stack_ice_curves(result: EffectsResult, row_indices: Ints) -> list[Floats]:
    """Read the curves of `row_indices` from the rows of a loaded result."""
    entries = result.rows or ()
    class_count = len(entries) // result.row_count
    stacks = []
    for curve_index, curve in enumerate(result.curves):
        name, class_index = curve.feature, curve_index % class_count
        sample = [entries[row_index * class_count + class_index] for row_index in row_indices]
        points = np.array([entry.curves[name] for entry in sample])
        if curve.missing:
            points = np.column_stack([points, [entry.missing[name] for entry in sample]])
        stacks.append(points)
    return stacks


def _build_ice_rows(
    ids: NDArray[Any], axes: Sequence[GridAxis], labels: Sequence[Label | None], chunk: SweepChunk
) -> list[IceRow]:
    assert chunk.predictions is not None and chunk.decisions is not None
    entries = [
        IceRow(
            id=row_id,
            class_=label,
            decision=decision,
            prediction=prediction,
            curves={},
            centred={},
            missing={},
        )
        for row_id, decision, predictions in zip(
            ids[chunk.row_slice].tolist(),
            chunk.decisions,
            chunk.predictions.tolist(),
            strict=True,
        )
        for label, prediction in zip(labels, predictions, strict=True)
    ]
    for axis, chunk_curves in zip(axes, chunk.curves, strict=True):
        name, evaluated = axis.group.name, chunk_curves.reshape(len(chunk_curves), len(entries)).T
        curves = evaluated[:, : len(axis.points)]
        centered = (curves - curves[:, :1]).tolist()
        for entry, curve, centered_curve in zip(entries, curves.tolist(), centered, strict=True):
            entry.curves[name], entry.centred[name] = curve, centered_curve
        if axis.missing_fraction:
            for entry, value in zip(entries, evaluated[:, -1].tolist(), strict=True):
                entry.missing[name] = value
    return entries
