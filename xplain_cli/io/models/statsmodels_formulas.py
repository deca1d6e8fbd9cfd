"""Evaluating the formula of a pickled statsmodels model, which only --trust allows."""

from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from xplain_cli.exceptions import InputError, summarize_exception
from xplain_cli.io.models.object_state import FORMULA_MARKERS, list_base_names


def has_formula_state(instance: Any, state: Any) -> bool:
    """Whether setting `state` on `instance` would make statsmodels evaluate a formula."""
    cls: type = type(instance)
    is_model_data = "statsmodels.ModelData" in list_base_names(cls)
    return (
        is_model_data and isinstance(state, dict) and not state.keys().isdisjoint(FORMULA_MARKERS)
    )


def set_formula_state(data: Any, state: dict[str, Any], code_module: ModuleType | None) -> None:
    """Replace `ModelData.__setstate__`, which seeks a formula's functions in the call stack.

    The formula can use `np`, `pd` and the names that `code_module` defines.
    """
    from statsmodels.formula._manager import FormulaManager

    vars(data).update({key: value for key, value in state.items() if key not in FORMULA_MARKERS})
    namespace = {"np": np, "numpy": np, "pd": pd} | (vars(code_module) if code_module else {})
    manager = FormulaManager()
    try:
        _, design = manager.get_matrices(data.formula, data.frame, eval_env=namespace)
    except (NameError, manager.factor_evaluation_error) as error:
        raise InputError(
            f"The model's formula {data.formula!r} fails ({summarize_exception(error)}). If it "
            "uses a function or variable of the training script, pass --code FILE."
        ) from error
    data.model_spec = manager.spec
    if _has_stateful_transforms(manager.spec) and not _matches_fitted_design(design, data):
        raise InputError(
            f"The model's formula {data.formula!r} no longer gives the design matrix of the fit, "
            "so the parameters of transforms such as center() cannot be restored. "
            "Save the results before modifying the training frame, or fit on a copy of it."
        )


def _has_stateful_transforms(spec: Any) -> bool:
    """Whether a term, such as `center(x)` or `bs(x)`, takes parameters from the training frame."""
    if hasattr(spec, "factor_infos"):  # patsy
        return any(info.state["transforms"] for info in spec.factor_infos.values())
    return bool(spec.transform_state)


def _matches_fitted_design(design: pd.DataFrame, data: Any) -> bool:
    """Whether `design` has each row of `data.orig_exog`, with the same values."""
    fitted = data.orig_exog
    if len(design) > len(fitted) and design.index.is_unique:
        design = design.reindex(fitted.index)  # the fit dropped rows with a missing weight
    return len(design) == len(fitted) and all(
        np.allclose(design[name], fitted[name]) for name in fitted.columns if name in design
    )
