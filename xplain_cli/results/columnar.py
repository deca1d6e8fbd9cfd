"""A batch of result rows that is stored by field, so that a table needs no object per row."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray


def to_column(values: Sequence[Any]) -> NDArray[Any]:
    """Return `values` in shape (rows,): as int64 or float64 if that is exact, else as objects."""
    if (types := set(map(type, values))) in ({int}, {float}):
        with suppress(OverflowError):
            return np.array(values, types.pop())
    return np.fromiter(values, object, len(values))


class ColumnarBatch[T: Struct](Sequence[T]):
    """Rows of `row_type`, whose objects are built only if they are read one by one.

    `columns` has one list or array per field that is set. An array has shape (rows,), or further
    axes that are indexed by `features`: a row's value is then a mapping, or a mapping of mappings.
    """

    def __init__(self, row_type: type[T], columns: dict[str, Any], features: Sequence[str]) -> None:
        self._row_type, self._columns, self._features = row_type, columns, features

    def iter_flat_columns(self) -> Iterator[tuple[tuple[str, ...], Any]]:
        """Yield the JSON key path and the values of each column, in the order of the fields."""
        row_type = self._row_type
        for name, key in zip(
            row_type.__struct_fields__, row_type.__struct_encode_fields__, strict=True
        ):
            if name in self._columns:
                yield from self._split_axes((key,), self._columns[name])

    def _split_axes(
        self, path: tuple[str, ...], values: Any
    ) -> Iterator[tuple[tuple[str, ...], Any]]:
        if not isinstance(values, np.ndarray) or values.ndim == 1:
            yield path, values
            return
        for index, feature in enumerate(self._features):
            yield from self._split_axes((*path, feature), values[:, index])

    @cached_property
    def _rows(self) -> list[T]:
        names, row_type = list(self._columns), self._row_type
        fields = map(self._convert_to_objects, self._columns.values())
        return [row_type(**dict(zip(names, row, strict=True))) for row in zip(*fields, strict=True)]

    def _convert_to_objects(self, values: Any) -> list[Any]:
        if not isinstance(values, np.ndarray):
            return values
        features = self._features
        if values.ndim == 1:
            return values.tolist()
        items = values.tolist() if values.ndim == 2 else map(self._convert_to_objects, values)
        return [dict(zip(features, item, strict=True)) for item in items]

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def __getitem__(self, index: Any) -> Any:
        return self._rows[index]

    def __iter__(self) -> Iterator[T]:
        return iter(self._rows)
