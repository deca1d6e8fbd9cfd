"""Encoding a result as strict JSON, in blocks that are small enough to stream."""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any

import msgspec

from xplain_cli import parallel
from xplain_cli.results.flattening import to_builtin
from xplain_cli.results.result import ChunkedRows, Result

_BATCH_SIZE = 2_000
ROWS_OPENING = b'  "rows": [\n'
"""The line that follows all the other fields, so that they can be read without the rows."""


_ENCODER = msgspec.json.Encoder(enc_hook=to_builtin)  # writes NaN and infinity as null


def get_result_rows(result: Result) -> Sequence[Any] | None:
    """Return `result.rows`, or None if the result has no sequence of that name."""
    rows = getattr(result, "rows", None)
    return rows if isinstance(rows, Sequence) else None


def iter_row_batches(rows: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """Yield `rows` in non-empty batches, and report progress."""
    written_count = 0
    batches = (
        rows.iter_batches()
        if isinstance(rows, ChunkedRows)
        else batched(rows, _BATCH_SIZE, strict=False)
    )
    for batch in filter(len, batches):
        yield batch
        written_count += len(batch)
        parallel.report_progress("Writing rows", written_count, len(rows))


def encode_json(result: Result) -> Iterator[bytes]:
    """Yield the JSON. Rows come last, one per line, unless `rows_file` is set."""
    rows = get_result_rows(result)
    result_without_rows = (
        result if rows is None else msgspec.structs.replace(result, rows=msgspec.UNSET)
    )
    head = msgspec.json.format(_ENCODER.encode(result_without_rows), indent=2)
    if rows is None or result.rows_file:
        yield head + b"\n"
        return
    yield head.removesuffix(b"\n}") + b",\n" + ROWS_OPENING
    for batch_index, batch in enumerate(iter_row_batches(rows)):
        yield (b",\n" if batch_index else b"") + b",\n".join(map(_ENCODER.encode, batch))
    yield b"\n]}\n"


def encode_jsonl(rows: Sequence[Any]) -> Iterator[bytes]:
    """Yield `rows` as JSON Lines, in one block for each batch."""
    return (_ENCODER.encode_lines(list(batch)) for batch in iter_row_batches(rows))
