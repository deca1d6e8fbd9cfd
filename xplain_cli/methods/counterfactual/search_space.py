"""The candidate values of all domains, encoded once for the model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.methods.counterfactual.candidates import (
    UNCHANGED,
)
from xplain_cli.methods.counterfactual.domains import FeatureDomain
from xplain_cli.methods.counterfactual.goal import Goal
from xplain_cli.models.composite import CompositeModel
from xplain_cli.models.model import Model
from xplain_cli.models.verification import ShortcutMismatch
from xplain_cli.perturbation.sparse import (
    PredictChanges,
    SparsePredictor,
)
from xplain_cli.stats.distance import mark_differences

if TYPE_CHECKING:
    from xplain_cli.methods.counterfactual.mask_predictor import MaskPredictor


class ValueWriter:
    """Writes candidate values into rows of a feature matrix or of an encoded matrix."""

    def __init__(self, table: Floats, domain_of_column: Ints, domain_count: int) -> None:
        """`table` is values × columns. `domain_of_column` is -1 for an immutable column."""
        self._table = table
        self._columns = np.argsort(domain_of_column, kind="stable")[(domain_of_column < 0).sum() :]
        self._widths = np.bincount(domain_of_column[domain_of_column >= 0], minlength=domain_count)
        self._starts = np.cumsum(self._widths) - self._widths

    def write_values(self, rows: Floats, value_indices: Ints, domain_starts: Ints) -> Floats:
        """Apply `value_indices` (rows × domains) to `rows` in place, and return `rows`."""
        row_indices, domain_indices = np.nonzero(value_indices != UNCHANGED)
        table_rows = value_indices[row_indices, domain_indices] - domain_starts[domain_indices]
        widths = self._widths[domain_indices]
        offsets = np.repeat(self._starts[domain_indices] - np.cumsum(widths) + widths, widths)
        columns = self._columns[offsets + np.arange(len(offsets))]
        values = self._table[np.repeat(table_rows, widths), columns]
        rows[np.repeat(row_indices, widths), columns] = values
        return rows


class SearchSpace:
    """What all rows share: the model, the goal and the candidate values, encoded once."""

    def __init__(
        self,
        model: Model,
        goal: Goal,
        domains: Sequence[FeatureDomain],
        max_changes: int | None,
        is_nearest: bool,
    ) -> None:
        self.is_nearest = is_nearest
        self.model, self.goal, self.domains = model, goal, domains
        self.max_changes = min(max_changes or len(domains), len(domains))
        self.domain_sizes = np.array([len(domain.candidate_values) for domain in domains])
        self.domain_starts = np.cumsum(self.domain_sizes) - self.domain_sizes
        self.domain_of_value = np.repeat(np.arange(len(domains)), self.domain_sizes)
        self.is_numeric = np.array([domain.scale is not None for domain in domains])
        table = np.tile(model.background[0], (self.domain_sizes.max(), 1))
        self.domain_of_column = domain_of_column = np.full(table.shape[1], -1)
        for domain_index, domain in enumerate(domains):
            cyclic_indices = np.arange(len(table)) % len(domain.candidate_values)
            table[:, domain.columns] = domain.candidate_values[cyclic_indices]
            domain_of_column[domain.columns] = domain_index
        self.stepped_domains = [p for p, domain in enumerate(domains) if domain.is_stepped]
        # Only the search uses this approximation. The full model verifies every solution.
        is_binary_score = model.unit == "decision_score" and len(model.classes) == 2
        self.decides_by_sign = (
            is_binary_score
            and not model.has_decision_wrapper
            and bool(model.capabilities.affine_layer)
        )
        decides_from_scores = (
            self.decides_by_sign or model.decides_from_scores or not goal.needs_decisions
        )
        supports_sparse = (
            decides_from_scores
            and not self.stepped_domains
            and SparsePredictor.supports_model(model)
        )
        self.sparse_predictor = (
            SparsePredictor(model, table, domain_of_column, self.domain_sizes)
            if supports_sparse
            else None
        )
        # The exact search on a single ensemble leaves few rows to the search that uses masks.
        is_exact = is_nearest and bool(model.without_offset.capabilities.trees)
        can_use_masks = not (self.stepped_domains or supports_sparse or is_exact)
        self.composite, uses_masks = _select_composite(model, goal, len(domains), can_use_masks)
        source = self.composite or model.capabilities.encoding
        self.encode = source.compute_inputs if isinstance(source, CompositeModel) else source.encode
        self.feature_writer = ValueWriter(table, domain_of_column, len(domains))
        encoded_table = self.encode(table)  # row k holds the k-th candidate value of every domain
        domain_of_input = domain_of_column[source.source_column_indices]
        self.encoded_writer = ValueWriter(encoded_table, domain_of_input, len(domains))
        self.mask_predictor: MaskPredictor | None = None
        if self.composite and uses_masks:
            from xplain_cli.methods.counterfactual import mask_predictor  # imports numba

            self.mask_predictor = mask_predictor.MaskPredictor(
                self.composite, encoded_table, domain_of_input, self.domain_starts
            )

    def encode_rows(self, feature_matrix: Floats, predictions: Floats) -> Floats:
        """Encode rows, and verify any `composite` against the model's own `predictions`."""
        encoded, composite = self.encode(feature_matrix), self.composite
        if composite and not composite.matches_predictions(
            composite.compute_margins(encoded), predictions, self.model.prediction_scale
        ):
            raise ShortcutMismatch("composite")
        return encoded

    def predict_encoded(self, encoded: Floats) -> Floats:
        """Map the rows of `encode` to rows × outputs."""
        if self.composite:
            return self.composite.link(self.composite.compute_margins(encoded))
        return self.model.capabilities.encoding.predict(encoded)

    def predict_class_indices(self, encoded: Floats | None, predictions: Floats) -> Ints:
        """Return each row's decision. `encoded` may be None if `predictions` determine it."""
        if not self.goal.needs_decisions:
            return np.zeros(len(predictions), dtype=np.intp)
        if self.decides_by_sign and self.model.threshold is None:
            return predictions.argmax(axis=1)
        if encoded is None or self.composite:
            return self.model.predict_class_indices_from_inputs(None, predictions)
        return self.model.capabilities.encoding.predict_class_indices(encoded, predictions)

    def prepare_sparse_rows(
        self, feature_matrix: Floats, predictions: Floats
    ) -> PredictChanges | None:
        """Return the sparse predictor of changes to these rows, if the model has one."""
        predictor = self.sparse_predictor
        return predictor.prepare_rows(feature_matrix, predictions) if predictor else None

    def find_changed_domains(self, originals: Floats, feature_matrix: Floats) -> Bools:
        """Return rows × domains: where `feature_matrix` differs from `originals`."""
        rows, columns = np.nonzero(mark_differences(originals, feature_matrix))
        is_changed = np.zeros((len(originals), len(self.domains)), dtype=bool)
        is_changed[rows, self.domain_of_column[columns]] = True
        return is_changed

    def get_value_slice(self, domain_index: int) -> slice:
        """Return the value indices of a domain."""
        start = self.domain_starts[domain_index]
        return slice(start, start + self.domain_sizes[domain_index])


def _select_composite(
    model: Model, goal: Goal, domain_count: int, can_use_masks: bool
) -> tuple[CompositeModel | None, bool]:
    """Return the structure of trees that replaces calls to the model, and whether to use masks."""
    has_trees = bool(model.without_offset.capabilities.trees)
    if (goal.needs_decisions and not model.decides_from_scores) or (
        has_trees and not can_use_masks
    ):
        return None, False
    if not ((composite := model.capabilities.composite) and composite.forests):
        return None, False
    from xplain_cli.perturbation.mixtures import should_use_masks  # imports numba

    if can_use_masks and should_use_masks(composite, domain_count):
        return composite, True
    # Without masks, a single ensemble's own library predicts faster than `composite`.
    return (None if has_trees else composite), False
