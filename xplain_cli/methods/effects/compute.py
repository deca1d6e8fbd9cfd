"""Compute effect curves and pair surfaces for the selected features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import Dataset, ExplanationData
from xplain_cli.data.groups import FeatureGroup
from xplain_cli.data.segments import Segmentation, segment_rows
from xplain_cli.exceptions import InputError
from xplain_cli.methods.effects.curves import CurveBuilder
from xplain_cli.methods.effects.dependence import (
    Sweep,
    average_curves,
    combine_sweeps,
    compute_h_statistic,
    compute_partial_dependence,
    predict_sweeps,
)
from xplain_cli.methods.effects.grids import GridAxis, is_discrete_group, make_axis
from xplain_cli.methods.effects.ice import make_ice_rows
from xplain_cli.methods.effects.options import DEFAULT_GRID_SIZE, MAX_GRID_SIZE, EffectsOptions
from xplain_cli.methods.effects.refinement import GridRefiner
from xplain_cli.methods.effects.result import (
    EffectsResult,
    EffectsSegment,
    PairEffect,
    Surface,
)
from xplain_cli.methods.effects.selection import (
    resolve_groups,
    resolve_pair,
    select_important_groups,
)
from xplain_cli.models.model import Model
from xplain_cli.models.output_selection import select_outputs
from xplain_cli.results.result import Explains
from xplain_cli.results.segments import list_segment_fields
from xplain_cli.stats.association import find_correlated_pairs
from xplain_cli.stats.weighted_rows import simplify_weights
from xplain_cli.stats.weights import compute_mean

_MAX_CATEGORIES = 100
_MIN_POPULATION_ROWS = 30
_MAX_PAIR_GRID_SIZE = 200
_MAX_STORED_VALUES = 250_000_000


@dataclass(frozen=True)
class _EffectsTask:
    model: Model
    data: ExplanationData
    options: EffectsOptions
    outputs: list[int]
    population: Dataset
    """The rows whose distribution ALE and H² describe."""

    @property
    def grid_size(self) -> int:
        return self.options.grid or DEFAULT_GRID_SIZE

    def make_axes(
        self, groups: Sequence[FeatureGroup], for_ale: bool, for_pair: bool
    ) -> list[GridAxis]:
        """Build a grid for each group, refined against aliasing unless --grid is given."""
        dataset = self.population if for_ale else self.data.background
        max_categories = self.grid_size if for_pair else max(self.grid_size, _MAX_CATEGORIES)
        axes = [
            make_axis(group, dataset, self.grid_size, max_categories, for_ale) for group in groups
        ]
        if self.options.grid is None:
            refiner = GridRefiner(self.model, dataset, self.outputs)
            max_size = _MAX_PAIR_GRID_SIZE if for_pair else MAX_GRID_SIZE
            axes = [refiner.refine_axis(axis, max_size) for axis in axes]
        if not for_ale:
            return axes

        from xplain_cli.methods.effects.ale import order_categories_by_similarity

        return [order_categories_by_similarity(axis, dataset) for axis in axes]

    def compute_ale(self, term_axes: Sequence[Sequence[GridAxis]]) -> list[Floats]:
        from xplain_cli.methods.effects.ale import compute_ale

        return compute_ale(self.model, self.population, term_axes, self.outputs)


def compute(model: Model, data: ExplanationData, options: EffectsOptions) -> EffectsResult:
    """Compute a curve of `options.kind` for each feature, and surfaces for each pair."""
    outputs, features = select_outputs(model, options.class_), [group.name for group in data.groups]
    unmeasured = [data.groups[index] for index in data.find_unmeasured_groups()]
    all_rows, data = data.rows, simplify_weights(data).merge_dummy_groups()
    segmentation = segment_rows(data.rows, options.by, options.bins)
    pairs = list(dict.fromkeys(resolve_pair(spec, data) for spec in options.pair))
    paired = list(dict.fromkeys(group for pair in pairs for group in pair))
    groups = resolve_groups(options.features, data, "--features") or paired
    data.validate_background(2, "An effect curve")
    for group in paired + (groups if options.kind == "ale" else []):
        if not _supports_ale(group, data):
            raise InputError(
                f"ALE requires ordered values, and the group {group.name!r} has no order because "
                "it contains numeric columns. Name one of its columns instead."
            )
    if not groups:
        measured = [group for group in data.groups if group not in unmeasured]
        groups = _select_default_groups(model, replace(data, groups=measured), options, outputs)
    uses_background = len(data.rows) < min(_MIN_POPULATION_ROWS, len(data.background))
    task = _EffectsTask(
        model, data, options, outputs, data.background if uses_background else data.rows
    )
    # ICE gives a row of weight 0 its own curves too.
    rows = {"pdp": data.rows, "ice": all_rows, "ale": task.population}[options.kind]
    plotted_names = {
        data.columns[j].name for group in groups + paired for j in group.column_indices
    }
    correlated = find_correlated_pairs(data.background, data.groups)
    result = EffectsResult(
        features=features,
        explains=Explains.from_model(model, outputs),
        unmeasured_features=[group.name for group in unmeasured],
        row_count=len(rows),
        curves=[],
        pairs=[],
        by=segmentation.name if segmentation else None,
        correlated=[pair for pair in correlated if plotted_names & set(pair.features)],
    )
    _add_curves(task, groups, rows, segmentation, result)
    for pair in pairs:
        _add_pair(task, pair, result)
    if uses_background and (pairs or options.kind == "ale"):
        result.notes.append(
            f"ALE and H² describe a population, and fewer than {_MIN_POPULATION_ROWS} rows were "
            "chosen, so they use the background's rows."
        )
    return result


def _supports_ale(group: FeatureGroup, data: ExplanationData) -> bool:
    return len(group.column_indices) == 1 or is_discrete_group(group, data.columns)


def _select_default_groups(
    model: Model, data: ExplanationData, options: EffectsOptions, outputs: list[int]
) -> list[FeatureGroup]:
    candidates: list[FeatureGroup] = []
    for group in data.groups:
        is_supported = options.kind != "ale" or _supports_ale(group, data)
        candidates += (
            [group]
            if is_supported
            else [FeatureGroup(data.columns[j].name, (j,)) for j in group.column_indices]
        )
    return select_important_groups(model, data.background, candidates, outputs, options.seed)


def _add_curves(
    task: _EffectsTask,
    groups: Sequence[FeatureGroup],
    rows: Dataset,
    segmentation: Segmentation | None,
    result: EffectsResult,
) -> None:
    kind = task.options.kind
    axes = task.make_axes(groups, for_ale=kind == "ale", for_pair=False)
    reference = task.population if kind == "ale" else task.data.background
    builder = CurveBuilder(task.model, task.outputs, kind, axes, reference)
    if kind == "ice":
        labels = [task.model.labels[output] for output in task.outputs]
        if any(_is_larger_than_default(axis) for axis in axes):
            point_count = sum(len(sweep.points) for sweep in builder.sweeps)
            subject = f"ICE of {len(rows):,} rows at {point_count:,} points"
            _validate_size(len(rows) * point_count * len(labels), subject, "--grid or --sample")
        chunks = predict_sweeps(task.model, rows, builder.sweeps, task.outputs, "Curves", True)
        means, result.rows = average_curves(chunks, rows), make_ice_rows(chunks, rows, axes, labels)
    else:
        means = builder.compute_means(rows)
    result.curves = builder.build_curves(means, rows, reference)
    for axis in axes:
        result.notes += _describe_grid_limitations(axis, reference)
    segment_indices = segmentation.list_row_indices() if segmentation else []
    for fields, indices in zip(list_segment_fields(segmentation), segment_indices, strict=True):
        segment = task.data.rows.select_rows(indices)
        curves = builder.build_curves(builder.compute_means(segment), segment, segment)
        result.segments.append(EffectsSegment(**fields, curves=curves))


def _is_larger_than_default(axis: GridAxis) -> bool:
    return len(axis.points) > (_MAX_CATEGORIES if axis.scale == "category" else DEFAULT_GRID_SIZE)


def _validate_size(value_count: int, subject: str, flags: str) -> None:
    if value_count > _MAX_STORED_VALUES:
        raise InputError(
            f"{subject} needs {value_count:,} values in memory, and the limit is "
            f"{_MAX_STORED_VALUES:,}. Pass a smaller {flags}."
        )


def _describe_grid_limitations(axis: GridAxis, dataset: Dataset) -> list[str]:
    """Return a note if `axis` is undersampled or omits categories."""
    if axis.undersampled:
        return [
            f"The effect of {axis.group.name} oscillates faster than {len(axis.points):,} points "
            "resolve, so its curve shows only the range. A --background of a narrower range "
            "shows the cycle."
        ]
    if axis.scale != "category":
        return []
    is_covered = ~np.isnan(axis.compute_positions(dataset.feature_matrix)) | axis.is_missing(
        dataset.feature_matrix
    )
    note = (
        f"Only {len(axis.points)} values of {axis.group.name} were tried, which cover "
        f"{compute_mean(is_covered, dataset.weights):.0%} of the rows. Raise --grid for more."
    )
    return [] if is_covered.all() else [note]


def _add_pair(
    task: _EffectsTask, pair: tuple[FeatureGroup, FeatureGroup], result: EffectsResult
) -> None:
    model, outputs = task.model, task.outputs
    first, second = axes = task.make_axes(pair, for_ale=False, for_pair=True)
    point_count = len(first.evaluated_points) * len(second.evaluated_points)
    # Each point is a whole row, and has a sum in every chunk of about a thousand rows.
    values_per_point = len(model.columns) + len(outputs) * (1 + len(task.data.rows) // 1000)
    _validate_size(point_count * values_per_point, f"A --pair of {point_count:,} points", "--grid")
    sweep = combine_sweeps(*(Sweep(axis.columns, axis.evaluated_points) for axis in axes))
    (joint_dependence,) = compute_partial_dependence(
        model, task.data.rows, [sweep], outputs, "Surface"
    )
    joint_dependence = joint_dependence.reshape(
        len(first.evaluated_points), len(second.evaluated_points), len(outputs)
    )
    ale_axes = task.make_axes(pair, for_ale=True, for_pair=True)
    (ale_values,) = task.compute_ale([ale_axes])
    h2, interaction_stds = compute_h_statistic(
        model, task.population, first, second, outputs, task.options.seed
    )
    pdps = _build_surfaces(axes, joint_dependence, task.data.background.feature_matrix)
    ales = _build_surfaces(ale_axes, ale_values, task.population.feature_matrix)
    for axis in axes:
        result.notes += _describe_grid_limitations(axis, task.data.background)
    result.pairs += [
        PairEffect(
            features=(pair[0].name, pair[1].name),
            class_=model.labels[output],
            scales=(first.scale, second.scale),
            h2=float(h2[index]),
            interaction_std=float(interaction_stds[index]),
            pdp=pdps[index],
            ale=ales[index],
        )
        for index, output in enumerate(outputs)
    ]


def _build_surfaces(
    axes: Sequence[GridAxis], values: Floats, feature_matrix: Floats
) -> list[Surface]:
    """Build a surface per output. In `values`, an index beyond an axis's points is missing."""
    shape = values.shape[:2]
    positions = np.array(
        [
            np.where(
                axis.is_missing(feature_matrix),
                len(axis.points),
                np.round(axis.compute_positions(feature_matrix)),
            )
            for axis in axes
        ]
    )
    is_inside = (positions < np.array(shape)[:, None]).all(axis=0)
    counts = np.zeros(shape, dtype=int)
    np.add.at(counts, tuple(positions[:, is_inside].astype(int)), 1)
    first, second = (
        axis.decode_points(axis.evaluated_points[:n]) for axis, n in zip(axes, shape, strict=True)
    )
    layers = np.moveaxis(values, -1, 0)
    return [Surface((first, second), layer.tolist(), counts.tolist()) for layer in layers]
