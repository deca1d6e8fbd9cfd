"""Resolving the time zone of a date column with several UTC offsets."""

from dataclasses import replace
from datetime import timedelta, timezone

from xplain_cli.io.resolution.interpretations import (
    Interpretation,
    is_same_prediction,
    select_interpretation,
)
from xplain_cli.io.resolution.trials import InputCandidate, predict_trial


def resolve_time_zones(candidate: InputCandidate) -> None:
    """Keep UTC if predictions are the same in local time; otherwise raise AmbiguityError."""
    model = candidate.model
    for column_index, offsets in candidate.parsed.ambiguities.utc_offsets.items():
        column = model.columns[column_index]
        in_utc = in_local_time = predict_trial(model, model.validation_rows)
        for offset in (min(offsets), max(offsets)):
            feature_matrix = model.validation_rows.copy()
            feature_matrix[:, column_index] += offset
            local_column = replace(column, time_zone=timezone(timedelta(seconds=offset)))
            predictions = predict_trial(model, feature_matrix, {column_index: local_column})
            if not is_same_prediction(in_utc, predictions):
                in_local_time = predictions
        _, resolution = select_interpretation(
            "time_zone",
            f"{column.name!r} has several offsets from UTC, and the model depends on the clock.",
            [
                Interpretation(None, f"{column.name!r} is in UTC", "--time-zone UTC", in_utc),
                Interpretation(
                    None, "", "the local zone, as in --time-zone Europe/Paris", in_local_time
                ),
            ],
        )
        model.diagnostics.resolutions.append(resolution)
