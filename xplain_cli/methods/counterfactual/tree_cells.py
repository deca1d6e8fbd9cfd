"""Divide each domain's permitted values into cells, within which a forest's output is constant.

Splits test the pipeline's outputs, not the table's columns. The boundaries of numeric cells are
therefore found by transforming sample values, and refining until adjacent values enclose each one.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.selection import make_even_indices
from xplain_cli.methods.counterfactual.domains import FeatureDomain
from xplain_cli.methods.counterfactual.search_space import SearchSpace
from xplain_cli.trees.forest import Forest
from xplain_cli.trees.kernels import cell_splits

_MAX_ENUMERATED_VALUES = 1024
_OBSERVED_VALUE_COUNT = 512
_FLOAT32_SPACING = 2.0**-23


class DomainCells(NamedTuple):
    """The cells of one domain. Each candidate value of a non-numeric domain is one cell."""

    lows: Floats
    """For a numeric domain, each cell's lowest value; otherwise empty."""
    highs: Floats
    inputs: Floats
    """Cells × the domain's tree inputs."""
    is_complete: bool
    """Whether every permitted value is known to behave like its cell."""


def list_domain_inputs(space: SearchSpace, source_column_indices: Ints) -> list[Ints]:
    """Return the indices of each domain's tree inputs, given each input's source column."""
    domain_of_input = space.domain_of_column[source_column_indices]
    return [np.flatnonzero(domain_of_input == d) for d in range(len(space.domains))]


def build_cells(
    space: SearchSpace,
    forest: Forest,
    source_column_indices: Ints,
    compute_inputs: Callable[[Floats], Floats],
) -> list[DomainCells]:
    """Return the cells of each domain of `space`. `compute_inputs` gives the inputs of `forest`."""
    domains, template_row = space.domains, space.model.background[0]
    input_indices = list_domain_inputs(space, source_column_indices)
    nodes_by_input = cell_splits.group_splits_by_input(forest, len(source_column_indices))
    thresholds = [cell_splits.list_thresholds(forest, nodes) for nodes in nodes_by_input]

    def transform_values(values_by_domain: dict[int, Floats]) -> dict[int, Floats]:
        table = np.tile(template_row, (max(map(len, values_by_domain.values())), 1))
        for d, values in values_by_domain.items():
            table[: len(values), domains[d].columns] = values.reshape(len(values), -1)
        inputs = compute_inputs(table)
        return {d: inputs[: len(v), input_indices[d]] for d, v in values_by_domain.items()}

    samplers = {
        d: _BoundarySampler(domain, [thresholds[i] for i in input_indices[d]])
        for d, domain in enumerate(domains)
        if domain.scale
    }
    first_inputs = transform_values(
        {
            d: samplers[d].get_pending_values() if d in samplers else domain.candidate_values
            for d, domain in enumerate(domains)
        }
    )
    inputs = {d: first_inputs[d] for d in samplers}
    while unfinished := [d for d in inputs if samplers[d].add_inputs(inputs[d])]:
        inputs = transform_values({d: samplers[d].get_pending_values() for d in unfinished})
    return [
        samplers[d].to_cells()
        if d in samplers
        else DomainCells(np.zeros(0), np.zeros(0), first_inputs[d], not domain.is_truncated)
        for d, domain in enumerate(domains)
    ]


class _BoundarySampler:
    """The sampled lattice indices of a numeric domain, with their tree inputs."""

    def __init__(self, domain: FeatureDomain, thresholds: Sequence[Floats]) -> None:
        self._lattice = lattice = domain.lattice
        self._thresholds = thresholds
        self._indices = np.zeros(0, np.int64)
        self._inputs = np.zeros((0, len(thresholds)))
        if lattice.count <= _MAX_ENUMERATED_VALUES:
            self._pending = np.arange(lattice.count)
        else:
            # A periodic step, such as a remainder, can be constant on the round candidate values.
            assert domain.scale
            knots = domain.scale.knots
            observed = knots[make_even_indices(len(knots), _OBSERVED_VALUE_COUNT)]
            grid = lattice.find_nearest_indices(np.r_[domain.candidate_values[:, 0], observed])
            self._pending = np.union1d(grid, [0, lattice.count - 1])

    def get_pending_values(self) -> Floats:
        return self._lattice.get_values(self._pending)

    def add_inputs(self, inputs: Floats) -> bool:
        """Store the `inputs` of the pending values. Return whether more values are needed."""
        indices = np.r_[self._indices, self._pending]
        order = np.argsort(indices, kind="stable")
        self._indices, self._inputs = indices[order], np.vstack([self._inputs, inputs])[order]
        bins = self._compute_bins()
        is_open = (bins[1:] != bins[:-1]) & (np.diff(self._indices) > 1)[:, None]
        gaps = np.flatnonzero(is_open.any(axis=1))
        if not len(gaps):
            return False
        # Midpoints guarantee convergence. Interpolation finds linear maps' boundaries at once.
        guesses = [(self._indices[gaps] + self._indices[gaps + 1]) // 2]
        for thresholds, values, is_open_gap in zip(
            self._thresholds, self._inputs.T, is_open.T, strict=True
        ):
            guesses += self._interpolate_boundaries(thresholds, values, np.flatnonzero(is_open_gap))
        candidates = np.concatenate(guesses).clip(0, self._lattice.count - 1)
        self._pending = np.setdiff1d(candidates, self._indices)
        return True

    def _interpolate_boundaries(self, thresholds: Floats, values: Floats, gaps: Ints) -> list[Ints]:
        """Return indices on both sides of each threshold that one input crosses in `gaps`."""
        gaps = gaps[np.isfinite(values[gaps]) & np.isfinite(values[gaps + 1])]
        starts, ends = np.sort(
            np.searchsorted(thresholds, [values[gaps], values[gaps + 1]]), axis=0
        )
        counts = ends - starts
        crossed = thresholds[np.repeat(ends - counts.cumsum(), counts) + np.arange(counts.sum())]
        gaps = np.repeat(gaps, counts)
        first, last = self._indices[gaps], self._indices[gaps + 1]
        slopes = (last - first) / (values[gaps + 1] - values[gaps])
        positions = first + (crossed - values[gaps]) * slopes
        errors = np.abs(crossed * slopes) * _FLOAT32_SPACING  # most libraries round their inputs
        guesses = (np.floor(positions - errors), positions.round(), np.ceil(positions + errors))
        return [guess.clip(first, last).astype(np.int64) for guess in guesses]

    def _compute_bins(self) -> Ints:
        """Return samples × inputs: the number of thresholds below each value, or -1 for NaN."""
        bins = np.empty(self._inputs.shape, np.intp)
        for i, thresholds in enumerate(self._thresholds):
            bins[:, i] = np.searchsorted(thresholds, self._inputs[:, i])
        return np.where(np.isnan(self._inputs), -1, bins)

    def to_cells(self) -> DomainCells:
        bins = self._compute_bins()
        steps = np.diff(bins, axis=0)
        is_boundary = steps.any(axis=1)
        is_first, is_last = np.r_[True, is_boundary], np.r_[is_boundary, True]
        # Between two samples, an input that is not monotonic may cross a threshold and return.
        changes = np.diff(self._inputs, axis=0)
        is_monotonic = (changes >= 0).all(axis=0) | (changes <= 0).all(axis=0)
        return DomainCells(
            lows=self._lattice.get_values(self._indices[is_first]),
            highs=self._lattice.get_values(self._indices[is_last]),
            inputs=self._inputs[is_first],
            is_complete=len(self._indices) == self._lattice.count or bool(is_monotonic.all()),
        )
