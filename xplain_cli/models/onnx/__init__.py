"""ONNX models, run by onnxruntime. Importing this file imports neither onnx nor onnxruntime."""

from typing import TYPE_CHECKING, Any, TypeIs

if TYPE_CHECKING:
    from xplain_cli.models.onnx.model import OnnxModel, OnnxTransformer

_MODEL_MODULE = "xplain_cli.models.onnx.model"


def is_onnx_model(estimator: Any) -> TypeIs[OnnxModel]:
    """Return whether `estimator` is an `OnnxModel`."""
    return (type(estimator).__module__, type(estimator).__name__) == (_MODEL_MODULE, "OnnxModel")


def is_onnx_transformer(step: Any) -> TypeIs[OnnxTransformer]:
    """Return whether `step` is an `OnnxTransformer`."""
    return (type(step).__module__, type(step).__name__) == (_MODEL_MODULE, "OnnxTransformer")
