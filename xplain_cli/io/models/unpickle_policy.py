"""Deciding which classes and functions a model file may name, and what state it may give them."""

import pathlib
import pickle
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, reduce
from importlib import import_module
from pathlib import Path
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from xplain_cli.io.models import blockers
from xplain_cli.io.models.allowed_globals import is_allowed_global, is_allowed_method
from xplain_cli.io.models.blockers import KNOWN_DISTRIBUTIONS, BlockedError, Blocker
from xplain_cli.io.models.object_state import (
    UnsafeStateError,
    build_allocator,
    get_state_rules,
    reconstruct_object,
    validate_no_overrides,
    validate_state,
)
from xplain_cli.io.models.statsmodels_formulas import has_formula_state, set_formula_state
from xplain_cli.io.models.user_code import list_user_modules, load_code
from xplain_cli.models.options import ModelOptions

_MAIN_MODULES = ("__main__", "__mp_main__")
_PATH_MODULES = ("pathlib", "pathlib._local")
_PURE_PATHS = {
    "Path": pathlib.PurePath,
    "PosixPath": pathlib.PurePosixPath,
    "WindowsPath": pathlib.PureWindowsPath,
}


class Placeholder:
    """Accepts and discards whatever a file does to an object that is not loaded."""

    def _discard_arguments(self, *arguments: Any, **keywords: Any) -> None:
        pass

    __init__ = __call__ = __setstate__ = __setitem__ = append = extend = add = _discard_arguments


def _get_none_type(*arguments: Any) -> type:
    """Substitute for `type`, allowing only the call `type(None)` by which NoneType is pickled."""
    if len(arguments) != 1 or arguments[0] is not None:
        raise UnsafeStateError("builtins.type", "calls {}, which could run code")
    return type(None)


_SUBSTITUTES: dict[tuple[str, str], Any] = {
    ("builtins", "type"): _get_none_type,
    ("copyreg", "_reconstructor"): reconstruct_object,
    ("numpy", "memmap"): np.ndarray,  # the values are in the file; the constructor writes to a path
    # A cache creates directories, and serves only in training.
    ("joblib.memory", "Memory"): Placeholder,
    ("joblib._store_backends", "FileSystemStoreBackend"): Placeholder,
    # The optimizers of a penalized fit and the constraints of a constrained one, likewise.
    ("statsmodels.base._constraints", "LinearConstraints"): Placeholder,
    ("statsmodels.base.l1_slsqp", "fit_l1_slsqp"): Placeholder,
    ("statsmodels.base.l1_cvxopt", "fit_l1_cvxopt_cp"): Placeholder,
}


@dataclass(frozen=True)
class UnpicklePolicy:
    """The allowlist, extended by --trust, --trust-package and --code, for loading one file."""

    path: Path
    """The model file, for messages."""
    trust: bool = False
    code_module: ModuleType | None = None
    trusted_packages: tuple[str, ...] = ()
    code_directory: Path | None = None
    """The code that MLflow logged with the model, for messages."""
    _globals: dict[int, Any] = field(default_factory=dict, init=False, compare=False)
    """The objects that `find_global` returned, by id. They are shared with the whole process."""

    @classmethod
    def from_options(
        cls, path: Path, options: ModelOptions, code_directory: Path | None = None
    ) -> UnpicklePolicy:
        """Build the policy for the file at `path`. This executes the --code file, if any."""
        code_module = load_code(options.code) if options.code else None
        return cls(
            path, options.trust, code_module, parse_trusted_packages(options), code_directory
        )

    def find_global(self, module: str, name: str) -> Any:
        """Resolve `module.name` for an unpickler's `find_class`, or raise BlockedError."""
        try:
            value = self._resolve_global(module, name)
        except ModuleNotFoundError as error:
            if error.name and "." not in error.name:
                blocker = blockers.describe_missing_package(f"{module}.{name}", error.name)
            else:
                blocker = blockers.describe_missing_name(f"{module}.{name}")
            raise self.build_error(blocker) from error
        except AttributeError as error:
            raise self.build_error(blockers.describe_missing_name(f"{module}.{name}")) from error
        self._globals[id(value)] = value
        return value

    def set_state(self, instance: Any, state: Any) -> None:
        """Do what pickle's BUILD instruction does, after validating `state`."""
        if not self.trust:
            is_definition = isinstance(instance, type | FunctionType | MethodType)
            if is_definition or id(instance) in self._globals:
                name = getattr(instance, "__qualname__", type(instance).__name__)
                raise UnsafeStateError(name, "would alter {} itself")
            state = validate_state(type(instance), state)
        elif has_formula_state(instance, state):
            set_formula_state(instance, state, self.code_module)
            return
        pickle._Unpickler.load_build(SimpleNamespace(stack=[instance, state]))  # type: ignore[attr-defined]
        self.validate_instance(instance)

    def validate_instance(self, instance: Any) -> None:
        """Validate an object that the file has constructed or given a state."""
        has_attributes = hasattr(instance, "__dict__")
        if has_attributes and not self.trust and not self._is_trusted(type(instance).__module__):
            validate_no_overrides(instance)

    def get_method(self, owner: Any, name: str) -> Any:
        """Replace `getattr`, which can reach any object but is also how methods are pickled."""
        cls = owner if isinstance(owner, type) else type(owner)
        if cls is Placeholder:
            return Placeholder()
        if self.trust or is_allowed_method(owner, name):
            return getattr(owner, name)
        if self._is_trusted(cls.__module__) and not name.startswith("__"):
            member = getattr(owner, name)
            if self._is_trusted(getattr(member, "__module__", None)):  # not one that it inherits
                return member
        raise self._build_disallowed_error(cls.__module__, f"{cls.__qualname__}.{name}")

    def build_error(self, blocker: Blocker) -> BlockedError:
        return blockers.build_blocked_error(self.path, blocker)

    def _resolve_global(self, module: str, name: str) -> Any:
        with suppress(AttributeError):
            value = _get_attribute(self._get_user_module(module), name)
            return self._check_origin(value, module, name)
        if module in _MAIN_MODULES:
            code_file = self.code_module.__file__ if self.code_module else None
            raise self.build_error(blockers.describe_script_name(name, code_file))
        if module in _PATH_MODULES and name in _PURE_PATHS:
            # Only the user's code needs a path's file methods, and only a native path has them.
            is_needed = self.trust or self.code_module or self.trusted_packages
            is_native = name in ("Path", type(Path()).__name__)
            return getattr(pathlib, name) if is_needed and is_native else _PURE_PATHS[name]
        if self.trust:
            return _get_attribute(import_module(module), name)
        if (module, name) == ("builtins", "getattr"):
            return self.get_method
        if (module, name) in _SUBSTITUTES:
            return _SUBSTITUTES[module, name]
        if is_allowed_global(module, name):
            value = _get_attribute(import_module(module), name)
            is_restricted = isinstance(value, type) and get_state_rules(value) is not None
            return build_allocator(value) if is_restricted else value
        if self._is_trusted(module) and "__main__" not in module.split("."):
            return self._check_origin(_get_attribute(import_module(module), name), module, name)
        raise self._build_disallowed_error(module, name)

    def _check_origin(self, value: Any, module: str, name: str) -> Any:
        """Return `value` if its defining module is allowed; trust does not extend to imports."""
        origin = getattr(value, "__module__", None)
        if self.trust or self._is_trusted(origin):
            return value
        original_name = getattr(value, "__qualname__", None)
        if origin and original_name and origin != module and value is not type:
            return self._resolve_global(origin, original_name)
        raise self._build_disallowed_error(module, name)

    @cached_property
    def _user_modules(self) -> dict[str, ModuleType]:
        return (
            {module.__name__: module for module in list_user_modules(self.code_module)}
            if self.code_module
            else {}
        )

    def _get_user_module(self, module: str) -> ModuleType | None:
        """Return the --code module that substitutes for `module`, if any."""
        if self.code_module is None:
            return None
        parts, stem = module.split("."), Path(self.code_module.__file__ or "").stem
        is_code_file = parts[-1] == stem and parts[0] not in KNOWN_DISTRIBUTIONS
        if module in (*_MAIN_MODULES, stem) or is_code_file:
            return self.code_module
        return self._user_modules.get(module)

    def _is_trusted(self, module: Any) -> bool:
        return isinstance(module, str) and (
            module in self._user_modules
            or any(f"{module}.".startswith(f"{package}.") for package in self.trusted_packages)
        )

    def _build_disallowed_error(self, module: str, name: str) -> BlockedError:
        return self.build_error(
            blockers.describe_disallowed_name(module, name, self.code_directory)
        )


def parse_trusted_packages(options: ModelOptions) -> tuple[str, ...]:
    """Return the module names in --trust-package, which also accepts distribution names."""
    modules = {distribution: module for module, distribution in KNOWN_DISTRIBUTIONS.items()}
    names = (name.strip() for value in options.trust_package for name in value.split(","))
    return tuple(modules.get(name, name.replace("-", "_")) for name in names if name)


def _get_attribute(module: ModuleType | None, name: str) -> Any:
    if module is None:
        raise AttributeError(name)
    return reduce(getattr, name.split("."), module)
