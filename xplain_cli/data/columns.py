"""Column descriptions, and conversions of the feature matrix.

A feature matrix is a float64 array of rows × columns. A number is stored as itself, a category as
its index in `Column.categories`, a date as seconds since 1970, and a missing value as NaN.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta, tzinfo
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]
type Label = bool | int | float | str
type Value = Label | None
type ColumnKind = Literal["number", "category", "date"]

SECONDS_PER_DAY = 86_400
_EPOCH = datetime(1970, 1, 1)
DURATION_DTYPE = "timedelta64[us]"
"""The dtype of a number column whose values are durations in days."""
# A model that turns dates into integers needs the unit that this pandas parses them in.
_DATE_UNIT = "us" if int(pd.__version__.partition(".")[0]) >= 3 else "ns"


@dataclass(frozen=True)
class FeatureSpec:
    """What a model declares about one input. Without `kind`, that is inferred from the table."""

    kind: ColumnKind | None = None
    categories: tuple[Any, ...] = ()
    """Without `kind`, these are a hint: the column is categorical if the table has one of them."""
    dtype: str | None = None
    """The pandas dtype that the model requires for a categorical column."""
    missing_value: Any = np.nan
    """The model's value for a missing category. If it is a string, `NA` is a category."""
    has_missing_category: bool = False
    """Whether the model was fitted with missing as a category of its own."""
    is_free_text: bool = False
    """Whether the model tokenizes the column, so that an empty field is an empty text."""


@dataclass(frozen=True)
class InputSignature:
    """The names and types of a model's inputs, as far as the model declares them."""

    names: tuple[Hashable, ...] | None = None
    inputs: tuple[FeatureSpec, ...] | None = None
    """None if the number of inputs is unknown."""
    hints: Mapping[Hashable, FeatureSpec] = field(default_factory=dict)
    """The inputs of the steps that follow a custom transformer, by name."""

    def get_feature_spec(self, index: int, name: Hashable) -> FeatureSpec:
        """Return the specification of the input at `index`, or else the hint for `name`."""
        spec = self.inputs[index] if self.inputs else FeatureSpec()
        return spec if spec.kind or spec.categories else self.hints.get(name, spec)


@dataclass(frozen=True)
class Column:
    """One column of a feature matrix, with what is needed to decode it."""

    name: str
    key: Hashable
    """The model's own name for the column."""
    kind: ColumnKind = "number"
    categories: tuple[Any, ...] = ()
    """The fitted categories, then any others in the background, then any others in DATA."""
    fitted_category_count: int = 0
    """How many of `categories` the model is known to have been fitted on."""
    dtype: str | None = None
    missing_value: Any = np.nan
    decimals: int = 6
    """The number of decimal places in the background; 0 for integers."""
    is_binary: bool = False
    """Whether this is a number column whose background values are all 0 or 1."""
    is_boolean: bool = False
    """Whether this is a binary column that the table writes as true and false."""
    time_zone: tzinfo | None = None
    """The time zone of a date column, whose encoded values are local times."""
    model_categories: tuple[str, ...] = ()
    """The form in which `categories` are passed to a model that stores none."""

    @property
    def is_discrete(self) -> bool:
        return self.kind == "category" or self.is_binary

    @property
    def is_integer(self) -> bool:
        return self.decimals == 0

    def decode_value(self, encoded_value: float) -> Value:
        """Convert an encoded value to a JSON scalar, in the table's own units and labels."""
        if math.isnan(encoded_value):
            return None
        if self.kind == "category":
            return to_json_scalar(self.categories[int(encoded_value)])
        if math.isinf(encoded_value):  # JSON has no infinity
            return str(float(encoded_value))
        if self.kind == "date":
            timestamp = _EPOCH + timedelta(seconds=float(encoded_value))
            return (
                timestamp.replace(tzinfo=self.time_zone)
                .isoformat(sep=" ")
                .removesuffix(" 00:00:00")
            )
        if self.is_boolean and encoded_value in (0, 1):
            return bool(encoded_value)
        return (
            int(encoded_value)
            if self.is_integer and float(encoded_value).is_integer()
            else float(encoded_value)
        )

    def format_value(self, encoded_value: float, digits: int = 6) -> str:
        """Format an encoded value for display. A number of up to ten digits is not rounded."""
        value = self.decode_value(encoded_value)
        if value is None:
            return "missing"
        if self.kind != "number" or isinstance(value, bool | str):
            return str(value)
        return format_number(
            encoded_value,
            max(digits, 10) if float(f"{encoded_value:.10g}") == encoded_value else digits,
        )

    def to_model_input(self, encoded_values: Floats) -> Any:
        """Convert a vector of encoded values to the array type that the model was trained on."""
        is_missing = np.isnan(encoded_values)
        if self.kind == "date":
            timestamps = _to_microseconds(encoded_values).view("datetime64[us]")
            local_times = pd.DatetimeIndex(timestamps).as_unit(_DATE_UNIT)
            return local_times.tz_localize(
                self.time_zone, np.ones(len(local_times), bool), "shift_forward"
            )
        if self.dtype == DURATION_DTYPE:
            durations = _to_microseconds(encoded_values * SECONDS_PER_DAY).view(DURATION_DTYPE)
            return pd.TimedeltaIndex(durations).as_unit(_DATE_UNIT)
        if self.kind == "number":
            is_finite = self.dtype and np.isfinite(encoded_values).all()
            if is_finite and np.array_equal(encoded_values, encoded_values.astype(self.dtype)):
                return encoded_values.astype(self.dtype)
            return encoded_values
        codes = np.where(is_missing, -1, encoded_values).astype(np.intp)
        if self.dtype == "category":
            return pd.Categorical.from_codes(*self._get_categorical_arguments(codes))
        if self.dtype is None and all(_is_number(category) for category in self.categories):
            values = np.array([*self.categories, np.nan] if is_missing.any() else self.categories)
            return values[codes]
        if self.categories and all(
            isinstance(category, pd.Timestamp) for category in self.categories
        ):
            return pd.DatetimeIndex([*self.categories, None])[codes]
        values = np.array(
            [*(self.model_categories or self.categories), self.missing_value], dtype=object
        )
        return pd.Series(values[codes], dtype=object)

    def _get_categorical_arguments(self, codes: Ints) -> tuple[Ints, pd.Index]:
        # Unseen categories are listed only when they occur, because XGBoost rejects their names.
        count = (
            self.fitted_category_count
            if 0 <= codes.max(initial=0) < self.fitted_category_count
            else len(self.categories)
        )
        return codes, pd.Index(list(self.categories[:count]))


def _to_microseconds(seconds: Floats) -> Ints:
    """NaN becomes the integer that numpy reads as NaT."""
    is_missing = np.isnan(seconds)
    microseconds = np.where(is_missing, 0, np.round(seconds * 1e6)).astype(np.int64)
    microseconds[is_missing] = np.iinfo(np.int64).min
    return microseconds


def to_frame(feature_matrix: Floats, columns: Sequence[Column]) -> pd.DataFrame:
    """Convert a feature matrix of rows × `columns` to the DataFrame that the model takes."""
    keys = [column.key for column in columns]
    if all(column.kind == "number" and column.dtype is None for column in columns):
        # A copy, because some transformers work in place.
        return pd.DataFrame(feature_matrix, columns=keys, copy=True)
    arrays = (column.to_model_input(feature_matrix[:, j]) for j, column in enumerate(columns))
    return pd.DataFrame(dict(zip(keys, arrays, strict=True)))


def to_json_scalar(value: Any) -> Label:
    """Convert a category or a class label to a JSON scalar."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, bool | int | float | str) else str(value)


def format_number(number: float, digits: int = 6) -> str:
    """Format `number` with `digits` significant digits, or its whole integer part if longer."""
    separator = "," if abs(number) >= 9999.5 else ""  # Four digits may be a year.
    if 10**digits <= abs(number) < 1e15:
        return f"{number:{separator}.0f}"
    return f"{number + 0.0:{separator}.{digits}g}"


def format_value(value: Value, digits: int = 6) -> str:
    """Format a decoded value from a result for display."""
    if value is None:
        return "missing"
    return str(value) if isinstance(value, bool | str) else format_number(value, digits)


def _is_number(category: Any) -> bool:
    return isinstance(category, int | float | np.number | np.bool_)
