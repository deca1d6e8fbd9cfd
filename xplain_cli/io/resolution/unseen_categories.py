"""Reporting categories in DATA that --background lacks, where the model stores none."""

import numpy as np

from xplain_cli.io.resolution.interpretations import is_same_prediction
from xplain_cli.io.resolution.trials import InputCandidate, predict_trial
from xplain_cli.io.tables.unseen_categories import report_unseen_categories

_MAX_EXPECTED_FRACTION = 0.5


def report_categories_absent_from_background(candidate: InputCandidate) -> None:
    """Add a warning or a note to the model for each column with such categories."""
    model, parsed = candidate.model, candidate.parsed
    if len(parsed.tables) == 1:
        return
    for column_index, column in enumerate(model.columns):
        if column.kind != "category" or column.fitted_category_count:
            continue
        background_codes, codes = (
            matrix[~np.isnan(matrix[:, column_index]), column_index].astype(np.intp)
            for matrix in (parsed.background, parsed.data)
        )
        counts = np.bincount(background_codes, minlength=len(column.categories))
        unseen_codes = codes[counts[codes] == 0]
        # Good-Turing: new rows bring new categories at the rate of those that occur only once.
        expected_fraction = (
            (counts == 1).sum() / len(background_codes) if len(background_codes) else 1.0
        )
        if not len(unseen_codes) or expected_fraction > _MAX_EXPECTED_FRACTION:
            continue
        unseen = report_unseen_categories(
            parsed.tables[-1].scan.table.name,
            column.name,
            column.categories,
            unseen_codes.astype(float),
            len(parsed.data),
            "the background lacks",
            expected_fraction,
        )
        if not unseen.needs_attention:
            model.diagnostics.notes.append(unseen.text)
        elif _has_prediction_effect(
            candidate, column_index, int(unseen_codes[0]), np.flatnonzero(counts)
        ):
            model.diagnostics.warnings.append(unseen.text)


def _has_prediction_effect(
    candidate: InputCandidate, column_index: int, unseen_code: int, background_codes: np.ndarray
) -> bool:
    """Whether the unseen category changes predictions; it does not in a dropped column."""
    unseen_rows = candidate.model.validation_rows.copy()
    background_rows = candidate.model.validation_rows.copy()
    unseen_rows[:, column_index] = unseen_code
    background_rows[:, column_index] = np.resize(background_codes, len(background_rows))
    return not is_same_prediction(
        predict_trial(candidate.model, unseen_rows), predict_trial(candidate.model, background_rows)
    )
