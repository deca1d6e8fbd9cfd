"""Convert chunks of solutions to the result's rows and summary."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.groups import map_columns_to_groups
from xplain_cli.methods.counterfactual.constraints import FeatureConstraint
from xplain_cli.methods.counterfactual.formatting import format_counterfactual
from xplain_cli.methods.counterfactual.result import (
    BestAnswers,
    Change,
    ColumnChanges,
    Counterfactual,
    CounterfactualRow,
    CounterfactualSummary,
    Status,
)
from xplain_cli.methods.counterfactual.search_space import SearchSpace
from xplain_cli.methods.counterfactual.solutions import Solutions
from xplain_cli.methods.counterfactual.valid_ranges import ValidRanges
from xplain_cli.stats.distance import mark_differences
from xplain_cli.stats.weights import fill_weights


@dataclass(frozen=True)
class CounterfactualChunk:
    """The search output for one slice of rows. `solution_*` fields align with `solutions`."""

    row_slice: slice
    target_masks: Bools
    is_already_reached: Bools
    output_indices: Ints
    predictions: Floats
    decisions: list[Any]
    typicality: Floats
    solutions: Solutions
    solution_decisions: list[Any]
    solution_distances: Floats
    solution_violations: list[list[str]]
    solution_typicality: Floats
    solution_ranges: ValidRanges
    is_optimal: Bools
    """For each solution."""
    is_infeasible: Bools
    """For each row."""


def build_result_rows(
    space: SearchSpace,
    constraints: Sequence[FeatureConstraint],
    data: ExplanationData,
    chunk: CounterfactualChunk,
) -> list[CounterfactualRow]:
    """Return the result row of each input row in `chunk`."""
    model, goal = space.model, space.goal
    counterfactuals = _build_counterfactuals(space, constraints, data, chunk)
    result_rows = []
    for row, row_id in enumerate(data.rows.ids[chunk.row_slice].tolist()):
        unsolved_status: Status = "already" if chunk.is_already_reached[row] else "not_found"
        result_rows.append(
            CounterfactualRow(
                id=row_id,
                class_=model.labels[chunk.output_indices[row]],
                decision=chunk.decisions[row],
                prediction=float(chunk.predictions[row]),
                desired=goal.describe_target(chunk.target_masks[row]),
                status="found" if counterfactuals[row] else unsolved_status,
                typicality=round(float(chunk.typicality[row]), 4) if counterfactuals[row] else None,
                counterfactuals=counterfactuals[row],
                infeasible=bool(chunk.is_infeasible[row]),
            )
        )
    return result_rows


def _build_counterfactuals(
    space: SearchSpace,
    constraints: Sequence[FeatureConstraint],
    data: ExplanationData,
    chunk: CounterfactualChunk,
) -> list[list[Counterfactual]]:
    goal, solutions, columns = space.goal, chunk.solutions, data.columns
    originals = data.rows.feature_matrix[chunk.row_slice][solutions.rows]
    group_of_column = map_columns_to_groups(data.groups)
    is_changed = mark_differences(originals, solutions.feature_matrix)
    is_required = np.array(
        [constraint.is_out_of_range(originals[:, j]) for j, constraint in enumerate(constraints)]
    )
    output_indices = goal.select_outputs(chunk.target_masks[solutions.rows], solutions.decisions)
    valid_ranges = {
        (n, j): (columns[j].decode_value(low), columns[j].decode_value(high))
        for n, j, low, high in zip(
            *(array.tolist() for array in chunk.solution_ranges), strict=True
        )
    }
    counterfactuals: list[list[Counterfactual]] = [[] for _ in chunk.is_already_reached]
    for n, (old, new) in enumerate(zip(originals, solutions.feature_matrix, strict=True)):
        changed_columns = np.flatnonzero(is_changed[n]).tolist()
        changed_groups = [
            data.groups[group_index]
            for group_index in dict.fromkeys(group_of_column[changed_columns].tolist())
        ]
        outcome = goal.describe_outcome(
            solutions.predictions[n], solutions.decisions[n], output_indices[n]
        )
        changes = {
            columns[j].name: Change(
                columns[j].decode_value(old[j]),
                columns[j].decode_value(new[j]),
                bool(is_required[j, n]),
                valid_ranges.get((n, j)),
            )
            for j in changed_columns
        }
        counterfactuals[solutions.rows[n]].append(
            Counterfactual(
                changes=changes,
                prediction=float(solutions.predictions[n, output_indices[n]]),
                decision=chunk.solution_decisions[n],
                distance=float(chunk.solution_distances[n]),
                robust=bool(solutions.robust[n]),
                typicality=round(float(chunk.solution_typicality[n]), 4),
                breaks=chunk.solution_violations[n],
                text=format_counterfactual(changed_groups, columns, old, new, outcome),
                optimal=bool(chunk.is_optimal[n]),
            )
        )
    return counterfactuals


def compute_summary(
    chunks: Sequence[CounterfactualChunk],
    data: ExplanationData,
    constraints: Sequence[FeatureConstraint],
) -> CounterfactualSummary:
    """Count statuses and changed columns, and average over each row's best solution."""
    is_number = np.array([constraint.column.kind != "category" for constraint in constraints])
    counts, totals = np.zeros((3, len(constraints)), dtype=int), np.zeros(5)
    found_count, already_count, total_weight = 0, 0, 0.0
    row_weights = fill_weights(data.rows.weights, len(data.rows))
    for chunk in chunks:
        rows, best_indices = np.unique(chunk.solutions.rows, return_index=True)
        old = data.rows.feature_matrix[chunk.row_slice][rows]
        new = chunk.solutions.feature_matrix[best_indices]
        changed = mark_differences(old, new)
        raised = (new > old) & is_number
        lowered = (new < old) & is_number
        counts += np.sum([raised, lowered, changed & ~raised & ~lowered], axis=1)
        measures = (chunk.solution_distances, chunk.solutions.robust, chunk.solution_typicality)
        row_measures = [
            changed.sum(axis=1),
            *(values[best_indices] for values in measures),
            chunk.typicality[rows],
        ]
        weights = row_weights[chunk.row_slice][rows]
        totals += (np.array(row_measures, dtype=float) * weights)[:, weights > 0].sum(axis=1)
        total_weight += float(weights.sum())
        found_count += len(rows)
        already_count += int(chunk.is_already_reached.sum())
    return CounterfactualSummary(
        found=found_count,
        not_found=len(data.rows) - found_count - already_count,
        already=already_count,
        infeasible=sum(int(chunk.is_infeasible.sum()) for chunk in chunks),
        optimal=sum(len(np.unique(chunk.solutions.rows[chunk.is_optimal])) for chunk in chunks),
        best=BestAnswers(*(totals / total_weight).tolist()) if total_weight else None,
        changed=[
            ColumnChanges(data.columns[j].name, *counts[:, j].tolist())
            for j in np.argsort(-counts.sum(axis=0), kind="stable")
            if counts[:, j].any()
        ],
    )
