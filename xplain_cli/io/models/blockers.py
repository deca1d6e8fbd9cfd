"""Collecting the reasons that a model file cannot be loaded, to report them in one error."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from xplain_cli.exceptions import InputError, format_list
from xplain_cli.io.models.object_state import UnsafeStateError
from xplain_cli.models.adapters.statsmodels import SUPPORTED_MODELS

# Maps a module to its distribution. Install hints are given only for these: any other name comes
# from the file, and on a package index it may belong to anyone.
KNOWN_DISTRIBUTIONS = {
    "sklearn": "scikit-learn",
    "imblearn": "imbalanced-learn",
    "category_encoders": "category-encoders",
    "feature_engine": "feature-engine",
    "dateutil": "python-dateutil",
    "interpret": "interpret-core",
} | {
    name: name
    for name in (
        *("numpy", "scipy", "pandas", "polars", "pyarrow", "pytz", "joblib", "dill", "frozendict"),
        *("xgboost", "lightgbm", "catboost", "skops", "skrub", "statsmodels", "mlxtend"),
        *("torch", "torchvision", "timm"),
    )
}
_TRUST_HINT = "If you trust the file, pass --trust."
_BY_VALUE_SERIALIZERS = ("cloudpickle", "dill")
# --trust-package is never suggested for these, since each defines functions that run any code.
_GENERAL_PACKAGES = sys.stdlib_module_names | {"numpy", "scipy", "pandas", "joblib", "torch"}
_MAX_REPORTED_CAUSES = 20


@dataclass(frozen=True)
class Blocker:
    """One reason that a model file cannot be loaded."""

    cause: str
    """A predicate about the file. `{}` stands for the subjects that share this cause and hint."""
    subject: str
    hint: str


class BlockedError(InputError):
    """The unpickling policy or a missing module prevents a file from loading."""

    def __init__(self, message: str, blockers: Sequence[Blocker] = ()) -> None:
        super().__init__(message)
        self.blockers = blockers


def build_blocked_error(path: Path, *blockers: Blocker) -> BlockedError:
    """Build one error for `blockers`, with a line for each distinct cause and hint."""
    subjects = defaultdict(list)
    for blocker in dict.fromkeys(blockers):
        subjects[blocker.cause, blocker.hint].append(blocker.subject)
    lines = [
        f"{cause.replace('{}', format_list(names), 1)}. {hint}"
        for (cause, hint), names in subjects.items()
    ]
    if len(lines) == 1:
        return BlockedError(f"{path} was not opened: it {lines[0]}", blockers)
    items = "".join(f"\n- It {line}" for line in lines[:_MAX_REPORTED_CAUSES])
    return BlockedError(f"{path} was not opened, for {len(lines)} reasons:{items}", blockers)


@contextmanager
def collect_blockers(path: Path) -> Iterator[list[Blocker]]:
    """Yield a list for the blockers found while loading, and raise them all on exit."""
    blockers: list[Blocker] = []
    try:
        yield blockers
    except BlockedError as error:
        blockers += error.blockers
    except UnsafeStateError as error:
        blockers.append(Blocker(error.cause, error.subject, _TRUST_HINT))
    except Exception:
        if not blockers:  # otherwise a placeholder for a blocked name is the likely cause
            raise
    if blockers:
        raise build_blocked_error(path, *blockers)


def build_install_hint(module: str) -> str:
    """Return the hint for a `module` that cannot be imported."""
    if distribution := KNOWN_DISTRIBUTIONS.get(module.partition(".")[0]):
        return f"Install it: pip install {distribution}"
    return (
        "If it is your own module, pass --code FILE; otherwise run xplain in the environment "
        "that trained the model."
    )


def describe_missing_package(dotted_name: str, package: str) -> Blocker:
    """Build the blocker for a global whose `package` is not installed."""
    cause = f"needs {{}}, and {package!r} is not installed"
    return Blocker(cause, dotted_name, build_install_hint(package))


def describe_missing_name(dotted_name: str) -> Blocker:
    """Build the blocker for a global that the installed library does not define."""
    return Blocker(
        "needs {}, which the installed version does not define",
        dotted_name,
        "Run xplain with the Python and the library versions that trained the model.",
    )


def describe_script_name(name: str, code_file: str | None) -> Blocker:
    """Build the blocker for a global of `__main__` that `code_file` does not supply."""
    absence = f", and {code_file} does not define it at top level" if code_file else ""
    return Blocker(
        f"needs {{}} from its training script{absence}",
        name,
        "Pass --code FILE with the Python file that defines it.",
    )


def describe_disallowed_name(module: str, name: str, code_directory: Path | None) -> Blocker:
    """Build the blocker for a global outside the allowlist, with the narrowest applicable hint."""
    package, dotted_name = module.partition(".")[0], f"{module}.{name}"
    if package in _BY_VALUE_SERIALIZERS:
        return Blocker("holds Python code, such as a lambda ({})", dotted_name, _TRUST_HINT)
    if package == "statsmodels":
        return Blocker(
            "refers to {}, from a kind of statsmodels model that is not supported",
            dotted_name,
            f"The supported models are {', '.join(SUPPORTED_MODELS)}. If it is inside your own "
            "wrapper class, pass --trust-package statsmodels.",
        )
    cause = "refers to {}, which ordinary models do not use and which could run code"
    flag = f"--trust-package {package}"
    if package in _GENERAL_PACKAGES or not package.isidentifier():
        hint = _TRUST_HINT
    elif code_directory and contains_module(code_directory, package):
        hint = f"MLflow logged that code in {code_directory}. If you trust it, pass {flag}."
    elif package in sys.modules or find_spec(package):  # a top-level lookup imports nothing
        hint = (
            "If it is your own class or function, pass --code FILE with its source; otherwise, if "
            f"you trust the file, pass {flag} or --trust."
        )
    else:
        cause = f"refers to {{}}, and {package!r} is neither installed nor admitted"
        hint = f"If you trust the file, pass {flag}. {build_install_hint(package)}"
    return Blocker(cause, dotted_name, hint)


def contains_module(directory: Path, package: str) -> bool:
    """Whether `directory` contains a top-level module or package named `package`."""
    return (directory / package).is_dir() or (directory / f"{package}.py").is_file()
