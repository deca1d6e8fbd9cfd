"""Registering the user's modules to be pickled by value, for workers that cannot import them."""

import gc
import types
from annotationlib import Format, get_annotations
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from xplain_cli.io.models.code_scope import register_cleanup

_LAZY_IMPORT_TYPE = getattr(types, "LazyImportType", None)  # new in Python 3.15


def register_by_value(list_modules: Callable[[], list[ModuleType]]) -> None:
    """Register the modules from `list_modules` with cloudpickle, until the code scope exits.

    `list_modules` is called repeatedly, since resolving a lazy import can add a module.
    """
    modules: list[ModuleType] = []
    while new_modules := [module for module in list_modules() if module not in modules]:
        for module in new_modules:
            _resolve_lazy_imports(module)
        modules += new_modules
    registered_names = cloudpickle.cloudpickle.list_registry_pickle_by_value()
    for module in modules:
        if module.__name__ not in registered_names:
            cloudpickle.register_pickle_by_value(module)
            register_cleanup(cloudpickle.unregister_pickle_by_value, module)
    for definition in _list_definitions(modules):
        _evaluate_annotations(definition)


def _resolve_lazy_imports(module: ModuleType) -> None:
    """cloudpickle reads a function's globals directly, and cannot pickle an import proxy."""
    for name, value in list(vars(module).items()):
        if type(value) is _LAZY_IMPORT_TYPE:
            try:
                setattr(module, name, value.resolve())
            except ImportError:  # a package that only training needs
                delattr(module, name)


def _list_definitions(modules: list[ModuleType]) -> Iterator[Any]:
    """Yield every function of `modules`, including nested ones, and their top-level classes."""
    referrers = gc.get_referrers(*map(vars, modules)) if modules else []
    yield from (referrer for referrer in referrers if type(referrer) is FunctionType)
    for module in modules:
        for value in list(vars(module).values()):
            if isinstance(value, type) and value.__module__ == module.__name__:
                yield value


def _evaluate_annotations(definition: Any) -> None:
    """Replace deferred annotations by their values, or by strings where they cannot be evaluated.

    cloudpickle and `inspect.signature` evaluate them, even one that names a TYPE_CHECKING import.
    A class's deferred annotations also hold its namespace, which cannot be unpickled.
    """
    try:
        annotations = get_annotations(definition)
    except Exception:  # an annotation is any expression, and Python itself never evaluated it
        annotations = get_annotations(definition, format=Format.STRING)
    if annotations:
        definition.__annotations__ = annotations
    for name, field in getattr(definition, "__dataclass_fields__", {}).items():
        field.type = annotations.get(name, field.type)  # it may be a ForwardRef to that namespace
