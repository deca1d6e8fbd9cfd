"""Finding the source column of each transformed column, verified by running the transform."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from xplain_cli.data.columns import Bools, Column, Floats, Ints
from xplain_cli.data.selection import sample_evenly
from xplain_cli.exceptions import InputError
from xplain_cli.models.base import BaseModel
from xplain_cli.models.pipelines.lineage import ColumnLineage, UnknownSource
from xplain_cli.parallel import map_in_threads

_MAX_CHECKED_BLOCKS = 128
_KNOWN_STEP_PAIR_COUNT = 16
_MIN_PAIR_COUNT, _MAX_BACKGROUND_PAIR_COUNT = 2048, 20_000
_MAX_BACKGROUND_VALUES = 2_000_000
_MIXED_VALUES_PER_CALL = 1_000_000


def find_source_column_indices(lineages: Sequence[ColumnLineage], model: BaseModel) -> Ints | None:
    """Return the source column index of each transformed column, with shape (len(lineages),).

    Returns None if `model.transform` mixes columns.
    """
    if any(len(lineage.sources) > 1 for lineage in lineages):
        return None
    sources: list[Any] = [next(iter(lineage.sources), 0) for lineage in lineages]
    traced_sources: dict[UnknownSource, set[int]] = defaultdict(set)
    if any(isinstance(source, UnknownSource) for source in sources):
        for source, affecting in zip(sources, _find_affecting_columns(model), strict=True):
            if isinstance(source, UnknownSource):
                traced_sources[source] |= affecting
        if any(len(affecting) != 1 for affecting in traced_sources.values()):
            return None
    sources = [min(traced_sources.get(source, [source])) for source in sources]
    source_sets = [frozenset([source]) for source in sources]
    if not _has_only_sources(model, source_sets, np.arange(len(sources)), bool(traced_sources)):
        return None
    return np.array(sources, dtype=np.intp)


def find_source_column_sets(
    lineages: Sequence[ColumnLineage], output_indices: Ints, max_count: int, model: BaseModel
) -> list[frozenset[int]] | None:
    """Return the columns that each of the `output_indices` of `model.transform` depends on.

    Returns None if one depends on more than `max_count`, or if the check of the result fails.
    """
    source_sets: list[Any] = [lineages[index].sources for index in output_indices]
    if any(len(sources) > max_count for sources in source_sets):
        return None
    is_unknown = [
        any(isinstance(source, UnknownSource) for source in sources) for sources in source_sets
    ]
    if any(is_unknown):
        affecting = _find_affecting_columns(model)
        for position in np.flatnonzero(is_unknown):
            known = {source for source in source_sets[position] if isinstance(source, int)}
            source_sets[position] = frozenset(known | affecting[output_indices[position]])
    source_sets = [sources or frozenset([0]) for sources in source_sets]
    blocks = {sources for sources in source_sets if len(sources) > 1}
    if len(blocks) > _MAX_CHECKED_BLOCKS or any(len(block) > max_count for block in blocks):
        return None
    is_complete = _has_only_sources(model, source_sets, output_indices, any(is_unknown))
    return source_sets if is_complete else None


def _has_only_sources(
    model: BaseModel,
    source_sets: Sequence[frozenset[int]],
    output_indices: Ints,
    has_custom_step: bool,
) -> bool:
    """Whether, in mixtures of two rows, each output is that of the row that supplies its sources.

    A custom step may read a further column under a rare condition, which leaves the prediction of
    every unmixed row right. With `has_custom_step`, every explained row is therefore checked.
    """
    codes, distinct_sets = pd.Series(source_sets, dtype=object).factorize()
    masks = _build_separating_masks(len(model.columns), list(distinct_sets))
    fractions_by_set = [masks[:, list(source_set)].mean(axis=1) for source_set in distinct_sets]
    kept_fractions = np.reshape(fractions_by_set, (-1, len(masks)))[codes]
    width = max(len(model.columns), model.dense_width)

    def check_pairs(rows: Floats, partners: Floats, min_pair_count: int) -> bool:
        pair_count = max(len(rows), min_pair_count)
        row_indices = np.arange(pair_count) % len(rows)
        permutation = np.random.default_rng(0).permutation(max(pair_count, len(partners)))
        partner_indices = permutation[:pair_count] % len(partners)

        def check_chunk(chunk: slice) -> bool:
            mixed = np.where(
                masks[:, None], rows[row_indices[chunk]], partners[partner_indices[chunk]]
            )
            transformed = _transform_to_matrix(model, mixed.reshape(-1, mixed.shape[2]))
            size = mixed.shape[1]
            blocks = [transformed[index * size : (index + 1) * size] for index in range(len(masks))]
            return not any(
                _has_differences(
                    block, unmixed, output_indices[kept_fractions[:, index] == fraction]
                )
                for fraction, unmixed in ((1, blocks[0]), (0, blocks[1]))
                for index, block in enumerate(blocks[2:], start=2)
            )

        chunk_size = max(1, _MIXED_VALUES_PER_CALL // (len(masks) * width))
        return all(map_in_threads(check_chunk, pair_count, chunk_size))

    try:
        if not has_custom_step:
            rows = sample_evenly(model.validation_rows, _KNOWN_STEP_PAIR_COUNT)
            return check_pairs(rows, rows, 0)
        count = min(max(len(model.background), _MIN_PAIR_COUNT), _MAX_BACKGROUND_PAIR_COUNT)
        rows = model.validation_rows if model.explained_rows is None else model.explained_rows
        return check_pairs(model.validation_rows, model.validation_rows, 0) and check_pairs(
            rows, model.background, min(count, _MAX_BACKGROUND_VALUES // width)
        )
    except InputError:  # the pipeline rejects mixed rows
        return False


def _build_separating_masks(column_count: int, source_sets: Sequence[frozenset[int]]) -> Bools:
    """Return masks × columns of the columns to keep. The first keeps all, and the second none.

    For any source set and any column outside it, some mask keeps the set and not the column.
    """
    column_indices = np.arange(column_count)
    masks = [column_indices >= 0, column_indices < 0]
    for bit in range((column_count - 1).bit_length()):
        masks += [(column_indices >> bit & 1) == parity for parity in (0, 1)]
    masks += [
        np.isin(column_indices, list(source_set))
        for source_set in source_sets
        if len(source_set) > 1
    ]
    return np.array(masks)


def _find_affecting_columns(model: BaseModel) -> list[set[int]]:
    """Perturb each column, and return the columns that change each transformed column."""
    original = _transform_to_matrix(model, model.validation_rows)
    affecting_columns: list[set[int]] = [set() for _ in range(original.shape[1])]
    for column_index, column in enumerate(model.columns):
        for values in _build_perturbed_values(column, model.validation_rows[:, column_index]):
            perturbed_rows = model.validation_rows.copy()
            perturbed_rows[:, column_index] = values
            try:
                perturbed = _transform_to_matrix(model, perturbed_rows)
            except InputError:  # a value that the step rejects cannot occur in a result either
                continue
            for output_index in _find_changed_columns(original, perturbed).tolist():
                affecting_columns[output_index].add(column_index)
    return affecting_columns


def _build_perturbed_values(column: Column, values: Floats) -> list[Floats]:
    replacements = [np.roll(values, 1), np.full(len(values), np.nan)]
    if column.kind == "category":
        return [
            *replacements,
            (np.nan_to_num(values) + 1 + np.arange(len(values))) % len(column.categories),
        ]
    return [*replacements, 1 - values if column.is_binary else 2 * np.nan_to_num(values) + 1]


def _transform_to_matrix(model: BaseModel, rows: Floats) -> Any:
    """Return the transformed `rows` as a two-dimensional array or a CSR array."""
    transformed = model.transform(rows)
    if sparse.issparse(transformed):
        return sparse.csr_array(transformed)
    return np.asarray(transformed).reshape(len(rows), -1)


def _has_differences(first: Any, second: Any, column_indices: Ints) -> bool:
    return bool(len(_find_changed_columns(first[:, column_indices], second[:, column_indices])))


def _find_changed_columns(first: Any, second: Any) -> Ints:
    """Return the indices of the columns in which two matrices differ. NaN equals NaN."""
    indices = (first != second).nonzero()
    if len(indices[0]) == 0:
        return indices[1]
    first, second = first[indices], second[indices]
    return np.unique(indices[1][(first == first) | (second == second)])
