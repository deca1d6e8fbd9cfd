"""Terminal summary of tabular `lime`."""

from xplain_cli.methods.lime.result import MIN_R2, LimeResult
from xplain_cli.results.summary import MAX_SUMMARY_ROWS, Summary, format_amount, format_count

_ENGINE_DESCRIPTIONS = {"auto": "shared by all rows", "lime": "a row, drawn by the lime package"}


def summarize_result(result: LimeResult) -> Summary:
    """Tabulate a single explanation's weights, or the mean absolute weights of several."""
    summary, entry_count = result.summary, len(result.rows)
    title = f"LIME: {result.explains.format_quantity()}, {format_count(entry_count, 'explanation')}"
    causes = f"{summary.poor_fits:,} with R² below {MIN_R2}"
    if summary.missed_decisions is not None:
        causes += f", {summary.missed_decisions:,} that miss the model's decision"
    notes = [
        f"Too poor to trust: {summary.untrusted:,} of {entry_count:,} ({causes}). "
        f"Median R² {summary.median_r2:.2f}.",
        f"{format_count(result.samples, 'sample')} {_ENGINE_DESCRIPTIONS[result.engine]}, from "
        f"{format_count(result.background_rows, 'background row')}.",
    ]
    if result.groups:
        notes.append(f"Varied as groups of columns: {', '.join(result.groups)}.")
    if entry_count == 1:
        row = result.rows[0]
        title = f"LIME: {result.explains.format_quantity(row.class_)}, row {row.id}"
        terms = [
            (row.conditions[name], format_amount(weight, signed=True), f"{row.errors[name]:.2g}")
            for name, weight in row.weights.items()
        ]
        return Summary(
            title, ("Condition", "Weight", "Standard error"), terms[:MAX_SUMMARY_ROWS], notes
        )
    if summary.by_class:
        notes.append("Averaged over the classes; summary.by_class has each.")
    table = [
        (name, "not measured" if name in result.unmeasured_features else format_amount(magnitude))
        for name, magnitude in summary.mean_abs.items()
    ]
    return Summary(title, ("Column", "Mean |weight|"), table[:MAX_SUMMARY_ROWS], notes)
