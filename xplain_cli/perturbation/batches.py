"""Predict large batches of synthetic rows, faster than the estimator does where it is slow."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Floats
from xplain_cli.models.capability_detection import read_ensemble
from xplain_cli.models.model import Model
from xplain_cli.models.verification import verify_shortcut
from xplain_cli.trees.forest import TreeEnsemble, UnsupportedTreeError
from xplain_cli.trees.mask_tables import MaskTables, build_mask_tables

_MAX_ROWS_PER_CALL = 10_000
"""Large, because a pipeline call has a fixed cost comparable to predicting 2,500 rows."""
_MAX_TABLE_VALUES_PER_CALL = 1_000_000
_MAX_TABLE_BYTES = 2**26
_VERIFIED_ROW_COUNT = 128


def build_batch_predictor(model: Model) -> Callable[[Floats], Floats]:
    """Return an equivalent of `model.predict` that loads no kernel.

    If it takes a shortcut, it compares a sample of each batch with the model's own predictions, and
    raises `ShortcutMismatch` if they differ.
    """
    adapter, ensemble = model.pipeline.final_adapter, None
    if adapter.has_slow_traversal and model.capabilities.margin:
        with suppress(UnsupportedTreeError):
            ensemble = read_ensemble(adapter)
    if ensemble:
        max_bytes = _MAX_TABLE_BYTES // len(ensemble.forests)
        tables = [build_mask_tables(forest, max_bytes) for forest in ensemble.forests]
        if all(tables):
            input_count = np.shape(model.transform(model.validation_rows))[1]
            predict = partial(_predict_from_tables, model, ensemble, list(filter(None, tables)))
            return partial(_map_rows, predict, 1 + _MAX_TABLE_VALUES_PER_CALL // input_count)
    return partial(_map_rows, model.predict, _MAX_ROWS_PER_CALL)


def _map_rows(predict: Callable[[Floats], Floats], max_rows: int, rows: Floats) -> Floats:
    chunk_size = parallel.limit_chunk_size_for_progress(len(rows), max_rows)
    chunks = parallel.map_in_threads(lambda chunk: predict(rows[chunk]), len(rows), chunk_size)
    return np.concatenate(chunks)


def _predict_from_tables(
    model: Model, ensemble: TreeEnsemble, tables: list[MaskTables], feature_matrix: Floats
) -> Floats:
    assert model.capabilities.margin is not None
    inputs = model.transform(feature_matrix)
    encoded = ensemble.encode_inputs(inputs, np.arange(np.shape(inputs)[1]))
    margins = np.column_stack([each.predict_margins(encoded) for each in tables])
    predictions = model.capabilities.margin.link(model.to_margins(margins, inputs))
    sample = slice(None, None, 1 + len(predictions) // _VERIFIED_ROW_COUNT)
    verify_shortcut(model, "margin", predictions[sample], model.predict_from_inputs(inputs[sample]))
    return predictions
