"""The statements of the page's overview, which is for readers who never see a command line."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from xplain_cli.data.columns import Floats
from xplain_cli.methods.counterfactual.options import CounterfactualOptions
from xplain_cli.models.model import Model
from xplain_cli.results.summary import format_amount, format_count
from xplain_cli.workflows.report.findings import join_names
from xplain_cli.workflows.report.page_data.build import PageData

_FLAG = re.compile(r"(?<![\w-])--[a-z]|`xplain ")
_SENTENCE_END = re.compile(r"(?<=\.) ")
_MONOTONE_PARAMETERS = ("monotone_constraints", "monotonic_cst")


@dataclass(frozen=True)
class DecisionShare:
    """The fraction of rows that get one decision."""

    decision: str
    fraction: float
    """Of the table's rows, by weight."""
    is_refused: bool


def describe_model(model: Model) -> str:
    """State the estimator's type, and what it predicts from how many columns."""
    if model.output_spec.is_multi_label:
        purpose = f"assigns any of {format_count(len(model.labels), 'label')}"
    elif model.task == "classification":
        purpose = f"decides between {join_names(list(map(str, model.classes)))}"
    elif model.task == "anomaly":
        purpose = "flags unusual rows"
    else:
        purpose = "predicts a number" if len(model.labels) == 1 else "predicts several numbers"
    name = type(model.final_estimator).__name__
    return f"This {name} {purpose}, using {format_count(len(model.columns), 'column')}."


def describe_threshold(model: Model, page: PageData) -> str:
    """State the rule that turns a prediction into a decision, or "" if there is none."""
    if page.threshold:
        return page.threshold.text
    if len(model.classes) > 2 and model.decides_from_scores:
        return "The decision is the class with the highest score."
    return "The model applies a rule of its own." if model.classes else ""


def describe_prediction_range(page: PageData) -> str:
    """State the range of a regressor's predictions in the table, or "" for any other model."""
    if page.task != "regression" or len(page.outputs) != 1:
        return ""
    scores = page.outputs[0].scores
    low, high = format_amount(min(scores)), format_amount(max(scores))
    return "" if low == high else f"On these rows its predictions range from {low} to {high}."


def describe_constraints(model: Model, options: CounterfactualOptions | None) -> Iterator[str]:
    """State the model's monotone constraints, and the limits on advice if `options` is given."""
    for parameter in _MONOTONE_PARAMETERS:
        signs = getattr(model.final_estimator, parameter, None)
        if isinstance(signs, Mapping):
            names = [str(name) for name, sign in signs.items() if sign]
            if names:
                yield f"The model's response to {join_names(names)} has one direction."
        elif signs is not None and "1" in str(signs):
            yield "The model's response to some columns has one direction."
    if options is None:
        return
    limits = [
        f"{verb} {join_names(_split_names(names), 8)}"
        for verb, names in (
            ("never changes", options.immutable),
            ("only raises", options.only_up),
            ("only lowers", options.only_down),
        )
        if names
    ]
    limits += [f"keeps {_describe_range(spec)}" for spec in options.range]
    limits += [f"changes {' in steps of '.join(spec.rsplit('=', 1))}" for spec in options.step]
    if options.max_changes:
        limits.append(f"changes at most {format_count(options.max_changes, 'column')}")
    yield f"Advice {'; '.join(limits) or 'may change any column'}."


def _split_names(texts: Sequence[str]) -> list[str]:
    return [name.strip() for text in texts for name in text.split(",")]


def _describe_range(spec: str) -> str:
    name, _, bounds = spec.rpartition("=")
    if bounds.count(":") != 1:
        return f"{name} within {bounds}"
    low, high = bounds.split(":")
    if low and high:
        return f"{name} between {low} and {high}"
    return f"{name} at {low} or more" if low else f"{name} at {high} or less"


def compute_decision_shares(page: PageData, weights: Floats | None) -> list[DecisionShare]:
    """Return each decision's weighted fraction of the table's rows, in descending order."""
    if not (field := next((field for field in page.fields if field.key == "decision"), None)):
        return []
    row_weights = [1.0] * len(page.ids) if weights is None else weights.tolist()
    totals: defaultdict[tuple[int, int], float] = defaultdict(float)
    refused = page.refused or [0] * len(page.ids)
    for code, is_refused, weight in zip(field.values, refused, row_weights, strict=True):
        totals[code, is_refused] += weight
    total = sum(row_weights)
    return [
        DecisionShare(field.categories[code], weight / total, bool(is_refused))
        for (code, is_refused), weight in sorted(totals.items(), key=lambda item: -item[1])
        if weight
    ]


def remove_flag_sentences(text: str) -> str:
    """Remove the sentences that tell the report's author which option or command to use."""
    return " ".join(part for part in _SENTENCE_END.split(text) if not _FLAG.search(part))


def make_view_url(view: str, parameters: Mapping[str, Any]) -> str:
    """Return the URL fragment that templates/report-scripts/router.js parses."""
    return f"#{view}?{urlencode(parameters, safe=':', errors='replace')}"
