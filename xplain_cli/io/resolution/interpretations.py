"""Selecting among interpretations of an input: by agreement, by evidence, or else an error."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.diagnostics import Resolution
from xplain_cli.exceptions import AmbiguityError


@dataclass(frozen=True, eq=False)
class Interpretation[T]:
    """One way to read an ambiguous input, with its trial predictions."""

    value: T
    description: str
    """The interpretation as the result records it."""
    hint: str
    """The option that selects it, worded to follow "Pass"."""
    predictions: Floats | None
    """(rows, outputs) on trial rows that all interpretations share. None if the model fails."""


@dataclass(frozen=True)
class Evidence[T]:
    """A test that supports some interpretations over others."""

    description: str
    find_supported: Callable[[Sequence[Interpretation[T]]], Sequence[Interpretation[T]]]
    """Returns the supported interpretations. Evidence that supports none or all is neutral."""

    @classmethod
    def from_predicate(
        cls, description: str, is_supported: Callable[[Interpretation[T]], bool]
    ) -> Evidence[T]:
        return cls(description, lambda interpretations: list(filter(is_supported, interpretations)))


def select_interpretation[T](
    subject: str,
    question: str,
    interpretations: Sequence[Interpretation[T]],
    evidence: Sequence[Evidence[T]] = (),
) -> tuple[T, Resolution]:
    """Narrow `interpretations` by each item of `evidence`, strongest first, until the rest agree.

    Of interpretations that agree, the first is selected. If several remain, AmbiguityError is
    raised, with a message that starts with `question`.
    """
    failure = Evidence[T].from_predicate(
        "the model fails under the other reading", lambda item: item.predictions is not None
    )
    reason = "the readings predict the same"
    for item in (failure, *evidence):
        if _is_unambiguous(interpretations):
            break
        supported = item.find_supported(interpretations)
        if 0 < len(supported) < len(interpretations):
            interpretations, reason = supported, item.description
    if not _is_unambiguous(interpretations):
        hint = ", or ".join(item.hint for item in interpretations)
        raise AmbiguityError(f"{question} Pass {hint}.")
    return interpretations[0].value, Resolution(subject, interpretations[0].description, reason)


def is_same_prediction(first: Floats | None, second: Floats | None) -> bool:
    """Whether the predictions are equal up to float32 rounding, or both are None."""
    if first is None or second is None:
        return first is second
    if first.shape != second.shape:
        return False
    return bool(np.abs(first - second).max() <= 1e-6 * np.abs(first).max())


def _is_unambiguous[T](interpretations: Sequence[Interpretation[T]]) -> bool:
    first, *others = interpretations
    return all(is_same_prediction(first.predictions, other.predictions) for other in others)
