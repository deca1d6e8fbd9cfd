"""A measured value with its confidence interval."""

import msgspec


class Estimate(msgspec.Struct, frozen=True):
    """A value and the bounds of its 95% confidence interval."""

    value: float
    low: float
    high: float
