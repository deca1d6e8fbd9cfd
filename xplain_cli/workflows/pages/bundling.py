"""Joining of a page's JavaScript modules into one inline script, without Node.js.

A browser cannot import inline modules from each other. So each module becomes a function that
returns its exports. Only named imports from a sibling file, and exported declarations, are handled.
"""

import re
from graphlib import TopologicalSorter
from importlib.resources.abc import Traversable

_IMPORT = re.compile(r'^import \{([\w\s,]*)\} from "\./([\w-]+\.js)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:const|function|class) (\w+))", re.MULTILINE)


def bundle_modules(directory: Traversable) -> str:
    """Return a script that runs each module of `directory` once, after those that it imports."""
    sources = {
        path.name: path.read_text(encoding="utf-8")
        for path in sorted(directory.iterdir(), key=lambda path: path.name)
        if path.name.endswith(".js")
    }
    imports = {
        name: [match[2] for match in _IMPORT.finditer(source)] for name, source in sources.items()
    }
    order = TopologicalSorter(imports).static_order()
    definitions = "".join(_wrap_module(name, sources[name]) for name in order)
    return f'(() => {{\n"use strict";\nconst modules = {{}};\n{definitions}}})();\n'


def _wrap_module(name: str, source: str) -> str:
    exported_names = ", ".join(match[2] for match in _EXPORT.finditer(source))
    body = _IMPORT.sub(r'const {\1} = modules["\2"];', _EXPORT.sub(r"\1", source))
    return f'modules["{name}"] = (() => {{\n{body}return {{ {exported_names} }};\n}})();\n'
