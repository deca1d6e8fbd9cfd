"""Rejecting a model whose prediction for a row depends on the other rows in the call.

Some rows are kept, at the same indices in a batch of the same size, while the rest are replaced.
That leaves floating-point rounding and seeded noise as they were. Unseeded noise shows when the
same batch is predicted again.
"""

import numpy as np

from xplain_cli.data.columns import Bools, Floats
from xplain_cli.data.selection import make_even_indices
from xplain_cli.exceptions import InputError
from xplain_cli.io.resolution.trials import predict_trial
from xplain_cli.models.model import Model

_MIN_ROWS, _MAX_ROWS = 32, 256
_DISTINCT_FILLER_ROWS = 6
_ISOLATED_ROWS = 8
_REPEAT_COUNT = 8
_MIN_NOISE_RATIO = 6


def check_row_independence(model: Model) -> None:
    """Raise InputError if a row's prediction changes when the other rows are replaced."""
    rng = np.random.default_rng(0)
    row_count = min(max(len(model.validation_rows), _MIN_ROWS), _MAX_ROWS)
    rows = model.validation_rows[np.resize(rng.permutation(len(model.validation_rows)), row_count)]
    expected = predict_trial(model, rows)
    if expected is None:
        return
    tolerance = 2e-5 * np.abs(expected).max() + 1e-4 * np.ptp(expected, axis=0).max()
    repeated = predict_trial(model, rows)
    if repeated is not None and np.abs(repeated - expected).max() > tolerance:
        model.diagnostics.notes.append(
            "The model's predictions are random, so results vary between runs."
        )
    mask = rng.random(row_count) < 0.5
    ranking = np.argsort(expected[:, -1], kind="stable")
    for is_kept in (mask, ~mask):
        # Rows with extreme predictions move a batch's statistics most.
        for filler_indices in (ranking[:_DISTINCT_FILLER_ROWS], ranking[-_DISTINCT_FILLER_ROWS:]):
            changed_rows = np.where(
                is_kept[:, None], rows, rows[rng.choice(filler_indices, row_count)]
            )
            actual = predict_trial(model, changed_rows)
            if actual is not None and np.abs(actual - expected)[is_kept].max() > tolerance:
                _check_difference_is_noise(model, rows, changed_rows, is_kept, tolerance)
    # Half of a batch still holds every category, which hides codes assigned within the batch.
    for index in ranking[make_even_indices(row_count, _ISOLATED_ROWS)]:
        is_kept = np.arange(row_count) == index
        changed_rows = np.repeat(rows[is_kept], row_count, axis=0)
        actual = predict_trial(model, changed_rows)
        if actual is not None and np.abs(actual - expected)[is_kept].max() > tolerance:
            _check_difference_is_noise(model, rows, changed_rows, is_kept, tolerance)


def _check_difference_is_noise(
    model: Model, rows: Floats, changed_rows: Floats, is_kept: Bools, tolerance: float
) -> None:
    samples = []
    for trial_rows in (rows, changed_rows):
        trials = [predict_trial(model, trial_rows) for _ in range(_REPEAT_COUNT)]
        if any(trial is None for trial in trials):
            return
        samples.append(np.array(trials)[:, is_kept])
    before, after = (sample.mean(axis=0) for sample in samples)
    # Some row's few draws may agree by chance, so the noisiest row sets the scale for all.
    noise = max(sample.std(axis=0).max() for sample in samples)
    differences = np.abs(after - before)
    if differences.max() > tolerance + _MIN_NOISE_RATIO * noise / np.sqrt(_REPEAT_COUNT / 2):
        index = differences.argmax()
        raise InputError(
            "The model's prediction for a row depends on the other rows in the same call: one row "
            f"got {before.flat[index]:.6g}, and {after.flat[index]:.6g} among other rows. Such a "
            "prediction has no explanation of its own. Compute statistics such as means, medians "
            "and ranks in fit(), not in transform() or predict(), or add them to the table as "
            "columns."
        )
