"""Each row's SHAP values, against the one reference that its reasons also use."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.groups import FeatureGroup, map_columns_to_groups
from xplain_cli.methods.reasons.result import ReasonsResult
from xplain_cli.methods.shap.feature_sample import FeatureSample
from xplain_cli.methods.shap.partner import select_partner
from xplain_cli.methods.shap.plot_data import sample_row_indices
from xplain_cli.methods.shap.result import ShapResult
from xplain_cli.results.summary import format_count
from xplain_cli.workflows.report.page_data.fields import round_values
from xplain_cli.workflows.report.page_data.predictions import TablePredictions

_MAX_LAYERS = 6


class ExplainedOutput(Struct, rename="camel"):
    """One output that the SHAP values explain."""

    quantity: str
    base_value: float
    adverse_sign: int
    """1 or -1 if values of that sign count toward refusal. 0 if neither does."""


class Layer(Struct):
    """The values of one output."""

    output: int | None
    """None if each row has the values of its own entry of `row_outputs`."""
    values: list[list[float]]
    """Shape (features, rows)."""
    partners: list[int | None]
    """For each feature, the index of the one with which it interacts most."""


class Contributions(Struct, rename="camel"):
    """The SHAP values of the table's rows."""

    outputs: dict[int, ExplainedOutput]
    layers: list[Layer]
    row_outputs: list[int]
    """The output that explains each row's decision."""
    supporting_signs: list[int]
    """For each row, the sign of the values that count toward its decision."""
    reference: str
    is_exact: bool


def build_contributions(
    result: ShapResult,
    reasons: ReasonsResult | None,
    data: ExplanationData,
    groups: Sequence[FeatureGroup],
    predictions: TablePredictions,
) -> Contributions:
    """Express `result` by `groups`, in which the dummy columns of `data.groups` are merged."""
    model, row_indices = predictions.model, np.arange(len(data.rows))
    labels = list(map(str, model.labels))
    outputs = list(map(labels.index, result.summary.by_class or [str(result.explains.class_)]))
    values = result.select_values(row_indices)
    if len(result.features) > len(groups):
        first_columns = [group.column_indices[0] for group in data.groups]
        values = values @ np.eye(len(groups))[map_columns_to_groups(groups)[first_columns]]
    base_values = np.atleast_1d(result.base_values[0]).tolist()
    explained_outputs = {
        output: ExplainedOutput(
            result.explains.format_quantity(model.labels[output]),
            base_value,
            _get_adverse_sign(predictions, output, result.explains.unit),
        )
        for output, base_value in zip(outputs, base_values, strict=True)
    }
    row_outputs = predictions.main_outputs
    if predictions.outcome and predictions.outcome.output in outputs:
        row_outputs = np.full_like(row_outputs, predictions.outcome.output)
    row_values = values[row_indices, np.searchsorted(outputs, row_outputs)]
    layers: dict[int | None, Floats] = {None: row_values}
    if len(outputs) <= _MAX_LAYERS:
        layers = dict(zip(outputs, values.transpose(1, 0, 2), strict=True))
    adverse_signs = np.array([explained_outputs[k].adverse_sign for k in row_outputs.tolist()])
    return Contributions(
        outputs=explained_outputs,
        layers=[
            Layer(output, round_values(matrix.T).tolist(), _find_partners(matrix, data, groups))
            for output, matrix in layers.items()
        ],
        row_outputs=row_outputs.tolist(),
        supporting_signs=_find_supporting_signs(
            predictions, row_outputs, adverse_signs, row_values
        ).tolist(),
        reference=_describe_reference(result, reasons),
        is_exact=result.exact,
    )


def _get_adverse_sign(predictions: TablePredictions, output: int, unit: str) -> int:
    if (outcome := predictions.outcome) is None:
        return 0
    if output == outcome.output:
        return outcome.get_effect_sign(unit)
    return -1 if len(predictions.model.classes) == 2 else 0


def _find_supporting_signs(
    predictions: TablePredictions, row_outputs: Ints, adverse_signs: Ints, row_values: Floats
) -> Ints:
    """A regressor without --refused has no decision, so its sign is that of the row's total."""
    if predictions.is_refused is not None and adverse_signs.all():
        return np.where(predictions.is_refused, adverse_signs, -adverse_signs)
    if predictions.model.task == "classification":
        return np.where(predictions.class_indices == row_outputs, 1, -1)
    return np.where(row_values.sum(axis=1) >= 0, 1, -1)


def _find_partners(
    values: Floats, data: ExplanationData, groups: Sequence[FeatureGroup]
) -> list[int | None]:
    """`values` has shape (rows, groups)."""
    sample_indices = sample_row_indices(len(data.rows), data.rows.weights)
    values, feature_matrix = values[sample_indices], data.rows.feature_matrix[sample_indices]
    features = [FeatureSample(group, feature_matrix, list(data.columns)) for group in groups]
    ranked = [features[j] for j in np.argsort(-np.abs(values).mean(axis=0), kind="stable")]
    indices: dict[str | None, int] = {group.name: j for j, group in enumerate(groups)}
    return [
        indices.get(select_partner(feature, feature_values, ranked))
        for feature, feature_values in zip(features, values.T, strict=True)
    ]


def _describe_reference(result: ShapResult, reasons: ReasonsResult | None) -> str:
    if result.reference == "tree_covers":
        return "the rows that the model was trained on"
    row_count = result.background_rows or 0
    if reasons and reasons.reference_group == "cutoff":
        return f"the {format_count(row_count, 'accepted row')} nearest to the threshold"
    return format_count(row_count, "reference row")
