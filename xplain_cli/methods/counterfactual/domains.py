"""The candidate values of each feature group: rounded, within the background and within --range."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from xplain_cli.data.columns import SECONDS_PER_DAY, Column, Floats
from xplain_cli.data.groups import FeatureGroup
from xplain_cli.exceptions import InputError
from xplain_cli.methods.counterfactual.constraints import FeatureConstraint
from xplain_cli.methods.counterfactual.lattice import ValueLattice
from xplain_cli.stats.distance import mark_differences

_MAX_NUMERIC_VALUES = 512
_MAX_CATEGORIES = 1024
_MAX_DISCRETE_VALUES = 24


@dataclass(frozen=True)
class FeatureScale:
    """Maps a column's values to [0, 1] by a weighted mean of min-max scaling and rank.

    With min-max scaling alone, one outlier would make every change to the column look small.
    """

    knots: Floats
    positions: Floats
    is_discrete: bool
    """Whether `knots` are the only valid values, such as loan terms of 12, 24 or 36 months."""

    @classmethod
    def from_values(cls, numbers: Floats) -> FeatureScale:
        """Fit the scale to a column's finite background values."""
        knots, counts = np.unique(numbers, return_counts=True)
        ranks = np.cumsum(counts) - counts / 2
        normalized = [(values - values[0]) / (np.ptp(values) or 1) for values in (knots, ranks)]
        is_discrete = len(knots) <= min(_MAX_DISCRETE_VALUES, len(numbers) / 8)
        return cls(knots, 0.6 * normalized[0] + 0.4 * normalized[1], is_discrete)

    def __call__(self, numbers: Floats) -> Floats:
        return np.interp(numbers, self.knots, self.positions)

    @cached_property
    def median(self) -> float:
        """The value at position 0.5, from which the filling of a missing value starts."""
        return float(np.interp(0.5, self.positions, self.knots))

    def compute_distances(self, old: Floats, new: Floats) -> Floats:
        """Return each change as a fraction of the range, or 1 where that is undefined."""
        span = self.knots[-1] - self.knots[0]
        if not span:
            return mark_differences(old, new).astype(float)
        return np.where(np.isfinite(old), np.abs(new - old) / span, 1.0)

    def compute_sizes(self, old: Floats, new: Floats) -> Floats:
        """Return each change on this scale. Filling a missing value adds 1."""
        is_missing = np.isnan(old)
        return is_missing + np.abs(self(new) - np.where(is_missing, 0.5, self(old)))

    def extend_change(self, old: Floats, new: Floats, fraction: float, is_integer: bool) -> Floats:
        """Extend each change from `old` to `new` by at least `fraction`, to a valid value."""
        extension = np.abs(new - old) * fraction
        extension = np.ceil(extension - 1e-9) if is_integer else extension
        extended = np.clip(new + np.sign(new - old) * extension, self.knots[0], self.knots[-1])
        if not self.is_discrete:
            return extended
        above = np.searchsorted(self.knots, extended)
        below = np.searchsorted(self.knots, extended, "right")
        return self.knots[np.where(new > old, above, below - 1)]


@dataclass(frozen=True)
class FeatureDomain:
    """The candidate values of one feature group, and the cost of changing to each."""

    columns: list[int]
    constraints: list[FeatureConstraint]
    scales: list[FeatureScale | None]
    """One per column; None for a categorical or binary column."""
    candidate_values: Floats
    """Values × columns. Numbers ascend; categories and groups are in descending frequency."""
    bounds: tuple[float, float] = (-math.inf, math.inf)
    """The intersection of the background's range with --range."""
    is_truncated: bool = False
    """Whether the rarest categories were left out of `candidate_values`."""

    @property
    def scale(self) -> FeatureScale | None:
        """The scale of a domain of one numeric column; otherwise None."""
        return self.scales[0] if len(self.columns) == 1 else None

    @cached_property
    def positions(self) -> Floats:
        """The candidate values mapped through `scale`."""
        assert self.scale
        return self.scale(self.candidate_values[:, 0])

    @property
    def is_stepped(self) -> bool:
        """Whether --step makes the candidate values depend on each row's original value."""
        return bool(self.scale and self.constraints[0].step)

    @cached_property
    def lattice(self) -> ValueLattice:
        """All permitted values of a numeric domain. `candidate_values` is a rounded subset."""
        assert self.scale
        column, step = self.constraints[0].column, self.constraints[0].step
        if self.scale.is_discrete and not step:
            values = self.candidate_values[:, 0]
            return ValueLattice(len(values), listed_values=values)
        resolution = _find_resolution(self.scale.knots, column)
        if step and column.kind == "date":
            resolution = math.gcd(int(resolution), int(step)) or resolution
        elif step:
            step_decimals = next((n for n in range(12) if round(step, n) == step), 12)
            resolution = 10.0 ** -max(column.decimals, step_decimals)
        lattice = ValueLattice.from_bounds(*self.bounds, resolution)
        values = self.candidate_values[:, 0]
        return lattice if lattice.count > 0 else ValueLattice(len(values), listed_values=values)

    def round_values(
        self, old: Floats, new: Floats, low: Floats | float, high: Floats | float
    ) -> Floats:
        """Apply any --step to the numbers `new`, within [`low`, `high`]."""
        return self.constraints[0].round_to_steps(old, new, low, high) if self.is_stepped else new

    def get_values(self, feature_matrix: Floats, column_offset: int = 0) -> Floats:
        """Return one column's candidate values: rows × values if stepped, else 1 × values."""
        new = self.candidate_values[None, :, column_offset]
        return self.round_values(feature_matrix[:, self.columns[0], None], new, *self.bounds)

    def compute_costs(self, feature_matrix: Floats) -> Floats:
        """Return rows × values: the size of each change, or inf if it is forbidden or a no-op."""
        if self.scale and self.constraints[0].is_unconstrained:
            return self._compute_unconstrained_costs(self.scale, feature_matrix[:, self.columns[0]])
        return self._sum_changes(feature_matrix, None, FeatureScale.compute_sizes)

    def compute_distances(self, feature_matrix: Floats, numbers: Floats | None = None) -> Floats:
        """Like `compute_costs`, in the units of the result's `distance`.

        For a numeric domain, `numbers` (rows × values) may replace the candidate values.
        """
        return self._sum_changes(feature_matrix, numbers, FeatureScale.compute_distances)

    def _sum_changes(
        self,
        feature_matrix: Floats,
        numbers: Floats | None,
        measure: Callable[[FeatureScale, Floats, Floats], Floats],
    ) -> Floats:
        shape = (len(feature_matrix), len(self.candidate_values))
        shape = shape if numbers is None else numbers.shape
        total, is_allowed, is_changed = np.zeros(shape), np.ones(shape, bool), np.zeros(shape, bool)
        for column_offset, (constraint, scale) in enumerate(
            zip(self.constraints, self.scales, strict=True)
        ):
            old = feature_matrix[:, self.columns[column_offset], None]
            new = self.get_values(feature_matrix, column_offset) if numbers is None else numbers
            is_different = mark_differences(old, new)
            is_changed |= is_different
            if not constraint.is_unconstrained:
                is_allowed &= constraint.is_change_allowed(old, new)
            with np.errstate(invalid="ignore"):  # an unchanged infinite value gives inf - inf
                total += measure(scale, old, new) if scale else is_different
        costs = total / len(self.columns) if any(self.scales) else np.minimum(total, 1)
        return np.where(is_allowed & is_changed, costs, np.inf)

    def _compute_unconstrained_costs(self, scale: FeatureScale, old: Floats) -> Floats:
        """The fast path of `compute_costs` for one unconstrained numeric column."""
        is_missing, candidate_values = np.isnan(old), self.candidate_values[:, 0]
        costs = self.positions - np.where(is_missing, 0.5, scale(old))[:, None]
        np.abs(costs, out=costs)
        costs[is_missing] += 1
        insertion_indices = np.searchsorted(candidate_values, old).clip(
            max=len(candidate_values) - 1
        )
        rows = np.flatnonzero(candidate_values[insertion_indices] == old)
        costs[rows, insertion_indices[rows]] = np.inf
        return costs


def build_domains(
    groups: Sequence[FeatureGroup], constraints: Sequence[FeatureConstraint], background: Floats
) -> list[FeatureDomain]:
    """Return a domain for each group that is mutable and has candidate values."""
    domains = []
    for group in groups:
        group_constraints = [constraints[j] for j in group.column_indices]
        if all(constraint.is_immutable for constraint in group_constraints):
            continue
        domain = _build_domain(
            list(group.column_indices), group_constraints, background[:, group.column_indices]
        )
        if len(domain.candidate_values):
            domains.append(domain)
        elif any(
            math.isfinite(constraint.low) or math.isfinite(constraint.high)
            for constraint in group_constraints
        ):
            raise InputError(
                f"--range for {group.name!r} leaves no value within what the background holds. "
                "Widen it, or pass a --background that covers it."
            )
    if not domains:
        raise InputError(
            "The background has no values for the columns that may change. "
            "Pass --background FILE with typical rows, such as the training data."
        )
    return domains


def _build_domain(
    columns: list[int], constraints: list[FeatureConstraint], feature_matrix: Floats
) -> FeatureDomain:
    is_usable = np.isfinite(feature_matrix).all(axis=1)
    for values, constraint in zip(feature_matrix.T, constraints, strict=True):
        is_usable &= values < (constraint.column.fitted_category_count or np.inf)
    feature_matrix = feature_matrix[is_usable]
    if not len(feature_matrix):
        return FeatureDomain(columns, constraints, [], feature_matrix)
    scales = [
        None if constraint.column.is_discrete else FeatureScale.from_values(values)
        for values, constraint in zip(feature_matrix.T, constraints, strict=True)
    ]
    if len(columns) == 1 and scales[0]:
        low = max(float(feature_matrix.min()), constraints[0].low)
        high = min(float(feature_matrix.max()), constraints[0].high)
        numbers = _generate_numeric_values(constraints[0].column, scales[0], low, high)
        return FeatureDomain(columns, constraints, scales, numbers[:, None], (low, high))
    for column_offset, constraint in enumerate(constraints):
        feature_matrix = feature_matrix[
            ~constraint.is_out_of_range(feature_matrix[:, column_offset])
        ]
    # np.unique is much faster on one column without `axis`.
    candidate_values, counts = np.unique(
        feature_matrix, axis=0 if len(columns) > 1 else None, return_counts=True
    )
    shuffled = np.random.default_rng(0).permutation(len(counts))
    frequency_order = shuffled[np.argsort(-counts[shuffled], kind="stable")[:_MAX_CATEGORIES]]
    candidate_values = candidate_values.reshape(-1, len(columns))[frequency_order]
    return FeatureDomain(
        columns, constraints, scales, candidate_values, is_truncated=len(counts) > _MAX_CATEGORIES
    )


def _generate_numeric_values(
    column: Column, scale: FeatureScale, low: float, high: float
) -> Floats:
    """Return rounded values in [`low`, `high`], denser where the background is denser."""
    numbers = scale.knots
    if not scale.is_discrete:
        positions = np.linspace(scale(np.array(low)), scale(np.array(high)), _MAX_NUMERIC_VALUES)
        grid = np.interp(positions, scale.positions, scale.knots)
        resolution = _find_resolution(scale.knots, column)
        central_range = float(np.ptp(np.quantile(scale.knots, [0.1, 0.8])))
        spacing = resolution * _round_down_factor(min(central_range, high - low) / 250 / resolution)
        if column.kind == "date" and resolution < SECONDS_PER_DAY and spacing > SECONDS_PER_DAY / 8:
            spacing = SECONDS_PER_DAY
        if high - low >= _MAX_DISCRETE_VALUES and np.mean(scale.knots % 1 == 0) > 0.5:
            spacing = max(spacing, 1)  # mostly integers, such as ages with a few fractions
        endpoints = (
            np.array([np.ceil(low / resolution - 1e-9), np.floor(high / resolution + 1e-9)])
            * resolution
        )
        numbers = np.append(np.round(grid / spacing) * spacing, endpoints)
        numbers = np.unique(numbers.round(column.decimals)) + 0.0
    return numbers[(numbers >= low) & (numbers <= high)]


def _find_resolution(unique_values: Floats, column: Column) -> float:
    """Return the unit that every value is a multiple of, such as 0.01, 100 or one day."""
    has_enough_values = len(unique_values) >= 8 or column.kind == "date"
    if (
        has_enough_values
        and (unique_values == unique_values.round()).all()
        and np.abs(unique_values).max() < 2**53
    ):
        return float(np.gcd.reduce(unique_values.astype(np.int64))) or 1.0
    return 10.0**-column.decimals


def _round_down_factor(upper_bound: float) -> float:
    """Return the largest of 1, 5, 10, 50, 100, ... that is at most `upper_bound`, or else 1."""
    power = 10.0 ** math.floor(math.log10(max(upper_bound, 1)))
    return 5 * power if upper_bound >= 5 * power else power
