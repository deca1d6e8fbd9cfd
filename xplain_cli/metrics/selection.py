"""Selecting a metric by name, or by the objective that the model was trained on."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import Dataset
from xplain_cli.exceptions import InputError, suggest_choice
from xplain_cli.metrics import losses
from xplain_cli.metrics.metric import (
    Metric,
    insert_overall_mean,
    make_mean_metric,
    make_metric_error,
)
from xplain_cli.metrics.targets import is_survival_model
from xplain_cli.models.model import Model

CONCORDANCE = "concordance"
_LOG_LOSS, _BRIER = "neg_log_loss", "neg_brier_score"
_RMSE, _RMSLE = "neg_root_mean_squared_error", "neg_root_mean_squared_log_error"
_MAE, _MAPE = "neg_mean_absolute_error", "neg_mean_absolute_percentage_error"
_POISSON, _GAMMA = "neg_mean_poisson_deviance", "neg_mean_gamma_deviance"
_TWEEDIE = "neg_mean_tweedie_deviance"
_PINBALL, _EXPECTILE = "neg_mean_pinball_loss", "neg_mean_expectile_loss"
_DEVIANCES = (_POISSON, _GAMMA, _TWEEDIE)
_NAMES_WITHOUT_SCORER = (CONCORDANCE, _TWEEDIE, _PINBALL, _EXPECTILE)

_ABBREVIATIONS = {
    "auc": "roc_auc",
    "brier": _BRIER,
    "mae": _MAE,
    "mape": _MAPE,
    "mse": "neg_mean_squared_error",
    "rmse": _RMSE,
    "rmsle": _RMSLE,
}
"""The scorer to suggest for each name that is too short to match it by spelling."""

_METRIC_BY_OBJECTIVE = {
    "absolute_error": _MAE,
    "huber": _MAE,
    "squared_log_error": _RMSLE,
    "absolute_percentage_error": _MAPE,
    "poisson": _POISSON,
    "gamma": _GAMMA,
    "tweedie": _TWEEDIE,
    "quantile": _PINBALL,
    "expectile": _EXPECTILE,
    "cross_entropy": _LOG_LOSS,
    "binary": _LOG_LOSS,
    "cox": CONCORDANCE,
    "aft": CONCORDANCE,
    "ranking": CONCORDANCE,
}


def select_default_metric_name(model: Model, outputs: Sequence[int], rows: Dataset) -> str:
    """The metric of the model's objective, or RMSE where that is undefined on these labels."""
    target = rows.target
    assert target is not None
    if not model.output_spec.has_decisions:
        name = _METRIC_BY_OBJECTIVE.get(model.objective.kind, _RMSE)
        # The percentage error of a label of 0 is a division by machine epsilon.
        is_undefined = find_domain_error(name, model, target) or (
            name == _MAPE and not target.all()
        )
        return _RMSE if is_undefined else name
    if model.unit == "probability":
        return _BRIER if _can_predict_zero_probability(model) else _LOG_LOSS
    if model.output_spec.is_multi_label:
        return "f1_macro" if model.unit == "indicator" else "roc_auc"
    is_binary = len(outputs) == 1 or len(model.classes) == 2
    return "roc_auc" if is_binary and model.unit != "indicator" else "balanced_accuracy"


def make_metric(name: str, model: Model, outputs: Sequence[int], rows: Dataset) -> Metric:
    """The metric `name` of `outputs`. `rows` is the result of `select_labeled_rows`."""
    assert rows.target is not None
    if name == CONCORDANCE:
        return _make_concordance_metric(model, outputs, rows.target, rows.weights)
    if model.task == "classification" and model.unit == "probability":
        scored_outputs = outputs[-1:] if len(model.classes) == 2 else outputs
        if name == _LOG_LOSS:
            loss = partial(
                losses.compute_class_log_losses, scored_outputs, _get_min_probability(model)
            )
            return make_mean_metric(name, loss, rows, np.asarray)
        if name == _BRIER:
            loss = partial(losses.compute_brier_scores, scored_outputs)
            return make_mean_metric(name, loss, rows, np.asarray)
    if model.task == "regression":
        if cause := find_domain_error(name, model, rows.target):
            raise make_metric_error(name, cause)
        if output_loss := _select_output_loss(name, model, outputs):
            return make_mean_metric(
                name,
                lambda variants, target: output_loss(variants[..., outputs], target),
                rows,
                lambda means: insert_overall_mean(
                    np.sqrt(means) if name in (_RMSE, _RMSLE) else means
                ),
            )
    if name in _NAMES_WITHOUT_SCORER:
        raise make_metric_error(name, "it applies to regressors")

    from sklearn.metrics import get_scorer_names

    from xplain_cli.metrics.scorers import Scorer

    if name not in (names := [*get_scorer_names(), *_NAMES_WITHOUT_SCORER]):
        hint = suggest_choice(_ABBREVIATIONS.get(name.lower(), name), names)
        raise InputError(f"--metric: there is no metric {name!r}. {hint}")
    scorer = Scorer(name, model, outputs, rows.target, rows.weights)
    return Metric(name, scorer.reduce_chunk, scorer.compute_scores, True, scorer.uses_decisions)


def _select_output_loss(
    name: str, model: Model, outputs: Sequence[int]
) -> Callable[[Floats, Floats], Floats] | None:
    """A loss of each output against its own label; None for a metric that is no mean of those."""
    if name in _DEVIANCES:
        return partial(_compute_deviances, name, _get_power(name, model))
    if name in (_PINBALL, _EXPECTILE):
        levels = model.objective.levels or (0.5,) * len(model.labels)
        loss = (
            losses.compute_pinball_losses if name == _PINBALL else losses.compute_expectile_losses
        )
        return partial(loss, np.broadcast_to(levels, len(model.labels))[list(outputs)])
    if name == _LOG_LOSS:
        return partial(losses.compute_binary_log_losses, _get_min_probability(model))
    return {
        _RMSE: losses.compute_squared_errors,
        _BRIER: losses.compute_squared_errors,
        _RMSLE: losses.compute_squared_log_errors,
        _MAE: losses.compute_absolute_errors,
    }.get(name)


def _compute_deviances(name: str, power: float, predictions: Floats, target: Floats) -> Floats:
    if (predictions <= 0).any():
        raise make_metric_error(name, f"it needs predictions above 0; got {predictions.min():g}")
    return losses.compute_tweedie_deviances(power, predictions, target)


def _get_power(name: str, model: Model) -> float:
    power = {_POISSON: 1.0, _GAMMA: 2.0}.get(name, model.objective.power)
    if power is None:
        raise make_metric_error(name, "the model's objective has no Tweedie variance power")
    return power


def find_domain_error(name: str, model: Model, target: Floats) -> str | None:
    """Why the metric `name` is undefined for this regressor or these labels, if it is."""
    if name == CONCORDANCE:
        return None
    if model.objective.kind == "cox":
        return "a Cox model predicts a relative hazard, not a time"
    if is_survival_model(model) and target.shape[1] == 2:
        return "censored times are not exact labels"
    min_label = target.min()
    if name in _DEVIANCES:
        power = _get_power(name, model)
        if power >= 2 and min_label <= 0:
            return f"it needs labels above 0; got {min_label:g}"
        if power > 0 > min_label:
            return f"it needs labels of at least 0; got {min_label:g}"
        if (min_prediction := model.predict(model.validation_rows).min()) <= 0:
            return f"it needs predictions above 0; got {min_prediction:g}"
    if name == _RMSLE and min_label <= -1:
        return f"it needs labels above -1; got {min_label:g}"
    if name in (_LOG_LOSS, _BRIER):
        for subject, values in (
            ("labels", target),
            ("predictions", model.predict(model.validation_rows)),
        ):
            if values.min() < 0 or values.max() > 1:
                return f"it needs {subject} from 0 to 1; got {values.min():g} to {values.max():g}"
    return None


def _make_concordance_metric(
    model: Model, outputs: Sequence[int], target: Floats, weights: Floats | None
) -> Metric:
    from xplain_cli.metrics.concordance import Concordance

    if model.classes:
        if len(model.classes) > 2 and len(outputs) > 1:
            raise make_metric_error(CONCORDANCE, "it needs one class, named with --class")
        outputs = outputs[-1:]
        target = 1.0 * (target == (1 if model.task == "anomaly" else outputs[0]))
    if is_survival_model(model):
        indices = [Concordance(target[:, 0], target[:, -1], weights)]
    else:
        indices = [Concordance(labels, labels, weights) for labels in target.T]
    if not all(index.pair_weight for index in indices):
        raise make_metric_error(CONCORDANCE, "no two labels are known to differ")
    sign = -1 if model.objective.kind == "cox" else 1

    def score_variants(variants: Floats) -> Floats:
        scores = [
            [index.compute_index(values) for index, values in zip(indices, variant.T, strict=True)]
            for variant in variants
        ]
        return insert_overall_mean(np.array(scores))

    return Metric(
        CONCORDANCE, lambda variants, *_: sign * variants[..., outputs], score_variants, True
    )


def _can_predict_zero_probability(model: Model) -> bool:
    """Return whether the model can predict a probability of 0, as a voting ensemble can.

    One such row adds more log loss than a hundred ordinary rows, and would dominate the ranking.
    """
    if model.capabilities.margin is not None:
        return model.capabilities.margin.unit == "probability"
    return not model.predict(model.validation_rows).all()


def _get_min_probability(model: Model) -> float:
    """Return scikit-learn's clipping bound: the machine epsilon of the model's own output dtype."""
    return float(np.finfo(np.float32 if model.score_dtype == np.float32 else float).eps)
