"""Serialization of a task, including its model, for another process."""

import io
import pickle
import pkgutil
import sys
import types
from typing import Any

import cloudpickle


class TaskTooLargeError(Exception):
    """The serialized task exceeds `max_bytes`."""

    pass


def serialize_task(task: Any, max_bytes: float = float("inf")) -> bytes:
    """Pickle `task` with cloudpickle; raise `TaskTooLargeError` beyond `max_bytes`."""
    buffer = _BoundedBuffer(max_bytes)
    _TaskPickler(buffer, pickle.HIGHEST_PROTOCOL).dump(task)
    return buffer.getvalue()


class _BoundedBuffer(io.BytesIO):
    def __init__(self, max_bytes: float) -> None:
        super().__init__()
        self._max_bytes = max_bytes

    def write(self, content: Any) -> int:
        if self.tell() + memoryview(content).nbytes > self._max_bytes:
            raise TaskTooLargeError
        return super().write(content.raw() if isinstance(content, pickle.PickleBuffer) else content)


class _TaskPickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if name := _get_kernel_name(value):
            return pkgutil.resolve_name, (name,)
        return super().reducer_override(value)


def _get_kernel_name(value: Any) -> str | None:
    """Return a numba kernel's import name. Pickled by value, it would be recompiled."""
    function = getattr(value, "py_func", None) if "numba" in str(type(value)) else None
    if not isinstance(function, types.FunctionType):
        return None
    module, name = function.__module__, function.__qualname__
    is_importable = (
        module.startswith("xplain_cli.") and vars(sys.modules[module]).get(name) is value
    )
    return f"{module}:{name}" if is_importable else None
