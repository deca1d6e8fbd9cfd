"""Predictions that were made once, presented as a model of a table with the row's index in it.

Scores, calibration and decisions on images and texts then use the code for tables.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from xplain_cli.data.columns import Column, Floats, Ints
from xplain_cli.data.dataset import Dataset, ExplanationData
from xplain_cli.data.groups import parse_groups
from xplain_cli.data.selection import sample_evenly
from xplain_cli.diagnostics import Diagnostics
from xplain_cli.models.adapters.base import Adapter, OutputSpec
from xplain_cli.models.model import Model
from xplain_cli.models.pipelines.decomposition import decompose_pipeline

_VALIDATION_ROW_COUNT = 32


class ScoreTableAdapter(Adapter):
    """Looks up `scores` (rows × outputs) and `decisions` (rows,) by row index."""

    def __init__(self, scores: Floats, decisions: np.ndarray) -> None:
        super().__init__(None)
        self.scores, self.decisions = scores, decisions

    def predict_scores(self, inputs: Any, output_spec: OutputSpec) -> Floats:
        return self.scores[_to_row_indices(inputs)]

    def predict_classes(self, inputs: Any) -> np.ndarray:
        return self.decisions[_to_row_indices(inputs)]


def build_score_table(
    adapter: ScoreTableAdapter,
    output_spec: OutputSpec,
    threshold: float | None,
    rows: Dataset,
    name: str,
    diagnostics: Diagnostics,
) -> tuple[Model, ExplanationData]:
    """Return the model, and `rows` with the index column `name` in place of their columns."""
    columns, indices = [Column(name, name)], np.arange(len(rows), dtype=float)[:, None]
    rows = replace(rows, columns=columns, feature_matrix=indices)
    model = Model(
        adapter,
        decompose_pipeline(adapter),
        OutputSpec(
            output_spec.task,
            output_spec.unit,
            output_spec.classes,
            output_names=output_spec.output_names,
        ),
        columns,
        sample_evenly(indices, _VALIDATION_ROW_COUNT),
        indices,
        threshold,
        diagnostics=diagnostics,
    )
    return model, ExplanationData(rows, rows, True, parse_groups((), columns))


def is_score_table(model: Model) -> bool:
    """Whether the only column of `model` is a row index, which explains nothing."""
    return isinstance(model.pipeline.final_adapter, ScoreTableAdapter)


def _to_row_indices(inputs: Any) -> Ints:
    return np.asarray(inputs, dtype=np.intp)[:, 0]
