"""Adapters that present a model of a list of strings as a model of a table with one column."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from xplain_cli.data.columns import FeatureSpec, Floats
from xplain_cli.exceptions import InputError
from xplain_cli.models.adapters import get_library_name, is_network
from xplain_cli.models.adapters.base import Adapter, OutputSpec
from xplain_cli.models.model import Model
from xplain_cli.models.pipelines.decomposition import decompose_pipeline
from xplain_cli.models.pipelines.lineage import TEXT_VECTORIZERS, infer_signature

if TYPE_CHECKING:
    from xplain_cli.models.text.network import TextNetwork

TEXT_FEATURE_SPEC = FeatureSpec("category", missing_value="", is_free_text=True)


class TextAdapter(Adapter):
    """The base of the adapters whose only input is the text column `column`."""

    def __init__(self, estimator: Any, column: str) -> None:
        super().__init__(estimator)
        self.column = column

    def get_feature_names(self) -> tuple[Hashable, ...]:
        return (self.column,)

    def get_feature_spec(self, column_index: int) -> FeatureSpec:
        return TEXT_FEATURE_SPEC


class TextPipelineAdapter(TextAdapter):
    """Adapts an estimator that takes a list of strings, such as TF-IDF before a classifier."""

    def __init__(self, estimator: Any, column: str) -> None:
        super().__init__(estimator, column)
        inner = decompose_pipeline(estimator)
        self.pipeline = replace(inner, steps=[_TextSelector(column), *inner.steps])

    def infer_output_spec(self, inputs: Any) -> OutputSpec:
        return self.pipeline.final_adapter.infer_output_spec(self.pipeline.transform(inputs))

    def predict_scores(self, inputs: Any, output_spec: OutputSpec) -> Any:
        transformed = self.pipeline.transform(inputs)
        return self.pipeline.final_adapter.predict_scores(transformed, output_spec)

    def predict_classes(self, inputs: Any) -> np.ndarray:
        return self.pipeline.decision_adapter.predict_classes(self.pipeline.transform(inputs))


class TextNetworkAdapter(TextAdapter):
    """Adapts a transformer. Its scores are probabilities if it is a classifier."""

    decides_by_largest_score = True

    def __init__(self, network: TextNetwork, column: str) -> None:
        super().__init__(network.network, column)
        self.network, self._output_spec = network, network.infer_output_spec().add_output_names()

    def infer_output_spec(self, inputs: Any) -> OutputSpec:
        return self._output_spec

    def check_target(self, target: Floats) -> None:
        if self.network.network.is_multi_label:
            raise InputError(
                "--target does not apply to a multi-label head: its outputs are logits, which "
                "would be scored as a regressor's values. Leave it out, and name the text with "
                "--text."
            )

    def predict_scores(self, inputs: Any, output_spec: OutputSpec) -> Floats:
        return self._output_spec.to_predictions(self.network.predict(inputs[self.column].tolist()))

    def predict_classes(self, inputs: Any) -> np.ndarray:
        raw = self.network.predict(inputs[self.column].tolist())
        return np.array(self._output_spec.to_decisions(raw))


@dataclass(frozen=True)
class _TextSelector:
    """A pipeline step from a frame to the list of strings in its `column`."""

    column: str

    def transform(self, frame: Any) -> list[str]:
        return list(frame[self.column].tolist())


def is_text_model(model: Model) -> bool:
    """Whether the estimator takes a list of strings instead of a table."""
    return isinstance(model.pipeline.final_adapter, TextAdapter)


def get_text_network(model: Model) -> TextNetwork | None:
    """Return the transformer that `model` wraps, if it wraps one."""
    adapter = model.pipeline.final_adapter
    return adapter.network if isinstance(adapter, TextNetworkAdapter) else None


def has_tokenizer(estimator: Any) -> bool:
    """Whether `estimator` is a `Network` that takes text."""
    return is_network(estimator) and estimator.tokenizer is not None


def takes_text(estimator: Any) -> bool:
    """Whether `estimator` is known to take a list of strings."""
    if find_text_vectorizer(estimator) is None:
        return has_tokenizer(estimator)
    return infer_signature(decompose_pipeline(estimator)).inputs is None


def find_text_vectorizer(estimator: Any) -> Any | None:
    """Return the scikit-learn text vectorizer that receives `estimator`'s input, if any."""
    if get_library_name(estimator) not in ("sklearn", "imblearn"):
        return None
    if type(estimator).__name__ in TEXT_VECTORIZERS:
        return estimator
    if nested := getattr(estimator, "transformer_list", None) or getattr(estimator, "steps", None):
        return find_text_vectorizer(nested[0][1])
    pipeline = decompose_pipeline(estimator)
    receivers = pipeline.steps or pipeline.final_adapter.get_members()
    return (
        find_text_vectorizer(receivers[0]) if receivers and receivers[0] is not estimator else None
    )
