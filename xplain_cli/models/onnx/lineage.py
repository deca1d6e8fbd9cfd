"""Tracing a table's columns through the operators of an ONNX graph, without running it.

A traced tensor is an object array of `ValueLineage` with a batch size of 1, so the operators that
rearrange values are their NumPy equivalents.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import onnx

from xplain_cli.data.columns import FeatureSpec
from xplain_cli.models.onnx.graph import OnnxGraph, read_attributes
from xplain_cli.models.onnx.session import TensorInput

_MISSING_CATEGORIES = ("nan", "<NA>", "")
"""How converters write the category of an encoder that was fitted on missing values."""
_VALUE_PRESERVING_OPERATORS = {"Identity", "Cast", "Imputer"}
_ELEMENTWISE_OPERATORS = {
    *("Scaler", "Binarizer", "LabelEncoder", "CategoryMapper", "Where", "Clip", "IsNaN", "IsInf"),
    *("Add", "Sub", "Mul", "Div", "Pow", "Mod", "Sum", "Mean", "Min", "Max", "Neg", "Abs", "Sign"),
    *("Exp", "Log", "Sqrt", "Reciprocal", "Sin", "Cos", "Tanh", "Sigmoid", "Relu", "Round"),
    *("Floor", "Ceil", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Not", "And"),
    *("Or", "Xor"),
}
_CATEGORY_ATTRIBUTES = {
    "OneHotEncoder": ("cats_strings", "cats_int64s"),
    "LabelEncoder": (
        "keys_strings",
        "keys_int64s",
        "keys_floats",
        "keys_tensor",
        "classes_strings",
    ),
    "CategoryMapper": ("cats_strings",),
}


@dataclass(frozen=True)
class ValueLineage:
    """The indices of the columns that one value of a tensor is computed from."""

    sources: frozenset[int]
    is_unchanged: bool = False
    """The value is that of the column, unless it was missing and is imputed."""


_CONSTANT = ValueLineage(frozenset())


@dataclass
class InputColumn:
    """What the operators that consume one column reveal about it."""

    is_text: bool
    categories: tuple[Any, ...] = ()
    imputed_text: str | None = None
    """The string that an imputer replaces."""
    moments: tuple[float, float] | None = None
    """The mean and the standard deviation in a Scaler."""

    @property
    def missing_text(self) -> str:
        """The string to pass for a missing value, since string tensors have no null."""
        if self.imputed_text is not None:
            return self.imputed_text
        return next((text for text in _MISSING_CATEGORIES if text in self.categories), "")

    def to_feature_spec(self) -> FeatureSpec:
        if not (self.is_text or self.categories):
            return FeatureSpec("number")
        present = tuple(
            category
            for category in self.categories
            if category == category and category != self.missing_text
        )
        has_missing = len(present) < len(self.categories) or self.imputed_text is not None
        return FeatureSpec("category", present, has_missing_category=has_missing)


class GraphLineage:
    """The input columns of a graph, and the lineage of each tensor that can be traced."""

    def __init__(self, graph: OnnxGraph, inputs: Sequence[TensorInput]) -> None:
        """Every one of `inputs` must have a known `width`."""
        self.columns: list[InputColumn] = []
        self.tensors: dict[str, np.ndarray] = {}
        self._graph = graph
        for tensor in inputs:
            indices = range(len(self.columns), len(self.columns) + (tensor.width or 1))
            self.columns += [InputColumn(tensor.dtype == object) for _ in indices]
            lineages = [ValueLineage(frozenset([index]), is_unchanged=True) for index in indices]
            shape = [size or 1 for size in tensor.row_shape]
            self.tensors[tensor.name] = np.array(lineages, dtype=object).reshape(1, *shape)
        self._variable_names = {tensor.name for tensor in inputs}
        for node in graph.nodes:
            if self._variable_names.intersection(node.input):
                self._variable_names.update(filter(None, node.output))
                # A node with an untraced input or an unsupported form stays untraced.
                with suppress(LookupError, TypeError, ValueError):
                    self.tensors[node.output[0]] = np.asarray(self._trace_node(node), dtype=object)

    def _trace_node(self, node: onnx.NodeProto) -> Any:
        operator = node.op_type
        if operator in _VALUE_PRESERVING_OPERATORS:
            return self._get_tensor(node.input[0])
        if operator in _REARRANGEMENTS:
            constants = [self._graph.get_constant(name) for name in node.input[1:]]
            tensor = self._get_tensor(node.input[0])
            return _REARRANGEMENTS[operator](tensor, *constants, **read_attributes(node))
        if operator not in {"Concat", "OneHotEncoder", *_ELEMENTWISE_OPERATORS}:
            raise LookupError(operator)
        tensors = [self._get_tensor(name) for name in node.input if name]
        attributes = read_attributes(node)
        if operator == "Concat":
            return np.concatenate(tensors, axis=attributes["axis"])
        if operator == "Where" and self._is_imputation(node):
            return tensors[2]
        self._record_statistics(node, attributes, tensors[0])
        merge: Any = np.frompyfunc(_merge_lineages, 2, 1)
        merged: Any = reduce(merge, tensors, _CONSTANT)
        if operator == "OneHotEncoder":
            return np.repeat(merged[..., None], len(_get_categories(node, attributes)), axis=-1)
        return merged

    def _get_tensor(self, name: str) -> np.ndarray:
        if name in self._variable_names:
            return self.tensors[name]
        constant = self._graph.get_constant(name)  # None if it is computed from constants
        return np.full(() if constant is None else constant.shape, _CONSTANT, dtype=object)

    def _is_imputation(self, node: onnx.NodeProto) -> bool:
        """Whether the Where `node` substitutes a constant for one marker of missing values."""
        test = self._graph.find_source_node(node.input[0])
        return (
            test is not None
            and test.op_type in ("LabelEncoder", "IsNaN")
            and test.input[0] == node.input[2]
            and node.input[1] not in self._variable_names
        )

    def _record_statistics(
        self, node: onnx.NodeProto, attributes: dict[str, Any], tensor: np.ndarray
    ) -> None:
        categories = _get_categories(node, attributes)
        is_marker_test = len(categories) == 1 and all(
            consumer.op_type == "Cast" and read_attributes(consumer)["to"] == onnx.TensorProto.BOOL
            for consumer in self._graph.consumers[node.output[0]]
        )
        for position, lineage in enumerate(tensor.flat):
            if not lineage.is_unchanged:
                continue
            (index,) = lineage.sources
            column = self.columns[index]
            if is_marker_test:
                column.imputed_text = categories[0] if column.is_text else None
            elif categories:
                column.categories = tuple(dict.fromkeys(column.categories + categories))
            elif node.op_type == "Scaler":
                offset, scale = (
                    np.resize(attributes[name], tensor.size)[position]
                    for name in ("offset", "scale")
                )
                # 0 and 1 stand for a scaler that does not center, or does not scale.
                if offset != 0 and scale not in (0, 1):
                    column.moments = float(offset), float(1 / scale)


def _get_categories(node: onnx.NodeProto, attributes: dict[str, Any]) -> tuple[Any, ...]:
    names = [name for name in _CATEGORY_ATTRIBUTES.get(node.op_type, ()) if name in attributes]
    return tuple(attributes[names[0]].tolist()) if names else ()


def _merge_lineages(first: ValueLineage, second: ValueLineage) -> ValueLineage:
    return ValueLineage(first.sources | second.sources)


def _reshape(tensor: np.ndarray, shape: np.ndarray, allowzero: int = 0) -> np.ndarray:
    sizes = [size or tensor.shape[axis] for axis, size in enumerate(shape.tolist())]
    return tensor.reshape(1, *sizes[1:])  # the first size may be a fixed batch size


def _slice(tensor: np.ndarray, starts: Any, ends: Any, axes: Any = (), steps: Any = ()) -> Any:
    slices = [slice(None)] * tensor.ndim
    for index, axis in enumerate(axes if len(axes) else range(len(starts))):
        slices[axis] = slice(starts[index], ends[index], steps[index] if len(steps) else None)
    return tensor[tuple(slices)]


_REARRANGEMENTS: dict[str, Callable[..., Any]] = {
    "ArrayFeatureExtractor": lambda tensor, indices: tensor[..., np.ravel(indices)],
    "Gather": lambda tensor, indices, axis=0: np.take(tensor, indices, axis),
    "Flatten": lambda tensor, axis=1: tensor.reshape(*tensor.shape[:axis], -1),
    "Squeeze": lambda tensor, axes: np.squeeze(tensor, tuple(axes)),
    "Unsqueeze": lambda tensor, axes: np.expand_dims(tensor, tuple(axes)),
    "Reshape": _reshape,
    "Slice": _slice,
}
"""Each takes the traced first input, the other inputs as constants, and then the attributes."""
