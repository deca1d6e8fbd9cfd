"""Column pairs with an order in every background row, such as years in role ≤ years employed."""

from collections.abc import Sequence

import numpy as np

from xplain_cli.data.columns import Bools, Column, Floats
from xplain_cli.methods.counterfactual.search_state import SearchState, ValueBounds

_MIN_CHANCE_VIOLATIONS = 15


class OrderedPairs:
    """The pairs whose order no row violates, although many would under independence."""

    def __init__(self, columns: Sequence[Column], background: Floats) -> None:
        """`background` must be shuffled."""
        kinds = np.array(["" if column.is_discrete else column.kind for column in columns])
        minima, maxima = np.fmin.reduce(background), np.fmax.reduce(background)
        shuffled = np.where(np.isnan(background), np.nan, np.roll(background, 1, axis=0))
        pairs = []
        for j in np.flatnonzero(kinds != "").tolist():
            upper_columns = np.flatnonzero((kinds == kinds[j]) & (minima < maxima[j]))
            for rows in (background[:16], background[:256], background):  # exit early
                upper_columns = upper_columns[
                    ~(rows[:, j, None] > rows[:, upper_columns]).any(axis=0)
                ]
            chance_violations = (background[:, j, None] > shuffled[:, upper_columns]).sum(axis=0)
            pairs += [
                (j, k) for k in upper_columns[chance_violations >= _MIN_CHANCE_VIOLATIONS] if k != j
            ]
        self._lower, self._upper = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
        self._names = [column.name for column in columns]

    def find_violations(self, originals: Floats, feature_matrix: Floats) -> Bools:
        """Return rows × pairs: whether the order holds in `originals` but not after the change."""
        return self._is_reversed(feature_matrix) & ~self._is_reversed(originals)

    def describe_violations(self, originals: Floats, feature_matrix: Floats) -> list[list[str]]:
        """Return each row's violated orders as texts such as `Amount ≤ Price`."""
        descriptions: list[list[str]] = [[] for _ in feature_matrix]
        for row, pair in np.argwhere(self.find_violations(originals, feature_matrix)).tolist():
            descriptions[row].append(
                " ≤ ".join(self._names[j[pair]] for j in (self._lower, self._upper))
            )
        return descriptions

    def exclude_violations(self, state: SearchState) -> SearchState:
        """Return `state` with infinite cost for each single change that violates an order."""
        if not len(self._lower):
            return state
        values, is_ordered = state.feature_matrix, ~self._is_reversed(state.feature_matrix)
        low, high = np.full(values.shape, -np.inf), np.full(values.shape, np.inf)
        np.fmin.at(high.T, self._lower, np.where(is_ordered, values[:, self._upper], np.inf).T)
        np.fmax.at(low.T, self._upper, np.where(is_ordered, values[:, self._lower], -np.inf).T)
        return state.restrict_values(ValueBounds(low, high))

    def _is_reversed(self, feature_matrix: Floats) -> Bools:
        return feature_matrix[:, self._lower] > feature_matrix[:, self._upper]
