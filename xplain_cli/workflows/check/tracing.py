"""Recording what library estimators receive, behind any pipeline, meta-estimator or wrapper."""

import sys
from types import FrameType
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from xplain_cli.data.columns import Floats
from xplain_cli.models.adapter_registry import ADAPTER_FACTORIES
from xplain_cli.models.adapters import get_library_name
from xplain_cli.models.model import Model
from xplain_cli.models.onnx import is_onnx_model

_PREDICTION_METHODS = frozenset(
    {"predict", "predict_proba", "predict_log_proba", "decision_function", "score_samples"}
)


def trace_estimator_inputs(model: Model, rows: Floats) -> list[bytes]:
    """Return the serialized inputs of the innermost library estimators that predict `rows`.

    The list is empty for a model that consists of user code alone.
    """
    inputs, recorder = model.transform(rows), _InputRecorder()
    previous_hook = sys.getprofile()
    sys.setprofile(recorder.handle_event)
    try:
        model.predict_from_inputs(inputs)
    finally:
        sys.setprofile(previous_hook)
    estimator = model.final_estimator
    is_library_model = get_library_name(estimator) in ADAPTER_FACTORIES or is_onnx_model(estimator)
    if is_library_model and not recorder.call_count:  # its adapter uses a native container
        return [_serialize_matrix(inputs) or b""]
    return recorder.inputs


class _InputRecorder:
    """A profile hook, so that the model's objects need not be found or modified."""

    def __init__(self) -> None:
        self.inputs: list[bytes] = []
        self.call_count = 0
        """Prediction methods called so far: those of user code, and those with a readable input."""
        self._open_calls: list[tuple[bytes | None, int]] = []

    def handle_event(self, frame: FrameType, event: str, argument: Any) -> None:
        code = frame.f_code
        if code.co_name not in _PREDICTION_METHODS or code.co_argcount < 2:
            return
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in ADAPTER_FACTORIES:
            self.call_count += event == "call" and package != "xplain_cli"
        elif event == "call":
            # A statsmodels model takes its parameters first.
            input_name = "exog" if package == "statsmodels" else code.co_varnames[1]
            matrix = _serialize_matrix(frame.f_locals.get(input_name))
            self.call_count += matrix is not None
            self._open_calls.append((matrix, self.call_count))
        elif event == "return":
            matrix, count_at_call = self._open_calls.pop()
            if matrix is not None and self.call_count == count_at_call:
                self.inputs.append(matrix)


def _serialize_matrix(matrix: Any) -> bytes | None:
    """Equal values give equal bytes. None for a container that cannot be read."""
    if hasattr(matrix, "get_data") and hasattr(matrix, "num_nonmissing"):  # a DMatrix
        matrix = matrix.get_data()
    if sparse.issparse(matrix):
        compressed = matrix.tocsr()
        return b"".join(
            a.tobytes() for a in (compressed.data, compressed.indices, compressed.indptr)
        )
    if not isinstance(matrix, pd.DataFrame | list) and not hasattr(matrix, "__array__"):
        return None
    values = np.asarray(matrix)
    return (values.astype(str) if values.dtype == object else values).tobytes()
