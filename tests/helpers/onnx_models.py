"""Converting estimators to ONNX, building graphs by hand, and running them without xplain."""

import numpy as np
import onnxruntime
import pandas as pd
from onnx import TensorProto, helper, numpy_helper
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType, Int64TensorType, StringTensorType

OPSETS = {"": 21, "ai.onnx.ml": 3}
COLUMNS = ["a", "b", "c", "d"]


def make_float32_frame(row_count=120, seed=0):
    """The values survive a round trip through CSV and float32."""
    values = np.random.default_rng(seed).normal(size=(row_count, len(COLUMNS)))
    return pd.DataFrame(np.round(values * 64) / 64, columns=COLUMNS)


def convert_tensor_model(estimator, dtype=np.float32, **options):
    """Convert to a graph with one input for all columns."""
    example = np.zeros((1, estimator.n_features_in_), dtype)
    return to_onnx(estimator, example, target_opset=OPSETS, options=options or None)


def convert_frame_model(estimator, frame, integer_columns=()):
    """Convert to a graph with an input for each column of `frame`."""
    types = dict.fromkeys(frame, StringTensorType)
    types |= dict.fromkeys(frame.select_dtypes("number"), FloatTensorType)
    types |= dict.fromkeys(integer_columns, Int64TensorType)
    inputs = [(name, tensor_type([None, 1])) for name, tensor_type in types.items()]
    return to_onnx(estimator, initial_types=inputs, target_opset=OPSETS)


def build_graph(nodes, input_shape, constants=None, outputs=("y",), input_type=TensorProto.FLOAT):
    """Build a model whose input is `x`. `constants` maps names to arrays."""
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("x", input_type, input_shape)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(value, name) for name, value in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 5)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def build_graph_function(proto):
    """Return a function from an array to the unmodified graph's last output, rows × values."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    (tensor,) = session.get_inputs()
    dtype = np.float64 if tensor.type == "tensor(double)" else np.float32
    return lambda rows: session.run(None, {tensor.name: np.asarray(rows, dtype)})[-1].astype(float)


def save_graph(directory, proto, name="model.onnx"):
    path = directory / name
    path.write_bytes(proto.SerializeToString())
    return path
