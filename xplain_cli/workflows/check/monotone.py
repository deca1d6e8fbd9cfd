"""Rules that a feature's partial dependence is monotone over its whole range."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.groups import FeatureGroup, resolve_columns
from xplain_cli.exceptions import InputError, format_list
from xplain_cli.models.model import Model
from xplain_cli.models.output_selection import select_outputs
from xplain_cli.results.result import Explains
from xplain_cli.results.summary import format_amount
from xplain_cli.stats.weights import fill_weights
from xplain_cli.workflows.check.coverage import find_column_gaps
from xplain_cli.workflows.check.interventions import (
    Intervention,
    collect_candidate_values,
    describe_partial_coverage,
    select_values,
)
from xplain_cli.workflows.check.options import CheckOptions
from xplain_cli.workflows.check.outcomes import (
    Rule,
    RuleEvaluation,
    format_percent,
    select_example_ids,
)
from xplain_cli.workflows.check.result import CheckOutcome

_MAX_GRID_SIZE, _MAX_TREE_GRID_SIZE = 100, 500
_RELATIVE_TOLERANCE = 1e-6


def make_monotone_rules(
    model: Model, data: ExplanationData, options: CheckOptions
) -> Iterator[Rule]:
    """Yield a rule for each column of --increasing and --decreasing."""
    for direction, requested_names in (
        ("increasing", options.increasing),
        ("decreasing", options.decreasing),
    ):
        for j in resolve_columns(requested_names, data.columns, f"--{direction}"):
            group = FeatureGroup(data.columns[j].name, (j,))
            if len(select_outputs(model, options.class_)) > 1:
                raise InputError(
                    f"--{direction} needs one of {format_list(model.labels)}. Choose with --class."
                )
            data.validate_background(1, f"--{direction}")
            values = _collect_sorted_values(data, group, f"--{direction}")
            yield partial(_evaluate_monotonicity, model, data, options, group, values, direction)


def _collect_sorted_values(data: ExplanationData, group: FeatureGroup, flag: str) -> Floats:
    column, values = data.columns[group.column_indices[0]], collect_candidate_values(data, group)
    if any(isinstance(category, str) for category in column.categories):
        raise InputError(
            f"{flag}: the categories of {column.name!r} have no order. Name a number or a date."
        )
    values = values[~np.isnan(values[:, 0])]
    if len(values) < 2:
        raise InputError(
            f"{flag}: {column.name!r} has no two values in these rows. Pass a --background that "
            "has more."
        )
    if column.kind == "category":
        return values[np.argsort([column.categories[int(code)] for code in values[:, 0]])]
    return values


def _evaluate_monotonicity(
    model: Model,
    data: ExplanationData,
    options: CheckOptions,
    group: FeatureGroup,
    candidate_values: Floats,
    direction: str,
) -> RuleEvaluation:
    (output,) = select_outputs(model, options.class_)
    sign = 1 if direction == "increasing" else -1
    uses_tree_grid = len(candidate_values) > _MAX_GRID_SIZE and model.capabilities.trees
    default_count = _MAX_TREE_GRID_SIZE if uses_tree_grid else _MAX_GRID_SIZE
    values, is_exhaustive = select_values(
        model, data, group, candidate_values, options.max_values, default_count
    )
    intervention = Intervention.from_group(model, data, group, values)
    weights = fill_weights(data.rows.weights, len(data.rows))
    compute_chunk = partial(_compute_chunk_curves, intervention, weights, output, sign)
    chunks = parallel.map_chunks(
        compute_chunk, len(data.rows), intervention.predictor.rows_per_chunk, "Monotone"
    )
    curve = np.sum([sums for sums, _ in chunks], axis=0) / weights.sum()
    tolerance, limit = _RELATIVE_TOLERANCE * np.abs(curve).max(), options.max_reversal
    drops = np.maximum.accumulate(curve) - curve
    row_drops = np.concatenate([chunk_drops for _, chunk_drops in chunks])
    row_drops *= row_drops > tolerance
    reversal = float(drops.max()) if drops.max() > tolerance else 0.0
    verb = "falls" if sign > 0 else "rises"
    finding = f"never {verb}"
    if reversal:
        ends = curve[: drops.argmax()].argmax(), drops.argmax()
        start, end = (
            data.columns[group.column_indices[0]].format_value(values[k, 0]) for k in ends
        )
        finding = f"{verb} by {format_amount(reversal)} between {start} and {end}"
    coverage_text = describe_partial_coverage(len(values), len(candidate_values), is_exhaustive)
    violating_fraction = float(np.average(row_drops > limit, weights=weights))
    quantity = Explains.from_model(model, [output]).format_quantity()
    text = (
        f"As {group.name} grows, the mean {quantity} {finding}{coverage_text}; "
        f"the limit is {format_amount(limit)}."
    )
    if violating_fraction:
        text += f" Taken singly, {format_percent(violating_fraction)} of rows go beyond it."
    outcome = CheckOutcome(
        name=f"{direction}:{group.name}",
        passed=reversal <= limit,
        value=reversal,
        limit=limit,
        unit="prediction",
        feature=group.name,
        text=text,
        examples=select_example_ids(data.rows.ids.tolist(), row_drops),
    )
    gaps = find_column_gaps(model, data, group, values, has_effect=bool(np.ptp(curve) > tolerance))
    return RuleEvaluation(outcome, gaps)


def _compute_chunk_curves(
    intervention: Intervention, weights: Floats, output: int, sign: int, row_slice: slice
) -> tuple[Floats, Floats]:
    """Return the rows' weighted sum at each value, and each row's largest drop from a peak."""
    feature_matrix = intervention.feature_matrix[row_slice]
    sums = []
    peaks = np.full(len(feature_matrix), -np.inf)
    max_drops = np.zeros(len(feature_matrix))
    prepared_rows = intervention.predictor.prepare_rows(feature_matrix)
    for value_slice in intervention.list_value_batches():
        for predictions in (
            sign * intervention.predict_batch(prepared_rows, value_slice)[:, :, output]
        ):
            sums.append((predictions * weights[row_slice]).sum())
            peaks = np.maximum(peaks, predictions)
            max_drops = np.maximum(max_drops, peaks - predictions)
    return np.array(sums), max_drops
