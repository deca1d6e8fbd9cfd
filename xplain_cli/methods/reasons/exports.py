"""Export of reasons.csv."""

from collections.abc import Iterator

from xplain_cli.io.results.output_directory import File, make_file_name
from xplain_cli.io.results.spreadsheet import encode_csv
from xplain_cli.methods.reasons.result import ReasonsResult, ReasonsRow

_REASON_FIELDS = ("reason", "feature", "code", "near_tie")


def export_files(result: ReasonsResult) -> Iterator[File]:
    """Yield a CSV file with one record for each refused row."""
    header = ["id", "decision", "prediction"]
    header += [f"{field}_{rank}" for rank in range(1, result.top + 1) for field in _REASON_FIELDS]
    csv_rows = (_build_csv_row(row, len(header)) for row in result.rows)
    yield make_file_name(result.command, "", "csv"), encode_csv(header, csv_rows)


def _build_csv_row(row: ReasonsRow, field_count: int) -> list[object]:
    decision = (
        row.decision[int(row.class_ or 0)] if isinstance(row.decision, list) else row.decision
    )
    fields: list[object] = [row.id, decision, row.prediction]
    for reason in row.reasons:
        fields += [reason.text, reason.feature, reason.code, reason.near_tie]
    return fields + [None] * (field_count - len(fields))
