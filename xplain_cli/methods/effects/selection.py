"""Select the features and pairs whose effects are computed."""

from collections.abc import Sequence

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import Dataset, ExplanationData
from xplain_cli.data.groups import FeatureGroup, resolve_names
from xplain_cli.exceptions import InputError
from xplain_cli.models.model import Model
from xplain_cli.perturbation.predictor import select_perturbation_predictor
from xplain_cli.stats.weights import sample_shuffled_indices

_DEFAULT_FEATURE_COUNT = 6
_RANKING_ROW_LIMITS, _RANKING_PREDICTIONS = (200, 2000), 30_000


def resolve_groups(names: Sequence[str], data: ExplanationData, flag: str) -> list[FeatureGroup]:
    """Look up `names`, each of which is a --group or any column, including a grouped one."""
    single_columns = {
        column.name: FeatureGroup(column.name, (j,)) for j, column in enumerate(data.columns)
    }
    groups_by_name = single_columns | {group.name: group for group in data.groups}
    groups = list(groups_by_name.values())
    return [groups[position] for position in resolve_names(names, list(groups_by_name), flag)]


def resolve_pair(spec: str, data: ExplanationData) -> tuple[FeatureGroup, FeatureGroup]:
    """Parse a --pair value, `A,B`, into two disjoint groups."""
    names = {column.name for column in data.columns} | {group.name for group in data.groups}
    # A name can contain a comma, so try each split.
    candidates = [
        (spec[:index], spec[index + 1 :])
        for index, character in enumerate(spec)
        if character == ","
    ]
    groups = resolve_groups(
        next((candidate for candidate in candidates if set(candidate) <= names), (spec,)),
        data,
        "--pair",
    )
    if len(groups) != 2 or set(groups[0].column_indices) & set(groups[1].column_indices):
        raise InputError(f"--pair {spec!r} must name two different columns, as in --pair A,B.")
    return groups[0], groups[1]


def select_important_groups(
    model: Model, background: Dataset, groups: Sequence[FeatureGroup], outputs: list[int], seed: int
) -> list[FeatureGroup]:
    """Select the groups whose permutation most changes a background sample's predictions."""
    sample_size = int(np.clip(_RANKING_PREDICTIONS // len(groups), *_RANKING_ROW_LIMITS))
    generator = np.random.default_rng(seed)
    indices = sample_shuffled_indices(len(background), background.weights, sample_size, generator)
    feature_matrix = background.feature_matrix[indices]
    shifts = np.arange(1, 1 + min(sample_size // len(feature_matrix), 5))
    replacement_indices = (np.arange(len(feature_matrix)) + shifts[:, None]) % len(feature_matrix)
    predictor = select_perturbation_predictor(
        model, len(feature_matrix), len(groups) * len(replacement_indices), len(replacement_indices)
    )
    replacement_rows = predictor.encode(feature_matrix)

    def sum_changes(group_slice: slice) -> Floats:
        prepared_rows = predictor.prepare_rows(feature_matrix)
        changes = (
            prepared_rows.predict_replacements(
                group.column_indices, replacement_rows, replacement_indices
            )
            - prepared_rows.predictions
            for group in groups[group_slice]
        )
        return np.array([np.abs(change[..., outputs]).sum() for change in changes])

    chunk_size = max(predictor.variants_per_chunk // len(replacement_indices), 1)
    chunks = parallel.map_chunks(sum_changes, len(groups), chunk_size, "Ranking columns")
    order = np.argsort(-np.concatenate(list(chunks)), kind="stable")
    return [groups[group_index] for group_index in order[:_DEFAULT_FEATURE_COUNT]]
