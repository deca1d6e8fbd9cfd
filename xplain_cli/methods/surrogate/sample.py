"""The training and held-out rows of a surrogate, with the model's predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Bools, Column, Floats, Ints
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.factorize import compute_row_codes, view_rows_as_bytes
from xplain_cli.data.groups import FeatureGroup
from xplain_cli.models.model import Model
from xplain_cli.stats.weighted_rows import simplify_weights
from xplain_cli.stats.weights import compute_std, select_weights

_MIN_ROWS, _MIN_DATA_ROWS = 20, 100
_MAX_VALUES, _MIN_ROW_LIMIT = 3_000_000, 10_000
_HOLD_OUT_STRIDE = 4


@dataclass(frozen=True)
class SurrogateSample:
    """Shuffled rows, of shape (rows, columns), and predictions, of shape (rows, outputs)."""

    source: Literal["data", "background"]
    columns: Sequence[Column]
    feature_matrix: Floats
    ids: np.ndarray
    predictions: Floats
    decisions: Ints | None
    is_held_out: Bools
    outputs: list[int]
    """The columns of `predictions` that are explained."""
    scales: Floats
    """One divisor per output, since a regressor's outputs can have different units."""
    notes: list[str]
    weights: Floats | None = None
    """Positive, with a mean of 1."""
    unmeasured_features: Sequence[str] = ()

    def get_weights(self, rows: Bools | Ints) -> Floats | None:
        return select_weights(self.weights, rows)


def build_sample(
    model: Model, data: ExplanationData, outputs: list[int], seed: int
) -> SurrogateSample:
    """Sample, predict and split the explained rows, or the background if they are too few."""
    notes, data = [], simplify_weights(data)
    from_data = len(data.rows) >= min(_MIN_DATA_ROWS, len(data.background))
    rows = data.rows if from_data else data.background
    replace(data, background=rows).validate_background(_MIN_ROWS, "A surrogate")
    # A feature that is constant in these rows cannot enter the surrogate.
    unmeasured = replace(
        data, background=rows, has_explicit_background=False
    ).find_unmeasured_features()
    max_rows = max(_MAX_VALUES // len(data.columns), _MIN_ROW_LIMIT)
    if not from_data:
        notes.append(
            f"Fewer than {_MIN_DATA_ROWS} rows are explained, so the surrogate was fitted to the "
            "background instead."
        )
    if len(rows) > max_rows:
        notes.append(f"The surrogate uses a random {max_rows:,} of the {len(rows):,} rows.")
    # Sorting first makes the sample independent of the row order.
    ordered = np.argsort(view_rows_as_bytes(rows.feature_matrix), kind="stable")
    rows = rows.select_rows(np.random.default_rng(seed).permutation(ordered)[:max_rows])
    feature_matrix = rows.feature_matrix
    chunks = parallel.map_chunks(
        lambda row_slice: model.predict(feature_matrix[row_slice]),
        len(feature_matrix),
        5000,
        "Predicting",
    )
    predictions = np.concatenate(list(chunks))
    decisions = model.predict_class_indices(feature_matrix, predictions) if model.classes else None
    # Stratify by decision, so that a rare class occurs in both splits.
    order = (
        np.arange(len(feature_matrix))
        if decisions is None
        else np.argsort(decisions, kind="stable")
    )
    is_held_out = np.zeros(len(feature_matrix), dtype=bool)
    is_held_out[order[1::_HOLD_OUT_STRIDE]] = True
    weights = None if rows.weights is None else rows.weights / rows.weights.mean()
    scales = np.ones(predictions.shape[1]) if model.classes else compute_std(predictions, weights)
    columns, feature_matrix = _merge_discrete_groups(data, feature_matrix, notes)
    return SurrogateSample(
        source="data" if from_data else "background",
        columns=columns,
        feature_matrix=feature_matrix,
        ids=rows.ids,
        predictions=predictions,
        decisions=decisions,
        is_held_out=is_held_out,
        outputs=outputs,
        scales=np.where(scales > 0, scales, 1.0),
        notes=notes,
        weights=weights,
        unmeasured_features=unmeasured,
    )


def _merge_discrete_groups(
    data: ExplanationData, feature_matrix: Floats, notes: list[str]
) -> tuple[Sequence[Column], Floats]:
    """Replace each group of discrete columns with one category of its observed combinations."""
    if all(len(group.column_indices) == 1 for group in data.groups):
        return data.columns, feature_matrix
    column_pairs: list[tuple[Column, Floats]] = []
    for group in data.groups:
        if len(group.column_indices) > 1 and all(
            data.columns[j].is_discrete for j in group.column_indices
        ):
            column_pairs.append(_encode_group_as_category(group, data.columns, feature_matrix))
            continue
        if len(group.column_indices) > 1:
            notes.append(
                f"The group {group.name!r} holds numbers, which rules and terms name one by one."
            )
        column_pairs += [(data.columns[j], feature_matrix[:, j]) for j in group.column_indices]
    return [column for column, _ in column_pairs], np.column_stack(
        [values for _, values in column_pairs]
    )


def _encode_group_as_category(
    group: FeatureGroup, columns: Sequence[Column], feature_matrix: Floats
) -> tuple[Column, Floats]:
    codes = compute_row_codes(feature_matrix[:, group.column_indices])
    first_rows = np.unique(codes, return_index=True)[1]
    categories, category_codes = np.unique(
        [group.format_value(feature_matrix[i], columns) for i in first_rows], return_inverse=True
    )
    column = Column(group.name, group.name, "category", tuple(categories.tolist()))
    return column, category_codes[codes].astype(float)
