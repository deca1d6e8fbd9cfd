"""Tracing input columns through a pipeline's steps, without running them."""

import copy
import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from xplain_cli.data.columns import FeatureSpec, InputSignature
from xplain_cli.exceptions import InputError
from xplain_cli.models.adapters import get_library_name
from xplain_cli.models.adapters.base import DeclaredTransformer
from xplain_cli.models.onnx import is_onnx_transformer
from xplain_cli.models.pipelines.decomposition import (
    DecomposedPipeline,
    decompose_pipeline,
    is_dict_vectorizer,
)
from xplain_cli.models.pipelines.encoders import (
    read_dict_vectorizer_inputs,
    read_encoder_categories,
)

_ENCODERS = {"OneHotEncoder", "OrdinalEncoder", "TargetEncoder"}
TEXT_VECTORIZERS = {"CountVectorizer", "TfidfVectorizer", "HashingVectorizer"}
_VALUE_PRESERVING_STEPS = {"SimpleImputer", "MissingIndicator"}
# Steps whose output names identify their source inputs. Those of KNNImputer and Normalizer do not,
# so every other scikit-learn step is assumed to mix all its inputs.
_TRACEABLE_STEPS = _ENCODERS | _VALUE_PRESERVING_STEPS
_TRACEABLE_STEPS |= {"StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "Binarizer"}
_TRACEABLE_STEPS |= {"PowerTransformer", "QuantileTransformer", "KBinsDiscretizer"}
_TRACEABLE_STEPS |= {"SplineTransformer", "PolynomialFeatures"}
_TOKEN = re.compile("\ue000(\\d+)\ue001")


class LineageError(Exception):
    """A step outputs an unknown number of columns."""


class UnknownSource:
    """The source of a custom transformer's output, which only `empirical_lineage` can find."""


@dataclass(frozen=True)
class ColumnLineage:
    """The input columns that one intermediate column is computed from."""

    sources: frozenset[int | UnknownSource]
    is_unchanged: bool = False
    """The values equal those of the input column, except that missing ones may be imputed."""


class ColumnConsumer(NamedTuple):
    """A step, or an estimator's adapter, that receives input columns with unchanged values."""

    step: Any
    column_indices: dict[int, int]
    """Maps the index of each such input of `step` to its source column index."""


def find_consumers(pipeline: DecomposedPipeline, input_count: int) -> list[ColumnConsumer]:
    """List the consumers of the `input_count` input columns, in the order of execution."""
    return _trace_pipeline(pipeline, input_count).consumers


def infer_signature(pipeline: DecomposedPipeline) -> InputSignature:
    """Infer the names, types and categories of the features that `pipeline` takes."""
    names, input_count = _get_input_names_and_count(pipeline)
    specs = None
    if input_count is not None:
        tracer = _trace_pipeline(pipeline, input_count)
        specs = tuple(
            tracer.feature_specs.get(index, FeatureSpec()) for index in range(input_count)
        )
    return InputSignature(names, specs, _infer_feature_hints(pipeline))


def trace_output_lineages(
    pipeline: DecomposedPipeline, input_count: int, output_count: int
) -> list[ColumnLineage]:
    """Return the lineage of each of the `output_count` inputs of the final estimator."""
    with suppress(LineageError):
        lineages = _LineageTracer().trace_steps(
            pipeline.steps, _build_input_lineages(input_count), output_count
        )
        if len(lineages) == output_count:
            return lineages
    return [ColumnLineage(frozenset([UnknownSource()])) for _ in range(output_count)]


def _trace_pipeline(pipeline: DecomposedPipeline, input_count: int) -> _LineageTracer:
    """Trace `pipeline` up to the first step whose output count is unknown."""
    tracer = _LineageTracer()
    with suppress(LineageError):
        tracer.trace_model(pipeline, _build_input_lineages(input_count))
    return tracer


def _merge_sources(lineages: Sequence[ColumnLineage]) -> frozenset[int | UnknownSource]:
    return frozenset().union(*(lineage.sources for lineage in lineages))


def _build_input_lineages(input_count: int) -> list[ColumnLineage]:
    return [ColumnLineage(frozenset([index]), is_unchanged=True) for index in range(input_count)]


def _get_input_names_and_count(
    pipeline: DecomposedPipeline,
) -> tuple[tuple[Hashable, ...] | None, int | None]:
    if not pipeline.steps:
        adapter = pipeline.final_adapter
        names, input_count = adapter.get_feature_names(), adapter.get_feature_count()
        if input_count is None and (members := adapter.get_members()):
            return _get_input_names_and_count(decompose_pipeline(members[0]))
        return names, input_count
    first_step = pipeline.steps[0]
    names = getattr(first_step, "feature_names_in_", None)
    if is_dict_vectorizer(first_step):
        names = tuple(read_dict_vectorizer_inputs(first_step))
    if names is None:
        return None, getattr(first_step, "n_features_in_", None)
    return tuple(map(str, names)), len(names)


def _infer_feature_hints(pipeline: DecomposedPipeline) -> dict[Hashable, FeatureSpec]:
    """Infer categories from the steps after a custom one, which usually passes columns by name."""
    is_custom = [not _is_introspectable(step) for step in pipeline.steps]
    if not any(is_custom):
        return {}
    later_steps = pipeline.steps[is_custom.index(True) + 1 :]
    try:
        signature = infer_signature(replace(pipeline, steps=later_steps))
    except InputError:  # the estimator stores no categories, but the custom step may
        return {}
    hints = dict(signature.hints)
    for name, spec in zip(signature.names or (), signature.inputs or (), strict=False):
        if spec.categories and all(isinstance(category, str) for category in spec.categories):
            hints[name] = replace(spec, kind=None)
    return hints


def _is_introspectable(step: Any) -> bool:
    return get_library_name(step) == "sklearn" and getattr(step, "func", None) is None


def _is_elementwise_function(step: Any) -> bool:
    function = getattr(step, "func", None)
    is_ufunc = isinstance(function, np.ufunc) and function.signature is None
    return is_ufunc and get_library_name(step) == "sklearn"


@dataclass
class _LineageTracer:
    """Propagates lineages through steps, recording what each step requires of its inputs."""

    feature_specs: dict[int, FeatureSpec] = field(default_factory=dict)
    consumers: list[ColumnConsumer] = field(default_factory=list)

    def trace_model(self, pipeline: DecomposedPipeline, lineages: list[ColumnLineage]) -> None:
        adapter = pipeline.final_adapter
        lineages = self.trace_steps(pipeline.steps, lineages, adapter.get_feature_count())
        if adapter.get_feature_count() in (None, len(lineages)):
            self._record_consumer(adapter, lineages)
            for input_index, lineage in enumerate(lineages):
                if lineage.is_unchanged:
                    self._record_feature_spec(lineage, adapter.get_feature_spec(input_index))
            for member in adapter.get_members():
                self.trace_model(decompose_pipeline(member), lineages)

    def trace_steps(
        self, steps: Sequence[Any], lineages: list[ColumnLineage], output_count: int | None
    ) -> list[ColumnLineage]:
        output_counts = [getattr(step, "n_features_in_", None) for step in steps[1:]]
        output_counts.append(output_count)
        for step, step_output_count in zip(steps, output_counts, strict=False):
            lineages = self._trace_step(step, lineages, step_output_count)
        return lineages

    def _trace_step(
        self, step: Any, lineages: list[ColumnLineage], output_count: int | None
    ) -> list[ColumnLineage]:
        class_name = type(step).__name__
        if isinstance(step, str) or step is None:
            return [] if step == "drop" else lineages
        if is_onnx_transformer(step):
            return self._trace_onnx_transformer(step, lineages, output_count)
        if isinstance(step, DeclaredTransformer):
            return self._trace_declared_transformer(step, lineages)
        if _is_elementwise_function(step):
            return [ColumnLineage(lineage.sources) for lineage in lineages]
        if not _is_introspectable(step):
            self._record_encoder_categories(step, lineages)
            return _trace_custom_step(lineages, output_count)
        if class_name == "DictVectorizer":
            return self._trace_dict_vectorizer(step, lineages)
        if class_name == "FunctionTransformer":
            return lineages
        if class_name == "FrozenEstimator":
            return self._trace_step(step.estimator, lineages, output_count)
        if class_name == "Pipeline":
            return self.trace_steps(
                [transformer for _, transformer in step.steps], lineages, output_count
            )
        if class_name == "FeatureUnion":
            branches = [
                self._trace_step(transformer, lineages, None)
                for _, transformer in step.transformer_list
            ]
            return [lineage for branch in branches for lineage in branch]
        if class_name == "ColumnTransformer":
            return self._trace_column_transformer(step, lineages)
        return self._trace_simple_transformer(step, lineages, output_count)

    def _trace_onnx_transformer(
        self, step: Any, lineages: list[ColumnLineage], output_count: int | None
    ) -> list[ColumnLineage]:
        """`step` is always the first step, so its inputs are the table's columns."""
        self._record_consumer(step, lineages)
        for column, lineage in zip(step.columns, lineages, strict=True):
            self._record_feature_spec(lineage, column.to_feature_spec())
        if (outputs := step.get_output_lineages()) is None:
            return _trace_custom_step(lineages, output_count)
        return [ColumnLineage(output.sources, output.is_unchanged) for output in outputs]

    def _trace_declared_transformer(
        self, step: DeclaredTransformer, lineages: list[ColumnLineage]
    ) -> list[ColumnLineage]:
        if len(lineages) != len(step.feature_specs):
            raise LineageError
        for lineage, spec in zip(lineages, step.feature_specs, strict=True):
            if lineage.is_unchanged:
                self._record_feature_spec(lineage, spec)
        return [
            ColumnLineage(_merge_sources([lineages[index] for index in indices]))
            for indices in step.source_indices
        ]

    def _record_encoder_categories(self, step: Any, lineages: list[ColumnLineage]) -> None:
        categories = read_encoder_categories(step)
        names = list(getattr(step, "feature_names_in_", ())) if categories else []
        if len(names) == len(lineages):
            from xplain_cli.models.adapters.sklearn import make_category_spec

            for name, lineage in zip(names, lineages, strict=True):
                if lineage.is_unchanged and name in categories:
                    self._record_feature_spec(lineage, make_category_spec(categories[name]))

    def _trace_dict_vectorizer(
        self, step: Any, lineages: list[ColumnLineage]
    ) -> list[ColumnLineage]:
        categories = read_dict_vectorizer_inputs(step)
        is_unchanged = all(lineage.is_unchanged for lineage in lineages)
        if len(lineages) != len(categories) or not is_unchanged:
            return _trace_custom_step(lineages, len(step.feature_names_))
        lineage_by_key = dict(zip(categories, lineages, strict=True))
        for key, lineage in lineage_by_key.items():
            values = tuple(categories[key])
            spec = FeatureSpec("category", values) if values else FeatureSpec("number")
            self._record_feature_spec(lineage, spec)
        keys = (str(name).partition(step.separator)[0] for name in step.feature_names_)
        return [ColumnLineage(lineage_by_key[key].sources) for key in keys]

    def _trace_column_transformer(
        self, step: Any, lineages: list[ColumnLineage]
    ) -> list[ColumnLineage]:
        if len(lineages) != step.n_features_in_:
            raise LineageError
        outputs = []
        for name, transformer, _ in step.transformers_:
            output_slice = step.output_indices_[name]
            if (count := output_slice.stop - output_slice.start) > 0:
                selected = [lineages[index] for index in step._transformer_to_input_indices[name]]
                try:
                    outputs += self._trace_step(transformer, selected, count)
                except LineageError:
                    outputs += _trace_custom_step(selected, count)
        return outputs

    def _trace_simple_transformer(
        self, step: Any, lineages: list[ColumnLineage], output_count: int | None
    ) -> list[ColumnLineage]:
        class_name = type(step).__name__
        if getattr(step, "n_features_in_", len(lineages)) != len(lineages):
            raise LineageError
        self._record_consumer(step, lineages)
        for input_index, lineage in enumerate(lineages):
            if lineage.is_unchanged:
                self._record_feature_spec(lineage, _infer_feature_spec(step, input_index))
        is_selector = hasattr(step, "get_support")
        if class_name not in _TRACEABLE_STEPS and not is_selector:
            mixed = ColumnLineage(_merge_sources(lineages))
            return [mixed] * (output_count or _count_output_features(step))
        unnamed_step = copy.copy(step)
        vars(unnamed_step).pop("feature_names_in_", None)
        tokens = [f"\ue000{input_index}\ue001" for input_index in range(len(lineages))]
        outputs = []
        for name in unnamed_step.get_feature_names_out(tokens):
            inputs = [lineages[int(input_index)] for input_index in _TOKEN.findall(name)]
            is_unchanged = (
                (is_selector or class_name in _VALUE_PRESERVING_STEPS)
                and _TOKEN.fullmatch(name)
                and inputs[0].is_unchanged
            )
            outputs.append(ColumnLineage(_merge_sources(inputs), bool(is_unchanged)))
        return outputs

    def _record_consumer(self, step: Any, lineages: list[ColumnLineage]) -> None:
        column_indices = {
            index: source
            for index, lineage in enumerate(lineages)
            if lineage.is_unchanged
            for source in lineage.sources
            if isinstance(source, int)
        }
        self.consumers.append(ColumnConsumer(step, column_indices))

    def _record_feature_spec(self, lineage: ColumnLineage, spec: FeatureSpec) -> None:
        (source,) = lineage.sources
        assert isinstance(source, int)
        self.feature_specs[source] = max(
            self.feature_specs.get(source, FeatureSpec()), spec, key=_rank_strictness
        )


def _rank_strictness(spec: FeatureSpec) -> tuple[bool, bool]:
    return bool(spec.categories), spec.kind is not None


def _infer_feature_spec(step: Any, input_index: int) -> FeatureSpec:
    from xplain_cli.models.adapters.sklearn import make_category_spec

    class_name = type(step).__name__
    if class_name in _ENCODERS:
        return make_category_spec(step.categories_[input_index])
    if class_name in TEXT_VECTORIZERS:
        return FeatureSpec("category", missing_value="", is_free_text=True)
    needs_numbers = getattr(step, "strategy", None) in ("mean", "median")
    if class_name in _VALUE_PRESERVING_STEPS and not needs_numbers:
        return FeatureSpec()
    return FeatureSpec("number")


def _trace_custom_step(
    lineages: list[ColumnLineage], output_count: int | None
) -> list[ColumnLineage]:
    if output_count is None:
        raise LineageError
    sources = _merge_sources(lineages)
    return [
        ColumnLineage(sources if len(sources) == 1 else frozenset([UnknownSource()]))
        for _ in range(output_count)
    ]


def _count_output_features(step: Any) -> int:
    try:
        return len(np.asarray(step.get_feature_names_out()))
    except (AttributeError, ValueError) as error:
        raise LineageError from error
