"""Every value that a numeric column may take, numbered from 0 without being listed."""

import math
from dataclasses import dataclass

import numpy as np

from xplain_cli.data.columns import Floats, Ints

_MAX_MULTIPLE = 2**46
"""Keeps consecutive multiples of the resolution distinct in float64."""


@dataclass(frozen=True)
class ValueLattice:
    """The consecutive multiples of `resolution` from `first_multiple`, or else `listed_values`."""

    count: int
    resolution: float = 1.0
    first_multiple: int = 0
    decimals: int = 0
    listed_values: Floats | None = None

    @classmethod
    def from_bounds(cls, low: float, high: float, resolution: float) -> ValueLattice:
        """Return the multiples of `resolution` in [`low`, `high`]."""
        while max(abs(low), abs(high)) / resolution > _MAX_MULTIPLE:
            resolution *= 10
        decimals = max(0, -round(math.log10(resolution)))
        first, last = round(low / resolution), round(high / resolution)
        first += bool(np.round(first * resolution, decimals) < low)
        last -= bool(np.round(last * resolution, decimals) > high)
        return cls(last - first + 1, resolution, first, decimals)

    def get_values(self, indices: Ints) -> Floats:
        if self.listed_values is not None:
            return self.listed_values[indices]
        return ((indices + self.first_multiple) * float(self.resolution)).round(self.decimals) + 0.0

    def find_nearest_indices(self, values: Floats) -> Ints:
        """Return the index of the lattice value nearest to each of `values`, which has no NaN."""
        if self.listed_values is not None:
            positions = np.interp(values, self.listed_values, np.arange(self.count))
        else:
            positions = values / self.resolution - self.first_multiple
        return positions.round().clip(0, self.count - 1).astype(np.int64)
