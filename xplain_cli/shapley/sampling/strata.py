"""Stratification of the background. A round of sampling draws one row from each stratum."""

from dataclasses import dataclass, replace

import numpy as np

from xplain_cli.data.columns import Floats, Ints

_STRATUM_COUNT = 64


@dataclass(frozen=True)
class Strata:
    """A partition of the background's total weight into consecutive intervals."""

    row_indices: Ints
    """Background row indices, ordered by stratum."""
    cumulative_weights: Floats
    """The cumulative weight of `row_indices`."""
    weights: Floats
    """The weight of each stratum."""
    has_single_rows: bool
    """Whether no stratum contains two different rows, so that row sampling adds no error."""

    def __len__(self) -> int:
        return len(self.weights)

    def sample_rows(self, rounds: int, rng: np.random.Generator) -> Ints:
        """Return background row indices of shape (rounds, strata)."""
        return self.select_rows(rng.random((rounds, len(self))))

    def select_rows(self, uniforms: Floats) -> Ints:
        """Map numbers in [0, 1), of shape (..., strata), to a background row index in each."""
        positions = np.cumsum(self.weights) - uniforms * self.weights
        return self.row_indices[
            np.searchsorted(self.cumulative_weights, positions).clip(max=len(self.row_indices) - 1)
        ]

    def refine_by_error(self, stratum_errors: Floats) -> Strata:
        """Split each stratum in proportion to its standard error, to allocate it more draws."""
        split_counts = 1 + (2 * len(self) * stratum_errors / (stratum_errors.sum() or 1)).astype(
            np.intp
        )
        return replace(self, weights=np.repeat(self.weights / split_counts, split_counts))


def build_row_strata(weights: Floats) -> Strata:
    """Build one stratum per background row, or several for a heavily weighted row."""
    rows, row_weights = _split_heavy_rows(weights)
    return Strata(rows, np.cumsum(row_weights), row_weights, has_single_rows=True)


def build_coarse_strata(
    weights: Floats, features: Floats, stratum_count: int = _STRATUM_COUNT
) -> Strata:
    """Cluster rows by `features`, shape (rows, features). Outlying rows get smaller strata."""
    rows, row_weights = _split_heavy_rows(weights)
    features = features[rows]
    # Permutations add variance even among similar rows, so weight matters as well as spread.
    min_spread = float(np.linalg.norm(features.std(axis=0))) or 1.0

    def compute_priority(members: Ints) -> float:
        spread = min_spread + np.linalg.norm(features[members].std(axis=0))
        return float(row_weights[members].sum() * spread) if len(members) > 1 else 0.0

    strata: list[Ints] = [np.arange(len(rows))]
    priorities = [1.0]
    while len(strata) < min(stratum_count, len(rows)):
        index = int(np.argmax(priorities))
        halves = _split_stratum(strata[index], features)
        strata[index : index + 1] = halves
        priorities[index : index + 1] = map(compute_priority, halves)
    order = np.concatenate(strata)
    totals = np.array([row_weights[stratum].sum() for stratum in strata])
    return Strata(rows[order], np.cumsum(row_weights[order]), totals, has_single_rows=False)


def _split_stratum(members: Ints, features: Floats) -> list[Ints]:
    values = features[members, features[members].std(axis=0).argmax()]
    is_low = values <= values.mean()
    return (
        [members[is_low], members[~is_low]]
        if 0 < is_low.sum() < len(is_low)
        else np.array_split(members, 2)
    )


def _split_heavy_rows(weights: Floats) -> tuple[Ints, Floats]:
    copies = np.maximum(1, weights * _STRATUM_COUNT).astype(np.intp)
    return np.repeat(np.arange(len(weights)), copies), np.repeat(weights / copies, copies)
