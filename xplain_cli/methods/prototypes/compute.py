"""Select prototypes and criticisms, overall or for each predicted class."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from xplain_cli.data.columns import Ints, Label
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.exceptions import InputError
from xplain_cli.methods.prototypes.embedding import embed_rows
from xplain_cli.methods.prototypes.entries import ExampleBuilder
from xplain_cli.methods.prototypes.kernel import (
    KERNEL_SAMPLE_SIZE,
    compute_kernel_means,
    select_kernel_width,
)
from xplain_cli.methods.prototypes.options import PrototypesOptions
from xplain_cli.methods.prototypes.projection import PcaProjection
from xplain_cli.methods.prototypes.result import Criticism, Example, PrototypesResult, RowSet
from xplain_cli.methods.prototypes.search import GreedySelection, add_criticisms, add_prototypes
from xplain_cli.metrics.targets import align_targets
from xplain_cli.models.model import Model
from xplain_cli.models.output_selection import select_outputs
from xplain_cli.results.result import Explains
from xplain_cli.results.summary import format_count

_MAX_MAP_ROWS = 1_000


def compute(model: Model, data: ExplanationData, options: PrototypesOptions) -> PrototypesResult:
    """Run MMD-critic on the rows, and project a sample of them for the map."""
    data = align_targets(model, data)
    outputs = select_outputs(model, options.class_)
    data.validate_background(2, "The search for prototypes")
    is_own_background = data.rows is data.background
    background = data.background.drop_zero_weight_rows()
    dataset = background if is_own_background else data.rows.drop_zero_weight_rows()
    data = replace(data, rows=dataset, background=background)
    groups = data.merge_dummy_groups().groups
    embedding = background_embedding = embed_rows(dataset, background, groups)
    if options.width is None and not is_own_background:
        background_embedding = embed_rows(background, background, groups)
    width = options.width or select_kernel_width(background_embedding, options.seed)
    map_indices = embedding.sample_indices(_MAX_MAP_ROWS, options.seed)
    projection = PcaProjection(embedding.select_rows(map_indices), [group.name for group in groups])
    builder = ExampleBuilder(model, data, groups, embedding, projection, outputs)

    row_sets, prototypes, criticisms = [], [], []
    partitions, notes = _partition_rows(model, data, options)
    for label, rows in partitions:
        row_set, set_prototypes, set_criticisms = _search_row_set(
            builder, label, rows, width, options
        )
        row_sets.append(row_set)
        prototypes += set_prototypes
        criticisms += set_criticisms
        notes += _make_notes(row_set, len(set_prototypes) + len(set_criticisms), options)
    set_weights = [
        len(rows) if dataset.weights is None else float(dataset.weights[rows].sum())
        for _, rows in partitions
    ]
    return PrototypesResult(
        features=[column.name for column in data.columns],
        explains=Explains.from_model(model, outputs),
        notes=notes,
        width=width,
        mmd2=float(np.average([row_set.mmd2 for row_set in row_sets], weights=set_weights)),
        sets=row_sets,
        prototypes=prototypes,
        criticisms=criticisms,
        map=builder.build_map(map_indices),
    )


def _partition_rows(
    model: Model, data: ExplanationData, options: PrototypesOptions
) -> tuple[list[tuple[Label | None, Ints]], list[str]]:
    """Return each row set's class and row indices, and notes on classes without rows."""
    if not options.per_class:
        return [(None, np.arange(len(data.rows)))], []
    if not model.classes:
        raise InputError("--per-class requires a classifier; got a regressor.")
    class_indices: Sequence[int] = range(len(model.classes))
    if options.class_ is not None and model.task == "classification":
        class_indices = select_outputs(model, options.class_)
    decisions = model.predict_class_indices(data.rows.feature_matrix)
    partitions = [(model.classes[k], np.flatnonzero(decisions == k)) for k in class_indices]
    notes = [
        f"No row is predicted as class {label}." for label, rows in partitions if not len(rows)
    ]
    if len(notes) == len(partitions):
        raise InputError(f"{notes[0]} Choose another --class, or other rows.")
    return [(label, rows) for label, rows in partitions if len(rows)], notes


def _search_row_set(
    builder: ExampleBuilder,
    label: Label | None,
    rows: Ints,
    width: float,
    options: PrototypesOptions,
) -> tuple[RowSet, list[Example], list[Criticism]]:
    embedding = builder.embedding if label is None else builder.embedding.select_rows(rows)
    progress_label = "Kernel means" if label is None else f"Kernel means of class {label}"
    kernel_means = compute_kernel_means(embedding, width, options.seed, progress_label)
    selection = GreedySelection(embedding, width)
    prototype_fit = add_prototypes(selection, kernel_means, options.count)
    prototype_rows, fractions = rows[selection.row_indices], selection.compute_fractions()
    nearest = prototype_rows[selection.nearest_positions]
    squared_distances = selection.squared_distances
    scores = (
        np.abs(prototype_fit.witness) if options.witness == "absolute" else prototype_fit.witness
    )
    add_criticisms(selection, scores, options.criticisms)
    fractions = np.r_[fractions, selection.compute_fractions()[len(prototype_rows) :]]

    count = len(prototype_rows)
    criticism_indices = selection.row_indices[count:]
    comparison_rows = [prototype_rows] * count + [nearest[[index]] for index in criticism_indices]
    examples = builder.build_examples(rows[selection.row_indices], fractions, comparison_rows)
    criticisms = [
        Criticism(
            **structs.asdict(example),
            witness=float(prototype_fit.witness[index]),
            nearest_prototype=builder.data.rows.get_row_id(nearest[index]),
            distance=float(np.sqrt(squared_distances[index])),
        )
        for index, example in zip(criticism_indices, examples[count:], strict=True)
    ]
    row_set = RowSet(
        label, len(rows), kernel_means.is_exact, prototype_fit.mmd2[-1], prototype_fit.mmd2
    )
    return row_set, examples[:count], criticisms


def _make_notes(row_set: RowSet, selected_count: int, options: PrototypesOptions) -> list[str]:
    class_suffix = "" if row_set.class_ is None else f" of class {row_set.class_}"
    notes = []
    if selected_count < options.count + options.criticisms:
        notes.append(
            f"The rows{class_suffix} hold only {format_count(selected_count, 'different row')}, "
            "so there are fewer prototypes or criticisms than asked for."
        )
    if not row_set.exact:
        notes.append(
            f"With {row_set.rows:,} rows{class_suffix}, each row's kernel mean was estimated from "
            f"a sample of {KERNEL_SAMPLE_SIZE:,} (seed {options.seed}). Every row was a candidate."
        )
    return notes
