"""Computation of the measures by group, the attribution of their gaps, and the proxies."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from xplain_cli.data.columns import Ints
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.segments import Segmentation
from xplain_cli.exceptions import InputError, OptionError, format_list
from xplain_cli.methods.fairness.groups import (
    SensitiveGroups,
    build_attribute,
    find_sensitive_groups,
    measure_means,
    measure_rates,
)
from xplain_cli.methods.fairness.mean_shap import (
    MeanShapValues,
    compute_mean_shap_values,
    make_gap_config,
)
from xplain_cli.methods.fairness.options import FairnessOptions
from xplain_cli.methods.fairness.proxies import find_proxies
from xplain_cli.methods.fairness.result import MIN_GROUP_ROWS, Attribute, FairnessResult, Gap
from xplain_cli.methods.fairness.row_outcomes import RowOutcomes, predict_row_outcomes
from xplain_cli.metrics.calibration import compute_calibration
from xplain_cli.metrics.targets import is_survival_model
from xplain_cli.models.model import Model
from xplain_cli.results.result import Explains, sort_weights
from xplain_cli.stats.weights import select_weights


def compute(model: Model, data: ExplanationData, options: FairnessOptions) -> FairnessResult:
    """Compare the groups of each column of --sensitive, and of their crosses, on `data.rows`."""
    if not options.sensitive:
        raise OptionError("Name the columns whose groups to compare, with --sensitive A,B.")
    if options.unit == "probability" and model.unit != "probability":
        raise InputError(
            "--unit probability requires a classifier with predict_proba; this model outputs a "
            f"{model.unit.replace('_', ' ')}. Omit --unit."
        )
    data = replace(
        data,
        rows=data.rows.drop_zero_weight_rows(),
        background=data.background.drop_zero_weight_rows(),
    )
    all_groups = find_sensitive_groups(data.rows, options)
    outcomes = predict_row_outcomes(model, data, options.refused, options.class_)
    result = FairnessResult(
        features=[feature.name for feature in data.groups],
        explains=Explains.from_model(model, [outcomes.output]),
        refused=outcomes.adverse_outcome.label if outcomes.adverse_outcome else None,
        prediction_unit=model.unit,
        row_count=len(data.rows),
        labeled_row_count=int(outcomes.is_labeled.sum()),
        method=None,
        exact=True,
        attributes=[_measure_attribute(outcomes, groups, model.unit) for groups in all_groups],
    )
    compared = [index for index, groups in enumerate(all_groups) if groups.has_comparison]
    if compared:
        _explain_gaps(model, data, options, outcomes, result, compared, all_groups)
    _report_omissions(result, model, data)
    return result


def _measure_attribute(outcomes: RowOutcomes, groups: SensitiveGroups, unit: str) -> Attribute:
    segmentation = groups.segmentation
    measures = measure_rates(outcomes, segmentation) | measure_means(outcomes, segmentation)
    attribute = build_attribute(groups, measures, unit)
    if outcomes.targets is not None and outcomes.targets.dtype == bool:
        _add_calibration_errors(attribute, outcomes, segmentation)
    return attribute


def _add_calibration_errors(
    attribute: Attribute, outcomes: RowOutcomes, segmentation: Segmentation
) -> None:
    assert outcomes.targets is not None
    for group, indices in zip(attribute.groups, segmentation.list_row_indices(), strict=True):
        rows = indices[outcomes.is_labeled[indices]]
        if len(rows) > 1:
            group.calibration_error = compute_calibration(
                outcomes.predictions[rows],
                outcomes.targets[rows].astype(float),
                select_weights(outcomes.weights, rows),
            ).error


def _explain_gaps(
    model: Model,
    data: ExplanationData,
    options: FairnessOptions,
    outcomes: RowOutcomes,
    result: FairnessResult,
    attribute_indices: Sequence[int],
    all_groups: Sequence[SensitiveGroups],
) -> None:
    """Set the mean SHAP values, the gap and the proxies of the attributes at those indices."""
    compared_groups = [all_groups[index] for index in attribute_indices]
    row_sets: list[Ints] = []
    first_set_indices = []
    for groups in compared_groups:
        first_set_indices.append(len(row_sets))
        row_indices = groups.segmentation.list_row_indices()
        row_sets += [row_indices[index] for index in np.flatnonzero(groups.is_compared)]
    config = make_gap_config(model, outcomes.output, options.seed, options.unit != "auto")
    means = compute_mean_shap_values(
        model, data, outcomes.all_predictions, row_sets, config, options.samples
    )
    all_proxies = find_proxies(data, compared_groups, options.seed)
    for index, first_set_index, proxies in zip(
        attribute_indices, first_set_indices, all_proxies, strict=True
    ):
        attribute = result.attributes[index]
        _add_gap(attribute, means, first_set_index, result.features)
        for proxy in proxies:
            proxy.gap_attribution = attribute.gap_attribution[proxy.feature]
        attribute.proxies = proxies
    result.explains = result.explains.replace_unit(means.unit)
    result.method, result.exact = means.method, means.exact
    result.unmeasured_features = data.find_unmeasured_features()
    result.add_diagnostics(means.diagnostics)


def _add_gap(
    attribute: Attribute, means: MeanShapValues, first_set_index: int, names: list[str]
) -> None:
    """The attribute's compared groups are the sets of `means` from `first_set_index` on."""
    groups = dict(
        enumerate((group for group in attribute.groups if not group.too_small), first_set_index)
    )
    mean_predictions = {}
    for index, group in groups.items():
        assert group.mean_prediction is not None
        mean_predictions[index] = group.mean_prediction.value
        group.mean_shap_values = dict(zip(names, means.values[index].tolist(), strict=True))
    lowest, *_, highest = sorted(groups, key=mean_predictions.__getitem__)
    parts, errors = means.split_gap(highest, lowest)
    attribute.gap = Gap(
        highest_group=groups[highest].group,
        lowest_group=groups[lowest].group,
        value=float(parts.sum()),
    )
    attribute.gap_attribution = sort_weights(dict(zip(names, parts.tolist(), strict=True)))
    if errors is not None:
        attribute.gap_attribution_errors = dict(zip(names, errors.tolist(), strict=True))


def _report_omissions(result: FairnessResult, model: Model, data: ExplanationData) -> None:
    """Say what was not measured, and which option would measure it."""
    for attribute in result.attributes:
        if attribute.gap is None:
            messages = result.warnings if len(attribute.columns) == 1 else result.notes
            messages.append(
                f"{attribute.feature} has fewer than two groups of {MIN_GROUP_ROWS} rows, so its "
                "groups are not compared."
            )
    if result.refused is None and model.output_spec.has_decisions:
        choices = format_list(model.classes or (0, 1))
        result.notes.append(f"For selection rates, pass --refused with one of {choices}.")
    if data.rows.target is None:
        result.notes.append("For errors by group, pass --target COLUMN.")
    elif is_survival_model(model):
        result.notes.append("Errors by group are not measured for a survival model.")
    elif unlabeled_count := result.row_count - result.labeled_row_count:
        result.notes.append(
            f"--target is missing in {unlabeled_count:,} of the rows, which count only in "
            "selection rates and predictions."
        )
