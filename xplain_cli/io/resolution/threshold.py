"""Resolving the decision threshold from --threshold or a scalar in the bundle."""

import re
from collections.abc import Mapping

import numpy as np

from xplain_cli.diagnostics import Resolution
from xplain_cli.exceptions import AmbiguityError, InputError, suggest_choice
from xplain_cli.io.resolution.interpretations import (
    Evidence,
    Interpretation,
    select_interpretation,
)
from xplain_cli.models.model import Model
from xplain_cli.models.options import ModelOptions

_THRESHOLD_WORD = re.compile(r"thresh|thres?$|thr$|cut_?off|cut_?point|operating_?point")
_POSSIBLE_THRESHOLD_WORD = re.compile(r"(^|_)(t|th|p|tau|theta|cut|boundary|operating)(_|$)")
# Words that leave "threshold" meaning the decision threshold.
_QUALIFIER = re.compile(
    r"best|opt(im\w+)?|tuned|final|chosen|selected|decision|class\w*|pred\w*|prob\w*|score|model|"
    r"config|cfg|settings|meta(data)?|info|value|f\d|youden|cut|off|point|operating|\d+"
)
# Words that make it the threshold of another step, or a metric measured at the threshold.
_OTHER_SUBJECT = re.compile(
    r"var(iance)?|corr\w*|collinear\w*|vif|iqr|z|zscore|outliers?|missing\w*|null|nan?|rare|"
    r"features?|selection|selector|importances?|coef\w*|drift|psi|skew\w*|stop\w*|tol\w*|at"
)
_METRIC = re.compile(r"auc|acc(uracy)?|precision|recall|f\d|loss|[tf]pr|sensitivity|specificity")
_MAX_THRESHOLD = 1000
"""Percentages and scorecard points may be meant as thresholds; a year, as a cutoff, is not."""
_IGNORE_HINT = "--threshold-key none to use the model's own decisions"


def resolve_threshold(model: Model, scalars: Mapping[str, float], options: ModelOptions) -> None:
    """Set `model.threshold`. `scalars` has the numbers in the model's bundle, by key."""
    key = options.threshold_key
    candidates = find_threshold_candidates(scalars)
    if options.threshold is not None:
        model.threshold = options.threshold
        resolution = Resolution("threshold", f"{options.threshold:g}", "--threshold")
    elif key == "none":
        resolution = Resolution("threshold", "the model's own", "--threshold-key")
    elif key is not None and key in scalars:
        _check_applicable(model, key, scalars[key])
        model.threshold = scalars[key]
        resolution = Resolution(
            "threshold", _describe_threshold(key, scalars[key]), "--threshold-key"
        )
    elif key is not None and scalars and not any(map(_is_threshold_key, candidates)):
        # The other model of a comparison may name its threshold, or be saved without a bundle.
        raise InputError(
            f"--threshold-key: there is no number {key!r}. {suggest_choice(key, scalars)}"
        )
    elif candidates and (model.classes or model.unit != "value"):
        model.threshold, resolution = _select_threshold(model, candidates)
    else:
        return
    if candidates or key in scalars:
        model.diagnostics.resolutions.append(resolution)
    if options.threshold is not None and not _supports_threshold(model):
        raise InputError(
            "--threshold applies to binary classifiers that give probabilities, and this model "
            "is not one. Leave it out."
        )


def find_threshold_candidates(scalars: Mapping[str, float]) -> dict[str, float]:
    """Return the `scalars` that may be the decision threshold."""
    return {key: value for key, value in scalars.items() if _is_possible_threshold(key, value)}


def _select_threshold(
    model: Model, candidates: Mapping[str, float]
) -> tuple[float | None, Resolution]:
    named = {key: value for key, value in candidates.items() if _is_threshold_key(key)}
    for key, value in named.items():
        _check_applicable(model, key, value)
    if not _supports_threshold(model):
        return None, Resolution("threshold", "the model's own", "the model takes no threshold")
    interpretations: list[Interpretation[str | None]] = [
        Interpretation(
            key,
            _describe_threshold(key, value),
            f"--threshold-key {key} to decide at {value:g}",
            np.array([value]),
        )
        for key, value in candidates.items()
    ]
    default = Interpretation[str | None](
        None, "the model's own", _IGNORE_HINT, _find_default_threshold(model)
    )
    described = " and ".join(_describe_threshold(key, value) for key, value in candidates.items())
    selected, resolution = select_interpretation(
        "threshold",
        f"The model is saved with {described}, which may be its decision threshold.",
        [*interpretations, default] if named else [default, *interpretations],
        [Evidence.from_predicate("the key's name", lambda item: item.value in named)],
    )
    return None if selected is None else candidates[selected], resolution


def _find_default_threshold(model: Model) -> np.ndarray:
    """Return [0.5], or [-1] if `predict` applies another threshold."""
    scores = model.predict(model.validation_rows)[:, 1]
    is_default = (model.predict_class_indices(model.validation_rows) == (scores > 0.5)) | (
        scores == 0.5
    )
    return np.array([0.5 if is_default.all() else -1.0])


def _supports_threshold(model: Model) -> bool:
    return len(model.classes) == 2 and model.unit == "probability"


def _check_applicable(model: Model, key: str, value: float) -> None:
    if not _supports_threshold(model):
        problem = "a threshold applies only to binary classifiers that give probabilities"
    elif not 0 <= value <= 1:
        problem = "a threshold must be a probability from 0 to 1, as --threshold P sets it"
    else:
        return
    raise AmbiguityError(
        f"The model is saved with {_describe_threshold(key, value)}, but {problem}. "
        f"Pass {_IGNORE_HINT}."
    )


def _describe_threshold(key: str, value: float) -> str:
    return f"{value:g} (key {key!r})"


def _split_words(key: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower())


def _is_threshold_key(key: str) -> bool:
    """Whether `key` means the decision threshold, as `best_threshold` does."""
    words = _split_words(key.rpartition(".")[2])
    return bool(_THRESHOLD_WORD.search("_".join(words))) and all(
        _THRESHOLD_WORD.search(word) or _QUALIFIER.fullmatch(word) for word in words
    )


def _is_possible_threshold(key: str, value: float) -> bool:
    """Whether the number is named as a threshold, or is a probability with no clear name."""
    words = _split_words(key)
    if any(map(_OTHER_SUBJECT.fullmatch, words)):
        return False
    if _is_threshold_key(key):
        return value <= _MAX_THRESHOLD
    if not 0 < value < 1 or (words and _METRIC.fullmatch(words[-1]) and "." in key):
        return False
    name = "_".join(words)
    is_unnamed = all(word.isdigit() for word in words)
    has_threshold_word = _THRESHOLD_WORD.search(name) or _POSSIBLE_THRESHOLD_WORD.search(name)
    return is_unnamed or (bool(has_threshold_word) and name != "p_value")
