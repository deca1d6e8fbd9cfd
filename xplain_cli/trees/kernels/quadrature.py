"""Quadrature rules that integrate path-dependent tree SHAP exactly. See docs/tree-shap.md."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import roots_jacobi

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.trees.forest import Forest
from xplain_cli.trees.kernels.path_statistics import PathStatistics

_MIN_REACH_PROBABILITY = 1e-8
"""The origin's terms divide by reach probabilities, and would be inaccurate below this."""


class Quadrature(NamedTuple):
    """The rule of each tree, over the probability t in [0, 1] that a feature group is present."""

    point_counts: Ints
    """Shape (trees,): the number of points with t > 0."""
    rules: Floats
    """Shape (max count + 1, 2, max count): the points and the weights of each point count."""
    origin_terms: Floats
    """Shape (nodes,): a split's weighted integrand at t = 0, per unit of branch deviation.

    It is empty if the rules have no point there.
    """


def build_quadrature(forest: Forest, paths: PathStatistics) -> Quadrature:
    """Return Gauss-Radau rules if the covers allow it. Each tree's mean value must be 0.

    Their point at t = 0 does not depend on the row, so n other points integrate a path of 2n + 1
    feature groups, where Gauss-Legendre rules integrate one of 2n.
    """
    reach = paths.reach_probability
    if reach.min() < _MIN_REACH_PROBABILITY:
        return build_gauss_quadrature(forest, paths)
    point_counts = _count_points(forest, paths, free_group_count=1)
    splits = np.flatnonzero(paths.subtree_size > 1)
    cumulative = np.cumulative_sum(forest.value * reach, include_initial=True)
    left, right, stop = splits + 1, forest.right[splits], splits + paths.subtree_size[splits]
    left_mean = (cumulative[right] - cumulative[left]) / reach[left]
    right_mean = (cumulative[stop] - cumulative[right]) / reach[right]
    origin_terms = np.repeat(1 / (point_counts + 1) ** 2, paths.subtree_size[forest.roots])
    origin_terms[splits] *= (
        (left_mean - right_mean) * reach[splits] / paths.group_cover_fraction[splits]
    )
    return Quadrature(point_counts, _tabulate_rules(point_counts, _make_radau_rule), origin_terms)


def build_gauss_quadrature(
    forest: Forest, paths: PathStatistics, fixed_group_count: int = 0
) -> Quadrature:
    """Return Gauss-Legendre rules, for paths on which `fixed_group_count` groups ignore t."""
    point_counts = _count_points(forest, paths, fixed_group_count)
    rules = _tabulate_rules(point_counts, np.polynomial.legendre.leggauss)
    return Quadrature(point_counts, rules, np.empty(0))


def _count_points(forest: Forest, paths: PathStatistics, free_group_count: int) -> Ints:
    """Return one point for every two further groups of each tree's longest path; 0 for a leaf."""
    group_counts = np.maximum.reduceat(paths.group_count, forest.roots)
    return np.maximum((group_counts - free_group_count + 1) // 2, np.sign(group_counts))


def _make_radau_rule(count: int) -> tuple[Floats, Floats]:
    """Return the `count` points and weights in (-1, 1) of the rule with a fixed point at -1."""
    points, weights = roots_jacobi(count, 0, 1)
    return points, weights / (1 + points)


def _tabulate_rules(
    point_counts: Ints, make_rule: Callable[[int], tuple[Floats, Floats]]
) -> Floats:
    """Return `Quadrature.rules`, from rules on [-1, 1]."""
    max_count = point_counts.max()
    rules = np.zeros((max_count + 1, 2, max_count))
    for count in np.unique(point_counts[point_counts > 0]).tolist():
        points, weights = make_rule(count)
        rules[count, :, :count] = (points + 1) / 2, weights / 2
    return rules
