"""Formatting of ranked features as sentences."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from xplain_cli.data.columns import Floats, Ints, Label
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.methods.reasons.codes import ReasonTemplate
from xplain_cli.methods.reasons.percentile_rank import GroupDistribution, PercentileRank
from xplain_cli.methods.reasons.ranking import ReasonRanking
from xplain_cli.methods.reasons.result import Reason, ReasonsRow
from xplain_cli.models.adverse_outcome import AdverseOutcome

_EMPTY_TEMPLATE = ReasonTemplate()


@dataclass(frozen=True)
class ReasonsChunk:
    """The ranked reasons of several refused rows."""

    row_indices: Ints
    """Indices into `ExplanationData.rows`."""
    predictions: Floats
    decisions: list[Any]
    ranking: ReasonRanking
    directions: Ints
    """Shape (rows, columns), from `DirectionFinder.find_directions`."""


@dataclass(frozen=True)
class ReasonFormatter:
    """Expands chunks to result rows, using the --codes `templates` where they apply."""

    data: ExplanationData
    templates: dict[int, ReasonTemplate]
    outcome: AdverseOutcome
    class_: Label | None
    _distributions: dict[int, GroupDistribution] = field(default_factory=dict)

    def build_rows(self, chunk: ReasonsChunk) -> list[ReasonsRow]:
        rows, ranking = self.data.rows.select_rows(chunk.row_indices), chunk.ranking
        arrays = (
            rows.ids,
            chunk.predictions,
            ranking.group_indices,
            ranking.effects,
            ranking.near_ties,
        )
        return [
            ReasonsRow(
                id=row_id,
                class_=self.class_,
                decision=decision,
                prediction=scores[self.outcome.output],
                reasons=[
                    self._build_reason(row, directions, *fields)
                    for fields in zip(*ranked_fields, strict=True)
                    if fields[0] >= 0
                ],
            )
            for row, directions, decision, row_id, scores, *ranked_fields in zip(
                rows.feature_matrix,
                chunk.directions,
                chunk.decisions,
                *(array.tolist() for array in arrays),
                strict=True,
            )
        ]

    def find_features_without_template(self, chunks: Iterable[ReasonsChunk]) -> list[str]:
        """Return the names of the features for which some row has no applicable template."""
        names = set()
        for chunk in chunks:
            feature_matrix = self.data.rows.feature_matrix[chunk.row_indices]
            group_indices = chunk.ranking.group_indices
            for group_index in np.unique(group_indices[group_indices >= 0]).tolist():
                name = self.data.groups[group_index].name
                template = self.templates.get(group_index, _EMPTY_TEMPLATE)
                ranks = (
                    self._compute_rank(feature_matrix[index], chunk.directions[index], group_index)
                    for index in np.flatnonzero((group_indices == group_index).any(axis=1))
                )
                if not all(template.format_sentence(name, rank) for rank in ranks):
                    names.add(name)
        return sorted(names)

    def _build_reason(
        self, row: Floats, directions: Ints, group_index: int, effect: float, near_tie: bool
    ) -> Reason:
        name = self.data.groups[group_index].name
        rank = self._compute_rank(row, directions, group_index)
        template = self.templates.get(group_index)
        return Reason(
            feature=name,
            text=(template and template.format_sentence(name, rank)) or rank.sentence,
            code=None if template is None or template.code is None else str(template.code),
            value=rank.value,
            effect=effect,
            near_tie=near_tie,
        )

    def _compute_rank(self, row: Floats, directions: Ints, group_index: int) -> PercentileRank:
        if group_index not in self._distributions:
            data = self.data
            distribution = GroupDistribution(
                data.groups[group_index], data.columns, data.background
            )
            self._distributions[group_index] = distribution
        return self._distributions[group_index].get_rank(row, directions)
