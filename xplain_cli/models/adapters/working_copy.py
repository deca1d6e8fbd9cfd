"""Copying an estimator and configuring the copy for prediction, leaving the original unchanged."""

import copy
import json
from typing import Any

from xplain_cli.models.adapters import get_library_name

# The attributes in which scikit-learn's meta-estimators store the estimators that they call.
_NESTED_ATTRIBUTES = (
    *("steps", "best_estimator_", "estimator", "estimator_", "estimators_", "named_estimators_"),
    *("calibrated_classifiers_", "regressor_"),
)
_SERIAL_SETTINGS = {"n_jobs": None, "verbose": 0}
_XGBOOST_PARAMETERS = {"nthread": "1", "device": "cpu"}


def make_working_copy(estimator: Any, copy_boosters: bool = True) -> Any:
    """Return an equivalent of `estimator` that predicts on one CPU thread and prints nothing.

    Support vector machines also get the fast prediction methods of `libsvm`. The copy is shallow:
    it shares fitted arrays, trees and all objects of other libraries with `estimator`. With
    `copy_boosters=False`, XGBoost boosters are configured in place, which saves serializing them.
    """
    copies: dict[int, Any] = {}

    def copy_once(value: Any) -> Any:
        if id(value) not in copies:
            copies[id(value)] = copy_value(value)
        return copies[id(value)]

    def copy_value(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(copy_once, value))
        library = get_library_name(value)
        if library == "xgboost":
            return _configure_xgboost(value, copy_boosters)
        if library not in ("sklearn", "imblearn"):
            return value
        if isinstance(value, dict):  # a Bunch
            return type(value)(**{name: copy_once(member) for name, member in value.items()})
        duplicate = _configure_sklearn(value)
        if not _is_self_contained(value):
            state = vars(duplicate)
            state |= {name: copy_once(state[name]) for name in _NESTED_ATTRIBUTES if name in state}
        return duplicate

    return copy_once(estimator)


def _is_self_contained(estimator: Any) -> bool:
    """Whether `estimator` is a tree or bagging ensemble, whose many members need no settings."""
    from xplain_cli.trees.converters.sklearn import has_trees

    return has_trees(estimator) or "estimators_features_" in vars(estimator)


def _configure_sklearn(estimator: Any) -> Any:
    from xplain_cli.models.adapters.sklearn_layers import is_libsvm_estimator

    duplicate = copy.copy(estimator)
    state = vars(duplicate)
    state |= {name: value for name, value in _SERIAL_SETTINGS.items() if state.get(name)}
    if is_libsvm_estimator(duplicate):
        from xplain_cli.models.adapters.libsvm import install_fast_prediction

        install_fast_prediction(duplicate)
    return duplicate


def _configure_xgboost(model: Any, copy_booster: bool) -> Any:
    """`model` is a booster, or an estimator that may be unfitted."""
    if "_Booster" in vars(model):
        duplicate = copy.copy(model)
        duplicate._Booster = _configure_xgboost(model._Booster, copy_booster)
        return duplicate
    if not hasattr(model, "save_config"):
        return model
    parameters = json.loads(model.save_config())["learner"]["generic_param"]
    if _XGBOOST_PARAMETERS.items() <= parameters.items():
        return model
    booster = model.copy() if copy_booster else model
    booster.set_param(_XGBOOST_PARAMETERS)
    return booster
