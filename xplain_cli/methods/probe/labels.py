"""The labels that probes predict."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xplain_cli import parallel
from xplain_cli.data.arrays import ArrayDataset
from xplain_cli.data.columns import Ints
from xplain_cli.exceptions import InputError, format_list
from xplain_cli.models.networks.array_model import ArrayModel


def label_with_predictions(model: ArrayModel, inputs: ArrayDataset) -> ArrayDataset:
    """Return `inputs` with the classifier's decisions as their labels."""
    if not model.output_spec.is_classifier:
        raise InputError(
            "A probe needs labels. Put images in a subdirectory for each label, or name the "
            "label's column with --target; or pass --outputs logits to probe for a classifier's "
            "decisions."
        )

    def predict_chunk(chunk_slice: slice) -> list[str]:
        return [
            str(label)
            for label in model.output_spec.to_decisions(model.predict(inputs.read(chunk_slice)))
        ]

    chunks = parallel.map_chunks(predict_chunk, len(inputs), max(8, model.batch_size), "Decisions")
    return replace(inputs, labels=np.array([label for c in chunks for label in c], dtype=object))


def drop_rare_labels(
    labels: NDArray[Any], fold_count: int, item_noun: str, groups: Ints | None = None
) -> tuple[Ints, list[str]]:
    """Return the indices of the `labels` that occur in at least `fold_count` groups, and a note.

    Without `groups`, each input is a group.
    """
    pairs = zip(labels.tolist(), range(len(labels)) if groups is None else groups, strict=True)
    counts = Counter(label for label, _ in dict.fromkeys(pairs))
    rare = [label for label, count in counts.items() if count < fold_count]
    if len(counts) - len(rare) < 2:
        raise InputError(
            f"A probe needs two labels with at least {fold_count} {item_noun}s each, "
            f"and the most frequent are {format_list(counts.most_common(3))}. Give more data, "
            "labels that are classes, or fewer --folds."
        )
    note = f"Labels with fewer than {fold_count} {item_noun}s were left out: {format_list(rare)}."
    return np.flatnonzero([counts[label] >= fold_count for label in labels]), [note] if rare else []
