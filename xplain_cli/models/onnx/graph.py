"""Navigating an ONNX graph, and extracting parts of it as models of their own."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

_MIN_IR_VERSION = 4
"""Earlier versions require every initializer to be an input too."""
_RESHAPING_OPERATORS = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze")


class OnnxGraph:
    """An index of the nodes of a model by the names of their tensors."""

    def __init__(self, proto: onnx.ModelProto) -> None:
        self.proto = proto
        self.nodes = list(proto.graph.node)
        self._initializers = {tensor.name: tensor for tensor in proto.graph.initializer}
        self.inputs = [value for value in proto.graph.input if value.name not in self._initializers]
        self.output_names = [output.name for output in proto.graph.output]
        self.producers = {name: node for node in self.nodes for name in node.output if name}
        self.consumers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in self.nodes:
            for name in set(_iter_input_names(node)):
                self.consumers[name].append(node)

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxGraph, (self.proto,)

    def get_constant(self, name: str) -> np.ndarray | None:
        """Return the value of the tensor `name`, if it is an initializer or a Constant node."""
        if name in self._initializers:
            return numpy_helper.to_array(self._initializers[name])
        node = self.producers.get(name)
        if node is None or node.op_type != "Constant":
            return None
        return np.asarray(next(iter(read_attributes(node).values())))

    def find_source_node(self, name: str) -> onnx.NodeProto | None:
        """Return the node that computes the tensor `name`, skipping changes of shape and type."""
        node = self.producers.get(name)
        while node is not None and is_reshaping(node):
            node = self.producers.get(node.input[0])
        return node

    def find_dependencies(self, names: Sequence[str], boundary: str | None = None) -> set[str]:
        """Return `names` and all tensors needed to compute them, given the tensor `boundary`."""
        visited, pending = set(), list(names)
        while pending:
            name = pending.pop()
            if name not in visited and name != boundary and name in self.producers:
                pending += _iter_input_names(self.producers[name])
            visited.add(name)
        return visited

    def extract(
        self, output_names: Sequence[str], new_input: onnx.ValueInfoProto | None = None
    ) -> OnnxGraph:
        """Return the graph that computes `output_names`, from `new_input` if one is given."""
        boundary = new_input.name if new_input else None
        needed = self.find_dependencies(output_names, boundary) - {boundary}
        source = self.proto.graph
        graph = helper.make_graph(
            [node for node in self.nodes if needed.intersection(node.output)],
            source.name or "graph",
            [new_input] if new_input else self.inputs,
            [onnx.ValueInfoProto(name=name) for name in output_names],
            [tensor for tensor in source.initializer if tensor.name in needed],
            sparse_initializer=source.sparse_initializer,
        )
        proto = helper.make_model(
            graph,
            ir_version=max(self.proto.ir_version, _MIN_IR_VERSION),
            opset_imports=self.proto.opset_import,
            functions=self.proto.functions,
        )
        return OnnxGraph(proto)


def is_reshaping(node: onnx.NodeProto) -> bool:
    """Return whether `node` changes only the shape or the type of its first input."""
    return node.op_type in _RESHAPING_OPERATORS


def read_attributes(node: onnx.NodeProto, names: Sequence[str] | None = None) -> dict[str, Any]:
    """Return the attributes of `node`, or those in `names`. Lists and tensors become arrays."""
    return {
        attribute.name: _read_attribute(attribute)
        for attribute in node.attribute
        if names is None or attribute.name in names
    }


def _read_attribute(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if attribute.type == attribute.TENSOR:
        return numpy_helper.to_array(value)
    if attribute.type == attribute.STRING:
        return value.decode(errors="replace")
    if attribute.type == attribute.STRINGS:
        return np.array([text.decode(errors="replace") for text in value], dtype=object)
    return np.array(value) if attribute.type in (attribute.INTS, attribute.FLOATS) else value


def _iter_input_names(node: onnx.NodeProto) -> Iterator[str]:
    """Include the names in the bodies of If, Loop and Scan, which may refer to outer tensors."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        if attribute.type == attribute.GRAPH:
            yield from (output.name for output in attribute.g.output)
            for inner_node in attribute.g.node:
                yield from _iter_input_names(inner_node)
