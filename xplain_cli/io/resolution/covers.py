"""Measuring how well rows reproduce the node covers of a forest."""

import numpy as np
from scipy.special import xlogy

from xplain_cli.data.columns import Floats
from xplain_cli.trees.forest import Forest


def measure_split_deviance(forest: Forest, inputs: Floats, max_tree_count: int) -> Floats:
    """Compute each node's binomial deviance of row counts from its children's covers: (nodes,).

    `inputs` has shape (rows, forest inputs). Rows stop at a categorical split.
    """
    roots = forest.roots[:max_tree_count]
    nodes, rows = np.repeat(roots, len(inputs)), np.tile(np.arange(len(inputs)), len(roots))
    counts = np.zeros(len(forest.left))
    while len(nodes):
        counts += np.bincount(nodes, minlength=len(counts))
        is_split = (forest.left[nodes] >= 0) & (forest.categories_start[nodes] < 0)
        nodes, rows = nodes[is_split], rows[is_split]
        values = inputs[rows, forest.column[nodes]]
        goes_left = np.where(
            np.isnan(values), forest.missing_left[nodes], values <= forest.threshold[nodes]
        )
        nodes = np.where(goes_left, forest.left[nodes], forest.right[nodes])
    splits = np.flatnonzero((forest.left >= 0) & (counts > 0) & (forest.cover > 0))
    deviance = np.zeros(len(counts))
    for children in (forest.left[splits], forest.right[splits]):
        fractions = np.maximum(forest.cover[children] / forest.cover[splits], 1e-6)
        observed = counts[children]
        deviance[splits] += 2 * xlogy(observed, observed / (counts[splits] * fractions))
    return deviance
