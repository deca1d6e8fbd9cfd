"""The training loss of scikit-learn's estimators."""

from typing import Any

from xplain_cli.models.adapters.multi_label import get_label_classes
from xplain_cli.models.adapters.objectives import Objective, ObjectiveKind, make_objective

# Keyed by the value of `loss` or `criterion`, or by the class where it has neither.
_OBJECTIVE_KINDS: dict[str, ObjectiveKind] = {
    "squared_error": "squared_error",
    "friedman_mse": "squared_error",
    "absolute_error": "absolute_error",
    "huber": "huber",
    "poisson": "poisson",
    "gamma": "gamma",
    "quantile": "quantile",
    "PoissonRegressor": "poisson",
    "GammaRegressor": "gamma",
    "TweedieRegressor": "tweedie",
    "QuantileRegressor": "quantile",
    "HuberRegressor": "huber",
    "LinearRegression": "squared_error",
    "Ridge": "squared_error",
    "RidgeCV": "squared_error",
    "Lasso": "squared_error",
    "LassoCV": "squared_error",
    "ElasticNet": "squared_error",
    "ElasticNetCV": "squared_error",
}


def get_objective(model: Any) -> Objective:
    """Return the loss that `model` was trained with. A meta-regressor's is `unknown` here."""
    class_name = type(model).__name__
    if hasattr(model, "classes_"):
        if _is_multi_label(model):
            return Objective("multi_label")
        return Objective("binary" if len(model.classes_) == 2 else "multi_class")
    name = getattr(model, "loss", None) or getattr(model, "criterion", None) or class_name
    if not isinstance(name, str):
        return Objective()
    kind = _OBJECTIVE_KINDS.get(name, "unknown")
    level_attribute = "alpha" if class_name == "GradientBoostingRegressor" else "quantile"
    levels = [getattr(model, level_attribute)] if kind == "quantile" else []
    return make_objective(kind, name, getattr(model, "power", None), levels)


def _is_multi_label(model: Any) -> bool:
    binarizer = getattr(model, "_label_binarizer", None) or getattr(model, "label_binarizer_", None)
    target_type = getattr(binarizer, "y_type_", None)
    return target_type == "multilabel-indicator" or get_label_classes(model) is not None
