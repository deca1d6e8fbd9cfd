"""Classifiers that assign several binary labels to a row, as one output for each label."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xplain_cli.data.columns import Bools, Floats
from xplain_cli.exceptions import InputError


def get_label_classes(estimator: Any) -> Sequence[Any] | None:
    """The classes of each label, where `classes_` lists them separately."""
    classes = getattr(estimator, "classes_", None)
    return list(classes) if classes is not None and np.ndim(classes[0]) else None


def validate_binary_labels(estimator: Any, predicted_labels: np.ndarray) -> None:
    """Raise `InputError` if a label has more than two classes."""
    label_classes = get_label_classes(estimator)
    if label_classes is None:
        is_binary = bool(np.isin(predicted_labels, (0, 1)).all())
    else:
        is_binary = all(len(classes) <= 2 for classes in label_classes)
    if not is_binary:
        raise InputError(
            "The model predicts several labels for each row, and some have more than 2 classes. "
            "xplain explains several labels only if each is binary. Save and explain one of its "
            "single-label estimators."
        )


def get_positive_classes(estimator: Any) -> list[Any] | None:
    """For each label, the class that means assigned: the second of two, or else 1."""
    label_classes = get_label_classes(estimator)
    if label_classes is None:
        return None
    return [classes[1] if len(classes) == 2 else 1 for classes in label_classes]


def to_indicator_matrix(estimator: Any, predicted_labels: np.ndarray) -> Bools:
    """Convert the output of `predict` to rows × labels: whether each label is assigned."""
    positive_classes = get_positive_classes(estimator) or 1
    labels = predicted_labels.reshape(len(predicted_labels), -1)
    return labels == np.array(positive_classes, dtype=object)


def predict_label_probabilities(estimator: Any, inputs: Any) -> Floats:
    """Rows × labels. Forests and MultiOutputClassifier return a rows × classes matrix per label."""
    probabilities = estimator.predict_proba(inputs)
    if np.ndim(probabilities[0]) < 2:
        return probabilities
    last_columns = np.column_stack([np.asarray(matrix)[:, -1] for matrix in probabilities])
    return last_columns * find_assignable_labels(estimator)


def find_assignable_labels(estimator: Any) -> Bools:
    """False for a label that no training row had, whose only column is that of class 0."""
    label_classes = get_label_classes(estimator) or [(0, 1)]
    return np.array([len(classes) == 2 or classes[0] == 1 for classes in label_classes])
