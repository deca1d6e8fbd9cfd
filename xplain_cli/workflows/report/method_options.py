"""The options of a report's methods, as far as they derive from the report's own."""

from dataclasses import replace
from typing import Any

from xplain_cli.data.categories import find_category_index
from xplain_cli.methods.anchors.options import AnchorsOptions
from xplain_cli.methods.counterfactual.options import CounterfactualOptions
from xplain_cli.methods.evaluate.options import EvaluateOptions
from xplain_cli.methods.fairness.options import FairnessOptions
from xplain_cli.methods.reasons.options import ReasonsOptions
from xplain_cli.models.model import Model
from xplain_cli.workflows.report.options import ReportOptions

_MAX_REVERSAL_CHANGES = 2


def resolve_outcome_options(
    model: Model,
    options: ReportOptions,
    reasons: ReasonsOptions,
    counterfactual: CounterfactualOptions,
) -> tuple[ReasonsOptions, CounterfactualOptions]:
    """Infer --refused from --desired, or the reverse, if the model has two classes."""
    selected_class = None if options.class_ == "all" else options.class_
    refused = reasons.refused or _get_other_class(model, counterfactual.desired)
    desired = counterfactual.desired or _get_other_class(model, reasons.refused)
    # A classifier's reasons are always about the refused class, whatever --class says.
    reasons = replace(reasons, refused=refused, class_=None if model.classes else selected_class)
    return reasons, replace(counterfactual, desired=desired, class_=selected_class)


def _get_other_class(model: Model, label: str | None) -> str | None:
    class_index = (
        find_category_index(label, model.classes) if label and len(model.classes) == 2 else None
    )
    return None if class_index is None else str(model.classes[1 - class_index])


def make_anchors_options(model: Model, reasons: ReasonsOptions) -> AnchorsOptions:
    """A regressor's anchors are for its --refused range, and a classifier's for its classes."""
    is_regressor = not model.output_spec.has_decisions
    refused = reasons.refused if is_regressor else None
    return AnchorsOptions(seed=reasons.seed, class_=reasons.class_, refused=refused)


def make_evaluate_options(
    options: ReportOptions, common_options: dict[str, Any]
) -> EvaluateOptions:
    """Pass on the baseline."""
    return EvaluateOptions(
        **common_options, baseline=options.baseline, baseline_threshold=options.baseline_threshold
    )


def make_fairness_options(options: ReportOptions, reasons: ReasonsOptions) -> FairnessOptions:
    """Compare the groups on the outcome that `reasons` explains."""
    selected_class = None if options.class_ == "all" else options.class_
    return FairnessOptions(
        seed=options.seed,
        class_=reasons.class_ if reasons.refused else selected_class,
        refused=reasons.refused,
        sensitive=options.sensitive,
        bins=options.bins,
        no_cross=options.no_cross,
    )


def make_reversal_options(
    model: Model, reasons: ReasonsOptions, counterfactual: CounterfactualOptions
) -> CounterfactualOptions | None:
    """Aim at the nearest change that loses the goal. Return None if the goal has no opposite.

    The options that describe how a row can improve, such as --only-up, do not apply.
    """
    low, colon, high = (counterfactual.desired or "").partition(":")
    desired = reasons.refused
    if desired is None and model.task == "anomaly":
        desired = "anomalous" if counterfactual.desired in (None, "normal") else "normal"
    elif desired is None and colon and find_category_index(f"{low}:{high}", model.classes) is None:
        if low and high:
            return None
        desired = f"{high}:{low}"
    has_trees = bool(model.without_offset.capabilities.trees)  # only then is `nearest` fast
    return replace(
        counterfactual,
        desired=desired,
        objective="nearest" if has_trees else "robust",
        max_changes=min(counterfactual.max_changes or _MAX_REVERSAL_CHANGES, _MAX_REVERSAL_CHANGES),
        count=1,
        only_up=(),
        only_down=(),
        range=(),
        margin=0.0,
    )
