"""The background rows that a refused row is compared with."""

import numpy as np

from xplain_cli.data.dataset import Dataset
from xplain_cli.exceptions import InputError
from xplain_cli.models.adverse_outcome import AdverseOutcome
from xplain_cli.models.model import Model
from xplain_cli.stats.weights import fill_weights

_NEAR_THRESHOLD_FRACTION, _MIN_NEAR_THRESHOLD_ROWS = 0.1, 20
_PREDICTION_BATCH_SIZE = 1000


def validate_accepted_rows(model: Model, background: Dataset, outcome: AdverseOutcome) -> None:
    """Raise InputError if every background row is refused: a cause that all share would get 0."""
    batches = np.split(
        background.feature_matrix,
        range(_PREDICTION_BATCH_SIZE, len(background), _PREDICTION_BATCH_SIZE),
    )
    if all(
        outcome.is_refused(model, feature_matrix, model.predict(feature_matrix)).all()
        for feature_matrix in batches
    ):
        raise InputError(
            "Reasons compare a row with others, and every reference row is refused too. "
            "Pass --background FILE with typical rows, such as the training data."
        )


def select_near_threshold_rows(
    model: Model, background: Dataset, outcome: AdverseOutcome
) -> Dataset:
    """Select the accepted background rows that are closest to refusal, including ties."""
    validate_accepted_rows(model, background, outcome)
    predictions = model.predict(background.feature_matrix)
    accepted_indices = np.flatnonzero(
        ~outcome.is_refused(model, background.feature_matrix, predictions)
    )
    adverse_scores = outcome.direction * predictions[accepted_indices, outcome.output]
    weights = fill_weights(background.weights, len(background))
    repeats = weights / weights.min(initial=1)
    count = max(round(_NEAR_THRESHOLD_FRACTION * repeats.sum()), _MIN_NEAR_THRESHOLD_ROWS)
    order = np.argsort(-adverse_scores)
    last_index = order[: np.searchsorted(np.cumsum(repeats[accepted_indices][order]), count) + 1][
        -1
    ]
    return background.select_rows(accepted_indices[adverse_scores >= adverse_scores[last_index]])
