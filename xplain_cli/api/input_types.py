"""The type aliases in the signatures of the public functions."""

from collections.abc import Iterable, Mapping
from datetime import date
from os import PathLike
from typing import Any

type PathInput = str | PathLike[str]

type ModelInput = PathInput | object
"""A fitted estimator, a PyTorch module, or the path of a saved one."""

type DataInput = PathInput | object
"""A pandas or polars frame, an Arrow table, an array, or the path of a table or of images."""

type Scalar = str | float | date
"""A class label, a column name, a row id or a bound."""

type Values = Scalar | Iterable[Scalar | None]
"""One value or several. In a (low, high) range, None is an open end."""

type NamedValues = Mapping[Any, Values] | Iterable[str]
"""Values by column or group name, or strings of the form NAME=VALUE."""
