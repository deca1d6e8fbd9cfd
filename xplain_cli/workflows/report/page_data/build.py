"""Assembly of the page's data from the outcomes of a report's steps."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from msgspec import Struct

from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.exceptions import InputError, PredictionError
from xplain_cli.metrics.targets import align_targets
from xplain_cli.models.model import Model
from xplain_cli.results.result import Explains
from xplain_cli.workflows.report.compute import StepOutcome, collect_results, collect_supplements
from xplain_cli.workflows.report.page_data import explanations, subsets
from xplain_cli.workflows.report.page_data.anchors import Anchors, build_anchors
from xplain_cli.workflows.report.page_data.contributions import Contributions, build_contributions
from xplain_cli.workflows.report.page_data.features import Feature, build_features
from xplain_cli.workflows.report.page_data.fields import Field, round_values
from xplain_cli.workflows.report.page_data.predictions import TablePredictions, Threshold
from xplain_cli.workflows.report.plan import ReportPlan
from xplain_cli.workflows.report.result import ReportResult


class Output(Struct):
    """One column of the model's prediction."""

    label: str | None
    quantity: str
    scores: list[float]


class PageData(Struct, rename="camel", kw_only=True):
    """The root of the JSON that the page embeds."""

    ids: list[str]
    task: str
    features: list[Feature]
    fields: list[Field] = []
    """The prediction, the decision, the error, and membership of slices and groups."""
    outputs: list[Output] = []
    threshold: Threshold | None = None
    refused: list[int] | None = None
    """1 for each refused row, and 0 for each accepted one."""
    contributions: Contributions | None = None
    reasons: dict[int, list[tuple[int, str]]] = {}
    anchors: Anchors | None = None
    changes: list[list[str]] | None = None


def build_page_data(
    model: Model,
    plan: ReportPlan,
    report: ReportResult,
    outcomes: Sequence[StepOutcome],
    baseline: tuple[Model, ExplanationData] | None,
) -> PageData:
    """Collect the table's rows and their explanations. `baseline` has the older model's table."""
    results, supplements = collect_results(outcomes), collect_supplements(outcomes)
    data = plan.table_data
    weighted_data = replace(data, background=data.background.drop_zero_weight_rows())
    groups = weighted_data.merge_dummy_groups().groups
    curves = results["effects"].curves if "effects" in results else []
    page = PageData(
        ids=list(map(str, data.rows.ids.tolist())),
        task=model.task,
        features=build_features(data, groups, report, [*curves, *supplements.get("effects", ())]),
    )
    reasons = results.get("reasons")
    # If prediction fails, the methods have already reported the error.
    with suppress(PredictionError):
        predictions = _predict_table(model, data, plan)
        _add_predictions(page, predictions, _get_aligned_target(model, data))
        if shap := supplements.get("reasons") or results.get("shap"):
            page.contributions = build_contributions(shap, reasons, data, groups, predictions)
        if baseline and "diff" in results:
            page.fields += predictions.build_baseline_fields(_predict_table(*baseline, plan))
    if reasons:
        page.reasons = explanations.list_reasons(reasons, [group.name for group in groups])
    counterfactual_rows, reversals = [], supplements.get("counterfactual")
    if counterfactual := results.get("counterfactual"):
        counterfactual_rows = explanations.merge_reversals(counterfactual, reversals)
        page.changes = explanations.list_changes(counterfactual, reversals, model.unit)
    if anchors := supplements.get("anchors"):
        page.anchors = build_anchors(model, anchors, counterfactual_rows)
    for evaluation in filter(None, (supplements.get("evaluate"), results.get("evaluate"))):
        datasets = [data.rows, baseline[1].rows] if baseline else [data.rows]
        page.fields += subsets.build_slice_fields(evaluation, datasets)
    if "fairness" in results:
        page.fields += subsets.build_group_fields(plan.get_step("fairness"), data.rows)
    return page


def _predict_table(model: Model, data: ExplanationData, plan: ReportPlan) -> TablePredictions:
    class_, reasons = plan.get_step("shap").options.class_, plan.get_step("reasons").options
    return TablePredictions.from_model(model, data.rows, class_, reasons)


def _get_aligned_target(model: Model, data: ExplanationData) -> Floats | None:
    """Return the labels on the scale of the predictions, or None if that scale is unknown."""
    try:
        return align_targets(model, data).rows.target
    except InputError:
        return None


def _add_predictions(page: PageData, predictions: TablePredictions, target: Floats | None) -> None:
    model = predictions.model
    page.fields += predictions.build_fields(target)
    page.threshold = predictions.threshold
    page.outputs = [
        Output(
            None if label is None else str(label),
            Explains.from_model(model, [index]).format_quantity(),
            round_values(scores).tolist(),
        )
        for index, (label, scores) in enumerate(
            zip(model.labels, predictions.scores.T, strict=True)
        )
    ]
    if predictions.is_refused is not None:
        page.refused = predictions.is_refused.astype(int).tolist()
