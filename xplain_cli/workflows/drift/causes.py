"""Classifying a significant change of a column, and describing it in one clause."""

from typing import Literal, NamedTuple

import numpy as np

from xplain_cli.data.columns import Floats, format_number
from xplain_cli.results.column_profile import MIN_DISCLOSED_ROWS
from xplain_cli.results.summary import join_with_and
from xplain_cli.stats.distribution import Distribution
from xplain_cli.workflows.drift.comparison import ColumnComparison
from xplain_cli.workflows.drift.significance import compute_variance_factor

type ChangeKind = Literal[
    "missing",
    "constant",
    "unit_change",
    "repeated_value",
    "out_of_range",
    "renamed_category",
    "unseen_categories",
    "shift",
]

_MAX_NAMED_CATEGORIES = 3
_MAX_LABEL_LENGTH = 60
_QUANTILE_NAMES = {0.5: "median", 0.1: "10th percentile", 0.9: "90th percentile"}
_MIN_UNIT_FACTOR = 2.0
_UNIT_LEVELS = np.arange(1, 20) / 20
_UNIT_FACTORS = np.array([*10.0 ** np.arange(1, 13), 2.2, 2.54, 7, 12, 24, 52, 60, 365, 3600])


class Cause(NamedTuple):
    """The kind of a column's change, and its description."""

    kind: ChangeKind
    text: str
    """A clause that starts with the column's name, without a final period."""


def identify_cause(comparison: ColumnComparison, reference_name: str = "reference") -> Cause:
    """Return the most specific description that fits. The text calls the reference by that name."""
    return _CauseFinder(comparison, reference_name).find_cause()


def format_rate(rate: float) -> str:
    """Format a percentage, with a decimal place where an integer would hide a rare event."""
    if 0 < rate < 0.0005:
        return "under 0.1%"
    return f"{rate:.1%}" if 0 < rate < 0.02 or 0.99 < rate < 1 - 1e-9 else f"{rate:.0%}"


class _CauseFinder:
    def __init__(self, comparison: ColumnComparison, reference_name: str) -> None:
        self._comparison, self._reference_name = comparison, reference_name
        self._reference, self._current = comparison.reference, comparison.current
        self._name = comparison.column.name

    def find_cause(self) -> Cause:
        comparison = self._comparison
        value_z = float(comparison.value_z_scores.max(initial=comparison.out_of_range_z))
        # Values that are not missing at random also shift the distribution of the others.
        if not comparison.has_values or comparison.missing_z >= 0.7 * value_z:
            rates = self._format_rates(self._current.missing_rate, self._reference.missing_rate)
            return Cause("missing", f"{self._name} is missing in {rates}")
        if comparison.is_category:
            specific = self._find_renaming() or self._find_constant() or self._find_unseen()
            return specific or self._describe_category_shift()
        specific = self._find_constant() or self._find_unit_change() or self._find_repeated_value()
        return specific or self._describe_numeric_shift()

    def _find_constant(self) -> Cause | None:
        index = int(self._current.fractions.argmax())
        if self._current.fractions[index] < 1 - 1e-9 or not self._is_disclosable(1.0):
            return None
        rates = self._format_value_rates(self._current.values[index])
        return Cause("constant", f"{self._name} has become constant: it is {rates}")

    def _find_renaming(self) -> Cause | None:
        """Pair each frequent unseen category with one that lost about as many rows."""
        reference, current = self._reference, self._current
        losses = reference.fractions - current.compute_fractions(reference.values)
        losses[losses < reference.fractions / 2] = 0
        pairs, renamed_fraction = [], 0.0
        for index in self._list_frequent_unseen():
            fraction = current.fractions[index]
            old_index = int(np.abs(losses - fraction).argmin())
            noise = 3 * np.sqrt(fraction * (1 - fraction) * self._variance_factor)
            if losses[old_index] and abs(losses[old_index] - fraction) < 0.1 * fraction + noise:
                old, new = map(
                    self._format_value, (reference.values[old_index], current.values[index])
                )
                pairs.append(f"{old} to {new}")
                losses[old_index] = 0
                renamed_fraction += fraction
        if renamed_fraction <= self._category_distance / 2:
            return None
        subject = "a category" if len(pairs) == 1 else "categories"
        rate = format_rate(renamed_fraction * (1 - current.missing_rate))
        text = f"{self._name} seems to have {subject} renamed, from {join_with_and(pairs)}"
        return Cause("renamed_category", f"{text}, in {rate} of rows")

    def _find_unseen(self) -> Cause | None:
        comparison, expected = self._comparison, self._reference.singleton_fraction
        if comparison.unseen_fractions.sum() - expected < self._category_distance / 2:
            return None
        rate = format_rate(comparison.unseen_rate or 0)
        text = f"{self._name} has unseen categories in {rate} of rows"
        if expected >= 0.01:
            text += f" (expected {format_rate(expected)})"
        if names := [*map(self._format_value, self._current.values[self._list_frequent_unseen()])]:
            text += f", such as {join_with_and(names)}"
        return Cause("unseen_categories", text)

    def _describe_category_shift(self) -> Cause:
        codes = self._comparison.category_bins.codes
        before, after = (s.compute_fractions(codes) for s in (self._reference, self._current))
        is_disclosable = self._is_disclosable(after) | (
            before * self._reference.present_size >= MIN_DISCLOSED_ROWS
        )
        if not is_disclosable.any():
            return Cause("shift", f"{self._name} has a different mix of categories")
        index = int(np.where(is_disclosable, np.abs(after - before), -1).argmax())
        return Cause("shift", f"{self._name} is {self._format_value_rates(codes[index])}")

    def _find_unit_change(self) -> Cause | None:
        """One factor must map the magnitudes' quantiles, while zeros and signs keep their rates."""
        samples = self._reference, self._current
        if self._comparison.column.kind != "number" or not self._is_disclosable(1.0):
            return None
        noise = np.sqrt(self._variance_factor)
        before, after = (np.array([s.compute_cdf(0, "left"), s.compute_cdf(0)]) for s in samples)
        if np.abs(after - before).max() > 0.05 + 1.5 * noise:
            return None
        reference_logs, logs = map(_compute_log_magnitude_quantiles, samples)
        if reference_logs is None or logs is None:
            return None
        log_factor = float(np.median(logs - reference_logs))
        spread = np.abs(reference_logs - np.median(reference_logs)).mean()
        misfit = np.abs(logs - reference_logs - log_factor).mean()
        max_misfit = min(spread * (0.2 + 3 * noise), abs(log_factor) / 4) + 1e-9
        if abs(log_factor) < np.log(_MIN_UNIT_FACTOR) - 1e-9 or misfit > max_misfit:
            return None
        distances = np.abs(np.log(_UNIT_FACTORS) - abs(log_factor))
        is_common = distances.min() < 0.02 + 4 * spread * noise
        factor = _UNIT_FACTORS[distances.argmin()] if is_common else np.exp(abs(log_factor))
        size = f"{format_number(factor, 3)} times {'larger' if log_factor > 0 else 'smaller'}"
        text = f"{self._name} seems to have a new unit: its values are about {size}"
        is_one_sided = before[1] < 0.4 or before[0] > 0.6  # otherwise the median is near 0
        example = self._format_quantile(0.5 if is_one_sided else 0.9)
        return Cause("unit_change", f"{text} ({example})")

    def _find_repeated_value(self) -> Cause | None:
        """Find one value, such as a default or a sentinel, that accounts for most of the shift."""
        reference, current = self._reference, self._current
        gains = current.fractions - reference.compute_fractions(current.values)
        index = int(gains.argmax())
        points = current.values
        distance = np.abs(current.compute_cdf(points) - reference.compute_cdf(points)).max()
        # A shift of a column with few values also makes one gain, but others gain with it.
        min_gain = max(0.8 * distance, 4 * np.delete(gains, index).max(initial=0))
        if gains[index] < min_gain or not self._is_disclosable(gains[index]):
            return None
        is_binary = len(reference.values) <= 2 and current.values[index] in reference.values
        kind: ChangeKind = "shift" if is_binary else "repeated_value"
        return Cause(kind, f"{self._name} is {self._format_value_rates(current.values[index])}")

    def _describe_numeric_shift(self) -> Cause:
        comparison, reference, current = self._comparison, self._reference, self._current
        is_out_of_range = comparison.out_of_range_z > 0.9 * comparison.value_z_scores.max()
        details = ""
        if self._is_disclosable(1.0):
            differences = {
                level: abs(current.compute_quantiles(level) - reference.compute_quantiles(level))
                for level in _QUANTILE_NAMES
            }
            differences[0.5] *= 3  # the median is preferred unless a tail moved much farther
            level = max(differences, key=differences.__getitem__)
            details = f" ({self._format_quantile(level)})" * bool(differences[level])
        if is_out_of_range:
            rate = format_rate(comparison.out_of_range_rate or 0)
            text = f"{self._name} is outside its known range in {rate} of rows"
            return Cause("out_of_range", text + details)
        points = reference.compute_quantiles(_UNIT_LEVELS)
        shifts = reference.compute_cdf(points) - current.compute_cdf(points)
        verb = "has risen" if shifts.sum() > 0 else "has fallen"
        is_monotone = abs(shifts.sum()) > 0.6 * np.abs(shifts).sum()
        return Cause("shift", f"{self._name} {verb if is_monotone else 'has shifted'}{details}")

    @property
    def _variance_factor(self) -> float:
        return compute_variance_factor(self._reference.present_size, self._current.present_size)

    @property
    def _category_distance(self) -> float:
        """The total variation distance between the samples' bins."""
        bins = self._comparison.category_bins
        return float(np.abs(bins.fractions - bins.reference_fractions).sum() / 2)

    def _is_disclosable(self, fractions: Floats | float) -> np.ndarray:
        return np.round(fractions * self._current.present_size) >= MIN_DISCLOSED_ROWS

    def _list_frequent_unseen(self) -> list[int]:
        """Return indices into `current.values`, with the most frequent first."""
        fractions = self._comparison.unseen_fractions
        order = np.argsort(-fractions, kind="stable")[:_MAX_NAMED_CATEGORIES]
        return [
            index
            for index in order.tolist()
            if fractions[index] >= 0.01 and self._is_disclosable(fractions[index])
        ]

    def _format_value(self, value: float) -> str:
        column = self._comparison.column
        if column.kind == "number" and not column.is_boolean:
            return format_number(value, 4)
        text = column.format_value(value)
        return repr(text[:_MAX_LABEL_LENGTH]) if column.kind == "category" else text

    def _format_value_rates(self, value: float) -> str:
        rate, reference_rate = (
            float(sample.compute_fractions(value)) * (1 - sample.missing_rate)
            for sample in (self._current, self._reference)
        )
        if not reference_rate and (resolution := self._reference.resolution) >= 0.01:
            bound = f"{self._reference_name} under {format_rate(2 * resolution)}"
            return f"{self._format_value(value)} in {format_rate(rate)} of rows ({bound})"
        return f"{self._format_value(value)} in {self._format_rates(rate, reference_rate)}"

    def _format_rates(self, rate: float, reference_rate: float) -> str:
        return f"{format_rate(rate)} of rows ({self._reference_name} {format_rate(reference_rate)})"

    def _format_quantile(self, level: float) -> str:
        before, after = (
            self._format_value(sample.compute_quantiles(level))
            for sample in (self._reference, self._current)
        )
        return f"{_QUANTILE_NAMES[level]} {after}, {self._reference_name} {before}"


def _compute_log_magnitude_quantiles(sample: Distribution) -> Floats | None:
    """Return quantiles of log |value| over the finite, non-zero values, or None without any."""
    is_used = (sample.values != 0) & np.isfinite(sample.values) & (sample.fractions > 0)
    if not is_used.any():
        return None
    logs = np.log(np.abs(sample.values[is_used]))
    return Distribution.from_values(logs, sample.fractions[is_used]).compute_quantiles(_UNIT_LEVELS)
