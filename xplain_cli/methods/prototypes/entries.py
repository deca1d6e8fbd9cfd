"""Convert selected row indices to result entries."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import UNSET

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.groups import FeatureGroup
from xplain_cli.methods.prototypes.embedding import Embedding
from xplain_cli.methods.prototypes.projection import PcaProjection
from xplain_cli.methods.prototypes.result import Example, ProjectionMap
from xplain_cli.models.model import Model

_MAX_DISTINCTIVE_FEATURES = 3


@dataclass(frozen=True)
class ExampleBuilder:
    """Adds predictions, values and map coordinates to selected rows."""

    model: Model
    data: ExplanationData
    groups: Sequence[FeatureGroup]
    embedding: Embedding
    projection: PcaProjection
    outputs: list[int]

    def build_examples(
        self, rows: Ints, fractions: Floats, comparison_rows: Sequence[Ints]
    ) -> list[Example]:
        """Build an entry for each of `rows`, compared with the corresponding `comparison_rows`."""
        dataset, feature_matrix = self.data.rows, self.data.rows.feature_matrix[rows]
        predictions = self.model.predict(feature_matrix)
        outputs: Ints = np.full(len(rows), self.outputs[0])
        if len(self.outputs) > 1 and self.model.classes:
            outputs = self.model.predict_class_indices(feature_matrix, predictions)
        decisions = self.model.predict_decisions(feature_matrix, predictions)
        targets = (
            None if dataset.target is None else dataset.get_target_values(rows, self.model.classes)
        )
        coordinates = self.projection.project_rows(self.embedding.select_rows(rows)).tolist()
        return [
            Example(
                id=dataset.get_row_id(row),
                class_=self.model.labels[outputs[i]],
                decision=decisions[i],
                prediction=float(predictions[i, outputs[i]]),
                target=UNSET if targets is None else targets[i],
                share=float(fractions[i]),
                stands_out=self._find_distinctive_features(row, comparison_rows[i]),
                values=dataset.get_row_values(row),
                place=tuple(coordinates[i]),
            )
            for i, row in enumerate(rows)
        ]

    def _find_distinctive_features(self, row: int, others: Ints) -> dict[str, str]:
        distances = self.embedding.compute_group_distances(row, self.embedding.select_rows(others))
        distinctive_groups = [
            self.groups[j] for j in np.argsort(-distances, kind="stable") if distances[j] > 0
        ]
        row_values = self.data.rows.feature_matrix[row]
        listed_groups = (distinctive_groups or self.groups)[:_MAX_DISTINCTIVE_FEATURES]
        return {
            group.name: group.format_value(row_values, self.data.columns) for group in listed_groups
        }

    def build_map(self, rows: Ints) -> ProjectionMap:
        """Project `rows`, and attach their decisions or predictions."""
        feature_matrix = self.data.rows.feature_matrix[rows]
        x, y = self.projection.project_rows(self.embedding.select_rows(rows)).T.tolist()
        predictions = self.model.predict(feature_matrix)
        if self.model.classes:
            return ProjectionMap(
                self.projection.axes,
                x,
                y,
                None,
                self.model.predict_decisions(feature_matrix, predictions),
            )
        return ProjectionMap(
            self.projection.axes, x, y, predictions[:, self.outputs[0]].tolist(), None
        )
