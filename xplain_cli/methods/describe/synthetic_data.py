"""Prepare a model without data, using synthetic rows to extract its parameters."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from xplain_cli.data.columns import Column, FeatureSpec, InputSignature, to_frame
from xplain_cli.exceptions import InputError
from xplain_cli.models.base import translate_prediction_errors
from xplain_cli.models.model import Model
from xplain_cli.models.pipelines.decomposition import DecomposedPipeline

_ROW_COUNT = 64


def infer_columns(signature: InputSignature, saved_names: Sequence[str] | None) -> list[Column]:
    """Infer the input columns. Unnamed ones are x0, x1, ...; untyped ones are numeric."""
    keys = signature.names or saved_names or [f"x{j}" for j in range(len(signature.inputs or ()))]
    if signature.inputs is not None and len(keys) != len(signature.inputs):
        return infer_columns(replace(signature, names=None), None)
    return [_make_column(key, signature.get_feature_spec(j, key)) for j, key in enumerate(keys)]


def prepare_model_with_synthetic_data(
    estimator: object, pipeline: DecomposedPipeline, columns: list[Column], has_names: bool
) -> Model | None:
    """Prepare the model on random rows, or return None if it rejects them."""
    if not columns or any(
        column.kind == "category" and not column.categories for column in columns
    ):
        return None
    generator = np.random.default_rng(0)
    feature_matrix = np.column_stack(
        [
            generator.integers(len(column.categories), size=_ROW_COUNT)
            if column.categories
            else 10 ** generator.uniform(-1, 2, _ROW_COUNT)
            for column in columns
        ]
    ).astype(float)
    for as_array in [False] if has_names else [True, False]:
        candidate = replace(pipeline, as_array=as_array)
        try:
            with translate_prediction_errors():
                outputs = candidate.final_adapter.infer_output_spec(
                    candidate.transform(to_frame(feature_matrix, columns))
                )
            model = Model(
                estimator,
                candidate,
                outputs,
                columns,
                validation_rows=feature_matrix,
                background=feature_matrix,
            )
            model.predict(feature_matrix)
        except InputError:
            continue
        return model
    return None


def _make_column(key: Hashable, spec: FeatureSpec) -> Column:
    kind = spec.kind or ("category" if spec.categories else "number")
    categories = spec.categories
    return Column(str(key), key, kind, categories, len(categories), spec.dtype, spec.missing_value)
