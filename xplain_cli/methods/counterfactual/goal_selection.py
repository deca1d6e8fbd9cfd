"""Build and validate the goal from --desired, --class and --margin."""

import numpy as np

from xplain_cli.data.categories import find_category_index
from xplain_cli.data.columns import Floats, Ints
from xplain_cli.exceptions import InputError, format_list
from xplain_cli.methods.counterfactual.constraints import parse_range
from xplain_cli.methods.counterfactual.goal import (
    ClassGoal,
    Goal,
    LabelGoal,
    RangeGoal,
    to_class_scores,
)
from xplain_cli.methods.counterfactual.options import CounterfactualOptions
from xplain_cli.models.model import Model
from xplain_cli.models.output_selection import find_label_index, select_outputs
from xplain_cli.models.threshold import estimate_threshold

_ANOMALY_CLASS_NAMES = ("normal", "anomalous")


def build_goal(
    model: Model, options: CounterfactualOptions, predictions: Floats, decisions: Ints
) -> Goal:
    """Build the goal from `options` and the background's `predictions` and `decisions`."""
    if model.output_spec.is_multi_label and parse_range(options.desired or "") is None:
        return _make_label_goal(model, options, decisions)
    class_names = (
        _ANOMALY_CLASS_NAMES if model.task == "anomaly" else tuple(map(str, model.classes))
    )
    desired = 0 if model.task == "anomaly" else None
    if options.desired is not None:
        desired = find_category_index(options.desired, model.classes)
        desired = find_category_index(options.desired, class_names) if desired is None else desired
    if model.task == "regression" or (options.desired is not None and desired is None):
        return _make_range_goal(model, options)
    if len(class_names) < 2:
        raise InputError(
            "The model has a single class, so no counterfactual exists. Retrain it or, if it does"
            "not list its classes, pass a --background in which it predicts others."
        )
    _validate_margin_has_scores(model, options)
    output_indices = select_outputs(model, options.class_)
    is_fixed = len(output_indices) == 1 and (options.class_ is not None or model.task == "anomaly")
    thresholds = (
        _estimate_class_thresholds(model, predictions, decisions) if len(class_names) == 2 else None
    )
    if model.unit == "probability":
        required_scores = (
            np.zeros(1)
            if thresholds is None
            else thresholds[slice(None) if desired is None else desired]
        )
        if options.margin and options.margin + required_scores.min() >= 1:
            raise InputError(
                f"--margin {options.margin:g} would need a probability of 1 or more. Lower it."
            )
    return ClassGoal(
        class_names=class_names,
        desired=desired,
        unit=model.unit,
        margin=options.margin,
        output_index=output_indices[0] if is_fixed else desired,
        thresholds=thresholds,
        min_probability=float(predictions.min(where=predictions > 0, initial=0.02)) / 2,
    )


def _make_range_goal(model: Model, options: CounterfactualOptions) -> RangeGoal:
    bounds = parse_range(options.desired or "")
    if bounds is None and model.classes:
        raise InputError(
            f"--desired: the model has no class {options.desired!r}. Choose from "
            f"{format_list(model.classes)}, or give a range of predictions as LOW:HIGH."
        )
    if bounds is None:
        raise InputError(
            "A regressor needs the range of predictions to reach. Pass --desired LOW:HIGH, with "
            "the lower end first; either end may be left out, as in --desired 100:"
        )
    output_indices = select_outputs(model, options.class_)
    if len(output_indices) > 1:
        raise InputError(
            f"A range applies to one output. Choose it with --class, from "
            f"{format_list(model.labels)}."
        )
    low, high = bounds
    if high - low < 2 * options.margin:
        raise InputError(
            f"--margin must be at most {(high - low) / 2:g}, half the width of "
            f"--desired {options.desired}; got {options.margin:g}."
        )
    label = model.labels[output_indices[0]]
    noun = "label " if model.output_spec.is_multi_label else "output " * (model.unit == "value")
    output_name = None if label is None else f"{noun}{label}"
    return RangeGoal(low, high, options.margin, output_indices[0], output_name)


def _make_label_goal(model: Model, options: CounterfactualOptions, decisions: Ints) -> LabelGoal:
    """With --class, --desired is that label's decision. Alone, it is the label to be assigned."""
    labels = range(len(model.labels))
    label = desired = None
    if options.class_ is not None:
        label = find_label_index(options.class_, labels, "--class")
        if (
            options.desired is not None
            and (desired := find_category_index(options.desired, (0, 1))) is None
        ):
            raise InputError(
                f"--desired must be 1 (label {label} assigned), 0 (not assigned) or a range "
                f"LOW:HIGH; got {options.desired!r}."
            )
    elif options.desired is not None:
        label, desired = find_label_index(options.desired, labels, "--desired"), 1
    threshold = model.output_spec.label_threshold
    assert threshold is not None
    _validate_margin_has_scores(model, options)
    max_margin = {0: threshold, 1: 1 - threshold, None: min(threshold, 1 - threshold)}[desired]
    if model.unit == "probability" and options.margin >= max_margin:
        raise InputError(f"--margin must be below {max_margin:g}; got {options.margin:g}.")
    # A label that every background row has, or that none has, is unlikely to change.
    is_varied = np.ptp(decisions, axis=0) > 0
    is_candidate = is_varied | ~is_varied.any() if label is None else np.equal(labels, label)
    return LabelGoal(label, desired, is_candidate, threshold, options.margin, model.unit)


def _validate_margin_has_scores(model: Model, options: CounterfactualOptions) -> None:
    if options.margin and model.unit == "indicator":
        raise InputError("--margin needs scores, and this model gives only labels. Leave it out.")


def _estimate_class_thresholds(model: Model, predictions: Floats, decisions: Ints) -> Floats:
    """Return a score at which each of the two classes is known to be predicted."""
    scores = to_class_scores(predictions, model.unit)
    estimates = [
        estimate_threshold(model, index, scores[:, index], int((decisions != index).sum()))
        for index in range(2)
    ]
    upper_bounds, default = (
        np.array([estimate.upper for estimate in estimates]),
        estimates[0].default,
    )
    is_custom = model.threshold is not None or model.task == "anomaly" or model.has_decision_wrapper
    if not is_custom and upper_bounds.min() >= default:
        return np.full(2, default)
    return np.where(np.isfinite(upper_bounds), upper_bounds, scores.max(axis=0))
