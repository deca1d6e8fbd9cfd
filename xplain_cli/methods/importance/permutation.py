"""Permutation importance: the decrease in a metric when a feature group is permuted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.dataset import Dataset, ExplanationData
from xplain_cli.data.groups import FeatureGroup
from xplain_cli.exceptions import InputError
from xplain_cli.methods.importance.options import DEFAULT_REPEATS
from xplain_cli.metrics.metric import Metric
from xplain_cli.models.model import Model
from xplain_cli.perturbation.predictor import (
    PerturbationPredictor,
    predict_perturbed_class_indices,
    select_perturbation_predictor,
)
from xplain_cli.stats.weights import sample_shuffled_indices, select_weights

_MAX_STORED_PREDICTIONS = 40_000_000
"""Limit on predictions in memory, for a metric that scores all rows of a permutation at once."""
_MAX_SHUFFLED_PREDICTIONS = 250_000_000
"""Limit on repeats × rows × outputs, if `repeats` exceeds the default."""


@dataclass(frozen=True)
class _PermutationTask:
    model: Model
    predictor: PerturbationPredictor
    metric: Metric
    rows: Dataset
    background: Floats
    replacement_indices: Ints
    """Shape (repeats, rows): the background row that supplies each row's replacement values."""


def compute_score_drops(
    model: Model, data: ExplanationData, rows: Dataset, metric: Metric, replacement_indices: Ints
) -> tuple[float, Floats]:
    """Return the unpermuted score and its decrease for each permutation.

    The decreases have shape (groups, repeats, scores), where the overall score is followed by one
    for each output if there are several.
    """
    groups = data.groups
    predictor = select_perturbation_predictor(
        model, len(rows), len(groups) * len(replacement_indices), len(replacement_indices)
    )
    task = _PermutationTask(
        model, predictor, metric, rows, data.background.feature_matrix, replacement_indices
    )
    group_batch_size = len(groups)
    if metric.keeps_rows:
        group_batch_size = max(
            1, _MAX_STORED_PREDICTIONS // (replacement_indices.size * len(model.labels))
        )
    drops = []
    for start in range(0, len(groups), group_batch_size):
        group_batch = groups[start : start + group_batch_size]
        label = "Shuffling columns"
        if len(group_batch) < len(groups):
            label += f" {start + 1} to {start + len(group_batch)} of {len(groups)}"
        baseline, batch_drops = _score_groups(task, group_batch, label)
        drops += batch_drops
    return baseline, np.array(drops)


def _score_groups(
    task: _PermutationTask, groups: Sequence[FeatureGroup], label: str
) -> tuple[float, list[Floats]]:
    """Score permutations of `groups`, in chunks over both rows and groups."""
    rows_per_chunk = task.predictor.rows_per_chunk
    groups_per_chunk = max(task.predictor.variants_per_chunk // len(task.replacement_indices), 1)
    row_slices = parallel.make_slices(len(task.rows), rows_per_chunk)
    group_blocks = [
        groups[start : start + groups_per_chunk]
        for start in range(0, len(groups), groups_per_chunk)
    ]
    chunk_specs = list(product(group_blocks, row_slices))
    chunks = parallel.map_chunks(
        lambda chunk_slice: _evaluate_chunk(task, *chunk_specs[chunk_slice.start]),
        len(chunk_specs),
        1,
        label,
    )
    chunk_iterator = iter(chunks)
    drops: list[Floats] = []
    for _ in group_blocks:
        baseline, *scores = (
            task.metric.compute_scores(np.concatenate(statistics, axis=1))
            for statistics in zip(*islice(chunk_iterator, len(row_slices)), strict=True)
        )
        drops += [baseline - score for score in scores]
    return float(baseline[0, 0]), drops


def validate_repeats(repeats: int, row_count: int, output_count: int) -> None:
    """Reject a `repeats` whose replacement indices and predictions would exhaust memory."""
    max_repeats = max(_MAX_SHUFFLED_PREDICTIONS // (row_count * output_count), DEFAULT_REPEATS)
    if repeats > max_repeats:
        raise InputError(
            f"--repeats must be at most {max_repeats:,} for {row_count:,} rows; got {repeats:,}. "
            "Lower it, or score fewer rows with --sample."
        )


def sample_replacement_indices(
    row_count: int, background: Dataset, repeats: int, seed: int
) -> Ints:
    """Sample background indices in proportion to their weights, with shape (repeats, rows)."""
    if background.weights is None:
        return sample_sklearn_permutations(row_count, len(background), repeats, seed)
    generator = np.random.default_rng(seed)
    return np.array(
        [
            sample_shuffled_indices(len(background), background.weights, row_count, generator)
            for _ in range(repeats)
        ]
    )


def sample_sklearn_permutations(
    row_count: int, background_size: int, repeats: int, seed: int
) -> Ints:
    """Reproduce the permutations of scikit-learn's permutation_importance(random_state=seed)."""
    generator = np.random.RandomState(np.random.RandomState(seed).randint(2**31))
    permutation = np.arange(background_size)
    order = np.arange(background_size)
    replacement_indices = []
    for _ in range(repeats):
        generator.shuffle(permutation)
        order = order[permutation]
        replacement_indices.append(np.resize(order[:row_count], row_count))
    return np.array(replacement_indices)


def _evaluate_chunk(
    task: _PermutationTask, groups: Sequence[FeatureGroup], row_slice: slice
) -> list[Floats]:
    """Return the metric's statistics for these rows: unpermuted, then for each permuted group."""
    feature_matrix = task.rows.feature_matrix[row_slice]
    replacement_indices = task.replacement_indices[:, row_slice]
    used_indices, inverse = np.unique(replacement_indices.ravel(), return_inverse=True)
    prepared_rows = task.predictor.prepare_rows(feature_matrix)
    replacement_rows = task.predictor.encode(task.background[used_indices])
    targets = prepared_rows.predictions if task.rows.target is None else task.rows.target[row_slice]

    def iter_predictions() -> Iterator[tuple[list[int], Floats]]:
        yield [], prepared_rows.predictions[None]
        for group in groups:
            yield (
                [*group.column_indices],
                prepared_rows.predict_replacements(
                    group.column_indices,
                    replacement_rows,
                    inverse.reshape(replacement_indices.shape),
                ),
            )

    def predict_decisions(columns: list[int], predictions: Floats) -> Floats:
        perturbed_rows = np.tile(feature_matrix, (len(predictions), 1))
        if columns:
            perturbed_rows[:, columns] = task.background[
                replacement_indices.reshape(-1, 1), columns
            ]
        class_indices = predict_perturbed_class_indices(
            task.model, perturbed_rows, predictions.reshape(len(perturbed_rows), -1)
        )
        return class_indices.reshape(len(predictions), -1, 1).astype(np.float32)

    return [
        task.metric.reduce_chunk(
            predict_decisions(columns, predictions) if task.metric.uses_decisions else predictions,
            targets,
            select_weights(task.rows.weights, row_slice),
        )
        for columns, predictions in iter_predictions()
    ]
