"""The operands for images and text: a model with its predictions, or a saved explanation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import Dataset
from xplain_cli.diagnostics import Diagnostics
from xplain_cli.io.results.image_result import MapResult
from xplain_cli.models.networks.array_model import PreparedArrayModel
from xplain_cli.models.score_table import ScoreTableAdapter, build_score_table
from xplain_cli.models.text.adapters import is_text_model
from xplain_cli.models.text.masking import WordModel
from xplain_cli.results.result import Result
from xplain_cli.workflows.diff.operands import ModelOperand, Operand, ResultOperand, make_provenance
from xplain_cli.workflows.diff.unstructured.occlusion import (
    ImageOccluder,
    InputKind,
    Occluder,
    TextOccluder,
)

_BATCHES_PER_CHUNK = 4
_TEXTS_PER_CHUNK = 256


@dataclass(kw_only=True)
class UnstructuredOperand(ModelOperand):
    """A model of images or text. `model` is a score table, and `occluder` runs the real one."""

    occluder: Occluder

    @property
    def input_kind(self) -> InputKind:
        return self.occluder.input_kind


class SavedUnstructuredOperand(ResultOperand):
    """A result of `shap`, `lime` or `saliency` on images or text."""

    def __init__(self, result: Any) -> None:
        first_entries = self._read_common_fields(result, uses_tree_covers=False)
        self.weights = None
        self.input_kind: InputKind = "image" if isinstance(result, MapResult) else "text"
        is_numeric = isinstance(self.decisions[0], list) or first_entries[0].class_ is None
        self.task = "regression" if is_numeric else "classification"

    @property
    def known_classes(self) -> set[Any]:
        return set(self.decisions)


def is_unstructured_result(result: Result) -> bool:
    """Whether `result` explains each of some images or texts."""
    return isinstance(result, MapResult) or result.method_name.startswith("text_")


def get_input_kind(operand: Operand) -> InputKind | None:
    """Return `image` or `text`, or None for an operand on a table."""
    is_unstructured = isinstance(operand, UnstructuredOperand | SavedUnstructuredOperand)
    return operand.input_kind if is_unstructured else None  # type: ignore[union-attr]


def build_image_operand(
    prepared: PreparedArrayModel,
    diagnostics: Diagnostics,
    options: Mapping[str, Any],
    sha256: Mapping[str, str],
) -> UnstructuredOperand:
    """Predict every image once. `options` and `sha256` are as in a result's `run`."""
    model, images, spec = prepared.model, prepared.data.rows, prepared.model.output_spec
    target = spec.encode_labels(images)[:, None] if any(images.labels) else None
    rows = Dataset((), np.empty((len(images), 0)), images.ids, target)

    def predict_chunk(chunk_slice: slice) -> Floats:
        return spec.to_predictions(model.predict(images.read(chunk_slice)))

    chunk_size = _BATCHES_PER_CHUNK * model.batch_size
    scores = np.concatenate(
        list(parallel.map_chunks(predict_chunk, len(images), chunk_size, "Predictions"))
    )
    adapter = ScoreTableAdapter(scores, np.array(spec.labels, object)[scores.argmax(axis=1)])
    return UnstructuredOperand(
        *build_score_table(
            adapter, spec.add_output_names(), spec.threshold, rows, "image", diagnostics
        ),
        make_provenance(options, sha256, uses_tree_covers=False),
        occluder=ImageOccluder(model, images, options.get("image-baseline") or "zero"),
    )


def convert_text_operand(operand: ModelOperand) -> ModelOperand:
    """Predict every text of a model of one text column once. Return any other `operand` as is."""
    model, rows = operand.model, operand.data.rows
    is_supported = operand.task in ("classification", "regression") and not model.offset_columns
    if not (is_text_model(model) and is_supported):
        return operand

    def predict_chunk(chunk_slice: slice) -> tuple[Floats, list[Any]]:
        scores = model.predict(rows.feature_matrix[chunk_slice])
        return scores, model.predict_decisions(rows.feature_matrix[chunk_slice], scores)

    chunks = list(parallel.map_chunks(predict_chunk, len(rows), _TEXTS_PER_CHUNK, "Predictions"))
    adapter = ScoreTableAdapter(
        np.concatenate([scores for scores, _ in chunks]),
        np.array([decision for _, decisions in chunks for decision in decisions], object),
    )
    table, data = build_score_table(
        adapter, model.output_spec, model.threshold, rows, rows.columns[0].name, operand.diagnostics
    )
    return UnstructuredOperand(
        table,
        replace(data, target_transform=operand.data.target_transform),
        operand.provenance,
        occluder=TextOccluder(WordModel.from_model(model, None, False), rows.feature_matrix),
    )
