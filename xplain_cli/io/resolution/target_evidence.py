"""Using --target as evidence for the interpretation that predicts the labels best."""

from collections.abc import Callable, Sequence

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.exceptions import InputError
from xplain_cli.io.resolution.interpretations import Evidence, Interpretation
from xplain_cli.io.resolution.trials import InputCandidate, predict_trial
from xplain_cli.io.tables.loading import make_explanation_data

_MAX_ROWS, _MIN_ROWS = 1000, 20
_MIN_STANDARD_ERRORS = 3


def build_target_evidence[T](get_candidate: Callable[[T], InputCandidate]) -> Evidence[T]:
    """Support an interpretation that beats a constant prediction and, significantly, the others."""

    def find_supported(interpretations: Sequence[Interpretation[T]]) -> Sequence[Interpretation[T]]:
        measured = [_measure_losses(get_candidate(item.value)) for item in interpretations]
        losses = [row_losses for row_losses in measured if row_losses is not None]
        if len(losses) < len(interpretations):
            return []
        best_losses = min(losses, key=np.mean)
        if best_losses.mean() >= 1:
            return []
        return [
            item
            for item, excess in zip(
                interpretations, (row_losses - best_losses for row_losses in losses), strict=True
            )
            if excess.mean() <= _MIN_STANDARD_ERRORS * excess.std() / np.sqrt(len(excess))
        ]

    return Evidence("the predictions fit --target better", find_supported)


def _measure_losses(candidate: InputCandidate) -> Floats | None:
    """Return squared errors of shape (sampled rows,), divided by the variance of the target."""
    model, options = candidate.model, candidate.plan.options
    if options.target is None or options.exposure or options.offset:
        return None
    try:
        data = make_explanation_data(candidate.parsed, model.classes, options)
    except InputError:
        return None
    labeled = data.rows if data.background.target is None else data.background
    assert labeled.target is not None
    indices = np.flatnonzero(~np.isnan(labeled.target).any(axis=1))
    if len(indices) < _MIN_ROWS:
        return None
    indices = indices[:: -(-len(indices) // _MAX_ROWS)]
    targets = labeled.target[indices]
    predictions = predict_trial(model, labeled.feature_matrix[indices])
    if predictions is None:
        return None
    if model.task == "classification":
        identity = np.eye(len(model.classes))
        targets = identity[targets[:, 0].astype(np.intp)]
        if model.unit != "probability":
            predictions = identity[predictions.argmax(axis=1)]
    if predictions.shape != targets.shape or not (variance := targets.var(axis=0).sum()):
        return None
    return ((predictions - targets) ** 2).sum(axis=1) / variance
