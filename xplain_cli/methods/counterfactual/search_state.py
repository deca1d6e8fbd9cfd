"""The costs and vectorized evaluation of candidates for a chunk of rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.methods.counterfactual.candidates import UNCHANGED, Candidates
from xplain_cli.methods.counterfactual.goal import Assessment
from xplain_cli.methods.counterfactual.search_space import SearchSpace
from xplain_cli.parallel import make_slices
from xplain_cli.perturbation.sparse import (
    PredictChanges,
)

COST_PER_CHANGE = 0.25
"""Added to the size of every change, which favors few changes over many small ones."""
_VALUES_PER_BATCH = 400_000
_SPARSE_BATCH_SIZE = 20_000


class ValueBounds(NamedTuple):
    """Rows × columns of limits on new numeric values, in addition to the user's constraints."""

    low: Floats
    high: Floats

    def mark_violations(self, rows: Ints | slice, column_index: int, values: Floats) -> Bools:
        """Return a mask of the `values` (rows × values) outside one column's bounds."""
        low, high = (limits[rows, column_index, None] for limits in self)
        return (values < low) | (values > high)


@dataclass(frozen=True)
class SearchState:
    """A chunk of rows, with the cost of each candidate value for each row."""

    space: SearchSpace
    feature_matrix: Floats
    predictions: Floats
    encoded: Floats
    target_masks: Bools
    costs: Floats
    """Rows × value indices, inf where forbidden. The last column, at `UNCHANGED`, is 0."""
    origins: Floats
    """Rows × domains: the original value's fractional value index, for numeric domains."""
    initial_indices: Ints
    """Rows × domains: `UNCHANGED`, or the nearest valid value where the row violates --range."""
    predict_changes: PredictChanges | None
    predict_candidates: Callable[[Candidates], Floats] | None
    """Predicts through leaf masks, without building the changed rows."""
    min_progress: Floats | None = None
    """For each row, the progress that a candidate must exceed to count as reaching the goal."""
    bounds: ValueBounds | None = None

    @classmethod
    def from_rows(
        cls, space: SearchSpace, feature_matrix: Floats, predictions: Floats, target_masks: Bools
    ) -> SearchState:
        """Compute the costs and initial value indices of the rows of `feature_matrix`."""
        costs = np.zeros((len(feature_matrix), len(space.domain_of_value) + 1), dtype=np.float32)
        origins = np.zeros((len(feature_matrix), len(space.domains)))
        initial_indices = np.full(origins.shape, UNCHANGED, dtype=np.int32)
        for domain_index, domain in enumerate(space.domains):
            measure = domain.compute_distances if space.is_nearest else domain.compute_costs
            domain_costs = measure(feature_matrix)
            start = space.domain_starts[domain_index]
            np.add(domain_costs, COST_PER_CHANGE, out=costs[:, space.get_value_slice(domain_index)])
            for j, constraint in zip(domain.columns, domain.constraints, strict=True):
                if (is_out_of_range := constraint.is_out_of_range(feature_matrix[:, j])).any():
                    cheapest = domain_costs[is_out_of_range].argmin(axis=1)
                    initial_indices[is_out_of_range, domain_index] = start + cheapest
            if domain.scale:
                candidate_values = domain.candidate_values[:, 0]
                values = feature_matrix[:, domain.columns[0]]
                values = np.where(np.isnan(values), domain.scale.median, values)
                left = np.searchsorted(candidate_values, values, "left")
                right = np.searchsorted(candidate_values, values, "right")
                origins[:, domain_index] = start + (left + right - 1) / 2
        encoded = space.encode_rows(feature_matrix, predictions)
        return cls(
            space,
            feature_matrix,
            predictions,
            encoded,
            target_masks,
            costs,
            origins,
            initial_indices,
            space.prepare_sparse_rows(feature_matrix, predictions),
            space.mask_predictor.prepare_rows(encoded) if space.mask_predictor else None,
        )

    def replace_rows(
        self, feature_matrix: Floats, predictions: Floats, target_masks: Bools
    ) -> SearchState:
        """Return a state that can assess moves from other rows. Its costs do not apply to them."""
        return replace(
            self,
            feature_matrix=feature_matrix,
            predictions=predictions,
            encoded=self.space.encode_rows(feature_matrix, predictions),
            target_masks=target_masks,
            predict_changes=self.space.prepare_sparse_rows(feature_matrix, predictions),
            predict_candidates=None,
        )

    def replace_costs(self, costs: Floats) -> SearchState:
        """Return a copy with `costs`. Changes that --range requires keep their original cost."""
        initial_entries = (np.arange(len(costs))[:, None], self.initial_indices)
        costs[initial_entries] = self.costs[initial_entries]
        return replace(self, costs=costs)

    def restrict_values(self, bounds: ValueBounds) -> SearchState:
        """Return a copy in which new numeric values must also lie within `bounds`."""
        space, costs = self.space, self.costs.copy()
        is_bounded = (np.isfinite(bounds.low) | np.isfinite(bounds.high)).any(axis=0)
        for domain_index, domain in enumerate(space.domains):
            if domain.scale and is_bounded[domain.columns[0]]:
                values = domain.get_values(self.feature_matrix)
                is_violation = bounds.mark_violations(slice(None), domain.columns[0], values)
                costs[:, space.get_value_slice(domain_index)][is_violation] = np.inf
        if self.bounds:
            low, high = self.bounds
            bounds = ValueBounds(np.maximum(low, bounds.low), np.minimum(high, bounds.high))
        return replace(self.replace_costs(costs), bounds=bounds)

    def find_required_domains(self, rows: Ints) -> Bools:
        """Return rows × domains: where the original value violates --range."""
        return self.initial_indices[rows] != UNCHANGED

    def get_initial_candidates(self, rows: Ints) -> Candidates:
        return Candidates(rows, self.initial_indices[rows])

    def compute_cost(self, candidates: Candidates) -> Floats:
        change_costs = self.costs[candidates.rows[:, None], candidates.value_indices]
        return change_costs.sum(axis=1, dtype=float)

    def is_allowed(self, candidates: Candidates) -> Bools:
        """Return whether each candidate has a finite cost and satisfies --max-changes."""
        change_counts = (candidates.value_indices != UNCHANGED).sum(axis=1)
        return (change_counts <= self.space.max_changes) & np.isfinite(
            self.compute_cost(candidates)
        )

    def build_feature_matrix(self, candidates: Candidates) -> Floats:
        """Return candidates × columns: the rows with their changes applied."""
        space = self.space
        feature_matrix = space.feature_writer.write_values(
            self.feature_matrix[candidates.rows], candidates.value_indices, space.domain_starts
        )
        for domain_index in space.stepped_domains:
            domain = space.domains[domain_index]
            is_changed = candidates.value_indices[:, domain_index] != UNCHANGED
            old = self.feature_matrix[candidates.rows[is_changed], domain.columns[0]]
            j = domain.columns[0]
            feature_matrix[is_changed, j] = domain.constraints[0].round_to_steps(
                old, feature_matrix[is_changed, j], *domain.bounds
            )
        return feature_matrix

    def assess_candidates(self, candidates: Candidates) -> Assessment:
        """Predict each candidate and compare it with its row's target."""
        if self.predict_changes:
            each = np.arange(len(candidates.rows))
            return self.assess_moves(
                candidates, each, np.zeros_like(each), candidates.value_indices[:, 0]
            )
        return Assessment.concatenate(
            [
                self._assess_dense(candidates.take(batch))
                for batch in self._split_batches(len(candidates.rows))
            ]
        )

    def assess_moves(
        self, candidates: Candidates, selected: Ints, domain_indices: Ints, value_indices: Ints
    ) -> Assessment:
        """Assess `candidates[selected]` with one move applied to each, in bounded batches."""
        assessments = []
        for batch in self._split_batches(len(selected)):
            batch_candidates, moves = selected[batch], (domain_indices[batch], value_indices[batch])
            if self.predict_changes:
                predictions = self.predict_changes(
                    candidates.to_sparse_changes(batch_candidates, *moves)
                )
                assessments.append(
                    self._assess_predictions(candidates.rows[batch_candidates], None, predictions)
                )
            else:
                assessments.append(
                    self._assess_dense(candidates.take(batch_candidates).apply_moves(*moves))
                )
        return Assessment.concatenate(assessments)

    def _assess_dense(self, candidates: Candidates) -> Assessment:
        space = self.space
        if self.predict_candidates:
            predictions = self.predict_candidates(candidates)
            return self._assess_predictions(candidates.rows, None, predictions)
        if space.stepped_domains:
            encoded = space.encode(self.build_feature_matrix(candidates))
        else:
            encoded = space.encoded_writer.write_values(
                self.encoded[candidates.rows], candidates.value_indices, space.domain_starts
            )
        return self._assess_predictions(candidates.rows, encoded, space.predict_encoded(encoded))

    def _assess_predictions(
        self, rows: Ints, encoded: Floats | None, predictions: Floats
    ) -> Assessment:
        decisions = self.space.predict_class_indices(encoded, predictions)
        assessment = self.space.goal.assess_predictions(
            predictions, decisions, self.target_masks[rows]
        )
        if self.min_progress is None:
            return assessment
        has_min_progress = assessment.progress > self.min_progress[rows]
        return assessment._replace(reached=assessment.reached & has_min_progress)

    def _split_batches(self, candidate_count: int) -> list[slice]:
        batch_size = max(1024, _VALUES_PER_BATCH // self.encoded.shape[1])
        batch_size = _SPARSE_BATCH_SIZE if self.predict_changes else batch_size
        return make_slices(candidate_count, batch_size)
