"""The loss that an estimator was trained to minimize, in library-neutral terms."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

type ObjectiveKind = Literal[
    "unknown",
    "squared_error",
    "absolute_error",
    "huber",
    "squared_log_error",
    "absolute_percentage_error",
    "poisson",
    "gamma",
    "tweedie",
    "quantile",
    "expectile",
    # Two outputs: the target's mean, then its variance (in XGBoost, the logarithm of that).
    "mean_variance",
    # A regressor of a fraction in [0, 1].
    "cross_entropy",
    # A higher prediction means an earlier event. A negative training label is a censored time.
    "cox",
    # A higher prediction means a later event.
    "aft",
    "ranking",
    "binary",
    "multi_class",
    "multi_label",
]


@dataclass(frozen=True)
class Objective:
    """A training loss with its parameters."""

    kind: ObjectiveKind = "unknown"
    name: str | None = field(default=None, compare=False)
    """The library's own name for it, for messages."""
    power: float | None = None
    """The variance power of `poisson` (1), `gamma` (2) and `tweedie`."""
    levels: tuple[float, ...] = ()
    """For `quantile` and `expectile`: the level of each output column."""


def make_objective(
    kind: ObjectiveKind, name: str | None, power: float | None = None, levels: Iterable[float] = ()
) -> Objective:
    """Keep only the parameters that `kind` has. Tweedie powers 0, 1 and 2 get their own kinds."""
    if kind == "tweedie":
        special_cases: dict[float | None, ObjectiveKind] = {
            0: "squared_error",
            1: "poisson",
            2: "gamma",
        }
        kind = special_cases.get(power, kind)
    power = {"poisson": 1.0, "gamma": 2.0, "tweedie": power}.get(kind)
    has_levels = kind in ("quantile", "expectile")
    return Objective(kind, name, power, tuple(map(float, levels)) if has_levels else ())
