"""A Forest in depth-first order, with the per-node path statistics that SHAP kernels need."""

from typing import NamedTuple

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.jit import define_kernel
from xplain_cli.trees.forest import Forest

_NODE_FIELDS = ("column", "threshold", "missing_left", "categories_start", "cover", "value")


class PathStatistics(NamedTuple):
    """Arrays are indexed by node. A subtree is the `subtree_size` nodes from its root on."""

    original_node: Ints
    """The node's index in the forest before reordering."""
    group: Ints
    """At a split, the feature group of its input."""
    parent: Ints
    subtree_size: Ints
    depth: Ints
    group_count: Ints
    """The number of distinct feature groups that the node's ancestors split on."""
    slot: Ints
    """At a split, the index of its group among those of the path, in order of first appearance."""
    previous_branch: Ints
    """At a split, the on-path child of the nearest ancestor with the same group, or -1."""
    cover_fraction: Floats
    """The node's cover divided by its parent's."""
    group_cover_fraction: Floats
    """At a split, the product of `cover_fraction` over the ancestors with the same group."""
    reach_probability: Floats
    """The product of `cover_fraction` over the whole path."""


def compute_path_statistics(forest: Forest, input_groups: Ints) -> tuple[Forest, PathStatistics]:
    """Reorder `forest` depth-first. `input_groups` is the feature group index of each input."""
    node_count = len(forest.left)
    paths = PathStatistics(*np.zeros((8, node_count), np.int32), *np.ones((3, node_count)))
    group = input_groups[forest.column].astype(np.int32)
    reachable_count = _fill_path_statistics(
        forest.roots, forest.left, forest.right, forest.cover, group, paths
    )
    paths = PathStatistics._make(
        array[:reachable_count] for array in paths
    )  # pruning leaves unreachable nodes
    nodes, is_split = np.arange(reachable_count, dtype=np.int32), paths.subtree_size > 1
    ordered = forest._replace(
        roots=nodes[paths.parent < 0],
        left=np.where(is_split, nodes + 1, np.int32(-1)),
        right=np.where(is_split, nodes + 1 + np.roll(paths.subtree_size, -1), np.int32(-1)),
        **{name: getattr(forest, name)[paths.original_node] for name in _NODE_FIELDS},
    )
    return ordered, paths


def compute_tree_means(forest: Forest, paths: PathStatistics) -> Floats:
    """Return each tree's cover-weighted mean leaf value, shape (trees,)."""
    return np.add.reduceat(
        np.where(paths.subtree_size == 1, forest.value * paths.reach_probability, 0), forest.roots
    )


@define_kernel(_nrt=False)
def _fill_path_statistics(
    roots: Ints, left: Ints, right: Ints, cover: Floats, group: Ints, paths: PathStatistics
) -> int:
    node = 0
    for original in roots:
        parent = -1
        while True:
            paths.original_node[node], paths.group[node] = original, group[original]
            paths.parent[node] = parent
            if parent >= 0:
                original_parent = paths.original_node[parent]
                parent_cover = cover[left[original_parent]] + cover[right[original_parent]]
                paths.cover_fraction[node] = (
                    cover[original] / parent_cover if parent_cover > 0 else 0.5
                )
                paths.reach_probability[node] = (
                    paths.reach_probability[parent] * paths.cover_fraction[node]
                )
                paths.depth[node] = paths.depth[parent] + 1
                paths.group_count[node] = max(paths.group_count[parent], paths.slot[parent] + 1)
            if left[original] >= 0:
                child, split = node, parent
                while split >= 0 and paths.group[split] != group[original]:
                    child, split = split, paths.parent[split]
                paths.previous_branch[node], paths.slot[node] = -1, paths.group_count[node]
                if split >= 0:
                    paths.previous_branch[node], paths.slot[node] = child, paths.slot[split]
                    paths.group_cover_fraction[node] = (
                        paths.group_cover_fraction[split] * paths.cover_fraction[child]
                    )
                parent, original, node = node, left[original], node + 1
                continue
            finished, node = node, node + 1
            paths.subtree_size[finished] = 1
            while parent >= 0 and finished != parent + 1:
                paths.subtree_size[parent] = node - parent
                finished, parent = parent, paths.parent[parent]
            if parent < 0:
                break
            original = right[paths.original_node[parent]]
    return node
