"""An ONNX graph as an estimator, and its split into preprocessing and a final estimator."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import onnx

from xplain_cli.data.columns import Label
from xplain_cli.exceptions import InputError
from xplain_cli.models.onnx.graph import OnnxGraph
from xplain_cli.models.onnx.lineage import GraphLineage, InputColumn, ValueLineage
from xplain_cli.models.onnx.margin import (
    PREDICTING_OPERATORS,
    OnnxMargin,
    find_additive_node,
    has_smooth_link,
)
from xplain_cli.models.onnx.outputs import GraphOutputs, has_redundant_label, identify_outputs
from xplain_cli.models.onnx.session import OnnxSession

_ELEMENT_TYPES = {
    "tensor(float)": onnx.TensorProto.FLOAT,
    "tensor(double)": onnx.TensorProto.DOUBLE,
    "tensor(int64)": onnx.TensorProto.INT64,
}
_IMAGE_CHANNEL_COUNTS = (1, 3)
_MAX_TRACED_COLUMNS = 100_000


@dataclass(eq=False)
class OnnxFunction:
    """A graph that takes the columns of a table, described in scikit-learn's attributes."""

    graph: OnnxGraph

    @cached_property
    def session(self) -> OnnxSession:
        return OnnxSession(self.graph)

    @property
    def feature_names_in_(self) -> list[str] | None:
        """The names of the inputs, if there are several and each is one column."""
        inputs = self.session.inputs
        is_named = len(inputs) > 1 and self.n_features_in_ == len(inputs)
        return [tensor.name for tensor in inputs] if is_named else None

    @property
    def n_features_in_(self) -> int | None:
        widths = [tensor.width for tensor in self.session.inputs]
        return widths[0] if len(widths) == 1 else sum(width or 1 for width in widths)

    @cached_property
    def lineage(self) -> GraphLineage | None:
        """None for images, and for a number of columns that the graph leaves open."""
        inputs, column_count = self.session.inputs, self.n_features_in_
        is_table = column_count is not None and len(inputs[0].row_shape) < 3
        is_traceable = is_table and (column_count or 0) <= _MAX_TRACED_COLUMNS
        return GraphLineage(self.graph, inputs) if is_traceable else None

    @property
    def columns(self) -> list[InputColumn]:
        return self.lineage.columns if self.lineage else []

    @cached_property
    def _missing_texts(self) -> list[str]:
        has_text = any(tensor.dtype == object for tensor in self.session.inputs)
        return [column.missing_text for column in self.columns] if has_text else []

    def run(self, rows: Any) -> list[np.ndarray]:
        """Return each output of the graph, with shape (rows, values)."""
        return self.session.run(rows, self._missing_texts)


class OnnxTransformer(OnnxFunction):
    """The preprocessing operators of a graph, as a pipeline step."""

    def transform(self, rows: Any) -> np.ndarray:
        return self.run(rows)[0]

    def get_output_lineages(self) -> list[ValueLineage] | None:
        """Return the lineage of each output column, or None if an operator cannot be traced."""
        tensor = self.lineage.tensors.get(self.graph.output_names[0]) if self.lineage else None
        return None if tensor is None else tensor.ravel().tolist()


@dataclass(eq=False)
class OnnxModel(OnnxFunction):
    """A graph whose outputs are `outputs.names`."""

    outputs: GraphOutputs
    producer: str
    """The name and version of the program that wrote the file."""
    declared_outputs: str = "auto"
    class_names: tuple[Label, ...] = ()
    """This field and `declared_outputs` are --classes and --outputs."""
    notes: list[str] = field(default_factory=list)
    """Shared with the `LoadedModel`. It grows once data is seen."""

    @classmethod
    def from_proto(
        cls, proto: onnx.ModelProto, declared_outputs: str, class_names: tuple[Label, ...]
    ) -> OnnxModel:
        """Wrap `proto`, which must have no external data."""
        graph = OnnxGraph(proto)
        outputs = identify_outputs(graph)
        if (declared_outputs != "auto" or class_names) and has_redundant_label(graph, outputs):
            outputs = replace(outputs, label_name=None)  # the options apply as to any network
        producer = f"{proto.producer_name} {proto.producer_version}".strip()
        return cls(graph.extract(outputs.names), outputs, producer, declared_outputs, class_names)

    @property
    def classes_(self) -> tuple[Label, ...]:
        return self.outputs.classes or (() if self.outputs.label_name else self.class_names)

    def count_operators(self) -> Counter[str]:
        """Return the number of nodes of each operator, in the order of first use."""
        return Counter(node.op_type for node in self.graph.nodes)

    def infer_image_layout(self) -> str:
        """Return the axis order of the input, from the position of its 1 or 3 channels."""
        inputs = self.session.inputs
        if len(inputs) > 1:
            raise InputError(
                f"The ONNX model has {len(inputs)} inputs, and a model of images must have one."
            )
        shape = inputs[0].row_shape
        is_last = len(shape) != 3 or (
            shape[-1] in _IMAGE_CHANNEL_COUNTS and shape[0] not in _IMAGE_CHANNEL_COUNTS
        )
        return "channels-last" if is_last else "channels-first"

    @cached_property
    def margin(self) -> OnnxMargin | None:
        """The additive operator, if it takes the graph's input directly and its link is smooth."""
        graph, node = self.graph, find_additive_node(self.graph)
        if node is None or [graph_input.name for graph_input in graph.inputs] != node.input[:1]:
            return None
        is_smooth = has_smooth_link(graph, node, self.outputs.score_names)
        return OnnxMargin(graph, node) if is_smooth else None

    @cached_property
    def parts(self) -> tuple[list[OnnxTransformer], OnnxModel]:
        """The preprocessing, if one matrix separates it from the rest, and the rest."""
        graph = self.graph
        node = find_additive_node(graph) or next(
            (node for node in graph.nodes if node.op_type in PREDICTING_OPERATORS), None
        )
        if node is None or self.lineage is None or (name := node.input[0]) not in graph.producers:
            return [], self
        dependencies = graph.find_dependencies(self.outputs.names, boundary=name)
        if any(graph_input.name in dependencies for graph_input in graph.inputs):
            return [], self
        transformer = OnnxTransformer(graph.extract([name]))
        (output,) = transformer.session.describe_outputs()
        traced = self.lineage.tensors.get(name)
        shape = output.shape if traced is None else traced.shape
        if len(shape) != 2 or output.type not in _ELEMENT_TYPES:
            return [], self
        new_input = onnx.helper.make_tensor_value_info(
            name, _ELEMENT_TYPES[output.type], [self.session.inputs[0].batch_size, shape[1]]
        )
        return [transformer], replace(self, graph=graph.extract(self.outputs.names, new_input))
