"""Executing the definitions of a --code file without its training, and importing MLflow code."""

import ast
import os
import re
import symtable
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from weakref import WeakSet

from xplain_cli.exceptions import InputError
from xplain_cli.io.models.by_value import register_by_value
from xplain_cli.io.models.code_scope import capture_process_state

_MODULE_NAME = "xplain_user_code"
_FAILED_IMPORTS_NAME = "_failed_imports"
_DEFINITION_NODES = (
    ast.FunctionDef,
    ast.AsyncFunctionDef,
    ast.ClassDef,
    ast.Import,
    ast.ImportFrom,
)
_CONFIGURATION_CALL = re.compile(r"sys\.path\.\w+|(\w+\.)*set_(config|option|default_dtype)")
_OUTPUT_METHOD = re.compile(r"save|dump|write|to_")
_logged_modules: WeakSet[ModuleType] = WeakSet()
"""The modules imported from MLflow code directories, for as long as they are in use."""


def load_code(path: Path) -> ModuleType:
    """Run the file's imports and definitions, and the statements that set the globals they use.

    The rest, its `__main__` block included, would train the model again and overwrite its file.
    """
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(
            f"--code: cannot read {path}: {error.strerror}. Check the path."
        ) from error
    file = path.resolve()
    root, packages = _find_import_root(file)
    module = ModuleType(_MODULE_NAME)
    module.__file__, module.__package__ = str(file), ".".join(packages)
    capture_process_state(lambda: list_user_modules(module))
    sys.modules[_MODULE_NAME] = module
    # As for any script, the modules in its directory can be imported.
    sys.path += [
        entry for entry in dict.fromkeys(map(str, (root, file.parent))) if entry not in sys.path
    ]
    import_errors: list[ImportError] = vars(module).setdefault(_FAILED_IMPORTS_NAME, [])
    try:
        tree = ast.parse(source, str(path))
        statements = [statement for statement in tree.body if not _is_main_block(statement)]
        tree.body = list(map(_make_import_optional, _select_required_statements(statements)))
        exec(compile(tree, str(path), "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        cause = import_errors[0] if import_errors and isinstance(error, NameError) else error
        raise InputError(
            f"--code: {path} fails to run ({type(cause).__name__}: {cause}). Fix it, or copy "
            "the model's classes and functions to a separate file."
        ) from error
    register_by_value(lambda: list_user_modules(module))
    return module


@contextmanager
def use_code_directory(directory: Path) -> Iterator[None]:
    """Make the modules in `directory` importable, ahead of all others, as MLflow does."""
    directory = directory.resolve()

    def list_modules() -> list[ModuleType]:
        prefix = f"{directory}{os.sep}"
        return [
            module
            for module in list(sys.modules.values())
            if str(getattr(module, "__file__", "")).startswith(prefix)
        ]

    # Two models that are compared often log different versions of the same module.
    for module in list(_logged_modules):
        if sys.modules.get(module.__name__) is module:
            del sys.modules[module.__name__]
    capture_process_state(list_modules)
    sys.path.insert(0, str(directory))
    existing_modules = set(list_modules())
    try:
        yield
        register_by_value(list_modules)
    finally:
        _logged_modules.update(set(list_modules()) - existing_modules)


def list_user_modules(code: ModuleType) -> list[ModuleType]:
    """List the --code module and the imported modules in its directory or its package."""
    file = Path(code.__file__ or "")
    root, packages = _find_import_root(file)
    locations = {entry.stem: entry.with_suffix("") for entry in file.parent.iterdir()}
    locations |= {package: root / package for package in packages[:1]}
    locations.pop(__name__.partition(".")[0], None)
    sibling_modules = [
        module
        for name, module in list(sys.modules.items())
        if (location := locations.get(name.partition(".")[0]))
        and str(getattr(module, "__file__", "")).startswith(str(location))
    ]
    return [code, *sibling_modules]


def _find_import_root(file: Path) -> tuple[Path, tuple[str, ...]]:
    """Return the directory that the package of `file` is imported from, and its name's parts."""
    root = next((p for p in file.parents if not (p / "__init__.py").exists()), file.parent)
    return root, file.parent.relative_to(root).parts


def _make_import_optional(statement: ast.stmt) -> ast.stmt:
    """Wrap an import in `try`, so that packages used only in training need not be installed."""
    is_future = getattr(statement, "module", None) == "__future__"
    is_lazy = getattr(statement, "is_lazy", False)  # fails only on use, and is not valid in `try`
    if is_future or is_lazy or not isinstance(statement, ast.Import | ast.ImportFrom):
        return statement
    guarded_source = (
        f"try: {ast.unparse(statement)}\n"
        f"except ImportError as _error: {_FAILED_IMPORTS_NAME}.append(_error)"
    )
    return ast.parse(guarded_source).body[0]


def _is_main_block(statement: ast.stmt) -> bool:
    test = ast.unparse(statement.test) if isinstance(statement, ast.If) else ""
    return test in ("__name__ == '__main__'", "'__main__' == __name__")


def _select_required_statements(statements: list[ast.stmt]) -> list[ast.stmt]:
    """Select the definitions and, transitively, the statements that modify their globals."""
    imported_names = {
        (alias.asname or alias.name).partition(".")[0]
        for statement in statements
        if isinstance(statement, ast.Import | ast.ImportFrom)
        for alias in statement.names
    }
    modified_names = {
        statement: _find_modified_names(statement) - imported_names for statement in statements
    }
    selected: set[ast.stmt] = set()
    added = set(filter(_is_definition, statements))
    used_names: set[str] = set()
    while added:
        selected |= added
        for statement in added:
            used_names |= _find_global_names(
                symtable.symtable(ast.unparse(statement), "code", "exec")
            )
        added = {
            statement
            for statement in statements
            if statement not in selected and modified_names[statement] & used_names
        }
    return [statement for statement in statements if statement in selected]


def _is_definition(statement: ast.stmt) -> bool:
    return any(
        isinstance(node, _DEFINITION_NODES)
        or (isinstance(node, ast.Call) and _CONFIGURATION_CALL.fullmatch(ast.unparse(node.func)))
        for node in ast.walk(statement)
    ) or (
        isinstance(statement, ast.Assign)
        and isinstance(statement.value, ast.Lambda | ast.Name | ast.Constant)
    )


def _find_global_names(scope: symtable.SymbolTable) -> set[str]:
    names = {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global()}
    return names.union(*map(_find_global_names, scope.get_children()))


def _find_modified_names(statement: ast.stmt) -> set[str]:
    """Return the names that `statement` assigns or may mutate, as `a.append(1)` does."""
    targets: list[ast.AST] = []
    for node in ast.walk(statement):
        if isinstance(getattr(node, "ctx", None), ast.Store):
            targets.append(node)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            method = node.value.func
            if isinstance(method, ast.Attribute) and not _OUTPUT_METHOD.match(method.attr):
                targets.append(method)
    return {re.split(r"[.\[(]", ast.unparse(target))[0] for target in targets}
