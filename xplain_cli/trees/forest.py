"""The tree format that every converter produces and every kernel takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints


class UnsupportedTreeError(Exception):
    """The model has trees that `Forest` cannot represent. The message gives the reason."""


class Forest(NamedTuple):
    """Trees whose leaf values sum, with `offset`, to one output. Arrays are indexed by node.

    A row goes left if its input is at most `threshold`, or is NaN and `missing_left` is set. At a
    categorical split, `threshold` holds a count n instead: category k goes left if
    `left_categories[categories_start + k]` is set, and any code outside 0..n-1 is treated as n.
    """

    roots: Ints
    left: Ints
    """-1 at a leaf."""
    right: Ints
    column: Ints
    threshold: Floats
    missing_left: Bools
    categories_start: Ints
    """-1 at a numeric split."""
    left_categories: Bools
    cover: Floats
    value: Floats
    offset: float

    def to_negated(self) -> Forest:
        return self._replace(value=-self.value, offset=-self.offset)


@dataclass(frozen=True)
class TreeEnsemble:
    """The converted trees of an estimator."""

    forests: Sequence[Forest]
    """One forest per margin output. A binary booster has a single one."""
    encode_inputs: Callable[[Any, Ints], Floats]
    """Maps estimator inputs and column indices to the rounded, coded values that splits test."""


@dataclass
class Tree:
    """One tree, with node indices that start from 0 at the root."""

    left: Any
    right: Any
    column: Any
    threshold: Any
    missing_left: Any
    cover: Any
    value: Any
    left_categories: dict[Any, Bools] = field(default_factory=dict)
    """For each categorical split, the mask of codes that go left. The last covers all others."""


def join_trees(trees: Sequence[Tree], offset: float = 0.0) -> Forest:
    """Concatenate `trees` into one `Forest`."""
    node_counts = np.array([len(tree.left) for tree in trees])
    roots = np.cumsum(node_counts) - node_counts

    def concatenate_field(name: str, dtype: type) -> Any:
        return np.concatenate([getattr(tree, name) for tree in trees]).astype(dtype, copy=False)

    left, right = concatenate_field("left", np.int32), concatenate_field("right", np.int32)
    is_leaf, shift = left < 0, np.repeat(roots, node_counts).astype(np.int32)
    threshold = concatenate_field("threshold", np.float64)
    categories_start = np.full(len(left), -1, dtype=np.int32)
    tables, start = [np.zeros(0, dtype=bool)], 0
    for root, tree in zip(roots, trees, strict=True):
        for node, table in tree.left_categories.items():
            categories_start[root + node], threshold[root + node] = start, len(table) - 1
            tables.append(table)
            start += len(table)
    return Forest(
        roots=roots.astype(np.int32),
        left=np.where(is_leaf, np.int32(-1), left + shift),
        right=np.where(is_leaf, np.int32(-1), right + shift),
        column=np.where(is_leaf, np.int32(0), concatenate_field("column", np.int32)),
        threshold=threshold,
        missing_left=concatenate_field("missing_left", np.bool_),
        categories_start=categories_start,
        left_categories=np.concatenate(tables),
        cover=concatenate_field("cover", np.float64),
        value=concatenate_field("value", np.float64),
        offset=float(offset),
    )
