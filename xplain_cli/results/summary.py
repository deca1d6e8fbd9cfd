"""A short summary of a result, for the terminal, notebooks and reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape

from xplain_cli.exceptions import format_list

MAX_SUMMARY_ROWS = 10

type SummaryTable = tuple[Sequence[str], Sequence[Sequence[str]]]
"""The `header` and the `table` of a `Summary`."""


@dataclass(frozen=True)
class Summary:
    """All text is literal: a renderer must not interpret it as markup."""

    title: str
    header: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()
    notes: Sequence[str] = ()
    """Findings in plain words, such as how far the result can be trusted."""

    def to_html(self, warnings: Sequence[str] = ()) -> str:
        """Render an HTML fragment for notebooks, with all text escaped."""

        def render_row(tag: str, texts: Sequence[str]) -> str:
            elements = (f'<{tag} style="text-align: left">{escape(t)}</{tag}>' for t in texts)
            return f"<tr>{''.join(elements)}</tr>"

        header = render_row("th", self.header) if self.header else ""
        body = "".join(render_row("td", row) for row in self.table)
        table = f"<table><thead>{header}</thead><tbody>{body}</tbody></table>" if body else ""
        notes = [*self.notes, *(f"Warning: {warning}" for warning in warnings)]
        paragraphs = "".join(f"<p>{escape(note)}</p>" for note in notes)
        # These classes stop MathJax from typesetting the text between two dollar signs.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><strong>{escape(self.title)}</strong></p>{table}{paragraphs}</div>"
        )


def build_summary_table(columns: Mapping[str, Sequence[str]]) -> SummaryTable:
    """Transpose `columns`, which maps headings to texts, and omit those that are all empty."""
    nonempty_columns = {heading: texts for heading, texts in columns.items() if any(texts)}
    return list(nonempty_columns), list(zip(*nonempty_columns.values(), strict=True))


def describe_unmeasured(features: Sequence[str]) -> str:
    """Return the note on `features` that are constant in the default background."""
    return (
        f"Not measured: {format_list(features)}. A column that has one value in all of DATA may "
        "still matter to the model. To measure it, pass a --background in which it varies."
    )


def format_unmeasured_suffix(features: Sequence[str], max_count: int) -> str:
    """Return the sentence about unmeasured `features` to append to a subtitle, or "" if none."""
    return f" Not measured: {format_list(features, max_count)}." if features else ""


def join_with_and(texts: Sequence[str]) -> str:
    """Join one or more `texts` as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(texts[:-1]), texts[-1]]))


def format_count(count: int, noun: str) -> str:
    """Format as in `1 row` or `1,200 rows`. The plural of `noun` must end in an added s."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_amount(value: float, signed: bool = False) -> str:
    """Format an effect or a score with three significant digits, or as an integer from 100 up."""
    return format(value, ("+" if signed else "") + (",.0f" if 100 <= abs(value) < 1e12 else ".3g"))


def format_duration(seconds: float) -> str:
    """Format in seconds up to 2 minutes, in minutes up to 2 hours, and otherwise in hours."""
    if seconds < 120:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
