"""Each column's mean SHAP values in a sample of every period, against one fixed background."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import Dataset, ExplanationData
from xplain_cli.data.groups import parse_groups
from xplain_cli.data.selection import sample_rows
from xplain_cli.models.model import Model
from xplain_cli.results.column_profile import MIN_DISCLOSED_ROWS
from xplain_cli.shapley.dispatch import get_attribution_unit, select_explainer
from xplain_cli.shapley.explainer import Explainer, ShapleyConfig
from xplain_cli.stats.weights import compute_effective_size, compute_mean, compute_std
from xplain_cli.workflows.monitor.options import MonitorOptions

_MAX_BACKGROUND_ROWS = 10_000
_MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE = 200, 5000
_CHUNKS_PER_SAMPLE = 4
"""An explainer sizes its chunks by their cost, so a number of chunks is a time budget."""
_MAX_REFERENCE_SAMPLE_SIZE = 2000
_ROW_PRECISION = 0.25
"""The errors of estimated rows are independent, so they average out in a mean."""


@dataclass(frozen=True)
class ShapMeans:
    """The statistics of one sample. Each list has an entry for every column."""

    unit: str | None
    size: float
    means: Sequence[float | None]
    """None if several outputs are explained, and likewise `stds`."""
    abs_means: Sequence[float | None]
    stds: Sequence[float | None]


def compute_shap_means(
    model: Model,
    data: ExplanationData,
    periods: Sequence[Dataset],
    outputs: list[int],
    options: MonitorOptions,
) -> list[ShapMeans]:
    """Return the statistics of the reference, followed by those of each of `periods`."""
    if options.shap_rows == 0:
        missing = [None] * len(data.columns)
        return [ShapMeans(None, 0.0, missing, missing, missing)] * (1 + len(periods))
    background = sample_rows(data.background, _MAX_BACKGROUND_ROWS, options.seed)
    # The number of rows only selects among kernels that give the same values.
    row_count = sum(min(len(rows), options.shap_rows or _MAX_SAMPLE_SIZE) for rows in periods)
    row_count += min(len(background), options.shap_rows or _MAX_REFERENCE_SAMPLE_SIZE)
    explainer = select_explainer(
        model,
        replace(
            data,
            rows=data.rows.select_rows(np.arange(row_count) % len(data.rows)),
            background=background,
            groups=parse_groups((), data.columns),
        ),
        ShapleyConfig(outputs=outputs, seed=options.seed, precision=_ROW_PRECISION),
    )
    sample_size = options.shap_rows or _select_sample_size(explainer)
    samples = [sample_rows(background, min(sample_size, _MAX_REFERENCE_SAMPLE_SIZE), options.seed)]
    samples += [sample_rows(rows, sample_size, options.seed) for rows in periods]
    feature_matrix = np.vstack([sample.feature_matrix for sample in samples])
    chunks = parallel.map_chunks(
        partial(_explain_chunk, explainer, feature_matrix),
        len(feature_matrix),
        explainer.rows_per_chunk,
        "SHAP values",
    )
    sample_values = np.split(np.vstack(list(chunks)), np.cumsum(list(map(len, samples)))[:-1])
    unit = get_attribution_unit(model, explainer)
    return [
        _summarize_values(values, sample.weights, unit, is_signed=len(outputs) == 1)
        for values, sample in zip(sample_values, samples, strict=True)
    ]


def _select_sample_size(explainer: Explainer) -> int:
    if explainer.method == "tree" and explainer.exact:
        return _MAX_SAMPLE_SIZE  # its chunk size also depends on the number of rows
    size = _CHUNKS_PER_SAMPLE * explainer.rows_per_chunk
    return min(max(size, _MIN_SAMPLE_SIZE), _MAX_SAMPLE_SIZE)


def _explain_chunk(explainer: Explainer, feature_matrix: Floats, row_slice: slice) -> Floats:
    """Return rows × columns: the values of one output, or the mean magnitude over several."""
    values = explainer.explain(feature_matrix[row_slice]).values.astype(float)
    return values[:, 0] if values.shape[1] == 1 else np.abs(values).mean(axis=1)


def _summarize_values(
    values: Floats, weights: Floats | None, unit: str, is_signed: bool
) -> ShapMeans:
    missing = [None] * values.shape[1]
    if len(values) < MIN_DISCLOSED_ROWS:  # one row's SHAP values can determine its feature values
        return ShapMeans(unit, 0.0, missing, missing, missing)
    return ShapMeans(
        unit,
        compute_effective_size(len(values), weights),
        compute_mean(values, weights).tolist() if is_signed else missing,
        compute_mean(np.abs(values), weights).tolist(),
        compute_std(values, weights).tolist() if is_signed else missing,
    )
