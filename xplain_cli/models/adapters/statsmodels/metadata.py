"""Reading the column names, the constant and the classes that a statsmodels model stores.

`remove_data` discards the training arrays, and keeps only the names that were cached before it.
The cache is read directly, because the properties that fill it would modify the caller's object.
"""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from xplain_cli.data.columns import Label, to_json_scalar

_CONSTANT_NAME = re.compile(r"const(ant)?|intercept|bias|ones?", re.IGNORECASE)
_DUMMY_NAME = re.compile(r"(?:[^\[(]+|.+?\))\[(.*)\]", re.S)
"""Matches `factor[level]`. A factor that is a call may have brackets among its arguments."""


def read_design_names(model: Any, column_count: int) -> list[Hashable] | None:
    """Return the names of the design columns, or None if statsmodels generated or lost them."""
    data = model.data
    if isinstance(data.orig_exog, pd.DataFrame):
        return list(data.orig_exog.columns)
    if isinstance(data.orig_exog, pd.Series) and data.orig_exog.name is not None:
        return [data.orig_exog.name]
    names = list(data._cache.get("xnames") or ())[:column_count]
    may_be_frame = data.orig_exog is None and type(data).__name__ == "PandasData"
    is_generated = all(re.fullmatch(r"const|x\d+", str(name)) for name in names)
    return names if names and (may_be_frame or not is_generated) else None


def find_constant_index(model: Any, names: list[Hashable] | None) -> int | None:
    """Return the index of the design column of ones that `add_constant` or a formula added.

    A column that happened to be constant in training remains an input.
    """
    data = model.data
    if names is None:
        indices = [] if data.const_idx is None else [data.const_idx]
    else:
        indices = [j for j, name in enumerate(names) if _CONSTANT_NAME.fullmatch(str(name))]
    if data.exog is not None:
        return next((j for j in indices if (data.exog[:, j] == 1).all()), None)
    return data.const_idx if data.const_idx in indices else None


def read_binary_classes(model: Any) -> tuple[Label, ...] | None:
    """Return a binomial model's failure and success, or None if it was fitted on fractions."""
    if model.endog is not None and not np.isin(model.endog, (0, 1)).all():
        return None
    if not hasattr(model, "formula"):
        return (0, 1)
    target = model.data.orig_endog  # `remove_data` keeps it for a formula
    if target.shape[1] == 1:
        return (0, 1) if np.isin(target, (0, 1)).all() else None
    # A formula encodes a text or boolean target as two columns, and the first is the success.
    success, failure = (_DUMMY_NAME.fullmatch(name) for name in target.columns)
    if success is None or failure is None:  # they are counts
        return (0, 1) if (target.sum(axis=1) == 1).all() else None
    return _parse_label(failure[1]), _parse_label(success[1])


def read_multinomial_classes(model: Any) -> tuple[Label, ...]:
    """Return the classes of an MNLogit, starting with its reference class."""
    labels = list(model._ynames_map.values())
    if hasattr(model, "formula"):
        labels = [match[1] if (match := _DUMMY_NAME.fullmatch(str(v))) else v for v in labels]
    return tuple(_parse_label(v) if isinstance(v, str) else to_json_scalar(v) for v in labels)


def _parse_label(text: str) -> Label:
    """Undo statsmodels' conversion of integer and boolean labels to text."""
    if re.fullmatch(r"0|-?[1-9][0-9]*", text):
        return int(text)
    return {"True": True, "False": False}.get(text, text)
