"""Exact Shapley values of a sum of lookup tables, such as an explainable boosting machine.

Each term is a game among its few players, whose coalition values are its scores averaged over the
background's bins of the absent inputs. That game is solved once for every cell of the table, so a
row costs one lookup for each term and player, whatever the size of the background.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.groups import map_columns_to_groups
from xplain_cli.models.model import Model
from xplain_cli.shapley.explainer import Attribution, Explainer, ShapleyConfig
from xplain_cli.stats.weights import fill_weights

_VALUES_PER_CHUNK = 1_000_000

type _Coalition = tuple[int, ...]


def build_term_table_explainer(
    model: Model, data: ExplanationData, config: ShapleyConfig
) -> Explainer:
    """Build an exact explainer of the margin of `model.capabilities.term_tables`."""
    tables = model.capabilities.term_tables
    source_indices = model.capabilities.source_column_indices
    assert tables is not None and source_indices is not None
    outputs, player_count = list(config.outputs), len(data.groups)
    input_players = map_columns_to_groups(data.groups)[source_indices]
    values_per_row = len(outputs) * player_count ** (2 if config.interactions else 1)
    chunk_size = max(1, _VALUES_PER_CHUNK // (len(tables.terms) + values_per_row))

    def select_outputs(margins: Floats) -> Floats:
        is_binary = margins.shape[-1] == 1 and len(model.labels) == 2
        return (margins * [-1, 1] if is_binary else margins)[..., outputs]

    background = data.background.feature_matrix
    weights = fill_weights(data.background.weights, len(background))
    cell_weights = [np.zeros(term.scores.shape[:-1]) for term in tables.terms]
    for row_slice in parallel.make_slices(len(background), chunk_size):
        cell_indices = tables.compute_cell_indices(model.transform(background[row_slice]))
        for totals, indices in zip(cell_weights, cell_indices.T, strict=True):
            totals += np.bincount(indices, weights[row_slice], totals.size).reshape(totals.shape)

    base_values = select_outputs(tables.intercept).copy()
    # For each term and each nonempty coalition of its players: cells × outputs.
    dividends: list[dict[_Coalition, Floats]] = []
    for term, totals in zip(tables.terms, cell_weights, strict=True):
        axis_players = [int(input_players[axis.input_index]) for axis in term.axes]
        dividends.append(_compute_dividends(select_outputs(term.scores), totals, axis_players))
        base_values += dividends[-1].pop(())[0]

    def explain_rows(feature_matrix: Floats) -> Attribution:
        cell_indices = tables.compute_cell_indices(model.transform(feature_matrix))
        values = np.zeros((player_count, len(feature_matrix), len(outputs)))
        pairs = np.zeros((player_count, *values.shape)) if config.interactions else None
        for term_dividends, indices in zip(dividends, cell_indices.T, strict=True):
            for coalition, table in term_dividends.items():
                dividend = table.take(indices, axis=0)
                for player in coalition:
                    values[player] += dividend / len(coalition)
                if pairs is not None:
                    for i, j in combinations(coalition, 2):
                        pairs[[i, j], [j, i]] += dividend / (2 * (len(coalition) - 1))
        if pairs is not None:
            pairs[np.diag_indices(player_count)] = values - pairs.sum(axis=1)
            pairs = pairs.transpose(2, 3, 0, 1)
        return Attribution(np.ascontiguousarray(values.transpose(1, 2, 0)), interactions=pairs)

    return Explainer(
        explain=explain_rows,
        base_values=base_values,
        method="additive",
        on_margin=True,
        exact=True,
        rows_per_chunk=chunk_size,
        background_row_count=len(background),
        shortcut="term_tables",
        term_scale=float(np.abs(tables.intercept).max()),
    )


def _compute_dividends(
    scores: Floats, cell_weights: Floats, axis_players: Sequence[int]
) -> dict[_Coalition, Floats]:
    """Return the Harsanyi dividend of each coalition, with shape (cells, outputs).

    `scores` has the axes of `cell_weights`, then the outputs. A dividend is the part of a
    coalition's value that its subsets do not explain. A Shapley value is the sum of a player's
    equal shares of them.
    """
    dividends: dict[_Coalition, Floats] = {}
    for coalition in _iter_subsets(sorted(set(axis_players))):
        present = tuple(axis for axis, player in enumerate(axis_players) if player in coalition)
        absent = tuple(axis for axis in range(len(axis_players)) if axis not in present)
        absent_weights = cell_weights.sum(axis=present, keepdims=True)[..., None]
        value = (scores * (absent_weights / absent_weights.sum())).sum(axis=absent, keepdims=True)
        subsets = [subset for subset in _iter_subsets(coalition) if subset != coalition]
        dividends[coalition] = value - sum(dividends[subset] for subset in subsets)
    return {
        coalition: np.broadcast_to(dividend, scores.shape).reshape(-1, scores.shape[-1])
        for coalition, dividend in dividends.items()
    }


def _iter_subsets(players: Sequence[int]) -> Iterator[_Coalition]:
    """Yield the subsets of `players` in order of size."""
    for size in range(len(players) + 1):
        yield from combinations(players, size)
