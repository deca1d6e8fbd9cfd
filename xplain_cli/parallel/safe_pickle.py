"""Data-only serialization of chunks, so that reading an untrusted checkpoint executes no code.

The format is a pickle that may reference only the builders below. They create arrays from raw bytes
and fill the fields of xplain's own record types.
"""

import io
import pickle
import sys
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from datetime import date, datetime, timedelta
from typing import Any

import msgspec
import numpy as np


class UnsafeObjectError(Exception):
    """An object or a pickle contains something other than data."""


def encode_chunk(chunk: Any) -> bytes:
    """Serialize `chunk`; raise `UnsafeObjectError` if it is not data."""
    buffer = io.BytesIO()
    _SafePickler(buffer, protocol=5).dump(chunk)
    return buffer.getvalue()


def decode_chunk(content: bytes) -> Any:
    """Deserialize `content`; raise `UnsafeObjectError` if it references anything but a builder."""
    return _SafeUnpickler(io.BytesIO(content)).load()


def _build_array(dtype: str, shape: tuple[int, ...], content: bytearray) -> Any:
    return np.frombuffer(content, dtype).reshape(shape)  # numpy refuses object pointers here


def _build_object_array(shape: tuple[int, ...], items: list[Any]) -> Any:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _build_scalar(array: Any) -> Any:
    return array[()]


def _get_unset() -> Any:
    return msgspec.UNSET


def _build_record(module: str, name: str, values: dict[str, Any]) -> Any:
    cls = _get_record_type(module, name)
    if not is_dataclass(cls):
        return cls(**values)
    record = object.__new__(cls)  # type: ignore[arg-type]
    for spec in fields(cls):
        object.__setattr__(record, spec.name, values[spec.name])
    return record


def _get_record_type(module: str, name: str) -> Any:
    loaded = sys.modules.get(module) if module.startswith("xplain_cli.") else None
    cls = vars(loaded).get(name) if loaded else None
    if isinstance(cls, type) and cls.__module__ == module and _get_field_names(cls) is not None:
        return cls
    raise UnsafeObjectError(f"{module}.{name}")


def _get_field_names(cls: Any) -> list[str] | tuple[str, ...] | None:
    if issubclass(cls, msgspec.Struct):
        return cls.__struct_fields__
    if issubclass(cls, tuple):
        return getattr(cls, "_fields", None)
    return [spec.name for spec in fields(cls)] if is_dataclass(cls) else None


_VALUE_TYPES = (slice, range, date, datetime, timedelta)
_BUILDERS: dict[tuple[str, str], Callable[..., Any]] = {
    (builder.__module__, builder.__name__): builder
    for builder in (
        _build_array,
        _build_object_array,
        _build_scalar,
        _get_unset,
        _build_record,
        *_VALUE_TYPES,
    )
}


def _view_bytes(array: Any) -> Any:
    """Return a writable buffer, which is pickled as a bytearray without another copy."""
    return pickle.PickleBuffer(
        np.require(array, requirements=["C", "W"]).reshape(-1).view(np.uint8)
    )


class _SafePickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Called for every object except numbers, strings, bytes and built-in containers."""
        cls = type(value)
        if cls is np.ndarray and value.dtype == object:
            return _build_object_array, (value.shape, value.ravel().tolist())
        if cls is np.ndarray and value.dtype.kind in "biufcmMSU":
            return _build_array, (value.dtype.str, value.shape, _view_bytes(value))
        if isinstance(value, np.generic):
            return _build_scalar, (np.asarray(value),)
        if value is msgspec.UNSET:
            return _get_unset, ()
        if cls in _VALUE_TYPES or (callable(value) and value in _BUILDERS.values()):
            return NotImplemented
        if _get_record_type(cls.__module__, cls.__qualname__) is not cls:
            raise UnsafeObjectError(cls.__qualname__)
        values = {name: getattr(value, name) for name in _get_field_names(cls) or ()}
        return _build_record, (cls.__module__, cls.__qualname__, values)


class _SafeUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _BUILDERS:
            raise UnsafeObjectError(f"{module}.{name}")
        # A pickle can set attributes on a global, so it receives a temporary wrapper.
        builder = _BUILDERS[module, name]
        return lambda *arguments: builder(*arguments)
