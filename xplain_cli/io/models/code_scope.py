"""Limiting the process-wide effects of --code files and MLflow code to one call."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

_current_scope: ContextVar[ExitStack | None] = ContextVar("user_code_scope", default=None)


@contextmanager
def isolate_user_code() -> Iterator[None]:
    """On exit, undo what the user code loaded in this block did to the process.

    That covers `sys.path`, the user's entries in `sys.modules`, cloudpickle's by-value registry and
    the settings of scikit-learn, pandas and PyTorch. Third-party modules stay imported. Nothing is
    recorded or restored unless user code is loaded.
    """
    with ExitStack() as scope:
        scope.callback(_current_scope.reset, _current_scope.set(scope))
        yield


def register_cleanup(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> None:
    """Call `function` when the innermost `isolate_user_code` block exits, if there is one."""
    if (scope := _current_scope.get()) is not None:
        scope.callback(function, *arguments, **keywords)


def capture_process_state(list_user_modules: Callable[[], list[ModuleType]]) -> None:
    """Record the state that user code may change, before it runs, to restore at the scope's exit.

    `list_user_modules` returns the user's modules that are imported at that time.
    """
    register_cleanup(_restore_imports, list(sys.path), set(sys.modules), list_user_modules)
    register_cleanup(_restore_settings, _read_sklearn_config(), _read_pandas_options())
    torch = sys.modules.get("torch")
    register_cleanup(_restore_torch_dtype, torch.get_default_dtype() if torch else None)


def _restore_imports(
    search_path: list[str],
    module_names: set[str],
    list_user_modules: Callable[[], list[ModuleType]],
) -> None:
    added_directories = [entry for entry in sys.path if entry not in search_path]
    user_names = {module.__name__ for module in list_user_modules()}
    new_names = sys.modules.keys() - module_names
    added_packages = {
        name for name in new_names if "." not in name and _is_imported_from(name, added_directories)
    }
    for name in new_names:
        if name in user_names or name.partition(".")[0] in added_packages:
            del sys.modules[name]
    sys.path[:] = search_path
    for directory in added_directories:
        sys.path_importer_cache.pop(directory, None)


def _is_imported_from(name: str, directories: list[str]) -> bool:
    """Whether the top-level module `name` was imported from one of `directories`."""
    spec = PathFinder.find_spec(name, directories)
    imported_spec = getattr(sys.modules[name], "__spec__", None) if spec else None
    return spec is not None and imported_spec is not None and spec.origin == imported_spec.origin


def _read_sklearn_config() -> dict[str, Any] | None:
    """Return None rather than import scikit-learn, which takes about a second."""
    sklearn = sys.modules.get("sklearn")
    return sklearn.get_config() if sklearn else None


def _read_pandas_options() -> dict[str, Any]:
    """Return each option by name, bypassing `get_option`, which warns for deprecated ones."""
    from pandas._config import config

    locations = {name: config._get_root(name) for name in config._registered_options}
    return {name: group[key] for name, (group, key) in locations.items()}


def _restore_settings(
    sklearn_config: dict[str, Any] | None, pandas_options: dict[str, Any]
) -> None:
    import pandas as pd

    if sklearn := sys.modules.get("sklearn"):
        # `set_config` changes a thread-local copy, so `_global_config` still has the defaults.
        sklearn.set_config(**(sklearn_config or sklearn._config._global_config))
    for name, value in _read_pandas_options().items():
        if pandas_options.get(name, value) is not value:
            pd.set_option(name, pandas_options[name])


def _restore_torch_dtype(dtype: Any) -> None:
    if torch := sys.modules.get("torch"):
        torch.set_default_dtype(dtype or torch.float32)
