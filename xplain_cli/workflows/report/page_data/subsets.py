"""The fields that say which error slices and sensitive groups each row of the table is in."""

from collections.abc import Iterator

import numpy as np

from xplain_cli.data.column_values import ColumnValues, parse_ordered_value
from xplain_cli.data.columns import Bools, Value
from xplain_cli.data.dataset import Dataset
from xplain_cli.methods.evaluate.result import EvaluateResult
from xplain_cli.methods.fairness.groups import find_sensitive_groups
from xplain_cli.results.conditions import Clause
from xplain_cli.workflows.report.page_data.fields import Field, make_boolean_field
from xplain_cli.workflows.report.plan import ReportStep


def build_slice_fields(result: EvaluateResult, datasets: list[Dataset]) -> Iterator[Field]:
    """Yield a field per slice. `datasets` has the table's rows as each model reads them."""
    columns = {
        column.name: ColumnValues(column, values)
        for rows in reversed(datasets)
        for column, values in zip(rows.columns, rows.feature_matrix.T, strict=True)
    }
    prefix = "baseline-" if result.slice_reference == "baseline" else ""
    for number, entry in enumerate(result.slices, 1):
        masks = [evaluate_clause(clause, columns[clause.feature]) for clause in entry.conditions]
        yield make_boolean_field(
            f"slice:{prefix}{number}", entry.text, np.logical_and.reduce(masks)
        )


def evaluate_clause(clause: Clause, column_values: ColumnValues) -> Bools:
    """Return whether each of `column_values` satisfies `clause`."""
    column, values = column_values.column, column_values.values

    def encode_bound(bound: Value) -> float:
        return parse_ordered_value(str(bound), column, "The slice")

    mask = np.isnan(values) & clause.missing
    if clause.levels is not None:
        codes = [code for code in np.unique(values) if column.decode_value(code) in clause.levels]
        mask |= np.isin(values, codes)
    for interval in clause.ranges or ():
        is_above = interval.above is None or values > encode_bound(interval.above)
        mask |= is_above & (
            values <= (np.inf if interval.at_most is None else encode_bound(interval.at_most))
        )
    return mask


def build_group_fields(step: ReportStep, rows: Dataset) -> Iterator[Field]:
    """Yield a field per attribute of the `fairness` step, whose rows define the bins of numbers."""
    measured = step.selection.explanation_data.rows.drop_zero_weight_rows()
    assert measured.source_indices is not None and rows.source_indices is not None
    for groups in find_sensitive_groups(measured, step.options):
        segments = groups.segmentation
        codes = dict(zip(measured.source_indices.tolist(), segments.codes.tolist(), strict=True))
        values = list(map(codes.get, rows.source_indices.tolist()))
        name = f"Group by {segments.name}"
        yield Field(f"group:{segments.name}", name, "category", values, list(segments.labels))
