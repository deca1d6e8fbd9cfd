"""The meaning of an array model's raw outputs: detection, validation and conversion."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import log_softmax, logsumexp

from xplain_cli.data.arrays import ArrayDataset
from xplain_cli.data.categories import find_category_index
from xplain_cli.data.columns import Floats, Ints, Label
from xplain_cli.exceptions import InputError, format_list, suggest_choice
from xplain_cli.models.adapters.base import OutputSpec

UNDECLARED_OUTPUTS_NOTE = (
    "The model's outputs are not probabilities, so they are explained as they are. For a "
    "classifier's probabilities, pass --outputs logits."
)
_FLOAT32_TOLERANCE, _FLOAT16_TOLERANCE = 1e-5, 1e-2
_MAX_LISTED_LABELS = 8


@dataclass(frozen=True, kw_only=True)
class NetworkOutputSpec(OutputSpec):
    """An `OutputSpec` that also converts raw outputs of shape (rows, `output_count`)."""

    kind: str
    """A value of --outputs, or `scores`: uncalibrated outputs whose argmax is the class."""
    output_count: int
    labels: tuple[Label | None, ...]
    """One label per output; a binary classifier with one output has two."""
    threshold: float | None = None
    is_undeclared: bool = False
    """Whether the outputs may be either logits or values, which give the same attributions."""

    @classmethod
    def from_kind(
        cls,
        kind: str,
        output_count: int,
        labels: tuple[Any, ...],
        threshold: float | None = None,
        is_undeclared: bool = False,
    ) -> NetworkOutputSpec:
        """Derive the task, unit and classes from `kind`."""
        return cls(
            "regression" if kind == "values" else "classification",
            {"values": "value", "scores": "decision_score"}.get(kind, "probability"),
            () if kind == "values" else labels,
            kind=kind,
            output_count=output_count,
            labels=labels,
            threshold=threshold,
            is_undeclared=is_undeclared,
        )

    def add_output_names(self) -> NetworkOutputSpec:
        """Return a copy for which `Model.labels` has the labels of several independent outputs."""
        names: Any = self.labels if not self.is_classifier and self.output_count > 1 else ()
        return replace(self, output_names=names)

    def check_labels(self, labels: Floats) -> None:
        """Raise if undeclared outputs would be scored as values against class indices."""
        distinct = np.unique(labels[~np.isnan(labels)])
        are_classes = (
            len(distinct) and np.isin(distinct, np.arange(max(2, self.output_count))).all()
        )
        if self.is_undeclared and not self.is_classifier and are_classes:
            raise InputError(
                f"The labels ({format_list(distinct.astype(int).tolist())}) may be classes, and "
                "the model's outputs may be logits. Pass --outputs logits for a classifier, or "
                "--outputs values for a regressor."
            )

    def encode_labels(self, inputs: ArrayDataset) -> Floats:
        """Return each input's class index or a regressor's value, with NaN where it has none."""
        if not self.is_classifier:
            values = inputs.read_numeric_labels()
            self.check_labels(values)
            return values
        labels = inputs.labels.tolist()
        indices = {
            label: self.find_class_index(label, "Labels")
            for label in dict.fromkeys(labels)
            if label is not None
        }
        return np.array([indices.get(label, np.nan) for label in labels], float)

    @property
    def is_classifier(self) -> bool:
        return self.task == "classification"

    @property
    def has_probabilities(self) -> bool:
        return self.unit == "probability"

    def to_scores(self, raw: Floats) -> Floats:
        """Return the raw outputs with one column per label, shape (rows, labels)."""
        if self.output_count == len(self.labels):
            return raw
        return np.hstack([(self.kind == "probabilities") - raw, raw])

    def to_probabilities(self, raw: Floats) -> Floats:
        """Return class probabilities, shape (rows, labels)."""
        if self.kind == "probabilities":
            return self.to_scores(raw)
        return np.exp(self.to_log_probabilities(raw))

    def to_predictions(self, raw: Floats) -> Floats:
        """Return probabilities where they are known and otherwise scores, shape (rows, labels)."""
        return self.to_probabilities(raw) if self.has_probabilities else self.to_scores(raw)

    def to_log_probabilities(self, raw: Floats) -> Floats:
        """Return log-probabilities, shape (rows, labels)."""
        if self.kind == "logits":
            return log_softmax(self.to_scores(raw) * self.logit_scale, axis=1)
        return (
            np.log(np.maximum(self.to_scores(raw), 1e-30)) if self.kind == "probabilities" else raw
        )

    @property
    def logit_scale(self) -> float:
        """0.5 for a single logit z, since sigmoid(z) = softmax(-z/2, z/2)[1]; otherwise 1."""
        return self.output_count / len(self.labels)

    def to_class_indices(self, raw: Floats) -> Ints:
        """Return each row's predicted class index, applying `threshold` if set."""
        if self.threshold is None:
            return self.to_scores(raw).argmax(axis=1)
        return (self.to_probabilities(raw)[:, 1] >= self.threshold).astype(np.intp)

    def to_decisions(self, raw: Floats) -> list[Any]:
        """Return each row's predicted label, or a regressor's values."""
        if self.is_classifier:
            return [self.labels[k] for k in self.to_class_indices(raw).tolist()]
        return (raw[:, 0] if self.output_count == 1 else raw).tolist()

    def find_class_index(self, text: str, source: str) -> int:
        """Return the index of the label `text`; `source` names its origin in the error.

        `text` may also be one synonym in a label such as `tabby, tabby cat`, or the index itself
        where no label is a number.
        """
        class_index = find_category_index(text, self.labels)
        if class_index is not None:
            return class_index
        synonyms = [_split_synonyms(label) for label in self.labels]
        matches = [k for k, names in enumerate(synonyms) if _normalize_name(text) in names]
        if len(matches) > 1:
            raise InputError(
                f"{source}: {text!r} matches {format_list(self.labels[k] for k in matches)}. Give "
                "one of these in full."
            )
        if matches:
            return matches[0]
        are_names = all(isinstance(label, str) and not label.isdecimal() for label in self.labels)
        if are_names and text in map(str, range(len(self.labels))):
            return int(text)
        hint = f"Its outputs are {format_list(self.labels)}; name them with --classes."
        if are_names and len(self.labels) > _MAX_LISTED_LABELS:
            hint = suggest_choice(text, chain.from_iterable(synonyms))
        raise InputError(f"{source}: the model has no class {text!r}. {hint}")

    def select_output_indices(self, class_: str | None) -> list[int] | None:
        """Return the outputs to explain for every row, or None for each row's predicted class."""
        if class_ is None and self.is_classifier:
            return [1] if len(self.labels) == 2 else None
        if class_ is None or (class_ == "all" and "all" not in self.labels):
            return list(range(len(self.labels)))
        return [self.find_class_index(class_, "--class")]

    def count_targets(self, class_: str | None) -> int:
        """Return the number of outputs that are explained for each row."""
        return len(self.select_output_indices(class_) or [0])


def resolve_output_spec(
    raw: Floats,
    declared: str,
    classes: Sequence[Label],
    assume_classifier: bool,
    threshold: float | None = None,
) -> NetworkOutputSpec:
    """Detect probabilities in `raw`, and validate the `declared` --outputs against them.

    Logits are indistinguishable from a regressor's values, so no softmax is applied unless
    declared. With `assume_classifier`, several undeclared outputs are treated as class scores.
    """
    output_count = raw.shape[1]
    detected = _detect_output_kind(raw, _FLOAT32_TOLERANCE)
    kind = declared
    if declared == "auto":
        kind = detected or (
            "scores" if len(classes) > 1 or (assume_classifier and output_count > 1) else "values"
        )
    elif declared != "values" and not _is_consistent_with_outputs(declared, detected, raw):
        hint = f"--outputs {detected}" if detected else "--outputs logits or --outputs values"
        raise InputError(
            f"--outputs {declared} does not fit the model, whose outputs range from "
            f"{raw.min():.3g} to {raw.max():.3g}{f' and are {detected}' if detected else ''}. "
            f"Pass {hint}."
        )
    if kind == "scores" and output_count == 1 and not assume_classifier:
        raise InputError(
            "The model has one output, which could be a logit or a probability. Declare it with "
            "--outputs."
        )
    label_count = 2 if output_count == 1 and kind != "values" else output_count
    if classes and len(classes) != label_count:
        raise InputError(
            f"The model has {label_count} classes or outputs, but {len(classes)} are named: "
            f"{format_list(classes)}. Give --classes one name for each, in order."
        )
    labels = tuple(classes) or (tuple(range(label_count)) if label_count > 1 else (None,))
    output_spec = NetworkOutputSpec.from_kind(
        kind, output_count, labels, threshold, is_undeclared=declared == "auto" and detected is None
    )
    if threshold is not None and not (label_count == 2 and output_spec.has_probabilities):
        raise InputError(
            "--threshold applies to binary classifiers that give probabilities. Omit it, or "
            "declare the output type with --outputs."
        )
    return output_spec


def read_class_names(classes_option: str | None) -> tuple[Label, ...]:
    """Parse --classes: names with commas between, or a file with one name per line."""
    if classes_option is None:
        return ()
    try:
        lines = (
            classes_option.split(",")
            if "," in classes_option
            else Path(classes_option).read_text("utf-8-sig").split("\n")
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"--classes: cannot read the file {classes_option}. Give names as A,B or a UTF-8 file "
            "with one name per line."
        ) from error
    return make_unique_labels([line.strip() for line in lines if line.strip()])


def make_unique_labels(names: Sequence[str]) -> tuple[Label, ...]:
    """Give duplicate names, as in ImageNet, their index as a suffix."""
    counts = Counter(names)
    return tuple(f"{name} ({k})" if counts[name] > 1 else name for k, name in enumerate(names))


def _split_synonyms(label: Label | None) -> list[str]:
    """Split a label at its commas, without the suffix that `make_unique_labels` adds."""
    return [_normalize_name(name) for name in re.sub(r" \(\d+\)$", "", str(label)).split(",")]


def _normalize_name(name: str) -> str:
    return name.replace("_", " ").strip().casefold()


def _detect_output_kind(raw: Floats, tolerance: float) -> str | None:
    if raw.shape[1] == 1:
        return None
    if raw.min() >= 0 and np.abs(raw.sum(axis=1) - 1).max() < tolerance:
        return "probabilities"
    return "log-probabilities" if np.abs(logsumexp(raw, axis=1)).max() < tolerance else None


def _is_consistent_with_outputs(declared: str, detected: str | None, raw: Floats) -> bool:
    if declared == "logits":
        return detected != "probabilities"  # log-probabilities are logits too
    if declared == "probabilities" and raw.shape[1] == 1:
        return bool(raw.min() >= 0 and raw.max() <= 1)
    return declared == _detect_output_kind(raw, _FLOAT16_TOLERANCE)
