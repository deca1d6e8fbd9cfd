"""The search for one row's rule on a predicted sample, without calls to the model.

A rule is an array of columns × (first code, last code). Its utility is the logarithm of the number
of sample rows that it covers, minus a penalty for its length. It is feasible if few enough of those
rows have another decision.
"""

from typing import NamedTuple

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.jit import define_inner_kernel, define_kernel

_CONDITION_PENALTY = 0.2
_SECOND_BOUND_PENALTY = 0.1
_PRECISION_PRICES = (1.3, 0.6, 3.0)
"""One greedy path for each: the log coverage that a unit of log-odds of precision is worth."""
_MIN_GAIN, _PREFERRED_GAIN = 0.02, 0.25
"""A step must gain the first in log-odds, and any step that gains the second ranks higher."""
_MIN_PARTIAL_HITS = 15
_MAX_STEPS, _RELAXATION_PASSES = 12, 2


class SearchProblem(NamedTuple):
    """The inputs of `search_rule` besides the explained row."""

    histogram_indices: Ints
    """Sample rows × columns, as indices into a flattened histogram. All rows satisfy `base`."""
    codes_by_column: Ints
    """Columns × sample rows of bin codes."""
    base: Ints
    """The rule to tighten."""
    base_histogram: Ints
    """The bins of all columns × (errors, hits)."""
    offsets: Ints
    """Each column's first bin in a histogram, followed by the number of bins."""
    ordered_counts: Ints
    max_widths: Ints
    max_errors: Ints
    """By the number of covered rows, the most errors of a feasible rule."""
    logs: Floats
    """By count, the logarithm of the count plus one half."""
    entropy_terms: Floats
    """By count, the count times its logarithm."""
    min_information: float
    """The log-likelihood ratio that a condition on a further column needs, to not be noise."""
    target_log_odds: float
    max_conditions: int


class Scratch(NamedTuple):
    """The working memory of one search."""

    rule: Ints
    histogram: Ints
    moves: Ints
    """Shape (2, 4). See `_find_moves`."""
    is_match: Bools
    """One entry for each sample row, like `counted_rows`."""
    counted_rows: Ints


@define_kernel(_nrt=False)
def search_rule(problem: SearchProblem, row: Ints, best: Ints, scratch: Scratch) -> float:
    """Tighten `problem.base` around the codes `row`, write it to `best`, and return its utility.

    If no feasible rule is found, return -inf, and write a partial rule whose hits still suffice to
    trust it; that is `base` if no condition helps.
    """
    rule, histogram, moves = scratch.rule, scratch.histogram, scratch.moves
    best_utility = -np.inf
    _copy_array(problem.base, best)
    for path in range(len(_PRECISION_PRICES)):
        _copy_array(problem.base, rule)
        _copy_array(problem.base_histogram, histogram)
        for step in range(_MAX_STEPS):
            utility, step_utility = _find_moves(
                problem, row, rule, histogram, _PRECISION_PRICES[path], moves
            )
            if utility > best_utility:
                best_utility = utility
                _apply_move(rule, moves[0], best)
            if step_utility <= best_utility:  # tightening only lowers the utility
                break
            _apply_move(rule, moves[1], rule)
            is_supported = step == 0 or moves[1, 3] >= _MIN_PARTIAL_HITS
            if path == 0 and best_utility == -np.inf and is_supported:
                _copy_array(rule, best)
            _fill_histogram(problem, scratch)
    if best_utility == -np.inf:
        return best_utility
    return _relax_rule(problem, row, best, best_utility, scratch)


@define_inner_kernel
def _relax_rule(
    problem: SearchProblem, row: Ints, best: Ints, best_utility: float, scratch: Scratch
) -> float:
    """Remove each new condition of `best` in turn, and put the best feasible one in its place."""
    base = problem.base
    rule, histogram, moves = scratch.rule, scratch.histogram, scratch.moves
    for _ in range(_RELAXATION_PASSES):
        initial_utility = best_utility
        for j in range(len(row)):
            if best[j, 0] == base[j, 0] and best[j, 1] == base[j, 1]:
                continue
            _copy_array(best, rule)
            rule[j, 0], rule[j, 1] = base[j, 0], base[j, 1]
            if not _fill_histogram(problem, scratch):
                continue
            utility, _step_utility = _find_moves(problem, row, rule, histogram, 0.0, moves)
            if utility > best_utility + 1e-9:
                best_utility = utility
                _apply_move(rule, moves[0], best)
            errors, hits = _sum_bins(problem, histogram)
            utility = problem.logs[errors + hits] - _sum_penalties(problem, rule)[0]
            if errors <= problem.max_errors[errors + hits] and utility > best_utility:
                best_utility = utility
                _copy_array(rule, best)
        if best_utility == initial_utility:
            break
    return best_utility


@define_inner_kernel
def _find_moves(
    problem: SearchProblem, row: Ints, rule: Ints, histogram: Ints, price: float, moves: Ints
) -> tuple[float, float]:
    """Try every narrower range of one column around `row`, given the `histogram` of `rule`.

    A move is (column, first code, last code, hits). Write the best feasible one to `moves[0]` and
    the most promising one to `moves[1]`, and return their utilities, or -inf where there is none.
    """
    logs = problem.logs
    total_errors, total_hits = _sum_bins(problem, histogram)
    total_count = total_errors + total_hits
    initial_log_odds = logs[total_hits] - logs[total_errors]
    initial_entropy = _compute_entropy(problem, total_errors, total_hits)
    preferred_gain = min(_PREFERRED_GAIN, problem.target_log_odds - initial_log_odds)
    total_penalty, condition_count = _sum_penalties(problem, rule)
    best_utility = step_utility = step_score = -np.inf
    for j in range(len(row)):
        own_penalty = _get_penalty(problem, j, rule[j, 0], rule[j, 1])
        if own_penalty == 0 and condition_count >= problem.max_conditions:
            continue
        min_information = problem.min_information if own_penalty == 0 else 0.0
        min_deviation_factor = min_information * total_errors * total_hits / total_count
        code, offset, width = row[j], problem.offsets[j], problem.max_widths[j]
        min_first = max_last = code
        if code < problem.ordered_counts[j]:
            min_first = max(rule[j, 0], code - width + 1)
            max_last = min(rule[j, 1], problem.ordered_counts[j] - 1)
        errors_below = hits_below = 0
        for first in range(code, min_first - 1, -1):
            if first < code:
                errors_below += histogram[offset + first, 0]
                hits_below += histogram[offset + first, 1]
            errors, hits = errors_below, hits_below
            for last in range(code, min(max_last, first + width - 1) + 1):
                errors += histogram[offset + last, 0]
                hits += histogram[offset + last, 1]
                # Chi-squared bounds the information, and cheaply rejects nearly all noise.
                deviation, count = float(hits * total_errors - errors * total_hits), errors + hits
                if deviation * deviation < min_deviation_factor * (count * (total_count - count)):
                    continue
                gain = logs[hits] - logs[errors] - initial_log_odds
                is_feasible = errors <= problem.max_errors[count]
                if hits == 0 or errors == total_errors or (gain < _MIN_GAIN and not is_feasible):
                    continue
                information = initial_entropy - _compute_entropy(problem, errors, hits)
                information -= _compute_entropy(problem, total_errors - errors, total_hits - hits)
                if own_penalty == 0 and information < min_information:
                    continue
                penalty = total_penalty - own_penalty + _get_penalty(problem, j, first, last)
                utility = logs[count] - penalty
                if is_feasible and utility > best_utility:
                    best_utility = utility
                    moves[0, 0], moves[0, 1], moves[0, 2], moves[0, 3] = j, first, last, hits
                shortfall = max(problem.target_log_odds - initial_log_odds - gain, 0.0)
                score = logs[hits] - penalty - price * shortfall
                if gain < preferred_gain:
                    score = gain - penalty - 1000
                if score > step_score:
                    step_score, step_utility = score, utility
                    moves[1, 0], moves[1, 1], moves[1, 2], moves[1, 3] = j, first, last, hits
    return best_utility, step_utility


@define_inner_kernel
def _fill_histogram(problem: SearchProblem, scratch: Scratch) -> bool:
    """Count the sample rows that satisfy `scratch.rule`. If it is `base`, only return False."""
    rule, histogram, _, is_match, counted_rows = scratch
    base, is_tightened = problem.base, False
    is_match.fill(True)
    for j in range(len(rule)):
        if rule[j, 0] != base[j, 0] or rule[j, 1] != base[j, 1]:
            column = problem.codes_by_column[j]
            # Bounds of the codes' own type let the loop compare a full SIMD vector of them.
            first, last = column.dtype.type(rule[j, 0]), column.dtype.type(rule[j, 1])
            for i in range(len(column)):
                is_match[i] &= (first <= column[i]) & (column[i] <= last)
            is_tightened = True
    if not is_tightened:
        return False
    # If most rows match, it is faster to subtract the others from the histogram of all rows.
    is_subtracted = 2 * is_match.view(np.uint8).sum() > len(is_match)
    if is_subtracted:
        _copy_array(problem.base_histogram, histogram)
    else:
        histogram.fill(0)
    row_count = np.uint64(0)
    for i in range(len(is_match)):  # without a branch, which the processor would mispredict
        counted_rows[row_count] = i
        row_count += np.uint64(is_match[i] != is_subtracted)
    counts, indices, sign = histogram.reshape(-1), problem.histogram_indices, 1 - 2 * is_subtracted
    for position in range(row_count):
        i = counted_rows[position]
        for j in range(np.uint64(len(rule))):
            counts[indices[i, j]] += sign
    return True


@define_kernel(inline="always")
def _get_penalty(problem: SearchProblem, j: int, first: int, last: int) -> float:
    if first == 0 and last == problem.offsets[j + 1] - problem.offsets[j] - 1:
        return 0.0
    has_two_bounds = first > 0 and last < problem.ordered_counts[j] - 1
    return _CONDITION_PENALTY + _SECOND_BOUND_PENALTY * has_two_bounds


@define_kernel(inline="always")
def _compute_entropy(problem: SearchProblem, errors: int, hits: int) -> float:
    terms = problem.entropy_terms
    return terms[errors + hits] - terms[errors] - terms[hits]


@define_inner_kernel
def _sum_penalties(problem: SearchProblem, rule: Ints) -> tuple[float, int]:
    """Return the penalty of `rule`, and its number of conditions."""
    total, count = 0.0, 0
    for j in range(len(rule)):
        penalty = _get_penalty(problem, j, rule[j, 0], rule[j, 1])
        total, count = total + penalty, count + (penalty > 0)
    return total, count


@define_inner_kernel
def _sum_bins(problem: SearchProblem, histogram: Ints) -> tuple[int, int]:
    """Return the errors and hits of all covered rows."""
    errors = hits = 0
    for index in range(problem.offsets[1]):
        errors, hits = errors + histogram[index, 0], hits + histogram[index, 1]
    return errors, hits


@define_inner_kernel
def _apply_move(rule: Ints, move: Ints, result: Ints) -> None:
    _copy_array(rule, result)
    result[move[0], 0], result[move[0], 1] = move[1], move[2]


@define_inner_kernel
def _copy_array(source: Ints, destination: Ints) -> None:
    """Copy an array of two columns. A slice assignment would take seconds to compile."""
    for index in range(len(source)):
        destination[index, 0], destination[index, 1] = source[index, 0], source[index, 1]
