"""Fields: the per-row values by which the page sorts and filters rows."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from xplain_cli.data.columns import Bools, Column, Floats
from xplain_cli.data.factorize import factorize_rows
from xplain_cli.data.groups import FeatureGroup

type FieldKind = Literal["number", "amount", "probability", "date", "category"]
"""A `number` is an input, which is displayed in full. An `amount` is computed, and is rounded."""

_SIGNIFICANT_DIGITS = 6


class Field(Struct, omit_defaults=True):
    """One value for each row of the table."""

    key: str
    """Identifies the field in the page's URL."""
    name: str
    kind: FieldKind
    values: list[Any]
    """For each row: a number, seconds since 1970, or an index into `categories`. None is missing.

    An infinite number is a string, because JSON has none.
    """
    categories: list[str] = []


def round_values(values: Floats) -> Floats:
    """Round to a fixed fraction of the largest magnitude, which keeps the JSON short."""
    magnitude = float(np.abs(values).max(where=np.isfinite(values), initial=0))
    if not 1e-200 < magnitude < 1e200:
        return values
    return np.round(values, _SIGNIFICANT_DIGITS - math.ceil(math.log10(magnitude))) + 0.0


def make_number_field(key: str, name: str, kind: FieldKind, values: Floats) -> Field:
    """`values` has shape (rows,). The JSON encoder writes NaN as null."""
    items = (values if kind in ("number", "date") else round_values(values)).tolist()
    for index in np.flatnonzero(np.isinf(values)).tolist():
        items[index] = "Infinity" if items[index] > 0 else "-Infinity"
    return Field(key, name, kind, items)


def make_category_field(key: str, name: str, texts: Iterable[str | None]) -> Field:
    """Encode one text per row. Only the categories that occur are listed, in ascending order."""
    texts = list(texts)
    categories = sorted({text for text in texts if text is not None})
    codes: dict[str | None, int] = {text: code for code, text in enumerate(categories)}
    return Field(key, name, "category", list(map(codes.get, texts)), categories)


def make_boolean_field(key: str, name: str, mask: Bools) -> Field:
    """Build a field with the categories `no` and `yes` from `mask`, shape (rows,)."""
    return Field(key, name, "category", mask.astype(int).tolist(), ["no", "yes"])


def make_feature_field(
    group: FeatureGroup, columns: Sequence[Column], feature_matrix: Floats
) -> Field:
    """Encode a feature group. One with several columns is a category."""
    key, values = f"column:{group.name}", feature_matrix[:, group.column_indices]
    column = columns[group.column_indices[0]]
    if values.shape[1] == 1 and not column.is_discrete:
        return make_number_field(key, group.name, column.kind, values[:, 0])
    first_indices, codes = factorize_rows(values)
    texts = [
        None
        if np.isnan(values[index]).all()
        else group.format_value(feature_matrix[index], columns)
        for index in first_indices.tolist()
    ]
    return make_category_field(key, group.name, map(texts.__getitem__, codes.tolist()))
