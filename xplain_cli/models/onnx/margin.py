"""The additive part of an ONNX graph: one tree ensemble or linear operator, before its link."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import onnx

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.models.adapters.base import LinearWeights
from xplain_cli.models.onnx.graph import OnnxGraph, is_reshaping, read_attributes
from xplain_cli.models.onnx.session import OnnxSession
from xplain_cli.trees.columns import extract_columns, round_to_float32
from xplain_cli.trees.converters.onnx import convert_trees
from xplain_cli.trees.forest import TreeEnsemble, UnsupportedTreeError

_TREE_OPERATORS = ("TreeEnsembleClassifier", "TreeEnsembleRegressor", "TreeEnsemble")
_LINEAR_OPERATORS = ("LinearClassifier", "LinearRegressor")
_MATRIX_OPERATORS = ("MatMul", "Gemm")
PREDICTING_OPERATORS = (
    *(_TREE_OPERATORS + _LINEAR_OPERATORS + _MATRIX_OPERATORS),
    *("SVMClassifier", "SVMRegressor"),
)
"""The operators at which a graph's preprocessing has ended."""
_SMOOTH_OPERATORS = {
    *("Sigmoid", "Softmax", "LogSoftmax", "Exp", "Log", "Add", "Sub", "Mul", "Div", "Neg", "Sum"),
    *("ReduceSum", "Normalizer", "Scaler", "Concat", "Split", "Slice", "Gather", "Transpose"),
    *("ArrayFeatureExtractor", "Shape", "Constant", "ConstantOfShape"),
}


def find_additive_node(graph: OnnxGraph) -> onnx.NodeProto | None:
    """Return the only tree ensemble or linear model of `graph`, or else its only matrix product."""
    nodes = [node for node in graph.nodes if node.op_type in PREDICTING_OPERATORS]
    nodes = [node for node in nodes if node.op_type not in _MATRIX_OPERATORS] or nodes
    if len(nodes) != 1 or nodes[0].op_type.startswith("SVM"):
        return None
    has_constant_weights = all(graph.get_constant(name) is not None for name in nodes[0].input[1:])
    return nodes[0] if has_constant_weights else None


def has_smooth_link(graph: OnnxGraph, node: onnx.NodeProto, score_names: Sequence[str]) -> bool:
    """Whether only smooth operators follow `node`, up to a sigmoid, a softmax or `score_names`.

    The link is inferred from the table's rows. A piecewise operator, such as Relu or Clip, can be
    the identity on all of those and not on the mixtures of rows that a method evaluates.
    """

    def list_nodes(names: Sequence[str]) -> list[onnx.NodeProto]:
        dependencies = graph.find_dependencies(names).difference(node.output)
        return [graph.producers[name] for name in dependencies & graph.producers.keys()]

    # After a sigmoid, skl2onnx normalizes float64 probabilities with Abs and Where.
    nodes = list_nodes(score_names)
    logit_names = [
        operator.input[0] for operator in nodes if operator.op_type in ("Sigmoid", "Softmax")
    ]
    return all(
        operator.op_type in _SMOOTH_OPERATORS or is_reshaping(operator)
        for operator in (list_nodes(logit_names) if logit_names else nodes)
    )


class OnnxMargin:
    """The scores of `node` before its `post_transform`, with the affine operators that follow."""

    def __init__(self, graph: OnnxGraph, node: onnx.NodeProto) -> None:
        """`node` must take the only input of `graph`."""
        self._score_name = node.output[-1]
        self._graph = graph.extract([self._score_name])
        self._has_link = read_attributes(node, ["post_transform"]).get("post_transform") not in (
            None,
            "NONE",
            0,
        )
        self._scale, self._shift = _fold_affine_operators(
            graph, None if self._has_link else self._score_name
        )
        self._columns = slice(-1, None) if self._has_link and _has_one_score(node) else slice(None)

    @property
    def _node(self) -> onnx.NodeProto:
        return self._graph.producers[self._score_name]

    @cached_property
    def _session(self) -> OnnxSession:
        graph = self._graph.extract([self._score_name])
        attributes = graph.producers[self._score_name].attribute
        for index in reversed(range(len(attributes))):
            if attributes[index].name == "post_transform":
                del attributes[index]
        return OnnxSession(graph)

    def predict(self, inputs: Any) -> Floats:
        """Return rows × margins, as onnxruntime computes them."""
        (scores,) = self._session.run(inputs)
        return scores[:, self._columns].astype(np.float64) * self._scale + self._shift

    @cached_property
    def ensemble(self) -> TreeEnsemble | None:
        """The converted trees, or None for a linear operator."""
        if self._node.op_type not in _TREE_OPERATORS:
            return None
        attributes = read_attributes(self._node)
        forests = convert_trees(attributes)
        if _has_one_score(self._node):
            forest = forests[0]
            forests = [forest]
            # onnxruntime takes nonnegative scores for probabilities, and adds their complement.
            if not self._has_link and not (forest.value < 0).any():
                forests.insert(0, forest.to_negated()._replace(offset=1 - forest.offset))
        if np.size(self._scale) > len(forests) or np.size(self._shift) > len(forests):
            raise UnsupportedTreeError("the operators after them change the number of outputs")
        scales, shifts = (np.resize(array, len(forests)) for array in (self._scale, self._shift))
        forests = [
            forest._replace(value=forest.value * scale, offset=float(forest.offset * scale + shift))
            for forest, scale, shift in zip(forests, scales, shifts, strict=True)
        ]
        is_float32 = self._session.inputs[0].dtype == np.float32
        return TreeEnsemble(forests, _extract_float32_columns if is_float32 else extract_columns)

    def read_base_scores(self) -> Floats | float:
        """Return the intercept of each margin if the trees are XGBoost's, and otherwise 0.

        In XGBoost, a row's offset replaces that intercept. No other library splits with `<`.
        """
        modes = read_attributes(self._node, ["nodes_modes"]).get("nodes_modes", ())
        ensemble = self.ensemble if "BRANCH_LT" in set(modes) else None
        return np.array([forest.offset for forest in ensemble.forests]) if ensemble else 0.0

    def read_linear_weights(self) -> LinearWeights | None:
        """Return the coefficients, inputs × margins, or None for a tree ensemble."""
        node = self._node
        if node.op_type in _TREE_OPERATORS:
            return None
        attributes = read_attributes(node)
        if node.op_type in _LINEAR_OPERATORS:
            intercept = attributes.get("intercepts", np.zeros(attributes.get("targets", 1)))
            coefficients = attributes["coefficients"].reshape(len(intercept), -1).T
        else:
            weights, *bias = (np.asarray(self._graph.get_constant(name)) for name in node.input[1:])
            weights = weights.T if attributes.get("transB") else weights.reshape(len(weights), -1)
            coefficients = weights.astype(np.float64) * attributes.get("alpha", 1.0)
            intercept = np.resize(bias or 0.0, weights.shape[1]) * attributes.get("beta", 1.0)
        coefficients, intercept = coefficients[:, self._columns], intercept[self._columns]
        return LinearWeights(coefficients * self._scale, intercept * self._scale + self._shift)


def _extract_float32_columns(inputs: Any, column_indices: Ints) -> Floats:
    return round_to_float32(extract_columns(inputs, column_indices))


def _has_one_score(node: onnx.NodeProto) -> bool:
    """Whether `node` is a binary classifier that derives both classes' scores from one sum."""
    names = ["classlabels_strings", "classlabels_int64s", "classlabels_ints", "class_ids"]
    attributes = read_attributes(node, [*names, "intercepts"])
    if sum(len(attributes.get(name, ())) for name in names[:3]) != 2:
        return False
    return len(attributes.get("intercepts", np.unique(attributes.get("class_ids", ())))) == 1


def _fold_affine_operators(graph: OnnxGraph, name: str | None) -> tuple[Any, Any]:
    """Return the scale and the shift that the operators after the tensor `name` apply to it.

    A factor after Exp is a shift before it, which is how converters write XGBoost's base score.
    """
    scale: Any = 1.0
    shift: Any = 0.0
    is_exponentiated = False
    while name and name not in graph.output_names and len(graph.consumers[name]) == 1:
        (node,) = graph.consumers[name]
        operands = [
            graph.get_constant(operand_name) for operand_name in node.input if operand_name != name
        ]
        is_commutative = node.op_type in ("Add", "Mul")
        if is_reshaping(node):
            pass
        elif node.op_type == "Exp" and not is_exponentiated:
            is_exponentiated = True
        elif (
            len(operands) != 1
            or operands[0] is None
            or not (is_commutative or node.input[0] == name)
        ):
            break
        elif node.op_type in ("Mul", "Div"):
            factor = operands[0].ravel().astype(np.float64) ** (1 if is_commutative else -1)
            if not is_exponentiated:
                scale, shift = scale * factor, shift * factor
            elif (factor > 0).all():
                shift = shift + np.log(factor)
        elif node.op_type in ("Add", "Sub") and not is_exponentiated:
            shift = shift + operands[0].ravel().astype(np.float64) * (1 if is_commutative else -1)
        else:
            break
        name = node.output[0]
    return scale, shift
