"""Tree SHAP of several outputs: selection of the kernel and chunk size. See docs/tree-shap.md."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.parallel import compute_balanced_chunk_size
from xplain_cli.trees.forest import Forest
from xplain_cli.trees.kernels import shap_lookup, shap_mask_pairs, shap_tables
from xplain_cli.trees.kernels.path_statistics import PathStatistics, compute_path_statistics
from xplain_cli.trees.kernels.shap_interventional import (
    MAX_TABLE_ENTRIES,
    InterventionalTreeShap,
    plan_background,
    plan_mask_pairs,
)
from xplain_cli.trees.kernels.shap_leaves import MAX_PATH_GROUPS, make_cover_background
from xplain_cli.trees.kernels.shap_path_dependent import BLOCK_SIZE, PathDependentTreeShap

type _OutputValues = tuple[Floats, Floats | None, Floats | None]
"""One output's values, standard errors and pair effects, in the layout of `compute_table_shap`."""
type _OrderedForest = tuple[Forest, PathStatistics]

_NODE_VISITS_PER_CHUNK = 300_000_000
_TRAVERSAL_VISITS_PER_CHUNK = 200_000_000
_VALUES_PER_CHUNK = 4_000_000
_MIN_TABLE_CHUNK_SIZE = 2560
_QUADRATURE_CHUNK_SIZE = 2048
_MIN_QUADRATURE_CHUNK_COUNT = 8
_MAX_CHUNK_SIZE = 16_384


class TreeBackground(NamedTuple):
    """The background of interventional values."""

    inputs: Floats
    """Shape (rows, inputs)."""
    weights: Floats | None
    seed: int
    """For sampling the rows, if traversing all of them is too slow."""


@dataclass(frozen=True)
class TreeShap:
    """The prepared kernel of each explained output."""

    kernels: list[Callable[[Floats], _OutputValues]]
    base_values: Floats
    rows_per_chunk: int
    sample_size: int
    """The number of background rows sampled for the deepest paths. 0 if the values are exact."""

    def compute_values(self, inputs: Floats) -> tuple[Floats, Floats | None, Floats | None]:
        """Return the values, standard errors and interactions of `inputs`, shape (rows, inputs).

        Values and errors have shape (rows, outputs, groups). Interactions have a second group
        axis, which sums to the values.
        """
        by_output = zip(*(kernel(inputs) for kernel in self.kernels), strict=True)
        values, errors, pairs = (
            None if arrays[0] is None else np.stack(arrays, 1) for arrays in by_output
        )
        assert values is not None
        if pairs is not None:
            pairs = pairs.reshape(*values.shape, -1)
            pairs = pairs + pairs.swapaxes(2, 3)
            diagonal = np.arange(values.shape[2])
            pairs[:, :, diagonal, diagonal] = values - pairs.sum(axis=3)
        return values, errors, pairs


def build_tree_shap(
    forests: Sequence[Forest],
    outputs: Sequence[int],
    input_groups: Ints,
    *,
    group_count: int,
    row_count: int,
    background: TreeBackground | None,
    interactions: bool,
) -> TreeShap:
    """Prepare the fastest kernels for explaining `row_count` rows with the `outputs` of `forests`.

    `input_groups` is the feature group index of each input. Without a `background`, the values are
    path-dependent.
    """
    ordered = list(_order_forests([forests[output] for output in outputs], input_groups))
    kernels: list[Callable[[Floats], _OutputValues]]
    if background is None:
        by_cover = [PathDependentTreeShap(forest, paths, group_count) for forest, paths in ordered]
        kernels = [partial(_compute_path_dependent, item, interactions) for item in by_cover]
        base_values = np.array([item.base_value for item in by_cover])
        table_backgrounds = [make_cover_background()] * len(ordered)
        sample_size, visits_per_row, uses_mask_pairs = 0, 0.0, False
    else:
        # Limits depend on the whole model, so that no output's values depend on `outputs`.
        forest_count = len({id(forest.left) for forest in forests})
        planned = list(
            _plan_forests(ordered, background, group_count, row_count, forest_count, interactions)
        )
        plans = [item.plan for item in planned]
        sample_size = max(plan.sample_size for plan in plans)
        uses_mask_pairs = any(plan.uses_mask_pairs for plan in plans)
        visits_per_row = sum(plan.visits_per_row for plan in plans)
        kernels = [
            partial(_compute_interventional, item, interactions, sample_size > 0)
            for item in planned
        ]
        base_values = np.array([item.base_value for item in planned])
        table_backgrounds = [
            plan.table_background for plan in plans if plan.table_background and not plan.subsamples
        ]

    all_paths = [paths for _, paths in ordered]
    node_count = sum(len(paths.subtree_size) for paths in all_paths)
    chunk_size = max(BLOCK_SIZE, _NODE_VISITS_PER_CHUNK // node_count)
    supports_lookup = len(table_backgrounds) == len(ordered) and not interactions
    if supports_lookup and shap_lookup.should_use_lookup(all_paths, group_count, row_count):
        kernels = [
            partial(_lookup_values, shap_lookup.LookupTreeShap(forest, paths, counts, group_count))
            for (forest, paths), counts in zip(ordered, table_backgrounds, strict=True)
        ]
        chunk_size = shap_lookup.BLOCK_SIZE
    elif uses_mask_pairs:
        chunk_size = _balance_chunk_size(row_count, shap_mask_pairs.MAX_CHUNK_SIZE)
    elif background is None and not interactions:
        # Steps are planned for each chunk. Large jobs amortize that, and still have several chunks.
        max_size = min(-(-row_count // _MIN_QUADRATURE_CHUNK_COUNT), _QUADRATURE_CHUNK_SIZE)
        chunk_size = max(chunk_size, _balance_chunk_size(row_count, max_size))
    elif not sample_size:
        # Tables are rebuilt for each chunk, so larger chunks are faster.
        chunk_size = _balance_chunk_size(row_count, max(2 * chunk_size, _MIN_TABLE_CHUNK_SIZE))
    values_per_row = len(kernels) * group_count ** (1 + interactions)
    chunk_size = _limit_chunk_size(chunk_size, visits_per_row, values_per_row)
    return TreeShap(kernels, base_values, chunk_size, sample_size)


def _order_forests(forests: Sequence[Forest], input_groups: Ints) -> Iterator[_OrderedForest]:
    """Reorder depth-first. Forests that differ only in leaf values share their path statistics."""
    structure = None
    for forest in forests:
        if forest.left is not structure:
            structure = forest.left
            ordered, paths = compute_path_statistics(forest, input_groups)
        yield ordered._replace(value=forest.value[paths.original_node], offset=forest.offset), paths


def _plan_forests(
    ordered: list[_OrderedForest],
    background: TreeBackground,
    group_count: int,
    row_count: int,
    forest_count: int,
    interactions: bool,
) -> Iterator[InterventionalTreeShap]:
    """Forests that share their path statistics also share one plan."""
    inputs, weights, seed = background
    planned_paths = None
    for forest, paths in ordered:
        if paths is not planned_paths:
            planned_paths = paths
            plan = None if interactions else plan_mask_pairs(paths, inputs, weights, forest_count)
            plan = plan or plan_background(
                forest, paths, inputs, weights, group_count, row_count, seed, forest_count
            )
        assert plan is not None
        yield InterventionalTreeShap(forest, paths, group_count, plan)


def _balance_chunk_size(row_count: int, max_size: int) -> int:
    """Return the size of nearly equal chunks, rounded up to whole blocks."""
    return -(-compute_balanced_chunk_size(row_count, max_size) // BLOCK_SIZE) * BLOCK_SIZE


def _limit_chunk_size(chunk_size: int, visits_per_row: float, values_per_row: int) -> int:
    """Bound a chunk's time and memory, and round it down to whole blocks if it has any."""
    time_limit = max(BLOCK_SIZE, int(_TRAVERSAL_VISITS_PER_CHUNK / (visits_per_row or 1)))
    memory_limit = max(1, _VALUES_PER_CHUNK // values_per_row)
    chunk_size = min(chunk_size, time_limit, memory_limit, _MAX_CHUNK_SIZE)
    return chunk_size // BLOCK_SIZE * BLOCK_SIZE or chunk_size


def _lookup_values(kernel: shap_lookup.LookupTreeShap, inputs: Floats) -> _OutputValues:
    return kernel.compute_values(inputs), None, None


def _compute_interventional(
    kernel: InterventionalTreeShap, interactions: bool, is_sampled: bool, inputs: Floats
) -> _OutputValues:
    values, errors = kernel.compute_values(inputs, order=1)
    pairs = kernel.compute_values(inputs, order=2)[0] if interactions else None
    return values, errors if is_sampled else None, pairs


def _compute_path_dependent(
    kernel: PathDependentTreeShap, interactions: bool, inputs: Floats
) -> _OutputValues:
    """Interactions come from tables if those fit and are cheaper, and otherwise by quadrature."""
    values, paths = kernel.compute_values(inputs), kernel.paths
    if not interactions:
        return values, None, None
    entry_count = shap_tables.count_table_entries(paths)[-1]
    max_entries = min(MAX_TABLE_ENTRIES, len(inputs) * len(paths.subtree_size))
    if paths.group_count.max() > MAX_PATH_GROUPS or entry_count > max_entries:
        return values, None, kernel.compute_interactions(inputs)
    pairs = shap_tables.compute_table_shap(
        kernel.forest, paths, make_cover_background(), inputs, kernel.group_count, order=2
    )
    return values, None, pairs * kernel.scale
