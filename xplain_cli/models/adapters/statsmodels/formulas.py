"""A model's formula, as the pipeline step that builds its design matrix."""

import ast
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from xplain_cli.data.columns import FeatureSpec, Floats
from xplain_cli.exceptions import InputError, format_list
from xplain_cli.models.adapters.base import DeclaredTransformer

_CATEGORICAL_FACTOR = re.compile(r"""(C\(\s*)?(\w+|Q\(['"][^'"]+['"]\))(?(1)\s*[,)].*)""", re.S)
"""Matches a column alone or as the first argument of `C`. Its levels are the column's values."""


class FormulaTransformer(DeclaredTransformer):
    """Evaluates the right-hand side of a formula, with patsy or formulaic."""

    def __init__(self, results: Any, design_indices: Sequence[int]) -> None:
        """`design_indices` are the columns of the design matrix that `transform` returns."""
        self._results, self._design_indices = results, list(design_indices)
        data = results.model.data
        frame, spec = pd.DataFrame(data.frame), data.model_spec
        _validate_design_names(data)
        names_by_column: list[set[str]] = []
        for term, column_slice in spec.term_slices.items():
            names = {name for factor in term.factors for name in _find_names(factor, frame)}
            names_by_column += [names] * (column_slice.stop - column_slice.start)
        used_names = set().union(*names_by_column)
        self.feature_names_in_ = [name for name in frame.columns if name in used_names]
        self._levels = levels = _read_levels(spec, frame)
        self.feature_specs = [
            _build_feature_spec(frame[name], levels.get(name)) for name in self.feature_names_in_
        ]
        self.source_indices = [
            frozenset(map(self.feature_names_in_.index, names_by_column[index]))
            for index in design_indices
        ]

    def transform(self, frame: pd.DataFrame) -> Floats:
        """Return rows × design columns. A row with a missing value is NaN."""
        _validate_design_names(self._results.model.data)  # a worker process rebuilds the design
        for name, levels in self._levels.items():
            # formulaic would encode an unseen category as the reference level.
            values = frame[name]
            if (is_unseen := values.notna() & ~values.isin(levels)).any():
                raise ValueError(
                    f"the formula has no level {format_list(values[is_unseen].unique().tolist())} "
                    f"for {name!r}"
                )
        with np.errstate(all="ignore"):  # the Model reports predictions that are not finite
            design, _ = self._results._transform_predict_exog(frame)
        if len(design) != len(frame):
            raise ValueError("the formula drops rows with missing values")
        return np.asarray(design, dtype=float)[:, self._design_indices]


def _validate_design_names(data: Any) -> None:
    """A pickle holds only the formula's text, from which statsmodels rebuilds the design."""
    actual, expected = list(data.model_spec.column_names), list(data.orig_exog.columns)
    if actual != expected:
        raise InputError(
            f"The formula gives the design columns {format_list(actual)}, and the model was fitted "
            f"on {format_list(expected)}. Set SM_FORMULA_ENGINE to the engine that fitted it, or "
            "fit it again without drop_cols."
        )


def _find_names(factor: Any, frame: pd.DataFrame) -> set[str]:
    """Return the columns of `frame` that a factor's expression reads."""
    code = factor.code if hasattr(factor, "code") else factor.expr
    if code in frame.columns and not hasattr(factor, "code"):  # formulaic removes the backticks
        return {code}
    nodes = list(ast.walk(ast.parse(re.sub(r"`([^`]+)`", r"Q('\1')", code).strip())))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    functions = [call.func for call in calls]
    names = {node.id for node in nodes if isinstance(node, ast.Name) and node not in functions}
    names |= {ast.literal_eval(call.args[0]) for call in calls if ast.unparse(call.func) == "Q"}
    return names.intersection(frame.columns)


def _read_levels(spec: Any, frame: pd.DataFrame) -> dict[str, tuple[Any, ...]]:
    """Return the fitted levels of each column that is a categorical factor itself."""
    if hasattr(spec, "factor_infos"):
        factors = [(key, key.code, info.categories) for key, info in spec.factor_infos.items()]
    else:
        factors = [(key, key.expr, state.levels) for key, state in spec.factor_contrasts.items()]
    return {
        name: tuple(levels)
        for factor, code, levels in factors
        if levels and _CATEGORICAL_FACTOR.fullmatch(code)
        for name in _find_names(factor, frame)
    }


def _build_feature_spec(values: pd.Series, levels: tuple[Any, ...] | None) -> FeatureSpec:
    if levels is None:
        if values.dtype.kind in "biufM":
            return FeatureSpec("date" if values.dtype.kind == "M" else "number")
        return FeatureSpec("category", tuple(pd.Categorical(values).categories))
    # patsy encodes a Categorical in one step, and any other array value by value.
    is_text = all(isinstance(level, str) for level in levels)
    is_categorical = is_text or isinstance(values.dtype, pd.CategoricalDtype)
    return FeatureSpec("category", levels, "category" if is_categorical else None)
