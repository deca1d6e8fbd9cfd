"""Running an ONNX graph on rows, on one CPU thread."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import onnx
import pandas as pd

from xplain_cli.exceptions import InputError, summarize_exception
from xplain_cli.models.onnx.graph import OnnxGraph

# onnxruntime sends usage data to Microsoft unless this is set before it initializes.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

_LOG_FATAL_ONLY = 4
"""Errors are raised as exceptions too, and warnings would bypass --quiet."""
_SOURCE_LOCATION = re.compile(r"\S+\.(?:h|cc):\d+ .*?\)(?: const)?(?: \[with .*?\])? ")
"""The C++ file and function signature, which take up most of onnxruntime's error messages."""


@dataclass(frozen=True)
class TensorInput:
    """An input of a graph. None stands for a dimension of any size."""

    name: str
    dtype: np.dtype
    batch_size: int | None
    row_shape: tuple[int | None, ...]

    @classmethod
    def from_proto(cls, proto: onnx.ValueInfoProto) -> TensorInput:
        if not proto.type.HasField("tensor_type"):
            raise InputError(
                f"The ONNX input {proto.name!r} is a map or a sequence, and only tensors are "
                "supported. Export the model with one tensor, or with one input for each column."
            )
        tensor = proto.type.tensor_type
        shape = [dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim]
        batch_size, *row_shape = shape or [None, None]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        return cls(proto.name, dtype, batch_size, tuple(row_shape))

    @property
    def width(self) -> int | None:
        """The number of values in a row."""
        return None if None in self.row_shape else math.prod(filter(None, self.row_shape))

    def convert_columns(self, values: np.ndarray, missing_texts: Sequence[str]) -> np.ndarray:
        """Convert rows × columns to this input's type and shape."""
        if self.width not in (None, values.shape[1]):
            raise ValueError(f"{self._describe_shape()}; got {values.shape[1]} columns")
        if self.dtype == object:
            texts = np.where(pd.isna(values), np.array(missing_texts or "", dtype=object), values)
            converted = texts.astype(object)
        else:
            with np.errstate(over="ignore", invalid="ignore"):
                converted = values.astype(self.dtype)
            if self.dtype.kind != "f" and (is_inexact := converted != values).any():
                raise ValueError(
                    f"the ONNX input {self.name!r} takes {self.dtype}; got {values[is_inexact][0]}"
                )
        return converted.reshape(len(values), *(size or -1 for size in self.row_shape))

    def convert_images(self, images: np.ndarray) -> np.ndarray:
        """Convert a batch of images to this input's type, after checking their shape."""
        shape = images.shape[1:]
        if len(shape) == len(self.row_shape) + 1 and 1 in (shape[0], shape[-1]):
            images = images.squeeze(-1 if shape[-1] == 1 else 1)  # no axis for the gray channel
        if images.ndim - 1 != len(self.row_shape) or any(
            size not in (None, actual)
            for size, actual in zip(self.row_shape, images.shape[1:], strict=True)
        ):
            raise ValueError(self._describe_shape())
        if self.dtype.kind in "iu":
            limits = np.iinfo(self.dtype)
            images = np.clip(np.rint(images), limits.min, limits.max)
        return images.astype(self.dtype, copy=False)

    def _describe_shape(self) -> str:
        sizes = " × ".join(str(size or "any") for size in self.row_shape or [1])
        return f"the ONNX input {self.name!r} takes {sizes} values for each row"


class OnnxSession:
    """A serializable onnxruntime session that takes any number of rows."""

    def __init__(self, graph: OnnxGraph) -> None:
        self.inputs = [TensorInput.from_proto(graph_input) for graph_input in graph.inputs]
        self._content = graph.proto.SerializeToString()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_runtime"}

    @cached_property
    def _runtime(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = _LOG_FATAL_ONLY
        options.add_session_config_entry("session.load_model_format", "ONNX")
        try:
            return onnxruntime.InferenceSession(
                self._content,
                options,
                ["CPUExecutionProvider"],
                read_config_from_model=False,
                enable_fallback=False,  # it prints to standard output
            )
        except MemoryError:
            raise
        except Exception as error:  # onnxruntime's exceptions have no base class of their own
            cause = summarize_exception(RuntimeError(_SOURCE_LOCATION.sub("", str(error))))
            raise InputError(
                f"onnxruntime {onnxruntime.__version__} rejects the ONNX graph ({cause}). Upgrade "
                "onnxruntime, or export the model for an earlier opset."
            ) from error

    def describe_outputs(self) -> list[onnxruntime.NodeArg]:
        """Return the name, the inferred type and the inferred shape of each output."""
        return self._runtime.get_outputs()

    def run(self, rows: Any, missing_texts: Sequence[str] = ()) -> list[np.ndarray]:
        """Return each output for `rows`, with shape (rows, values).

        `rows` is a frame or an array with the columns of all inputs in order, or a batch of images.
        `missing_texts` has, for each column, the string that stands for a missing one.
        """
        row_count = len(rows)
        feeds = self._build_feeds(rows, missing_texts)
        batch_size = self.inputs[0].batch_size
        if batch_size is None:
            return self._run_batch(feeds, row_count)
        # The last batch is padded with the first rows.
        indices = np.arange(math.ceil(row_count / batch_size) * batch_size) % row_count
        batches = [
            self._run_batch({name: values[batch] for name, values in feeds.items()}, batch_size)
            for batch in indices.reshape(-1, batch_size)
        ]
        return [np.concatenate(parts)[:row_count] for parts in zip(*batches, strict=True)]

    def _run_batch(self, feeds: dict[str, np.ndarray], row_count: int) -> list[np.ndarray]:
        return [output.reshape(row_count, -1) for output in self._runtime.run(None, feeds)]

    def _build_feeds(self, rows: Any, missing_texts: Sequence[str]) -> dict[str, np.ndarray]:
        first = self.inputs[0]
        if np.ndim(rows) > 2:
            return {first.name: first.convert_images(rows)}
        if len(self.inputs) == 1:
            return {first.name: first.convert_columns(np.asarray(rows), missing_texts)}
        if isinstance(rows, pd.DataFrame):
            columns = [column.to_numpy() for _, column in rows.items()]
        else:
            columns = list(np.asarray(rows).T)
        feeds, start = {}, 0
        for tensor in self.inputs:
            stop = start + (tensor.width or 1)
            values = np.column_stack(columns[start:stop])
            feeds[tensor.name] = tensor.convert_columns(values, missing_texts[start:stop])
            start = stop
        return feeds
