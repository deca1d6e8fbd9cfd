"""Resolve --class, and other options that name a class, to prediction columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xplain_cli.data.categories import find_category_index
from xplain_cli.data.columns import Floats, Ints, Label
from xplain_cli.exceptions import InputError, format_list
from xplain_cli.models.base import BaseModel


def find_label_index(text: str, labels: Sequence[Label | None], flag: str) -> int:
    """Return the index in `labels` of `text`, the value of the option `flag`."""
    index = find_category_index(text, labels)
    if index is not None:
        return index
    if not labels or labels[0] is None:
        raise InputError(f"{flag} does not apply: the model has a single output. Leave it out.")
    raise InputError(f"{flag}: the model has no class {text!r}. Choose from {format_list(labels)}.")


def select_outputs(model: BaseModel, class_: str | None) -> list[int]:
    """Return the prediction columns that a global result explains.

    The default is the second class of a binary classifier, and otherwise every column.
    """
    if class_ is None and model.task == "classification" and len(model.classes) == 2:
        return [1]
    if class_ is None or (class_ == "all" and "all" not in model.labels):
        return list(range(len(model.labels)))
    return [find_label_index(class_, model.labels, "--class")]


def select_row_outputs(
    model: BaseModel, class_: str | None, feature_matrix: Floats, predictions: Floats
) -> Ints:
    """Return rows × outputs: the prediction columns to explain for each row.

    With more than two classes, the default is each row's predicted class.
    """
    if class_ is None and len(model.classes) > 2:
        return model.predict_class_indices(feature_matrix, predictions)[:, None]
    return np.tile(select_outputs(model, class_), (len(feature_matrix), 1))


def predict_explained_rows(
    model: BaseModel, class_: str | None, feature_matrix: Floats
) -> tuple[Floats, list[Any], Ints]:
    """Return the predictions (rows × all outputs), the decisions and `select_row_outputs`."""
    predictions = model.predict(feature_matrix)
    decisions = model.predict_decisions(feature_matrix, predictions)
    return predictions, decisions, select_row_outputs(model, class_, feature_matrix, predictions)
