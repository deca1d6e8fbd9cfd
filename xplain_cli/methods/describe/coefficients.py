"""Recover a linear model's coefficients in input units by varying one column at a time.

Evaluating the whole pipeline accounts for scalers, encoders and rotations without code for each.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from xplain_cli import parallel
from xplain_cli.data.columns import Bools, Column, Floats
from xplain_cli.data.dataset import Dataset
from xplain_cli.exceptions import InputError, format_list
from xplain_cli.methods.describe.result import Intercept, LinearDescription
from xplain_cli.models.model import Model
from xplain_cli.models.verification import is_close_to
from xplain_cli.results.terms import (
    Term,
    assign_fractions,
    compute_odds_ratio,
    make_category_term,
    make_category_terms,
    make_curve_term,
    make_slope_term,
    sort_by_effect,
)
from xplain_cli.stats.weights import compute_quantiles, compute_std, select_finite

_VALIDATION_ROW_COUNT, _QUANTILE_COUNT = 8, 21
_VALUES_PER_CHUNK = 4_000_000
_TOLERANCE = 1e-5
# Without data, a column's scale is unknown, so linearity is tested over many magnitudes.
_MAGNITUDE_GRID = 10.0 ** np.arange(-4, 10)


@dataclass(frozen=True)
class _MarginResponse:
    """The change in the base row's margin, of shape (grid, outputs), as one column varies."""

    grid: Floats
    changes: Floats
    missing_change: Floats | None
    """Shape (outputs,); None if the column is never missing."""

    def get_changes(self, values: Floats) -> Floats:
        return self.changes[self.grid.searchsorted(values)]


def extract_coefficients(
    model: Model, outputs: list[int], dataset: Dataset | None
) -> LinearDescription | None:
    """Express the margin as a sum of terms; return None and add a note if columns interact.

    `dataset` provides each column's scale, and is None if there are too few rows.
    """
    assert model.capabilities.margin is not None
    has_scale, row_weights = dataset is not None, None if dataset is None else dataset.weights
    predict = model.capabilities.margin.predict
    background = np.asfortranarray(model.background if dataset is None else dataset.feature_matrix)
    base_row = np.array(
        [
            _compute_base_value(column, background[:, j], row_weights, has_scale)
            for j, column in enumerate(model.columns)
        ]
    )
    stride = max(len(model.validation_rows) // _VALIDATION_ROW_COUNT, 1)
    validation_rows = model.validation_rows[::stride]
    validation_rows = np.where(np.isfinite(validation_rows), validation_rows, base_row)
    base_margin = predict(base_row[None])[0]

    def evaluate_grids(scale: Floats | None) -> list[_MarginResponse]:
        grids = [
            _build_grid(
                column, np.append(validation_rows[:, j], base_row[j]), background[:, j], scale
            )
            for j, column in enumerate(model.columns)
        ]
        has_missing = np.isnan(model.validation_rows).any(axis=0)
        has_missing |= np.isnan(background).any(axis=0)
        return _compute_responses(
            lambda rows: predict(rows) - base_margin, base_row, grids, has_missing
        )

    try:
        responses = evaluate_grids(
            None if has_scale else np.append(-_MAGNITUDE_GRID, _MAGNITUDE_GRID)
        )
    except InputError:  # a step such as a logarithm accepts only positive values
        responses = evaluate_grids(None if has_scale else _MAGNITUDE_GRID)
    additive_margin = base_margin + sum(
        response.get_changes(validation_rows[:, j]) for j, response in enumerate(responses)
    )
    if not is_close_to(additive_margin, predict(validation_rows), float(np.abs(base_margin).max())):
        model.diagnostics.notes.append(
            "The model is linear in columns that its pipeline builds from several others, so a "
            "column has no weight of its own. Use `xplain effects` or `xplain surrogate`."
        )
        return None
    by_output: list[list[Term]] = [[] for _ in base_margin]
    intercepts = base_margin.copy()
    for output in range(len(base_margin)):
        for j, (column, response) in enumerate(zip(model.columns, responses, strict=True)):
            observed_values = background[:, j] if has_scale else None
            terms, intercept_shift = _build_terms(
                column, response, output, base_row[j], observed_values, row_weights
            )
            if observed_values is not None:
                assign_fractions(terms, column, observed_values, row_weights)
            by_output[output] += terms
            intercepts[output] += intercept_shift
    is_relative_to_first = _add_odds_ratios(model, by_output)
    nonlinear_features = (
        [] if has_scale else [term.feature for term in by_output[0] if term.form == "curve"]
    )
    if nonlinear_features:
        model.diagnostics.notes.append(
            f"The pipeline bends {format_list(nonlinear_features)}, so no single weight describes "
            "them. Give DATA with typical rows to get their curves, and the intercept."
        )
    for output in outputs:
        for term in by_output[output]:
            term.class_ = model.labels[output]
    return LinearDescription(
        unit=model.capabilities.margin.unit,
        has_scale=has_scale,
        intercepts=[
            Intercept(model.labels[k], float(intercepts[k]))
            for k in outputs
            if not nonlinear_features
        ],
        odds_against=model.labels[0] if is_relative_to_first else None,
        terms=sort_by_effect(
            [
                term
                for k in outputs
                for term in by_output[k]
                if term.feature not in nonlinear_features
            ]
        ),
    )


def _compute_base_value(
    column: Column, values: Floats, weights: Floats | None, has_scale: bool
) -> float:
    finite_values, weights = select_finite(values, weights)
    if not len(finite_values):
        return 0.0 if column.categories or column.kind != "category" else np.nan
    if column.kind == "category":
        return (
            float(np.bincount(finite_values.astype(np.intp), weights).argmax())
            if has_scale
            else 0.0
        )
    return float(compute_quantiles(finite_values, 0.5, weights, "nearest"))


def _build_grid(
    column: Column, required_values: Floats, observed_values: Floats, scale: Floats | None
) -> Floats:
    if column.kind == "category":
        return np.union1d(
            np.arange(column.fitted_category_count or len(column.categories)), required_values
        )
    finite_values = np.append(observed_values[np.isfinite(observed_values)], required_values)
    quantiles = np.quantile(finite_values, np.linspace(0, 1, _QUANTILE_COUNT), method="nearest")
    if quantiles[0] == quantiles[-1]:
        quantiles = np.array([0.0, 1.0]) if column.is_binary else quantiles[:1] + 1
    return np.union1d(quantiles if scale is None else scale, required_values)


def _compute_responses(
    predict_changes: Callable[[Floats], Floats],
    base_row: Floats,
    grids: list[Floats],
    has_missing: Bools,
) -> list[_MarginResponse]:
    evaluated_values = [
        np.append(grid, [np.nan] * int(is_missing_evaluated))
        for grid, is_missing_evaluated in zip(grids, has_missing, strict=True)
    ]
    sizes = [len(column_values) for column_values in evaluated_values]
    columns, values = np.repeat(np.arange(len(base_row)), sizes), np.concatenate(evaluated_values)

    def predict_chunk(row_slice: slice) -> Floats:
        rows = np.tile(base_row, (len(values[row_slice]), 1))
        rows[np.arange(len(rows)), columns[row_slice]] = values[row_slice]
        return predict_changes(rows)

    chunk_size = max(_VALUES_PER_CHUNK // len(base_row), 256)
    chunks = parallel.map_in_threads(predict_chunk, len(values), chunk_size, "Reading weights")
    changes = np.split(np.concatenate(chunks), np.cumsum(sizes)[:-1])
    return [
        _MarginResponse(
            grid, column_changes[: len(grid)], column_changes[-1] if is_missing_evaluated else None
        )
        for grid, column_changes, is_missing_evaluated in zip(
            grids, changes, has_missing, strict=True
        )
    ]


def _build_terms(
    column: Column,
    response: _MarginResponse,
    output: int,
    base: float,
    observed_values: Floats | None,
    row_weights: Floats | None,
) -> tuple[list[Term], float]:
    """Return a column's terms, and the constant to add to the intercept."""
    values, changes = response.grid, response.changes[:, output]
    if not response.changes.any() and not np.any(response.missing_change):
        return [], 0.0
    if column.kind == "category":
        pairs = zip(values.tolist(), np.where(values == base, 0, changes).tolist(), strict=True)
        weights = {value: weight for value, weight in pairs if value == value}
        if response.missing_change is not None:
            weights[np.nan] = float(response.missing_change[output])
        return make_category_terms(column, [*weights], [*weights.values()], base), 0.0
    value_at_base = 0.0
    if _is_linear(values, response.changes):
        slope = float((changes[-1] - changes[0]) / (values[-1] - values[0]))
        std = None
        if observed_values is not None:
            finite_values, finite_weights = select_finite(observed_values, row_weights)
            std = float(compute_std(finite_values, finite_weights)) if len(finite_values) else 0.0
        terms, value_at_base = [make_slope_term(column, slope, std)], slope * float(base)
    else:
        terms = [make_curve_term(column, values.tolist(), changes.tolist())]
    if response.missing_change is not None:
        terms.append(
            make_category_term(
                column,
                np.nan,
                float(response.missing_change[output]) + value_at_base,
                value_at_base,
            )
        )
        terms[-1].against = column.format_value(base)
    return terms, -value_at_base


def _is_linear(values: Floats, changes: Floats) -> bool:
    fractions = ((values - values[0]) / (values[-1] - values[0]))[:, None]
    line = changes[0] + fractions * (changes[-1] - changes[0])
    # The tolerance is relative, or large values would mask nonlinearity among small ones.
    tolerances = _TOLERANCE * (np.abs(changes) + np.median(np.abs(changes), axis=0)) + 1e-12
    return bool((np.abs(changes - line) <= tolerances).all())


def _add_odds_ratios(model: Model, by_output: list[list[Term]]) -> bool:
    """Set the terms' odds ratios, and return whether they are relative to the first class.

    Under a softmax, only differences between classes are log-odds.
    """
    assert model.capabilities.margin is not None
    is_multi_class = len(model.classes) > 2 and model.unit == "probability"
    if model.capabilities.margin.unit != ("margin" if is_multi_class else "log_odds"):
        return False
    margin = model.capabilities.margin.predict(model.validation_rows)
    is_relative_to_first = is_multi_class and is_close_to(
        softmax(margin, axis=1), model.predict(model.validation_rows)
    )
    for terms in by_output[is_relative_to_first:]:
        for term, first in zip(terms, by_output[0], strict=True):
            if term.form != "curve":
                term.odds_ratio = compute_odds_ratio(term.step - is_relative_to_first * first.step)
    return is_relative_to_first
