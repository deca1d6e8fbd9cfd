"""Rebuilding nested records from the flat columns of a rows file, guided by the record's type."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from msgspec import inspect

from xplain_cli.results.flattening import KeyPath

_SEQUENCE_TYPES = (inspect.CollectionType, inspect.TupleType)
_CONTAINER_TYPES = (inspect.StructType, inspect.DictType, *_SEQUENCE_TYPES)


def unflatten_columns(
    columns: Mapping[str, list[Any]], record_type: inspect.StructType, features: Collection[str]
) -> list[Any]:
    """Nest `columns` into dicts and lists, without nulls. Unknown columns are ignored.

    Only a mapping whose type allows null values keeps them.
    """
    if not any(columns.values()):
        return []
    for field in record_type.fields:
        members = _list_members(field.type)
        is_scalar = not any(isinstance(member, _CONTAINER_TYPES) for member in members)
        if field.required and is_scalar and field.encode_name not in columns:
            raise ValueError(f"the rows file has no column {field.encode_name!r}")
    paths = {name: _parse_path(name.split("."), record_type, features) for name in columns}
    records = _nest_columns({path: columns[name] for name, path in paths.items() if path})
    for field_name in _list_nullable_mappings(record_type):
        keys = [path[1] for path in paths.values() if path and path[:-1] == (field_name,)]
        for record in records if keys else ():
            record[field_name] = dict.fromkeys(keys) | record.get(field_name, {})
    return records


def restore_nulls(value: Any, value_type: inspect.Type, *, fill_absent: bool = False) -> Any:
    """Replace each null that `value_type` forbids by what was written as null: NaN, or nothing.

    With `fill_absent`, an absent required field counts as null, as it does in a flat file.
    """
    members = _list_members(value_type)
    if value is None:
        if any(isinstance(member, inspect.NoneType | inspect.AnyType) for member in members):
            return None
        if isinstance(members[0], inspect.FloatType):
            return math.nan
        if fill_absent and isinstance(members[0], _CONTAINER_TYPES):
            value = [] if isinstance(members[0], _SEQUENCE_TYPES) else {}

    def restore(item: Any, item_type: inspect.Type) -> Any:
        return restore_nulls(item, item_type, fill_absent=fill_absent)

    for member in members:
        match member, value:
            case inspect.StructType(fields=fields), dict():
                return {
                    field.encode_name: restore(value.get(field.encode_name), field.type)
                    for field in fields
                    if field.encode_name in value or (fill_absent and field.required)
                }
            case inspect.DictType(value_type=item_type), dict():
                return {key: restore(item, item_type) for key, item in value.items()}
            case inspect.CollectionType(item_type=item_type), list():
                return [restore(item, item_type) for item in value]
    return value


def _list_members(value_type: inspect.Type) -> tuple[inspect.Type, ...]:
    return value_type.types if isinstance(value_type, inspect.UnionType) else (value_type,)


def _list_nullable_mappings(record_type: inspect.StructType) -> list[str]:
    return [
        field.encode_name
        for field in record_type.fields
        for member in _list_members(field.type)
        if isinstance(member, inspect.DictType)
        and inspect.NoneType() in _list_members(member.value_type)
    ]


def _parse_path(
    segments: list[str], value_type: inspect.Type, features: Collection[str]
) -> KeyPath | None:
    """Match a column name, split at its dots, to `value_type`. A mapping key may contain dots."""
    for member in _list_members(value_type):
        if not segments:
            if not isinstance(member, _CONTAINER_TYPES):
                return ()
            continue
        # Each candidate is a key, the number of segments that it spans, and the type of its value.
        candidates: list[tuple[str | int, int, inspect.Type]] = []
        if isinstance(member, inspect.StructType):
            fields = (field for field in member.fields if field.encode_name == segments[0])
            candidates = [(segments[0], 1, field.type) for field in fields]
        elif isinstance(member, inspect.DictType):
            lengths = range(1, len(segments) + 1)
            candidates = [(".".join(segments[:n]), n, member.value_type) for n in lengths]
            candidates.sort(key=lambda candidate: candidate[0] not in features)
        elif isinstance(member, _SEQUENCE_TYPES) and segments[0].isdecimal():
            is_tuple = isinstance(member, inspect.TupleType)
            item_type = inspect.AnyType() if is_tuple else member.item_type  # type: ignore[union-attr]
            candidates = [(int(segments[0]), 1, item_type)]
        for key, length, item_type in candidates:
            if (remainder := _parse_path(segments[length:], item_type, features)) is not None:
                return key, *remainder
    return None


def _nest_columns(columns: Mapping[KeyPath, list[Any]]) -> list[Any]:
    """Return one value for each record. It is None where all of `columns` are null."""
    columns_by_key: dict[Any, dict[KeyPath, list[Any]]] = defaultdict(dict)
    for path, values in columns.items():
        if path:
            columns_by_key[path[0]][path[1:]] = values
    if not columns_by_key:
        return columns[()]
    records = zip(*map(_nest_columns, columns_by_key.values()), strict=True)
    containers: list[Any]
    if isinstance(next(iter(columns_by_key)), int):
        containers = [_strip_trailing_nulls(list(items)) for items in records]
    else:
        keys = list(columns_by_key)
        containers = [
            {key: item for key, item in zip(keys, items, strict=True) if item is not None}
            for items in records
        ]
    scalars = columns.get((), [None] * len(containers))
    return [container or scalar for container, scalar in zip(containers, scalars, strict=True)]


def _strip_trailing_nulls(items: list[Any]) -> list[Any]:
    while items and items[-1] is None:
        items.pop()
    return items
