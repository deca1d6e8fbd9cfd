"""What each method of a report requires, and the message that says how to supply it."""

import numpy as np

from xplain_cli.data.dataset import Dataset, ExplanationData
from xplain_cli.exceptions import format_list
from xplain_cli.methods.counterfactual.options import CounterfactualOptions
from xplain_cli.methods.reasons.options import ReasonsOptions
from xplain_cli.models.model import Model
from xplain_cli.models.text.adapters import is_text_model
from xplain_cli.workflows.report.options import ReportOptions

_MIN_SURROGATE_ROWS = 20
_MIN_LABELED_ROWS = 20


def count_weighted_rows(rows: Dataset) -> int:
    """Count the rows with a positive weight."""
    return len(rows) if rows.weights is None else int(np.count_nonzero(rows.weights))


def find_unmet_requirements(
    model: Model,
    population: ExplanationData,
    reasons: ReasonsOptions,
    counterfactual: CounterfactualOptions,
) -> dict[str, str]:
    """Return the skip reason of each explanation that lacks an option or enough rows."""
    skip_reasons = {}
    if reasons.refused is None and model.task == "classification":
        skip_reasons["reasons"] = (
            f"To add it, name the class that counts against a row with --refused: one of "
            f"{format_list(model.classes)}."
        )
    if model.task == "regression":
        output_hint = ", and the output with --class" * (len(model.labels) > 1)
        if reasons.refused is None:
            skip_reasons["reasons"] = (
                "To add it, name the predictions that count against a row with --refused LOW: "
                f"or --refused :HIGH{output_hint}."
            )
        if counterfactual.desired is None:
            skip_reasons["counterfactual"] = (
                f"To add it, name the predictions to reach with --desired LOW:HIGH{output_hint}."
            )
        if len(model.labels) > 1 and reasons.class_ is None:
            skip_reasons["anchors"] = "To add it, name one output with --class."
    if is_text_model(model):
        skip_reasons["lime"] = skip_reasons["anchors"] = (
            "The model takes only text. To explain its words, run `xplain lime --text`."
        )
    if count_weighted_rows(population.rows) < _MIN_SURROGATE_ROWS:
        skip_reasons["surrogate"] = (
            f"It needs {_MIN_SURROGATE_ROWS} rows. To add it, give more with --background FILE."
        )
    return skip_reasons


def find_missing_inputs(data: ExplanationData, options: ReportOptions) -> dict[str, str]:
    """Return the skip reason of each measurement that lacks labels, groups or a baseline."""
    skip_reasons, target = {}, data.rows.drop_zero_weight_rows().target
    if target is None:
        skip_reasons["evaluate"] = "To add it, name the column with the true labels with --target."
    elif (labeled_count := int((~np.isnan(target).any(axis=1)).sum())) < _MIN_LABELED_ROWS:
        skip_reasons["evaluate"] = (
            f"It needs {_MIN_LABELED_ROWS} rows with a label; got {labeled_count}."
        )
    if not options.sensitive:
        skip_reasons["fairness"] = "To add it, name the columns to compare with --sensitive A,B."
    if not options.baseline:
        skip_reasons["diff"] = "To add it, name the older model with --baseline."
    return skip_reasons
