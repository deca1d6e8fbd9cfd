"""How well each of the model's features predicts the sensitive groups, on held-out rows.

A feature is cut into bins. Each group's frequency in each bin is fitted on one half of the rows
and scored by its AUC on the other half, and then the halves are exchanged.
"""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
from scipy.special import ndtri

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.factorize import compute_row_codes
from xplain_cli.data.groups import FeatureGroup
from xplain_cli.methods.fairness.groups import SensitiveGroups
from xplain_cli.methods.fairness.result import Proxy
from xplain_cli.stats.weights import fill_weights

_MAX_QUANTILE_BINS, _MAX_VALUE_BINS = 32, 2048
_MIN_ROWS_PER_VALUE = 5
_SMOOTHING_ROWS = 2


def find_proxies(
    data: ExplanationData, all_groups: Sequence[SensitiveGroups], seed: int
) -> list[list[Proxy]]:
    """Rank the features for each of `all_groups`. Each `gap_attribution` is left at 0."""
    weights = fill_weights(data.rows.weights, len(data.rows))
    order = np.random.default_rng(seed).permutation(len(weights))
    scorers = [_ProxyScorer(groups, weights / weights.mean(), order) for groups in all_groups]
    all_proxies: list[list[Proxy]] = [[] for _ in all_groups]
    for feature in data.groups:
        binnings = list(_iter_binnings(data, feature))
        names = {data.columns[j].name for j in feature.column_indices}
        for groups, scorer, proxies in zip(all_groups, scorers, all_proxies, strict=True):
            if names.isdisjoint(groups.columns):
                proxies.append(scorer.score_feature(feature.name, binnings, len(data.groups)))
    return [sorted(proxies, key=lambda proxy: -proxy.strength) for proxies in all_proxies]


def _iter_binnings(data: ExplanationData, feature: FeatureGroup) -> Iterator[Ints]:
    """Yield each row's bin: by quantile of each ordered column, and by value if values repeat.

    The second finds numbers that are codes, such as postal codes.
    """
    values = data.rows.feature_matrix[:, list(feature.column_indices)]
    bin_count = int(np.clip(np.sqrt(len(values)) / 4, 2, _MAX_QUANTILE_BINS))
    has_quantile_bins = False
    for j, column_values in zip(feature.column_indices, values.T, strict=True):
        if data.columns[j].is_discrete:
            continue
        _, value_indices, counts = np.unique(column_values, return_inverse=True, return_counts=True)
        if len(counts) > bin_count:
            has_quantile_bins = True
            value_bins = (np.cumsum(counts) - (counts + 1) // 2) * bin_count // len(values)
            yield np.where(np.isnan(column_values), bin_count, value_bins[value_indices])
    codes = compute_row_codes(values)
    counts = np.bincount(codes)
    if not has_quantile_bins or len(counts) * _MIN_ROWS_PER_VALUE <= len(values):
        frequency_ranks = np.argsort(np.argsort(-counts, kind="stable"))
        yield np.minimum(frequency_ranks, _MAX_VALUE_BINS)[codes]


class _ProxyScorer:
    """The split of the rows into halves, stratified by the sensitive group."""

    def __init__(self, groups: SensitiveGroups, weights: Floats, random_order: Ints) -> None:
        segmentation, is_compared = groups.segmentation, groups.is_compared
        self._labels = list(compress(segmentation.labels, is_compared))
        self._weights = weights
        # Small groups share the last code: they count only as other rows.
        codes = np.where(is_compared, np.cumsum(is_compared) - 1, len(self._labels))
        codes = codes[segmentation.codes]
        halves = np.empty(len(codes), dtype=np.intp)
        halves[random_order[np.argsort(codes[random_order], kind="stable")]] = (
            np.arange(len(codes)) % 2
        )
        self._strata = halves * (len(self._labels) + 1) + codes
        totals, squares = (np.bincount(segmentation.codes, weights**power) for power in (1, 2))
        sizes = totals**2 / squares
        other_sizes = (totals.sum() - totals) ** 2 / (squares.sum() - squares)
        # Mann-Whitney's variance under independence, doubled because the halves are correlated.
        self._null_errors = np.sqrt(2 / 3 * (1 / sizes + 1 / other_sizes))[is_compared]

    def score_feature(self, name: str, binnings: Sequence[Ints], feature_count: int) -> Proxy:
        """Report the binning and the group whose strength exceeds chance by the most."""
        strengths = np.array([self._compute_strengths(bins) for bins in binnings])
        critical_value = -ndtri(0.05 / (feature_count * strengths.size))
        excesses = strengths - critical_value * self._null_errors
        best = np.unravel_index(excesses.argmax(), excesses.shape)
        return Proxy(
            feature=name,
            strength=float(np.clip(strengths[best], 0, 1)),
            group=self._labels[best[1]],
            above_chance=bool(excesses[best] > 0),
            gap_attribution=0.0,
        )

    def _compute_strengths(self, bins: Ints) -> Floats:
        """Return each group's held-out 2 × AUC − 1, averaged over both halves."""
        shape = (2, len(self._labels) + 1, int(bins.max()) + 1)
        tables = np.bincount(self._strata * shape[2] + bins, self._weights, np.prod(shape))
        members = tables.reshape(shape)[:, :-1]
        totals = tables.reshape(shape).sum(axis=1, keepdims=True)
        priors = members.sum(axis=2, keepdims=True) / totals.sum(axis=2, keepdims=True)
        scores = (members + _SMOOTHING_ROWS * priors) / (totals + _SMOOTHING_ROWS)
        # Reversing the first axis pairs each half with the scores fitted on the other. Bins of
        # equal score are ordered by index, which is also independent of the held-out half.
        order = np.argsort(scores[::-1], axis=2, kind="stable")
        others = np.take_along_axis(totals - members, order, axis=2)
        members = np.take_along_axis(members, order, axis=2)
        concordant = (members * (np.cumsum(others, axis=2) - others / 2)).sum(axis=2)
        return 2 * (concordant / (members.sum(axis=2) * others.sum(axis=2))).mean(axis=0) - 1
