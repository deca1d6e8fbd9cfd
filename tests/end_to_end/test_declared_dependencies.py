"""Every library that a test imports is declared, and not merely a transitive dependency."""

import ast
import re
import sys
import tomllib

from tests.helpers.workspace import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
LOCAL_PACKAGES = {"benchmarks", "tests", "xplain_cli"}
DISTRIBUTION_NAMES = {
    "PIL": "pillow",
    "distributed": "dask",
    "interpret": "interpret-core",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}


def iter_declared_distributions(requirements):
    """Yield the name in each of `requirements`, and expand the project's own extras."""
    for requirement in requirements:
        name, extras = re.match(r"([\w-]+)(?:\[(.*?)\])?", requirement).groups()
        yield name
        if name == PROJECT["name"]:
            for extra in extras.split(","):
                yield from iter_declared_distributions(PROJECT["optional-dependencies"][extra])


def iter_imported_packages(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_test_extra_declares_every_imported_library():
    undeclared = {}
    for path in (ROOT / "tests").rglob("*.py"):
        extras = "test,test-browser" if path.parent.name == "browser" else "test"
        requirements = [*PROJECT["dependencies"], f"{PROJECT['name']}[{extras}]"]
        declared = set(iter_declared_distributions(requirements))
        for package in set(iter_imported_packages(path)) - LOCAL_PACKAGES - sys.stdlib_module_names:
            if DISTRIBUTION_NAMES.get(package, package.lower().replace("_", "-")) not in declared:
                undeclared[package] = path.relative_to(ROOT).as_posix()
    assert undeclared == {}
