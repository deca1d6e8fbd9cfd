"""Identifying the scores, the label and the classes among the outputs of an ONNX graph."""

from dataclasses import dataclass

import onnx

from xplain_cli.data.columns import Label
from xplain_cli.exceptions import InputError, format_list
from xplain_cli.models.onnx.graph import OnnxGraph, read_attributes
from xplain_cli.models.onnx.session import OnnxSession

_FLOAT_TYPES = ("tensor(float)", "tensor(double)", "tensor(float16)")
_SCORE_NAMES = ("logits", "probabilities", "scores")
"""Among several float outputs, in order of preference."""


@dataclass(frozen=True)
class GraphOutputs:
    """The tensors that make up a prediction."""

    score_names: tuple[str, ...]
    """One tensor, or one for each class. Empty for a classifier that gives only labels."""
    label_name: str | None
    classes: tuple[Label, ...]
    """Empty unless the graph stores them."""

    @property
    def names(self) -> list[str]:
        return [*self.score_names, *filter(None, [self.label_name])]


def identify_outputs(graph: OnnxGraph) -> GraphOutputs:
    """Classify the outputs of `graph` by their types; raise InputError if that is ambiguous."""
    input_names = {graph_input.name for graph_input in graph.inputs}
    # A ZipMap only converts a tensor to one dict per row, which is slower than most models.
    zip_maps = [node for node in graph.nodes if node.op_type == "ZipMap"]
    tensor_names = {node.output[0]: node.input[0] for node in zip_maps}
    for node in graph.nodes:
        if node.op_type == "Identity" and node.input[0] in tensor_names:
            tensor_names[node.output[0]] = tensor_names[node.input[0]]
    names = [
        name
        for name in dict.fromkeys(tensor_names.get(name, name) for name in graph.output_names)
        if input_names & graph.find_dependencies([name])
    ]
    if not names:
        raise InputError("No output of the ONNX graph depends on its inputs. Export it again.")
    types = {
        output.name: output.type for output in OnnxSession(graph.extract(names)).describe_outputs()
    }
    score_names = [name for name in names if types[name] in _FLOAT_TYPES]
    label_names = [name for name in names if name not in score_names]
    label_name = label_names[0] if label_names else None
    classes = _find_classes(graph, zip_maps, label_name)
    if len(score_names) > 1 and len(score_names) != len(classes):
        score_names = [name for name in _SCORE_NAMES if name in score_names][:1] or score_names
    has_only_tensors = all(name.startswith("tensor(") for name in types.values())
    if not has_only_tensors or len(label_names) > 1 or len(score_names) not in (0, 1, len(classes)):
        raise InputError(
            f"The ONNX graph has the outputs {format_list(graph.output_names)}, and xplain needs "
            "one tensor of scores, one of labels, or both. Save a graph with only those, for "
            "example with onnx.utils.extract_model."
        )
    return GraphOutputs(tuple(score_names), label_name, classes)


def has_redundant_label(graph: OnnxGraph, outputs: GraphOutputs) -> bool:
    """Whether the label is only the index of the largest of the scores, or of their softmax."""
    node = graph.find_source_node(outputs.label_name or "")
    if outputs.classes or len(outputs.score_names) != 1 or node is None or node.op_type != "ArgMax":
        return False

    def find_logits(name: str) -> onnx.NodeProto | None:
        source = graph.find_source_node(name)
        is_softmax = source is not None and source.op_type in ("Softmax", "LogSoftmax")
        return find_logits(source.input[0]) if source and is_softmax else source

    return find_logits(node.input[0]) is find_logits(outputs.score_names[0])


def _find_classes(
    graph: OnnxGraph, zip_maps: list[onnx.NodeProto], label_name: str | None
) -> tuple[Label, ...]:
    label_node = graph.find_source_node(label_name) if label_name else None
    for node in [*zip_maps, *filter(None, [label_node])]:
        # skl2onnx indexes an array of the classes with the position of the largest score.
        if node.op_type in ("ArrayFeatureExtractor", "Gather"):
            classes = graph.get_constant(node.input[0])
            return () if classes is None else tuple(classes.ravel().tolist())
        for attribute in node.attribute:
            if attribute.name.startswith("classlabels_") and (attribute.ints or attribute.strings):
                return tuple(read_attributes(node, [attribute.name])[attribute.name].tolist())
    return ()
