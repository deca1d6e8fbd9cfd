"""Library releases across which a saved model loads without error but predicts differently."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from xplain_cli.exceptions import InputError
from xplain_cli.io.models.versions import VersionMismatch, build_version_hint, parse_release


class _BreakingChange(NamedTuple):
    release: tuple[int, int]
    class_name: str
    """An estimator class, or a base of several."""
    is_affected: Callable[[Any], bool] = lambda _: True


def _uses_nondefault_link(model: Any) -> bool:
    """Whether the link differs from the default: logistic for two classes, softmax for more."""
    multi_class = vars(model).get("multi_class")
    if len(getattr(model, "classes_", ())) <= 2:
        return multi_class == "multinomial"
    return multi_class == "ovr" or model.solver == "liblinear"


_SKLEARN_CHANGES = (
    _BreakingChange((1, 5), "_PLS"),  # the inputs' scale moved into the coefficients
    _BreakingChange(
        (1, 6), "AdaBoostClassifier", lambda model: vars(model).get("algorithm") == "SAMME.R"
    ),
    _BreakingChange((1, 8), "LogisticRegression", _uses_nondefault_link),
    # Calibrators went from decision values or plain probabilities to the probabilities' logits.
    _BreakingChange(
        (1, 10), "CalibratedClassifierCV", lambda model: hasattr(model.estimator, "predict_proba")
    ),
)


# A list of more than one level, as a string in JSON or in UBJSON.
_XGBOOST_MULTIPLE_QUANTILES = re.compile(
    rb'quantile_alpha(?:":\s*"|SL.{8})[\[(][-+.\dEe]+,\s*\d', re.DOTALL
)
_OLD_LIGHTGBM_FOREST = re.compile(
    rb"tree\r?\n(?:version=v2\r?\n)?num_class=(?:.*\n){1,4}?objective=(?P<objective>.*)\n"
    rb"average_output"
)
_LIGHTGBM_IDENTITY_OBJECTIVES = {
    *("regression", "regression_l1", "huber", "fair", "quantile", "mape", "lambdarank")
}


def check_xgboost_compatibility(
    path: Path, content: bytes, mismatches: Sequence[VersionMismatch]
) -> None:
    """Raise InputError if the installed XGBoost would predict differently from `content`.

    An older release misreads a newer one's intercept and DART weights, and 3.4 sorts quantiles.
    """
    for mismatch in (item for item in mismatches if item.package.startswith("xgboost")):
        saved, installed = parse_release(mismatch.saved)[:2], parse_release(mismatch.installed)[:2]
        if saved > installed and (installed < (3, 1) <= saved or b"weight_drop" in content):
            raise InputError(
                f"{path} would give wrong predictions here. {build_version_hint(mismatches)}"
            )
        older, newer = sorted((saved, installed))
        if older < (3, 4) <= newer and _XGBOOST_MULTIPLE_QUANTILES.search(content):
            raise InputError(
                f"{path} could give other predictions here: it has several quantiles, which "
                f"XGBoost sorts in each row from release 3.4 on. {build_version_hint(mismatches)}"
            )


def check_lightgbm_compatibility(path: Path, content: bytes) -> None:
    """Raise InputError for a LightGBM 2 random forest whose objective has a link function.

    That release did not always apply the inverse link to the mean; later ones do. `content` is a
    text model or a pickle, which contains that text.
    """
    if b"\naverage_output" not in content:
        return
    for header in _OLD_LIGHTGBM_FOREST.finditer(content):
        objective = header["objective"].decode().strip()
        if objective not in _LIGHTGBM_IDENTITY_OBJECTIVES:
            raise InputError(
                f"{path} could give wrong predictions here: it is a random forest with objective "
                f"{objective!r} in LightGBM's model format v2 or earlier, and later releases "
                "changed how such a model predicts. Train it again with the installed LightGBM."
            )


def check_sklearn_compatibility(
    path: Path, model: Any, mismatches: Sequence[VersionMismatch]
) -> None:
    """Raise InputError if a release between the two versions changed how `model` predicts."""
    for mismatch in (item for item in mismatches if item.package == "scikit-learn"):
        older, newer = sorted(map(parse_release, (mismatch.saved, mismatch.installed)))
        crossed_changes = [change for change in _SKLEARN_CHANGES if older < change.release <= newer]
        for estimator in _iter_nested_objects(model, set()) if crossed_changes else ():
            class_names = {
                base.__name__
                for base in type(estimator).__mro__
                if base.__module__.startswith("sklearn.")
            }
            for (major, minor), class_name, is_affected in crossed_changes:
                if class_name in class_names and is_affected(estimator):
                    raise InputError(
                        f"{path} could give wrong predictions here: scikit-learn {major}.{minor} "
                        f"changed how its {type(estimator).__name__} predicts. "
                        f"{build_version_hint(mismatches)}"
                    )


def _iter_nested_objects(value: Any, visited_ids: set[int]) -> Iterator[Any]:
    """Yield `value` and every object in its attributes and containers, once each."""
    if id(value) in visited_ids or isinstance(value, type):
        return
    visited_ids.add(id(value))
    children: Any = ()
    if isinstance(value, Mapping):
        children = value.values()
    elif isinstance(value, list | tuple):
        children = value
    elif isinstance(value, np.ndarray):
        children = value.flat if value.dtype == object else ()
    elif hasattr(value, "__dict__") and not isinstance(value, ModuleType):
        yield value
        children = vars(value).values()
    for child in children:
        yield from _iter_nested_objects(child, visited_ids)
