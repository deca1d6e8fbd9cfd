"""Basis expansions of one column, for linear and additive surrogates.

Each basis builds a sparse design matrix of shape (rows, coefficients), a square penalty matrix, and
result terms from fitted coefficients.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from xplain_cli.data.columns import Column, Floats, Ints
from xplain_cli.results.terms import (
    Term,
    make_category_term,
    make_category_terms,
    make_curve_term,
    make_slope_term,
)
from xplain_cli.stats.weights import (
    compute_mean,
    compute_quantiles,
    compute_std,
    fill_weights,
    select_finite,
)

_MAX_KNOTS, _ROWS_PER_KNOT, _SMOOTHING = 32, 25, 4.0
_MAX_CATEGORIES = 100
_RIDGE = 1e-6


@dataclass(frozen=True)
class LinearBasis:
    """A slope on the standardized value, and an indicator for missing."""

    column: Column
    mean: float
    std: float
    has_missing: bool

    def build_design(self, values: Floats) -> sparse.csr_matrix:
        scaled = np.nan_to_num((values - self.mean) / self.std)
        return _build_adjacent_entries(np.zeros(len(values), np.intp), scaled, np.isnan(values), 2)

    def build_penalty(self) -> Floats:
        return _RIDGE * np.eye(2)

    def build_terms(self, coefficients: Floats) -> tuple[list[Term], float]:
        """Return the terms, and the constant to add to the intercept."""
        slope = float(coefficients[0]) / self.std
        value_at_mean = slope * self.mean
        terms = [make_slope_term(self.column, slope, self.std)]
        if self.has_missing:
            terms.append(
                make_category_term(
                    self.column, np.nan, float(coefficients[1]) + value_at_mean, value_at_mean
                )
            )
        return terms, -value_at_mean


@dataclass(frozen=True)
class PiecewiseLinearBasis:
    """Linear between knots and constant beyond them, with an indicator for missing."""

    column: Column
    knots: Floats
    coefficient_fractions: Floats
    """The weighted mean of each design column over the training rows."""

    def build_design(self, values: Floats) -> sparse.csr_matrix:
        knot_count, is_missing = len(self.knots), np.isnan(values)
        positions = np.where(
            is_missing, knot_count, np.interp(values, self.knots, np.arange(knot_count))
        )
        lower_knots = np.minimum(positions.astype(np.intp), knot_count - 1)
        return _build_adjacent_entries(
            lower_knots, lower_knots + 1 - positions, positions - lower_knots, knot_count + 1
        )

    def build_penalty(self) -> Floats:
        knot_count = len(self.knots)
        second_differences = np.diff(np.eye(knot_count, knot_count + 1), n=2, axis=0)
        roughness = _SMOOTHING * second_differences.T @ second_differences
        return roughness + _RIDGE * np.eye(knot_count + 1)

    def build_terms(self, coefficients: Floats) -> tuple[list[Term], float]:
        mean = float(self.coefficient_fractions @ coefficients)
        *effects, missing = (coefficients - mean).tolist()
        terms = [make_curve_term(self.column, self.knots.tolist(), effects)]
        if self.coefficient_fractions[-1]:
            terms.append(make_category_term(self.column, np.nan, missing))
        return terms, mean


@dataclass(frozen=True)
class CategoricalBasis:
    """An indicator for each frequent category, relative to the most frequent, `baseline`."""

    column: Column
    categories: Floats
    """The sorted codes that have an indicator. NaN, for missing, can be one."""
    baseline: float

    def build_design(self, values: Floats) -> sparse.csr_matrix:
        categories = np.nan_to_num(self.categories, nan=np.inf)
        values = np.nan_to_num(values, nan=np.inf)
        positions = np.minimum(categories.searchsorted(values), len(categories) - 1)
        entries = (categories[positions] == values, positions, np.arange(len(values) + 1))
        return sparse.csr_matrix(entries, shape=(len(values), len(categories)), dtype=float)

    def build_penalty(self) -> Floats:
        return _RIDGE * np.eye(len(self.categories))

    def build_terms(self, coefficients: Floats) -> tuple[list[Term], float]:
        values, weights = [self.baseline, *self.categories], [0.0, *coefficients.tolist()]
        return make_category_terms(self.column, values, weights, self.baseline), 0.0


@dataclass(frozen=True)
class InfinityIndicators:
    """A basis for the finite and missing values, with an indicator for each infinity."""

    finite_basis: Basis
    fill_value: float
    """The finite value that replaces an infinity in the input of `finite_basis`."""
    infinities: Floats

    @property
    def column(self) -> Column:
        return self.finite_basis.column

    def build_design(self, values: Floats) -> sparse.csr_matrix:
        finite_design = self.finite_basis.build_design(
            np.where(np.isinf(values), self.fill_value, values)
        )
        indicators = sparse.csr_matrix(values[:, None] == self.infinities, dtype=float)
        return sparse.hstack([finite_design, indicators], format="csr")

    def build_penalty(self) -> Floats:
        return block_diag(self.finite_basis.build_penalty(), _RIDGE * np.eye(len(self.infinities)))

    def build_terms(self, coefficients: Floats) -> tuple[list[Term], float]:
        finite_coefficients, steps = np.split(coefficients, [-len(self.infinities)])
        terms, intercept = self.finite_basis.build_terms(finite_coefficients)
        fill_design = self.finite_basis.build_design(np.array([self.fill_value]))
        fill_term = float((fill_design @ finite_coefficients)[0]) - intercept
        for infinity, step in zip(self.infinities.tolist(), steps.tolist(), strict=True):
            terms.append(make_category_term(self.column, infinity, fill_term + step, fill_term))
        return terms, intercept


type Basis = LinearBasis | PiecewiseLinearBasis | CategoricalBasis | InfinityIndicators


def make_basis(
    column: Column, values: Floats, weights: Floats | None, curved: bool
) -> Basis | None:
    """Choose a basis for a column's training `values`, or None if they are uninformative."""
    if column.kind == "category" or (column.is_binary and curved):
        return _make_categorical_basis(column, values, weights)
    finite_values, finite_weights = select_finite(values, weights)
    has_missing = bool(np.isnan(values).any())
    if not len(finite_values) or (np.ptp(finite_values) == 0 and not has_missing):
        return None
    if not curved:
        std = float(compute_std(finite_values, finite_weights)) if np.ptp(finite_values) else 1.0
        return LinearBasis(
            column, float(compute_mean(finite_values, finite_weights)), std, has_missing
        )
    knots = np.unique(finite_values)
    knot_count = int(np.clip(len(finite_values) // _ROWS_PER_KNOT, 4, _MAX_KNOTS))
    if len(knots) > knot_count:
        levels = np.linspace(0, 1, knot_count)
        knots = np.unique(compute_quantiles(finite_values, levels, finite_weights, "nearest"))
    weights = fill_weights(weights, len(values))
    design = PiecewiseLinearBasis(column, knots, np.zeros(0)).build_design(values)
    return PiecewiseLinearBasis(column, knots, design.T @ weights / weights.sum())


def add_infinity_indicators(basis: Basis | None, column: Column, values: Floats) -> Basis | None:
    """Extend `basis` to the infinities among `values`, if there are any."""
    if not np.isinf(values).any():
        return basis
    finite_values = values[np.isfinite(values)]
    fill_value = float(np.median(finite_values)) if len(finite_values) else 0.0
    basis = basis or LinearBasis(column, fill_value, 1.0, bool(np.isnan(values).any()))
    return InfinityIndicators(basis, fill_value, np.unique(values[np.isinf(values)]))


def _make_categorical_basis(
    column: Column, values: Floats, weights: Floats | None
) -> CategoricalBasis | None:
    categories, indices, counts = np.unique(values, return_inverse=True, return_counts=True)
    by_frequency = np.argsort(-np.bincount(indices, weights), kind="stable")[:_MAX_CATEGORIES]
    others = np.sort(categories[by_frequency[1:][counts[by_frequency[1:]] > 1]])
    return (
        CategoricalBasis(column, others, float(categories[by_frequency[0]]))
        if len(others)
        else None
    )


def _build_adjacent_entries(
    first: Ints, left_values: Floats, right_values: np.ndarray, column_count: int
) -> sparse.csr_matrix:
    """Build a matrix with `left_values` in the columns `first`, and `right_values` in the next."""
    values = np.column_stack([left_values, right_values])
    column_indices = np.column_stack([first, first + 1])
    entries = (values.ravel(), column_indices.ravel(), np.arange(0, 2 * len(left_values) + 1, 2))
    return sparse.csr_matrix(entries, shape=(len(left_values), column_count))
