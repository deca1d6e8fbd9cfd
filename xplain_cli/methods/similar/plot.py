"""Figures of `similar`: the separating features, and a table of neighbors for each row."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from xplain_cli.data.columns import Value, format_value
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.methods.similar.result import Neighbor, SimilarResult, SimilarRow
from xplain_cli.plotting import figures
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.results.summary import format_amount, format_count, format_unmeasured_suffix

_MAX_NEIGHBORS_PER_OUTCOME = 3
_MAX_TABLE_FEATURES = 14
_LABEL_WIDTH = 1.9
_MAX_CELL_CHARACTERS = 14


def plot_figures(result: SimilarResult, data: ExplanationData) -> Iterator[NamedFigure]:
    """Yield the overview, then a table for each entry of the plotted rows."""
    if result.summary.other_distance is not None:
        yield "", _plot_separation(result)
    entries_per_row = len(result.rows) // len(data.rows)
    for row in result.rows[: len(data.plotted_row_indices) * entries_per_row]:
        yield (
            f"row-{row.id}" + f"-{row.class_}" * (entries_per_row > 1),
            _plot_neighbor_table(result, row),
        )


def _plot_separation(result: SimilarResult) -> Figure:
    separations = dict(result.measured_separating[: figures.MAX_BARS])
    scale = {
        "data": "a whole range or another level is 1",
        "model": "weighted by what matters to the model",
    }[result.distance]
    omission = format_unmeasured_suffix(result.unmeasured_features, 3)
    return figures.plot_bar_figure(
        "What sets the nearest case with another outcome apart",
        "How much more it differs, on average, than the nearest case with the same outcome; "
        f"{scale}. Outcome: {result.explains.format_quantity()}.{omission}",
        list(separations),
        list(separations.values()),
    )


def _plot_neighbor_table(result: SimilarResult, row: SimilarRow) -> Figure:
    sections = [
        ("Same outcome", row.same[:_MAX_NEIGHBORS_PER_OUTCOME], figures.BLUE),
        ("Another outcome", row.other[:_MAX_NEIGHBORS_PER_OUTCOME], figures.ORANGE),
    ]
    neighbors = [
        (neighbor, color)
        for _, section_neighbors, color in sections
        for neighbor in section_neighbors
    ]
    row_values, max_distances = _collect_differences([neighbor for neighbor, _ in neighbors])
    names = sorted(row_values, key=lambda name: -max_distances[name])[:_MAX_TABLE_FEATURES]
    headers = ["Row", *["Decision"] * _has_class(result, row), "Prediction", "Distance"]
    labels = [*headers, *figures.truncate_labels(names, 24)]
    entries: list[SimilarRow | Neighbor] = [row, *(neighbor for neighbor, _ in neighbors)]
    table = [
        _format_table_column(result, entry, {name: row_values[name] for name in names})
        for entry in entries
    ]
    line_height = 0.27 + 0.11 * max(text.count("\n") for text in chain(labels, *table))
    omission = (
        f" Not shown: {format_count(len(row_values) - len(names), 'column')} with smaller gaps."
    )
    figure = figures.create_figure(
        f"The cases most like row {row.id}",
        f"Prediction: {result.explains.format_quantity(row.class_)}. Stronger shading is a larger "
        f"difference; = is none.{omission * (len(row_values) > len(names))}",
        width=9.5,
        height=line_height * (len(labels) + 1) + 0.15,
    )
    axes = figure.subplots()
    axes.set(xlim=(-_LABEL_WIDTH, 1 + 2 * _MAX_NEIGHBORS_PER_OUTCOME), ylim=(len(labels), -1))
    axes.set_axis_off()
    # The text lies inside the axes, so the layout engine can skip measuring it.
    add_text = partial(axes.text, va="center", size=8.5, in_layout=False)
    for line_index, (label, *texts) in enumerate(zip(labels, *table, strict=True)):
        add_text(-_LABEL_WIDTH, line_index + 0.5, label)
        for column_index, text in enumerate(texts):
            add_text(
                column_index + 0.5,
                line_index + 0.5,
                text,
                ha="center",
                weight="normal" if column_index else "bold",
            )
    axes.hlines([0, len(headers)], *axes.get_xlim(), color=figures.GRAY, linewidth=0.8)
    max_distance = max([*max_distances.values(), 1e-12])
    boxes, shades = [], []
    for column_index, (neighbor, color) in enumerate(neighbors, 1):
        for line_index, entry in enumerate(map(neighbor.differences.get, names), len(headers)):
            if entry:
                corners = ((0.02, 0.05), (0.98, 0.05), (0.98, 0.95), (0.02, 0.95))
                boxes.append([(column_index + x, line_index + y) for x, y in corners])
                shades.append(to_rgba(color, 0.06 + 0.5 * entry.distance / max_distance))
    axes.add_collection(PolyCollection(boxes, facecolors=shades, linewidths=0))
    column_index = 1
    for heading, section_neighbors, color in sections:
        if section_neighbors:
            center = column_index + len(section_neighbors) / 2
            axes.text(center, -0.5, heading, ha="center", va="center", color=color, size=9)
        column_index += len(section_neighbors)
    return figure


def _has_class(result: SimilarResult, entry: SimilarRow | Neighbor) -> bool:
    """Whether the decision is one class, rather than a regressor's or a multi-label model's."""
    return result.tolerance is None and not isinstance(entry.decision, list)


def _format_table_column(
    result: SimilarResult, entry: SimilarRow | Neighbor, row_values: dict[str, Value]
) -> list[str]:
    """Format one table column. `row_values` has the explained row's displayed features."""
    texts = [str(entry.id), *[str(entry.decision)] * _has_class(result, entry)]
    texts.append(format_amount(entry.prediction))
    if isinstance(entry, SimilarRow):
        texts += ["", *map(format_value, row_values.values())]
    else:
        # Differences beyond --top are omitted, so an unlisted feature may still differ.
        unlisted = "=" if entry.differing == len(entry.differences) else "…"
        texts.append(format_amount(entry.distance))
        differences = map(entry.differences.get, row_values)
        texts += [
            format_value(difference.neighbour) if difference else unlisted
            for difference in differences
        ]
    return [figures.truncate_labels([text], _MAX_CELL_CHARACTERS)[0] for text in texts]


def _collect_differences(neighbors: list[Neighbor]) -> tuple[dict[str, Value], dict[str, float]]:
    """Return the row's value and the largest distance, for each feature that differs."""
    values: dict[str, Value] = {}
    max_distances: dict[str, float] = {}
    for neighbor in neighbors:
        for name, difference in neighbor.differences.items():
            values[name] = difference.row
            max_distances[name] = max(max_distances.get(name, 0.0), difference.distance)
    return values, max_distances
