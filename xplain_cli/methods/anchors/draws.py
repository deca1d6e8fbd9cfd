"""Random rows that satisfy a rule, as indices into the background."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.methods.anchors.rules import BinRange, Rule, match_rule

_MAX_CACHED_ROWS = 4_000_000
"""The number of cached pools, times the number of background rows."""


class RuleDraw(NamedTuple):
    """Background rows, in which some columns take their values from other background rows."""

    indices: Ints
    replacements: list[tuple[Sequence[int], Ints]]
    """Column indices, and each drawn row's source for those columns."""
    unseen_ranges: list[BinRange]
    """The conditions that no background row satisfies. The caller supplies their values."""

    def truncate_rows(self, count: int) -> RuleDraw:
        """Return the draw of the first `count` rows."""
        replacements = [(columns, sources[:count]) for columns, sources in self.replacements]
        return RuleDraw(self.indices[:count], replacements, self.unseen_ranges)

    def gather_rows(self, table: NDArray[Any]) -> NDArray[Any]:
        """Return the drawn rows of `table`, which has an entry for each background value."""
        rows = table.take(self.indices, axis=0)
        for columns, sources in self.replacements:
            for j in columns:
                rows[:, j] = table[:, j][sources]
        return rows

    def list_sources(self, column_count: int) -> Ints:
        """Return drawn rows × columns of background indices."""
        source_indices = self.indices[:, None].repeat(column_count, axis=1)
        for columns, sources in self.replacements:
            for j in columns:
                source_indices[:, j] = sources
        return source_indices


class RowPool(NamedTuple):
    """The background rows that satisfy some conditions."""

    is_member: Bools
    indices: Ints
    cumulative_weights: Floats | None

    def select_indices(self, uniforms: Floats) -> Ints:
        """Map numbers in [0, 1) to rows of the pool, in proportion to their weights."""
        if (totals := self.cumulative_weights) is None:
            return self.indices[(uniforms * len(self.indices)).astype(np.intp)]
        return self.indices[totals.searchsorted(uniforms * totals[-1])]


class RowDrawer:
    """Draws from a background with the bin `codes` and the optional `weights`.

    `group_columns` has, for each column, the columns of its feature group.
    """

    def __init__(
        self, codes: Ints, weights: Floats | None, group_columns: Sequence[tuple[int, ...]]
    ) -> None:
        self._codes, self._weights, self._group_columns = codes, weights, group_columns
        self._pools: dict[Rule, RowPool] = {}

    def get_pool(self, ranges: Rule) -> RowPool:
        """Return the rows that satisfy `ranges`. Many rules share a range, so it is cached."""
        if (pool := self._pools.get(ranges)) is None:
            if len(self._pools) * len(self._codes) > _MAX_CACHED_ROWS:
                self._pools = {}
            is_member, weights = match_rule(ranges, self._codes), self._weights
            indices = np.flatnonzero(is_member)
            totals = None if weights is None else weights[indices].cumsum()
            pool = self._pools[ranges] = RowPool(is_member, indices, totals)
        return pool

    def draw_rows(self, rule: Rule, size: int, generator: np.random.Generator) -> RuleDraw:
        """Draw `size` rows, and a source for each feature group in which one violates `rule`."""
        indices = self.get_pool(()).select_indices(generator.random(size))
        draw, ranges_by_group = RuleDraw(indices, [], []), dict[tuple[int, ...], Rule]()
        for bin_range in rule:
            columns = self._group_columns[bin_range[0]]
            ranges_by_group[columns] = (*ranges_by_group.get(columns, ()), bin_range)
        for group, group_ranges in ranges_by_group.items():
            replacements = [(group, group_ranges)]
            if not len(self.get_pool(group_ranges).indices):  # no row has this combination
                replacements = [((bin_range[0],), (bin_range,)) for bin_range in group_ranges]
            for columns, ranges in replacements:
                if len((pool := self.get_pool(ranges)).indices):
                    sources = pool.select_indices(generator.random(size))
                    is_valid = pool.is_member[indices]
                    draw.replacements.append((columns, np.where(is_valid, indices, sources)))
                else:
                    draw.unseen_ranges.append(ranges[0])
        return draw
