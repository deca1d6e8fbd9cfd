"""Predict candidates of a tree model from leaf masks, as mixtures of a row and candidate values."""

from collections.abc import Callable
from functools import partial

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.methods.counterfactual.candidates import UNCHANGED, Candidates
from xplain_cli.models.composite import CompositeModel
from xplain_cli.perturbation.cycles import GroupStateEncoder
from xplain_cli.perturbation.mixtures import MixturePredictor


class MaskPredictor:
    """Its feature groups are the domains, followed by one for all immutable columns."""

    def __init__(
        self,
        composite: CompositeModel,
        encoded_table: Floats,
        domain_of_input: Ints,
        domain_starts: Ints,
    ) -> None:
        """Row k of `encoded_table` has the k-th candidate value of every domain."""
        self._composite, self._table, self._domain_starts = composite, encoded_table, domain_starts
        input_groups = np.where(domain_of_input < 0, len(domain_starts), domain_of_input)
        self._group_count = len(domain_starts) + bool((domain_of_input < 0).any())
        self._encoder = GroupStateEncoder(composite, input_groups, self._group_count)

    def prepare_rows(self, encoded: Floats) -> Callable[[Candidates], Floats] | None:
        """Return a predictor of these rows' candidates, or None if their masks are too large."""
        if (states := self._encoder.encode_background(np.vstack([self._table, encoded]))) is None:
            return None
        mixtures = MixturePredictor(self._composite, self._encoder.leaves, states)
        return partial(self._predict_candidates, mixtures)

    def _predict_candidates(self, mixtures: MixturePredictor, candidates: Candidates) -> Floats:
        rows, value_indices = candidates
        sources = np.empty((len(rows), self._group_count), np.intp)
        sources[:] = len(self._table) + rows[:, None]
        np.subtract(
            value_indices,
            self._domain_starts,
            out=sources[:, : value_indices.shape[1]],
            where=value_indices != UNCHANGED,
        )
        return mixtures.predict_rows(sources)
