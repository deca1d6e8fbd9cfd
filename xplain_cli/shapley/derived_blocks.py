"""The values of derived inputs in rows that mix an explained row with a background row.

A *block* is the set of players that some inputs depend on. A *state* is a subset of it, as a bit
mask: the players that come from the explained row. The pipeline must run on every mixed state, but
only once for each pair of distinct values on the two sides.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.factorize import factorize_rows
from xplain_cli.models.derived import DerivedModel
from xplain_cli.parallel import make_slices

_VALUES_PER_CALL = 800_000


@dataclass(frozen=True)
class MixedState:
    """One state of a block in which some, but not all, players come from the explained row."""

    players: tuple[int, ...]
    """Those of the block."""
    present_bits: int
    input_indices: list[int]
    """The inputs that depend on exactly this block."""
    present_columns: list[int]
    background_rows: Floats
    """One row for each distinct combination of the absent columns."""
    background_codes: Ints
    """For each background row, its index in `background_rows`."""

    def compute_inputs(self, derived: DerivedModel, feature_matrix: Floats) -> tuple[Floats, Ints]:
        """Return shape (distinct rows, `background_rows`, inputs), and each row's index in it."""
        first_indices, row_codes = factorize_rows(feature_matrix[:, self.present_columns])
        present_values = feature_matrix[first_indices][:, self.present_columns]
        background_count, width = self.background_rows.shape
        inputs = np.empty((len(present_values), background_count, len(self.input_indices)))
        for batch in make_slices(
            len(inputs), max(1, _VALUES_PER_CALL // (background_count * width))
        ):
            # In column-major order, each column reaches the pipeline's frame without striding.
            columns = np.empty((width, len(inputs[batch]), background_count))
            columns[:] = self.background_rows.T[:, None]
            columns[self.present_columns] = present_values[batch].T[..., None]
            transformed = derived.compute_selected_inputs(
                columns.reshape(width, -1).T, self.input_indices
            )
            inputs[batch] = transformed.reshape(inputs[batch].shape)
        return inputs, row_codes


def find_input_players(derived: DerivedModel, column_players: Ints) -> list[tuple[int, ...]]:
    """Return the sorted players that each input depends on."""
    return [
        tuple(sorted({int(column_players[column]) for column in columns}))
        for columns in derived.source_columns
    ]


def list_mixed_states(
    derived: DerivedModel, column_players: Ints, background: Floats, max_row_count: int
) -> Sequence[MixedState] | None:
    """List the states of all blocks, or return None past `max_row_count` rows to transform."""
    inputs_by_block = defaultdict(list)
    for input_index, players in enumerate(find_input_players(derived, column_players)):
        inputs_by_block[players].append(input_index)
    states, row_count = [], 0
    for players, input_indices in inputs_by_block.items():
        columns = sorted(set().union(*(derived.source_columns[index] for index in input_indices)))
        for bits in range(1, 2 ** len(players) - 1):
            present = [j for j in columns if bits >> players.index(column_players[j]) & 1]
            first_indices, codes = factorize_rows(background[:, np.setdiff1d(columns, present)])
            row_count += len(first_indices)
            if row_count > max_row_count:
                return None
            states.append(
                MixedState(players, bits, input_indices, present, background[first_indices], codes)
            )
    return states
