"""Terminal summary of `prototypes`."""

from msgspec import UNSET

from xplain_cli.data.columns import format_number
from xplain_cli.methods.prototypes.result import Criticism, Example, PrototypesResult
from xplain_cli.results.summary import Summary, format_amount, format_count

_MAX_PROTOTYPES, _MAX_CRITICISMS = 12, 6


def summarize_result(result: PrototypesResult) -> Summary:
    """Tabulate the first prototypes and criticisms."""
    examples = _select_examples(result, result.prototypes, _MAX_PROTOTYPES)
    examples += _select_examples(result, list(result.criticisms), _MAX_CRITICISMS)
    columns = {
        "Kind": ["criticism" if isinstance(row, Criticism) else "prototype" for row in examples],
        "Row": [str(row.id) for row in examples],
        "Stands for": [_format_fraction(row.share) for row in examples],
        "Prediction": [format_amount(row.prediction) for row in examples],
    }
    if result.map.decisions is not None:
        columns["Decision"] = [str(row.decision) for row in examples]
    if examples[0].target is not UNSET:
        columns["True"] = [_format_target(row.target) for row in examples]
    columns["Stands out by"] = [_format_distinctive_features(row) for row in examples]

    notes = [
        f"MMD² is {format_amount(result.mmd2)}, at kernel width {format_amount(result.width)}."
    ]
    if result.sets[0].class_ is not None:
        notes.append("Each predicted class was searched alone, and shares are of that class.")
    if omitted_count := len(result.prototypes) + len(result.criticisms) - len(examples):
        notes.append(f"The result file has {omitted_count:,} more.")
    return Summary(
        title=f"{format_count(len(result.prototypes), 'prototype')} and "
        f"{format_count(len(result.criticisms), 'criticism')} of "
        f"{format_count(sum(row_set.rows for row_set in result.sets), 'row')}: "
        f"{describe_prediction(result)}",
        header=list(columns),
        table=list(zip(*columns.values(), strict=True)),
        notes=notes,
    )


def describe_prediction(result: PrototypesResult) -> str:
    """Name the output that the entries' `prediction` refers to."""
    if result.explains.class_ is None and result.prototypes[0].class_ is not None:
        if result.map.decisions is not None:
            return f"{result.explains.format_quantity()} of each row's predicted class"
        return result.explains.format_quantity(result.prototypes[0].class_)
    return result.explains.format_quantity()


def _format_fraction(fraction: float) -> str:
    return "<0.1%" if fraction < 0.001 else f"{fraction:.1%}"


def _format_distinctive_features(row: Example) -> str:
    return ", ".join(f"{name} = {value}" for name, value in row.stands_out.items())


def _select_examples(
    result: PrototypesResult, rows: list[Example], max_count: int
) -> list[Example]:
    """Return at most `max_count` of `rows`, divided equally among the sets."""
    if result.sets[0].class_ is None:
        return rows[:max_count]
    count_per_set = max(1, max_count // len(result.sets))
    by_set = ([row for row in rows if row.decision == row_set.class_] for row_set in result.sets)
    return [row for members in by_set for row in members[:count_per_set]][:max_count]


def _format_target(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_format_target, value))
    if isinstance(value, float):
        return format_number(value)
    return "missing" if value is None else str(value)
