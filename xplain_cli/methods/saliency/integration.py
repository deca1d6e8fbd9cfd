"""Integrated gradients with as many steps as their completeness needs."""

from typing import Any

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.methods.saliency.attribution import Attributor
from xplain_cli.models.networks.attribution_maps import AttributionEntry

_STEP_COUNTS = (50, 150, 450)
_COMPLETENESS_TOLERANCE, _COMPLETENESS_WARNING_THRESHOLD = 0.02, 0.05


def integrate_adaptively(
    attributor: Attributor, inputs: Floats, targets: Any, baselines: Floats, steps: int | None
) -> tuple[Floats, list[dict[str, Any]]]:
    """Return attributions in the shape of `inputs`, and each input's additional result fields.

    Unless `steps` is given, inputs whose values do not add up are repeated with more steps.
    """
    base = attributor.predict_quantity(baselines, targets)
    change = attributor.predict_quantity(inputs, targets) - base
    values = np.zeros(inputs.shape)
    errors, step_counts = np.zeros((2, len(inputs)))
    rows = np.arange(len(inputs))
    for step_count in [steps] if steps else _STEP_COUNTS:
        attributions = attributor.compute_integrated_gradients(
            inputs[rows], targets[rows], baselines[rows], step_count
        )
        values[rows], step_counts[rows] = attributions, step_count
        errors[rows] = attributions.reshape(len(rows), -1).sum(axis=1) - change[rows]
        relative_errors = _compute_relative_error(errors[rows], change[rows], base[rows])
        rows = rows[relative_errors > _COMPLETENESS_TOLERANCE]
        if not len(rows):
            break
    fields = zip(base.tolist(), errors.tolist(), step_counts.tolist(), strict=True)
    return values, [
        {"base_value": base_value, "completeness_error": error, "steps": int(step_count)}
        for base_value, error, step_count in fields
    ]


def measure_completeness_error(entry: AttributionEntry) -> float:
    """Return the completeness error of `entry` as a fraction of the change in its prediction."""
    base = entry.extra_fields["base_value"]
    # If attributions cancel, the change is near zero, so the largest one sets the scale.
    magnitude = max(abs(entry.prediction - base), np.abs(entry.values).max())
    return float(_compute_relative_error(entry.extra_fields["completeness_error"], magnitude, base))


def check_completeness(max_error: float | None) -> list[str]:
    """Return a warning if the largest `measure_completeness_error` is too large."""
    if max_error is None or max_error <= _COMPLETENESS_WARNING_THRESHOLD:
        return []
    return [
        f"Some values miss the change in the output by up to {max_error:.0%}; see each row's "
        "completeness_error. More --steps would bring them closer."
    ]


def _compute_relative_error(error: Any, change: Any, base: Any) -> Any:
    """Divide `error` by `change`, with a floor of 1e-4 × `base` for float32 rounding."""
    return np.abs(error) / (np.abs(change) + 1e-4 * np.abs(base) + 1e-12)
