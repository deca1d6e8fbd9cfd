"""Flattening nested records into a table: `values{age}` becomes the column `values.age`."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from types import NoneType
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from xplain_cli.results.columnar import ColumnarBatch

type KeyPath = tuple[str | int, ...]
"""The mapping keys and list indices that lead to a value."""
type _FlatColumn = tuple[KeyPath, Any, set[type]]
"""A column's path, its values (a list, or an array of numbers), and their types but None."""
type BatchSource = Callable[[], Iterable[Sequence[Any]]]
"""Starts a new pass over the batches of records."""

_MAX_EXACT_INTEGER = 2**53


class SchemaMismatchError(Exception):
    """A record has a column or a type that the schema lacks."""


class FlatSchema:
    """The columns of a flattened table, each with the types that `sample_batches` has in it."""

    def __init__(self, sample_batches: Iterable[Sequence[Any]], features: Sequence[str]) -> None:
        self._features = list(features)
        types_by_path: dict[KeyPath, set[type]] = {}
        for batch in sample_batches:
            for path, _, types in self._flatten_batch(batch):
                types_by_path.setdefault(path, set()).update(types)
        # Sorting by prefix keeps the columns of one field adjacent, whenever they first appear.
        prefixes = dict.fromkeys(chain.from_iterable(map(_list_prefixes, types_by_path)))
        ranks = {prefix: rank for rank, prefix in enumerate(prefixes)}
        parents = {prefix[:-1] for prefix in prefixes}
        paths = [path for path, types in types_by_path.items() if types or path not in parents]
        paths.sort(key=lambda path: [ranks[prefix] for prefix in _list_prefixes(path)])
        self._types = {path: types_by_path[path] for path in paths}

    @property
    def names(self) -> list[str]:
        counts: Counter[str] = Counter()
        names = []
        for path in self._types:
            name = ".".join(map(str, path))
            counts[name] += 1
            names.append(name if counts[name] == 1 else f"{name} ({counts[name]})")
        return names

    @property
    def types(self) -> list[type]:
        """For each column, the one type that can represent all its values."""
        return [_find_common_type(types) for types in self._types.values()]

    def iter_columns(self, batches: Iterable[Sequence[Any]]) -> Iterator[list[Any]]:
        """Yield the values of every column, for each batch of records."""
        for batch in batches:
            values_by_path = {}
            for path, values, types in self._flatten_batch(batch):
                if not types <= self._types.get(path, set()):
                    raise SchemaMismatchError
                values_by_path[path] = values
            nulls = [None] * len(batch)
            yield [values_by_path.get(path, nulls) for path in self._types]

    def _flatten_batch(self, batch: Sequence[Any]) -> Iterator[_FlatColumn]:
        columns: Any = (
            batch.iter_flat_columns() if isinstance(batch, ColumnarBatch) else [((), batch)]
        )
        for path, values in columns:
            kind = values.dtype.kind if isinstance(values, np.ndarray) else None
            if kind == "f" and np.isfinite(values).all():
                yield path, np.ascontiguousarray(values, float), {float}
            elif kind == "i" and max(-int(values.min()), values.max()) <= _MAX_EXACT_INTEGER:
                yield path, values.astype(np.int64, copy=False), {int}
            else:
                records = msgspec.to_builtins(values, enc_hook=to_builtin, str_keys=True)
                yield from self._flatten_values(path, records)

    def _flatten_values(self, path: KeyPath, values: Any) -> Iterator[_FlatColumn]:
        types = set(map(type, values)) - {NoneType}
        container_types = types & {dict, list, tuple}
        if container_types != types or not types:
            scalars = values
            if container_types:
                scalars = [None if type(value) in container_types else value for value in values]
            yield path, *_normalize_numbers(scalars, types - container_types)
        if not container_types:
            return
        mappings = values if types == {dict} and all(values) else _convert_to_dicts(values)
        keys = list(mappings[0])
        has_same_keys = all(map(keys.__eq__, map(list, mappings)))
        if not has_same_keys:
            keys = list(dict.fromkeys(chain.from_iterable(mappings)))
        if has_same_keys and self._complete_keys(path, keys) == keys:  # several times faster
            items = list(chain.from_iterable(map(dict.values, mappings)))
            for index, key in enumerate(keys):
                yield from self._flatten_values((*path, key), items[index :: len(keys)])
        else:
            for key in self._complete_keys(path, keys):
                items = [mapping.get(key) for mapping in mappings]
                yield from self._flatten_values((*path, key), items)

    def _complete_keys(self, path: KeyPath, keys: list[Any]) -> list[Any]:
        """A mapping by feature gets every feature, so that all runs write the same columns."""
        is_by_feature = len(path) == 1 and keys and set(keys) <= set(self._features)
        return self._features if is_by_feature else keys


def apply_inferred_schema[T](
    convert: Callable[[FlatSchema], T], iter_batches: BatchSource, features: Sequence[str]
) -> T:
    """Call `convert` with the first batch's schema and, if that fails, with that of all batches.

    The first batch nearly always has every column, which saves a pass over the records.
    """
    try:
        return convert(FlatSchema(islice(iter_batches(), 1), features))
    except SchemaMismatchError:
        return convert(FlatSchema(iter_batches(), features))


def flatten_to_frame(iter_batches: BatchSource, features: Sequence[str]) -> pd.DataFrame:
    """Build a DataFrame with one row for each record, and one column for each nested scalar."""

    def iter_nonempty_batches() -> Iterator[Sequence[Any]]:
        return filter(len, iter_batches())

    def build_frame(schema: FlatSchema) -> pd.DataFrame:
        batches = list(schema.iter_columns(iter_nonempty_batches()))
        columns: dict[str, Any] = {}
        for index, (name, value_type) in enumerate(zip(schema.names, schema.types, strict=True)):
            parts = [batch[index] for batch in batches]
            if value_type is float:
                columns[name] = np.concatenate([np.asarray(part, float) for part in parts])
            elif all(isinstance(part, np.ndarray) for part in parts):
                columns[name] = np.concatenate(parts)
            else:
                columns[name] = list(chain.from_iterable(parts))
        return pd.DataFrame(columns)

    return apply_inferred_schema(build_frame, iter_nonempty_batches, features)


def to_builtin(value: Any) -> Any:
    """Convert a NumPy scalar or array to Python objects. This is msgspec's `enc_hook`."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"A result cannot contain a {type(value).__name__}")


def _list_prefixes(path: KeyPath) -> list[KeyPath]:
    return [path[:length] for length in range(1, len(path) + 1)]


def _convert_to_dicts(values: list[Any]) -> list[dict[Any, Any]]:
    """Lists are keyed by index, and scalars become empty."""
    return [
        v if type(v) is dict else dict(enumerate(v)) if type(v) in (list, tuple) else {}
        for v in values
    ]


def _normalize_numbers(values: list[Any], types: set[type]) -> tuple[list[Any], set[type]]:
    """Integers above 2**53 came from floats and may overflow int64, so they become floats."""
    if int in types and any(
        type(value) is int and abs(value) > _MAX_EXACT_INTEGER for value in values
    ):
        values = [float(value) if type(value) is int else value for value in values]
        types = types - {int} | {float}
    return _replace_nonfinite(values) if float in types else values, types


def _replace_nonfinite(values: list[Any]) -> list[Any]:
    """Replace NaN and infinity by None, as the JSON encoder does."""
    try:
        if math.isfinite(sum(values)):
            return values
    except TypeError:
        pass
    return [None if type(v) is float and not math.isfinite(v) else v for v in values]


def _find_common_type(types: set[type]) -> type:
    if len(types) == 1:
        return next(iter(types))
    return float if types <= {int, float} else str
