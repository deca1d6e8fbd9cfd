"""Readers of the curves in an `effects` result."""


def get_only_curve(result):
    (curve,) = result["curves"]
    return curve


def get_curve_values(curve):
    return dict(zip(curve["grid"], curve["mean"], strict=True))
