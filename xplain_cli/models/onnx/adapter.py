"""The adapters for ONNX models, by the outputs that the graph has."""

from typing import Any

import numpy as np

from xplain_cli.data.columns import FeatureSpec, Floats, Label
from xplain_cli.exceptions import InputError
from xplain_cli.models.adapters.base import Adapter, LinearWeights, OutputSpec
from xplain_cli.models.networks.output_spec import (
    UNDECLARED_OUTPUTS_NOTE,
    NetworkOutputSpec,
    resolve_output_spec,
)
from xplain_cli.models.onnx.model import OnnxModel
from xplain_cli.trees.forest import TreeEnsemble

_PROBABILITY_TOLERANCE = 1e-4
_REGRESSORS = {"TreeEnsembleRegressor", "LinearRegressor", "SVMRegressor"}
_ESTIMATOR_CONVERTERS = ("skl2onnx", "onnxmltools", "catboost")
"""Their classifiers have a label output, so a graph without one is a regressor."""


def create_onnx_adapter(model: OnnxModel, for_images: bool = False) -> Adapter:
    """Return the adapter for `model`. Image methods apply --outputs to raw outputs themselves."""
    if model.outputs.label_name:
        return _LabelingAdapter(model)
    return _OnnxAdapter(model) if for_images else _ScoringAdapter(model)


class _OnnxAdapter(Adapter):
    """Returns the graph's scores as they are."""

    estimator: OnnxModel
    has_tree_covers = False

    def get_feature_count(self) -> int | None:
        is_image_model = len(self.estimator.session.inputs[0].row_shape) > 1
        return None if is_image_model else self.estimator.n_features_in_

    def get_feature_spec(self, column_index: int) -> FeatureSpec:
        columns = self.estimator.columns
        return columns[column_index].to_feature_spec() if columns else FeatureSpec("number")

    def infer_output_spec(self, inputs: Any) -> OutputSpec:
        return OutputSpec(
            "regression", "probability" if self._has_final_sigmoid(inputs) else "value"
        )

    def predict_scores(self, inputs: Any, output_spec: OutputSpec) -> Any:
        return self._run_scores(inputs)

    def predict_margin(self, inputs: Any) -> Floats | None:
        margin = self.estimator.margin
        return margin.predict(inputs) if margin else None

    def compute_default_offset(self, inputs: Any) -> Any:
        margin = self.estimator.margin
        return margin.read_base_scores() if margin else 0.0

    def read_ensemble(self) -> TreeEnsemble | None:
        margin = self.estimator.margin
        return margin.ensemble if margin else None

    def get_linear_weights(self) -> LinearWeights | None:
        margin = self.estimator.margin
        return margin.read_linear_weights() if margin else None

    def _run_scores(self, inputs: Any) -> np.ndarray:
        return np.hstack(self.estimator.run(inputs)[: len(self.estimator.outputs.score_names)])

    def _has_final_sigmoid(self, inputs: Any) -> bool:
        """Whether the graph has one output value, which a Sigmoid node computes."""
        model = self.estimator
        node = model.graph.find_source_node(model.outputs.score_names[0])
        if node is None or node.op_type != "Sigmoid" or model.declared_outputs == "values":
            return False
        if model.declared_outputs == "logits":
            raise InputError(
                "--outputs logits does not fit the model, which ends in a sigmoid. Leave it out."
            )
        return self._run_scores(inputs[:1]).shape[1] == 1


class _ScoringAdapter(_OnnxAdapter):
    """A regressor or a network, whose outputs mean what --outputs declares or their values show."""

    decides_by_largest_score = True
    _output_spec: NetworkOutputSpec
    """Set by `infer_output_spec`."""

    def infer_output_spec(self, inputs: Any) -> OutputSpec:
        model = self.estimator
        declared = model.declared_outputs
        is_regressor = model.producer.lower().startswith(_ESTIMATOR_CONVERTERS) or bool(
            _REGRESSORS & model.count_operators().keys()
        )
        if declared == "auto" and is_regressor and not model.classes_:
            declared = "values"
        elif self._has_final_sigmoid(inputs):
            declared = "probabilities"
        scores = self._run_scores(inputs).astype(np.float64)
        self._output_spec = resolve_output_spec(scores, declared, model.classes_, False)
        if self._output_spec.is_undeclared and UNDECLARED_OUTPUTS_NOTE not in model.notes:
            model.notes.append(UNDECLARED_OUTPUTS_NOTE)
        return self._output_spec

    def check_target(self, target: Floats) -> None:
        if target.shape[1] == 1:
            self._output_spec.check_labels(target)

    def predict_scores(self, inputs: Any, output_spec: OutputSpec) -> Any:
        scores = self._run_scores(inputs)
        if self._output_spec.has_probabilities:
            return self._output_spec.to_probabilities(scores.astype(np.float64))
        return scores

    def predict_classes(self, inputs: Any) -> np.ndarray:
        return np.array(self._output_spec.to_decisions(self._run_scores(inputs)))


class _LabelingAdapter(_OnnxAdapter):
    """A classifier, a clustering or an anomaly detector: a graph with a label output."""

    _has_reversed_scores = False

    def infer_output_spec(self, inputs: Any) -> OutputSpec:
        labels, outputs = self.predict_classes(inputs), self.estimator.outputs
        scores = self._run_scores(inputs) if outputs.score_names else np.zeros((len(labels), 0))
        # skl2onnx writes an anomaly detector's `decision_function` under this name.
        is_detector = outputs.score_names == ("scores",) and scores.shape[1] == 1
        if is_detector and not outputs.classes and np.isin(labels, (1, -1)).all():
            return OutputSpec("anomaly", "anomaly_score", (1, -1))
        classes = self._find_classes(labels, scores.shape[1])
        if scores.shape[1] == 1 and len(classes) == 2:
            unit = "probability" if self._has_final_sigmoid(inputs) else "decision_score"
            return OutputSpec("classification", unit, classes)
        if scores.shape[1] != len(classes):
            return OutputSpec("classification", "indicator", classes)
        is_largest = np.array(classes, dtype=object)[scores.argmax(axis=1)] == labels
        self.decides_by_largest_score = self._has_argmax_label() and bool(is_largest.all())
        if scores.min() >= 0 and np.abs(scores.sum(axis=1) - 1).max() < _PROBABILITY_TOLERANCE:
            return OutputSpec("classification", "probability", classes)
        # SVMClassifier gives the score of the second of two classes first.
        self._has_reversed_scores = len(outputs.classes) == 2 and is_largest.mean() < 0.5
        # The scores of a clustering are distances, so the label has the smallest.
        unit = "decision_score" if outputs.classes or is_largest.all() else "indicator"
        return OutputSpec("classification", unit, classes)

    def predict_scores(self, inputs: Any, output_spec: OutputSpec) -> Any:
        if output_spec.unit == "indicator":
            return Adapter.predict_scores(self, inputs, output_spec)
        scores = self._run_scores(inputs)
        if output_spec.task == "anomaly":
            return -scores
        return scores[:, ::-1] if self._has_reversed_scores else scores

    def predict_classes(self, inputs: Any) -> np.ndarray:
        labels = self.estimator.run(inputs)[-1]
        if labels.shape[1] > 1:
            raise InputError(
                f"The ONNX model gives {labels.shape[1]} labels for a row, and only one is "
                "supported. Export a model for each label."
            )
        return labels[:, 0]

    def _find_classes(self, labels: np.ndarray, score_count: int) -> tuple[Label, ...]:
        """Return the stored classes, or else the indices that `labels` are taken to be."""
        if self.estimator.outputs.classes:
            return self.estimator.outputs.classes
        classes = tuple(range(max(score_count, 2)))
        if not (score_count and np.isin(labels, classes).all()):
            raise InputError(
                f"The ONNX output {self.estimator.outputs.label_name!r} has labels, and the graph "
                "does not list its classes. Export the model with a score for each class."
            )
        return classes

    def _has_argmax_label(self) -> bool:
        """Whether the label comes from an operator that selects the largest score."""
        graph = self.estimator.graph
        node = graph.find_source_node(self.estimator.outputs.label_name or "")
        if node is not None and node.op_type == "ArrayFeatureExtractor":
            node = graph.find_source_node(node.input[1])
        selectors = ("TreeEnsembleClassifier", "LinearClassifier", "ArgMax")
        return node is not None and node.op_type in selectors
