"""Exclusion of unselected rows from a report, which is meant to be distributed."""

from dataclasses import replace

import numpy as np

from xplain_cli.data.dataset import ExplanationData
from xplain_cli.methods.surrogate.result import SurrogateResult
from xplain_cli.results.result import Result


def has_unselected_rows(data: ExplanationData) -> bool:
    """Return whether the background contains any row other than the selected ones."""
    rows, background = data.rows, data.background
    if len(rows) != len(background):
        return data.has_explicit_background or len(rows) < len(background)
    return data.has_explicit_background and not (
        np.array_equal(rows.ids, background.ids)
        and np.array_equal(rows.feature_matrix, background.feature_matrix, equal_nan=True)
    )


def anonymize_background(data: ExplanationData) -> ExplanationData:
    """Replace the background's ids with row indices, so that no error message can quote one."""
    indices = np.arange(len(data.background))
    return replace(data, background=replace(data.background, ids=indices))


def remove_row_ids(result: Result) -> None:
    """Remove the references to individual rows from a global result, in place."""
    if isinstance(result, SurrogateResult):
        for fidelity in (result.fidelity, *result.comparison):
            fidelity.worst_rows = []


def describe_omission(listed_rows: str) -> str:
    """Return the skip reason of a method that would identify `listed_rows`."""
    return (
        f"It lists {listed_rows} from outside the selected rows, with their ids and values. "
        "To add it, pass --include-background-rows."
    )
