"""A shallower forest that approximates a deep one."""

import numpy as np

from xplain_cli.data.columns import Ints
from xplain_cli.trees.forest import Forest
from xplain_cli.trees.kernels.path_statistics import compute_path_statistics
from xplain_cli.trees.kernels.shap_leaves import MAX_PATH_GROUPS


def truncate_forest(forest: Forest, input_groups: Ints, max_table_entries: float) -> Forest | None:
    """Limit the feature groups on a path until tree SHAP's tables have `max_table_entries`.

    A removed subtree becomes a leaf with its cover-weighted mean. Returns None if all of them fit.
    """
    forest, paths = compute_path_statistics(forest, input_groups)
    is_leaf = forest.left < 0
    child_group_counts = np.where(is_leaf, 0, paths.group_count[forest.left])
    for limit in range(MAX_PATH_GROUPS, 0, -1):
        is_new_leaf = (paths.group_count <= limit) & (is_leaf | (child_group_counts > limit))
        if (2.0 ** paths.group_count[is_new_leaf]).sum() <= max_table_entries:
            break
    if np.array_equal(is_new_leaf, is_leaf):
        return None
    sums = np.r_[0, np.cumsum(is_leaf * forest.value * paths.reach_probability)]
    nodes = np.arange(len(is_leaf))
    means = (sums[nodes + paths.subtree_size] - sums[nodes]) / paths.reach_probability.clip(1e-9)
    truncated = forest._replace(
        left=np.where(is_new_leaf, np.int32(-1), forest.left),
        value=np.where(is_leaf, forest.value, means),
    )
    return compute_path_statistics(truncated, input_groups)[0]
