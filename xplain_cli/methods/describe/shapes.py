"""The shape functions of an additive model, read from its tables of scores."""

from collections.abc import Sequence

import numpy as np

from xplain_cli.data.columns import Label
from xplain_cli.methods.describe.result import (
    AdditiveDescription,
    Intercept,
    ShapeAxis,
    ShapeFunction,
)
from xplain_cli.models.fitted_terms import TermTable, TermTables


def describe_shapes(
    tables: TermTables,
    input_names: Sequence[str],
    labels: Sequence[Label | None],
    outputs: Sequence[int],
    unit: str,
) -> AdditiveDescription:
    """Describe each term for each of `outputs`, which index `labels`; the most important first."""
    # For each output, its margin and its sign. Two classes share one margin.
    is_binary = len(tables.intercept) == 1 and len(labels) == 2
    margins = {k: (0, 2 * k - 1) if is_binary else (k, 1) for k in outputs}
    shapes = [
        _describe_term(term, input_names, labels[k], margin_index, sign)
        for k, (margin_index, sign) in margins.items()
        for term in tables.terms
    ]
    intercepts = [
        Intercept(labels[k], sign * float(tables.intercept[margin_index]))
        for k, (margin_index, sign) in margins.items()
    ]
    return AdditiveDescription(unit, intercepts, sorted(shapes, key=lambda s: -s.importance))


def _describe_term(
    term: TermTable, input_names: Sequence[str], label: Label | None, margin_index: int, sign: int
) -> ShapeFunction:
    scores, weights = sign * term.scores[..., margin_index], term.training_weights
    axes = []
    for position, axis in enumerate(term.axes):
        bin_weights = np.moveaxis(weights, position, 0).reshape(weights.shape[position], -1)
        axes.append(
            ShapeAxis(
                feature=input_names[axis.input_index],
                edges=None if axis.edges is None else axis.edges.tolist(),
                levels=None if axis.categories is None else list(map(list, axis.categories)),
                shares=(bin_weights.sum(axis=1) / weights.sum()).tolist(),
            )
        )
    deviations = term.standard_deviations if len(axes) == 1 else None
    return ShapeFunction(
        text=" × ".join(axis.feature for axis in axes),
        class_=label,
        importance=float(np.average(np.abs(scores), weights=weights)),
        axes=axes,
        scores=scores.tolist(),
        standard_deviations=None if deviations is None else deviations[:, margin_index].tolist(),
    )
