"""Interventional tree SHAP: the choice among tables, mask pairs and traversal."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from xplain_cli.data.columns import Bools, Floats
from xplain_cli.stats.weights import compute_mean, resample_indices
from xplain_cli.trees.forest import Forest
from xplain_cli.trees.kernels import shap_mask_pairs, shap_tables
from xplain_cli.trees.kernels.path_statistics import PathStatistics
from xplain_cli.trees.kernels.predict import predict_forest
from xplain_cli.trees.kernels.shap_leaves import TableBackground
from xplain_cli.trees.kernels.shap_traversal import compute_traversal_shap, mark_ancestors

MAX_TABLE_ENTRIES = 90_000_000
_TABLE_COMPILE_COST = 20_000_000
"""In node visits. A cheaper traversal finishes before the table kernel would be compiled."""
_TABLE_ENTRIES_PER_VISIT = 1024
"""Building this many entries for a chunk costs each of its rows as much as one node visit."""
_MAX_VISITS_PER_ROW = 1_000_000
_MIN_TRAVERSED_ROWS = 256
_SUBSAMPLE_COUNT = 16


@dataclass(frozen=True)
class BackgroundPlan:
    """The precomputation that depends on tree structure and background, not on leaf values."""

    table_background: TableBackground | None
    is_traversed: Bools
    """The mask of the nodes on paths to leaves that have no table."""
    subsamples: list[Floats]
    """Background rows to traverse: one array of all rows, or equal parts of a sample."""
    visits_per_row: float
    """The approximate number of nodes that the traversal visits per explained row."""
    row_weights: Floats | None = None
    """The weights of an unsampled background, with mean 1. A sample is drawn by weight instead."""
    unsampled_fraction: float = 1.0
    """The finite population correction of a sample's variance."""
    uses_mask_pairs: bool = False
    """Whether `shap_mask_pairs` takes the place of the traversal, for every leaf."""

    @property
    def sample_size(self) -> int:
        """The number of sampled background rows, or 0 if all of them are used."""
        return sum(map(len, self.subsamples)) if len(self.subsamples) > 1 else 0


def plan_mask_pairs(
    paths: PathStatistics, background: Floats, row_weights: Floats | None, forest_count: int
) -> BackgroundPlan | None:
    """Return the plan of mask pairs, or None if they exceed a limit or another kernel is faster.

    The plan gives exact values and no interactions. The arguments are as in `plan_background`.
    """
    visits = shap_mask_pairs.estimate_visits_per_row(paths, len(background))
    table_visits = shap_tables.count_table_entries(paths)[-1] / _TABLE_ENTRIES_PER_VISIT
    traversal_visits = len(background) * np.sqrt(paths.reach_probability).sum() / 2
    max_visits = min(table_visits, traversal_visits, _MAX_VISITS_PER_ROW / forest_count)
    if visits > max_visits or paths.group_count.max() > shap_mask_pairs.MAX_MASK_BITS:
        return None
    is_traversed = np.ones(len(paths.subtree_size), bool)
    return BackgroundPlan(
        None, is_traversed, [background], visits, row_weights, uses_mask_pairs=True
    )


def plan_background(
    forest: Forest,
    paths: PathStatistics,
    background: Floats,
    row_weights: Floats | None,
    group_count: int,
    row_count: int,
    seed: int,
    forest_count: int,
) -> BackgroundPlan:
    """Assign each leaf to tables or traversal, and sample the background if that is too slow.

    `background` has shape (rows, inputs). `row_count` selects only among exact algorithms, so
    results do not depend on it. The memory and work limits are divided among `forest_count`
    forests.
    """
    entries, max_entries = shap_tables.count_table_entries(paths), MAX_TABLE_ENTRIES / forest_count
    if row_weights is not None:  # an entry then takes 8 bytes instead of 4
        row_weights, max_entries = row_weights / row_weights.mean(), max_entries / 2
    max_path_groups = int(np.searchsorted(entries, max_entries, side="right")) - 1
    is_exact = len(background) <= _MIN_TRAVERSED_ROWS or max_path_groups >= paths.group_count.max()
    visits = len(forest.roots) * float(paths.depth.mean())  # per pair of row and background row
    traversal_cost = len(background) * (len(paths.subtree_size) / 8 + row_count * visits)
    if is_exact and traversal_cost < entries[max_path_groups] + _TABLE_COMPILE_COST:
        is_traversed = np.ones(len(paths.subtree_size), bool)
        return BackgroundPlan(
            None, is_traversed, [background], visits * len(background), row_weights
        )
    table_background = shap_tables.count_background(
        forest, paths, max_path_groups, background, row_weights
    )
    is_traversed = mark_ancestors(
        paths, (paths.subtree_size == 1) & (paths.group_count > max_path_groups)
    )
    subsamples = [background] if is_traversed.any() else []
    if subsamples and len(background) > _MIN_TRAVERSED_ROWS:
        # Cost is measured in visits, not seconds, so that every machine draws the same sample.
        generator = np.random.default_rng(seed)
        shuffled = generator.permutation(len(background))
        trial_rows, trial_background = background[shuffled[-4:]], background[shuffled[:64]]
        _, visits = compute_traversal_shap(
            forest, paths, is_traversed, trial_rows, trial_background, group_count, 1
        )
        visits /= len(trial_rows) * len(trial_background)
        max_sample_size = int(_MAX_VISITS_PER_ROW / (visits * forest_count or 1))
        if max_sample_size < len(background):
            sample_size = (
                max(max_sample_size, _MIN_TRAVERSED_ROWS) // _SUBSAMPLE_COUNT * _SUBSAMPLE_COUNT
            )
            sample, unsampled_fraction = shuffled[:sample_size], 1 - sample_size / len(background)
            if row_weights is not None:
                resampled = resample_indices(row_weights[shuffled], sample_size, generator)
                sample, unsampled_fraction = shuffled[generator.permutation(resampled)], 1.0
            subsamples = np.split(background[sample], _SUBSAMPLE_COUNT)
            return BackgroundPlan(
                table_background,
                is_traversed,
                subsamples,
                visits * sample_size,
                None,
                unsampled_fraction,
            )
    return BackgroundPlan(
        table_background, is_traversed, subsamples, visits * sum(map(len, subsamples)), row_weights
    )


@dataclass(frozen=True)
class InterventionalTreeShap:
    """Shapley values of one forest against a background."""

    forest: Forest
    paths: PathStatistics
    group_count: int
    plan: BackgroundPlan

    @property
    def base_value(self) -> float:
        forest, plan = self.forest, self.plan
        base = forest.offset
        if plan.table_background:
            base += shap_tables.compute_table_mean(forest, self.paths, plan.table_background)
        if plan.subsamples:
            traversed_forest = forest._replace(value=forest.value * plan.is_traversed, offset=0.0)
            predictions = predict_forest(traversed_forest, np.vstack(plan.subsamples))
            base += float(compute_mean(predictions, plan.row_weights))
        return base

    def compute_values(self, inputs: Floats, order: int) -> tuple[Floats, Floats]:
        """Return values and standard errors in the layout of `compute_table_shap`."""
        forest, paths, group_count, plan = self.forest, self.paths, self.group_count, self.plan
        values = np.zeros((len(inputs), group_count**order))
        errors = np.zeros_like(values)
        if plan.uses_mask_pairs:
            values += shap_mask_pairs.compute_mask_pair_shap(
                forest, paths, inputs, plan.subsamples[0], group_count, plan.row_weights
            )
            return values, errors
        if plan.table_background:
            values += shap_tables.compute_table_shap(
                forest, paths, plan.table_background, inputs, group_count, order
            )
        traverse = partial(compute_traversal_shap, forest, paths, plan.is_traversed, inputs)
        estimates = [
            traverse(subsample, group_count, order, plan.row_weights)[0]
            for subsample in plan.subsamples
        ]
        if estimates:
            values += np.mean(estimates, axis=0)
        if len(estimates) > 1:
            errors = np.std(estimates, axis=0, ddof=1) * np.sqrt(
                plan.unsampled_fraction / len(estimates)
            )
        return values, errors
