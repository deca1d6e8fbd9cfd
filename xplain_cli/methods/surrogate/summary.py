"""Terminal summary of `surrogate`."""

from collections.abc import Sequence

from xplain_cli.methods.surrogate.result import Fidelity, SurrogateResult
from xplain_cli.results.rules import build_rules_table
from xplain_cli.results.summary import Summary, format_count
from xplain_cli.results.terms import build_terms_table

_MAX_CLASSES = 8


def summarize_result(result: SurrogateResult) -> Summary:
    """Tabulate the rules or terms of one surrogate, or the comparison of several."""
    best = result.fidelity
    held_out = format_count(result.held_out_rows, "held-out row")
    notes = [f"On {held_out}: R² {best.r2:.3f}{_format_agreement(best)}.", best.verdict]
    if not best.trusted:
        size_flag = "--max-depth" if best.kind == "tree" else "--max-columns"
        notes.append(
            f"Try a larger {size_flag}{', or --kind all' * (len(result.comparison) == 1)}."
        )
    if len(result.comparison) > 1:
        table_rows = [
            (
                entry.kind,
                _format_size(result, entry.kind),
                f"{entry.r2:.3f}",
                _format_fraction(entry.agreement),
            )
            for entry in result.comparison
        ]
        title = f"Surrogates of the {result.explains.format_quantity()}: {best.kind} fits best"
        column_count = 3 + (best.agreement is not None)
        header: Sequence[str] = ("Kind", "Size", "R²", "Agreement")[:column_count]
        return Summary(title, header, [table_row[:column_count] for table_row in table_rows], notes)
    if best.kind == "tree":
        header, table = build_rules_table(result.rules, result.classes, result.explains.unit)
        depths = ", ".join(f"{entry.depth}: {entry.r2:.2f}" for entry in result.by_depth)
        notes.append(f"R² by --max-depth: {depths}.")
    else:
        header, table = build_terms_table(result.terms)
        unit = result.explains.replace_unit(result.terms_unit or "").format_quantity()
        notes.append(f"Terms are in {unit}. A slope's effect is per standard deviation.")
    title = (
        f"Surrogate of the {result.explains.format_quantity()}: {best.kind}, "
        f"{_format_size(result, best.kind)}"
    )
    return Summary(title, header, table, notes)


def _format_size(result: SurrogateResult, kind: str) -> str:
    if kind == "tree":
        return format_count(len(result.rules), "rule")
    return format_count(len({term.feature for term in result.terms if term.kind == kind}), "column")


def _format_fraction(fraction: float | None) -> str:
    return "–" if fraction is None else f"{fraction:.1%}"


def _format_agreement(fidelity: Fidelity) -> str:
    if fidelity.agreement is None:
        return ""
    worst = sorted(
        filter(lambda entry: entry.rows, fidelity.by_class), key=lambda entry: entry.agreement or 0
    )
    class_text = ", ".join(
        f"{entry.class_}: {_format_fraction(entry.agreement)}" for entry in worst[:_MAX_CLASSES]
    )
    return f", same decision on {_format_fraction(fidelity.agreement)} ({class_text})"
