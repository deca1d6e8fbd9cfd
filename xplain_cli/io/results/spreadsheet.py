"""CSV files that are safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

_ROWS_PER_BLOCK = 2_000
# A spreadsheet evaluates a field that starts with one of these, unless it is a plain number.
_FORMULA = re.compile(r"(?![+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\Z)(\s*[=+\-@＝＋－＠]|[\t\r\n])")


def encode_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[bytes]:
    """UTF-8 CSV in which text that would be a formula starts with `'`. None is an empty field."""
    records = chain([header], rows)
    while batch := list(islice(records, _ROWS_PER_BLOCK)):
        text = io.StringIO()
        # All text is quoted, so that a spreadsheet that splits at `;` finds no new field inside it.
        csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(escape_formulas, batch))
        yield text.getvalue().encode()


def escape_formulas(fields: Sequence[object]) -> list[object]:
    """Prefix `'` to each text that a spreadsheet would evaluate as a formula."""
    return [
        f"'{field}" if isinstance(field, str) and _FORMULA.match(field) else field
        for field in fields
    ]


def unescape_formula(text: str) -> str:
    """Reverse `escape_formulas` for one field."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text[1:]) else text
