"""A decision tree, laid out from left to right so that each leaf has its own row."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from xplain_cli.data.columns import Label
from xplain_cli.plotting import figures
from xplain_cli.results.conditions import truncate_clause
from xplain_cli.results.rules import Node, format_prediction

_MAX_DEPTH, _MAX_LEAVES = 6, 32
_MAX_LINE_LENGTH = 30
_BOX_WIDTH, _BOX_SPACING, _LINE_HEIGHT = 2.15, 0.3, 0.15  # inches


def plot_tree(
    title: str, subtitle: str, nodes: Sequence[Node], classes: Sequence[Label | None], unit: str
) -> Figure:
    """Plot `nodes`, shaded by prediction. Truncate a large tree."""
    depth = _select_depth(nodes)
    visible_indices = [k for k, node in enumerate(nodes) if node.depth <= depth]
    truncated_indices = {node.parent for node in nodes if node.depth == depth + 1}
    if truncated_indices:
        subtitle += f" Only the first {depth} levels are drawn; … marks where the tree goes on."
    lines = {k: _format_node_lines(nodes[k], classes, unit) for k in visible_indices}
    half_height = (max(map(len, lines.values())) * _LINE_HEIGHT + 0.1) / 2
    y_centers = _compute_y_centers(nodes, visible_indices, 2 * half_height + 0.08)
    width = max((depth + 1) * (_BOX_WIDTH + _BOX_SPACING), 8.0)
    height = max(y_centers.values()) + half_height + 0.1
    figure = figures.create_figure(title, subtitle, width, height)
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, height / figure.get_figheight()))
    axes.set(xlim=(-0.12, width - 0.12), ylim=(height, 0))
    axes.set_axis_off()

    boxes, edges = [], []
    for k in visible_indices:
        x, y, parent = nodes[k].depth * (_BOX_WIDTH + _BOX_SPACING), y_centers[k], nodes[k].parent
        boxes.append(
            [
                (x, y - half_height),
                (x + _BOX_WIDTH, y - half_height),
                (x + _BOX_WIDTH, y + half_height),
                (x, y + half_height),
            ]
        )
        axes.text(x + 0.07, y, "\n".join(lines[k]), va="center", size=8.5)
        if k in truncated_indices:
            axes.text(x + _BOX_WIDTH + 0.02, y, "…", va="center", size=9)
        parent_y = y if parent is None else y_centers[parent]
        elbow_x = x if parent is None else x - _BOX_SPACING / 2
        edges.append([(2 * elbow_x - x, parent_y), (elbow_x, parent_y), (elbow_x, y), (x, y)])
    fills = _compute_fill_colors([nodes[k] for k in visible_indices], unit)
    axes.add_collection(LineCollection(edges, colors=figures.GRAY, linewidths=0.7))
    axes.add_collection(PolyCollection(boxes, fc=fills, ec=figures.GRAY, linewidths=0.7))
    return figure


def _select_depth(nodes: Sequence[Node]) -> int:
    # Each split adds two nodes and one leaf.
    leaf_counts = (np.cumsum(np.bincount([node.depth for node in nodes])) + 1) // 2
    return min(int((leaf_counts <= _MAX_LEAVES).sum()) - 1, _MAX_DEPTH)


def _format_node_lines(node: Node, classes: Sequence[Label | None], unit: str) -> list[str]:
    text = truncate_clause(node.condition, _MAX_LINE_LENGTH + 8)
    condition = figures.wrap_text(text, _MAX_LINE_LENGTH)
    if len(condition) > 3:
        condition = [*condition[:2], "…" + text[1 - _MAX_LINE_LENGTH :]]
    outcome = format_prediction(node, classes, unit)
    return [
        *condition,
        *textwrap.wrap(f"{node.coverage:.1%} | {outcome}", _MAX_LINE_LENGTH, max_lines=2),
    ]


def _compute_y_centers(
    nodes: Sequence[Node], visible_indices: list[int], step: float
) -> dict[int, float]:
    children = defaultdict(list)
    for k in visible_indices:
        children[nodes[k].parent].append(k)
    leaves = [k for k in visible_indices if k not in children]
    y_centers = {k: (rank + 0.5) * step for rank, k in enumerate(leaves)}
    for k in reversed(visible_indices):
        if k in children:
            y_centers[k] = sum(y_centers[child] for child in children[k]) / 2
    return y_centers


def _compute_fill_colors(nodes: Sequence[Node], unit: str) -> np.ndarray:
    """Return nodes × RGB: by most probable class, or by the sign of the change from the root."""
    values = np.array([node.prediction for node in nodes]).reshape(len(nodes), -1)
    if values.shape[1] > 1 and unit not in ("value", "log"):
        colors = [figures.PALETTE[k % 6] for k in values.argmax(axis=1)]
        opacity = values.max(axis=1) - values.mean(axis=1)
    else:
        colors = [
            figures.POSITIVE_COLOR if v > values[0, 0] else figures.NEGATIVE_COLOR
            for v in values[:, 0]
        ]
        opacity = np.abs(values[:, 0] - values[0, 0])
    opacity = 0.5 * opacity / (opacity.max() or 1)
    return 1 - opacity[:, None] * (1 - np.array([to_rgb(hue) for hue in colors]))
