"""Sorting importances into the entries of a result."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import UNSET

from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.methods.importance.result import Importance
from xplain_cli.models.model import Model
from xplain_cli.results.result import Explains


def rank_importances(
    model: Model,
    data: ExplanationData,
    outputs: Sequence[int],
    means: Floats,
    stds: Floats | None,
    signed_means: Floats | None = None,
) -> dict[str, Any]:
    """Return the fields `importances` and `by_class`, each with the largest entry first.

    The arrays have shape (groups, 1), or (groups, 1 + outputs) with several outputs; column 0 holds
    the overall value. A NaN in `signed_means` is omitted.
    """
    labels = [Explains.from_model(model, outputs).class_, *(model.labels[k] for k in outputs)]

    def build_entry(index: tuple[int, int]) -> Importance:
        signed_mean = np.nan if signed_means is None else float(signed_means[index])
        return Importance(
            feature=data.groups[index[0]].name,
            class_=labels[index[1]],
            mean=float(means[index]) + 0.0,
            std=None if stds is None else float(stds[index]),
            signed_mean=UNSET if np.isnan(signed_mean) else signed_mean,
        )

    overall, *by_class = (
        [
            build_entry((group_index, output_index))
            for group_index in np.argsort(-means[:, output_index], kind="stable").tolist()
        ]
        for output_index in range(means.shape[1])
    )
    return {"importances": overall, "by_class": [entry for group in by_class for entry in group]}
