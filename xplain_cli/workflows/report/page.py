"""Rendering of report.html, a single file with its figures, style, script and rows embedded."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from xplain_cli.data.options import DataOptions
from xplain_cli.models.model import Model
from xplain_cli.results.summary import describe_unmeasured, format_amount
from xplain_cli.workflows.pages.rendering import render_html
from xplain_cli.workflows.report import overview, validation_findings
from xplain_cli.workflows.report.compute import StepOutcome, collect_results, collect_supplements
from xplain_cli.workflows.report.embedded_figures import embed_figures
from xplain_cli.workflows.report.findings import format_percent
from xplain_cli.workflows.report.metric_table import build_metric_rows
from xplain_cli.workflows.report.page_data.build import PageData
from xplain_cli.workflows.report.plan import ReportPlan
from xplain_cli.workflows.report.result import ReportResult

_METHOD_TITLES = {
    "evaluate": ("Performance", "How well the predictions match the true outcomes."),
    "fairness": ("Groups", "How decisions and errors differ between groups."),
    "diff": ("Comparison", "What changed since the older model."),
    "shap": (
        "Contributions",
        "What each column adds to a prediction, or takes from it (SHAP).",
    ),
    "importance": ("Importance", "What is lost when a column's values are shuffled."),
    "effects": ("Effects", "How the prediction follows each leading column."),
    "reasons": ("Reasons", "What counts most against the refused or flagged rows."),
    "counterfactual": (
        "Advice",
        "The smallest changes that get another outcome (counterfactuals).",
    ),
    "anchors": ("Anchors", "Short rules that settle a decision, whatever the other columns hold."),
    "surrogate": ("Simple rules", "A small tree that imitates the model (a surrogate)."),
    "lime": ("LIME", "A simple model fitted around each row, as a second opinion."),
    "prototypes": ("Prototypes", "Typical rows, and rows that are unlike any of them."),
    "similar": ("Similar rows", "What sets rows apart from their neighbors with another outcome."),
    "describe": ("The model", "What it is made of."),
}


@dataclass(frozen=True)
class ReportInputs:
    """The provenance that the page records."""

    model: str
    data: str
    baseline: str | None
    sha256: Mapping[str, str]
    options: DataOptions


def render_page(
    model: Model,
    plan: ReportPlan,
    result: ReportResult,
    outcomes: Sequence[StepOutcome],
    page_data: PageData,
    inputs: ReportInputs,
) -> bytes:
    """Render the report as UTF-8 encoded HTML."""
    results, supplements = collect_results(outcomes), collect_supplements(outcomes)
    advice_options = plan.get_step("counterfactual").options if page_data.changes else None
    variables = {
        "report": result,
        "outcomes": {outcome.run.method: outcome for outcome in outcomes},
        "results": results,
        "supplements": supplements,
        "weakness": supplements.get("evaluate") or results.get("evaluate"),
        "trust": {entry.method: entry for entry in result.trust},
        "general_warnings": _find_general_messages(result, outcomes, "warnings"),
        "general_notes": _find_general_messages(result, outcomes, "notes"),
        "titles": _METHOD_TITLES,
        "figures": embed_figures(outcomes),
        "model_text": overview.describe_model(model),
        "threshold_text": overview.describe_threshold(model, page_data),
        "range_text": overview.describe_prediction_range(page_data),
        "anchors": page_data.anchors,
        "constraints": list(overview.describe_constraints(model, advice_options)),
        "decision_shares": overview.compute_decision_shares(
            page_data, plan.table_data.rows.weights
        ),
        "metric_rows": build_metric_rows(results["evaluate"]) if "evaluate" in results else [],
        "field_keys": {field.key for field in page_data.fields},
        "validation": validation_findings,
        "make_view_url": overview.make_view_url,
        "page_json": _encode_script_content(page_data),
        "inputs": inputs,
    }
    filters: dict[str, Callable[..., str]] = {
        "format_percent": format_percent,
        "format_amount": format_amount,
        "describe_unmeasured": describe_unmeasured,
        "remove_flag_sentences": overview.remove_flag_sentences,
    }
    return render_html("xplain_cli.workflows.report", "report", filters, variables)


def _encode_script_content(page_data: PageData) -> str:
    """Encode JSON without any `<`, which is all that can end or alter a <script> element."""
    return msgspec.json.encode(page_data).decode().replace("<", "\\u003c")


def _find_general_messages(
    report: ReportResult, outcomes: Sequence[StepOutcome], field: str
) -> list[str]:
    """Return the `warnings` or `notes` that do not belong to exactly one method."""
    counts = Counter(
        text for outcome in outcomes if outcome.result for text in getattr(outcome.result, field)
    )
    return [text for text in getattr(report, field) if counts[text] != 1]
