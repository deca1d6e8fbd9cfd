"""Averaging SHAP values over all explained rows, and over each segment of --by."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Floats
from xplain_cli.methods.shap.result import Pair, ShapSummary
from xplain_cli.results.result import rank_by_magnitude
from xplain_cli.shapley.explainer import Attribution
from xplain_cli.stats.segment_means import SegmentAverager

_MAX_PAIRS = 100


def build_summaries(
    attributions: Iterable[tuple[slice, Attribution]],
    averager: SegmentAverager,
    names: Sequence[str],
    labels: Sequence[Any],
) -> list[ShapSummary]:
    """Return the overall summary, and then one for each segment.

    `attributions` holds each chunk's row slice and values, whose outputs have the `labels`.
    """
    means: Any = 0.0
    magnitudes: Any = 0.0
    pair_magnitudes: Any = 0.0
    chunk_terms = parallel.iter_in_threads(
        lambda chunk: _reduce_chunk(averager, *chunk), attributions, averager.row_count
    )
    for mean_term, magnitude_term, pair_term in chunk_terms:
        means += mean_term
        magnitudes += magnitude_term
        pair_magnitudes += pair_term
    summaries = [
        _rank_features(names, labels, *entry) for entry in zip(means, magnitudes, strict=True)
    ]
    if np.ndim(pair_magnitudes):
        for summary, matrix in zip(summaries, pair_magnitudes, strict=True):
            summary.pairs = _rank_pairs(names, matrix)
    return summaries


def _reduce_chunk(
    averager: SegmentAverager, row_slice: slice, attribution: Attribution
) -> tuple[Floats, Floats, Floats | float]:
    """Return one chunk's terms of the mean values, magnitudes and magnitudes of pairs."""
    values, pairs = attribution.values, attribution.interactions
    return (
        averager.reduce_chunk(values, row_slice),
        averager.reduce_chunk(np.abs(values), row_slice),
        0.0 if pairs is None else 2 * averager.reduce_chunk(np.abs(pairs), row_slice).mean(axis=1),
    )


def _rank_features(
    names: Sequence[str], labels: Sequence[Any], means: Floats, magnitudes: Floats
) -> ShapSummary:
    """`means` and `magnitudes` have shape (outputs, features)."""
    summary = ShapSummary(rank_by_magnitude(names, magnitudes.mean(axis=0)))
    signed_means = [dict(zip(names, values, strict=True)) for values in means.tolist()]
    if len(labels) == 1:
        summary.mean = signed_means[0]
        return summary
    keys = list(map(str, labels))
    summary.by_class = {
        key: rank_by_magnitude(names, values) for key, values in zip(keys, magnitudes, strict=True)
    }
    summary.mean_by_class = dict(zip(keys, signed_means, strict=True))
    return summary


def _rank_pairs(names: Sequence[str], magnitudes: Floats) -> list[Pair]:
    first, second = np.triu_indices(len(names), 1)
    strengths = magnitudes[first, second]
    return [
        Pair((names[first[index]], names[second[index]]), float(strengths[index]))
        for index in np.argsort(-strengths, kind="stable")[:_MAX_PAIRS]
    ]
